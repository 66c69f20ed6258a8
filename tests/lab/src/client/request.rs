//! A request under construction. Awaiting it sends it and reads the whole reply.

use bytes::Bytes;
use futures_util::future::BoxFuture;
use http::header::{AUTHORIZATION, CONTENT_TYPE, HOST, USER_AGENT};
use http::{HeaderMap, HeaderName, HeaderValue, Method};
use serde_json::Value;

use super::{Client, Http, Reply, Streaming};
use crate::standin::{Body, full};
use crate::{Error, soon};

#[must_use]
pub struct Request {
    client: Client,
    method: Method,
    path: String,
    headers: HeaderMap,
    body: Body,
}

impl Request {
    pub(super) fn new(client: Client, method: Method, path: &str) -> Self {
        Self { client, method, path: path.to_owned(), headers: HeaderMap::new(), body: full("") }
    }

    /// Adds a header line, in place of the client's own of that name. On HTTP/2, `host` sets `:authority`.
    pub fn header(mut self, name: &str, value: impl AsRef<[u8]>) -> Self {
        let value = HeaderValue::from_bytes(value.as_ref()).expect("a header value");
        self.headers.append(HeaderName::try_from(name).expect("a header name"), value);
        self
    }

    pub fn json(mut self, body: &Value) -> Self {
        self.headers.entry(CONTENT_TYPE).or_insert(HeaderValue::from_static("application/json"));
        self.body(full(body.to_string()))
    }

    pub fn bytes(self, content_type: &str, body: impl Into<Bytes>) -> Self {
        self.header("content-type", content_type).body(full(body))
    }

    /// Any body, such as one from [`crate::standin::channel`].
    pub fn body(mut self, body: Body) -> Self {
        self.body = body;
        self
    }

    pub async fn send(self) -> Reply {
        let what = self.describe();
        soon(&what, self.try_send()).await.unwrap_or_else(|error| panic!("no {what}: {error:?}"))
    }

    /// Returns once the reply's head is there.
    pub async fn stream(self) -> Streaming {
        let what = self.describe();
        soon(&what, self.try_stream()).await.unwrap_or_else(|error| panic!("no {what}: {error:?}"))
    }

    pub async fn try_send(self) -> Result<Reply, Error> {
        self.try_stream().await?.try_collect().await
    }

    pub async fn try_stream(self) -> Result<Streaming, Error> {
        let Self { client, method, path, mut headers, body } = self;
        headers.entry(USER_AGENT).or_insert(HeaderValue::from_bytes(client.user_agent.as_bytes())?);
        if let Some(token) = &client.token {
            headers.entry(AUTHORIZATION).or_insert(format!("Bearer {token}").parse()?);
        }
        let host = headers.entry(HOST).or_insert(client.authority().parse()?).to_str()?.to_owned();
        let uri = match client.http {
            Http::V1 => path,
            Http::V2 => {
                headers.remove(HOST);
                format!("https://{host}{path}")
            }
        };
        let mut request = http::Request::builder().method(method).uri(uri).body(body)?;
        *request.headers_mut() = headers;
        Ok(Streaming::new(client.connect().await?.send(request).await?))
    }

    fn describe(&self) -> String {
        format!("reply to {} {}", self.method, self.path)
    }
}

impl IntoFuture for Request {
    type Output = Reply;
    type IntoFuture = BoxFuture<'static, Reply>;

    fn into_future(self) -> Self::IntoFuture {
        Box::pin(self.send())
    }
}
