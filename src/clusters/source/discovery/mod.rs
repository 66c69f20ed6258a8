//! Finds the vclusters on a host: watches say what has changed, and the inventory whose Secrets to read for it.

mod authorities;
mod host;
mod inventory;
mod object;
mod secrets;
mod service;
mod service_watch;
mod watch;

use std::collections::BTreeSet;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::Duration;

use futures_util::stream::{self, FuturesUnordered};
use futures_util::{FutureExt, Stream, StreamExt, TryStreamExt};
use tokio::sync::mpsc;
use tokio::task::JoinSet;
use tokio::time::{MissedTickBehavior, interval, sleep};
use tracing::{info, warn};

pub use self::host::HostClient;
use self::host::explain;
use self::inventory::Inventory;
pub use self::secrets::access;
use self::watch::{Scope, Watcher};
use super::desired::DesiredClusters;
use crate::access::HostAuthorizer;
use crate::apiserver::ApiError;
use crate::config::vcluster::{Obstacle, VclusterId, VclusterService};
use crate::config::{
    ClusterConfig, ClusterOptions, DiscoveryOptions, KubeSource, Template, UpstreamConfig, VclusterKeys,
};
use crate::error::SetupError;
use crate::kubeconfig;
use crate::telemetry::log::is_within_rate;
use crate::telemetry::{Meter, metrics};

const READS_AT_ONCE: usize = 8;
/// However often a tenant changes its objects, they are read no more often than this.
const REST: Duration = Duration::from_secs(1);
const REST_AFTER_REFUSAL: Duration = Duration::from_secs(10);
/// Changes within this time reach the reconciler together.
const BATCH: Duration = Duration::from_millis(100);

type Read = Result<Result<VclusterKeys, Obstacle>, ApiError>;

pub struct Discovery {
    pub host: HostClient,
    pub template: Template,
    pub scopes: Vec<Scope>,
    selector: Option<String>,
    most: usize,
}

impl Discovery {
    pub fn new(options: &DiscoveryOptions, flags: &ClusterOptions) -> Result<Self, SetupError> {
        let template = Template::new(options, flags)?;
        if template.host.source == KubeSource::Default && kubeconfig::files(&KubeSource::Default).is_empty() {
            return Err(SetupError::new(
                "discovery has no host: KUBECONFIG is not set, ~/.kube/config does not exist, and this is no pod",
                "name the host's kubeconfig with --discovery-kubeconfig",
            ));
        }
        let namespaces: BTreeSet<_> = options.discovery_namespaces.iter().cloned().collect();
        let scopes: Vec<Scope> = namespaces.into_iter().map(|namespace| &*namespace.leak()).collect();
        let mut host = HostClient::connect(&template.host, template.reviewer())?;
        if options.host_authorization {
            let reviewer = host.reviewer.as_ref().filter(|_| template.authentication().accepted.host);
            if reviewer.is_some_and(|reviewer| reviewer.endpoint() != host.api.client.endpoint()) {
                return Err(SetupError::new(
                    "--host-authorization would give the users of another API server the rights of their namesakes on the host",
                    "drop --host-kubeconfig and --host-in-cluster, or name the server that discovery uses, by the same URL",
                ));
            }
            host.authorizer = Some(HostAuthorizer::new(host.api.clone(), template.authentication()).into());
        }
        Ok(Self {
            host,
            template,
            scopes: if scopes.is_empty() { vec![""] } else { scopes },
            selector: options.discovery_selector.clone(),
            most: options.discovery_max_clusters.get() as usize,
        })
    }

    /// The host's URL, and what has chosen it.
    pub fn describe_host(&self) -> String {
        let (client, files) = (&self.host.api.client, kubeconfig::files(&self.template.host.source));
        if files.is_empty() {
            return format!("{} (the pod's own cluster)", client.url());
        }
        let files: Vec<_> = files.iter().map(|file| file.display().to_string()).collect();
        format!("{} (context {} of {})", client.url(), client.context().name, files.join(", "))
    }

    /// The vclusters as they are now, for a command. With `only`, that one if discovery would find it.
    pub async fn snapshot(&self, only: Option<&VclusterId>) -> Result<Vec<ClusterConfig>, SetupError> {
        let watcher = |scope| Watcher::new(&self.host, scope, self.selector.as_deref());
        let watchers: Vec<_> = match only {
            None => self.scopes.iter().copied().map(watcher).collect(),
            Some(id) if self.scopes.iter().any(|scope| ["", &id.namespace].contains(scope)) => {
                vec![watcher(id.namespace.clone().leak()).only(&id.name)]
            }
            Some(_) => Vec::new(),
        };
        let mut services = Vec::new();
        for watcher in watchers {
            services.extend(watcher.list().await.map_err(explain)?);
        }
        let config = async |service| Ok(self.template.cluster(&service, self.read(&service).await.map_err(explain)?));
        stream::iter(services).map(config).buffered(READS_AT_ONCE).try_collect().await
    }

    /// The lists of vclusters, one after each change. The work stops when the stream is dropped.
    pub fn follow(self) -> impl Stream<Item = DesiredClusters> {
        info!(host = self.describe_host(), "discovering vclusters");
        let (mut tasks, is_full) = (JoinSet::new(), Arc::<AtomicBool>::default());
        let ((changes, changed), (lists, listed)) = (mpsc::channel(64), mpsc::channel(1));
        for &scope in &self.scopes {
            metrics::discovery_up(scope, false);
            let watcher = Watcher::new(&self.host, scope, self.selector.as_deref());
            tasks.spawn(watcher.follow(changes.clone(), is_full.clone()));
        }
        tasks.spawn(self.keep_inventory(changed, lists, is_full));
        stream::unfold((listed, tasks), |(mut listed, tasks)| async { Some((listed.recv().await?, (listed, tasks))) })
    }

    async fn keep_inventory(
        self,
        mut changes: mpsc::Receiver<watch::Change>,
        lists: mpsc::Sender<DesiredClusters>,
        is_full: Arc<AtomicBool>,
    ) {
        let (mut inventory, mut was_complete) = (Inventory::new(&self.scopes, self.most), false);
        let (mut reading, mut resting, mut batches) =
            (FuturesUnordered::new(), FuturesUnordered::new(), interval(BATCH));
        batches.set_missed_tick_behavior(MissedTickBehavior::Delay);
        loop {
            while reading.len() < READS_AT_ONCE
                && let Some(service) = inventory.next_due()
            {
                reading.push(self.read_at_a_pace(service));
            }
            is_full.store(inventory.is_full(), Relaxed);
            let has_news = inventory.has_changed || inventory.is_complete() != was_complete;
            tokio::select! {
                Some(change) = changes.recv() => inventory.apply(change),
                Some((service, read)) = reading.next() => {
                    let rest = self.store(&mut inventory, &service, read);
                    resting.push(sleep(rest).map(|()| service.id));
                }
                Some(id) = resting.next() => inventory.release(&id),
                Ok(room) = batches.tick().then(|_| lists.reserve()), if has_news => {
                    (inventory.has_changed, was_complete) = (false, inventory.is_complete());
                    room.send(DesiredClusters { clusters: inventory.clusters(), is_complete: was_complete });
                }
                else => return,
            }
        }
    }

    async fn read(&self, service: &VclusterService) -> Read {
        match &service.address {
            Ok(_) => secrets::keys(&self.host, &service.id).await,
            Err(obstacle) => Ok(Err(obstacle.clone())),
        }
    }

    /// A read that a struggling host fails keeps its place for a while, which slows all of them.
    async fn read_at_a_pace(&self, service: VclusterService) -> (VclusterService, Read) {
        let read = self.read(&service).await;
        if read.as_ref().is_err_and(is_overload) {
            sleep(REST).await;
        }
        (service, read)
    }

    /// Returns how long the vcluster rests. After a failed read, what was read before stays in use.
    fn store(&self, inventory: &mut Inventory, service: &VclusterService, read: Read) -> Duration {
        let failure = match read {
            Ok(keys) => {
                inventory.set(&service.id, self.template.cluster(service, keys));
                return REST;
            }
            Err(failure) => failure,
        };
        inventory.outdate(&service.id);
        if is_within_rate(&Meter::PROCESS, "discovery_read") {
            warn!(cluster = %service.id, error = explain(failure.clone()).to_string(), "the vcluster's Secrets will be read again");
        }
        if is_overload(&failure) {
            return REST;
        }
        if !inventory.has_config(&service.id) {
            inventory.set(&service.id, self.template.cluster(service, Err(explain(failure).into())));
        }
        REST_AFTER_REFUSAL
    }
}

/// How the gateway reaches one vcluster, for a command that has only its host.
pub async fn upstream(id: &VclusterId, host: &UpstreamConfig) -> Result<UpstreamConfig, SetupError> {
    let api = HostClient::connect(host, None)?;
    let services =
        Watcher::new(&api, id.namespace.clone().leak(), None).only(&id.name).list().await.map_err(explain)?;
    let missing = || SetupError::new(format!("the host has no vcluster {id}"), "check --cluster");
    let address = services.into_iter().next().ok_or_else(missing)?.address?;
    let mut upstream = UpstreamConfig { context: None, ..host.clone() };
    upstream.reach_vcluster(address, secrets::keys(&api, id).await.map_err(explain)??.access);
    Ok(upstream)
}

/// Whether the failure is the host's, and not about one Secret.
fn is_overload(failure: &ApiError) -> bool {
    matches!(failure.code(), None | Some(401 | 429 | 502..=504))
}
