//! Chooses the cluster that mints a token: the one that the flags name, or else the one that `serve` would front.

use std::env;
use std::path::{Path, PathBuf};

use clap::Args;

use crate::config::vcluster::VclusterId;
use crate::config::{ClusterConfig, ClusterOptions, UpstreamConfig, file};
use crate::error::SetupError;
use crate::files::reload::Sources;
use crate::files::text::shell_word;
use crate::kubeconfig;

#[derive(Args)]
#[command(next_help_heading = "Minting")]
#[group(conflicts_with_all = ["token_file", "from"])]
pub struct IssuerArgs {
    /// The account's cluster, virtual or host [default: the upstream that `serve` would use]
    #[arg(long, value_name = "FILE")]
    kubeconfig: Option<PathBuf>,

    /// Replaces that kubeconfig's server
    #[arg(long, value_name = "URL")]
    upstream_url: Option<String>,

    /// The name to expect in that server's certificate
    #[arg(long, value_name = "NAME")]
    upstream_server_name: Option<String>,

    /// The clusters file that has the account's cluster [default: $VESTIBULE_CONFIG]
    #[arg(long, value_name = "FILE", conflicts_with_all = ["kubeconfig", "upstream_url", "upstream_server_name"])]
    config: Option<PathBuf>,

    /// A discovered vcluster as NAMESPACE/NAME, whose Secret has the credential, or the account's cluster in --config
    #[arg(long, value_name = "NAME", conflicts_with_all = ["upstream_url", "upstream_server_name"])]
    pub cluster: Option<String>,

    /// The host of that vcluster [default: --kubeconfig, $KUBECONFIG, ~/.kube/config, in-cluster]
    #[arg(long, value_name = "FILE", requires = "cluster", conflicts_with = "kubeconfig")]
    discovery_kubeconfig: Option<PathBuf>,
}

impl IssuerArgs {
    /// No cluster of a file has a slash in its name.
    pub fn vcluster(&self) -> Result<Option<VclusterId>, SetupError> {
        self.cluster.as_deref().filter(|name| name.contains('/')).map(str::parse).transpose()
    }

    pub fn host(&self, context: Option<&str>) -> Result<UpstreamConfig, SetupError> {
        let variable = || env::var_os("VESTIBULE_DISCOVERY_KUBECONFIG").map(PathBuf::from);
        let kubeconfig = self.discovery_kubeconfig.clone().or(self.kubeconfig.clone()).or_else(variable);
        let options = ClusterOptions { kubeconfig, context: context.map(String::from), ..ClusterOptions::default() };
        Ok(ClusterConfig::from_flags(&options)?.upstream)
    }

    /// Without `--kubeconfig`, `serve`'s variables count, so that this works in the proxy's pod. With it none does, or
    /// they would send that kubeconfig's credential to another cluster.
    pub fn upstream(&self, context: Option<&str>) -> Result<UpstreamConfig, SetupError> {
        let variable = |name| env::var(name).ok().filter(|value| !value.is_empty() && self.kubeconfig.is_none());
        let context = context.map(String::from);
        if let Some(path) = self.config.clone().or_else(|| variable("VESTIBULE_CONFIG").map(PathBuf::from)) {
            let upstream = self.in_file(&path)?;
            return Ok(UpstreamConfig { context: context.or(upstream.context), ..upstream });
        }
        if self.cluster.is_some() {
            return Err(SetupError::new(
                "--cluster needs a clusters file",
                "name it with --config, or write a discovered vcluster as NAMESPACE/NAME",
            ));
        }
        let options = ClusterOptions {
            kubeconfig: self.kubeconfig.clone().or_else(|| variable("VESTIBULE_KUBECONFIG").map(PathBuf::from)),
            context: context.or_else(|| variable("VESTIBULE_CONTEXT")),
            upstream_url: self.upstream_url.clone().or_else(|| variable("VESTIBULE_UPSTREAM_URL")),
            upstream_server_name: self
                .upstream_server_name
                .clone()
                .or_else(|| variable("VESTIBULE_UPSTREAM_SERVER_NAME")),
            ..ClusterOptions::default()
        };
        Ok(ClusterConfig::from_flags(&options)?.upstream)
    }

    fn in_file(&self, path: &Path) -> Result<UpstreamConfig, SetupError> {
        if self.upstream_url.is_some() || self.upstream_server_name.is_some() {
            return Err(SetupError::new(
                "VESTIBULE_CONFIG is set, and its clusters name their own servers",
                "add --kubeconfig, or drop --upstream-url and --upstream-server-name",
            ));
        }
        let upstreams = file::upstreams(path, &Sources::default().read("--config", path)?)?;
        let is_wanted = |name: &String| self.cluster.as_ref().is_none_or(|wanted| wanted == name);
        let problem = match (
            upstreams.iter().filter(|(name, _)| is_wanted(name)).collect::<Vec<_>>().as_slice(),
            &self.cluster,
        ) {
            ([(_, upstream)], _) => return Ok(upstream.clone()),
            ([], Some(name)) => format!("has no cluster {name:?}"),
            ([], None) => "lists no cluster".into(),
            _ => "has several clusters, and a token is for one".into(),
        };
        let fix = match upstreams.iter().map(|(name, _)| name.as_str()).collect::<Vec<_>>().as_slice() {
            [] => "name the account's cluster with --kubeconfig".into(),
            names => format!("set --cluster to one of: {}", names.join(", ")),
        };
        Err(SetupError::new(problem, fix).within(path.display()))
    }
}

/// The start of a kubectl command for the same cluster.
pub fn kubectl(upstream: &UpstreamConfig) -> String {
    let mut command = match kubeconfig::files(&upstream.source).as_slice() {
        [] => "kubectl".into(),
        [file] => format!("kubectl --kubeconfig {}", shell_word(file)),
        several => format!("KUBECONFIG={} kubectl", shell_word(env::join_paths(several).unwrap_or_default())),
    };
    let url = upstream.url.as_ref().map(ToString::to_string);
    for (flag, value) in [("context", &upstream.context), ("server", &url), ("tls-server-name", &upstream.server_name)]
    {
        command.extend(value.iter().map(|value| format!(" --{flag} {}", shell_word(value))));
    }
    command
}
