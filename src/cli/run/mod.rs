//! `vestibule run`: one command through a private proxy.

mod bypass;
mod child;
mod environment;
mod summary;

use std::ffi::OsString;
use std::path::PathBuf;
use std::process::ExitCode;

use clap::Args;
use tokio::process::Command;

use self::child::Signals;
use self::environment::Environment;
use super::console::tell;
use super::variables;
use crate::app::PrivateProxy;
use crate::config::{ClientRule, ClusterConfig, ClusterOptions, EmulatedVersion, LinkMode, RemovedApisMode};
use crate::error::SetupError;
use crate::telemetry::held::HeldWarnings;

#[derive(Args)]
pub struct RunArgs {
    #[command(flatten)]
    flags: Flags,

    /// The program and its arguments
    #[arg(value_name = "COMMAND", last = true, required = true)]
    command: Vec<OsString>,
}

#[derive(Args)]
#[command(mut_args = variables::with_variable)]
struct Flags {
    /// The cluster and your credential [default: $KUBECONFIG, ~/.kube/config, in-cluster]
    #[arg(long, value_name = "FILE")]
    kubeconfig: Option<PathBuf>,

    /// The kubeconfig's context [default: its current one]
    #[arg(long, value_name = "NAME")]
    context: Option<String>,

    /// Serve the command, or its programs of an agent:PATTERN rule, as that Kubernetes release did
    #[arg(long, value_name = "[RULE=]1.N", value_delimiter = ',', help_heading = "Repairs")]
    emulated_version: Vec<EmulatedVersion>,

    /// Accept PodSecurityPolicies and discard them, so that old charts install; none is enforced
    #[arg(long, help_heading = "Repairs")]
    discard_pod_security_policies: bool,

    /// Whether the API versions that Kubernetes has removed are served
    #[arg(long, value_name = "MODE", default_value = "always", help_heading = "Repairs")]
    removed_apis: RemovedApisMode,

    /// Programs that are served removed API versions in any mode: agent:PATTERN, with * as wildcard
    #[arg(long, value_name = "RULE", value_delimiter = ',', help_heading = "Repairs")]
    removed_apis_for: Vec<ClientRule>,

    /// Who gets metadata.selfLink; auto is everyone but Kubernetes components of 1.20 and later
    #[arg(long, value_name = "MODE", default_value = "auto", help_heading = "Repairs")]
    self_link: LinkMode,

    /// Programs that always get links
    #[arg(long, value_name = "RULE", value_delimiter = ',', help_heading = "Repairs")]
    self_link_always: Vec<ClientRule>,

    /// Programs that get no links, unless --self-link-always names them too
    #[arg(long, value_name = "RULE", value_delimiter = ',', help_heading = "Repairs")]
    self_link_never: Vec<ClientRule>,

    /// Retry a pod create that priority admission refuses, without priority and preemptionPolicy
    #[arg(long, help_heading = "Repairs")]
    repair_pod_priority: bool,
}

pub async fn run(RunArgs { flags, command }: RunArgs) -> Result<ExitCode, SetupError> {
    let warnings = HeldWarnings::init();
    variables::misspelled()?.iter().for_each(|mistake| tell(format_args!("warning: {mistake}")));
    let config = flags.into_config()?;
    let (program, arguments) =
        command.split_first().ok_or_else(|| SetupError::new("there is no command", "write it after --"))?;
    bypass::check_arguments(arguments)?;
    bypass::check_variables(&config.upstream.source)?;
    let wanted_context = config.upstream.context.clone();
    let proxy = PrivateProxy::start(config).await?;
    bypass::check_context(&proxy.context_name(), wanted_context.as_deref())?;

    // Until here, Ctrl-C ends a login and the process with it. From here on, there are files to remove first.
    let signals = Signals::listen()?;
    let environment = Environment::create(&proxy)?;
    let mut command = Command::new(program);
    environment.apply(command.args(arguments));
    let status = child::run(command, signals).await;
    drop(environment);

    for line in summary::lines(proxy.usage()).into_iter().chain(warnings.lines()) {
        tell(format_args!("vestibule: {line}"));
    }
    Ok(status.into())
}

impl Flags {
    fn into_config(self) -> Result<ClusterConfig, SetupError> {
        let emulated = self.emulated_version.iter().filter_map(|version| version.rule.as_ref());
        let listed = [&self.removed_apis_for, &self.self_link_always, &self.self_link_never].into_iter().flatten();
        if emulated.chain(listed).any(|rule| !matches!(rule, ClientRule::Agent(_))) {
            return Err(SetupError::new(
                "a user: or group: rule can't match here, since only the API server learns who you are",
                "write an agent: rule, or set the repair for the whole command",
            ));
        }
        ClusterConfig::from_flags(&ClusterOptions {
            kubeconfig: self.kubeconfig,
            context: self.context,
            // The server may stand behind a proxy that routes by its name.
            rewrite_host: true,
            emulated_version: self.emulated_version,
            discard_pod_security_policies: self.discard_pod_security_policies,
            removed_apis: self.removed_apis,
            removed_apis_for: self.removed_apis_for,
            self_link: self.self_link,
            self_link_always: self.self_link_always,
            self_link_never: self.self_link_never,
            repair_pod_priority: self.repair_pod_priority,
            ..ClusterOptions::default()
        })
    }
}
