//! The command line.

mod certs;
mod clusters;
mod console;
mod doctor;
mod document;
mod files;
mod help;
mod inject;
mod kubeconfig;
mod local;
mod report;
mod run;
mod table;
mod variables;

use std::process::ExitCode;

use clap::error::{ContextKind, ContextValue};
use clap::{Args, CommandFactory, FromArgMatches, Parser, Subcommand};
use clap_complete::Shell;
use tracing::warn;

use self::console::tell;
use crate::config::{ClusterOptions, ProcessOptions};
use crate::error::SetupError;
use crate::files::text;
use crate::{app, telemetry};

/// The exit code for a setting or file that can't be used, which is also clap's for a wrong flag.
const BAD_SETUP: u8 = 2;

/// An authenticating reverse proxy for a vcluster's API server
#[derive(Parser)]
#[command(version, max_term_width = 120)]
struct Cli {
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    /// Run one command through a private proxy, as the user of the current kubeconfig
    Run(Box<run::RunArgs>),
    /// Run the proxy
    Serve(Box<Settings>),
    /// Check each link from the settings of `serve` to the clusters, and print the fixes
    Doctor(Box<doctor::DoctorArgs>),
    /// List the clusters with their URLs and states, as the proxy that runs here sees them
    Clusters(Box<clusters::ClustersArgs>),
    /// Write a kubeconfig that connects through the proxy
    Kubeconfig(Box<kubeconfig::KubeconfigArgs>),
    /// Issue a CA and a serving pair
    Certs(certs::CertsArgs),
    /// Print manifests with the proxy added as a sidecar
    Inject(inject::InjectArgs),
    /// List the clients of a running proxy that use removed API versions, stale tokens or other repairs
    Report(report::ReportArgs),
    /// Print a shell's completion script
    Completions { shell: Shell },
    #[command(name = inject::sidecar::HOOK, hide = true)]
    SidecarHook(inject::hook::HookArgs),
}

#[derive(Args)]
#[command(mut_args = variables::with_variable)]
struct Settings {
    #[command(flatten)]
    cluster: ClusterOptions,
    #[command(flatten)]
    process: ProcessOptions,
}

pub fn run() -> ExitCode {
    let cli = help::parse(Cli::command()).and_then(|matches| Cli::from_arg_matches(&matches));
    let cli = cli.unwrap_or_else(|error| hide_content(variables::name_the_source(error)).exit());
    let outcome = match cli.command {
        Command::Run(args) => block_on(run::run(*args)),
        Command::Serve(settings) => serve(*settings).map(|()| ExitCode::SUCCESS),
        Command::Doctor(args) => block_on(doctor::run(*args)),
        Command::Kubeconfig(args) => block_on(kubeconfig::run(*args)).map(|()| ExitCode::SUCCESS),
        Command::Clusters(args) => block_on(clusters::run(*args)).map(|()| ExitCode::SUCCESS),
        Command::Report(args) => block_on(report::run(args)).map(|()| ExitCode::SUCCESS),
        Command::Certs(args) => certs::run(args).map(|()| ExitCode::SUCCESS),
        Command::Completions { shell } => completions(shell).map(|()| ExitCode::SUCCESS),
        Command::Inject(args) => inject::run(args).map(|()| ExitCode::SUCCESS),
        Command::SidecarHook(args) => inject::hook::run(args).map(|()| ExitCode::SUCCESS),
    };
    outcome.unwrap_or_else(|error| {
        tell(format_args!("error: {}", error.problem));
        tell(format_args!("  fix: {}", error.fix));
        ExitCode::from(BAD_SETUP)
    })
}

fn serve(settings: Settings) -> Result<(), SetupError> {
    let _log = telemetry::log::init(&settings.process.log);
    variables::misspelled()?.iter().for_each(|mistake| warn!("{mistake}"));
    block_on(app::serve(settings.process, settings.cluster))
}

/// A key that stands where a file's name belongs looks like a flag to clap, which would repeat it.
fn hide_content(mut error: clap::Error) -> clap::Error {
    for kind in [ContextKind::InvalidArg, ContextKind::InvalidValue] {
        if error.get(kind).is_some_and(|value| text::is_content(&value.to_string())) {
            error.insert(kind, ContextValue::String("(content in place of a file's name)".into()));
            error.remove(ContextKind::Suggested);
        }
    }
    error
}

fn completions(shell: Shell) -> Result<(), SetupError> {
    // Written to memory first, because the generator panics if the reader goes away.
    let mut script = Vec::new();
    clap_complete::generate(shell, &mut Cli::command(), env!("CARGO_PKG_NAME"), &mut script);
    console::print(&String::from_utf8_lossy(&script))
}

fn block_on<T>(work: impl Future<Output = Result<T, SetupError>>) -> Result<T, SetupError> {
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().max_blocking_threads(8).build();
    let runtime =
        runtime.map_err(|error| SetupError::new(format!("can't start: {error}"), "raise the limit on open files"))?;
    let outcome = runtime.block_on(work);
    // A reload that hangs on a file or a credential plugin must not hold up the exit.
    runtime.shutdown_background();
    outcome
}
