//! `cargo demo`: the faults that vestibule cures, on real apiservers, without it and with it.

mod scenes;
mod screen;

use std::env;
use std::path::{Path, PathBuf};
use std::process::{Command, ExitCode, Stdio};

use lab::{ApiServer, Identity, Proxy, Release, Tool};
use serde_json::Value;

use crate::screen::Screen;

const DOMAIN: &str = "k8s.my-cluster";

const USAGE: &str = "Usage: cargo demo [--once]

Starts etcd, two apiservers and vestibule on loopback, shows what vestibule
changes, and stays up until Ctrl-C. With --once it exits instead.";

#[tokio::main(flavor = "current_thread")]
async fn main() -> ExitCode {
    let mut once = false;
    for argument in env::args().skip(1) {
        match argument.as_str() {
            "--once" => once = true,
            "--" => {}
            "-h" | "--help" => {
                println!("{USAGE}");
                return ExitCode::SUCCESS;
            }
            other => {
                eprintln!("error: unknown argument {other}\n\n{USAGE}");
                return ExitCode::from(2);
            }
        }
    }
    let Some(binary) = build_vestibule() else { return ExitCode::FAILURE };
    let screen = Screen::new();
    let stage = Stage::start(&binary, &screen).await;

    let scenes = scenes::play(&stage).await;
    for (number, scene) in (1..).zip(&scenes) {
        screen.scene(number, scene);
    }
    if !scenes.iter().all(|scene| scene.is_as_expected()) {
        eprintln!(
            "\nerror: a result is not as expected. vestibule's logs:\n{}{}{}",
            stage.front.log(),
            stage.sidecar.log(),
            stage.gateway.log()
        );
        return ExitCode::FAILURE;
    }

    if once {
        screen.note("All as expected. Without --once, the demo stays up for your own kubectl.");
    } else {
        invite(&binary, &stage, &screen).await;
        tokio::signal::ctrl_c().await.expect("wait for Ctrl-C");
        screen.note("Stopped.");
    }
    ExitCode::SUCCESS
}

/// Everything that runs. The proxies come first, so that they stop first.
struct Stage {
    /// In front of the virtual cluster.
    front: Proxy,
    /// Between vcluster's syncer and the host.
    sidecar: Proxy,
    /// For whichever vclusters appear on the host.
    gateway: Proxy,
    virtual_cluster: ApiServer,
    host: ApiServer,
}

impl Stage {
    async fn start(binary: &Path, screen: &Screen) -> Self {
        screen.heading("Starting etcd, two kube-apiservers and vestibule");
        let (virtual_cluster, host) = tokio::join!(ApiServer::start("virtual"), ApiServer::start_host());
        let front = Proxy::builder(binary, &virtual_cluster)
            .flag(format!("--cluster-domain={DOMAIN}"))
            .flags(["--self-link=always", "--removed-apis=always"])
            .host(&host);
        let sidecar = Proxy::builder(binary, &host).identity(Identity::Passthrough).flag("--repair-pod-priority");
        let (front, sidecar, gateway) =
            tokio::join!(front.start(), sidecar.start(), Proxy::gateway(binary, &host).start());

        screen.route("virtual cluster", &front.client().url(), &virtual_cluster.client().url());
        screen.route("host cluster", &sidecar.client().url(), &host.client().url());
        Self { front, sidecar, gateway, virtual_cluster, host }
    }
}

async fn invite(binary: &Path, stage: &Stage, screen: &Screen) {
    let kubectl = Tool::Kubectl(Release::Current).path();
    let token = scenes::custom_domain_token(&stage.virtual_cluster, "default", "you").await;
    stage.virtual_cluster.bind("cluster-admin", "system:serviceaccount:default:you").await;

    screen.heading("Try it in another terminal, with a token that only vestibule accepts");
    screen.command(&format!("export KUBECONFIG={}", stage.front.client().with_token(token).kubeconfig().display()));
    screen.command(&format!("export PATH=\"$PATH:{}\"", kubectl.parent().expect("a folder").display()));
    screen.command("kubectl auth whoami");
    screen.command("kubectl get pvc data -o yaml | grep selfLink");
    screen.command(&format!("kubectl get --raw /api --server={}  # refused", stage.virtual_cluster.client().url()));
    screen.command(&format!("tail {}", stage.front.process.log_file().display()));

    screen.heading("Or give one command a proxy of its own");
    let (binary, admin) = (binary.display(), stage.virtual_cluster.admin.kubeconfig());
    let old_command = "kubectl get deployments.v1beta1.extensions";
    screen.command(&format!("{binary} run --kubeconfig {} -- {old_command}", admin.display()));
    screen.note("Ctrl-C stops everything and removes the files.");
}

/// Cargo does not build a package's binary for an example. If the build fails, Cargo has said why.
fn build_vestibule() -> Option<PathBuf> {
    let mut cargo = Command::new(env!("CARGO"));
    // The tests' build, so that whoever runs both waits for only one.
    cargo.args(["test", "--no-run", "--package=vestibule", "--test=e2e", "--message-format=json-render-diagnostics"]);
    // What `cargo run` has set for this process would make build scripts that watch it run again.
    for (name, _) in env::vars_os() {
        if ["CARGO_PKG_", "CARGO_MANIFEST_"].iter().any(|prefix| name.to_string_lossy().starts_with(prefix)) {
            cargo.env_remove(name);
        }
    }
    let workspace = Path::new(env!("CARGO_MANIFEST_DIR")).join("../..");
    let output = cargo.current_dir(workspace).stderr(Stdio::inherit()).output().expect("run cargo");
    let messages = serde_json::Deserializer::from_slice(&output.stdout).into_iter::<Value>();
    messages
        .map_while(Result::ok)
        .filter(|message| output.status.success() && message["target"]["name"] == "vestibule")
        .find_map(|message| message["executable"].as_str().map(PathBuf::from))
}
