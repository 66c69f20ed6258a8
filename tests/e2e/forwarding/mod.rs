//! Ordinary requests and replies, and getting the proxy started.

mod bodies;
mod frequent_tokens;
mod headers;
mod identities;
mod pool;
mod startup;
mod unusual;

use http::{Request, Response, Version};
use hyper::body::Incoming;
use lab::Http;
use lab::standin::{self, Body, full, response};

use crate::support::Fronted;

/// Every pairing of the client's HTTP version and the upstream's.
const VERSIONS: [(Http, Http); 4] =
    [(Http::V1, Http::V1), (Http::V1, Http::V2), (Http::V2, Http::V1), (Http::V2, Http::V2)];

/// An upstream that speaks HTTP/1.1 alone, or HTTP/2 as well.
async fn fronted<F>(http: Http, handler: impl Fn(Request<Incoming>) -> F + Send + Sync + 'static) -> Fronted
where
    F: Future<Output = Response<Body>> + Send + 'static,
{
    fronted_with(http, |upstream| upstream, handler).await
}

/// `handler` sees only the test's own requests, and the proxy is shown to use `http` for ordinary ones.
async fn fronted_with<F>(
    http: Http,
    configure: impl FnOnce(standin::Builder) -> standin::Builder,
    handler: impl Fn(Request<Incoming>) -> F + Send + Sync + 'static,
) -> Fronted
where
    F: Future<Output = Response<Body>> + Send + 'static,
{
    const WARM_UP: &str = "/api";
    let serve = move |request: Request<Incoming>| {
        let is_the_tests = request.headers().contains_key("authorization") && request.uri().path() != WARM_UP;
        let answer = is_the_tests.then(|| handler(request));
        async {
            match answer {
                Some(answer) => answer.await,
                None => response(200, "text/plain", full("ok")),
            }
        }
    };
    let offer = |upstream: standin::Builder| if http == Http::V1 { upstream.only(http) } else { upstream };
    let fronted = Fronted::start(|upstream| configure(offer(upstream)).serve(serve)).await;

    // A token stays off the shared HTTP/2 connections until the upstream has accepted it once.
    for _ in 0..2 {
        fronted.client.get(WARM_UP).await.expect(200);
    }
    assert_eq!(fronted.upstream.requests_to(WARM_UP)[1].version, version(http));
    fronted
}

fn version(http: Http) -> Version {
    match http {
        Http::V1 => Version::HTTP_11,
        Http::V2 => Version::HTTP_2,
    }
}
