//! The plain HTTP port for probes and metrics.

use std::convert::Infallible;
use std::sync::Arc;
use std::time::Duration;

use http::header::CONTENT_TYPE;
use http::{HeaderValue, Request, Response, StatusCode};
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper_util::rt::{TokioIo, TokioTimer};
use tokio::net::TcpListener;
use tokio_util::sync::CancellationToken;

use super::listener::accept;
use crate::clusters::Clusters;
use crate::telemetry::metrics;

const HEADER_TIMEOUT: Duration = Duration::from_secs(5);

pub struct Admin {
    pub clusters: Arc<Clusters>,
    pub leaving: CancellationToken,
}

impl Admin {
    pub async fn run(self, listener: TcpListener) {
        let admin = Arc::new(self);
        loop {
            let (socket, admin) = (accept(&listener).await.0, admin.clone());
            let service = service_fn(move |request| std::future::ready(Ok::<_, Infallible>(admin.answer(&request))));
            let mut http = http1::Builder::new();
            http.timer(TokioTimer::new()).header_read_timeout(HEADER_TIMEOUT).max_buf_size(16 * 1024);
            tokio::spawn(http.serve_connection(TokioIo::new(socket), service));
        }
    }

    fn answer<B>(&self, request: &Request<B>) -> Response<String> {
        const TEXT: &str = "text/plain; charset=utf-8";
        let ((status, body), content_type) = match request.uri().path() {
            "/healthz" | "/livez" => ((StatusCode::OK, "ok\n".into()), TEXT),
            "/metrics" => ((StatusCode::OK, metrics::render()), metrics::CONTENT_TYPE),
            "/readyz" => (self.readiness(None), TEXT),
            path => match path.strip_prefix("/readyz/") {
                Some(cluster) => (self.readiness(Some(cluster)), TEXT),
                None => ((StatusCode::NOT_FOUND, "try /healthz, /readyz or /metrics\n".into()), TEXT),
            },
        };
        let mut response = Response::new(body);
        *response.status_mut() = status;
        response.headers_mut().insert(CONTENT_TYPE, HeaderValue::from_static(content_type));
        response
    }

    /// One ready cluster is enough: one that is down must not take the proxy away from the others.
    fn readiness(&self, only: Option<&str>) -> (StatusCode, String) {
        let mut clusters = self.clusters.all();
        clusters.retain(|cluster| only.is_none_or(|name| name == cluster.config.name));
        let (status, text) = match clusters.iter().any(|cluster| cluster.is_ready()) {
            _ if clusters.is_empty() => (StatusCode::NOT_FOUND, "no cluster has that name\n"),
            _ if self.leaving.is_cancelled() => (StatusCode::SERVICE_UNAVAILABLE, "shutting down\n"),
            false => (StatusCode::SERVICE_UNAVAILABLE, "waiting for the upstream; the log says why\n"),
            true => (StatusCode::OK, "ok\n"),
        };
        (status, text.into())
    }
}
