//! The first release's clusters file.

use std::fs;
use std::path::PathBuf;

use lab::{ApiServer, Client, host_cluster, pod, scratch_dir, virtual_cluster, wait_until};
use serde_json::{Value, json};

use super::stored;
use crate::cli::read;
use crate::clusters::serve_file;

const SELF_REVIEWS: &str = "/apis/authentication.k8s.io/v1/selfsubjectreviews";
const GREEN: &str = "/clusters/green";

#[tokio::test]
async fn a_file_with_every_key_serves_as_it_did() {
    let (api, host) = tokio::join!(virtual_cluster(), host_cluster());
    let (namespace, host_namespace) = (api.namespace().await, host.namespace().await);
    let folder = folder(api, host, &host_namespace).await;
    let proxy = serve_file(&api.cluster, &folder.join("clusters.yaml")).start().await;
    for name in ["blue", "green", "plain"] {
        wait_until(name, || async { proxy.admin(&format!("/readyz/{name}")).await.status == 200 }).await;
    }
    let stored_ca = Client::new(proxy.port(), folder.join("certs/ca.crt"));
    let (blue, green) = (stored_ca.with_server_name("blue.test"), stored_ca.with_server_name("green.test"));

    // Tokens, by their audience.
    api.service_account(&namespace, "app").await;
    let app = Ok(json!(format!("system:serviceaccount:{namespace}:app")));
    for (client, prefix, audience, expected) in [
        (&blue, "", lab::ISSUER, &app),
        (&blue, "", "blue", &app),
        (&blue, "", "https://kubernetes.default.svc.k8s.blue", &app),
        (&blue, "", "https://kubernetes.default.svc.k8s.green", &Err(401)),
        (&green, GREEN, "https://kubernetes.default.svc.k8s.green", &app),
        (&green, GREEN, "blue", &Err(401)),
        (&proxy.client(), "/plain", lab::ISSUER, &app),
    ] {
        let token = api.token_with(&namespace, "app", json!({"audiences": [audience]})).await;
        assert_eq!(&user(&client.with_token(token), prefix).await, expected, "{audience} at {prefix:?}");
    }

    // Tokens of the host.
    host.service_account(&host_namespace, "guest").await;
    host.service_account(&host_namespace, "stranger").await;
    let guest = Ok(json!(format!("outer:system:serviceaccount:{host_namespace}:guest")));
    for (account, audience, expected) in
        [("guest", "blue-on-host", guest), ("guest", lab::ISSUER, Err(401)), ("stranger", "blue-on-host", Err(403))]
    {
        let token = host.token_with(&host_namespace, account, json!({"audiences": [audience]})).await;
        assert_eq!(user(&blue.with_token(token), "").await, expected, "{account} for {audience}");
    }

    // Certificates, and no credential.
    let admin = blue.with_certificate(&api.cluster.admin);
    assert_eq!(user(&admin, "").await, Ok(json!("admin")));
    assert_eq!((user(&blue, "").await, user(&green, GREEN).await), (Err(401), Err(403)));
    let names = green.try_tls().await.unwrap().get_ref().1.peer_certificates().unwrap()[0].to_vec();
    assert!(memchr::memmem::find(&names, b"alias.green.test").is_some());

    // Repairs.
    let token = api.token_for_role("cluster-admin").await;
    for (client, prefix, agent, has_link) in [
        (&blue, "", "any", true),
        (&blue, "", "new-1", false),
        (&green, GREEN, "any", false),
        (&green, GREEN, "old-1", true),
    ] {
        let client = client.with_token(&token).with_user_agent(agent);
        let object = client.get(&format!("{prefix}/api/v1/namespaces/{namespace}")).await.expect(200).json();
        assert_eq!(object["metadata"]["selfLink"].is_string(), has_link, "{agent} at {prefix:?}");
    }
    let (pods, pod) = (format!("/api/v1/namespaces/{namespace}/pods"), pod("a", json!({"priority": 5})));
    green.with_token(&token).post(&format!("{GREEN}{pods}"), &pod).await.expect(403);
    admin.post(&pods, &pod).await.expect(201);
}

/// The clusters file, and all that it names.
async fn folder(api: &ApiServer, host: &ApiServer, host_namespace: &str) -> PathBuf {
    let (folder, cluster, url) = (scratch_dir("released"), &api.cluster, api.admin.url());
    stored::certs(&folder.join("certs"), "blue.test");
    let token = api.token_for_role("cluster-admin").await;
    let kubeconfig = |server, name| stored::kubeconfig(server, name, &cluster.ca.cert, "default", &token);
    for (name, text) in [
        ("clusters.yaml", stored::filled("clusters.yaml", &[("$UPSTREAM", &url), ("$HOST_NAMESPACE", host_namespace)])),
        ("upstream.kubeconfig", kubeconfig(&url, "localhost")),
        // Only upstreamUrl and upstreamServerName make this one work.
        ("elsewhere.kubeconfig", kubeconfig(&host.admin.url(), "elsewhere.test")),
        ("host.kubeconfig", read(host.admin.kubeconfig())),
        ("front-proxy-client.crt", read(&cluster.front_proxy.cert)),
        ("front-proxy-client.key", read(&cluster.front_proxy.key)),
        ("client-ca.crt", read(&cluster.ca.cert)),
        ("sa.pub", read(&cluster.signing_key.public)),
    ] {
        fs::write(folder.join(name), text).unwrap();
    }
    folder
}

async fn user(client: &Client, prefix: &str) -> Result<Value, u16> {
    let review = json!({"apiVersion": "authentication.k8s.io/v1", "kind": "SelfSubjectReview"});
    let reply = client.post(&format!("{prefix}{SELF_REVIEWS}"), &review).await;
    reply.user_info().map(|mut user| user["username"].take())
}
