//! Writes kubeconfigs for the proxy's clients.

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use serde_json::{Map, Value, json};

use crate::error::SetupError;

pub const EXEC_API_VERSION: &str = "client.authentication.k8s.io/v1";

/// A context, with a cluster of the same name.
pub struct Context {
    pub name: String,
    pub cluster: Map<String, Value>,
    pub user: String,
    pub namespace: Option<String>,
}

/// How a client gets a token from an OpenID provider, through the plugin kubelogin.
#[derive(Clone)]
pub struct Kubelogin {
    pub issuer: String,
    pub client_id: String,
    /// Besides `openid`.
    pub scopes: Vec<String>,
    /// The provider's, as PEM text.
    pub certificate_authority: Option<String>,
}

impl Kubelogin {
    pub const COMMAND: &str = "kubectl";

    pub fn arguments(&self) -> Vec<String> {
        let mut arguments = vec!["oidc-login".into(), "get-token".into()];
        arguments.push(format!("--oidc-issuer-url={}", self.issuer));
        arguments.push(format!("--oidc-client-id={}", self.client_id));
        arguments.extend(self.scopes.iter().map(|scope| format!("--oidc-extra-scope={}", scope.trim())));
        let authority = self.certificate_authority.as_ref();
        arguments.extend(authority.map(|pem| format!("--certificate-authority-data={}", STANDARD.encode(pem))));
        arguments
    }
}

/// A `user` that gets each credential from a plugin.
pub fn exec_user(api_version: &str, command: &str, arguments: &[String]) -> Value {
    json!({"exec": {"apiVersion": api_version, "command": command, "args": arguments, "interactiveMode": "IfAvailable"}})
}

/// Among several contexts none is current, since a command without `--context` would go to a cluster that nobody chose.
pub fn document(contexts: &[Context], users: &Map<String, Value>) -> Value {
    let context = |Context { name, user, namespace, .. }: &Context| {
        let mut context = json!({"cluster": name, "user": user});
        if let Some(namespace) = namespace {
            context["namespace"] = json!(namespace);
        }
        json!({"name": name, "context": context})
    };
    let cluster = |context: &Context| json!({"name": context.name, "cluster": context.cluster});
    let current = match contexts {
        [only] => only.name.as_str(),
        _ => "",
    };
    json!({
        "apiVersion": "v1",
        "kind": "Config",
        "current-context": current,
        "contexts": Vec::from_iter(contexts.iter().map(context)),
        "clusters": Vec::from_iter(contexts.iter().map(cluster)),
        "users": Vec::from_iter(users.iter().map(|(name, user)| json!({"name": name, "user": user}))),
    })
}

pub fn yaml(kubeconfig: &Value) -> Result<String, SetupError> {
    // Each value stays on its key's line, as kubectl writes it and as scripts expect it.
    let options = serde_saphyr::ser_options! { prefer_block_scalars: false };
    // The serializer's own message could quote a credential.
    serde_saphyr::to_string_with_options(kubeconfig, options)
        .map_err(|_| SetupError::new("the kubeconfig can't be written as YAML", "check the names that you gave"))
}
