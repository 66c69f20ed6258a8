//! Connections to the upstream.

use std::sync::{Arc, Mutex};

use futures_util::future::join_all;
use http::Request;
use lab::standin::{Feed, channel, full, response};
use lab::{Cluster, Http, soon};
use serde_json::json;

use super::fronted_with;
use crate::support::{Fronted, proxy, root_client};

const MAPS: &str = "/api/v1/namespaces/default/configmaps";
const SERVICE: &str = "/api/v1/namespaces/default/services/web/proxy/";

#[tokio::test]
async fn more_watches_than_the_apiservers_stream_limit_block_nothing() {
    let api = Cluster::new("few-streams").apiserver().flag("--http2-max-streams-per-connection=10").start().await;
    let proxy = proxy(&api).start().await;
    let client = root_client(&proxy, &api).await.with_http(Http::V2).pinned().await;

    let watches = join_all((0..45).map(|_| client.get(&format!("{MAPS}?watch=1")).stream())).await;
    client.create(MAPS, &json!({"metadata": {"name": "news"}})).await;
    for mut watch in watches {
        assert_eq!(watch.event().await["object"]["metadata"]["name"], "news");
    }
}

#[tokio::test]
async fn open_replies_of_any_kind_block_nothing_whatever_the_upstream_speaks() {
    for (http, limit) in [(Http::V2, 1), (Http::V2, 4), (Http::V1, 1)] {
        let (fronted, feeds) = holding_upstream(http, limit).await;
        let client = fronted.client.with_http(Http::V2).pinned().await;
        // Nothing in the second path says that its reply will take long.
        let paths = [format!("{MAPS}?watch=1&hold"), "/apis/slow.example/v1/things?hold".to_owned()];
        let held = join_all(paths.iter().cycle().take(20).map(|path| client.get(path).stream())).await;
        assert!(held.iter().all(|reply| reply.status == 200), "{http:?} with {limit} streams");

        client.get(MAPS).await.expect(200);
        feeds.lock().unwrap().clear();
        for reply in held {
            soon("end of a held reply", reply.try_collect()).await.unwrap();
        }
    }
}

#[tokio::test]
async fn connections_and_their_streams_are_reused() {
    for http in Http::ALL {
        let (fronted, _feeds) = holding_upstream(http, 4).await;
        let client = fronted.client.pinned().await;
        let before = fronted.upstream.connections();
        for path in [MAPS, SERVICE].into_iter().cycle().take(100) {
            client.get(path).await.expect(200);
        }
        let opened = fronted.upstream.connections() - before;
        assert!(opened <= 10, "{http:?}: {opened} connections for 100 requests in turn");
    }
}

/// Keeps each reply open whose query ends in `hold`, until its feed is dropped.
async fn holding_upstream(http: Http, max_streams: u32) -> (Fronted, Arc<Mutex<Vec<Feed>>>) {
    let feeds = Arc::new(Mutex::new(Vec::new()));
    let held = feeds.clone();
    let answer = move |request: Request<_>| {
        let mut body = full("done");
        if request.uri().query().is_some_and(|query| query.ends_with("hold")) {
            let feed;
            (feed, body) = channel();
            held.lock().unwrap().push(feed);
        }
        async { response(200, "text/plain", body) }
    };
    (fronted_with(http, |upstream| upstream.max_streams(max_streams), answer).await, feeds)
}
