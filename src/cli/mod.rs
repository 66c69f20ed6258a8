//! The command line.

mod inject;
mod inject_hook;

use std::process::ExitCode;

use clap::builder::BoolishValueParser;
use clap::{Arg, ArgAction, Args, CommandFactory, FromArgMatches, Parser, Subcommand};

use crate::config::{ClusterOptions, ProcessOptions, SetupError};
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
    /// Run the proxy
    Serve(Box<Settings>),
    /// Print manifests with the proxy added as a sidecar
    Inject(inject::InjectArgs),
    #[command(name = crate::inject::sidecar::HOOK, hide = true)]
    SidecarHook(inject_hook::HookArgs),
}

#[derive(Args)]
#[command(mut_args = with_variable)]
struct Settings {
    #[command(flatten)]
    cluster: ClusterOptions,
    #[command(flatten)]
    process: ProcessOptions,
}

pub fn run() -> ExitCode {
    let cli = Cli::from_arg_matches(&Cli::command().get_matches()).unwrap_or_else(|error| error.exit());
    let outcome = match cli.command {
        Command::Serve(settings) => {
            telemetry::log::init(&settings.process.log);
            block_on(app::serve(settings.process, settings.cluster)).map(|()| ExitCode::SUCCESS)
        }
        Command::Inject(args) => inject::run(args).map(|()| ExitCode::SUCCESS),
        Command::SidecarHook(args) => inject_hook::run(args).map(|()| ExitCode::SUCCESS),
    };
    outcome.unwrap_or_else(|error| {
        eprintln!("error: {}\n  fix: {}", error.problem, error.fix);
        ExitCode::from(BAD_SETUP)
    })
}

/// Gives a flag its `VESTIBULE_*` variable, and a switch the `--switch=false` form that Kubernetes programs have.
fn with_variable(flag: Arg) -> Arg {
    let variable = format!("VESTIBULE_{}", flag.get_id().as_str().to_uppercase());
    let flag = flag.env(variable).hide_env_values(true);
    if !matches!(flag.get_action(), ArgAction::SetTrue) {
        return flag;
    }
    flag.action(ArgAction::Set)
        .value_parser(BoolishValueParser::new())
        .value_name("BOOL")
        .num_args(0..=1)
        .require_equals(true)
        .default_value("false")
        .default_missing_value("true")
        .hide_default_value(true)
        .hide_possible_values(true)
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
