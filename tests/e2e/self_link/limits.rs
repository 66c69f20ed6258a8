//! Memory, and bodies that no real apiserver sends.

use std::iter::{once, repeat_n};

use bytes::Bytes;
use lab::standin::{channel, chunks, full, response};
use lab::{Cluster, Http, StandIn, wait_until};

use super::{JSON, PROTOBUF, YAML};
use crate::support::{self, Fronted};

const MIB: usize = 1 << 20;
const NODES: &str = "/api/v1/nodes";

#[tokio::test]
async fn a_list_of_200_mb_needs_no_more_memory_than_a_small_one() {
    const ITEMS: usize = 20_000;
    const ITEM_LINK: &str = r#","selfLink":"/api/v1/nodes/a""#;
    const LIST_LINK: &str = r#""selfLink":"/api/v1/nodes""#;
    fn list(items: usize) -> impl Iterator<Item = Bytes> + Send {
        let item = format!(r#"{{"metadata":{{"name":"a"}},"spec":{{"a":"{}"}}}},"#, "x".repeat(10_000));
        once(r#"{"metadata":{},"items":["#.into()).chain(repeat_n(item.into(), items)).chain(once("{}]}".into()))
    }
    let fronted = Fronted::start(|upstream| {
        upstream.serve(async |request| {
            let items = request.uri().query().map_or(0, |items| items.parse().unwrap());
            response(200, JSON, chunks(list(items)))
        })
    })
    .await;
    // One connection, so one worker: a second would add its own upstream connection and heap to the peak.
    let client = fronted.client.pinned().await;
    let peak_after = async |items: usize| {
        let (mut reply, mut received) = (client.get(&format!("{NODES}?{items}")).stream().await, 0);
        while let Some(chunk) = reply.chunk().await {
            received += chunk.len();
        }
        let sent: usize = list(items).map(|chunk| chunk.len()).sum();
        assert_eq!(received, sent + LIST_LINK.len() + items * ITEM_LINK.len());
        fronted.proxy.process.peak_rss() as usize
    };
    let (small, large) = (peak_after(ITEMS / 20).await, peak_after(ITEMS).await);
    assert!(large < small + 8 * MIB, "{small} bytes for 10 MB, {large} for 200 MB");
}

fn field(number: u32, value: Vec<u8>) -> Vec<u8> {
    let mut out = Vec::new();
    prost::encoding::bytes::encode(number, &value, &mut out);
    out
}

/// A NodeList of about this many MiB.
fn protobuf_list(mebibytes: usize) -> Bytes {
    let node = field(2, [field(1, field(1, "a".into())), field(2, vec![0; MIB / 16 - 16])].concat());
    let raw = [field(1, vec![]), node.repeat(16 * mebibytes)].concat();
    [b"k8s\0".into(), field(1, field(2, "NodeList".into())), field(2, raw)].concat().into()
}

/// Answers `?N` with a list of N MiB, and `?N-stall` with all of it but the end. It states no length.
async fn protobuf_upstream(cluster: &Cluster) -> StandIn {
    let serve = async |request: http::Request<_>| {
        let query = request.uri().query().unwrap_or("0").to_owned();
        let (feed, body) = channel();
        tokio::spawn(async move {
            let list = protobuf_list(query.trim_end_matches("-stall").parse().unwrap());
            if query.ends_with("-stall") {
                feed.send(list.slice(..list.len() - 1)).await;
                feed.closed().await;
            } else {
                feed.send(list).await;
            }
        });
        response(200, PROTOBUF, body)
    };
    StandIn::builder(&cluster.serving).serve(serve).await
}

#[tokio::test]
async fn a_protobuf_list_is_held_once() {
    let cluster = Cluster::new("held");
    let upstream = protobuf_upstream(&cluster).await;
    let proxy = support::proxy_to_stand_in(&cluster, &upstream).start().await;
    let client = proxy.client().with_token("anything");
    client.get(&format!("{NODES}?1")).await.expect(200);
    let before = proxy.process.peak_rss() as usize;
    let reply = client.get(&format!("{NODES}?48")).await.expect(200);
    assert_eq!(super::count_links(&reply.body, "/api/v1/nodes/a"), 48 * 16);
    let growth = proxy.process.peak_rss() as usize - before;
    assert!(growth < 72 * MIB, "{growth} bytes for a list of 48 MiB");
}

#[tokio::test]
async fn protobuf_past_the_budget_gets_a_status_that_says_what_to_do() {
    let cluster = Cluster::new("budget");
    let upstream = protobuf_upstream(&cluster).await;
    let proxy = support::proxy_to_stand_in(&cluster, &upstream).flag("--memory-budget=64Mi").start().await;
    let client = proxy.client().with_token("anything");
    let list = |query: &str| client.get(&format!("{NODES}?{query}")).send();

    let too_large = list("50").await;
    assert!(too_large.expect_status_object(507).contains("--memory-budget"));
    assert_eq!(proxy.metric("vestibule_rewrites_total", &[("result", "over_budget")]).await, 1.0);

    // It returns only if a probe below got the budget first.
    let stalling = client.clone();
    let holder = tokio::spawn(async move {
        loop {
            stalling.get(&format!("{NODES}?40-stall")).await.expect(429);
        }
    });
    let busy =
        lab::wait_for("exhausted budget", || async { Some(list("40").await).filter(|reply| reply.status != 200) })
            .await;
    assert!(busy.expect_status_object(429).contains("--memory-budget"));
    assert!(busy.header("retry-after").is_some());

    holder.abort();
    wait_until("returned budget", || async { list("40").await.status == 200 }).await;
}

#[tokio::test]
async fn a_broken_body_never_ends_cleanly() {
    let good_start = format!(r#"{{"items":[{}"#, r#"{"metadata":{"name":"a"}},"#.repeat(20_000));
    let protobuf_watch = format!("{PROTOBUF};stream=watch");
    let cases: Vec<(&str, String, Bytes)> = vec![
        ("", JSON.into(), r#"{"items":["#.into()),
        ("", JSON.into(), good_start.clone().into()),
        ("", JSON.into(), format!("{good_start}oops]}}").into()),
        ("", JSON.into(), format!(r#"{{"a":{}"#, "[".repeat(30_000)).into()),
        ("", YAML.into(), "items:\n- metadata:\n    na".into()),
        ("", PROTOBUF.into(), protobuf_list(1).slice(..MIB / 2)),
        ("", PROTOBUF.into(), "no magic".into()),
        ("watch=1", JSON.into(), "{\"type\":\"ADDED\",\"object\":{}}\n{\"type\":".into()),
        ("watch=1", protobuf_watch.clone(), "\0\0\0\x09short".into()),
        ("watch=1", protobuf_watch, "\x7f\0\0\0".into()),
    ];
    let serve = {
        let cases = cases.clone();
        move |request: http::Request<_>| {
            let case =
                request.headers().get("case").map(|case| &cases[case.to_str().unwrap().parse::<usize>().unwrap()]);
            let (content_type, body) = case.map_or((JSON, "{}".into()), |(_, kind, body)| (kind, body.clone()));
            std::future::ready(response(200, content_type, full(body)))
        }
    };
    let fronted = Fronted::start(|upstream| upstream.serve(serve)).await;
    for (index, (query, ..)) in cases.iter().enumerate() {
        for http in Http::ALL {
            let request = || fronted.client.with_http(http).get(&format!("{NODES}?{query}"));
            request().await.expect(200);
            // Before its headers have gone out a reply can still become an error. After that it can only be cut off.
            if let Ok(reply) = request().header("case", index.to_string()).try_send().await {
                assert_eq!(reply.status, 502, "case {index} over {http:?}");
            }
        }
    }
    let failures = fronted.proxy.metric("vestibule_rewrites_total", &[("result", "failed")]).await;
    assert_eq!(failures as usize, cases.len() * Http::ALL.len());
}
