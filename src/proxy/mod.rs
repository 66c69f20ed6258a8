//! One request, from the client's headers to the reply.

mod audit;
mod copy;
mod directory;
mod exchange;
mod failure;
mod headers;
mod peer;
mod printable;
mod record;
mod redirect;
mod shares;
mod streams;
mod target;
mod tunnel;

use std::future::poll_fn;
use std::net::IpAddr;
use std::sync::Arc;

use bytes::Bytes;
use http::header::{ACCEPT_ENCODING, ORIGIN};
use http::uri::PathAndQuery;
use http::{HeaderMap, Method, Request, Response};
use http_body::Body;
use ipnet::IpNet;

use self::exchange::Exchange;
pub use self::exchange::{Reply, ReplyKind};
use self::failure::Failure;
pub use self::peer::Peer;
use self::printable::Printed;
use self::record::Record;
use self::redirect::Origin;
use self::streams::OpenStream;
use self::target::Target;
pub use self::tunnel::Tunnel;
use self::tunnel::Upgrade;
use crate::access::audit::{AuditLog, Entry};
use crate::api::credentials::{self, Token};
use crate::api::headers::{AUDIT_ID, ForwardedHeaders};
use crate::api::identity::{Carrier, Identity, IdentityHeaders};
use crate::api::route::Route;
use crate::api::status::Status;
use crate::authn::{Admitted, Credentials, Reason, Refusal};
use crate::body::RequestBody;
use crate::clusters::{Cluster, ClusterHandle, Clusters};
use crate::config::{IdentityConfig, Limits, ProcessOptions};
use crate::limits::Consumer;
use crate::upstream::{Outbound, Pool};

pub struct Proxy {
    clusters: Arc<Clusters>,
    limits: Limits,
    trusted_proxies: Vec<IpNet>,
    access_log: bool,
    audit_log: Option<Arc<AuditLog>>,
}

impl Proxy {
    pub fn new(clusters: Arc<Clusters>, options: &ProcessOptions, audit_log: Option<Arc<AuditLog>>) -> Self {
        Self {
            clusters,
            limits: options.limits.clone(),
            trusted_proxies: options.trusted_proxies.clone(),
            access_log: options.log.access_log,
            audit_log,
        }
    }

    /// Whether `peer` is one of `--trusted-proxies`, and so may name its client.
    pub fn trusts(&self, peer: IpAddr) -> bool {
        headers::is_trusted(peer, &self.trusted_proxies)
    }

    /// `consumer` is charged for all that the request holds.
    pub async fn handle(&self, peer: &Peer, request: Request<RequestBody>, consumer: &Arc<Consumer>) -> Reply {
        let client = headers::client_address(peer.address, request.headers(), &self.trusted_proxies);
        if client != peer.address {
            consumer.move_to(&consumer.budget().address(client));
        }
        // Outlives the record, which borrows the cluster's meter.
        let mut selected = None;
        let entry = self.audit_log.as_ref().map(|log| Box::new(Entry::begin(log, &request, client, peer.address)));
        let mut record = Record::begin(&request, client, self.access_log, entry);
        let upload = request.body().early();
        let evicted = poll_fn(|cx| {
            upload.hold(cx);
            consumer.poll_evicted(cx)
        });
        let forwarded = tokio::select! {
            biased;
            forwarded = self.forward(peer, request, consumer, &mut selected, &mut record) => forwarded,
            () = evicted => Err(Failure::Evicted),
        };
        let forwarded = record.may_reply().map_err(Failure::from).and(forwarded);
        let mut reply = forwarded.unwrap_or_else(|failure| (failure.into_response(&mut record), ReplyKind::Body));
        record.end(reply.0.status(), reply.0.headers_mut());
        reply
    }

    /// For a request that the server has no room to [handle](Self::handle).
    pub fn turn_away<B>(&self, peer: &Peer, request: &Request<B>, status: Status) -> Response<Bytes> {
        let Some(log) = &self.audit_log else { return status.into_response() };
        let client = headers::client_address(peer.address, request.headers(), &self.trusted_proxies);
        let mut entry = Entry::begin(log, request, client, peer.address);
        entry.refused(&status);
        entry.end(status.code, true);
        let mut response = status.into_response();
        response.headers_mut().insert(AUDIT_ID, entry.id().clone());
        response
    }

    async fn forward<'a>(
        &self,
        peer: &Peer,
        request: Request<RequestBody>,
        consumer: &Arc<Consumer>,
        selected: &'a mut Option<Arc<ClusterHandle>>,
        record: &mut Record<'a>,
    ) -> Result<Reply, Failure> {
        // On a shared connection, whose turn it is shows only once the caller is known.
        let is_shared = consumer.is_shared();
        if !is_shared && consumer.must_take_turns() {
            Box::pin(consumer.take_turn()).await;
        }
        let (mut head, body) = request.into_parts();
        headers::check_size(&head, self.limits.max_header_size)?;
        if let Some(query) = self.query(&head, peer) {
            return Box::pin(self.answer(query, head, peer, consumer, record)).await;
        }
        let Target { handle, host, is_prefixed, mut path, mut route } = Target::of(&mut head, peer, &self.clusters)?;
        let handle = &*selected.insert(handle);
        record.routed(&handle.accounting.meter, &route);
        let cluster = handle.cluster().await.map_err(Failure::ClusterNotRunning)?;

        let upgrade = Upgrade::asked_by(&mut head, &route);
        let token = self.take_token(&mut head.headers);
        let is_bodiless = upgrade.is_none() && body.is_end_stream();
        let is_open = matches!(token, Ok(None))
            && cluster.authenticators.allows_anonymous(path.path(), is_bodiless && route.is_public());
        let is_preflight = is_bodiless && head.method == Method::OPTIONS && head.headers.contains_key(ORIGIN);
        let (mut admitted, token) = {
            let credentials = Credentials::new(peer.certificates.as_ref(), token, record.client);
            let verdict = match route.is_watch() {
                true => Box::pin(streams::authenticate_watch(&cluster, &credentials, is_open)).await,
                false => cluster.authenticators.authenticate(&credentials, is_open || is_preflight).await,
            };
            match verdict {
                Ok(admitted) => (admitted, credentials.into_token()),
                Err(refusal) => {
                    record.refused_token = credentials.into_token();
                    record.printed = Printed::by(&route, &head.headers);
                    return Err(refusal.into());
                }
            }
        };
        record.admitted(&admitted, &head.headers);
        if let (Some(grants), Admitted::Identified(caller)) = (&cluster.grants, &mut admitted)
            && caller.person.is_some()
        {
            let granted = Box::pin(grants.admit(caller)).await;
            *caller = granted.inspect_err(|_| record.printed = Printed::by(&route, &head.headers))?;
            record.admitted(&admitted, &head.headers);
        }
        let origin = Origin {
            handle,
            host: host.clone(),
            handshake_name: peer.server_name.as_deref(),
            is_prefixed,
            full_path: head.uri.path(),
            // Clusters may share a client CA.
            credential_counts_elsewhere: token.is_some() && !admitted.is_by_upstreams_token()
                || peer.certificates.is_some() && self.clusters.are_several(),
        };
        if matches!(admitted, Admitted::Anonymous { .. }) && !is_open {
            // The apiserver answers a CORS preflight alike at every path, but serves the path to an origin that it
            // does not allow. So a caller without a credential is kept to a public one.
            path = PathAndQuery::from_static("/version");
            route = Route::parse(&head.method, &path).map_err(|error| Failure::BadRequest(error.to_string()))?;
        }

        let account = shares::user(&cluster, &admitted);
        if let Some(user) = &account {
            peer.consumer.share_with(user, peer.address)?;
        }
        consumer.move_to(&account.unwrap_or_else(|| consumer.budget().address(record.client)));
        if is_shared && consumer.must_take_turns() {
            Box::pin(consumer.take_turn()).await;
        }
        let mut stream = OpenStream::open(&cluster, &route, &admitted, upgrade.is_some(), consumer)?;
        let in_flight = shares::admit(consumer, stream.is_some()).await?;

        let mut headers = ForwardedHeaders::from(head.headers);
        cluster.authenticators.drop_trusted_headers(&admitted, &mut headers, route.is_proxied()).await?;
        // For the owner, the audit log should show this machine's address first, and not loopback.
        if !record.is_owners {
            headers::append_forwarded_for(&mut headers, peer.address_header.as_ref());
        }
        let impersonated = impersonate(&cluster, &admitted, &mut headers, record).await?;
        if route.is_watch() {
            // Compression would hide where events end, and a watch may be ended only there.
            headers.remove(ACCEPT_ENCODING);
        }
        upgrade.iter().for_each(|upgrade| upgrade.ask(&mut headers));

        let pool = pool(&route, &admitted, upgrade.is_some());
        let mut outbound = Outbound { method: head.method, host, path, headers, body, pool };
        if self.audit_log.is_some() {
            audit::admit(record, &cluster, &admitted, &mut outbound, stream.as_mut(), consumer).await?;
        }
        let frequent_token = token.filter(|_| outbound.is_plain_read() && admitted.count_read());
        let (user_agent, client, consumer) = (record.user_agent.clone(), record.client, consumer.clone());
        let effect = record.effect.clone();
        let exchange = Exchange {
            cluster,
            route,
            admitted,
            impersonated,
            frequent_token,
            user_agent,
            client,
            consumer,
            stream,
            upgrade,
            in_flight,
            effect,
        };
        let mut reply = match exchange.outlasts_client(pool) {
            Some(grace) => Box::pin(exchange.run_to_its_end(outbound, grace)).await?,
            None => exchange.run(outbound).await?,
        };
        origin.confine(&mut reply.0, &self.clusters).map_err(|error| Failure::BadReply(error.to_string()))?;
        Ok(reply)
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
    record: &mut Record<'_>,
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
