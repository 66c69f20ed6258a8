//! What a kubeconfig's context decides besides the server and the credential.

use serde_json::{Value, json};

use super::schema::{Context, User};

/// The name of the cluster and the user in a kubeconfig that leads through the proxy.
const ENTRY: &str = "vestibule";

#[derive(Clone, Default)]
pub struct ChosenContext {
    pub name: String,
    namespace: String,
    /// The user's `as` keys.
    impersonation: Value,
}

impl ChosenContext {
    pub(super) fn new(name: &str, context: &Context, user: &User) -> Self {
        // The others go along without `as` too. A client refuses that, and must not act as the plain user instead.
        let impersonation = json!({
            "as": user.impersonate,
            "as-uid": user.as_uid,
            "as-groups": user.as_groups,
            "as-user-extra": user.as_user_extra,
        });
        Self { name: name.into(), namespace: context.namespace.0.clone(), impersonation }
    }

    /// Has no namespace, so that a client takes the pod's, as it does directly.
    pub(super) fn in_cluster() -> Self {
        Self { name: "in-cluster".into(), ..Self::default() }
    }

    /// A kubeconfig with only this context, at another server. The client itself impersonates, so its `--as` wins.
    pub fn kubeconfig(&self, server: &str, authority_data: &str, token: &str) -> Value {
        let mut user = self.impersonation.clone();
        user["token"] = token.into();
        let mut context = json!({"cluster": ENTRY, "user": ENTRY});
        if !self.namespace.is_empty() {
            context["namespace"] = self.namespace.as_str().into();
        }
        json!({
            "apiVersion": "v1",
            "kind": "Config",
            "current-context": self.name,
            "contexts": [{"name": self.name, "context": context}],
            "clusters": [{"name": ENTRY, "cluster": {"server": server, "certificate-authority-data": authority_data}}],
            "users": [{"name": ENTRY, "user": user}],
        })
    }
}
