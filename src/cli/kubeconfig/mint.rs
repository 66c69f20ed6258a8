//! Asks a cluster for a service account's token.

use std::str::FromStr;
use std::time::Duration;

use futures_util::TryFutureExt;
use k8s_openapi::api::authentication::v1::TokenRequest;
use kube::api::PostParams;
use kube::core::{Request, Status};
use serde_json::json;

use super::{KubeconfigArgs, issuer};
use crate::api::identity::is_dns_subdomain;
use crate::cli::console::tell;
use crate::config::UpstreamConfig;
use crate::error::SetupError;
use crate::telemetry::Meter;
use crate::upstream::{CallError, Role, Upstream};

const TIMEOUT: Duration = Duration::from_secs(30);

#[derive(Clone)]
pub struct Account {
    namespace: String,
    name: String,
}

impl FromStr for Account {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let names = text.split_once('/').filter(|(ns, name)| is_dns_subdomain(ns) && is_dns_subdomain(name));
        let (namespace, name) = names.ok_or("write NAMESPACE/NAME, such as default/deployer")?;
        Ok(Self { namespace: namespace.into(), name: name.into() })
    }
}

pub async fn token(account: &Account, issuer: &UpstreamConfig, args: &KubeconfigArgs) -> Result<String, SetupError> {
    let Account { namespace, name } = account;
    let upstream = Upstream::start(issuer, Role::Client, Meter::PROCESS)?;
    let failed = |cause: &str, fix: &str| {
        SetupError::new(format!("{} gives no token for {namespace}/{name}: {cause}", upstream.url()), fix)
    };
    let asked = json!({
        "apiVersion": "authentication.k8s.io/v1",
        "kind": "TokenRequest",
        "spec": {"audiences": args.audience, "expirationSeconds": args.duration.as_secs()},
    });
    let accounts = Request::new(format!("/api/v1/namespaces/{namespace}/serviceaccounts"));
    let request = accounts.create_subresource("token", name, &PostParams::default(), asked.to_string().into());
    let minting =
        async { upstream.own_client().request::<TokenRequest>(request.map_err(kube::Error::BuildRequest)?).await };

    const UNREACHABLE: &str = "make `kubectl get --raw /version` work with that kubeconfig, or name another one";
    let status = match tokio::time::timeout(TIMEOUT, minting.map_err(CallError::from)).await {
        Ok(Ok(minted)) => minted.status.filter(|status| !status.token.is_empty()),
        Ok(Err(CallError::UnexpectedAnswer)) => None,
        Ok(Err(CallError::Status(refusal))) => return Err(failed(&refusal.message, &fix(&refusal, account, issuer))),
        Ok(Err(CallError::Unanswered(cause))) => return Err(failed(&cause, UNREACHABLE)),
        Err(_) => return Err(failed("it does not answer", UNREACHABLE)),
    };
    let status = status.ok_or_else(|| failed("its answer is no TokenRequest", "check the kubeconfig's server"))?;
    tell(format_args!("minted a token for {namespace}/{name} that expires at {}", status.expiration_timestamp.0));
    Ok(status.token)
}

fn fix(refusal: &Status, Account { namespace, name }: &Account, issuer: &UpstreamConfig) -> String {
    let kubectl = issuer::kubectl(issuer);
    let lacks_namespace = refusal.details.as_ref().is_some_and(|details| details.kind == "namespaces");
    match refusal.code {
        401 => "renew the credential in that cluster's kubeconfig".into(),
        403 => format!("use a --kubeconfig whose user may create serviceaccounts/token in {namespace}"),
        404 if lacks_namespace => format!("run `{kubectl} create namespace {namespace}`, or name another cluster"),
        404 => format!("run `{kubectl} -n {namespace} create serviceaccount {name}`, or name another cluster"),
        400 | 422 => "correct --duration or --audience".into(),
        _ => "try again".into(),
    }
}
