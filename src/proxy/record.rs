//! What is noted about a request, for the metrics, the access log and the audit log.

use std::net::IpAddr;
use std::sync::Arc;
use std::time::Instant;

use http::header::USER_AGENT;
use http::{HeaderMap, HeaderValue, Method, Request, StatusCode};
use tracing::info;

use super::printable::Printed;
use crate::access::audit::{Entry, Unwritable, is_own_service_account};
use crate::api::credentials::Token;
use crate::api::headers::AUDIT_ID;
use crate::api::identity::IMPERSONATE_USER;
use crate::api::route::{Route, Verb};
use crate::api::status::Status;
use crate::authn::{Admitted, Caller};
use crate::compat::Effect;
use crate::telemetry::Meter;
use crate::telemetry::log::{ACCESS, clip};

/// nginx's code for a request whose client has left.
const CLIENT_CLOSED_REQUEST: u16 = 499;

pub struct Record<'a> {
    pub meter: &'a Meter,
    pub client: IpAddr,
    pub method: Method,
    /// Only for a write.
    pub effect: Option<Arc<Effect>>,
    pub user_agent: Option<HeaderValue>,
    /// The token's issuer and subject go into the log.
    pub refused_token: Option<Token>,
    /// Whether the command of `vestibule run` sent the request.
    pub is_owners: bool,
    /// None without an audit log, and once the caller proves to be exempt.
    pub audit: Option<Box<Entry<'a>>>,
    /// Set when the caller is refused.
    pub printed: Printed,
    caller: Option<Arc<Caller>>,
    verb: Verb,
    started: Instant,
    has_ended: bool,
    access: Option<Box<Access>>,
}

/// Only gathered for the access log. The query is left out, since it holds the commands of `kubectl exec`.
#[derive(Default)]
struct Access {
    path: String,
    audit_id: Option<HeaderValue>,
    route: Option<Route>,
    user: Option<String>,
    /// Whether only the upstream's answer shows that `user` is who the token claims.
    user_is_claimed: bool,
    impersonated: Option<HeaderValue>,
}

impl<'a> Record<'a> {
    pub fn begin<B>(request: &Request<B>, client: IpAddr, access_log: bool, audit: Option<Box<Entry<'a>>>) -> Self {
        let access = || Access {
            path: clip(request.uri().path()).into(),
            audit_id: request.headers().get(AUDIT_ID).cloned(),
            ..Access::default()
        };
        Self {
            meter: &Meter::PROCESS,
            client,
            method: request.method().clone(),
            user_agent: request.headers().get(USER_AGENT).cloned(),
            effect: (!request.method().is_safe()).then(Arc::default),
            refused_token: None,
            is_owners: false,
            audit,
            printed: Printed::default(),
            caller: None,
            verb: Verb::Other,
            started: Instant::now(),
            has_ended: false,
            access: access_log.then(|| Box::new(access())),
        }
    }

    pub fn user_agent(&self) -> Option<&str> {
        text(self.user_agent.as_ref())
    }

    pub fn user(&self) -> Option<&str> {
        self.caller.as_ref().map(|caller| clip(&caller.identity.username))
    }

    pub fn routed(&mut self, meter: &'a Meter, route: &Route) {
        (self.meter, self.verb) = (meter, route.verb());
        if let Some(entry) = &mut self.audit {
            entry.routed(meter.cluster(), route);
        }
        if let Some(access) = &mut self.access {
            access.route = Some(route.clone());
        }
    }

    pub fn admitted(&mut self, admitted: &Admitted, headers: &HeaderMap) {
        // A service account that acts as someone else is audited as anyone is.
        self.audit.take_if(|_| is_own_service_account(admitted) && !headers.contains_key(IMPERSONATE_USER));
        if let Some(entry) = &mut self.audit {
            entry.admitted(admitted);
            entry.impersonating(headers);
        }
        self.is_owners = matches!(admitted, Admitted::Owner);
        if let Admitted::Identified(caller) = admitted {
            self.caller = Some(caller.clone());
        }
        if let Some(access) = &mut self.access {
            access.user = admitted.identity().map(|identity| identity.username.clone());
            access.user_is_claimed = matches!(admitted, Admitted::Forwarded(_));
        }
    }

    pub fn impersonating(&mut self, headers: &HeaderMap) {
        if let Some(access) = &mut self.access {
            access.impersonated = headers.get(IMPERSONATE_USER).cloned();
        }
        if let Some(entry) = &mut self.audit {
            entry.impersonating(headers);
        }
    }

    pub fn refused(&mut self, status: &Status) {
        if let Some(entry) = &mut self.audit {
            entry.refused(status);
        }
    }

    /// Whether a reply may go out. Only one that the proxy gives without asking the upstream can still be refused here.
    pub fn may_reply(&mut self) -> Result<(), Unwritable> {
        self.audit.as_mut().map_or(Ok(()), |entry| entry.take_place())
    }

    /// Called at the reply's headers, so that a watch is logged when it opens.
    pub fn end(&mut self, status: StatusCode, headers: &mut HeaderMap) {
        if let Some(entry) = &mut self.audit {
            entry.end(status, true);
            headers.insert(AUDIT_ID, entry.id().clone());
        }
        let latency = self.started.elapsed();
        self.has_ended = true;
        self.meter.request(self.verb.as_str(), status.as_u16(), latency);
        let Some(access) = &self.access else { return };
        let resource = access.route.as_ref().and_then(Route::resource);
        let resource = resource.as_ref();
        let unconfirmed = access.user_is_claimed && matches!(status.as_u16(), 401 | CLIENT_CLOSED_REQUEST..);
        info!(
            target: ACCESS,
            cluster = self.meter.cluster(),
            user = access.user.as_deref().filter(|_| !unconfirmed).map(clip),
            impersonated = text(access.impersonated.as_ref()),
            verb = self.verb.as_str(),
            group = resource.map(|resource| clip(resource.group)).filter(|group| !group.is_empty()),
            resource = resource.map(|resource| clip(resource.plural)),
            subresource = resource.and_then(|resource| resource.subresource).map(clip),
            namespace = resource.and_then(|resource| resource.namespace).map(clip),
            name = resource.and_then(|resource| resource.name).map(clip),
            path = access.path.as_str(),
            code = status.as_u16(),
            seconds = latency.as_micros() as f64 / 1e6,
            client = %self.client,
            agent = self.user_agent(),
            audit_id = text(headers.get(AUDIT_ID).or(access.audit_id.as_ref())),
            "request",
        );
    }
}

/// The upstream may have acted on a request that got no reply.
impl Drop for Record<'_> {
    fn drop(&mut self) {
        if let (false, Ok(status)) = (self.has_ended, StatusCode::from_u16(CLIENT_CLOSED_REQUEST)) {
            if let Some(mut entry) = self.audit.take() {
                entry.end(status, false);
                self.access.iter_mut().for_each(|access| access.audit_id = Some(entry.id().clone()));
            }
            self.end(status, &mut HeaderMap::new());
        }
    }
}

/// As much of a header as is UTF-8.
fn text(value: Option<&HeaderValue>) -> Option<&str> {
    Some(clip(value?.as_bytes().utf8_chunks().next()?.valid()))
}
