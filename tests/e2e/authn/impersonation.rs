//! `kubectl --as`, which every identity mode must authorize by the caller's own rights.

use lab::{Client, Identity, virtual_cluster};
use serde_json::{Value, json};

use super::pod_token;
use crate::support::proxy;

async fn acting_as(client: &Client, headers: &[(&str, &str)]) -> Result<Value, u16> {
    let request = headers.iter().fold(client.self_review(), |request, (name, value)| request.header(name, value));
    request.send().await.user_info()
}

#[tokio::test]
async fn each_header_needs_its_own_right_exactly_as_at_the_apiserver() {
    let api = virtual_cluster().await;
    let (namespace, token) = pod_token(api).await;
    let may = |group, resource, name| json!({"verbs": ["impersonate"], "apiGroups": [group], "resources": [resource], "resourceNames": [name]});
    let rules = json!([
        may("", "users", "bob"),
        may("", "groups", "dev"),
        may("", "serviceaccounts", "robot"),
        may("authentication.k8s.io", "uids", "7"),
        may("authentication.k8s.io", "userextras/example.com/scope", "read"),
    ]);
    api.grant(&format!("system:serviceaccount:{namespace}:app"), rules).await;

    let (user, group, uid) = ("impersonate-user", "impersonate-group", "impersonate-uid");
    let extra = "impersonate-extra-example.com%2fscope";
    let cases: [(&[(&str, &str)], u16); 11] = [
        (&[(user, "bob")], 201),
        (&[(user, "bob"), (group, "dev"), (uid, "7"), (extra, "read")], 201),
        (&[(user, "system:serviceaccount:ci:robot")], 201),
        (&[(user, "bob"), (user, "admin")], 201),
        (&[(user, "")], 201),
        (&[(user, "admin")], 403),
        (&[(user, "system:serviceaccount:ci:bob")], 403),
        (&[(user, "bob"), (group, "dev"), (group, "system:masters")], 403),
        (&[(user, "bob"), (uid, "8")], 403),
        (&[(user, "bob"), (extra, "write")], 403),
        (&[(user, "bob"), ("impersonate-extra-other", "read")], 403),
    ];
    for identity in Identity::ALL {
        let proxy = proxy(api).identity(identity).start().await;
        let (direct, proxied) = (api.client().with_token(&token), proxy.client().with_token(&token));
        for (headers, status) in cases {
            let (mut expected, got) = (acting_as(&direct, headers).await, acting_as(&proxied, headers).await);
            assert_eq!(expected.as_ref().map_or_else(|code| *code, |_| 201), status, "the apiserver, on {headers:?}");
            if identity == Identity::FrontProxy && headers == [(user, "")] {
                // Without --requestheader-uid-headers the apiserver does not read the caller's uid.
                expected.as_mut().unwrap().as_object_mut().unwrap().remove("uid");
            }
            assert_eq!(got, expected, "{identity:?} {headers:?}");
        }
        assert!(acting_as(&proxied, &[(group, "dev")]).await.is_err(), "{identity:?}");
    }
}

#[tokio::test]
async fn constrained_impersonation_is_refused_by_name() {
    let api = virtual_cluster().await;
    let (namespace, token) = pod_token(api).await;
    let rules = json!([
        {"verbs": ["impersonate:user-info"], "apiGroups": ["authentication.k8s.io"], "resources": ["users"], "resourceNames": ["bob"]},
        {"verbs": ["impersonate-on:user-info:list"], "apiGroups": [""], "resources": ["pods"]},
    ]);
    api.grant(&format!("system:serviceaccount:{namespace}:app"), rules).await;
    let proxy = proxy(api).identity(Identity::Impersonate).start().await;
    for (user, is_named) in [("bob", true), ("eve", false)] {
        let reply = proxy.client().with_token(&token).get("/api/v1/pods").header("impersonate-user", user).await;
        let message = reply.expect_status_object(403);
        assert_eq!(message.contains("constrained impersonation"), is_named, "{message}");
    }
}
