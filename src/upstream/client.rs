//! Sends requests to one apiserver, under the credential that fits the caller.

use std::sync::Arc;

use http::header::{AUTHORIZATION, CONNECTION, UPGRADE};
use http::{Response, Uri};
use rustls::pki_types::CertificateDer;

use super::error::UpstreamError;
use super::kubeconfig;
use super::outbound::{OnBehalfOf, Outbound};
use super::reply_body::ReplyBody;
use super::transport::{Role, Transport};
use crate::api::headers::drop_hop_by_hop;
use crate::config::UpstreamConfig;
use crate::error::SetupError;
use crate::files::reload::Live;
use crate::limits::Holder;
use crate::telemetry::Meter;

pub struct Upstream {
    pub(super) transport: Live<Transport>,
}

impl Upstream {
    pub fn start(config: &UpstreamConfig, role: Role, meter: Meter) -> Result<Arc<Self>, SetupError> {
        let config = config.clone();
        let what = if matches!(role, Role::Reviewer) { "host credentials" } else { "upstream credentials" };
        let mut first_url = None;
        let transport = Live::start(what, meter, move |sources| {
            let access = kubeconfig::load(sources, &config, !matches!(role, Role::Passthrough))?;
            // After `kubectl config use-context`, one cluster's callers would be let into another.
            if *first_url.get_or_insert_with(|| access.kube.cluster_url.clone()) != access.kube.cluster_url {
                let error = SetupError::new("now names another server", "restart the proxy if it is to front that one");
                return Err(error.within(access.origin));
            }
            Transport::load(sources, &access, &config, &role, meter)
        })?;
        Ok(Arc::new(Self { transport }))
    }

    pub fn url(&self) -> Uri {
        self.transport.get().url.clone()
    }

    /// Whether the latest attempt to connect has failed.
    pub fn is_unreachable(&self) -> bool {
        self.transport.get().is_unreachable()
    }

    pub async fn send(&self, request: Outbound, who: OnBehalfOf<'_>) -> Result<Response<ReplyBody>, UpstreamError> {
        self.forward(request, who, None).await
    }

    /// `holder` is charged for the connection and for what is unread of the reply.
    pub async fn forward(
        &self,
        mut request: Outbound,
        who: OnBehalfOf<'_>,
        holder: Option<&Arc<Holder>>,
    ) -> Result<Response<ReplyBody>, UpstreamError> {
        let transport = self.transport.share();
        let channel = match who {
            OnBehalfOf::Nobody => &transport.bare,
            OnBehalfOf::Bearer(token) => {
                request.headers.insert(AUTHORIZATION, token.authorization());
                &transport.bare
            }
            OnBehalfOf::Identity(identity) => {
                // Under the proxy's own credential these would be authorized against the proxy's rights.
                if transport.front_proxy.is_none() {
                    request.headers.drop_impersonation();
                }
                identity.write(&mut request.headers);
                match &transport.front_proxy {
                    Some(channel) => channel,
                    None => transport.authorize(&mut request.headers).await?,
                }
            }
        };
        let mut response = channel.send(request, holder).await?;
        // A 101 needs its `Upgrade`, which means nothing without `Connection`.
        let headers = response.headers_mut();
        let upgrade = headers.contains_key(CONNECTION).then(|| headers.remove(UPGRADE)).flatten();
        drop_hop_by_hop(headers, |_| false);
        headers.extend(upgrade.map(|protocol| (UPGRADE, protocol)));
        Ok(response.map(ReplyBody::Relayed))
    }

    /// The chain that the server presents in a new handshake. Empty if there is none, or it is not trusted.
    pub async fn server_certificates(&self) -> Vec<CertificateDer<'static>> {
        self.transport.share().bare.dialer.server_certificates().await
    }
}
