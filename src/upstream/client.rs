//! Sends requests to one apiserver, under the credential that fits the caller.

use std::sync::Arc;
use std::time::{Duration, Instant};

use arc_swap::ArcSwapOption;
use http::header::{AUTHORIZATION, CONNECTION, UPGRADE};
use http::{Response, StatusCode, Uri};
use rustls::pki_types::CertificateDer;
use tokio::sync::Notify;

use super::endpoint::{Endpoint, Role};
use super::error::UpstreamError;
use super::incoming_body::IncomingBody;
use super::outbound::{OnBehalfOf, Outbound};
use crate::api::headers::drop_hop_by_hop;
use crate::body::ReplyBody;
use crate::config::UpstreamConfig;
use crate::error::SetupError;
use crate::files::reload::Live;
use crate::kubeconfig::{self, ChosenContext};
use crate::limits::Consumer;
use crate::telemetry::Meter;

/// An apiserver closes the connection after each 401.
const PAUSE_AFTER_REFUSED_TOKEN: Duration = Duration::from_secs(60);

pub struct Upstream {
    unreachable: Arc<Notify>,
    refused: Notify,
    /// When the upstream last refused a [`OnBehalfOf::FrequentToken`].
    token_refused: ArcSwapOption<Instant>,
    pub(super) endpoint: Live<Endpoint>,
}

impl Upstream {
    pub fn start(config: &UpstreamConfig, role: Role, meter: Meter) -> Result<Arc<Self>, SetupError> {
        let mut config = config.clone();
        let what = if matches!(role, Role::Client) { "host credentials" } else { "upstream credentials" };
        let mut first_url = None;
        let unreachable = Arc::<Notify>::default();
        let notify = unreachable.clone();
        let endpoint = Live::start(what, meter.clone(), move |sources| {
            let access = if matches!(role, Role::Owner) {
                let access = kubeconfig::load_for_owner(sources, &config)?;
                // `kubectl config use-context` in another terminal must not change whom a running command acts as.
                config.context = Some(access.context.name.clone());
                access
            } else {
                kubeconfig::load(sources, &config, !matches!(role, Role::Passthrough))?
            };
            // After `kubectl config use-context`, one cluster's callers would be let into another.
            if *first_url.get_or_insert_with(|| access.kube.cluster_url.clone()) != access.kube.cluster_url {
                let error = SetupError::new("now names another server", "restart the proxy if it is to front that one");
                return Err(error.within(access.origin));
            }
            Endpoint::load(sources, &access, &config, &role, &meter, &notify)
        })?;
        Ok(Arc::new(Self { endpoint, unreachable, refused: Notify::new(), token_refused: None.into() }))
    }

    pub fn url(&self) -> Uri {
        self.endpoint.get().url.clone()
    }

    pub fn context(&self) -> ChosenContext {
        self.endpoint.get().context.clone()
    }

    /// Returns once a request has found no connection since this last returned. Only one task may wait here.
    pub async fn unreachable(&self) {
        self.unreachable.notified().await;
    }

    /// Notes an answer that may mean that the upstream serves nobody: it has refused the proxy, or is itself a proxy
    /// that has lost its own upstream.
    pub fn note_refusal(&self) {
        self.refused.notify_one();
    }

    /// Returns once a refusal has been noted since this last returned. Only one task may wait here.
    pub async fn refused(&self) {
        self.refused.notified().await;
    }

    pub async fn send(&self, request: Outbound, who: OnBehalfOf<'_>) -> Result<Response<ReplyBody>, UpstreamError> {
        self.forward(request, who, None).await
    }

    /// `consumer` is charged for the connection and for what is unread of the reply.
    pub async fn forward(
        &self,
        mut request: Outbound,
        who: OnBehalfOf<'_>,
        consumer: Option<&Arc<Consumer>>,
    ) -> Result<Response<ReplyBody>, UpstreamError> {
        let endpoint = self.endpoint.share();
        if let OnBehalfOf::FrequentToken(token, _) = who
            && request.is_plain_read()
            && self.takes_tokens()
        {
            request.headers.insert(AUTHORIZATION, token.authorization());
            let response = endpoint.no_certificate.send(&mut request, None, consumer).await?;
            if response.status() != StatusCode::UNAUTHORIZED {
                return Ok(into_reply(response, consumer));
            }
            // The proxy's own verdict stands, as it would have without this attempt.
            self.token_refused.store(Some(Instant::now().into()));
            request.headers.remove(AUTHORIZATION);
        }
        let (connections, identity) = match (who, &endpoint.front_proxy) {
            (OnBehalfOf::Owner, _) if endpoint.is_owners => (endpoint.authorize(&mut request.headers).await?, None),
            (OnBehalfOf::Nobody | OnBehalfOf::Owner, _) => (&endpoint.no_certificate, None),
            (OnBehalfOf::Bearer(token), _) => {
                request.headers.insert(AUTHORIZATION, token.authorization());
                (&endpoint.no_certificate, None)
            }
            (OnBehalfOf::Identity(identity) | OnBehalfOf::FrequentToken(_, identity), Some(connections)) => {
                (connections, Some(identity))
            }
            (OnBehalfOf::Identity(identity) | OnBehalfOf::FrequentToken(_, identity), None) => {
                // Under the proxy's own credential these would be authorized against the proxy's rights.
                request.headers.drop_impersonation();
                (endpoint.authorize(&mut request.headers).await?, Some(identity))
            }
        };
        let response = connections.send(&mut request, identity, consumer).await?;
        if let (OnBehalfOf::Owner, StatusCode::UNAUTHORIZED) = (who, response.status())
            && let Some(refused) = request.headers.get(AUTHORIZATION)
        {
            endpoint.credential.forget(refused);
        }
        Ok(into_reply(response, consumer))
    }

    fn takes_tokens(&self) -> bool {
        self.token_refused.load().as_ref().is_none_or(|when| when.elapsed() > PAUSE_AFTER_REFUSED_TOKEN)
    }

    /// The chain that the server presents in a new handshake. Empty if there is none, or it is not trusted.
    pub async fn server_certificates(&self) -> Vec<CertificateDer<'static>> {
        self.endpoint.share().no_certificate.dialer.server_certificates().await
    }
}

fn into_reply(mut response: Response<IncomingBody>, consumer: Option<&Arc<Consumer>>) -> Response<ReplyBody> {
    // A 101 needs its `Upgrade`, which means nothing without `Connection`.
    let headers = response.headers_mut();
    let upgrade = headers.contains_key(CONNECTION).then(|| headers.remove(UPGRADE)).flatten();
    drop_hop_by_hop(headers, |_| false);
    headers.extend(upgrade.map(|protocol| (UPGRADE, protocol)));
    response.map(|body| ReplyBody::arriving(body, consumer))
}
