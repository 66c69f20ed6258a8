//! Keeps an object that has moved to another version from being deleted under its former one.
//!
//! To Helm and to pruners, a Deployment in `extensions` and one in `apps` are two objects. They apply the "new" one and
//! delete the "old" one, which is the same. Without the proxy that delete is a 404, and so it is with it.

use http::StatusCode;
use memchr::memmem::find;

use super::exchange::{Error, Exchange, Outcome, bad_reply};
use super::failure::is_allowed_on;
use super::helm::{Activity, Release, Uninstalls, if_visible};
use super::{dropped, stored};
use crate::api::route::{Resource, Verb};
use crate::codec::json;
use crate::codec::json::node::Node;
use crate::compat::removed_apis::applied::{History, LAST_APPLIED, is_last_applied_in};
use crate::compat::removed_apis::fields::Fields;
use crate::compat::removed_apis::helm_move::Move;
use crate::compat::removed_apis::helm_release::{Named, Unreadable};
use crate::compat::removed_apis::patch::PatchType;
use crate::compat::removed_apis::status_error::StatusError;
use crate::compat::removed_apis::versions::{REMOVED, Removed, split};
use crate::compat::repair::RepairError;
use crate::compat::user_agent::may_embed_helm;

/// A request for one object of a resource that has had several versions.
pub struct Versioned<'a> {
    /// Where the upstream has the object.
    stored: Resource<'a>,
    kind: &'static str,
    asked: &'static str,
    /// Whether `asked` is served by translation.
    is_translated: bool,
}

impl<'a> Versioned<'a> {
    pub fn of(asked: Resource<'a>, stored: Resource<'a>) -> Option<Self> {
        if asked.name.is_none() || asked.subresource.is_some() {
            return None;
        }
        let is_translated = (asked.group, asked.version) != (stored.group, stored.version);
        REMOVED.iter().filter(|row| row.plural == asked.plural).find_map(|row| {
            let asked = versions(row).find(|version| split(version) == (asked.group, asked.version))?;
            Some(Self { stored, kind: row.kind, asked, is_translated })
        })
    }

    /// Comes before any request. For a delete it returns the object's metadata, as far as the caller can see it.
    pub async fn guard(&self, exchange: &mut Exchange<'_>, uninstalls: &Uninstalls) -> Outcome<History> {
        match exchange.call.route.verb() {
            Verb::Delete => self.check_delete(exchange, uninstalls).await,
            Verb::Patch => {
                self.correct_helm_patch(exchange).await?;
                self.mark_apply(exchange).await.map(|()| History::default())
            }
            _ => Ok(History::default()),
        }
    }

    async fn correct_helm_patch(&self, exchange: &mut Exchange<'_>) -> Outcome<()> {
        if exchange.patch_type() != Some(PatchType::Strategic) || !exchange.writer().is_helm() {
            return Ok(());
        }
        let elsewhere = Vec::from_iter(self.rows().flat_map(versions).filter(|version| self.is_other_group(version)));
        if elsewhere.is_empty() {
            return Ok(());
        }
        let moved = async { self.moving(exchange, &self.history(exchange).await?, &elsewhere, self.asked).await };
        match moved.await {
            Ok(Ok(Some(moved))) => dropped::with_patch(exchange, self.stored, &moved).await,
            Err(failure) if self.is_translated => Err(failure),
            // Our own lack of memory must not decide what a patch deletes.
            Err(Error::Repair(RepairError::Budget(error))) => Err(RepairError::Budget(error).into()),
            Err(Error::Status(error)) if error.code == StatusCode::TOO_MANY_REQUESTS => Err(error.into()),
            // An ordinary upgrade must not depend on these reads. After a move, Helm's delete repeats them.
            _ => Ok(()),
        }
    }

    /// For a delete that is spared, since the release now has the object in `kept_in`.
    async fn remove_dropped(
        &self,
        exchange: &mut Exchange<'_>,
        history: &History,
        kept_in: &'static str,
    ) -> Outcome<()> {
        let (kind, name) = (self.kind, self.stored.name.unwrap_or_default());
        let left = |why| format!("what the chart has dropped is not removed from {kind} {name}, since {why}");
        // Only Helm's delete shows that the next manifest is written. Another may be a hook's, or follow a crash.
        if !may_embed_helm(exchange.call.user_agent) {
            exchange.warnings.push(left("this client is not known as Helm"));
            return Ok(());
        }
        match self.moving(exchange, history, &[self.asked], kept_in).await? {
            Ok(Some(moved)) => dropped::at_delete(exchange, self.stored, &moved).await,
            Ok(None) => {
                exchange.warnings.push(left("its former manifest is not found. Compare the object with the chart"));
                Ok(())
            }
            Err(Unreadable) => {
                let why = "a manifest can't be read. Delete the object with --cascade=orphan, and run Helm again";
                exchange.warnings.push(left(why));
                Err(StatusError::new(StatusCode::CONFLICT, left(why)).into())
            }
        }
    }

    async fn moving(
        &self,
        exchange: &Exchange<'_>,
        history: &History,
        from: &[&'static str],
        to: &'static str,
    ) -> Outcome<Result<Option<Move>, Unreadable>> {
        let Some(release) = Release::of(history) else { return Ok(Ok(None)) };
        release.moving(exchange, self.kind, &self.named(&release, from), &self.named(&release, &[to])).await
    }

    /// Marks an apply with the removed versions that the object is and was applied in.
    async fn mark_apply(&self, exchange: &mut Exchange<'_>) -> Outcome<()> {
        let Some(patch_type) = exchange.patch_type().filter(|given| *given != PatchType::Json) else { return Ok(()) };
        let is_server_side = patch_type == PatchType::Apply;
        let is_apply = |body: &bytes::Bytes| is_server_side || find(body, LAST_APPLIED.as_bytes()).is_some();
        let Some(body) = exchange.body_unless_large().await?.filter(is_apply) else { return Ok(()) };

        let history = self.history(exchange).await?;
        // A version that the upstream serves itself needs no mark.
        let removed =
            self.rows().map(|row| row.api_version).filter(|version| self.is_translated || *version != self.asked);
        let marks = history.marks_for(self.asked, is_server_side, removed);
        if marks.is_empty() {
            return Ok(());
        }
        let _parsed = exchange.room_to_parse([&body[..]])?;
        let mut patch = patch_type.parse(&body)?;
        // Some clients patch with the whole object, and so repeat the record of someone else's apply.
        if !is_server_side && !is_last_applied_in(&patch["metadata"], self.asked) {
            return Ok(());
        }
        if let Some(annotations) = patch.object_at("metadata.annotations") {
            annotations.extend(marks);
        }
        exchange.set_body(None, exchange.charged(patch.to_string().into()));
        Ok(())
    }

    /// Fails unless the delete may be made. Only a caller who could have made it learns why not.
    async fn check_delete(&self, exchange: &mut Exchange<'_>, uninstalls: &Uninstalls) -> Outcome<History> {
        let history = self.history(exchange).await?;
        let activity = self.activity(exchange, uninstalls, &history).await?;
        let Some(refusal) = self.objection(&activity, &history) else { return Ok(history) };
        if is_allowed_on(exchange, self.stored).await? {
            if let Activity::Applying(Some(kept_in)) = activity
                && self.is_other_group(kept_in)
            {
                self.remove_dropped(exchange, &history, kept_in).await?;
            }
            return Err(refusal.into());
        }
        let Resource { plural, group, .. } = self.stored;
        let message = format!("the API server does not allow you to delete {plural}.{group}");
        Err(StatusError::new(StatusCode::FORBIDDEN, message).into())
    }

    async fn activity(&self, exchange: &Exchange<'_>, uninstalls: &Uninstalls, history: &History) -> Outcome<Activity> {
        let Some(release) = Release::of(history).filter(|_| !history.is_inherited(self.kind)) else {
            return Ok(Activity::None);
        };
        let others = Vec::from_iter(self.rows().flat_map(versions).filter(|version| *version != self.asked));
        release.activity(exchange, uninstalls, history, &self.named(&release, &others)).await
    }

    fn objection(&self, activity: &Activity, history: &History) -> Option<StatusError> {
        let Self { kind, asked, stored: Resource { group, version, .. }, .. } = *self;
        if history.is_inherited(kind) {
            return None;
        }
        let name = self.stored.name.unwrap_or_default();
        let moved = |why: String| {
            let message = format!("{kind} {name} is not deleted, since it is no longer in {asked}: {why}");
            Some(StatusError::new(StatusCode::NOT_FOUND, message))
        };
        let in_doubt = |why: &str| {
            let message = format!(
                "{kind} {name} is not deleted, since its Helm release may have moved it to another version, and {why}. \
                 To delete it, first remove its annotation meta.helm.sh/release-name"
            );
            Some(StatusError::new(StatusCode::CONFLICT, message))
        };
        // Any other delete works without the proxy too.
        let needs_proxy = self.is_translated || self.rows().any(|row| history.is_applied_in(row.api_version));
        // Such an object outlives its release, and Helm never deletes it.
        let is_kept = history.annotation("helm.sh/resource-policy") == Some("keep");
        match activity {
            Activity::Uninstalling | Activity::Applying(None) => None,
            Activity::Applying(Some(kept_in)) => moved(format!("its Helm release has it in {kept_in}")),
            Activity::InDoubt(why) => in_doubt(why),
            _ if self.is_translated && history.has_moved_from(asked) => {
                moved(format!("it has been applied in another version. To delete it, name {group}/{version}"))
            }
            Activity::Unrecorded if needs_proxy && !is_kept => in_doubt("has no Secret or ConfigMap in its namespace"),
            Activity::Unrecorded | Activity::None => None,
        }
    }

    /// Empty if the caller can't see the object.
    async fn history(&self, exchange: &Exchange<'_>) -> Outcome<History> {
        let object = match stored::metadata(exchange, self.stored).await? {
            Ok(object) => Some(object),
            Err(response) => if_visible(*response, "the object")?,
        };
        let Some(Node::Raw(metadata)) = object.as_deref().and_then(|object| Node::Raw(object).remove("metadata"))
        else {
            return Ok(History::default());
        };
        let _parsed = exchange.room_to_parse([metadata])?;
        Ok(History(json::value::parse_stored(metadata).map_err(bad_reply)?))
    }

    fn named<'b>(&'b self, release: &Release<'b>, api_versions: &'b [&'static str]) -> Named<'b> {
        let Self { kind, asked, stored: Resource { namespace, name, .. }, .. } = *self;
        let name = name.unwrap_or_default();
        Named { asked, api_versions, kind, name, namespace, release_namespace: release.namespace }
    }

    fn is_other_group(&self, api_version: &str) -> bool {
        split(api_version).0 != split(self.asked).0
    }

    fn rows(&self) -> impl Iterator<Item = &'static Removed> {
        REMOVED.iter().filter(|row| row.kind == self.kind)
    }
}

fn versions(row: &'static Removed) -> impl Iterator<Item = &'static str> {
    row.successors.iter().copied().chain([row.api_version])
}
