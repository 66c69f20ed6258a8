//! `vestibule doctor`: checks the settings of `serve`, and each cluster that they name.
//!
//! The doctor only reads and asks for reviews, listens on no port, and writes no file.

mod audience;
mod certificates;
mod cluster;
mod finding;
mod identity;
mod keys;
mod leftovers;
mod oidc;
mod priority;
mod probe;
mod rbac;
mod report;
mod summary;
mod token;

use std::path::PathBuf;
use std::process::ExitCode;

use clap::Args;
use futures_util::{StreamExt, stream};
use rustls::pki_types::ServerName;

use self::finding::{Check, Finding, Findings};
use self::leftovers::Search;
use self::probe::{Probe, Side};
use self::report::{Format, Report};
use self::summary::Subject;
use super::{Settings, files, variables};
use crate::api::credentials::Token;
use crate::authn::OidcPolicy;
use crate::clusters::source::ClusterSources;
use crate::clusters::source::discovery::HostClient;
use crate::config::{
    ClusterConfig, ClusterOptions, KubeSource, ServingConfig, UpstreamConfig, certificate_name, is_pod,
};
use crate::error::SetupError;
use crate::files::reload::Sources;
use crate::kubeconfig;

const CLUSTERS_AT_ONCE: usize = 8;
const OWN_FLAGS: Option<&str> = None;

#[derive(Args)]
pub struct DoctorArgs {
    // First, so that only these get variables.
    #[command(flatten)]
    settings: Settings,

    /// Explain step by step why the token in this file is accepted or refused; - is standard input
    #[arg(long, value_name = "FILE", help_heading = OWN_FLAGS)]
    token_file: Option<PathBuf>,

    /// Show every check of this one cluster of --config, or of the discovered vcluster NAMESPACE/NAME
    #[arg(long, value_name = "NAME", help_heading = OWN_FLAGS)]
    cluster: Option<String>,

    /// Check only --authentication-config and its providers, as is done where there is no kubeconfig
    #[arg(long, conflicts_with_all = ["cluster", "token_file", "server_name"], help_heading = OWN_FLAGS)]
    no_cluster: bool,

    /// Names and addresses that clients use, which the serving certificate must cover
    #[arg(long, value_name = "NAME", value_delimiter = ',', value_parser = server_name, help_heading = OWN_FLAGS)]
    server_name: Vec<ServerName<'static>>,

    /// Checks whose warnings and failures do not count
    #[arg(long, value_name = "CHECK", value_delimiter = ',', hide_possible_values = true, help_heading = OWN_FLAGS)]
    ignore: Vec<Check>,

    /// The report, or only the manifests that grant what the upstream or the host denies
    #[arg(short, long, value_name = "FORMAT", default_value = "text", help_heading = OWN_FLAGS)]
    output: Format,
}

pub async fn run(args: DoctorArgs) -> Result<ExitCode, SetupError> {
    let mut report = Report::default();
    if let Err(error) = check(&args, &mut report).await {
        report.shared.add(Finding::unusable(error));
    }
    report.ignore(&args.ignore);
    report.print(args.output)?;
    Ok(report.exit_code().into())
}

async fn check(args: &DoctorArgs, report: &mut Report) -> Result<(), SetupError> {
    for SetupError { problem, fix } in variables::misspelled()? {
        report.shared.add(Check::Settings.warning(problem, fix));
    }
    args.settings.process.check()?;
    if args.no_cluster || has_only_authentication_file(args) {
        return check_without_cluster(args, &mut report.shared).await;
    }
    let Prepared { clusters, host, token, _policies } = prepare(args, report).await?;
    let (search, is_fleet) = (search_for(args, clusters.len()), clusters.len() > 1);
    let examine = async |config: ClusterConfig| {
        let (name, upstream, names) = (config.name.clone(), config.upstream.clone(), names_in_use(&config, args));
        let findings = cluster::examine(config, host.as_ref(), &args.settings.process, names, &token, search).await;
        (Subject { name, address: is_fleet.then(|| address_of(&upstream)).flatten() }, findings)
    };
    report.clusters = stream::iter(clusters).map(examine).buffered(CLUSTERS_AT_ONCE).collect().await;
    token.iter().for_each(|token| report.hide(token));
    Ok(())
}

/// Whether the file is given where no flag, kubeconfig or pod leads to a cluster, and nothing is asked about one.
fn has_only_authentication_file(args: &DoctorArgs) -> bool {
    let Settings { cluster: flags, process } = &args.settings;
    let names_several = process.config.is_some() || process.discovery.discover_vclusters;
    let of_file = ClusterOptions {
        authentication_config: flags.authentication_config.clone(),
        oidc_allow_groups: flags.oidc_allow_groups.clone(),
        oidc_allow_expression: flags.oidc_allow_expression.clone(),
        ..ClusterOptions::default()
    };
    // Any other setting of a cluster would pass unchecked.
    let describes_one = *flags != of_file;
    let finds_one = is_pod() || !kubeconfig::files(&KubeSource::Default).is_empty();
    let needs_one = args.cluster.is_some()
        || args.token_file.is_some()
        || !args.server_name.is_empty()
        || args.output.is_manifest();
    flags.authentication_config.is_some() && !(names_several || describes_one || finds_one || needs_one)
}

async fn check_without_cluster(args: &DoctorArgs, findings: &mut Findings) -> Result<(), SetupError> {
    if args.output.is_manifest() {
        return Err(SetupError::new("a manifest is for one cluster, and --no-cluster is set", "drop one of them"));
    }
    let Settings { cluster: flags, process } = &args.settings;
    let flags = flags.with_allow_lists(process.allow_lists_file.as_deref(), &mut Sources::default())?;
    oidc::check_alone(&flags, !args.ignore.contains(&Check::Provider), findings).await?;
    let why = if args.no_cluster { "--no-cluster is set" } else { "there is no kubeconfig" };
    findings.add(Check::Upstream.skipped(format!("{why}, so only the authentication file is checked")));
    Ok(())
}

fn address_of(upstream: &UpstreamConfig) -> Option<String> {
    let access = kubeconfig::load(&mut Sources::default(), upstream, false).ok()?;
    Some(access.kube.cluster_url.authority()?.to_string())
}

struct Prepared {
    /// Those to examine.
    clusters: Vec<ClusterConfig>,
    /// Where vclusters are discovered.
    host: Option<HostClient>,
    token: Option<Token>,
    /// Of all clusters, so that a token is kept from an upstream as `serve` would keep it.
    _policies: Vec<OidcPolicy>,
}

/// Checks what all clusters share.
async fn prepare(args: &DoctorArgs, report: &mut Report) -> Result<Prepared, SetupError> {
    let Settings { cluster: flags, process } = &args.settings;
    let discovers = process.discovery.discover_vclusters;
    if args.cluster.is_some() && process.config.is_none() && !discovers {
        return Err(SetupError::new("--cluster needs --config or --discover-vclusters", "add one of them, or drop it"));
    }
    let sources = ClusterSources::open(process, flags)?;
    let (host, findings) = (sources.host(), &mut report.shared);
    report.host = sources.discovery.as_ref().map(|discovery| discovery.describe_host());
    findings.extend(report.host.iter().map(|host| Check::Settings.ok(format!("discovery's host is {host}"))));
    let mut clusters = sources.snapshot(args.cluster.as_deref()).await?;
    let of_process = OidcPolicy::from_flags(flags)?;
    let _policies = clusters.iter().filter_map(OidcPolicy::preload).chain(of_process).collect();
    let source = if discovers { "the gateway" } else { "--config" };
    let names = clusters.iter().map(|cluster| cluster.name.as_str()).collect::<Vec<_>>().join(", ");
    let choose = match names.as_str() {
        _ if discovers => "set --cluster to one that `vestibule clusters` lists".into(),
        "" => "add a cluster to the file".into(),
        names => format!("set --cluster to one of: {names}"),
    };
    if let Some(name) = &args.cluster {
        clusters.retain(|cluster| cluster.name == *name);
        if clusters.is_empty() {
            return Err(SetupError::new(format!("{source} has no cluster {name:?}"), choose));
        }
    }
    // A cluster that reviews another's token could replay it, and a manifest is for one cluster too.
    if clusters.len() != 1 && (args.token_file.is_some() || args.output.is_manifest()) {
        let count = if clusters.is_empty() { "none" } else { "several" };
        return Err(SetupError::new(
            format!("a token or a manifest is for one cluster, and {source} has {count}"),
            choose,
        ));
    }
    let token = args.token_file.as_deref().map(files::read_token).transpose()?.map(|text| Token::new(text.as_bytes()));
    let token = token.transpose().map_err(|error| SetupError::new(error.to_string(), "write the bare token"))?;
    findings.add(match &process.config {
        _ if discovers && clusters.is_empty() => Check::Settings.warning(
            "discovery finds no vcluster, so every request gets a 404",
            "check --discovery-namespaces and --discovery-selector",
        ),
        _ if discovers => Check::Settings.ok(format!("discovery finds: {names}")),
        Some(path) if clusters.is_empty() => {
            Check::Settings.warning(format!("{} lists no cluster, so every request gets a 404", path.display()), choose)
        }
        Some(path) => Check::Settings.ok(format!("{} is valid, and lists: {names}", path.display())),
        None => Check::Settings.ok("the flags and variables agree with each other"),
    });

    if let Some(discovery) = sources.discovery.as_ref().filter(|discovery| discovery.host.authorizer.is_some()) {
        let host = Probe::new(Side::Host, discovery.host.api.client.clone());
        if let Some(user) = identity::own(&host, findings).await {
            findings.add(rbac::check_host_authorization(&host, &user, &discovery.scopes).await);
        }
    }

    let sharing = clusters.iter().filter(|cluster| cluster.serving.is_none());
    let wanted = sharing.flat_map(|cluster| names_in_use(cluster, args)).collect();
    certificates::serving(&ServingConfig::of_process(process, flags)?, wanted, findings);
    Ok(Prepared { clusters, host, token, _policies })
}

/// The search lists every object, so it is made only for a report that is about it.
fn search_for(args: &DoctorArgs, clusters: usize) -> Option<Search> {
    let is_unwanted =
        args.ignore.contains(&Check::RemovedApis) || args.output.is_manifest() || args.token_file.is_some();
    (!is_unwanted).then(|| Search::new(clusters, args.output))
}

fn names_in_use(cluster: &ClusterConfig, args: &DoctorArgs) -> Vec<ServerName<'static>> {
    cluster
        .server_names
        .iter()
        .chain(&cluster.own_name)
        .filter_map(|name| server_name(name).ok())
        .chain(args.server_name.clone())
        .collect()
}

fn server_name(text: &str) -> Result<ServerName<'static>, &'static str> {
    certificate_name(text)?.try_into().map_err(|_| "write a name that clients use, without a wildcard")
}
