//! What is gathered about one request, and when each of its events is written.

use std::cell::RefCell;
use std::net::IpAddr;
use std::num::NonZeroU32;
use std::sync::{Arc, OnceLock};
use std::time::SystemTime;

use http::header::{AUTHORIZATION, CONTENT_TYPE, USER_AGENT};
use http::uri::PathAndQuery;
use http::{HeaderMap, HeaderValue, Method, Request, StatusCode};
use http_body::Body;

use super::caller::{confirms_token, impersonated};
use super::event::{Facts, Stage, user_info};
use super::log::{AuditLog, Stranger, Unwritable};
use super::shares::Author;
use super::{body, stamps};
use crate::api::identity::Identity;
use crate::api::route::{Route, Verb};
use crate::api::status::Status;
use crate::authn::{Admitted, Caller, CallerSource};
use crate::compat::{RepairError, read_body};
use crate::limits::{Charge, Consumer};
use crate::telemetry::log::clip;
use crate::telemetry::metrics;
use crate::upstream::{Outbound, Pool};

const NOBODY: &[u8] = b"{}";
const ANONYMOUS: &[u8] = br#"{"username":"system:anonymous","groups":["system:unauthenticated"]}"#;
/// A larger body streams on unread.
const LARGEST_READ: u64 = 64 * 1024;
/// A shorter token would blank out ordinary words.
const SHORTEST_TOKEN: usize = 8;
/// Each time that a stranger's text is this long, it counts as one more event. It is cut short before the most.
const ORDINARY_TEXT: usize = 256;
const MOST_WEIGHT: usize = 32;
const LINE_BUFFER: usize = 16 * 1024;

pub struct Entry<'a> {
    log: &'a Arc<AuditLog>,
    /// Made on first use, so that a service account's request pays for none.
    id: OnceLock<HeaderValue>,
    received: SystemTime,
    method: Method,
    uri: Option<PathAndQuery>,
    user_agent: Option<HeaderValue>,
    authorization: Option<HeaderValue>,
    client: IpAddr,
    peer: IpAddr,
    cluster: Option<&'a str>,
    route: Option<Route>,
    user: User,
    impersonated: Option<Box<Identity>>,
    name: Option<String>,
    is_dry_run: bool,
    /// The log's verdict, once it has been asked.
    place: Option<Result<(), Unwritable>>,
    refusal: Option<Status>,
    stream: Option<(StreamEnd, Charge)>,
}

enum User {
    Unknown,
    Anonymous,
    Known(Arc<Caller>),
    /// What a passed-through token says of itself, which counts once the upstream has taken the token.
    Claimed {
        user_info: Box<[u8]>,
        is_confirmed: bool,
    },
}

/// Kept by an open stream. When the last clone is dropped, the stream's `ResponseComplete` is written.
#[derive(Clone, Default)]
pub struct StreamEnd(Arc<OnceLock<LastEvent>>);

struct LastEvent {
    log: Arc<AuditLog>,
    facts: Vec<u8>,
    code: StatusCode,
    _charge: Charge,
}

impl<'a> Entry<'a> {
    pub fn begin<B>(log: &'a Arc<AuditLog>, request: &Request<B>, client: IpAddr, peer: IpAddr) -> Self {
        Self {
            log,
            id: OnceLock::new(),
            received: SystemTime::now(),
            method: request.method().clone(),
            uri: request.uri().path_and_query().cloned(),
            user_agent: request.headers().get(USER_AGENT).cloned(),
            authorization: request.headers().get(AUTHORIZATION).cloned(),
            client,
            peer,
            cluster: None,
            route: None,
            user: User::Unknown,
            impersonated: None,
            name: None,
            is_dry_run: false,
            place: None,
            refusal: None,
            stream: None,
        }
    }

    pub fn id(&self) -> &HeaderValue {
        self.id.get_or_init(stamps::new_id)
    }

    /// `cluster` is empty for a gateway's own pages.
    pub fn routed(&mut self, cluster: &'a str, route: &Route) {
        self.cluster = Some(cluster).filter(|name| !name.is_empty());
        self.route = Some(route.clone());
    }

    pub fn admitted(&mut self, admitted: &Admitted) {
        self.user = match admitted {
            Admitted::Identified(caller) => User::Known(caller.clone()),
            Admitted::Forwarded(forwarded) => User::Claimed {
                user_info: admitted.identity().map_or(NOBODY.into(), user_info),
                is_confirmed: forwarded.was_accepted(),
            },
            Admitted::Anonymous { .. } => User::Anonymous,
            Admitted::Owner => User::Unknown,
        };
    }

    /// The upstream has taken the passed-through token.
    pub fn confirm(&mut self) {
        if let User::Claimed { is_confirmed, .. } = &mut self.user {
            *is_confirmed = true;
        }
    }

    /// The last call counts, since `Connection` can have the headers dropped on their way.
    pub fn impersonating(&mut self, headers: &HeaderMap) {
        self.impersonated = impersonated(headers).map(Box::new);
    }

    /// Asks the log, once, whether the request may go on.
    pub fn take_place(&mut self) -> Result<(), Unwritable> {
        let place = self.place.unwrap_or_else(|| self.log.admit(self.author(), self.stranger()));
        *self.place.insert(place)
    }

    /// Whether the request may change something, and so must be [announced](Self::announce).
    pub fn may_take_effect(&self, request: &Outbound) -> bool {
        let is_session = self.route.as_ref().is_some_and(|route| request.pool == Pool::Upgrade && !route.is_watch());
        !self.method.is_safe() || is_session || self.route.as_ref().is_some_and(Route::is_proxied)
    }

    pub async fn read_request(&mut self, request: &mut Outbound) -> Result<(), RepairError> {
        let Some(route) = self.route.as_ref().filter(|route| route.resource().is_some() && !route.is_relayed()) else {
            return Ok(());
        };
        self.is_dry_run = body::is_dry_run_by_query(route);
        let is_delete = matches!(route.verb(), Verb::Delete | Verb::DeleteCollection);
        if request.body.is_end_stream() || !is_delete && route.verb() != Verb::Create {
            return Ok(());
        }
        let body = if request.body.size_hint().lower() <= LARGEST_READ { read_body(request).await? } else { None };
        let content_type = request.headers.get(CONTENT_TYPE);
        match body {
            Some(body) if body.is_empty() => {}
            // Once a delete has a body, the apiserver ignores its query.
            body if is_delete => self.is_dry_run = body.is_some_and(|body| body::is_dry_run(content_type, &body)),
            body => self.name = body.and_then(|body| body::name(content_type, &body)).map(|name| clip(&name).into()),
        }
        Ok(())
    }

    /// Returns once `RequestReceived` is written, so that not even a crash leaves an effect without an event.
    pub async fn announce(&self) -> Result<(), Unwritable> {
        self.log.written(self.write(Stage::RequestReceived)).await
    }

    pub fn open_stream(&mut self, consumer: &Arc<Consumer>) -> StreamEnd {
        self.stream.insert((StreamEnd::default(), consumer.charge(0))).0.clone()
    }

    pub fn refused(&mut self, status: &Status) {
        self.refusal = Some(Status { code: status.code, message: status.message.clone() });
    }

    /// `is_answered` is false if the client has left.
    pub fn end(&mut self, code: StatusCode, is_answered: bool) {
        if self.take_place() == Err(Unwritable::Full) {
            return metrics::audit_event_dropped();
        }
        let is_served = is_answered && self.refusal.is_none();
        // An apiserver answers a CORS preflight before it looks at the credential.
        if is_served && self.method != Method::OPTIONS && confirms_token(code) {
            self.confirm();
        }
        match self.stream.take().filter(|_| is_served) {
            Some((end, mut charge)) => {
                self.write(Stage::ResponseStarted(code));
                let mut facts = Vec::new();
                self.write_facts(&mut facts);
                charge.set(facts.capacity());
                end.0.get_or_init(|| LastEvent { log: self.log.clone(), facts, code, _charge: charge });
            }
            None => {
                self.write(self.refusal.as_ref().map_or(Stage::ResponseComplete(code), Stage::Refused));
            }
        }
    }

    fn is_stranger(&self) -> bool {
        !matches!(self.user, User::Known(_) | User::Claimed { is_confirmed: true, .. })
    }

    fn author(&self) -> Author<'_> {
        match &self.user {
            User::Known(caller) => Author { cluster: self.cluster, user: caller.identity.username.as_bytes() },
            User::Claimed { user_info, is_confirmed: true } => Author { cluster: self.cluster, user: user_info },
            User::Claimed { .. } | User::Anonymous | User::Unknown => Author::STRANGERS,
        }
    }

    fn stranger(&self) -> Option<Stranger> {
        self.is_stranger().then(|| {
            let text = self.uri().len() + self.user_agent.as_ref().map_or(0, HeaderValue::len);
            let more = (text / ORDINARY_TEXT).min(MOST_WEIGHT);
            Stranger { address: self.client, weight: NonZeroU32::MIN.saturating_add(more as u32) }
        })
    }

    /// Without the cluster's prefix, as the apiserver's log has it.
    fn uri(&self) -> &str {
        self.route.as_ref().map(Route::uri).or(self.uri.as_ref()).map_or("", PathAndQuery::as_str)
    }

    /// Beside a certificate nobody looks at a token, so a client could name any text there to have it blanked out.
    fn token(&self) -> Option<&str> {
        if matches!(&self.user, User::Known(caller) if caller.source == CallerSource::Certificate) {
            return None;
        }
        let longest = self.uri().len().max(self.user_agent.as_ref().map_or(0, HeaderValue::len));
        let header = self.authorization.as_ref().filter(|header| header.len() <= longest + "Bearer ".len())?;
        let (scheme, rest) = header.to_str().ok()?.split_once(' ')?;
        rest.split(' ').next().filter(|token| scheme.eq_ignore_ascii_case("bearer") && token.len() >= SHORTEST_TOKEN)
    }

    fn write(&self, stage: Stage) -> u64 {
        thread_local!(static LINE: RefCell<Vec<u8>> = const { RefCell::new(Vec::new()) });
        LINE.with_borrow_mut(|line| {
            self.write_facts(line);
            stage.write(line);
            let position = self.log.append(line, Some(self.author()));
            line.clear();
            line.shrink_to(LINE_BUFFER);
            position
        })
    }

    fn write_facts(&self, out: &mut Vec<u8>) {
        let user: &[u8] = match &self.user {
            User::Known(caller) => caller.user_info.get_or_init(|| user_info(&caller.identity)),
            User::Claimed { user_info, is_confirmed: true } => user_info,
            User::Anonymous => ANONYMOUS,
            User::Claimed { .. } | User::Unknown => NOBODY,
        };
        let user_agent = self.user_agent.as_ref().map_or(&[][..], HeaderValue::as_bytes);
        let facts = Facts {
            id: self.id().as_bytes(),
            received: self.received,
            method: &self.method,
            uri: self.uri(),
            route: self.route.as_ref(),
            cluster: self.cluster,
            user,
            impersonated: self.impersonated.as_deref().filter(|_| !self.is_stranger()),
            client: self.client,
            peer: self.peer,
            user_agent: &String::from_utf8_lossy(user_agent),
            name: self.name.as_deref(),
            is_dry_run: self.is_dry_run,
            token: self.token(),
            is_clipped: self.is_stranger(),
        };
        facts.write(out);
    }
}

impl Drop for LastEvent {
    fn drop(&mut self) {
        Stage::ResponseComplete(self.code).write(&mut self.facts);
        self.log.append(&self.facts, None);
    }
}
