//! `vestibule inject`: prints manifests with the proxy added as a sidecar.

mod bypass;
pub mod hook;
mod manifests;
mod pod;
pub mod sidecar;
#[cfg(test)]
mod tests;

use std::fs;
use std::io::{self, IsTerminal, Read};
use std::path::{Path, PathBuf};

use clap::builder::NonEmptyStringValueParser;
use clap::{Args, Command, FromArgMatches, value_parser};

use self::manifests::Report;
use self::pod::{REPLACE_STALE_TOKENS, Settings};
use super::console::{self, tell};
use crate::config::{ACCOUNT_DIR, ClusterConfig, ServingConfig};
use crate::error::SetupError;
use crate::files::text;

#[derive(Args, Debug)]
pub struct InjectArgs {
    /// YAML or JSON manifests; - is standard input
    #[arg(short, long, value_name = "FILE", default_value = "-")]
    filename: PathBuf,

    #[arg(long, value_name = "IMAGE", value_parser = NonEmptyStringValueParser::new())]
    #[arg(help = format!("The sidecar's image [default: {}]", sidecar::DEFAULT_IMAGE))]
    image: Option<String>,

    /// Containers to send through the sidecar [default: all but init containers]
    #[arg(short, long, value_name = "NAME", value_delimiter = ',')]
    container: Vec<String>,

    /// The sidecar's API port on loopback [default: 17443, or the next that the pod does not mention]
    #[arg(long, value_parser = value_parser!(u16).range(1024..))]
    port: Option<u16>,

    /// Its port for probes and metrics [default: 17090, likewise]
    #[arg(long, value_name = "PORT", value_parser = value_parser!(u16).range(1024..))]
    admin_port: Option<u16>,

    /// Add an ordinary container, for Kubernetes before 1.29, which has no native sidecars
    #[arg(long)]
    classic: bool,

    /// Send the pod's current token in place of one that a container read at its start, and has outlived
    #[arg(long)]
    replace_stale_tokens: bool,

    /// Flags for the sidecar's `vestibule serve`
    #[arg(last = true, value_name = "SERVE_FLAGS")]
    serve_flags: Vec<String>,
}

/// Prints no manifest unless all of them could be handled, so that `kubectl apply` never gets half a file.
pub fn run(args: InjectArgs) -> Result<(), SetupError> {
    let InjectArgs { filename, image, container, port, admin_port, classic, replace_stale_tokens, mut serve_flags } =
        args;
    if replace_stale_tokens {
        serve_flags.push(format!("{REPLACE_STALE_TOKENS}={ACCOUNT_DIR}/token"));
    }
    check_serve_flags(&serve_flags).map_err(|error| error.within("after --"))?;
    let settings = Settings { image, containers: container, port, admin_port, classic, serve_flags };
    let (source, input) = read(&filename)?;
    let injection = manifests::inject(&input, &settings).map_err(|error| error.within(&source))?;

    console::print_documents(&injection.manifests)?;
    for report in &injection.reports {
        tell(report);
    }
    if injection.reports.is_empty() {
        tell(format_args!("{source} holds no workload, and passes unchanged"));
    }
    let is_unpublished = settings.image.is_none() && sidecar::RELEASE_IMAGE.is_none();
    if is_unpublished && injection.reports.iter().any(Report::added_sidecar) {
        tell(format_args!(
            "No registry has {}. Unless it is loaded on your nodes, name yours with --image",
            sidecar::DEFAULT_IMAGE
        ));
    }
    Ok(())
}

/// A mistake found here is one that no pod has to crash on.
fn check_serve_flags(flags: &[String]) -> Result<(), SetupError> {
    let serve = super::Settings::augment_args(Command::new("serve"));
    // The variables of this shell will not be the pod's.
    let serve = serve.mut_args(|flag| flag.env(None)).mut_arg("identity", |flag| flag.default_value(sidecar::IDENTITY));
    let parsed = serve.no_binary_name(true).disable_help_flag(true).try_get_matches_from(flags);
    let parsed = parsed.and_then(|given| Ok((super::Settings::from_arg_matches(&given)?, given)));
    let (settings, given) = parsed.map_err(|error| {
        let error = super::hide_content(error).to_string();
        let cause = error.lines().next().unwrap_or_default().trim_start_matches("error: ");
        SetupError::new(cause, "see `vestibule serve --help`")
    })?;
    let is_given = |id: &&str| given.value_source(id) == Some(clap::parser::ValueSource::CommandLine);
    let reserved =
        ["listen", "admin_listen", "config", "discover_vclusters", "cert_dir", "tls_cert_file", "tls_ca_cert_file"];
    if let Some(id) = reserved.into_iter().find(is_given) {
        return Err(SetupError::new(
            format!("--{} would part the sidecar from its hook and its clients", id.replace('_', "-")),
            "drop it; --port and --admin-port, before the --, choose the ports",
        ));
    }
    ServingConfig::of_process(&settings.process, &settings.cluster)?;
    ClusterConfig::from_flags(&settings.cluster).map(drop)
}

/// What to call the input, and its bytes.
fn read(path: &Path) -> Result<(String, Vec<u8>), SetupError> {
    const FIX: &str = "name one file with -f, or pipe manifests in";
    let (source, input) = if text::is_content(&path.to_string_lossy()) && !path.exists() {
        return Err(SetupError::new("-f holds content in place of a file's name", FIX));
    } else if path != "-" {
        (path.display().to_string(), fs::read(path))
    } else if io::stdin().is_terminal() {
        return Err(SetupError::new("there is no input", FIX));
    } else {
        let mut input = Vec::new();
        ("standard input".into(), io::stdin().read_to_end(&mut input).map(|_| input))
    };
    let input = input.map_err(|error| SetupError::new(format!("cannot read {source}: {error}"), FIX))?;
    Ok((source, input))
}
