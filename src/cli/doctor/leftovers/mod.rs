//! What in a cluster still names an API version that the cluster has lost, and so does nothing.

mod catalog;
mod helm;
mod tally;

use std::time::Duration;

use futures_util::{StreamExt, stream};
use kube::api::ListParams;
use tokio::time::{Instant, timeout_at};

use self::catalog::{Catalog, Resource};
use self::tally::Tally;
use super::finding::Finding;
use super::probe::{Probe, Side};
use super::report::Format;
use crate::apiserver::list_watch::{Collection, Detail, Event, ListWatch};
use crate::apiserver::{ApiError, Metadata};
use crate::clusters::Cluster;
use crate::compat::removed_apis::leftovers::{Lost, Part, Unreadable};
use crate::config::IdentityConfig;
use crate::upstream::{Role, Upstream};

const REQUESTS_AT_ONCE: usize = 4;
const PAGE_SIZE: u32 = 500;
const TIME_FOR_ONE: Duration = Duration::from_secs(600);
/// For all of them together.
const TIME_FOR_SEVERAL: Duration = Duration::from_secs(30);
/// Of each subject in each cluster.
const MOST_IN_TEXT: usize = 10;
const MOST_IN_JSON: usize = 10_000;

#[derive(Clone, Copy)]
pub struct Search {
    deadline: Instant,
    most_listed: usize,
}

/// The search of one cluster.
struct Scan<'a> {
    api: &'a Probe,
    lost: Lost,
    tally: &'a Tally,
}

impl Search {
    pub fn new(clusters: usize, format: Format) -> Self {
        let time = if clusters == 1 { TIME_FOR_ONE } else { TIME_FOR_SEVERAL };
        let most_listed = if format == Format::Json { MOST_IN_JSON } else { MOST_IN_TEXT };
        Self { deadline: Instant::now() + time, most_listed }
    }

    /// No finding is a failure, since the proxy works in spite of them.
    pub async fn run(self, cluster: &Cluster) -> Vec<Finding> {
        let tally = Tally::new(self.most_listed);
        match timeout_at(self.deadline, scan(cluster, &tally)).await {
            Ok(Ok(())) => {}
            Ok(Err(error)) => tally.unchecked("all objects", &error),
            Err(_) => tally.out_of_time(),
        }
        tally.findings()
    }
}

async fn scan(cluster: &Cluster, tally: &Tally) -> Result<(), ApiError> {
    // A proxy that passes tokens through leaves its kubeconfig's credential unused.
    let upstream = match cluster.config.identity {
        IdentityConfig::Passthrough => Upstream::start(&cluster.config.upstream, Role::Client, cluster.meter.clone())
            .map_err(|error| ApiError::unanswered(error.problem))?,
        _ => cluster.upstream.clone(),
    };
    let api = &Probe::new(Side::Upstream, upstream);
    let catalog = Catalog::read(api).await?;
    catalog.unanswered().for_each(|(path, error)| tally.unchecked(&path, error));
    let scan = Scan { api, lost: Lost::of(|api_version| catalog.names(api_version)), tally };

    let stored = catalog.stored();
    let whole = stored.iter().filter_map(|resource| Some((*resource, own_part(resource)?)));
    stream::iter(whole).for_each_concurrent(REQUESTS_AT_ONCE, |(resource, part)| scan.examine(resource, part)).await;
    helm::examine(&scan).await;
    // These lists are the longest, so they come last. Events are many, and expire by themselves.
    let owned = stored.iter().filter(|resource| resource.plural != "events" && own_part(resource).is_none());
    stream::iter(owned).for_each_concurrent(REQUESTS_AT_ONCE, |resource| scan.examine(*resource, Part::Owners)).await;
    Ok(())
}

/// What names versions in these objects, besides their owners.
fn own_part(resource: &Resource) -> Option<Part> {
    match (resource.group(), resource.plural) {
        ("rbac.authorization.k8s.io", "roles" | "clusterroles") => Some(Part::RoleRules),
        ("admissionregistration.k8s.io", _) => Some(Part::AdmissionRules),
        ("", "resourcequotas") => Some(Part::QuotaLimits),
        ("autoscaling", "horizontalpodautoscalers") => Some(Part::ScaleTargets),
        _ => None,
    }
}

impl Scan<'_> {
    async fn examine(&self, resource: Resource<'_>, part: Part) {
        let (detail, parts) = match part {
            Part::Owners => (Detail::Metadata, &[Part::Owners][..]),
            _ => (Detail::Whole, &[part, Part::Owners][..]),
        };
        let name = resource.name();
        let examine = |object: Metadata| {
            for &part in parts {
                match self.lost.leftover_in(part, &object.json) {
                    Ok(None) => {}
                    Ok(Some(leftover)) => self.tally.add_object(part, &name, &object, &leftover),
                    Err(Unreadable) => self.tally.unreadable(&name, &object.namespace, &object.name),
                }
            }
        };
        if let Err(error) = self.list(resource, ListParams::default(), detail, examine).await {
            self.tally.unchecked(&name, &error);
        }
    }

    async fn list(
        &self,
        resource: Resource<'_>,
        params: ListParams,
        detail: Detail,
        mut visit: impl FnMut(Metadata),
    ) -> Result<(), ApiError> {
        let collection = Collection {
            api_version: resource.api_version.into(),
            resource: resource.plural.into(),
            params: params.limit(PAGE_SIZE),
            detail,
            ..Collection::default()
        };
        let api = self.api.apiserver();
        let mut events = ListWatch::new(&api, collection);
        loop {
            match events.next(Duration::ZERO).await? {
                Event::Applied(object) => visit(object),
                Event::Listed => return Ok(()),
                _ => {}
            }
        }
    }
}
