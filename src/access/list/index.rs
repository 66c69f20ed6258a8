//! Follows the host's roles and bindings. They tell what to list, and let nobody in.

use std::collections::{HashMap, HashSet};
use std::convert::Infallible;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use kube::api::ListParams;
use tokio::task::JoinSet;
use tokio::time::sleep;
use tracing::{info, warn};

use super::rbac::{Names, Object, Written};
use crate::apiserver::list_watch::{Collection, Detail, Event, ListWatch};
use crate::apiserver::{ApiError, Apiserver, Metadata, Outage};
use crate::authn::Digest;
use crate::sync::lock;

const API_VERSION: &str = "rbac.authorization.k8s.io/v1";
const ROLES: &str = "roles";
const ROLE_BINDINGS: &str = "rolebindings";
const CLUSTER_ROLES: &str = "clusterroles";
const CLUSTER_ROLE_BINDINGS: &str = "clusterrolebindings";
const PAGE_SIZE: u32 = 250;
const WATCH_DURATION: Duration = Duration::from_secs(240);
/// Bytes for each resource of a namespace, whose tenant can write any number. Thousands of usual bindings fit.
const LARGEST_NAMESPACE: usize = 512 << 10;

pub struct RbacIndex {
    rbac: Arc<Mutex<Rbac>>,
    _watches: JoinSet<Infallible>,
}

/// By resource, and by the namespace that is watched, which is empty for all.
#[derive(Default)]
pub struct Rbac(HashMap<&'static str, HashMap<String, Watched>>);

#[derive(Default)]
struct Watched {
    namespaces: HashMap<String, Kept>,
    /// The namespaces that had too much to keep. They are not known until the next list.
    overfull: HashSet<String>,
    is_current: bool,
}

#[derive(Default)]
struct Kept {
    /// By name.
    objects: HashMap<Digest, Object>,
    size: usize,
}

#[derive(Clone, Copy)]
pub enum Unknown {
    /// This resource is not followed just now.
    Unwatched(&'static str),
    /// The namespace has too much to keep.
    Overfull,
}

impl RbacIndex {
    /// An empty one of `scopes` stands for all namespaces.
    pub fn start(host: &Apiserver, scopes: &[&'static str]) -> Self {
        let (rbac, mut watches) = (Arc::<Mutex<Rbac>>::default(), JoinSet::new());
        let namespaced = scopes.iter().flat_map(|&scope| [(ROLES, scope), (ROLE_BINDINGS, scope)]);
        for (resource, scope) in namespaced.chain([(CLUSTER_ROLES, ""), (CLUSTER_ROLE_BINDINGS, "")]) {
            watches.spawn(Watcher { rbac: rbac.clone(), resource, scope }.follow(host.clone()));
        }
        Self { rbac, _watches: watches }
    }

    pub fn read<T>(&self, read: impl FnOnce(&Rbac) -> T) -> T {
        read(&lock(&self.rbac))
    }
}

impl Rbac {
    /// What the bindings of a namespace give to any of `subjects`. With an empty one, the ClusterRoleBindings.
    pub fn grants(&self, namespace: &str, subjects: &[Digest]) -> Result<Vec<&Names>, Unknown> {
        let resource = if namespace.is_empty() { CLUSTER_ROLE_BINDINGS } else { ROLE_BINDINGS };
        let mut grants = Vec::new();
        for object in self.objects(resource, namespace)?.into_iter().flat_map(HashMap::values) {
            let Object::Binding(binding) = object else { continue };
            if !subjects.iter().any(|subject| binding.subjects.contains(subject)) {
                continue;
            }
            let roles = match binding.is_to_cluster_role {
                true => self.objects(CLUSTER_ROLES, "")?,
                false => self.objects(ROLES, namespace)?,
            };
            if let Some(Object::Role(of_role)) = roles.and_then(|roles| roles.get(&binding.role)) {
                grants.extend(of_role);
            }
        }
        Ok(grants)
    }

    fn objects(&self, resource: &'static str, namespace: &str) -> Result<Option<&HashMap<Digest, Object>>, Unknown> {
        let watched = self.0.get(resource).and_then(|scopes| scopes.get(namespace).or(scopes.get("")));
        let watched = watched.filter(|watched| watched.is_current).ok_or(Unknown::Unwatched(resource))?;
        if watched.overfull.contains(namespace) {
            return Err(Unknown::Overfull);
        }
        Ok(watched.namespaces.get(namespace).map(|kept| &kept.objects))
    }
}

impl Watched {
    fn set(&mut self, Metadata { namespace, name, .. }: Metadata, object: Option<Object>) {
        if self.overfull.contains(&namespace) {
            return;
        }
        let (kept, name) = (self.namespaces.entry(namespace.clone()).or_default(), Digest::of_value(name.as_str()));
        kept.size += object.as_ref().map_or(0, Object::size);
        let replaced = match object {
            Some(object) => kept.objects.insert(name, object),
            None => kept.objects.remove(&name),
        };
        kept.size -= replaced.as_ref().map_or(0, Object::size);
        if kept.objects.is_empty() {
            self.namespaces.remove(&namespace);
        } else if kept.size > LARGEST_NAMESPACE && !namespace.is_empty() {
            warn!(
                namespace,
                "too many roles or bindings to keep, so a list may lack vclusters that are granted by name there"
            );
            self.namespaces.remove(&namespace);
            self.overfull.insert(namespace);
        }
    }
}

struct Watcher {
    rbac: Arc<Mutex<Rbac>>,
    resource: &'static str,
    scope: &'static str,
}

impl Watcher {
    async fn follow(self, host: Apiserver) -> Infallible {
        let (resource, namespace) = (self.resource, self.scope);
        let collection = Collection {
            api_version: API_VERSION.into(),
            resource: resource.into(),
            namespace: namespace.into(),
            params: ListParams::default().limit(PAGE_SIZE),
            detail: Detail::Whole,
        };
        let (mut watch, mut outage) = (ListWatch::new(&host, collection), Outage::default());
        loop {
            match watch.next(WATCH_DURATION).await.and_then(|event| self.apply(event, &mut watch)) {
                Ok(()) if watch.is_open() && outage.end() => {
                    info!(resource, namespace, "following the host's RBAC again")
                }
                Ok(()) => {}
                Err(error) => {
                    self.change(|watched| watched.is_current = false);
                    if outage.is_news(&error) {
                        let error = match error.code() {
                            Some(403) => "the host forbids the gateway to list and watch them. Fix: grant that there",
                            _ => error.detail.as_str(),
                        };
                        warn!(resource, namespace, error, "a list of clusters has to ask the host about each one");
                    }
                    sleep(outage.pause_after(error)).await;
                }
            }
        }
    }

    fn apply(&self, event: Event, watch: &mut ListWatch) -> Result<(), ApiError> {
        match event {
            Event::Listing => self.change(|watched| *watched = Watched::default()),
            Event::Open => self.change(|watched| watched.is_current = true),
            Event::Applied(object) => {
                let Ok(written) = serde_json::from_slice::<Written>(&object.json) else {
                    watch.relist();
                    return Err(watch.unusable("it sent a malformed object"));
                };
                let kept = written.keep(&object.namespace);
                self.change(|watched| watched.set(object, kept));
            }
            Event::Deleted(object) => self.change(|watched| watched.set(object, None)),
            Event::Listed | Event::Closed => {}
        }
        Ok(())
    }

    fn change(&self, change: impl FnOnce(&mut Watched)) {
        change(lock(&self.rbac).0.entry(self.resource).or_default().entry(self.scope.into()).or_default());
    }
}
