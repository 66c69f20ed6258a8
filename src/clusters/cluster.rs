//! All that belongs to one upstream cluster: its connections, keys, caches and repairs.

use std::sync::Arc;

use tokio::time::Instant;
use tokio_util::sync::CancellationToken;
use tracing::info;

use super::accounting::Accounting;
use super::read_upstream::ReadUpstream;
use super::source::discovery::HostClient;
use crate::access::Grants;
use crate::api::identity::Carrier;
use crate::apiserver::Apiserver;
use crate::authn::{Admission, Admitted, Authenticators, Revocation};
use crate::compat::{self, Repair};
use crate::config::{ClusterConfig, HostConfig, IdentityConfig};
use crate::error::SetupError;
use crate::limits::memory::Memory;
use crate::telemetry::Meter;
use crate::upstream::{Role, Upstream};

pub struct Cluster {
    pub config: ClusterConfig,
    pub upstream: Arc<Upstream>,
    pub authenticators: Authenticators,
    /// Only where the host's RBAC decides which people enter.
    pub grants: Option<Box<Grants>>,
    pub repairs: Vec<Box<dyn Repair>>,
    pub accounting: Accounting,
    pub meter: Meter,
    /// Ends the cluster's watches, at shutdown or when its source replaces it.
    pub retired: CancellationToken,
    pub started: Instant,
}

impl Cluster {
    /// Reads every file, and needs no apiserver to be up.
    pub fn start(
        config: ClusterConfig,
        admission: &Admission,
        accounting: Accounting,
        retired: CancellationToken,
        host: Option<&HostClient>,
    ) -> Result<Self, SetupError> {
        Self::load(config.clone(), admission, accounting, retired, host).map_err(|error| config.reword(error))
    }

    /// Resolves when the caller of an open stream loses the right to it. None if the proxy would not learn of that.
    pub fn revocation(&self, admitted: &Admitted) -> Option<Revocation> {
        let Admitted::Identified(caller) = admitted else { return None };
        self.accounting
            .people
            .revocation(caller, self.grants.as_deref())
            .or_else(|| self.authenticators.revocation(caller))
    }

    fn load(
        config: ClusterConfig,
        admission: &Admission,
        accounting: Accounting,
        retired: CancellationToken,
        discovered_at: Option<&HostClient>,
    ) -> Result<Self, SetupError> {
        let meter = accounting.meter.clone();
        let (carrier, identity) = match &config.identity {
            IdentityConfig::FrontProxy(_) => (Some(Carrier::FrontProxy), "front-proxy"),
            IdentityConfig::Impersonate => (Some(Carrier::Impersonation), "impersonate"),
            IdentityConfig::Passthrough => (None, "passthrough"),
            IdentityConfig::Owner(_) => (None, "owner"),
        };
        let upstream = Upstream::start(&config.upstream, Role::from(&config.identity), meter.clone())?;
        let settings = &config.authentication;
        let shared_host = discovered_at.and_then(|host| host.reviewer.clone());
        let connect =
            |host: &HostConfig| shared_host.map_or_else(|| Upstream::start(&host.api, Role::Client, meter.clone()), Ok);
        let host = settings.host.as_ref().map(connect).transpose()?;
        let caches = accounting.caches.clone();
        let authenticators = match (carrier, &config.identity) {
            (Some(carrier), _) => {
                Authenticators::validating(settings, admission, carrier, upstream.clone(), host, caches, meter.clone())?
            }
            (None, IdentityConfig::Owner(secret)) => Authenticators::owner(&secret.text, settings, meter.clone()),
            (None, _) => Authenticators::passthrough(settings, caches, meter.clone()),
        };
        let grants = match (discovered_at.and_then(|host| host.authorizer.clone()), &config.vcluster, carrier) {
            (Some(authorizer), Some(vcluster), Some(carrier)) => {
                let api = Apiserver::new("upstream", upstream.clone(), settings.review_timeout);
                let api = Apiserver { meter: meter.clone(), memory: Memory::new(accounting.caches.clone()), ..api };
                Some(Box::new(Grants::new(authorizer, vcluster.clone(), api, carrier)))
            }
            _ => None,
        };
        info!(cluster = meter.cluster(), upstream = %upstream.url(), identity, "forwarding");
        let mut repairs = compat::repairs(&config, meter.clone())?;
        if let Some(read_upstream) = &config.read_upstream {
            repairs.push(Box::new(ReadUpstream::start(read_upstream, Role::from(&config.identity), meter.clone())?));
        }
        Ok(Self {
            repairs,
            config,
            upstream,
            authenticators,
            grants,
            accounting,
            meter,
            retired,
            started: Instant::now(),
        })
    }
}
