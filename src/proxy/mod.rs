//! One request, from the client's headers to the reply.

mod body;
mod failure;
mod headers;
mod links;
mod pod_priority;
mod protobuf_budget;
mod pump;
mod record;
mod removed_apis;
mod streams;
mod target;
mod tunnel;

use std::net::IpAddr;
use std::pin::pin;
use std::sync::Arc;

use http::{HeaderMap, HeaderValue, Method, Request, Response, StatusCode};
use hyper::body::{Body, Incoming};
use ipnet::IpNet;

pub use self::body::{BodyError, ReplyBody};
use self::failure::Failure;
use self::links::Linking;
use self::protobuf_budget::ProtobufBudget;
use self::pump::{Pace, Pump};
use self::record::Record;
use self::removed_apis::RemovedApis;
use self::streams::{Streams, unless_revoked};
use self::target::Target;
pub use self::tunnel::Tunnel;
use crate::authn::{Admitted, PeerCertificates, Presented, Reason, Refusal};
use crate::cluster::Cluster;
use crate::config::{IdentityConfig, Limits, ProcessOptions};
use crate::credentials::{self, Token};
use crate::fleet::Fleet;
use crate::identity::{Carrier, Identity, IdentityHeaders};
use crate::route::{Route, Verb};
use crate::upstream::{ClientBody, Lane, OnBehalfOf, Outbound, RequestBody};

pub struct Proxy {
    fleet: Arc<Fleet>,
    limits: Limits,
    trusted_proxies: Vec<IpNet>,
    access_log: bool,
    streams: Streams,
    protobuf_budget: ProtobufBudget,
    removed_apis: RemovedApis,
}

/// The other end of a client connection.
pub struct Peer {
    address: IpAddr,
    address_header: Option<HeaderValue>,
    server_name: Option<String>,
    certificates: Option<PeerCertificates>,
}

pub type Reply = (Response<ReplyBody>, Sequel);

/// What follows a response's headers.
pub enum Sequel {
    /// A body that ends by itself.
    Body,
    /// A body that may be quiet for any time.
    Stream,
    /// What the connection becomes after a 101.
    Tunnel(Box<Tunnel>),
}

impl Peer {
    pub fn new(address: IpAddr, tls: &rustls::ServerConnection) -> Self {
        Self {
            address,
            address_header: address.to_string().try_into().ok(),
            server_name: tls.server_name().map(String::from),
            certificates: tls.peer_certificates().map(|chain| PeerCertificates::new(chain.into())),
        }
    }
}

impl Proxy {
    pub fn new(fleet: Arc<Fleet>, options: &ProcessOptions) -> Self {
        Self {
            fleet,
            limits: options.limits.clone(),
            trusted_proxies: options.trusted_proxies.clone(),
            access_log: options.log.access_log,
            streams: Streams::new(options.limits.max_streams),
            protobuf_budget: ProtobufBudget::new(options.limits.protobuf_budget),
            removed_apis: RemovedApis::new(),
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
                (response.map(ReplyBody::Whole), Sequel::Body)
            }
        };
        record.end(&reply.0);
        reply
    }

    async fn forward(&self, peer: &Peer, request: Request<Incoming>, record: &mut Record) -> Result<Reply, Failure> {
        let (mut head, body) = request.into_parts();
        let body = ClientBody::new(body, head.version);
        headers::check_size(&head, self.limits.max_header_size)?;
        let Target { cluster, host, path, route } = Target::of(&mut head, peer, &self.fleet)?;
        record.routed(cluster.meter, &route);

        let upgrade = tunnel::Upgrade::asked_by(&mut head, &route);
        let presented = Presented {
            certificates: peer.certificates.as_ref(),
            token: self.take_token(&mut head.headers),
            client: record.client,
            wants_public_path: route.is_public() && upgrade.is_none() && body.is_end_stream(),
        };
        let admitted = cluster.authenticator.authenticate(presented).await?;
        record.admitted(&admitted);

        headers::clean_request(&mut head.headers, peer.address_header.as_ref());
        let impersonated = impersonate(&cluster, &admitted, &mut head.headers, record).await?;
        let who = match &admitted {
            Admitted::Anonymous { .. } => OnBehalfOf::Nobody,
            Admitted::Unjudged(unjudged) => OnBehalfOf::Bearer(&unjudged.token),
            Admitted::Identified(caller) => OnBehalfOf::Identity(impersonated.as_ref().unwrap_or(&caller.headers)),
        };
        let mut stream = self.streams.open(&cluster, &route, &admitted, upgrade.is_some())?;
        let linking = Linking::plan(&cluster, &route, &admitted, &mut head);
        upgrade.iter().for_each(|upgrade| upgrade.ask(&mut head.headers));

        let lane = lane(&route, &admitted, upgrade.is_some());
        let outbound = |body| Outbound { method: head.method, host, path, headers: head.headers, body, lane };
        let mut response = if cluster.config.repair_pod_priority && route.is_pod_create() {
            Box::pin(pod_priority::create(&cluster, outbound, body, who, &route)).await?
        } else {
            let outbound = outbound(RequestBody::streaming(Default::default(), body));
            unless_revoked(&mut stream, pin!(cluster.upstream.send(outbound, who))).await??.map(ReplyBody::Relayed)
        };
        cluster.authenticator.observe(&admitted, response.status());
        headers::clean_response(response.headers_mut(), &cluster.config.path_prefix);

        match response.status() {
            StatusCode::SWITCHING_PROTOCOLS => return tunnel::open(upgrade, response, stream, linking),
            StatusCode::UNAUTHORIZED if matches!(who, OnBehalfOf::Identity(_)) && !route.is_relayed() => {
                Box::pin(check_proxy_is_accepted(&cluster, who)).await?;
            }
            StatusCode::NOT_FOUND => response = self.removed_apis.notice(response, &route, &admitted, record).await?,
            status if status.is_success() => match linking {
                Some(linking) => response = linking.apply(response, &self.protobuf_budget).await?,
                None if route.verb() == Verb::List && !response.body().is_end_stream() => {
                    response = response.map(|body| ReplyBody::streamed(Pump::new(body, None, Pace::InBatches)));
                }
                None => {}
            },
            _ => {}
        }
        Ok(match stream {
            Some(stream) => (stream.carry(response), Sequel::Stream),
            None => (response, Sequel::Body),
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
    Box::pin(cluster.authenticator.may_impersonate(&caller.identity, &target)).await?;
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

fn lane(route: &Route, admitted: &Admitted, upgrading: bool) -> Lane {
    match admitted {
        _ if upgrading => Lane::Upgrade,
        // The apiserver closes a connection after an anonymous request or a 401.
        Admitted::Anonymous { .. } => Lane::Alone,
        Admitted::Unjudged(unjudged) if !unjudged.is_proven() => Lane::Alone,
        _ if route.is_watch() => Lane::Watch,
        // A stalled log piles up tiny frames, for which h2 would close the connection under everyone.
        _ if route.is_long_running() => Lane::Alone,
        _ => Lane::Short,
    }
}
