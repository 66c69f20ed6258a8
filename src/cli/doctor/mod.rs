//! `vestibule doctor`: starts each cluster as `serve` would, and follows the path of a request through it.
//!
//! The doctor only reads and asks for reviews, listens on no port, and writes no file.

mod audience;
mod certificates;
mod finding;
mod identity;
mod keys;
mod leftovers;
mod oidc;
mod priority;
mod probe;
mod rbac;
mod report;
mod token;

use std::path::PathBuf;
use std::process::ExitCode;
use std::sync::Arc;

use clap::Args;
use futures_util::{StreamExt, stream};
use http::StatusCode;
use k8s_openapi::apimachinery::pkg::version::Info;
use rustls::pki_types::{CertificateDer, ServerName};
use tokio_util::sync::CancellationToken;

use self::finding::{Check, Finding, Findings, Outcome};
use self::leftovers::Search;
use self::probe::{Probe, Side};
use self::report::{Format, Report};
use super::{Settings, files, variables};
use crate::api::credentials::Token;
use crate::authn::diagnosis::Trust;
use crate::authn::{Admission, OidcPolicy};
use crate::clusters::source::ClusterSources;
use crate::clusters::source::discovery::HostClient;
use crate::clusters::{self, Accounting, Cluster, Status};
use crate::config::{
    ClusterConfig, HostConfig, IdentityConfig, KubeSource, ServingConfig, UpstreamConfig, certificate_name,
};
use crate::error::SetupError;
use crate::limits::Budget;
use crate::upstream::{OnBehalfOf, Role, Sender, Upstream};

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

    /// Check only this cluster of --config, or the discovered vcluster NAMESPACE/NAME
    #[arg(long, value_name = "NAME", help_heading = OWN_FLAGS)]
    cluster: Option<String>,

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
    let mut process = Findings::default();
    match prepare(&args, &mut process).await {
        Ok(Prepared { clusters, host, token, _policies }) => {
            report.add(None, process);
            let search = search_for(&args, clusters.len());
            let examine = async |config: ClusterConfig| {
                (config.name.clone(), examine(config, host.as_ref(), &args, &token, search).await)
            };
            let mut examined = stream::iter(clusters).map(examine).buffered(CLUSTERS_AT_ONCE);
            while let Some((name, findings)) = examined.next().await {
                report.add(Some(&name), findings);
            }
            token.iter().for_each(|token| report.hide(token));
        }
        Err(error) => {
            process.add(Finding::unusable(error));
            report.add(None, process);
        }
    }
    report.ignore(&args.ignore);
    report.print(args.output)?;
    Ok(report.exit_code().into())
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
async fn prepare(args: &DoctorArgs, findings: &mut Findings) -> Result<Prepared, SetupError> {
    let Settings { cluster: flags, process } = &args.settings;
    for SetupError { problem, fix } in variables::misspelled()? {
        findings.add(Check::Settings.warning(problem, fix));
    }
    process.check()?;
    let discovers = process.discovery.discover_vclusters;
    if args.cluster.is_some() && process.config.is_none() && !discovers {
        return Err(SetupError::new("--cluster needs --config or --discover-vclusters", "add one of them, or drop it"));
    }
    let sources = ClusterSources::open(process, flags)?;
    let host = sources.host();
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

    if let Some(host) = host.as_ref().filter(|host| host.authorizer.is_some()) {
        let host = Probe::new(Side::Host, host.api.client.clone());
        if let Some(user) = identity::own(&host, findings).await {
            findings.add(rbac::check_host_authorization(&host, &user).await);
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

async fn examine(
    mut config: ClusterConfig,
    host: Option<&HostClient>,
    args: &DoctorArgs,
    token: &Option<Token>,
    search: Option<Search>,
) -> Findings {
    let mut findings = Findings::default();
    if let Some(vcluster) = &config.vcluster {
        findings.extend(vcluster.ignored.clone().map(|error| Check::Settings.warning(error.problem, error.fix)));
        if let Some(obstacle) = vcluster.obstacle.clone() {
            findings.add(Finding::unusable(obstacle.into()));
            return findings;
        }
        match clusters::probe::examine(&config, host).await {
            Ok(identity) => config.identity = identity,
            Err(status) => findings.add(not_served(&status)),
        }
    }
    // Taken out, because starting it could create a CA on disk.
    if let Some(serving) = config.serving.take() {
        certificates::serving(&serving, names_in_use(&config, args), &mut findings);
    }
    let accounting = Accounting::new(&config.name, &Budget::new(&args.settings.process.limits));
    let host = host.filter(|_| config.vcluster.is_some());
    let admission = Admission::load(&config.authentication).map_err(|error| config.reword(error));
    let start =
        |admission: Arc<Admission>| Cluster::start(config, &admission, accounting, CancellationToken::new(), host);
    let cluster = match admission.and_then(start) {
        Ok(cluster) => cluster,
        Err(error) => {
            findings.add(Finding::unusable(error));
            return findings;
        }
    };
    certificates::of_cluster(&cluster.config, &mut findings);

    let upstream = Probe::new(Side::Upstream, cluster.upstream.clone());
    let reached = reach(&upstream, &cluster.config.upstream, &mut findings).await;
    if let Some(config) = &cluster.config.read_upstream {
        findings.add(reach_read_upstream(config, &cluster).await);
    }
    let relays = cluster.config.identity == IdentityConfig::Passthrough;
    let trust = match &reached {
        Some(chain) if !relays => examine_authentication(&cluster, &upstream, chain, &mut findings).await,
        _ => None,
    };
    oidc::check(&cluster.config, &mut findings).await;
    match &cluster.config.authentication.host {
        Some(host) => examine_host(&cluster, host, &upstream, &mut findings).await,
        None if reached.is_some() => findings.add(priority::without_host(&cluster).await),
        None => {}
    }
    if let Some(search) = search.filter(|_| reached.is_some()) {
        findings.extend(search.run(&cluster).await);
    }
    if let Some(token) = token {
        let largest = args.settings.process.limits.max_token_size;
        if trust.is_some() || relays && reached.is_some() {
            token::explain(&cluster, &upstream, trust.as_ref(), token, largest, &mut findings).await;
        } else {
            findings.add(Check::Token.skipped("no token can be validated until the failures above are cured"));
        }
    }
    findings
}

/// What the gateway says of a vcluster that it does not serve. The checks that follow have the details.
fn not_served(Status { state, reason }: &Status) -> Finding {
    let (problem, fix) = reason.rsplit_once(". Fix: ").unwrap_or((reason, "check the vcluster's pods"));
    Check::Upstream.failure(format!("its state is {}: {problem}", state.label()), fix)
}

/// The links that only a proxy which authenticates callers has.
async fn examine_authentication(
    cluster: &Cluster,
    upstream: &Probe,
    chain: &[CertificateDer<'_>],
    findings: &mut Findings,
) -> Option<Trust> {
    let user = identity::own(upstream, findings).await?;
    findings.add(rbac::check(upstream, &user, &rbac::at_upstream(cluster)).await);
    findings.add(identity::carried(upstream, &cluster.config.identity, &user).await);
    let trust = keys::check(cluster, findings).await?;
    if cluster.config.authentication.accepted.service_account {
        audience::check(upstream, &trust, chain.first(), findings).await;
    }
    Some(trust)
}

async fn examine_host(cluster: &Cluster, config: &HostConfig, upstream: &Probe, findings: &mut Findings) {
    let host = match Upstream::start(&config.api, Role::Client, cluster.meter.clone()) {
        Ok(host) => Probe::new(Side::Host, host),
        Err(error) => return findings.add(Finding::unusable(error)),
    };
    certificates::of_kubeconfig(Side::Host, &config.api, true, findings);
    if reach(&host, &config.api, findings).await.is_some()
        && let Some(user) = identity::own(&host, findings).await
    {
        findings.add(rbac::check(&host, &user, &rbac::at_host()).await);
        findings.add(priority::at_host(&host, upstream).await);
    }
}

/// Returns the server's certificates if it answers as an apiserver does.
async fn reach(api: &Probe, config: &UpstreamConfig, findings: &mut Findings) -> Option<Vec<CertificateDer<'static>>> {
    let (check, url) = (api.side.reachability(), api.upstream.url());
    let place = match (&config.source, &config.url) {
        (KubeSource::Inline(_), _) => "that this runs in the host cluster and the vcluster is not paused",
        (_, Some(_)) => "--upstream-url",
        (_, None) => "the kubeconfig's server",
    };
    let fix = format!("check {place}, that the API server runs, and that no network policy is in the way");
    let finding = match api.get(Sender::Caller(OnBehalfOf::Nobody), "/version").await {
        Ok(answer) => match (answer.code, answer.parse()) {
            (StatusCode::OK, Ok(Info { git_version, .. })) if !git_version.is_empty() => {
                check.ok(format!("{url} is Kubernetes {git_version}"))
            }
            (StatusCode::UNAUTHORIZED | StatusCode::FORBIDDEN, _) => {
                check.ok(format!("{url} answers, and wants a credential"))
            }
            _ => check.failure(format!("{url} answers /version unlike an API server: {answer}"), fix),
        },
        Err(cause) => check.failure(cause.to_string(), fix),
    };
    let answers = finding.outcome == Outcome::Ok;
    findings.add(finding);
    if !answers {
        return None;
    }
    let chain = api.upstream.server_certificates().await;
    findings.extend(chain.first().map(|leaf| certificates::validity(api.side.tls(), "its certificate", leaf)));
    Some(chain)
}

/// Only a warning, since reads then take the ordinary way.
async fn reach_read_upstream(config: &UpstreamConfig, cluster: &Cluster) -> Finding {
    let api = match Upstream::start(config, Role::from(&cluster.config.identity), cluster.meter.clone()) {
        Ok(upstream) => Probe::new(Side::Upstream, upstream),
        Err(error) => return Finding::unusable(error),
    };
    match api.get(Sender::Caller(OnBehalfOf::Nobody), "/version").await {
        Ok(_) => Check::ReadUpstream.ok(format!("{} answers", api.upstream.url())),
        Err(cause) => {
            Check::ReadUpstream.warning(cause.to_string(), "check --read-upstream-url, and run this in vcluster's pod")
        }
    }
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
