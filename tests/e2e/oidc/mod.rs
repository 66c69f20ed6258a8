//! People who log in at an OpenID provider, which is a stand-in. The apiservers are real.

mod clusters;
mod differential;
mod examples;
mod file;
mod keys;
pub mod login;
mod names;
mod readiness;

use std::path::{Path, PathBuf};

use lab::{Provider, Proxy, authentication_config, virtual_cluster, wait_until};
use serde_json::{Value, json};

use crate::support::proxy;

/// An item of `jwt` that makes the subject `7` the user `oidc:7`.
fn authenticator(provider: &Provider) -> Value {
    let prefixed = |claim| json!({"claim": claim, "prefix": "oidc:"});
    let mappings = json!({"username": prefixed("sub"), "groups": prefixed("groups")});
    json!({"issuer": provider.issuer("kubernetes"), "claimMappings": mappings})
}

pub fn file_for(provider: &Provider) -> PathBuf {
    authentication_config(json!([authenticator(provider)]))
}

async fn start(file: &Path) -> Proxy {
    proxy(virtual_cluster().await).file("--authentication-config", file).start().await
}

/// Waits for the cluster alone, since a proxy without its provider's keys may never be ready.
async fn spawn(file: &Path) -> Proxy {
    let proxy = proxy(virtual_cluster().await).file("--authentication-config", file).spawn();
    let is_served = || async { proxy.try_admin("/readyz/default").await.is_ok_and(|reply| reply.status == 200) };
    wait_until("the cluster", is_served).await;
    proxy
}

async fn username(proxy: &Proxy, token: &str) -> Result<String, u16> {
    proxy.client().with_token(token).whoami().await.map(|user| user["username"].as_str().unwrap().to_owned())
}

/// As Keycloak names them.
pub fn many_groups() -> Vec<String> {
    (0..200).map(|index| format!("/company/engineering/platform/teams/team-{index:03}/administrators")).collect()
}

fn now() -> i64 {
    std::time::UNIX_EPOCH.elapsed().unwrap().as_secs().try_into().unwrap()
}
