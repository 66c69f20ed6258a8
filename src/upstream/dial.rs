//! Opens TCP and TLS connections to an apiserver.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::Duration;

use http::Uri;
use hyper_util::client::legacy::connect::HttpConnector;
use rustls::pki_types::{CertificateDer, ServerName};
use rustls::{CertificateError, ClientConfig};
use tokio::io::{Join, join};
use tokio::net::TcpStream;
use tokio::net::tcp::{OwnedReadHalf, OwnedWriteHalf};
use tokio_rustls::TlsConnector;
use tokio_rustls::client::TlsStream;
use tokio_util::either::Either;
use tower::ServiceExt;

use super::error::UpstreamError;
use super::forward_proxy;
use crate::error::{BoxError, SetupError};
use crate::telemetry::log::describe;
use crate::tls::{self, ReadAhead};

pub const CONNECT_TIMEOUT: Duration = Duration::from_secs(3);
/// As in client-go. An apiserver that has just started takes connections for seconds before it answers them.
pub const HANDSHAKE_TIMEOUT: Duration = Duration::from_secs(10);

pub type Stream = Either<TlsStream<Join<ReadAhead<OwnedReadHalf>, OwnedWriteHalf>>, TcpStream>;

#[derive(Clone, Copy, PartialEq)]
pub enum Protocol {
    Http1,
    Http2,
}

/// What to tell the user about a server certificate that is refused, which depends on where the server was named.
pub struct Fixes {
    pub wrong_name: &'static str,
    pub unknown_ca: &'static str,
}

pub struct Dialer {
    /// Scheme, host and port.
    address: Uri,
    proxy: Option<Uri>,
    tcp: HttpConnector,
    tls: Option<Tls>,
    lacks_http2: AtomicBool,
    met_wrong_server: AtomicBool,
}

struct Tls {
    name: ServerName<'static>,
    either: TlsConnector,
    http1: TlsConnector,
    fixes: Fixes,
}

impl Dialer {
    pub fn new(
        settings: &kube::Config,
        tls: ClientConfig,
        ping_timeout: Duration,
        fixes: Fixes,
    ) -> Result<Self, SetupError> {
        let url = &settings.cluster_url;
        let (secure, host) = (url.scheme_str() == Some("https"), url.host().unwrap_or_default());
        let name = settings.tls_server_name.as_deref().filter(|name| !name.is_empty());
        let name = name.unwrap_or(host.trim_matches(['[', ']']));
        let bad_name =
            || SetupError::new(format!("{name:?} is not a host name"), "write the bare name, without a port");
        let offering = |protocols: &[&str]| {
            let mut tls = tls.clone();
            tls.alpn_protocols = protocols.iter().map(|protocol| protocol.as_bytes().into()).collect();
            TlsConnector::from(Arc::new(tls))
        };
        let tls = Tls {
            name: ServerName::try_from(name.to_owned()).map_err(|_| bad_name())?,
            either: offering(&["h2", "http/1.1"]),
            http1: offering(&["http/1.1"]),
            fixes,
        };
        let (scheme, default_port) = if secure { ("https", 443) } else { ("http", 80) };
        let address = format!("{scheme}://{host}:{}", url.port_u16().unwrap_or(default_port));

        let mut tcp = HttpConnector::new();
        tcp.enforce_http(false);
        tcp.set_nodelay(true);
        // HTTP/1.1 has no pings, so the kernel looks for dead peers instead.
        let probe_interval = (ping_timeout / 2).max(Duration::from_secs(1));
        tcp.set_keepalive(Some(probe_interval));
        tcp.set_keepalive_interval(Some(probe_interval));
        tcp.set_keepalive_retries(Some(3));
        let address = address.parse().map_err(|_| bad_name())?;
        Ok(Self {
            address,
            proxy: settings.proxy_url.clone(),
            tcp,
            tls: secure.then_some(tls),
            lacks_http2: (!secure).into(),
            met_wrong_server: false.into(),
        })
    }

    pub fn address(&self) -> &Uri {
        &self.address
    }

    /// Whether the server declined HTTP/2 when that was last offered.
    pub fn lacks_http2(&self) -> bool {
        self.lacks_http2.load(Relaxed)
    }

    /// Whether a handshake has shown that the address or the CA is not that of the server that answers.
    pub fn met_wrong_server(&self) -> bool {
        self.met_wrong_server.load(Relaxed)
    }

    /// Returns the protocol that the server chose, which is HTTP/1.1 if it lacks the `wanted` one.
    pub async fn dial(&self, wanted: Protocol) -> Result<(Stream, Protocol), UpstreamError> {
        self.dial_with(CONNECT_TIMEOUT, wanted).await
    }

    pub async fn dial_with(&self, limit: Duration, wanted: Protocol) -> Result<(Stream, Protocol), UpstreamError> {
        match tokio::time::timeout(limit, self.connect(wanted)).await {
            Ok(connected) => connected.map_err(|cause| self.unreachable(&cause)),
            Err(_) => Err(self.unreachable("timed out")),
        }
    }

    pub async fn server_certificates(&self) -> Vec<CertificateDer<'static>> {
        let Ok((Either::Left(stream), _)) = self.dial(Protocol::Http1).await else { return Vec::new() };
        stream.get_ref().1.peer_certificates().unwrap_or_default().into()
    }

    pub fn unreachable(&self, cause: &str) -> UpstreamError {
        let proxy = forward_proxy::explain(&self.address, self.proxy.as_ref());
        UpstreamError::Unreachable(format!("no connection to {}{proxy}: {cause}", self.address))
    }

    async fn connect(&self, wanted: Protocol) -> Result<(Stream, Protocol), String> {
        let tcp = self.connect_tcp().await.map_err(|error| describe(&*error))?;
        let Some(tls) = &self.tls else { return Ok((Either::Right(tcp), Protocol::Http1)) };
        let connector = if wanted == Protocol::Http2 { &tls.either } else { &tls.http1 };
        let (reader, writer) = tcp.into_split();
        let connecting = connector.connect(tls.name.clone(), join(ReadAhead::new(reader), writer));
        let stream = connecting.await.map_err(|error| {
            self.met_wrong_server.fetch_or(is_wrong_server(&error), Relaxed);
            explain(error, &tls.fixes)
        })?;
        let chosen = if stream.get_ref().1.alpn_protocol() == Some(b"h2") { Protocol::Http2 } else { Protocol::Http1 };
        if wanted == Protocol::Http2 {
            self.lacks_http2.store(chosen == Protocol::Http1, Relaxed);
        }
        Ok((Either::Left(stream), chosen))
    }

    async fn connect_tcp(&self) -> Result<TcpStream, BoxError> {
        let (tcp, address) = (self.tcp.clone(), self.address.clone());
        match &self.proxy {
            Some(proxy) => forward_proxy::connect(proxy, tcp, address).await,
            None => Ok(tcp.oneshot(address).await?.into_inner()),
        }
    }
}

fn is_wrong_server(error: &std::io::Error) -> bool {
    match error.get_ref().and_then(|inner| inner.downcast_ref()) {
        // No setting of ours renews a certificate.
        Some(rustls::Error::InvalidCertificate(
            CertificateError::Expired
            | CertificateError::ExpiredContext { .. }
            | CertificateError::NotValidYet
            | CertificateError::NotValidYetContext { .. },
        )) => false,
        Some(rustls::Error::InvalidCertificate(_) | rustls::Error::InvalidMessage(_)) => true,
        _ => false,
    }
}

fn explain(error: std::io::Error, fixes: &Fixes) -> String {
    let Some(cause) = error.get_ref().and_then(|inner| inner.downcast_ref::<rustls::Error>()) else {
        return format!("TLS handshake: {error}");
    };
    let problem = format!("TLS handshake: {}", tls::explain(cause));
    let fix = match cause {
        rustls::Error::InvalidCertificate(CertificateError::NotValidForNameContext { .. }) => fixes.wrong_name,
        rustls::Error::InvalidCertificate(CertificateError::UnknownIssuer | CertificateError::BadSignature) => {
            fixes.unknown_ca
        }
        _ => return problem,
    };
    format!("{problem}. Fix: {fix}")
}
