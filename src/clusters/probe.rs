//! Asks an upstream whether it can serve, and a vcluster's host why it is not.

use std::sync::Arc;
use std::time::Duration;

use http::StatusCode;

use super::proof;
use super::source::discovery::HostClient;
use super::status::{State, Status, unreachable};
use crate::api::identity::Carrier;
use crate::apiserver::Apiserver;
use crate::config::vcluster::VclusterId;
use crate::config::{ClusterConfig, IdentityConfig};
use crate::error::SetupError;
use crate::files::reload::on_own_thread;
use crate::telemetry::Meter;
use crate::upstream::{OnBehalfOf, Role, Sender, Upstream};

const TIMEOUT: Duration = Duration::from_secs(5);

/// The status that a proxy would give the cluster now.
pub async fn status(config: &ClusterConfig, host: Option<&HostClient>) -> Status {
    examine(config, host).await.err().unwrap_or_else(|| State::Ready.because(""))
}

/// How a proxy would name the cluster's callers now, or why it would not serve them.
pub async fn examine(config: &ClusterConfig, host: Option<&HostClient>) -> Result<IdentityConfig, Status> {
    if let Some(obstacle) = config.obstacle() {
        return Err(obstacle.into());
    }
    let upstream = connect(config, &config.identity).await?;
    match (ask(&upstream, config).await, config.vcluster.as_ref().zip(host)) {
        (Err(fault), Some((vcluster, host))) => Err(why_stopped(&vcluster.id, host).await.unwrap_or(fault)),
        (answer, _) => answer,
    }
}

/// Connections for probes alone, so that an idle cluster keeps none of them.
pub async fn connect(config: &ClusterConfig, identity: &IdentityConfig) -> Result<Arc<Upstream>, SetupError> {
    let (upstream, role) = (config.upstream.clone(), Role::from(identity));
    let started = on_own_thread(move || Upstream::start(&upstream, role, Meter::PROCESS)).await.flatten();
    started.map_err(|error| config.reword(error))
}

/// Whether the upstream gives any answer. No credential is needed for that.
pub async fn reach(upstream: &Arc<Upstream>) -> Result<(), Status> {
    get_version(upstream, Sender::Caller(OnBehalfOf::Nobody)).await.map(drop)
}

/// Whether the upstream works, and how callers are to be named to it. Asking wakes no vcluster, and keeps none awake.
pub async fn ask(upstream: &Arc<Upstream>, config: &ClusterConfig) -> Result<IdentityConfig, Status> {
    match get_version(upstream, Sender::Proxy).await? {
        StatusCode::UNAUTHORIZED if config.identity != IdentityConfig::Passthrough => Err(State::Broken
            .because("the cluster does not accept the credential of its own kubeconfig. Fix: renew that credential")),
        code if code.is_server_error() => Err(unreachable(&format!("it answers {code}"))),
        _ => working_identity(upstream, config).await,
    }
}

/// A vcluster's Service may lead to another vestibule, which trusts no front proxy. An administrator may impersonate
/// through that, so the gateway does, and nobody needs a new right.
async fn working_identity(upstream: &Arc<Upstream>, config: &ClusterConfig) -> Result<IdentityConfig, Status> {
    let (vcluster, carrier) = match (&config.vcluster, &config.identity) {
        (Some(vcluster), IdentityConfig::FrontProxy(_)) => (vcluster, Carrier::FrontProxy),
        (Some(vcluster), IdentityConfig::Impersonate) => (vcluster, Carrier::Impersonation),
        _ => return Ok(config.identity.clone()),
    };
    let accepted = config.authentication.accepted;
    if proof::carries(&api(upstream), carrier, accepted).await? {
        return Ok(config.identity.clone());
    }
    if carrier == Carrier::FrontProxy {
        if !vcluster.may_impersonate {
            return Err(State::Broken.because(
                "the vcluster does not take the gateway for a front proxy, as when its Service leads to another \
                 vestibule. Fix: run the gateway without --identity=front-proxy",
            ));
        }
        let impersonator = connect(config, &IdentityConfig::Impersonate).await?;
        if proof::carries(&api(&impersonator), Carrier::Impersonation, accepted).await? {
            return Ok(IdentityConfig::Impersonate);
        }
    }
    Err(State::Broken.because(
        "the vcluster does not act on Impersonate-User, so callers would not arrive as themselves. Fix: let its \
         Service lead to no proxy that drops these headers",
    ))
}

fn api(upstream: &Arc<Upstream>) -> Apiserver {
    Apiserver::new("upstream", upstream.clone(), TIMEOUT)
}

async fn get_version(upstream: &Arc<Upstream>, sender: Sender<'_>) -> Result<StatusCode, Status> {
    api(upstream).code_of(sender, "/version").await.map_err(|error| unreachable(&error.detail))
}

/// None unless somebody has stopped the vcluster on purpose.
pub async fn why_stopped(id: &VclusterId, host: &HostClient) -> Option<Status> {
    let workload = host.workload(id).await?;
    let (labels, annotations) = (workload.metadata.labels, workload.metadata.annotations);
    let is_true = |value: Option<&String>| value.is_some_and(|value| value == "true");
    let VclusterId { namespace, name } = id;
    if is_true(labels.get("loft.sh/sleep-mode")) || annotations.contains_key("sleepmode.loft.sh/sleeping-since") {
        Some(
            State::Asleep.because(format!("the vcluster is asleep. Fix: run `vcluster connect {name} -n {namespace}`")),
        )
    } else if is_true(annotations.get("loft.sh/paused")) {
        Some(State::Paused.because(format!("the vcluster is paused. Fix: run `vcluster resume {name} -n {namespace}`")))
    } else if workload.spec.replicas == Some(0) {
        let command = format!("kubectl scale {}/{name} -n {namespace} --replicas=1", workload.resource);
        Some(State::Paused.because(format!("the vcluster is scaled to zero. Fix: run `{command}`")))
    } else {
        None
    }
}
