//! An HTTPS client of one loopback port.

mod connection;
mod raw;
mod reply;
mod request;

use std::path::{Path, PathBuf};
use std::sync::Arc;

use http::Method;
use rustls::ClientConfig;
use rustls::crypto::aws_lc_rs;
use rustls::pki_types::ServerName;
use serde_json::{Value, json};
use tokio::net::TcpStream;
use tokio_rustls::TlsConnector;
use tokio_rustls::client::TlsStream;

use self::connection::Connection;
pub(crate) use self::connection::plain_get;
pub use self::raw::{Head, RawConnection};
pub use self::reply::{Reply, Streaming};
pub use self::request::Request;
use crate::port::loopback;
use crate::{Error, Pair, pki, scratch_file, soon};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Http {
    V1,
    V2,
}

impl Http {
    pub const ALL: [Self; 2] = [Self::V1, Self::V2];

    pub(crate) fn alpn(self) -> Vec<u8> {
        match self {
            Self::V1 => b"http/1.1".to_vec(),
            Self::V2 => b"h2".to_vec(),
        }
    }
}

/// Opens a connection for each request, unless [`pinned`](Self::pinned), so any runtime can use it.
///
/// It speaks HTTP/1.1 and calls itself a legacy controller unless told otherwise.
#[derive(Clone)]
pub struct Client {
    pub port: u16,
    pub ca: PathBuf,
    pub token: Option<String>,
    pub certificate: Option<Pair>,
    http: Http,
    server_name: String,
    user_agent: String,
    connection: Option<Connection>,
}

impl Client {
    pub fn new(port: u16, ca: impl AsRef<Path>) -> Self {
        Self {
            port,
            ca: ca.as_ref().to_owned(),
            token: None,
            certificate: None,
            http: Http::V1,
            server_name: "127.0.0.1".to_owned(),
            user_agent: "legacy-controller/v0.0.0 (linux/amd64) kubernetes/$Format".to_owned(),
            connection: None,
        }
    }

    pub fn with_token(&self, token: impl Into<String>) -> Self {
        Self { token: Some(token.into()), ..self.clone() }
    }

    pub fn with_user_agent(&self, user_agent: &str) -> Self {
        Self { user_agent: user_agent.to_owned(), ..self.clone() }
    }

    pub fn with_certificate(&self, pair: &Pair) -> Self {
        Self { certificate: Some(pair.clone()), connection: None, ..self.clone() }
    }

    pub fn with_http(&self, http: Http) -> Self {
        Self { http, connection: None, ..self.clone() }
    }

    /// The name for SNI, the certificate check and `Host`. The address stays loopback.
    pub fn with_server_name(&self, name: &str) -> Self {
        Self { server_name: name.to_owned(), connection: None, ..self.clone() }
    }

    pub fn with_port(&self, port: u16) -> Self {
        Self { port, connection: None, ..self.clone() }
    }

    /// A client whose requests all use one connection, opened now. Its clones share it, with any token.
    pub async fn pinned(&self) -> Self {
        let connection = soon("connection", self.connect()).await.expect("connect");
        Self { connection: Some(connection), ..self.clone() }
    }

    pub fn get(&self, path: &str) -> Request {
        self.request(Method::GET, path)
    }

    pub fn post(&self, path: &str, body: &Value) -> Request {
        self.request(Method::POST, path).json(body)
    }

    pub fn put(&self, path: &str, body: &Value) -> Request {
        self.request(Method::PUT, path).json(body)
    }

    /// A JSON merge patch.
    pub fn patch(&self, path: &str, body: &Value) -> Request {
        self.request(Method::PATCH, path).header("content-type", "application/merge-patch+json").json(body)
    }

    pub fn delete(&self, path: &str) -> Request {
        self.request(Method::DELETE, path)
    }

    pub fn request(&self, method: Method, path: &str) -> Request {
        Request::new(self.clone(), method, path)
    }

    /// Posts an object, expects a 201, and returns what was created.
    pub async fn create(&self, path: &str, object: &Value) -> Value {
        self.post(path, object).await.expect(201).json()
    }

    /// The `userInfo` that the apiserver ends up with, or the status code of the refusal.
    pub async fn whoami(&self) -> Result<Value, u16> {
        self.self_review().await.user_info()
    }

    /// The request behind [`Self::whoami`], to add headers to.
    pub fn self_review(&self) -> Request {
        let review = json!({"apiVersion": "authentication.k8s.io/v1", "kind": "SelfSubjectReview"});
        self.post("/apis/authentication.k8s.io/v1/selfsubjectreviews", &review)
    }

    pub fn url(&self) -> String {
        format!("https://{}", loopback(self.port))
    }

    /// Writes a kubeconfig, with a context called `lab`, that connects as this client does.
    pub fn kubeconfig(&self) -> PathBuf {
        let mut cluster = json!({"server": self.url(), "certificate-authority": self.ca});
        if self.server_name != "127.0.0.1" {
            cluster["tls-server-name"] = json!(self.server_name);
        }
        let mut user = json!({});
        if let Some(token) = &self.token {
            user["token"] = json!(token);
        }
        if let Some(pair) = &self.certificate {
            user["client-certificate"] = json!(pair.cert);
            user["client-key"] = json!(pair.key);
        }
        let config = json!({
            "apiVersion": "v1",
            "kind": "Config",
            "current-context": "lab",
            "clusters": [{"name": "lab", "cluster": cluster}],
            "users": [{"name": "lab", "user": user}],
            "contexts": [{"name": "lab", "context": {"cluster": "lab", "user": "lab"}}],
        });
        scratch_file("kubeconfig", format!("{config:#}\n"))
    }

    /// A finished handshake that offered this client's HTTP version, and nothing sent yet.
    pub async fn try_tls(&self) -> Result<TlsStream<TcpStream>, Error> {
        let builder = ClientConfig::builder_with_provider(Arc::new(aws_lc_rs::default_provider()))
            .with_safe_default_protocol_versions()?
            .with_root_certificates(pki::roots(&self.ca));
        let mut config = match &self.certificate {
            Some(pair) => builder.with_client_auth_cert(pair.chain(), pair.private_key())?,
            None => builder.with_no_client_auth(),
        };
        config.alpn_protocols = vec![self.http.alpn()];
        let tcp = TcpStream::connect(loopback(self.port)).await?;
        tcp.set_nodelay(true)?;
        let name = ServerName::try_from(self.server_name.clone())?;
        Ok(TlsConnector::from(Arc::new(config)).connect(name, tcp).await?)
    }

    async fn connect(&self) -> Result<Connection, Error> {
        match &self.connection {
            Some(pinned) => Ok(pinned.clone()),
            None => Connection::handshake(self.try_tls().await?, self.http).await,
        }
    }

    fn authority(&self) -> String {
        format!("{}:{}", self.server_name, self.port)
    }
}
