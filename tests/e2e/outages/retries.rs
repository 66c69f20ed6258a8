//! A request goes out again only if the upstream has said that it did not process it.

use std::collections::VecDeque;
use std::io;
use std::sync::{Arc, Mutex};

use http::{Method, Request};
use http_body_util::BodyExt;
use hyper::body::Incoming;
use lab::standin::{full, response};
use lab::{Http, Reply};
use tokio::io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader};
use tokio::net::TcpStream;
use tokio_rustls::server::TlsStream;

use crate::frames::*;
use crate::support::{Fronted, expect_retry_after, noise};

const MAPS: &str = "/api/v1/namespaces/default/configmaps";

/// What the upstream does when it has read a whole request.
#[derive(Clone, Copy, Debug)]
enum Fault {
    RefuseStream,
    GoAwayWithoutIt,
    GoAwayWithItThenClose,
    ResetStream,
    Close,
}

#[tokio::test]
async fn a_write_that_was_not_processed_is_sent_again_whole() {
    for faults in
        [&[Fault::RefuseStream][..], &[Fault::GoAwayWithoutIt], &[Fault::GoAwayWithoutIt, Fault::RefuseStream]]
    {
        let body = noise(40_000);
        let (reply, received) = send(Method::POST, &body, faults).await;
        assert_eq!(reply.status, 200, "{faults:?}: {reply:?}");
        assert!(received == vec![body; faults.len() + 1], "{faults:?}: {} tries", received.len());
    }
}

#[tokio::test]
async fn retries_are_few_and_a_body_too_large_to_keep_is_left_to_the_client() {
    let (reply, received) = send(Method::POST, b"small", &[Fault::RefuseStream; 10]).await;
    expect_retry_after(&reply, 503);
    assert_eq!(received.len(), 3);

    let (reply, received) = send(Method::POST, &noise(200_000), &[Fault::RefuseStream]).await;
    expect_retry_after(&reply, 503);
    assert_eq!(received.len(), 1);
}

#[tokio::test]
async fn a_request_that_may_have_been_processed_is_never_sent_twice() {
    for fault in [Fault::GoAwayWithItThenClose, Fault::ResetStream, Fault::Close] {
        for (method, body) in [(Method::POST, &b"once"[..]), (Method::DELETE, b"")] {
            let (reply, received) = send(method, body, &[fault]).await;
            assert_not_to_be_repeated(&reply);
            assert_eq!(received, [body], "{fault:?}");
        }
        let (reply, received) = send(Method::GET, b"", &[fault]).await;
        expect_retry_after(&reply, 503);
        assert_eq!(received.len(), 1, "{fault:?}");
    }
}

#[tokio::test]
async fn nor_is_a_write_on_a_reused_http1_connection() {
    let answer = |request: Request<Incoming>| async move {
        if request.into_body().collect().await.unwrap().to_bytes().is_empty() {
            return Ok(response(200, "text/plain", full("ok")));
        }
        Err(io::Error::other("closing without an answer"))
    };
    let fronted = Fronted::start(|upstream| upstream.only(Http::V1).serve_fallible(answer)).await;
    let client = fronted.client.pinned().await;
    client.get("/api").await.expect(200);
    assert_not_to_be_repeated(&client.request(Method::POST, MAPS).bytes("text/plain", "once").await);
    assert_eq!(fronted.upstream.requests_to(MAPS).len(), 1);
}

/// client-go repeats any request whose answer has `Retry-After`.
#[track_caller]
fn assert_not_to_be_repeated(reply: &Reply) {
    assert!(reply.expect_status_object(502).contains("may have taken effect"));
    assert_eq!(reply.header("retry-after"), None);
}

#[derive(Default)]
struct Script {
    faults: VecDeque<Fault>,
    received: Vec<Vec<u8>>,
}

/// Returns the reply, and each body that reached the upstream.
async fn send(method: Method, body: &[u8], faults: &[Fault]) -> (Reply, Vec<Vec<u8>>) {
    let script = Arc::new(Mutex::new(Script { faults: faults.iter().copied().collect(), ..Script::default() }));
    let shared = script.clone();
    let serve = move |tls: TlsStream<TcpStream>| {
        let script = shared.clone();
        async move {
            let is_http2 = tls.get_ref().1.alpn_protocol() == Some(b"h2");
            let _ = if is_http2 { follow(script, tls).await } else { answer_ok(tls).await };
        }
    };
    let fronted = Fronted::start(|upstream| upstream.serve_raw(serve)).await;
    // A token shares HTTP/2 connections only once the upstream has accepted it.
    fronted.client.get("/api").await.expect(200);
    let reply = fronted.client.request(method, MAPS).bytes("text/plain", body.to_vec()).await;
    let received = std::mem::take(&mut script.lock().unwrap().received);
    (reply, received)
}

async fn follow(script: Arc<Mutex<Script>>, mut tls: TlsStream<TcpStream>) -> io::Result<()> {
    const STATUS_200: u8 = 0x88;
    const LARGE_STREAM_WINDOW: [u8; 6] = [0, 4, 1, 0, 0, 0];
    tls.read_exact(&mut [0; PREFACE.len()]).await?;
    let (mut frames, mut body) = (Frames(tls), Vec::new());
    frames
        .send(&[frame(SETTINGS, 0, 0, &LARGE_STREAM_WINDOW), frame(WINDOW_UPDATE, 0, 0, &[1, 0, 0, 0])].concat())
        .await?;
    loop {
        let Frame { kind, flags, stream, payload } = frames.next().await?;
        if kind == DATA {
            body.extend(payload);
        }
        if !matches!(kind, DATA | HEADERS) || flags & END_STREAM == 0 {
            continue;
        }
        let fault = {
            let mut script = script.lock().unwrap();
            script.received.push(std::mem::take(&mut body));
            script.faults.pop_front()
        };
        let go_away = |last: u32| frame(GOAWAY, 0, 0, &[last.to_be_bytes(), NO_ERROR].concat());
        let answer = match fault {
            None => frame(HEADERS, END_HEADERS | END_STREAM, stream, &[STATUS_200]),
            Some(Fault::RefuseStream) => frame(RST_STREAM, 0, stream, &REFUSED_STREAM),
            Some(Fault::ResetStream) => frame(RST_STREAM, 0, stream, &INTERNAL_ERROR),
            Some(Fault::GoAwayWithoutIt) => go_away(stream.saturating_sub(2)),
            Some(Fault::GoAwayWithItThenClose) => {
                frames.send(&go_away(stream)).await?;
                return frames.0.shutdown().await;
            }
            Some(Fault::Close) => return Ok(()),
        };
        frames.send(&answer).await?;
    }
}

async fn answer_ok(tls: TlsStream<TcpStream>) -> io::Result<()> {
    let mut http1 = BufReader::new(tls);
    while http1.read_line(&mut String::new()).await? > 2 {}
    http1.write_all(b"HTTP/1.1 200 OK\r\nConnection: close\r\nContent-Length: 0\r\n\r\n").await?;
    http1.shutdown().await
}
