//! The programs and their versions.

use std::env::consts::{ARCH, OS};
use std::fmt;

use super::download::Download;

/// A Kubernetes release.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Release {
    /// 1.34, or the one in `KUBEBUILDER_ASSETS`.
    Current,
    /// The last that serves the API versions removed in 1.32.
    V1_31,
    /// The last whose apiserver can still set selfLink.
    V1_23,
    /// The last that serves the API versions removed in 1.22.
    V1_21,
    /// Its kubectl stands for legacy clients, and its apiserver can still serve the API versions removed in 1.16.
    V1_17,
    /// Any other, by its full version, such as those that are read to learn how old each field is.
    Other(&'static str),
}

impl Release {
    /// Whether Kubernetes 1.`minor` can stand for this release.
    pub(super) fn is_met_by(self, minor: u32) -> bool {
        match self {
            // The first with every feature on by default that the tests use, such as a token's node and id extras.
            Self::Current => minor >= 32,
            _ => self.version().starts_with(&format!("1.{minor}.")),
        }
    }

    fn version(self) -> &'static str {
        match self {
            Self::Current => "1.34.3",
            Self::V1_31 => "1.31.4",
            Self::V1_23 => "1.23.6",
            Self::V1_21 => "1.21.2",
            Self::V1_17 => "1.17.5",
            Self::Other(version) => version,
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Tool {
    Etcd,
    ApiServer(Release),
    ControllerManager(Release),
    Kubectl(Release),
    CoreDns,
    Helm,
    /// The oldest Helm that conda-forge has.
    Helm3_9,
    /// The last that runs [`Self::KubernetesProvider`] from a plain folder.
    Terraform0_12,
    Terraform1_5,
    /// Terraform's, from when it wrote Ingresses in `extensions`.
    KubernetesProvider,
    /// A later one of those, whose `kubernetes_manifest` takes its types from OpenAPI.
    ManifestProvider,
    /// Terraform's, which embeds Helm and does not send Helm's user agent.
    HelmProvider,
}

const ETCD: &str = "3.4.16";
const COREDNS: &str = "1.8.4";
const HELM: &str = "4.2.0";
const HELM_3_9: &str = "3.9.0";
const TERRAFORM_0_12: &str = "0.12.31";
const TERRAFORM_1_5: &str = "1.5.7";
const KUBERNETES_PROVIDER: &str = "1.11.0";
const MANIFEST_PROVIDER: &str = "2.38.0";
const HELM_PROVIDER: &str = "3.1.2";

impl Tool {
    pub(super) fn program(self) -> &'static str {
        match self {
            Self::Etcd => "etcd",
            Self::ApiServer(_) => "kube-apiserver",
            Self::ControllerManager(_) => "kube-controller-manager",
            Self::Kubectl(_) => "kubectl",
            Self::CoreDns => "coredns",
            Self::Helm | Self::Helm3_9 => "helm",
            Self::Terraform0_12 | Self::Terraform1_5 => "terraform",
            Self::KubernetesProvider | Self::ManifestProvider => "terraform-provider-kubernetes",
            Self::HelmProvider => "terraform-provider-helm",
        }
    }

    /// Where Terraform looks for a provider, within a folder of plugins.
    pub fn plugin_path(self) -> Option<String> {
        let (program, version, (os, arch)) = (self.program(), self.version(), platform());
        match self {
            Self::KubernetesProvider => Some(format!("{program}_v{version}_x4")),
            Self::HelmProvider | Self::ManifestProvider => {
                let name = program.trim_start_matches("terraform-provider-");
                Some(format!("registry.terraform.io/hashicorp/{name}/{version}/{os}_{arch}/{program}_v{version}"))
            }
            _ => None,
        }
    }

    /// Its folder in the cache.
    pub(super) fn folder(self) -> &'static str {
        match self {
            Self::ApiServer(release) | Self::ControllerManager(release) | Self::Kubectl(release) => {
                release.version().rsplit_once('.').expect("a patch number").0
            }
            Self::Etcd | Self::CoreDns => Self::ApiServer(Release::Current).folder(),
            Self::Helm | Self::KubernetesProvider | Self::HelmProvider => self.program(),
            Self::Helm3_9 => "helm-3.9",
            Self::ManifestProvider => "terraform-provider-kubernetes-2",
            Self::Terraform0_12 => "terraform-0.12",
            Self::Terraform1_5 => "terraform-1.5",
        }
    }

    /// Where conda puts the program, if not at `bin/<program>`.
    pub(super) fn conda_path(self) -> Option<String> {
        let folder = if matches!(self, Self::HelmProvider | Self::ManifestProvider) { "plugins" } else { "bin" };
        self.plugin_path().map(|path| format!("{folder}/{path}"))
    }

    pub(super) fn conda_package(self) -> String {
        let name = match self {
            Self::ApiServer(_) | Self::ControllerManager(_) => "kubernetes-server",
            Self::Kubectl(_) => "kubernetes-client",
            Self::Helm | Self::Helm3_9 => "kubernetes-helm",
            _ => self.program(),
        };
        format!("{name}={}", self.version())
    }

    pub(super) fn download(self) -> Download {
        let (program, version) = (self.program(), self.version());
        let (os, arch) = platform();
        let github = |project| format!("github.com/{project}/releases/download/v{version}");
        let (folder, file, checksums, member) = match self {
            Self::ApiServer(_) | Self::ControllerManager(_) | Self::Kubectl(_) => {
                let folder = format!("dl.k8s.io/release/v{version}/bin/{os}/{arch}");
                (folder, program.to_owned(), format!("{program}.sha256"), None)
            }
            Self::Etcd => {
                let stem = format!("etcd-v{version}-{os}-{arch}");
                (
                    github("etcd-io/etcd"),
                    format!("{stem}.tar.gz"),
                    "SHA256SUMS".to_owned(),
                    Some(format!("{stem}/etcd")),
                )
            }
            Self::CoreDns => {
                let file = format!("coredns_{version}_{os}_{arch}.tgz");
                (github("coredns/coredns"), file.clone(), format!("{file}.sha256"), Some(program.to_owned()))
            }
            Self::Helm | Self::Helm3_9 => {
                let file = format!("helm-v{version}-{os}-{arch}.tar.gz");
                ("get.helm.sh".to_owned(), file.clone(), format!("{file}.sha256sum"), Some(format!("{os}-{arch}/helm")))
            }
            Self::Terraform0_12
            | Self::Terraform1_5
            | Self::KubernetesProvider
            | Self::ManifestProvider
            | Self::HelmProvider => {
                let member = match self {
                    Self::KubernetesProvider => format!("{program}_v{version}_x4"),
                    Self::HelmProvider | Self::ManifestProvider => format!("{program}_v{version}_x5"),
                    _ => program.to_owned(),
                };
                let (folder, stem) =
                    (format!("releases.hashicorp.com/{program}/{version}"), format!("{program}_{version}"));
                (folder, format!("{stem}_{os}_{arch}.zip"), format!("{stem}_SHA256SUMS"), Some(member))
            }
        };
        Download { folder, file, checksums, member }
    }

    fn version(self) -> &'static str {
        match self {
            Self::Etcd => ETCD,
            Self::ApiServer(release) | Self::ControllerManager(release) | Self::Kubectl(release) => release.version(),
            Self::CoreDns => COREDNS,
            Self::Helm => HELM,
            Self::Helm3_9 => HELM_3_9,
            Self::Terraform0_12 => TERRAFORM_0_12,
            Self::Terraform1_5 => TERRAFORM_1_5,
            Self::KubernetesProvider => KUBERNETES_PROVIDER,
            Self::ManifestProvider => MANIFEST_PROVIDER,
            Self::HelmProvider => HELM_PROVIDER,
        }
    }
}

/// The operating system and the architecture, as Go names them.
fn platform() -> (&'static str, &'static str) {
    let os = if OS == "macos" { "darwin" } else { OS };
    let arch = match ARCH {
        "x86_64" => "amd64",
        "aarch64" => "arm64",
        other => other,
    };
    (os, arch)
}

impl fmt::Display for Tool {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} {}", self.program(), self.version())
    }
}
