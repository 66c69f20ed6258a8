//! Each scene makes the same request twice: straight to the apiserver, and through vestibule.

use std::time::Instant;

use lab::{ApiServer, Client, Reply, Vcluster, pod};
use serde_json::{Value, json};

use crate::{DOMAIN, Stage};

pub struct Scene {
    pub title: &'static str,
    pub story: String,
    pub without: Outcome,
    pub with: Outcome,
}

impl Scene {
    pub fn is_as_expected(&self) -> bool {
        self.without.is_as_expected() && self.with.is_as_expected()
    }
}

/// What a client saw. It must contain `expected`.
pub struct Outcome {
    pub seen: String,
    pub expected: String,
}

impl Outcome {
    pub fn is_as_expected(&self) -> bool {
        self.seen.contains(&self.expected)
    }

    /// The status, then a refusal's message, or what `describe` makes of the object.
    fn of(reply: Reply, expected: &str, describe: impl Fn(&Value) -> String) -> Self {
        let body = serde_json::from_slice(&reply.body).unwrap_or_else(|_| json!({"message": reply.text().trim()}));
        let detail = if reply.status.is_success() { describe(&body) } else { text(&body["message"]) };
        let mut lines = vec![reply.status.to_string()];
        lines.extend(Some(detail).filter(|detail| Some(detail.as_str()) != reply.status.canonical_reason()));
        lines.extend(reply.header("warning").map(|warning| format!("Warning: {}", warning_text(warning))));
        Self { seen: lines.join("\n"), expected: expected.to_owned() }
    }
}

pub async fn play(stage: &Stage) -> [Scene; 6] {
    [
        old_manifest(stage).await,
        self_link(stage).await,
        custom_domain(stage).await,
        host_token(stage).await,
        pod_priority(stage).await,
        new_vcluster(stage).await,
    ]
}

async fn old_manifest(stage: &Stage) -> Scene {
    let template =
        json!({"metadata": {"labels": {"app": "web"}}, "spec": {"containers": [{"name": "web", "image": "nginx"}]}});
    let manifest = json!({"apiVersion": "extensions/v1beta1", "kind": "Deployment", "metadata": {"name": "web"}, "spec": {"template": template}});
    let token = stage.virtual_cluster.token_for_role("cluster-admin").await;
    let create = async |client: Client, expected: &str| {
        let reply =
            client.with_token(&token).post("/apis/extensions/v1beta1/namespaces/default/deployments", &manifest).await;
        Outcome::of(reply, expected, |created| format!("selector: {}", created["spec"]["selector"]["matchLabels"]))
    };
    Scene {
        title: "An API version that was removed",
        story: "An old chart creates a Deployment in extensions/v1beta1, which needed no selector.".to_owned(),
        without: create(stage.virtual_cluster.client(), "404").await,
        with: create(stage.front.client(), "201 Created\nselector: {\"app\":\"web\"}\nWarning: ").await,
    }
}

async fn new_vcluster(stage: &Stage) -> Scene {
    let (api, started) = (&stage.virtual_cluster, Instant::now());
    let (token, vcluster) =
        (api.token_for_role("cluster-admin").await, Vcluster::new("default", "blue", &api.cluster, api.port()));
    let _service = vcluster.install(&stage.host.admin).await;
    let path = "/clusters/default/blue/api/v1/namespaces/default";
    let read = async |client: Client| client.with_token(&token).get(path).await;
    lab::wait_until("the new vcluster", || async { read(stage.gateway.client()).await.status == 200 }).await;
    let describe =
        |_: &Value| format!("served at /clusters/default/blue {:.1?} after it was installed", started.elapsed());
    Scene {
        title: "A new vcluster",
        story: "A team installs the vcluster blue, and nobody sets up a route for it.".to_owned(),
        with: Outcome::of(read(stage.gateway.client()).await, "200 OK", describe),
        without: Outcome::of(read(stage.host.client()).await, "401", describe),
    }
}

async fn custom_domain(stage: &Stage) -> Scene {
    let token = custom_domain_token(&stage.virtual_cluster, "kube-system", "coredns").await;
    Scene {
        title: "A token for a custom cluster domain",
        story: format!("CoreDNS asks who it is. Its token is for kubernetes.default.svc.{DOMAIN}."),
        without: whoami(stage.virtual_cluster.client(), &token, "401").await,
        with: whoami(stage.front.client(), &token, "\nsystem:serviceaccount:kube-system:coredns").await,
    }
}

async fn host_token(stage: &Stage) -> Scene {
    stage.host.service_account("default", "ci").await;
    let token = stage.host.token("default", "ci").await;
    Scene {
        title: "A token of the host cluster",
        story: "A CI job on the host asks the virtual cluster who it is.".to_owned(),
        without: whoami(stage.virtual_cluster.client(), &token, "401").await,
        with: whoami(stage.front.client(), &token, "\nhost:system:serviceaccount:default:ci").await,
    }
}

async fn self_link(stage: &Stage) -> Scene {
    const CLAIMS: &str = "/api/v1/namespaces/default/persistentvolumeclaims";
    let spec = json!({"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "1Gi"}}});
    stage.virtual_cluster.admin.create(CLAIMS, &json!({"metadata": {"name": "data"}, "spec": spec})).await;

    let (path, token) = (format!("{CLAIMS}/data"), stage.virtual_cluster.token_for_role("cluster-admin").await);
    let read = async |client: Client, expected: &str| {
        Outcome::of(client.with_token(&token).get(&path).await, expected, |claim| {
            format!("selfLink: {}", claim["metadata"]["selfLink"].as_str().unwrap_or("(missing)"))
        })
    };
    Scene {
        title: "metadata.selfLink",
        story: "An old storage provisioner reads a claim, and can't refer to it without the link.".to_owned(),
        without: read(stage.virtual_cluster.client(), "selfLink: (missing)").await,
        with: read(stage.front.client(), &format!("selfLink: {path}")).await,
    }
}

async fn pod_priority(stage: &Stage) -> Scene {
    let class = json!({"metadata": {"name": "calm"}, "value": 0, "globalDefault": true, "preemptionPolicy": "Never"});
    stage.host.admin.create("/apis/scheduling.k8s.io/v1/priorityclasses", &class).await;
    let token = stage.host.token_for_role("cluster-admin").await;
    let synced = pod("coredns", json!({"preemptionPolicy": "PreemptLowerPriority"}));

    // Admission learns of the class by a watch.
    let dry_run = || stage.host.admin.post("/api/v1/namespaces/default/pods?dryRun=All", &synced);
    lab::wait_until("effect of the priority class", || async { dry_run().await.status == 403 }).await;

    let create = async |client: Client, expected: &str| {
        let reply = client.with_token(&token).post("/api/v1/namespaces/default/pods", &synced).await;
        Outcome::of(reply, expected, |pod| format!("preemptionPolicy: {}", text(&pod["spec"]["preemptionPolicy"])))
    };
    Scene {
        title: "A pod's priority",
        story: "vcluster's syncer creates a pod on a host whose default class never preempts.".to_owned(),
        without: create(stage.host.client(), "must not be provided in pod spec").await,
        with: create(stage.sidecar.client(), "preemptionPolicy: Never\nWarning: ").await,
    }
}

/// Creates an account, and a token with the audiences that vcluster gives a pod's under a custom domain.
pub async fn custom_domain_token(api: &ApiServer, namespace: &str, account: &str) -> String {
    let service = "https://kubernetes.default";
    let audiences = [format!("{service}.svc.{DOMAIN}"), format!("{service}.svc"), service.to_owned()];
    api.service_account(namespace, account).await;
    api.token_with(namespace, account, json!({"audiences": audiences, "expirationSeconds": 7 * 24 * 3600})).await
}

async fn whoami(client: Client, token: &str, expected: &str) -> Outcome {
    let reply = client.with_token(token).self_review().await;
    Outcome::of(reply, expected, |review| text(&review["status"]["userInfo"]["username"]))
}

/// The quoted part of `299 - "text"`.
fn warning_text(header: &str) -> &str {
    header.split_once('"').map_or(header, |(_, quoted)| quoted.trim_end_matches('"'))
}

fn text(value: &Value) -> String {
    value.as_str().unwrap_or_default().to_owned()
}
