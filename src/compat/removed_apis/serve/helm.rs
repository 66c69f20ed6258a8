//! Keeps Helm from deleting what it has just upgraded.
//!
//! Helm 3.17 and later take a Deployment in `extensions` and one in `apps` for two objects. When a chart moves from one
//! to the other, Helm updates the "new" object and then deletes the "old" one, which is the same. Helm has stored the
//! new release by then, so its manifest tells which deletes are such mistakes.

use http::StatusCode;

use super::exchange::{Exchange, Outcome};
use super::target::{escaped, path_of};
use crate::api::route::{Resource, Verb};
use crate::codec::json::node::Node;
use crate::compat::removed_apis::helm_release::{LARGEST_RELEASE, Named, api_version_in, pending_manifest};
use crate::compat::removed_apis::status_error::{StatusError, success};
use crate::compat::removed_apis::versions::{REMOVED, Removed, split};
use crate::compat::repair::Call;
use crate::upstream::ReplyBody;

/// The states of a release during which Helm deletes its objects.
const IN_PROGRESS: &str = "status in (pending-upgrade,pending-rollback,uninstalling)";

/// A row for the resource, if this is Helm's delete of an object that has had several versions. A rollback deletes in
/// the successor's version.
pub fn deleted_resource(call: &Call) -> Option<&'static Removed> {
    let is_delete = call.route.verb() == Verb::Delete && call.user_agent.starts_with("Helm/");
    let asked = call.route.resource().filter(|asked| is_delete && asked.subresource.is_none())?;
    let is_asked = |api_version: &&str| split(api_version) == (asked.group, asked.version);
    REMOVED
        .iter()
        .find(|row| row.plural == asked.plural && row.successors.iter().chain([&row.api_version]).any(is_asked))
}

/// The reply to a delete that must not be made. `stored` is where the upstream has the object.
pub async fn spare(exchange: &mut Exchange<'_>, stored: Resource<'_>) -> Outcome<Option<http::Response<ReplyBody>>> {
    let (Some(removed), Some(asked)) = (deleted_resource(exchange.call), exchange.call.route.resource()) else {
        return Ok(None);
    };
    let Some(object) = read(exchange, path_of(stored)).await? else { return Ok(None) };
    let annotation = |name| Node::Raw(&object).get("metadata.annotations")?.member(name)?.string();
    let Some((release, namespace)) =
        annotation("meta.helm.sh/release-name").zip(annotation("meta.helm.sh/release-namespace"))
    else {
        return Ok(None);
    };
    let name = stored.name.unwrap_or_default();
    let wanted = Named { kind: removed.kind, name, namespace: stored.namespace, release_namespace: &namespace };
    let selector = escaped(&format!("owner=helm,name={release},{IN_PROGRESS}"));

    for storage in ["secrets", "configmaps"] {
        let path = format!("/api/v1/namespaces/{}/{storage}?labelSelector={selector}", escaped(&namespace));
        let Some(list) = read(exchange, path).await? else { continue };
        let _unpacked = exchange.call.holder.charge(LARGEST_RELEASE.min(32 * list.len()));
        let Some(manifest) = pending_manifest(&list) else { continue };
        let Some(kept_as) = api_version_in(&manifest, &wanted) else { break };
        let is_version = |row: &Removed| row.api_version == kept_as || row.successors.contains(&&*kept_as);
        if split(&kept_as) != (asked.group, asked.version)
            && REMOVED.iter().any(|row| row.kind == removed.kind && is_version(row))
        {
            let kind = removed.kind;
            exchange
                .warnings
                .push(format!("vestibule did not delete {kind} {name}: the release still has it as {kept_as}"));
            return Ok(Some(exchange.reply(StatusCode::OK, &success())?));
        }
        break;
    }
    Ok(None)
}

/// `None` if there is nothing there for this caller. In any other doubt, nothing is deleted.
async fn read(exchange: &Exchange<'_>, path: String) -> Outcome<Option<bytes::Bytes>> {
    let response = exchange.get(path).await?;
    match response.status() {
        StatusCode::OK => Ok(Some(response.into_body())),
        StatusCode::UNAUTHORIZED | StatusCode::FORBIDDEN | StatusCode::NOT_FOUND => Ok(None),
        status => Err(StatusError::unanswered(status, "this object's release").into()),
    }
}
