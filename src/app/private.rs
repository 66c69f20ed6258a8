//! The proxy of `vestibule run`: one cluster on loopback, for whoever has a secret that is made here.

use std::net::{Ipv4Addr, SocketAddr};
use std::sync::Arc;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use serde_json::Value;

use crate::api::credentials::BASE64_URL;
use crate::clusters::{Cluster, Clusters};
use crate::compat::usage::Usage;
use crate::config::{Authority, ClusterConfig, IdentityConfig, Inline, PairSource, ProcessOptions, ServingConfig};
use crate::error::SetupError;
use crate::limits::Budget;
use crate::server::{self, Server, Shutdown, Workers};
use crate::tls::issue;

/// Serves until the process ends. Its keys and its secret are in memory alone.
pub struct PrivateProxy {
    pub address: SocketAddr,
    /// Leads through the proxy, and holds the secret.
    pub kubeconfig: Value,
    cluster: Arc<Cluster>,
}

impl PrivateProxy {
    /// Runs the kubeconfig's credential plugin, and makes no call to the cluster.
    pub async fn start(config: ClusterConfig) -> Result<Self, SetupError> {
        let inline = |origin, text: &str| Inline { origin, text: text.into() };
        let (secret, authority) = (new_secret()?, issue::authority()?);
        let config = ClusterConfig { identity: IdentityConfig::Owner(inline("the secret", &secret)), ..config };
        let pair = PairSource::inline(inline("the CA", &authority.certificate), inline("the CA's key", &authority.key));
        let names = vec![Ipv4Addr::LOCALHOST.to_string()];
        let serving = ServingConfig::Issued { authority: Authority::Given(pair), names };

        let (options, shutdown) = (ProcessOptions::default(), Shutdown::default());
        let budget = Budget::new(&options.limits);
        tokio::spawn(budget.clone().follow_heap());
        let clusters = Arc::new(Clusters::only(config, &serving, budget.clone(), shutdown.draining.clone())?);
        let handle = clusters.all().pop().ok_or_else(|| cannot_start("it has no cluster"))?;
        let cluster = handle.cluster().await.map_err(|status| cannot_start(status.reason))?;

        let listener = server::listen("loopback", (Ipv4Addr::LOCALHOST, 0).into());
        let listener = listener.map_err(|error| cannot_start(error.problem))?;
        let address = listener.local_addr().map_err(cannot_start)?;
        let (server, workers) =
            (Server::new(clusters, &options, budget, shutdown, None), Workers::start(options.workers)?);
        tokio::spawn(async move { server.run(listener, &workers).await });

        let (url, authority_data) = (format!("https://{address}"), STANDARD.encode(&authority.certificate));
        Ok(Self { address, kubeconfig: cluster.upstream.context().kubeconfig(&url, &authority_data, &secret), cluster })
    }

    pub fn context_name(&self) -> String {
        self.cluster.upstream.context().name
    }

    /// The repairs that have been used so far.
    pub fn usage(&self) -> &Usage {
        &self.cluster.accounting.usage
    }
}

fn new_secret() -> Result<String, SetupError> {
    let mut bytes = [0; 32];
    aws_lc_rs::rand::fill(&mut bytes).map_err(|_| cannot_start("the system gives no random bytes"))?;
    Ok(BASE64_URL.encode(bytes))
}

fn cannot_start(cause: impl std::fmt::Display) -> SetupError {
    SetupError::new(format!("the proxy can't start: {cause}"), "check the sandbox, and the limit on open files")
}
