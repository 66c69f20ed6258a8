//! A review agrees with what a request gets.

use http::Method;
use serde_json::json;

use super::{PROTOBUF, UNNAMED, rule, site};

const REVIEWS: &str = "/apis/authorization.k8s.io";

#[tokio::test]
async fn a_request_in_extensions_is_reviewed_as_its_successor() {
    let site = site().await;
    let proxy = site.unnamed_proxy().await;
    let admin = site.client.with_port(proxy.port()).with_user_agent(UNNAMED);
    for (group, is_allowed) in [("extensions", false), ("apps", true)] {
        let (name, user) = site.user(json!([rule(group, &["*"], &["list"])])).await;
        let user = user.with_port(proxy.port()).with_user_agent(UNNAMED);
        let listed = user.get("/apis/extensions/v1beta1/namespaces/default/deployments").await;
        assert_eq!(listed.status == 200, is_allowed);

        let asked = json!({"namespace": "default", "verb": "list", "group": "extensions", "resource": "deployments"});
        let (own, other) = (json!({"resourceAttributes": asked}), json!({"resourceAttributes": asked, "user": name}));
        for version in ["v1", "v1beta1"] {
            for (client, path, spec) in [
                (&user, "selfsubjectaccessreviews", &own),
                (&admin, "subjectaccessreviews", &other),
                (&admin, "namespaces/default/localsubjectaccessreviews", &other),
            ] {
                let review = client.create(&format!("{REVIEWS}/{version}/{path}"), &json!({"spec": spec})).await;
                assert_eq!((&review["status"]["allowed"], &review["spec"]), (&json!(is_allowed), spec), "{path}");
            }
            let path = format!("{REVIEWS}/{version}/selfsubjectrulesreviews");
            let review = user.create(&path, &json!({"spec": {"namespace": "default"}})).await;
            let rules = review["status"]["resourceRules"].as_array().unwrap();
            let resources = ["deployments", "deployments/scale", "deployments/status"];
            assert_eq!(rules.contains(&rule("extensions", &resources, &["list"])), is_allowed, "{review}");
            assert!(!rules.contains(&rule("extensions", &["*"], &["list"])));
        }

        let path = format!("{REVIEWS}/v1/subjectaccessreviews");
        let encoded = site.in_protobuf(&path, &json!({"spec": other})).await;
        let review = admin.request(Method::POST, &path).bytes(PROTOBUF, encoded).await.expect(201).json();
        assert_eq!(review["status"]["allowed"], is_allowed);
        // A client that is not served gets the upstream's own answer.
        let review = admin.with_user_agent("other").create(&path, &json!({"spec": other})).await;
        assert_eq!(review["status"]["allowed"], !is_allowed);
    }
}

#[tokio::test]
async fn kubectl_is_told_about_rollbacks_and_wildcards() {
    let site = site().await;
    let (name, user) = site.user(json!([rule("apps", &["*"], &["patch"])])).await;
    let can_i = async |args: &[&str]| user.kubectl().output(&[&["auth", "can-i"], args].concat(), b"").await.stdout;
    assert_eq!(can_i(&["patch", "deployments.extensions"]).await, "yes\n");
    assert_eq!(can_i(&["patch", "ingresses.extensions"]).await, "no\n");
    assert_eq!(can_i(&["create", "deployments.extensions", "--subresource=rollback"]).await, "yes\n");
    assert!(can_i(&["--list"]).await.contains("deployments.extensions"));

    let all = json!({"spec": {"resourceAttributes": {"verb": "patch", "group": "extensions", "resource": "*"}}});
    let path = format!("{REVIEWS}/v1/selfsubjectaccessreviews");
    assert_eq!(user.create(&path, &all).await["status"]["allowed"], false);
    site.api.grant(&name, json!([rule("networking.k8s.io", &["*"], &["patch"])])).await;
    assert_eq!(user.create(&path, &all).await["status"]["allowed"], true);
}
