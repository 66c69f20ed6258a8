//! What belongs to one cluster, credential or outage, does not reach another.

use lab::{Http, Port, Relay, host_cluster, virtual_cluster};
use serde_json::json;

use super::{ClustersFile, Fleet, entry, serve_file, served};

const DEFAULT: &str = "/api/v1/namespaces/default";

#[tokio::test]
async fn a_credential_is_worthless_at_the_other_cluster_even_on_the_same_connection() {
    let Fleet { blue, green, client, proxy: _proxy } = &Fleet::start().await;
    for (own, api, other, other_api) in [("blue", blue, "green", green), ("green", green, "blue", blue)] {
        // The other cluster has an administrator of the same name, and the same issuer.
        let account = lab::unique("twin");
        for api in [api, other_api] {
            api.service_account("default", &account).await;
            api.bind("cluster-admin", &format!("system:serviceaccount:default:{account}")).await;
        }
        let token = api.token("default", &account).await;
        for holder in [client.with_token(token), client.with_certificate(&api.cluster.admin)] {
            for handshake in [own, other] {
                let connection =
                    holder.with_http(Http::V2).with_server_name(&format!("{handshake}.test")).pinned().await;
                for (name, status) in [(own, 200), (other, 401), (own, 200), (other, 401)] {
                    connection.get(DEFAULT).header("host", format!("{name}.test")).await.expect(status);
                }
            }
            let connection = holder.with_http(Http::V2).pinned().await;
            for (name, status) in [(own, 200), (other, 401), (own, 200)] {
                connection.get(&format!("/clusters/{name}{DEFAULT}")).await.expect(status);
            }
            connection.get(&format!("/clusters/{own}/../{other}{DEFAULT}")).await.expect_status_object(400);
        }
    }
}

#[tokio::test]
async fn a_cluster_that_is_down_affects_no_other_and_recovers_alone() {
    let (blue, green) = tokio::join!(virtual_cluster(), host_cluster());
    let (relay, never) = (Relay::to(green.port()).await, Port::reserve());
    let at = |prefix, port| json!({"pathPrefix": prefix, "upstreamUrl": format!("https://127.0.0.1:{port}")});
    let file = ClustersFile::new(&[
        &entry("dead", green, at("/dead", never.number())),
        &entry("green", green, at("/green", relay.port())),
        &entry("blue", blue, json!({"pathPrefix": "/blue"})),
    ]);
    let proxy = serve_file(&blue.cluster, &file.0).start().await;
    let connection = proxy.client().with_http(Http::V2).pinned().await;
    let at_blue = connection.with_token(blue.token_for_role("cluster-admin").await);
    let at_green = connection.with_token(green.token_for_role("cluster-admin").await);
    served(&at_blue, "/blue").await;
    served(&at_green, "/green").await;
    at_green.get(&format!("/dead{DEFAULT}")).await.expect_status_object(503);
    let maps = format!("/blue/api/v1/namespaces/{}/configmaps", blue.namespace().await);
    let mut watch = at_blue.get(&format!("{maps}?watch=true")).stream().await;

    relay.refuse();
    at_green.get(&format!("/green{DEFAULT}")).await.expect_status_object(503);
    at_blue.create(&maps, &json!({"metadata": {"name": "a"}})).await;
    assert_eq!(watch.event().await["type"], "ADDED");
    assert!(proxy.is_ready().await);

    relay.resume();
    served(&at_green, "/green").await;
}
