//! What passes of a request's and a reply's head, and what does not.

use http::request::Parts;
use http::{HeaderMap, Response};
use lab::standin::full;
use lab::{Http, virtual_cluster};
use serde_json::json;

use super::{VERSIONS, fronted};
use crate::support::{Fronted, proxy, root_client};

const PODS: &str = "/api/v1/pods";

#[tokio::test]
async fn the_upstream_sees_the_clients_request_and_address() {
    for (near, far) in VERSIONS {
        let fronted = answering(far, 200, &[]).await;
        let client = fronted.client.with_http(near).with_user_agent("tool/1.0");
        let target = format!("{PODS}?labelSelector=a%3Db%2Cc+in+%28d%29&limit=&x&x");
        let request = client.get(&target).header("host", "tenant.example:443").header("audit-id", "abc");
        request.header("x-forwarded-for", "192.0.2.7").header("x-two", "1").header("x-two", "2").await.expect(200);
        client.get(PODS).await.expect(200);

        let [seen, plain] = &fronted.upstream.requests_to(PODS)[..] else { panic!("expected two requests") };
        assert_eq!(seen.uri.path_and_query().unwrap().as_str(), target);
        assert_eq!(host(seen), "tenant.example:443", "{near:?} to {far:?}");
        assert_eq!(values(&seen.headers, "user-agent"), ["tool/1.0"]);
        assert_eq!(values(&seen.headers, "audit-id"), ["abc"]);
        assert_eq!(values(&seen.headers, "x-two"), ["1", "2"]);
        // The apiserver reads only the first line of this header.
        assert_eq!(values(&seen.headers, "x-forwarded-for"), ["192.0.2.7, 127.0.0.1"]);
        assert_eq!(values(&plain.headers, "x-forwarded-for"), ["127.0.0.1"]);
        assert_eq!(host(plain), format!("127.0.0.1:{}", client.port));
    }
}

#[tokio::test]
async fn the_client_sees_the_upstreams_status_and_headers_and_nothing_is_retried() {
    const HEADERS: &[(&str, &str)] =
        &[("retry-after", "7"), ("audit-id", "abc"), ("warning", r#"299 - "one""#), ("warning", r#"299 - "two""#)];
    for (near, far) in VERSIONS {
        let fronted = answering(far, 429, HEADERS).await;
        let reply = fronted.client.with_http(near).get(PODS).await.expect(429);
        assert_eq!(reply.text(), "from upstream");
        assert_eq!(values(&reply.headers, "retry-after"), ["7"]);
        assert_eq!(values(&reply.headers, "audit-id"), ["abc"]);
        assert_eq!(values(&reply.headers, "warning"), [r#"299 - "one""#, r#"299 - "two""#]);
        assert_eq!(fronted.upstream.requests_to(PODS).len(), 1);
    }
}

#[tokio::test]
async fn hop_by_hop_headers_stop_at_the_proxy_in_both_directions() {
    const HOP: &[(&str, &str)] = &[("connection", "x-hop"), ("x-hop", "1"), ("keep-alive", "timeout=5")];
    let fronted = answering(Http::V1, 200, HOP).await;
    let request = HOP.iter().fold(fronted.client.get(PODS), |request, (name, value)| request.header(name, value));
    let reply = request.header("proxy-authorization", "Basic eDp5").await.expect(200);

    for headers in [&fronted.upstream.requests_to(PODS)[0].headers, &reply.headers] {
        for name in ["connection", "x-hop", "keep-alive", "proxy-authorization"] {
            assert!(!headers.contains_key(name), "{name} in {headers:?}");
        }
    }
}

#[tokio::test]
async fn redirects_are_relayed_and_never_followed() {
    for (status, (near, far)) in [301, 302, 307, 308].into_iter().zip(VERSIONS) {
        let fronted = answering(far, status, &[("location", "/elsewhere")]).await;
        let reply = fronted.client.with_http(near).get(PODS).await.expect(status);
        assert_eq!(reply.header("location"), Some("/elsewhere"));
        assert!(fronted.upstream.requests_to("/elsewhere").is_empty());
    }
}

#[tokio::test]
async fn a_real_apiserver_gets_the_audit_id_and_its_warning_comes_back() {
    let api = virtual_cluster().await;
    let proxy = proxy(api).start().await;
    let root = root_client(&proxy, api).await;
    for http in Http::ALL {
        let path = "/api/v1/namespaces/default/configmaps?dryRun=All";
        let request = root.with_http(http).post(path, &json!({"metadata": {"name": "x"}, "surprise": 1}));
        let reply = request.header("audit-id", "chosen-by-the-client").await.expect(201);
        assert_eq!(reply.header("audit-id"), Some("chosen-by-the-client"));
        assert_eq!(reply.header("warning"), Some(r#"299 - "unknown field \"surprise\"""#));
    }
}

#[tokio::test]
async fn a_request_that_cannot_be_forwarded_gets_a_status() {
    let fronted = answering(Http::V1, 200, &[]).await;
    for target in [format!("CONNECT 127.0.0.1:{}", fronted.upstream.port()), "GET *".to_owned()] {
        let mut connection = fronted.client.raw().await;
        connection.send(format!("{target} HTTP/1.1\r\nHost: localhost\r\nAuthorization: Bearer x\r\n\r\n")).await;
        let head = connection.head().await;
        assert!((400..500).contains(&head.status), "{target}: {head:?}");
        let body = connection.bytes(head.headers["content-length"].to_str().unwrap().parse().unwrap()).await;
        let status: serde_json::Value = serde_json::from_slice(&body).unwrap();
        assert!(status["kind"] == "Status" && status["code"] == head.status, "{target}: {status}");
    }
}

/// An upstream that gives this answer to every request.
async fn answering(http: Http, status: u16, headers: &'static [(&str, &str)]) -> Fronted {
    let answer = move |_| async move {
        let head = headers.iter().fold(Response::builder(), |head, (name, value)| head.header(*name, *value));
        head.status(status).body(full("from upstream")).unwrap()
    };
    fronted(http, answer).await
}

fn host(request: &Parts) -> &str {
    request.uri.authority().map_or_else(|| request.headers["host"].to_str().unwrap(), |authority| authority.as_str())
}

fn values<'a>(headers: &'a HeaderMap, name: &str) -> Vec<&'a str> {
    headers.get_all(name).iter().map(|value| value.to_str().unwrap()).collect()
}
