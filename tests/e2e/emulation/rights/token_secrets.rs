//! A new service account gets its token Secret, as it did from the controller manager of 1.23.

use std::sync::Arc;
use std::time::Duration;

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use http::Method;
use lab::standin::json_response;
use lab::{Client, Cluster, Release, StandIn, Tool, wait_for, wait_until};
use serde_json::{Value, json};
use tokio::sync::Notify;

use super::{EMULATED, PROTOBUF, patch, rule, site};
use crate::removed_apis::helm::{chart, helm};
use crate::removed_apis::jobs::terraform::Terraform;
use crate::support;

fn accounts(namespace: &str) -> String {
    format!("/api/v1/namespaces/{namespace}/serviceaccounts")
}

fn account(name: &str) -> Value {
    json!({"apiVersion": "v1", "kind": "ServiceAccount", "metadata": {"name": name}})
}

async fn items(client: &Client, namespace: &str, plural: &str) -> Vec<Value> {
    let list = client.get(&format!("/api/v1/namespaces/{namespace}/{plural}")).await.expect(200).json();
    list["items"].as_array().unwrap().clone()
}

/// The one Secret that an account lists, once it has a token.
async fn secret_of(client: &Client, namespace: &str, account: &str) -> Value {
    wait_for("a filled token Secret", || async {
        let account = client.get(&format!("{}/{account}", accounts(namespace))).await.expect(200).json();
        let [listed] = &account["secrets"].as_array()?[..] else { panic!("several Secrets: {account}") };
        let path = format!("/api/v1/namespaces/{namespace}/secrets/{}", listed["name"].as_str()?);
        let secret = client.get(&path).await.expect(200).json();
        assert_eq!(secret["metadata"]["annotations"]["kubernetes.io/service-account.uid"], account["metadata"]["uid"]);
        secret["data"]["token"].is_string().then_some(secret)
    })
    .await
}

/// What Terraform gets, without the parts that are random.
async fn terraform_job(client: &Client, namespace: &str) -> Vec<Value> {
    let names = ["robot".to_owned(), "long".repeat(16)];
    let resource = |name: &str| json!({"metadata": {"name": name, "namespace": namespace}});
    let configuration = json!({
        "provider": {"kubernetes": {"config_path": client.kubeconfig()}},
        "resource": {"kubernetes_service_account": {"a": resource(&names[0]), "b": resource(&names[1])}},
    });
    let terraform = Terraform::init(Tool::Terraform0_12, Tool::KubernetesProvider, &configuration).await;
    terraform.apply(&configuration).await;
    let mut seen = Vec::new();
    for name in &names {
        let secret = secret_of(client, namespace, name).await;
        let keys = |object: &Value| Vec::from_iter(object.as_object().unwrap().keys().cloned());
        let name = secret["metadata"]["name"].as_str().unwrap();
        let annotations = keys(&secret["metadata"]["annotations"]);
        seen.push(json!([name[..name.len() - 5], secret["type"], keys(&secret["data"]), annotations]));
    }
    assert_eq!(items(client, namespace, "secrets").await.len(), names.len());
    terraform.destroy().await;
    wait_until("the end of the Secrets", || async { items(client, namespace, "secrets").await.is_empty() }).await;
    seen
}

#[tokio::test]
async fn terraform_gets_what_it_got_from_1_23_and_such_an_upstream_is_left_to_itself() {
    let (site, old) = tokio::join!(site(), Cluster::new("tokens").apiserver().release(Release::V1_23).start());
    let _controllers = old.controller_manager(Release::V1_23, "serviceaccount-token");
    let (namespace, old_namespace) = tokio::join!(site.api.namespace(), old.namespace());
    let (seen, expected) =
        tokio::join!(terraform_job(&site.client, &namespace), terraform_job(&old.admin, &old_namespace));
    assert_eq!(seen, expected);

    let proxy = support::proxy(&old).flag(EMULATED).start().await;
    let created = old.admin.with_port(proxy.port()).create(&accounts(&old_namespace), &account("a")).await;
    assert_eq!(created["secrets"], Value::Null);
    secret_of(&old.admin, &old_namespace, "a").await;
}

#[tokio::test]
async fn every_way_to_create_an_account_gives_one_secret() {
    let site = site().await;
    let namespace = site.api.namespace().await;
    let (client, path) = (&site.client, accounts(&namespace));
    client.create(&format!("{path}?dryRun=All"), &account("rehearsed")).await;
    client.with_user_agent("newer").create(&path, &account("newer")).await;
    assert!(items(client, &namespace, "secrets").await.is_empty());

    let generated = client.create(&path, &json!({"metadata": {"generateName": "job-"}})).await;
    patch(client, &format!("{path}/applied"), "apply-patch+yaml", &account("applied")).await.expect(201);
    let encoded = site.in_protobuf(&path, &account("encoded")).await;
    client.request(Method::POST, &path).bytes(PROTOBUF, encoded).header("accept", PROTOBUF).await.expect(201);
    let (_, creator) = site.user(json!([rule("", &["serviceaccounts", "secrets"], &["create"])])).await;
    creator.create(&path, &account("least")).await;
    client.post(&path, &account("least")).await.expect_status_object(409);

    let names = [generated["metadata"]["name"].as_str().unwrap(), "applied", "encoded", "least"];
    for name in names {
        let secret = secret_of(client, &namespace, name).await;
        assert!(secret["metadata"]["name"].as_str().unwrap().starts_with(&format!("{name}-token-")));
    }
    assert_eq!(items(client, &namespace, "secrets").await.len(), names.len());
}

#[tokio::test]
async fn a_write_that_leaves_the_secret_out_keeps_it() {
    let site = site().await;
    let namespace = site.api.namespace().await;
    let (client, path) = (&site.client, format!("{}/a", accounts(&namespace)));
    let upgrade = async |apply| {
        let chart = chart("1.0.0", &[format!("{:#}", account("a"))]);
        let output = helm(client, &namespace, &["upgrade", "--install", apply, "web"], Some(&chart)).await;
        assert_eq!(output.code, Some(0), "{}", output.stderr);
    };
    upgrade("--server-side=true").await;
    let secret = secret_of(client, &namespace, "a").await["metadata"]["name"].take();
    let expect = async |secrets| assert_eq!(client.get(&path).await.json()["secrets"], secrets);
    for apply in ["--server-side=true", "--server-side=false"] {
        upgrade(apply).await;
        expect(json!([{"name": secret}])).await;
    }
    client.put(&path, &account("a")).await.expect(200);
    expect(json!([{"name": secret}])).await;
    patch(client, &path, "merge-patch+json", &json!({"secrets": [{"name": "own"}]})).await.expect(200);
    expect(json!([{"name": "own"}, {"name": secret}])).await;
    patch(client, &path, "json-patch+json", &json!([{"op": "remove", "path": "/secrets"}])).await.expect(200);
    expect(json!([{"name": secret}])).await;

    let mut dangling = account("a");
    dangling["secrets"] = json!([{"name": "a-token-bbbbb"}]);
    site.api.admin.put(&path, &dangling).await.expect(200);
    client.put(&path, &account("a")).await.expect(200);
    expect(Value::Null).await;
}

#[tokio::test]
async fn a_caller_who_may_not_create_secrets_creates_nothing() {
    let site = site().await;
    let namespace = site.api.namespace().await;
    let (path, (_, user)) = (accounts(&namespace), site.user(json!([rule("", &["serviceaccounts"], &["*"])])).await);
    let applied = patch(&user, &format!("{path}/a"), "apply-patch+yaml", &account("a")).await;
    for refusal in [applied, user.post(&path, &account("a")).await] {
        let message = refusal.expect_status_object(403);
        assert!(message.contains("token Secret") && message.contains("cannot create resource"), "{message}");
    }
    assert!(items(&site.client, &namespace, "serviceaccounts").await.is_empty());
    site.client.create(&path, &account("a")).await;
    user.post(&path, &account("a")).await.expect_status_object(409);
    assert!(user.put(&format!("{path}/a"), &account("a")).await.expect(200).json()["secrets"].is_array());
}

#[tokio::test]
async fn an_account_whose_secret_fails_after_all_is_removed_or_reported() {
    let site = site().await;
    let (namespace, admin) = (site.api.namespace().await, &site.api.admin);
    let secrets = json!({"apiGroups": [""], "apiVersions": ["v1"], "operations": ["CREATE"], "resources": ["secrets"]});
    let check =
        json!({"expression": format!("request.dryRun || request.namespace != '{namespace}'"), "message": "not here"});
    let policy = json!({"matchConstraints": {"resourceRules": [secrets]}, "validations": [check]});
    let binding = json!({"policyName": namespace, "validationActions": ["Deny"]});
    for (plural, spec) in [("validatingadmissionpolicies", policy), ("validatingadmissionpolicybindings", binding)] {
        let object = json!({"metadata": {"name": namespace}, "spec": spec});
        admin.create(&format!("/apis/admissionregistration.k8s.io/v1/{plural}"), &object).await;
    }
    let (secrets, probe) =
        (format!("/api/v1/namespaces/{namespace}/secrets"), json!({"metadata": {"generateName": "p"}}));
    wait_until("the policy", || async { admin.post(&secrets, &probe).await.status == 422 }).await;

    let path = accounts(&namespace);
    assert!(site.client.post(&path, &account("a")).await.expect_status_object(403).contains("not here"));
    assert!(items(admin, &namespace, "serviceaccounts").await.is_empty());
    let (_, creator) = site.user(json!([rule("", &["serviceaccounts", "secrets"], &["create"])])).await;
    assert!(creator.post(&path, &account("a")).await.expect_status_object(500).contains("was stored, but"));
    let held = json!({"metadata": {"name": "held", "finalizers": ["a.test/hold"]}});
    assert!(site.client.post(&path, &held).await.expect_status_object(500).contains("was stored, but"));
}

#[tokio::test]
async fn the_token_works_at_once_and_until_the_cleaner_invalidates_it() {
    let site = site().await;
    let namespace = site.api.namespace().await;
    let created = site.client.post(&accounts(&namespace), &account("a")).await.expect(201);
    let is_filled = items(&site.api.admin, &namespace, "secrets").await[0]["data"]["token"].is_string();
    assert!(is_filled || created.header("warning").is_some(), "the reply has not waited for the token");
    let secret = secret_of(&site.client, &namespace, "a").await;
    let token = BASE64_STANDARD.decode(secret["data"]["token"].as_str().unwrap()).unwrap();
    let robot = site.proxy.client().with_token(String::from_utf8(token).unwrap());
    assert_eq!(robot.whoami().await.unwrap()["username"], format!("system:serviceaccount:{namespace}:a"));
    let used = secret_of(&site.client, &namespace, "a").await;
    assert!(used["metadata"]["labels"]["kubernetes.io/legacy-token-last-used"].is_string());

    let path = format!("/api/v1/namespaces/{namespace}/secrets/{}", secret["metadata"]["name"].as_str().unwrap());
    let invalid = json!({"metadata": {"labels": {"kubernetes.io/legacy-token-invalid-since": "2020-01-01"}}});
    site.api.admin.patch(&path, &invalid).await.expect(200);
    wait_until("a refusal", || async { robot.whoami().await == Err(401) }).await;
}

#[tokio::test]
async fn the_secret_is_made_even_if_the_client_leaves() {
    let (cluster, arrived) = (Cluster::new("slow"), Arc::new(Notify::new()));
    let announce = arrived.clone();
    let answer = move |request: http::Request<_>| {
        let announce = announce.clone();
        async move {
            if request.uri().path().ends_with("/serviceaccounts") {
                announce.notify_one();
                // Longer than any other request outlasts its client.
                tokio::time::sleep(Duration::from_secs(3)).await;
            }
            json_response(if request.method() == Method::POST { 201 } else { 200 }, &json!({"minor": "34"}))
        }
    };
    let upstream = StandIn::builder(&cluster.serving).serve(answer).await;
    let proxy = support::proxy_to_stand_in(&cluster, &upstream).flag(EMULATED).start().await;
    let client = proxy.client().with_token("anything");
    tokio::select! {
        reply = client.post(&accounts("default"), &account("a")).send() => panic!("{reply:?}"),
        () = arrived.notified() => drop(client),
    }
    let is_made =
        || upstream.requests_to("/api/v1/namespaces/default/secrets").iter().any(|post| post.uri.query().is_none());
    wait_until("the Secret", || async { is_made() }).await;
}
