//! Helm releases whose stored manifest names a lost version. Nothing of a manifest but its versions and kinds is shown.

use std::collections::BTreeMap;

use futures_util::{StreamExt, stream};
use kube::api::ListParams;
use serde_json::value::RawValue;

use super::catalog::Resource;
use super::{REQUESTS_AT_ONCE, Scan};
use crate::apiserver::list_watch::Detail;
use crate::apiserver::{ApiError, Metadata};
use crate::codec::json::node::Node;
use crate::compat::removed_apis::leftovers::{Removed, Revision, manifest_in};

const RECORDS: &str = "owner=helm,status!=superseded";
/// Of the records' metadata in all, which is that of tens of thousands of releases.
const MOST_KEPT: usize = 32 << 20;

/// By namespace and name.
type Releases = BTreeMap<(String, String), Vec<Revision>>;

pub(super) async fn examine(scan: &Scan<'_>) {
    for plural in ["secrets", "configmaps"] {
        let releases = releases_in(scan, plural).await.unwrap_or_else(|error| {
            scan.tally.unchecked(&format!("Helm releases in {plural}"), &error);
            Releases::new()
        });
        let examine = async |((namespace, release), revisions): ((String, String), Vec<Revision>)| match named_by(
            scan,
            &format!("/api/v1/namespaces/{namespace}/{plural}"),
            &revisions,
        )
        .await
        {
            Ok(named) if named.is_empty() => {}
            Ok(named) => scan.tally.add_release(&namespace, &release, &named),
            Err(error) => scan.tally.unchecked(&format!("the Helm release {namespace}/{release}"), &error),
        };
        stream::iter(releases).for_each_concurrent(REQUESTS_AT_ONCE, examine).await;
    }
}

async fn releases_in(scan: &Scan<'_>, plural: &str) -> Result<Releases, ApiError> {
    let (mut releases, mut size) = (Releases::new(), 0);
    let add = |record: Metadata| {
        size += record.json.len();
        let mut object = Node::Raw(&record.json);
        let release = object.get("metadata.labels.name").and_then(|name| name.string());
        if let Some((release, revision)) = release.zip(Revision::of(&mut object)).filter(|_| size <= MOST_KEPT) {
            releases.entry((record.namespace.clone(), release)).or_default().push(revision);
        }
    };
    scan.list(Resource { api_version: "", plural }, ListParams::default().labels(RECORDS), Detail::Metadata, add)
        .await?;
    if size > MOST_KEPT { Err(ApiError::unusable("there are too many")) } else { Ok(releases) }
}

async fn named_by(scan: &Scan<'_>, records: &str, revisions: &[Revision]) -> Result<Vec<&'static Removed>, ApiError> {
    for revision in Revision::in_use(revisions) {
        let record: Box<RawValue> = scan.api.read(&format!("{records}/{}", revision.name)).await?;
        let named = manifest_in(record.get().as_bytes()).and_then(|manifest| scan.lost.named_in(&manifest).ok());
        let named = named.ok_or_else(|| ApiError::unusable("its manifest can't be read"))?;
        if !named.is_empty() {
            return Ok(named);
        }
    }
    Ok(Vec::new())
}
