//! What Helm is doing with an object. Helm stores a revision before it acts on it, so its records tell.

use std::sync::{Arc, LazyLock};
use std::time::Duration;

use bytes::Bytes;
use http::StatusCode;
use moka::sync::Cache;
use serde_json::Value;
use tokio::sync::Mutex;

use super::exchange::{Exchange, Outcome};
use super::stored::METADATA_LIST;
use super::target::escaped;
use crate::codec::json::node::Node;
use crate::compat::removed_apis::applied::History;
use crate::compat::removed_apis::fields::Fields;
use crate::compat::removed_apis::helm_move::{Move, Stated};
use crate::compat::removed_apis::helm_release::{LARGEST_RELEASE, Named, Revision, Unreadable, manifest_in};
use crate::compat::removed_apis::status_error::StatusError;

const REMEMBERED_FOR: Duration = Duration::from_secs(30);
const MOST_REMEMBERED: u64 = 256;
/// Secrets come first, since those who may write ConfigMaps often may not write Secrets.
const STORAGES: [&str; 2] = ["secrets", "configmaps"];

pub struct Release<'a> {
    pub name: &'a str,
    pub namespace: &'a str,
}

pub enum Activity {
    /// Nothing that would make Helm send this delete, or the caller may read no record, and so is not Helm.
    None,
    Uninstalling,
    /// An upgrade or a rollback, after which the release has the object in this other version, or not at all.
    Applying(Option<&'static str>),
    /// The release's records are kept elsewhere, as with the SQL driver.
    Unrecorded,
    /// Why its records don't tell.
    InDoubt(&'static str),
}

/// A user, and the namespace and name of a release.
type Key = [String; 3];

/// For each release, the resource version at which its user has last seen it being uninstalled. The lock makes the
/// deletes of one uninstall share that read.
pub struct Uninstalls(LazyLock<Cache<Key, Arc<Mutex<Option<u64>>>>>);

impl Default for Uninstalls {
    fn default() -> Self {
        Self(LazyLock::new(|| Cache::builder().max_capacity(MOST_REMEMBERED).time_to_live(REMEMBERED_FOR).build()))
    }
}

impl<'a> Release<'a> {
    pub fn of(object: &'a History) -> Option<Self> {
        let [name, namespace] =
            ["name", "namespace"].map(|key| object.annotation(&format!("meta.helm.sh/release-{key}")));
        // Helm's limits. They keep other text out of a selector.
        let is_name = |name: &&str| name.len() <= 63 && crate::api::identity::is_dns_subdomain(name);
        Some(Self { name: name.filter(is_name)?, namespace: namespace.filter(is_name)? })
    }

    /// `object` is `wanted` as it is stored.
    pub async fn activity(
        &self,
        exchange: &Exchange<'_>,
        uninstalls: &Uninstalls,
        object: &History,
        wanted: &Named<'_>,
    ) -> Outcome<Activity> {
        let user = exchange.call.identity.map_or("", |identity| &identity.username);
        let shared = uninstalls.0.get_with([user, self.namespace, self.name].map(String::from), Arc::default);
        let mut seen_at = shared.lock().await;
        // An object that is newer may belong to the next installation.
        if seen_at
            .zip(object.0.text("resourceVersion").parse().ok())
            .is_some_and(|(seen_at, written)| seen_at >= written)
        {
            return Ok(Activity::Uninstalling);
        }

        let (mut activity, mut may_read) = (None, false);
        for storage in STORAGES {
            let Some(list) = self.list(exchange, storage).await? else { continue };
            may_read = true;
            let revisions = Revision::all_in(&list);
            let Some((newest, older)) = revisions.split_first() else { continue };
            match activity {
                None if newest.is_being_uninstalled() => {
                    *seen_at =
                        Node::Raw(&list).get("metadata.resourceVersion").and_then(|it| it.string()?.parse().ok());
                    return Ok(Activity::Uninstalling);
                }
                None if newest.is_being_applied() => {
                    activity = Some(self.applying(exchange, storage, newest, older, wanted).await?);
                }
                None => return Ok(Activity::None),
                Some(Activity::Applying(Some(_))) if newest.is_being_uninstalled() => {
                    return Ok(Activity::InDoubt("a Secret and a ConfigMap disagree about it"));
                }
                _ => {}
            }
        }
        Ok(activity.unwrap_or(if may_read { Activity::Unrecorded } else { Activity::None }))
    }

    /// The move that an upgrade or a rollback is making, from one of the versions of `from` to that of `to`.
    pub async fn moving(
        &self,
        exchange: &Exchange<'_>,
        kind: &'static str,
        from: &Named<'_>,
        to: &Named<'_>,
    ) -> Outcome<Result<Option<Move>, Unreadable>> {
        let stated = |(api_version, object): (_, Value)| Stated {
            api_version,
            json: exchange.charged(object.to_string().into()),
        };
        let only_elsewhere = |manifest: &str| match from.object_in(manifest) {
            Ok(Some(_)) | Err(_) if matches!(to.version_in(manifest), Ok(Some(_))) => Ok(None),
            found => found,
        };
        for storage in STORAGES {
            let revisions = Revision::all_in(&self.list(exchange, storage).await?.unwrap_or_default());
            let Some((pending, older)) = revisions.split_first() else { continue };
            let Some(former) = pending.former(older).filter(|_| pending.is_being_applied()) else { break };
            let former = match self.read(exchange, storage, former, only_elsewhere).await? {
                Some(Ok(Some(former))) => stated(former),
                Some(Ok(None)) => break,
                _ => return Ok(Err(Unreadable)),
            };
            let next = self.read(exchange, storage, pending, |manifest| to.object_in(manifest)).await?;
            let next = next.unwrap_or(Err(Unreadable));
            return Ok(next.map(|next| next.map(|next| Move { kind, former, next: stated(next) })));
        }
        Ok(Ok(None))
    }

    async fn list(&self, exchange: &Exchange<'_>, storage: &str) -> Outcome<Option<Bytes>> {
        let selector = escaped(&format!("owner=helm,name={}", self.name));
        let path = format!("/api/v1/namespaces/{}/{storage}?labelSelector={selector}", self.namespace);
        if_visible(exchange.get_as(path, METADATA_LIST).await?, "this object's Helm release")
    }

    async fn applying(
        &self,
        exchange: &Exchange<'_>,
        storage: &str,
        pending: &Revision,
        older: &[Revision],
        wanted: &Named<'_>,
    ) -> Outcome<Activity> {
        let kept_in = match self.read(exchange, storage, pending, |manifest| wanted.version_in(manifest)).await? {
            Some(Ok(Some(kept_in))) => kept_in,
            Some(Ok(None)) => return Ok(Activity::Applying(None)),
            _ => return Ok(Activity::InDoubt("its manifest can't be read")),
        };
        let moving = Ok(Activity::Applying(Some(kept_in)));
        let Some(replaced) = pending.replaced(older) else { return moving };
        for revision in replaced {
            let was_elsewhere = |manifest: &str| wanted.is_only_in_another_version(manifest);
            if self.read(exchange, storage, revision, was_elsewhere).await? != Some(true) {
                return moving;
            }
        }
        // Helm has no object to remove from this version, so the delete is another's, such as a hook's.
        Ok(Activity::None)
    }

    /// What `look` finds in the revision's manifest. `None` if that can't be unpacked.
    async fn read<T>(
        &self,
        exchange: &Exchange<'_>,
        storage: &str,
        revision: &Revision,
        look: impl FnOnce(&str) -> T,
    ) -> Outcome<Option<T>> {
        let path = format!("/api/v1/namespaces/{}/{storage}/{}", self.namespace, escaped(&revision.name));
        let record = if_visible(exchange.get(path).await?, "this object's Helm release")?.unwrap_or_default();
        let _unpacked = exchange.call.consumer.charge(LARGEST_RELEASE.min(32 * record.len()));
        Ok(manifest_in(&record).map(|manifest| look(&manifest)))
    }
}

/// `None` if there is nothing there for this caller. Any other failure must stop the request that depends on it.
pub fn if_visible(response: http::Response<Bytes>, about: &str) -> Outcome<Option<Bytes>> {
    match response.status() {
        StatusCode::OK => Ok(Some(response.into_body())),
        StatusCode::UNAUTHORIZED | StatusCode::FORBIDDEN | StatusCode::NOT_FOUND => Ok(None),
        status => Err(StatusError::unanswered(status, about).into()),
    }
}
