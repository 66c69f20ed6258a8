//! Who gets links, and what becomes of clients that need more than links.

use lab::standin::{full, response};
use lab::{Client, Release, virtual_cluster};

use super::fixtures::CORE;
use super::{JSON, count_links};
use crate::support::{self, Fronted};

const OLD: &str = "nfs-client-provisioner/v0.0.0 (linux/amd64) kubernetes/$Format";
const MODERN: &str = "kubectl/v1.34.3 (linux/amd64) kubernetes/df11db1";

async fn gets_link(client: &Client, user_agent: &str) -> bool {
    count_links(&client.with_user_agent(user_agent).get(CORE).await.expect(200).body, CORE) == 1
}

#[tokio::test]
async fn the_mode_decides_by_what_the_client_says_it_is() {
    let api = virtual_cluster().await;
    let agents = [
        (OLD, true),
        ("kubectl/v1.19.16 (linux/amd64) kubernetes/e37e4ab", true),
        ("my-operator/v1.30.0", true),
        ("Kubernetes Java Client/9.0.0", true),
        ("kubectl/v1.20.0 (linux/amd64) kubernetes/af46c47", false),
        ("kube-controller-manager/v1.34.3 (linux/amd64) kubernetes/df11db1/leader-election", false),
    ];
    for mode in ["auto", "always", "never"] {
        let proxy = support::proxy(api).flag(format!("--self-link={mode}")).start().await;
        let client = proxy.client().with_certificate(&api.cluster.admin);
        for (agent, is_legacy) in agents {
            assert_eq!(
                gets_link(&client, agent).await,
                mode == "always" || mode == "auto" && is_legacy,
                "{mode} {agent}"
            );
        }
    }
}

#[tokio::test]
async fn rules_by_agent_user_and_group_override_the_mode() {
    let api = virtual_cluster().await;
    let rules =
        ["--self-link-always=agent:kubectl/v1.34.*,user:old-*,group:legacy", "--self-link-never=user:fixed,group:new"];
    let proxy = support::proxy(api).flags(rules).start().await;
    let other_modern = MODERN.replace("1.34", "1.33");
    for (user, group, agent, expected) in [
        ("ann", "staff", MODERN, true),
        ("ann", "staff", &other_modern, false),
        ("old-bob", "staff", &other_modern, true),
        ("ann", "legacy", &other_modern, true),
        ("ann", "new", OLD, false),
        ("fixed", "staff", OLD, false),
        ("fixed", "legacy", OLD, true),
    ] {
        let client = proxy.client().with_certificate(&api.cluster.ca.client(user, &["system:masters", group]));
        assert_eq!(gets_link(&client, agent).await, expected, "{user} {group} {agent}");
    }
}

#[tokio::test]
async fn real_kubectl_gets_links_only_if_it_is_old() {
    let api = virtual_cluster().await;
    let proxy = support::proxy(api).start().await;
    let client = support::root_client(&proxy, api).await;
    for (release, link) in [(Release::V1_17, CORE), (Release::Current, "")] {
        let kubectl = client.kubectl().release(release);
        assert_eq!(kubectl.run(&["get", "namespace", "default", "-o=jsonpath={.metadata.selfLink}"]).await, link);
    }
}

/// A body that the rewriter would refuse shows that it was never asked.
#[tokio::test]
async fn a_reply_that_needs_no_links_is_not_parsed() {
    const BODY: &str = r#"{"metadata":{"name":"a"}} and no JSON"#;
    let fronted = Fronted::start(|upstream| {
        upstream
            .serve(async |request| response(if request.uri().query().is_some() { 409 } else { 200 }, JSON, full(BODY)))
    })
    .await;
    for (agent, path) in [
        (MODERN, "/api/v1/nodes/a"),
        (OLD, "/api/v1/nodes/a?fail"),
        (OLD, "/api/v1/nodes/a/proxy/pods"),
        (OLD, "/api/v1/namespaces/a/pods/a/log"),
        (OLD, "/openapi/v3/api/v1"),
    ] {
        assert_eq!(fronted.client.with_user_agent(agent).get(path).await.text(), BODY, "{path}");
    }
}

#[tokio::test]
async fn a_removed_api_keeps_its_404_and_is_explained_once_per_client() {
    const PATH: &str = "/apis/extensions/v1beta1/namespaces/default/ingresses";
    let api = virtual_cluster().await;
    let proxy = support::proxy(api).start().await;
    let client = proxy.client().with_certificate(&api.cluster.admin);
    let direct = api.admin.get(PATH).await.expect(404);
    client.get("/apis/unknown.example/v1beta1/ingresses").await.expect(404);
    for agent in ["first/v0.0.0", "first/v0.0.0", "second/v0.0.0"] {
        assert_eq!(client.with_user_agent(agent).get(PATH).await.expect(404).body, direct.body);
    }

    let line = proxy.log_line("second/v0.0.0").await;
    for fact in ["extensions/v1beta1", "ingresses", "1.22", "networking.k8s.io/v1"] {
        assert!(line.contains(fact), "{line}");
    }
    assert_eq!(proxy.log().matches("first/v0.0.0").count(), 1);
    assert_eq!(proxy.metric("vestibule_removed_api_requests_total", &[]).await, 3.0);
}
