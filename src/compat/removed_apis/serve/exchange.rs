//! One request of a client, and the requests to the upstream that answering it takes.

use bytes::Bytes;
use http::header::{ACCEPT, ACCEPT_ENCODING, CACHE_CONTROL, CONTENT_ENCODING, CONTENT_LENGTH, CONTENT_TYPE};
use http::header::{ETAG, RETRY_AFTER, USER_AGENT, WARNING};
use http::uri::PathAndQuery;
use http::{HeaderMap, HeaderValue, Method, Response, StatusCode};
use serde_json::Value;

use super::turns::Turns;
use crate::api::headers::AUDIT_ID;
use crate::api::media::{Format, MediaType};
use crate::body::{BodyError, ORDINARY, ReplyBody, RequestBody, charged};
use crate::codec::{CodecError, json};
use crate::compat::removed_apis::accept::Accepted;
use crate::compat::removed_apis::encoding;
use crate::compat::removed_apis::newer_fields::{ClientAge, Writer};
use crate::compat::removed_apis::patch::PatchType;
use crate::compat::removed_apis::schema::Message;
use crate::compat::removed_apis::status_error::StatusError;
use crate::compat::repair::{Call, Effect, LARGEST_REQUEST, Next, RepairError, read_body};
use crate::limits::{Charge, Resource};
use crate::upstream::{Outbound, Pool};

pub const JSON: &str = "application/json";
/// etcd stores 1.5 MiB, which may be several times as long in JSON.
const LARGEST_REPLY: usize = 16 << 20;
/// A warning may name a client's fields, which can be of any length.
const LONGEST_WARNING: usize = 1024;

pub enum Error {
    /// For the client.
    Status(StatusError),
    Repair(RepairError),
}

pub type Outcome<T = Response<ReplyBody>> = Result<T, Error>;

pub struct Exchange<'a> {
    pub call: &'a Call<'a>,
    /// As it will be sent.
    pub request: Outbound,
    /// For the client, whatever the reply is.
    pub warnings: Vec<String>,
    pub turns: &'a Turns,
    /// The release whose fields alone the client is shown.
    pub shown_minor: Option<u32>,
    /// The release that `--emulated-version` gives the client.
    pub emulated_minor: Option<u32>,
    /// Whether the roles that the client writes get rules for moved resources.
    pub may_add_rights: bool,
    /// The client's own `Accept`.
    accept: Option<HeaderValue>,
    next: Next<'a>,
}

impl<'a> Exchange<'a> {
    pub fn new(call: &'a Call<'a>, request: Outbound, next: Next<'a>, turns: &'a Turns) -> Self {
        let accept = request.headers.get(ACCEPT).cloned();
        Self {
            call,
            accept,
            request,
            warnings: Vec::new(),
            turns,
            shown_minor: None,
            emulated_minor: None,
            may_add_rights: false,
            next,
        }
    }

    /// `None` unless fields of this kind are hidden. None are of a kind that is newer than the client.
    pub fn filtered_age(&self, kind: Option<&Message>) -> Option<ClientAge> {
        self.shown_minor.filter(|minor| kind.is_some_and(|kind| kind.since() <= *minor)).map(ClientAge::filtered)
    }

    pub fn writer(&self) -> Writer<'_> {
        let field_manager = self.parameter("fieldManager");
        Writer { user_agent: self.call.user_agent, field_manager, emulated_minor: self.emulated_minor }
    }

    pub fn accepted(&self) -> Result<Accepted, StatusError> {
        Accepted::negotiate(self.accept.as_ref(), self.call.route.is_watch())
    }

    /// The request's body, which also stays in the request. `None` if it is larger than an apiserver takes.
    pub async fn body_unless_large(&mut self) -> Outcome<Option<Bytes>> {
        Ok(read_body(&mut self.request).await?)
    }

    pub async fn body(&mut self) -> Outcome<Bytes> {
        let too_large = || StatusError::too_large(format!("the body is larger than {} MiB", LARGEST_REQUEST >> 20));
        Ok(self.body_unless_large().await?.ok_or_else(too_large)?)
    }

    /// Without a `Content-Type`, an apiserver takes a body for JSON.
    pub fn body_format(&self) -> Option<Format> {
        self.request.headers.get(CONTENT_TYPE).filter(|given| !given.is_empty()).map_or(Some(Format::Json), Format::of)
    }

    pub fn patch_type(&self) -> Option<PatchType> {
        PatchType::of(MediaType(self.request.headers.get(CONTENT_TYPE)?.to_str().ok()?).essence())
    }

    pub fn set_body(&mut self, media_type: Option<&'static str>, body: Bytes) {
        if let Some(media_type) = media_type {
            self.request.headers.insert(CONTENT_TYPE, HeaderValue::from_static(media_type));
        }
        self.request.headers.insert(CONTENT_LENGTH, body.len().into());
        self.request.body = RequestBody::whole(body);
    }

    /// Asks for a reply that can be read here.
    pub fn set_accept(&mut self, accept: HeaderValue) {
        self.request.headers.insert(ACCEPT, accept);
        self.request.headers.remove(ACCEPT_ENCODING);
    }

    /// The first value of a query parameter, as it was sent.
    pub fn parameter(&self, name: &str) -> Option<&str> {
        let mut pairs = self.request.path.query()?.split('&').map(|pair| pair.split_once('=').unwrap_or((pair, "")));
        pairs.find(|(key, _)| percent_encoding::percent_decode_str(key).eq(name.bytes())).map(|(_, value)| value)
    }

    /// Puts `pair` first, where it overrides another of its name.
    pub fn add_parameter(&mut self, pair: &str) -> Outcome<()> {
        let rest = self.request.path.query().map_or(String::new(), |rest| format!("&{rest}"));
        self.request.path = parse_path(format!("{}?{pair}{rest}", self.request.path.path()))?;
        Ok(())
    }

    /// Sends the request. It can be sent again once it has a new body.
    pub async fn send(&mut self) -> Outcome {
        let body = std::mem::replace(&mut self.request.body, RequestBody::whole(Bytes::new()));
        Ok(self.next_for(&self.request.path).send(self.request.with_body(body)).await?)
    }

    /// Another request as the same caller, with its reply in JSON.
    pub async fn ask(
        &self,
        method: Method,
        path: String,
        body: Option<(&'static str, Vec<u8>)>,
    ) -> Outcome<Response<Bytes>> {
        self.ask_for(JSON, method, path, body).await
    }

    pub async fn get_as(&self, path: String, accept: &'static str) -> Outcome<Response<Bytes>> {
        self.ask_for(accept, Method::GET, path, None).await
    }

    async fn ask_for(
        &self,
        accept: &'static str,
        method: Method,
        path: String,
        body: Option<(&'static str, Vec<u8>)>,
    ) -> Outcome<Response<Bytes>> {
        let is_about_caller = |name: &str| {
            name.starts_with("impersonate-") || name.starts_with("x-") || name == USER_AGENT || name == AUDIT_ID
        };
        let about_caller = self.request.headers.iter().filter(|(name, _)| is_about_caller(name.as_str()));
        let mut headers: HeaderMap = about_caller.map(|(name, value)| (name.clone(), value.clone())).collect();
        headers.insert(ACCEPT, HeaderValue::from_static(accept));
        let (media_type, body) = body.unzip();
        headers.extend(media_type.map(|media_type| (CONTENT_TYPE, HeaderValue::from_static(media_type))));
        let body = RequestBody::whole(body.map(|body| self.charged(body)).unwrap_or_default());
        let pool = if matches!(self.request.pool, Pool::Short | Pool::Watch) { Pool::Short } else { Pool::Dedicated };
        let (host, path) = (self.request.host.clone(), parse_path(path)?);
        let next = self.next_for(&path);
        let request = Outbound { method, host, path, headers: headers.into(), body, pool };
        self.gather(next.send(request).await?).await
    }

    /// A dry run or a review changes nothing, whatever its method.
    fn next_for(&self, path: &PathAndQuery) -> Next<'a> {
        let is_dry_run = path.query().unwrap_or_default().split('&').any(|pair| pair == "dryRun=All");
        let is_review = path.path().starts_with("/apis/authorization.k8s.io/");
        Next { effect: self.next.effect.filter(|_| !is_dry_run && !is_review), ..self.next }
    }

    pub async fn get(&self, path: String) -> Outcome<Response<Bytes>> {
        self.ask(Method::GET, path, None).await
    }

    /// A large reply waits for room and may be refused, unless a write has been sent and only its outcome is missing.
    pub async fn gather(&self, response: Response<ReplyBody>) -> Outcome<Response<Bytes>> {
        let (head, mut body) = response.into_parts();
        let (mut bytes, mut charge) = (Vec::new(), self.call.consumer.charge(0));
        while let Some(chunk) = body.chunk().await.map_err(RepairError::from)? {
            let length = bytes.len() + chunk.len();
            if length > LARGEST_REPLY {
                let too_large = BodyError::CutOff("an object to translate is larger than 16 MiB");
                return Err(RepairError::from(too_large).into());
            }
            let capacity = length.next_power_of_two();
            if capacity > ORDINARY && !self.may_have_taken_effect() {
                charge.reserve(capacity).await.map_err(RepairError::from)?;
            }
            charge.set(capacity);
            bytes.reserve_exact(capacity - bytes.len());
            bytes.extend_from_slice(&chunk);
        }
        Ok(Response::from_parts(head, charged(bytes, charge)))
    }

    fn may_have_taken_effect(&self) -> bool {
        self.next.effect.is_some_and(Effect::is_possible)
    }

    pub fn charged(&self, bytes: Vec<u8>) -> Bytes {
        charged(bytes, self.call.consumer.charge(0))
    }

    /// Charges for the trees of these bodies, and for a changed copy of each. Only for use before a write is sent.
    pub fn room_to_parse<const N: usize>(&self, bodies: [&[u8]; N]) -> Result<Charge, StatusError> {
        self.room_for(2 * bodies.into_iter().map(json::value::tree_size).sum::<usize>())
    }

    /// Charges for memory that is about to be taken, unless that would pass the caller's share.
    pub fn room_for(&self, bytes: usize) -> Result<Charge, StatusError> {
        self.call.consumer.try_charge(Resource::Memory, bytes).map_err(|error| {
            self.call.meter.throttled(Resource::Memory.label(), "refused");
            let message = format!("translating this takes {} KiB, and {error}; try again", bytes >> 10);
            StatusError::new(StatusCode::TOO_MANY_REQUESTS, message)
        })
    }

    /// The reply for `error`. A client would repeat a write that is answered with "try again", even if it is stored.
    fn refusal(&self, mut error: StatusError) -> Result<Response<ReplyBody>, RepairError> {
        if invites_retry(error.code) && self.may_have_taken_effect() {
            let cause = error.message.trim_end_matches("; try again");
            error = StatusError::new(StatusCode::BAD_GATEWAY, format!("{cause}; the request may have taken effect"));
        }
        self.reply(error.code, &error.to_status())
    }

    /// A reply that is made here, in the client's format. `object` has to name its kind.
    pub fn reply(&self, code: StatusCode, object: &Value) -> Result<Response<ReplyBody>, RepairError> {
        let mut response = Response::new(());
        *response.status_mut() = code;
        response.headers_mut().insert(CACHE_CONTROL, HeaderValue::from_static("no-cache, private"));
        if invites_retry(code) {
            response.headers_mut().insert(RETRY_AFTER, HeaderValue::from_static("1"));
        }
        self.with_object(response, object.to_string().into())
    }

    /// `response` with this JSON as its body, in the client's format.
    pub fn with_object<T>(&self, response: Response<T>, json: Vec<u8>) -> Result<Response<ReplyBody>, RepairError> {
        let format = Accepted::negotiate(self.accept.as_ref(), false).map_or(Format::Json, |accepted| accepted.format);
        let body = self.charged(encoding::encode(json, format).map_err(bad_reply)?);
        Ok(with_body(response, format, ReplyBody::whole(body)))
    }

    /// What the client gets.
    pub fn finish(&self, outcome: Outcome) -> Result<Response<ReplyBody>, RepairError> {
        let response = match outcome {
            Ok(response) => response,
            Err(Error::Status(error)) => self.refusal(error)?,
            Err(Error::Repair(error)) => return Err(error),
        };
        Ok(self.with_warnings(response))
    }

    fn with_warnings(&self, mut response: Response<ReplyBody>) -> Response<ReplyBody> {
        for warning in &self.warnings {
            let text = warning.chars().take(LONGEST_WARNING);
            let text: String =
                text.map(|c| if matches!(c, '"' | '\\' | ..' ' | '\u{7f}'..) { '?' } else { c }).collect();
            if let Ok(value) = format!("299 - \"{text}\"").try_into() {
                response.headers_mut().append(WARNING, value);
            }
        }
        response
    }
}

fn invites_retry(code: StatusCode) -> bool {
    matches!(code, StatusCode::TOO_MANY_REQUESTS | StatusCode::SERVICE_UNAVAILABLE)
}

/// Replaces a body, and the headers that describe it. The media type keeps its parameters, which name a view.
pub fn with_body<T>(response: Response<T>, format: Format, body: ReplyBody) -> Response<ReplyBody> {
    let (mut head, _) = response.into_parts();
    let media_type = match format {
        Format::Json => JSON,
        Format::Yaml => "application/yaml",
        Format::Protobuf => "application/vnd.kubernetes.protobuf",
        Format::ProtobufWatch => "application/vnd.kubernetes.protobuf;stream=watch",
    };
    let given = head.headers.get(CONTENT_TYPE).and_then(|given| given.to_str().ok()?.strip_prefix(JSON));
    if let Ok(media_type) = format!("{media_type}{}", given.unwrap_or_default()).try_into() {
        head.headers.insert(CONTENT_TYPE, media_type);
    }
    for stale in [CONTENT_ENCODING, CONTENT_LENGTH, ETAG] {
        head.headers.remove(stale);
    }
    if let Some(bytes) = body.as_whole() {
        head.headers.insert(CONTENT_LENGTH, bytes.len().into());
    }
    Response::from_parts(head, body)
}

pub fn format_of<T>(response: &Response<T>) -> Option<Format> {
    response.headers().get(CONTENT_TYPE).and_then(Format::of)
}

pub fn bad_reply(error: CodecError) -> RepairError {
    BodyError::Codec(error).into()
}

pub fn parse_path(path: String) -> Result<PathAndQuery, StatusError> {
    path.try_into().map_err(|_| StatusError::bad_request("the request's path is too long"))
}

impl From<StatusError> for Error {
    fn from(error: StatusError) -> Self {
        Self::Status(error)
    }
}

impl From<RepairError> for Error {
    fn from(error: RepairError) -> Self {
        Self::Repair(error)
    }
}
