//! One request, from the client's headers to the reply.

mod failure;
mod headers;
mod peer;
mod record;
mod streams;
mod target;
mod tunnel;

use std::pin::pin;
use std::sync::Arc;

use http::header::ACCEPT_ENCODING;
use http::{HeaderMap, Method, Request, Response, StatusCode};
use hyper::body::{Body, Incoming};
use ipnet::IpNet;

use self::failure::Failure;
pub use self::peer::Peer;
use self::record::Record;
use self::streams::{Streams, unless_revoked};
use self::target::Target;
pub use self::tunnel::Tunnel;
use crate::api::credentials::{self, Token};
use crate::api::identity::{Carrier, Identity, IdentityHeaders};
use crate::api::route::{Route, Verb};
use crate::authn::{Admitted, Credentials, Reason, Refusal};
use crate::clusters::{Cluster, Clusters};
use crate::compat::{Call, Next};
use crate::config::{IdentityConfig, Limits, ProcessOptions};
use crate::limits::ProtobufBudget;
use crate::upstream::{BatchedBody, ClientBody, Flush, OnBehalfOf, Outbound, Pool, ReplyBody, RequestBody};

pub struct Proxy {
    clusters: Arc<Clusters>,
    limits: Limits,
    trusted_proxies: Vec<IpNet>,
    access_log: bool,
    streams: Streams,
    protobuf_budget: ProtobufBudget,
}

pub type Reply = (Response<ReplyBody>, ReplyKind);

/// What follows a response's headers.
pub enum ReplyKind {
    /// A body that ends by itself.
    Body,
    /// A body that may be quiet for any time.
    Stream,
    /// What the connection becomes after a 101.
    Tunnel(Box<Tunnel>),
}

impl Proxy {
    pub fn new(clusters: Arc<Clusters>, options: &ProcessOptions) -> Self {
        Self {
            clusters,
            limits: options.limits.clone(),
            trusted_proxies: options.trusted_proxies.clone(),
            access_log: options.log.access_log,
            streams: Streams::new(options.limits.max_streams),
            protobuf_budget: ProtobufBudget::new(options.limits.protobuf_budget),
        }
    }

    pub async fn handle(&self, peer: &Peer, request: Request<Incoming>) -> Reply {
        let client = headers::client_address(peer.address, request.headers(), &self.trusted_proxies);
        let mut record = Record::begin(&request, client, self.access_log);
        let reply = match self.forward(peer, request, &mut record).await {
            Ok(reply) => reply,
            Err(failure) => {
                let mut response = failure.report(&record).into_response();
                // Over HTTP/2 hyper would send the body, which clients take for a protocol error.
                if record.method == Method::HEAD {
                    response.body_mut().clear();
                }
                (response.map(ReplyBody::Whole), ReplyKind::Body)
            }
        };
        record.end(&reply.0);
        reply
    }

    async fn forward(&self, peer: &Peer, request: Request<Incoming>, record: &mut Record) -> Result<Reply, Failure> {
        let (mut head, body) = request.into_parts();
        let body = ClientBody::new(body, head.version);
        headers::check_size(&head, self.limits.max_header_size)?;
        let Target { cluster, host, path, route } = Target::of(&mut head, peer, &self.clusters)?;
        record.routed(cluster.meter, &route);

        let upgrade = tunnel::Upgrade::asked_by(&mut head, &route);
        let token = self.take_token(&mut head.headers);
        let credentials = Credentials::new(peer.certificates.as_ref(), token, record.client);
        let is_public = route.is_public() && upgrade.is_none() && body.is_end_stream();
        let admitted = cluster.authenticators.authenticate(credentials, is_public).await?;
        record.admitted(&admitted);

        headers::clean_request(&mut head.headers, peer.address_header.as_ref());
        let impersonated = impersonate(&cluster, &admitted, &mut head.headers, record).await?;
        let who = match &admitted {
            Admitted::Anonymous { .. } => OnBehalfOf::Nobody,
            Admitted::Forwarded(forwarded) => OnBehalfOf::Bearer(&forwarded.token),
            Admitted::Identified(caller) => OnBehalfOf::Identity(impersonated.as_ref().unwrap_or(&caller.headers)),
        };
        let mut stream = self.streams.open(&cluster, &route, &admitted, upgrade.is_some())?;
        if route.is_watch() {
            // Compression would hide where events end, and a watch may be ended only there.
            head.headers.remove(ACCEPT_ENCODING);
        }
        upgrade.iter().for_each(|upgrade| upgrade.ask(&mut head.headers));

        let (body, pool) = (RequestBody::streaming(body), pool(&route, &admitted, upgrade.is_some()));
        let outbound = Outbound { method: head.method, host, path, headers: head.headers, body, pool };
        let call = Call {
            route: &route,
            identity: admitted.identity(),
            user_agent: record.whole_user_agent(),
            client: record.client,
            meter: cluster.meter,
            protobuf_budget: &self.protobuf_budget,
        };
        let next = Next { repairs: &cluster.repairs, call: &call, upstream: &cluster.upstream, who };
        let mut response = unless_revoked(&mut stream, pin!(next.send(outbound))).await??;
        if let Admitted::Forwarded(token) = &admitted {
            token.observe(response.status());
        }
        headers::prefix_redirect(response.headers_mut(), &cluster.config.path_prefix);

        match (response.status(), response.body()) {
            (StatusCode::SWITCHING_PROTOCOLS, _) => {
                let (response, tunnel) = tunnel::open(upgrade, response, stream)?;
                return Ok((response, ReplyKind::Tunnel(Box::new(tunnel))));
            }
            (StatusCode::UNAUTHORIZED, _) if matches!(who, OnBehalfOf::Identity(_)) && !route.is_relayed() => {
                Box::pin(check_proxy_is_accepted(&cluster, who)).await?;
            }
            (StatusCode::OK, ReplyBody::Relayed(list)) if route.verb() == Verb::List && !list.is_end_stream() => {
                response = response.map(|body| ReplyBody::streamed(BatchedBody::new(body, None, Flush::InBatches)));
            }
            _ => {}
        }
        Ok(match stream {
            Some(stream) => (stream.carry(response), ReplyKind::Stream),
            None => (response, ReplyKind::Body),
        })
    }

    fn take_token(&self, headers: &mut HeaderMap) -> Result<Option<Token>, Refusal> {
        match credentials::take_token(headers).map_err(|error| Reason::Malformed.because(error.to_string()))? {
            Some(token) if token.expose().len() > self.limits.max_token_size => {
                Err(Reason::TokenTooLarge.because(format!("the token has {} bytes", token.expose().len())))
            }
            token => Ok(token),
        }
    }
}

/// Where the proxy impersonates, the caller's own `Impersonate-*` would be authorized against the proxy's rights.
async fn impersonate(
    cluster: &Cluster,
    admitted: &Admitted,
    headers: &mut HeaderMap,
    record: &mut Record,
) -> Result<Option<IdentityHeaders>, Failure> {
    record.impersonating(headers);
    let (IdentityConfig::Impersonate, Admitted::Identified(caller)) = (&cluster.config.identity, admitted) else {
        return Ok(None);
    };
    let bad_request = |error: &dyn std::error::Error| Failure::BadRequest(error.to_string());
    let Some(target) = Identity::take_impersonated(headers).map_err(|error| bad_request(&error))? else {
        return Ok(None);
    };
    let carried = IdentityHeaders::new(&target, Carrier::Impersonation).map_err(|error| bad_request(&error))?;
    Box::pin(cluster.authenticators.may_impersonate(&caller.identity, &target)).await?;
    Ok(Some(carried))
}

/// The caller's credential never leaves the proxy, so a 401 is about ours, unless it comes from an aggregated API or
/// a webhook. Every apiserver serves `/api` itself, which tells the two apart.
async fn check_proxy_is_accepted(cluster: &Cluster, who: OnBehalfOf<'_>) -> Result<(), Failure> {
    match cluster.upstream.send(Outbound::get("/api"), who).await {
        Ok(response) if response.status() != StatusCode::UNAUTHORIZED => Ok(()),
        _ => Err(Failure::ProxyNotAccepted),
    }
}

fn pool(route: &Route, admitted: &Admitted, upgrading: bool) -> Pool {
    match admitted {
        _ if upgrading => Pool::Upgrade,
        // The apiserver closes a connection after an anonymous request or a 401.
        Admitted::Anonymous { .. } => Pool::Dedicated,
        Admitted::Forwarded(forwarded) if !forwarded.was_accepted() => Pool::Dedicated,
        _ if route.is_watch() => Pool::Watch,
        // A stalled log piles up tiny frames, for which h2 would close the connection under everyone.
        _ if route.is_long_running() => Pool::Dedicated,
        _ => Pool::Short,
    }
}
