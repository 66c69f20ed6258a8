//! A team's namespace on the shared host, with a vcluster that people log in to.

use std::path::Path;

use lab::{
    ApiServer, Client, Provider, Proxy, ProxyBuilder, Relay, Vcluster, host_cluster, virtual_cluster, wait_until,
};
use serde_json::{Value, json};
use tokio::sync::OnceCell;

use crate::oidc::file_for;
use crate::support::VESTIBULE;

pub const RBAC: &str = "/apis/rbac.authorization.k8s.io/v1";

pub struct Team {
    pub host: &'static ApiServer,
    pub provider: Provider,
    pub vcluster: Vcluster,
    pub relay: Relay,
}

impl Team {
    pub async fn new() -> Self {
        static FILLED: OnceCell<()> = OnceCell::const_new();
        let api = virtual_cluster().await;
        FILLED.get_or_init(|| fill_roles(api)).await;
        Self::with(api, |_| {}).await
    }

    pub async fn with(api: &ApiServer, edit: impl FnOnce(&mut Vcluster)) -> Self {
        Self::on(host_cluster().await, api, edit).await
    }

    pub async fn on(host: &'static ApiServer, api: &ApiServer, edit: impl FnOnce(&mut Vcluster)) -> Self {
        let provider = Provider::start().await;
        let mut vcluster = Vcluster::new(&host.namespace().await, "vc", &api.cluster, api.port());
        edit(&mut vcluster);
        Self { relay: vcluster.install(&host.admin).await, host, provider, vcluster }
    }

    pub fn gateway(&self) -> ProxyBuilder {
        self.gateway_with(&file_for(&self.provider))
    }

    pub fn gateway_with(&self, authentication_config: &Path) -> ProxyBuilder {
        Proxy::gateway(VESTIBULE, self.host)
            .flags([format!("--discovery-namespaces={}", self.vcluster.namespace), "--host-authorization".into()])
            .file("--authentication-config", authentication_config)
    }

    /// The user `oidc:NAME`.
    pub fn person(&self, gateway: &Proxy, name: &str) -> Client {
        gateway.client().with_token(self.provider.token(json!({"sub": name})))
    }

    pub fn at(&self, path: &str) -> String {
        format!("/clusters/{}{path}", self.vcluster.id())
    }

    /// Gives the user one verb for the vcluster, and returns the binding's path once the host says so.
    pub async fn grant(&self, user: &str, verb: &str) -> String {
        let (namespace, name, admin) = (&self.vcluster.namespace, lab::unique("grant"), &self.host.admin);
        let inside = format!("{RBAC}/namespaces/{namespace}");
        let rule =
            json!({"apiGroups": ["vestibule"], "resources": ["clusters"], "resourceNames": ["vc"], "verbs": [verb]});
        admin.create(&format!("{inside}/roles"), &json!({"metadata": {"name": name}, "rules": [rule]})).await;
        let (role, subject) = (json!({"kind": "Role", "name": name}), json!({"kind": "User", "name": user}));
        let binding = json!({"metadata": {"name": name}, "roleRef": role, "subjects": [subject]});
        admin.create(&format!("{inside}/rolebindings"), &binding).await;
        let asked =
            json!({"group": "vestibule", "resource": "clusters", "namespace": namespace, "name": "vc", "verb": verb});
        let review = json!({"spec": {"user": user, "resourceAttributes": asked}});
        wait_until("the host to know the binding", || async {
            admin.create("/apis/authorization.k8s.io/v1/subjectaccessreviews", &review).await["status"]["allowed"]
                == true
        })
        .await;
        format!("{inside}/rolebindings/{name}")
    }

    pub async fn until_status(&self, client: &Client, path: &str, code: u16) {
        let path = self.at(path);
        wait_until(&format!("a {code} at {path}"), || async { client.get(&path).await.status == code }).await;
    }
}

/// No controller aggregates `view` and `edit` here.
pub async fn fill_roles(api: &ApiServer) {
    let mut rules = Vec::<Value>::new();
    for name in ["view", "edit"] {
        let part = api.admin.get(&format!("{RBAC}/clusterroles/system:aggregate-to-{name}")).await.expect(200).json();
        rules.extend(part["rules"].as_array().unwrap().clone());
        api.admin.patch(&format!("{RBAC}/clusterroles/{name}"), &json!({"rules": rules})).await.expect(200);
    }
}
