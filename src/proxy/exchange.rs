//! The second half of a request: once it is let in, through the repairs to the upstream, and back.

use std::net::IpAddr;
use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use http::header::CACHE_CONTROL;
use http::{HeaderValue, Method, Response, StatusCode};
use tokio::sync::oneshot;
use tokio::time::{sleep, timeout};
use tracing::warn;

use super::failure::Failure;
use super::shares;
use super::streams::{OpenStream, unless_ended};
use super::tunnel::{self, Tunnel, Upgrade};
use crate::api::credentials::Token;
use crate::api::identity::IdentityHeaders;
use crate::api::route::{Route, Verb};
use crate::authn::Admitted;
use crate::body::ReplyBody;
use crate::clusters::Cluster;
use crate::compat::{Call, Effect, Next};
use crate::limits::{Charge, Consumer};
use crate::upstream::{HANDSHAKE_TIMEOUT, OnBehalfOf, Outbound, Pool};

/// How long, and how much of its reply, a request goes on for after its client has left.
const ABANDONED_FOR: Duration = Duration::from_secs(2);
const ABANDONED_REPLY: usize = 16 * 1024;
/// The same for a request of several writes. An apiserver gives up on one by then.
const ABANDONED_WRITES_FOR: Duration = Duration::from_secs(60);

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

pub struct Exchange {
    pub cluster: Arc<Cluster>,
    pub route: Route,
    pub admitted: Admitted,
    pub impersonated: Option<IdentityHeaders>,
    /// The caller's own, if the upstream takes it for the same identity at less cost.
    pub frequent_token: Option<Token>,
    pub user_agent: Option<HeaderValue>,
    pub client: IpAddr,
    pub consumer: Arc<Consumer>,
    pub stream: Option<OpenStream>,
    pub upgrade: Option<Upgrade>,
    pub in_flight: Charge,
    pub effect: Option<Arc<Effect>>,
}

impl Exchange {
    pub async fn run(mut self, request: Outbound) -> Result<Reply, Failure> {
        let (cluster, route, admitted, consumer) = (&self.cluster, &self.route, &self.admitted, &self.consumer);
        let who = match admitted {
            Admitted::Anonymous { .. } => OnBehalfOf::Nobody,
            Admitted::Owner => OnBehalfOf::Owner,
            Admitted::Forwarded(forwarded) => OnBehalfOf::Bearer(&forwarded.token),
            Admitted::Identified(caller) => match &self.frequent_token {
                Some(token) => OnBehalfOf::FrequentToken(token, &caller.headers),
                None => OnBehalfOf::Identity(self.impersonated.as_ref().unwrap_or(&caller.headers)),
            },
        };
        let user_agent = text_of(self.user_agent.as_ref());
        // An apiserver answers a CORS preflight before it looks at the credential.
        let tests_token = request.method != Method::OPTIONS;
        let call = Call {
            route,
            identity: admitted.identity(),
            token: if let OnBehalfOf::Bearer(token) = who { Some(token) } else { None },
            has_stale_token: admitted.has_stale_token(),
            usage: &cluster.accounting.usage,
            user_agent,
            client: self.client,
            meter: &cluster.meter,
            consumer,
            claimed_account: shares::claimed(cluster, admitted).filter(|_| tests_token),
        };
        let effect = self.effect.as_deref();
        let next = Next { repairs: &cluster.repairs, call: &call, upstream: &cluster.upstream, who, effect };
        let mut response = {
            let sending = pin!(next.send(request));
            if route.is_watch() {
                let account = consumer.account();
                unless_ended(&mut self.stream, Box::pin(account.start_watch(HANDSHAKE_TIMEOUT, sending)).as_mut()).await
            } else {
                unless_ended(&mut self.stream, sending).await
            }
        }??;
        drop(self.in_flight);

        if let (Admitted::Forwarded(token), true) = (admitted, tests_token) {
            token.observe(response.status());
        }
        if matches!(admitted, Admitted::Owner) {
            // kubectl and Helm would keep replies on disk under a port that no later run has.
            response.headers_mut().insert(CACHE_CONTROL, HeaderValue::from_static("no-store"));
        }
        match (response.status(), response.body()) {
            (StatusCode::SWITCHING_PROTOCOLS, _) => {
                let (response, tunnel) = tunnel::open(self.upgrade, response, self.stream, consumer)?;
                return Ok((response, ReplyKind::Tunnel(Box::new(tunnel))));
            }
            (StatusCode::UNAUTHORIZED, _) if matches!(admitted, Admitted::Identified(_)) && !route.is_relayed() => {
                Box::pin(check_proxy_is_accepted(cluster, who)).await?;
            }
            (StatusCode::UNAUTHORIZED, _) if matches!(admitted, Admitted::Owner) && !route.is_relayed() => {
                warn!("the API server does not accept the kubeconfig's credential. Fix: log in again, or renew it");
            }
            (StatusCode::BAD_GATEWAY | StatusCode::SERVICE_UNAVAILABLE, _) if !route.is_relayed() => {
                cluster.upstream.note_refusal();
            }
            (StatusCode::OK, list) if route.verb() == Verb::List && list.is_arriving() => {
                response = response.map(|body| body.batched(consumer));
            }
            _ => {}
        }
        Ok(match self.stream {
            Some(stream) => (stream.carry(response), ReplyKind::Stream),
            None => (response, ReplyKind::Body),
        })
    }

    /// How long the request goes on after its client has left. Cancelling would leave half of several writes, or close
    /// an HTTP/1.1 connection, so that a flood of such requests would open many.
    pub fn outlasts_client(&self, pool: Pool) -> Option<Duration> {
        let (policy, user_agent) = (&self.cluster.config.removed_apis, text_of(self.user_agent.as_ref()));
        if policy.gives_token_secret(&self.route, user_agent, self.admitted.identity()) {
            return Some(ABANDONED_WRITES_FOR);
        }
        (pool == Pool::Dedicated && self.stream.is_none()).then_some(ABANDONED_FOR)
    }

    /// The request keeps its place in every limit for the `grace` that it has after its client has left.
    pub async fn run_to_its_end(self, request: Outbound, grace: Duration) -> Result<Reply, Failure> {
        let (mut sender, receiver) = oneshot::channel();
        tokio::spawn(async move {
            let abandoned = async {
                sender.closed().await;
                sleep(grace).await;
            };
            let reply = tokio::select! {
                reply = self.run(request) => reply,
                () = abandoned => return,
            };
            if let Err(Ok((unwanted, _))) = sender.send(reply) {
                let _ = timeout(ABANDONED_FOR, unwanted.into_body().gather(ABANDONED_REPLY)).await;
            }
        });
        receiver.await.map_err(|_| Failure::BadReply("the request was cancelled".into()))?
    }
}

fn text_of(user_agent: Option<&HeaderValue>) -> &str {
    user_agent.and_then(|agent| str::from_utf8(agent.as_bytes()).ok()).unwrap_or_default()
}

/// The request went under the proxy's credential, so a 401 is about that, unless it comes from an aggregated API or
/// a webhook. Every apiserver serves `/api` itself, which tells the two apart.
async fn check_proxy_is_accepted(cluster: &Cluster, who: OnBehalfOf<'_>) -> Result<(), Failure> {
    match cluster.upstream.send(Outbound::get("/api"), who).await {
        Ok(response) if response.status() != StatusCode::UNAUTHORIZED => Ok(()),
        _ => {
            cluster.upstream.note_refusal();
            Err(Failure::ProxyNotAccepted)
        }
    }
}
