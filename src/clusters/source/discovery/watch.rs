//! Follows the Services and Secrets of one namespace, or of all.

use std::convert::Infallible;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::Duration;

use kube::api::ListParams;
use tokio::sync::mpsc;
use tokio::time::{Instant, sleep};
use tracing::{info, warn};

use super::host::{HostClient, explain};
use super::service;
use super::service_watch::ServiceWatch;
use crate::apiserver::list_watch::{Collection, Detail, Event, ListWatch};
use crate::apiserver::{ApiError, Metadata, Outage};
use crate::config::vcluster::{Selection, VclusterId, VclusterService};
use crate::telemetry::metrics;

/// A page has to arrive in time, and a tenant may fill each Service with 256 KiB of annotations.
const PAGE_SIZE: u32 = 20;
const WATCH_DURATION: Duration = Duration::from_secs(240);
/// So that a host which is back is followed again within the time that a new vcluster may take.
const LONGEST_PAUSE: Duration = Duration::from_secs(3);
/// A host that is starting, or whose roles are being replaced, forbids for a moment.
const FORBIDDEN_GRACE: Duration = Duration::from_secs(300);

/// A namespace, or empty for all.
pub type Scope = &'static str;

pub enum Change {
    /// The scope's Services follow, up to `Listed`. Those that are not among them are gone.
    Listing(Scope),
    Listed(Scope),
    /// The proxy has no right to look there.
    Forbidden(Scope),
    /// The proxy has had no right for so long that what it knows of the scope must go.
    Withdrawn(Scope),
    Service(VclusterService),
    /// A Service whose labels have changed may be in the other selection already.
    ServiceGone(VclusterId, Selection),
    /// One of this vcluster's Secrets, if there is such a vcluster.
    Secret(VclusterId),
}

pub struct Watcher {
    scope: Scope,
    host: HostClient,
    /// The operator's own.
    selector: Option<String>,
    params: ListParams,
}

/// The watches of a scope, and where their changes go.
struct Watches<'a> {
    scope: Scope,
    services: ServiceWatch<'a>,
    secrets: ListWatch<'a>,
    changes: mpsc::Sender<Change>,
    is_full: Arc<AtomicBool>,
    outage: Outage,
    forbidden_since: Option<Instant>,
}

impl Watcher {
    pub fn new(host: &HostClient, scope: Scope, selector: Option<&str>) -> Self {
        let params = ListParams::default().limit(PAGE_SIZE);
        Self { scope, host: host.clone(), selector: selector.map(String::from), params }
    }

    pub fn only(self, name: &str) -> Self {
        Self { params: self.params.fields(&format!("metadata.name={name}")), ..self }
    }

    /// The vclusters' Services as they are now.
    pub async fn list(&self) -> Result<Vec<VclusterService>, ApiError> {
        self.services().list(WATCH_DURATION).await
    }

    /// While `is_full`, vclusters are left out, so the Services are listed again after each watch.
    pub async fn follow(self, changes: mpsc::Sender<Change>, is_full: Arc<AtomicBool>) {
        let mut watches = Watches {
            scope: self.scope,
            services: self.services(),
            secrets: self.watch("secrets", ListParams::default().limit(1), Detail::Names),
            changes,
            is_full,
            outage: Outage::default(),
            forbidden_since: None,
        };
        loop {
            let Err(error) = watches.relay().await;
            watches.recover(error).await;
        }
    }

    fn services(&self) -> ServiceWatch<'_> {
        ServiceWatch::new(|selection| {
            let labels: Vec<_> = [service::selector(selection)].into_iter().chain(self.selector.clone()).collect();
            self.watch("services", self.params.clone().labels(&labels.join(",")), Detail::Whole)
        })
    }

    fn watch(&self, resource: &'static str, params: ListParams, detail: Detail) -> ListWatch<'_> {
        let (resource, namespace) = (resource.into(), self.scope.into());
        ListWatch::new(&self.host.api, Collection { resource, namespace, params, detail, ..Collection::default() })
    }
}

impl Watches<'_> {
    async fn relay(&mut self) -> Result<Infallible, ApiError> {
        loop {
            // The Secrets' watch opens first, so that no change is missed of a Secret that is read for a listed Service.
            let are_open = (self.secrets.is_open(), self.services.is_open());
            tokio::select! {
                event = self.secrets.next(WATCH_DURATION), if are_open != (true, false) => self.on_secrets(event?).await,
                event = self.services.next(WATCH_DURATION), if are_open.0 => self.on_services(event?).await?,
            }
        }
    }

    async fn on_secrets(&mut self, event: Event) {
        match event {
            // Only the changes of Secrets matter, so the list is there for its version alone.
            Event::Listing => self.secrets.cut_list_short(),
            // A list follows a gap, after which every vcluster's Secrets are read again.
            Event::Listed => self.services.relist(),
            Event::Applied(secret) | Event::Deleted(secret) if self.secrets.is_open() => {
                for id in VclusterId::owners_of_secret(&secret.namespace, &secret.name) {
                    self.send(Change::Secret(id)).await;
                }
            }
            _ => {}
        }
    }

    async fn on_services(&mut self, (event, selection): (Event, Selection)) -> Result<(), ApiError> {
        let gone = |object: &Metadata| {
            let id = format!("{}/{}", object.namespace, object.name).parse().ok()?;
            Some(Change::ServiceGone(id, selection))
        };
        let change = match event {
            Event::Listing => Some(Change::Listing(self.scope)),
            Event::Listed => Some(Change::Listed(self.scope)),
            Event::Applied(object) => {
                self.services.read(&object, selection)?.map(Change::Service).or_else(|| gone(&object))
            }
            Event::Deleted(object) => gone(&object),
            Event::Open => {
                self.forbidden_since = None;
                metrics::discovery_up(self.scope, true);
                if self.outage.end() {
                    info!(namespace = self.scope, "discovery follows the host again");
                }
                None
            }
            Event::Closed if self.is_full.load(Relaxed) => {
                self.services.relist();
                None
            }
            Event::Closed => None,
        };
        if let Some(change) = change {
            self.send(change).await;
        }
        Ok(())
    }

    async fn recover(&mut self, error: ApiError) {
        self.secrets.close();
        self.services.close();
        if error.code() == Some(403) {
            if self.forbidden_since.get_or_insert_with(Instant::now).elapsed() > FORBIDDEN_GRACE {
                self.services.relist();
                self.send(Change::Withdrawn(self.scope)).await;
            } else {
                self.send(Change::Forbidden(self.scope)).await;
            }
        }
        if self.outage.is_news(&error) {
            metrics::discovery_up(self.scope, false);
            let (namespace, error) = (self.scope, explain(error.clone()).to_string());
            warn!(namespace, error, "discovery is down; the vclusters that it has found are still served");
        }
        sleep(self.outage.pause_after(error).min(LONGEST_PAUSE)).await;
    }

    async fn send(&mut self, change: Change) {
        let _ = self.changes.send(change).await;
    }
}
