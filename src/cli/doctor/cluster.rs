//! Starts one cluster as `serve` would, and follows the path of a request through it.

use std::sync::Arc;

use http::StatusCode;
use k8s_openapi::apimachinery::pkg::version::Info;
use rustls::pki_types::{CertificateDer, ServerName};
use tokio_util::sync::CancellationToken;

use super::finding::{Check, Finding, Findings, Outcome};
use super::leftovers::Search;
use super::probe::{Probe, Side};
use super::{audience, certificates, identity, keys, oidc, priority, rbac, token};
use crate::api::credentials::Token;
use crate::authn::Admission;
use crate::authn::diagnosis::Trust;
use crate::clusters::source::discovery::HostClient;
use crate::clusters::{self, Accounting, Cluster, Status};
use crate::config::{ClusterConfig, HostConfig, IdentityConfig, KubeSource, ProcessOptions, UpstreamConfig};
use crate::limits::Budget;
use crate::upstream::{OnBehalfOf, Role, Sender, Upstream};

/// `names` are those that clients will ask for.
pub async fn examine(
    mut config: ClusterConfig,
    host: Option<&HostClient>,
    process: &ProcessOptions,
    names: Vec<ServerName<'static>>,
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
        certificates::serving(&serving, names, &mut findings);
    }
    let accounting = Accounting::new(&config.name, &Budget::new(&process.limits));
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
        let largest = process.limits.max_token_size;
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
