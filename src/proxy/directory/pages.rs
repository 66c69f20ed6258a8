//! The text of the list and of the kubeconfigs. None holds a secret.

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use serde_json::{Map, Value, json};

use super::address::Address;
use crate::clusters::Listed;
use crate::kubeconfig::write::{self, Context, EXEC_API_VERSION, Kubelogin};
use crate::proxy::failure::Failure;

pub fn clusters(address: &Address, entries: &[Listed]) -> String {
    let item = |Listed { handle, .. }: &Listed| {
        let (config, state) = (&handle.config, handle.status().state);
        json!({"name": config.name, "server": address.server_of(config), "state": state.label()})
    };
    format!("{:#}\n", json!({"items": Vec::from_iter(entries.iter().map(item))}))
}

/// `authority` is the CA of the gateway's own certificate, which is the only one that any context trusts.
pub fn kubeconfig(address: &Address, authority: Option<&str>, entries: &[Listed]) -> Result<String, Failure> {
    let (mut contexts, mut users) = (Vec::new(), Map::new());
    for Listed { handle, login } in entries {
        let mut cluster = cluster(address.server_of(&handle.config), authority);
        // `Host` picks such a cluster, while the handshake stays with the gateway's certificate.
        if !handle.config.server_names.is_empty() && !address.is_terminated {
            cluster.insert("tls-server-name".into(), address.name.clone().into());
        }
        let user = login.as_ref().map_or_else(|| address.to_string(), |login| user_name(address, login));
        users.entry(&user).or_insert_with(|| login.as_deref().map_or(json!({}), plugin_user));
        contexts.push(Context { name: handle.config.name.clone(), cluster, user, namespace: None });
    }
    yaml(&write::document(&contexts, &users))
}

/// A context for each login, which reaches the gateway and no cluster. The first is current.
pub fn login_kubeconfig(address: &Address, authority: Option<&str>, logins: &[Kubelogin]) -> Result<String, Failure> {
    let (mut contexts, mut users) = (Vec::new(), Map::new());
    for (index, login) in logins.iter().enumerate() {
        let name = if index == 0 { address.to_string() } else { format!("{address}-{}", index + 1) };
        let user = user_name(address, login);
        users.insert(user.clone(), plugin_user(login));
        contexts.push(Context {
            name,
            cluster: cluster(format!("https://{address}"), authority),
            user,
            namespace: None,
        });
    }
    let mut document = write::document(&contexts, &users);
    document["current-context"] = address.to_string().into();
    yaml(&document)
}

fn cluster(server: String, authority: Option<&str>) -> Map<String, Value> {
    let authority = authority.map(|pem| ("certificate-authority-data".into(), STANDARD.encode(pem).into()));
    [("server".into(), server.into())].into_iter().chain(authority).collect()
}

/// Names no user of another gateway or issuer, when kubeconfigs are merged.
fn user_name(address: &Address, login: &Kubelogin) -> String {
    format!("{address}/{}/{}", login.issuer.trim_start_matches("https://"), login.client_id)
}

fn plugin_user(login: &Kubelogin) -> Value {
    write::exec_user(EXEC_API_VERSION, Kubelogin::COMMAND, &login.arguments())
}

fn yaml(document: &Value) -> Result<String, Failure> {
    write::yaml(document).map_err(|error| Failure::BadRequest(error.to_string()))
}
