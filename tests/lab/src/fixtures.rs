//! Objects and counters that many tests need from an apiserver.

use serde_json::{Value, json};

use crate::{ApiServer, unique, wait_until};

const RBAC: &str = "rbac.authorization.k8s.io";

impl ApiServer {
    /// Creates a namespace that no other test uses, and returns its name.
    pub async fn namespace(&self) -> String {
        let name = unique("test");
        self.admin.create("/api/v1/namespaces", &json!({"metadata": {"name": name}})).await;
        name
    }

    pub async fn service_account(&self, namespace: &str, name: &str) -> Value {
        let path = format!("/api/v1/namespaces/{namespace}/serviceaccounts");
        self.admin.create(&path, &json!({"metadata": {"name": name}})).await
    }

    /// Creates a pod that runs as `account`.
    pub async fn pod(&self, namespace: &str, name: &str, account: &str) -> Value {
        let pod = pod(name, json!({"serviceAccountName": account}));
        self.admin.create(&format!("/api/v1/namespaces/{namespace}/pods"), &pod).await
    }

    /// Gives `user` a new ClusterRole of these rules.
    pub async fn grant(&self, user: &str, rules: Value) {
        let name = unique("role");
        let role = json!({"metadata": {"name": name}, "rules": rules});
        self.admin.create(&format!("/apis/{RBAC}/v1/clusterroles"), &role).await;
        self.bind(&name, user).await;
    }

    /// The token of a new service account that has a ClusterRole, such as `cluster-admin`.
    pub async fn token_for_role(&self, role: &str) -> String {
        let name = unique("account");
        self.service_account("default", &name).await;
        self.bind(role, &format!("system:serviceaccount:default:{name}")).await;
        self.token("default", &name).await
    }

    /// A token bound to the account alone.
    pub async fn token(&self, namespace: &str, account: &str) -> String {
        self.token_with(namespace, account, json!({})).await
    }

    pub async fn pod_token(&self, namespace: &str, account: &str, pod: &str) -> String {
        self.token_with(namespace, account, json!({"boundObjectRef": {"apiVersion": "v1", "kind": "Pod", "name": pod}}))
            .await
    }

    /// A token for a TokenRequest's `spec`.
    pub async fn token_with(&self, namespace: &str, account: &str, spec: Value) -> String {
        let path = format!("/api/v1/namespaces/{namespace}/serviceaccounts/{account}/token");
        let issued = self.admin.create(&path, &json!({"spec": spec})).await;
        issued["status"]["token"].as_str().expect("a token").to_owned()
    }

    /// How many TokenReviews have been served. On a shared apiserver, that includes other tests'.
    pub async fn token_reviews(&self) -> u64 {
        self.requests(&[("resource", "tokenreviews")]).await
    }

    /// How many finished requests have these labels of `apiserver_request_total`, such as `verb` and `resource`.
    pub async fn requests(&self, labels: &[(&str, &str)]) -> u64 {
        self.metric("apiserver_request_total", labels).await as u64
    }

    pub async fn metric(&self, name: &str, labels: &[(&str, &str)]) -> f64 {
        metric(&self.admin.get("/metrics").await.expect(200).text(), name, labels)
    }

    /// Gives `user` a ClusterRole everywhere, and waits until the authorizer knows.
    pub async fn bind(&self, role: &str, user: &str) {
        // The authorizer learns of bindings by a watch. A second subject, which has no other rights, shows when.
        let witness = unique("witness");
        let binding = json!({
            "metadata": {"name": witness},
            "roleRef": {"apiGroup": RBAC, "kind": "ClusterRole", "name": role},
            "subjects": [{"kind": "User", "name": user}, {"kind": "User", "name": witness}],
        });
        self.admin.create(&format!("/apis/{RBAC}/v1/clusterrolebindings"), &binding).await;

        let role = self.admin.get(&format!("/apis/{RBAC}/v1/clusterroles/{role}")).await.expect(200).json();
        let rule = &role["rules"][0];
        assert!(rule.is_object(), "the role has no rules: no controller aggregates admin, edit and view here");
        let spec = if rule["nonResourceURLs"].is_array() {
            json!({"user": witness, "nonResourceAttributes": {"verb": rule["verbs"][0], "path": rule["nonResourceURLs"][0]}})
        } else {
            json!({"user": witness, "resourceAttributes": {
                "verb": rule["verbs"][0],
                "group": rule["apiGroups"][0],
                "resource": rule["resources"][0],
                "name": rule["resourceNames"][0],
            }})
        };
        let review = json!({"spec": spec});
        wait_until("effect of a role binding", || async {
            let answer = self.admin.create("/apis/authorization.k8s.io/v1/subjectaccessreviews", &review).await;
            answer["status"]["allowed"] == true
        })
        .await;
    }
}

/// A pod's manifest: `spec`, plus one container called `main`.
pub fn pod(name: &str, mut spec: Value) -> Value {
    spec["containers"] = json!([{"name": "main", "image": "none"}]);
    json!({"apiVersion": "v1", "kind": "Pod", "metadata": {"name": name}, "spec": spec})
}

/// The sum of the series called `name` that have all of `labels`, in Prometheus's text format.
pub fn metric(exposition: &str, name: &str, labels: &[(&str, &str)]) -> f64 {
    let has = |series: &str, (label, value): &(&str, &str)| {
        ['{', ','].iter().any(|before| series.contains(&format!("{before}{label}=\"{value}\"")))
    };
    exposition
        .lines()
        .filter_map(|line| line.strip_prefix(name)?.rsplit_once(' '))
        .filter(|(series, _)| series.is_empty() || series.starts_with('{'))
        .filter(|(series, _)| labels.iter().all(|label| has(series, label)))
        .map(|(_, value)| value.parse::<f64>().expect("a sample's value"))
        .sum()
}
