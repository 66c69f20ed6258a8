//! A release as Helm stores it in a Secret or a ConfigMap, and the objects that its manifest names.

use std::cmp::Reverse;
use std::io::Read;

use base64::prelude::{BASE64_STANDARD, Engine};
use flate2::read::GzDecoder;
use serde_json::Value;

use super::fields::Fields;
use super::versions::Removed;
use crate::codec::json::node::Node;
use crate::codec::yaml;

/// Helm stores at most 1 MiB, compressed.
pub const LARGEST_RELEASE: usize = 16 << 20;
/// As much YAML as a request may bring.
const MOST_PARSED: usize = 3 << 20;
const SEPARATOR: &str = "\n---";

/// A record of a release, by its labels.
pub struct Revision {
    /// Of the Secret or the ConfigMap.
    pub name: String,
    number: u64,
    status: String,
}

impl Revision {
    /// The newest comes first.
    pub fn all_in(list: &[u8]) -> Vec<Self> {
        let mut list = Node::Raw(list);
        let items = list.member("items").and_then(Node::elements).into_iter().flatten();
        let mut revisions = Vec::from_iter(items.filter_map(Self::of));
        revisions.sort_by_key(|revision| Reverse(revision.number));
        revisions
    }

    pub fn of(record: &mut Node) -> Option<Self> {
        let mut text = |path| record.get(path)?.string();
        Some(Self {
            name: text("metadata.name")?,
            number: text("metadata.labels.version").and_then(|number| number.parse().ok()).unwrap_or_default(),
            status: text("metadata.labels.status").unwrap_or_default(),
        })
    }

    /// Those of `older` whose objects Helm may delete for this one: the last in a rollback, and the last deployed in an
    /// upgrade. `None` if the last is gone.
    pub fn replaced<'a>(&self, older: &'a [Self]) -> Option<Vec<&'a Self>> {
        let last = older.first().filter(|last| self.number.checked_sub(1) == Some(last.number))?;
        let deployed = older.iter().find(|revision| revision.status == "deployed");
        Some([last].into_iter().chain(deployed.filter(|deployed| deployed.name != last.name)).collect())
    }

    /// The one of `older` whose manifest Helm compares with this one's.
    pub fn former<'a>(&self, older: &'a [Self]) -> Option<&'a Self> {
        let deployed = older.iter().find(|revision| revision.status == "deployed");
        deployed.filter(|_| self.status == "pending-upgrade").or_else(|| self.replaced(older)?.first().copied())
    }

    /// Those of a release that Helm reads for its next upgrade or uninstall: the last, and the last deployed.
    pub fn in_use(all: &[Self]) -> Vec<&Self> {
        let last = all.iter().max_by_key(|revision| revision.number);
        let Some(last) = last.filter(|last| last.status != "uninstalled") else { return Vec::new() };
        let deployed =
            all.iter().filter(|revision| revision.status == "deployed").max_by_key(|revision| revision.number);
        [last].into_iter().chain(deployed.filter(|deployed| deployed.name != last.name)).collect()
    }

    /// Whether Helm is deleting what the previous revision had and this one lacks.
    pub fn is_being_applied(&self) -> bool {
        matches!(self.status.as_str(), "pending-upgrade" | "pending-rollback")
    }

    pub fn is_being_uninstalled(&self) -> bool {
        self.status == "uninstalling"
    }
}

/// `record` is a Secret or a ConfigMap.
pub fn manifest_in(record: &[u8]) -> Option<String> {
    let mut record = Node::Raw(record);
    let mut packed = BASE64_STANDARD.decode(record.get("data.release")?.string()?).ok()?;
    if record.member("kind")?.is("Secret") {
        packed = BASE64_STANDARD.decode(packed).ok()?;
    }
    let mut release = Vec::new();
    GzDecoder::new(&packed[..]).take(LARGEST_RELEASE as u64).read_to_end(&mut release).ok()?;
    Node::Raw(&release).member("manifest")?.string()
}

/// An object as a manifest identifies it. One that names no namespace is in its release's.
pub struct Named<'a> {
    /// The version in which it is being deleted.
    pub asked: &'static str,
    /// The kind's other versions.
    pub api_versions: &'a [&'static str],
    pub kind: &'a str,
    pub name: &'a str,
    pub namespace: Option<&'a str>,
    pub release_namespace: &'a str,
}

/// A part of the manifest that may hold the object can't be read.
#[derive(Debug, PartialEq)]
pub struct Unreadable;

impl Named<'_> {
    /// The one of its versions in which the manifest has this object.
    pub fn version_in(&self, manifest: &str) -> Result<Option<&'static str>, Unreadable> {
        Ok(self.object_in(manifest)?.map(|(version, _)| version))
    }

    /// That version, and the object.
    pub fn object_in(&self, manifest: &str) -> Result<Option<(&'static str, Value)>, Unreadable> {
        let has_version = |text: &str| self.api_versions.iter().any(|version| text.contains(version));
        let is_candidate = |text: &&str| text.contains(self.kind) && text.contains(self.name) && has_version(text);
        let mut candidates = Vec::from_iter(manifest.split(SEPARATOR).filter(is_candidate));
        // The long ones are definitions that only mention the words.
        candidates.sort_by_key(|text| text.len());
        let (mut parsed, mut otherwise) = (0, Ok(None));
        for text in candidates {
            parsed += text.len();
            let document = (parsed <= MOST_PARSED).then(|| yaml::read::parse(text.as_bytes()).ok()).flatten();
            match document.map(|document| self.find(&document)) {
                Some(Some(found)) => return Ok(Some(found)),
                Some(None) => {}
                None => otherwise = Err(Unreadable),
            }
        }
        otherwise
    }

    pub fn is_only_in_another_version(&self, manifest: &str) -> bool {
        let as_asked = Named { api_versions: &[self.asked], ..*self };
        matches!(self.version_in(manifest), Ok(Some(_))) && as_asked.version_in(manifest) == Ok(None)
    }

    fn find(&self, document: &Value) -> Option<(&'static str, Value)> {
        objects_in(document, "", "").into_iter().find_map(|(api_version, kind, object)| {
            let namespace = stated(object, "metadata.namespace", self.release_namespace);
            let is_named = (kind, object.text("metadata.name")) == (self.kind, self.name)
                && self.namespace.is_none_or(|wanted| wanted == namespace);
            let version = self.api_versions.iter().find(|version| is_named && **version == api_version)?;
            Some((*version, object.clone()))
        })
    }
}

/// Those of `rows` in which the manifest has an object.
pub fn named_in(manifest: &str, rows: &[&'static Removed]) -> Result<Vec<&'static Removed>, Unreadable> {
    let (mut unseen, mut named) = (rows.to_vec(), Vec::new());
    for text in manifest.split(SEPARATOR) {
        if !unseen.iter().any(|row| text.contains(row.api_version) && text.contains(row.kind)) {
            continue;
        }
        let document = (text.len() <= MOST_PARSED).then(|| yaml::read::parse(text.as_bytes()).ok());
        for (api_version, kind, _) in objects_in(&document.flatten().ok_or(Unreadable)?, "", "") {
            named.extend(unseen.extract_if(.., |row| (row.api_version, row.kind) == (api_version, kind)));
        }
    }
    Ok(named)
}

/// Each with its version and kind, which the items of a typed list, such as a `DeploymentList`, need not state.
fn objects_in<'a>(object: &'a Value, list_version: &'a str, item_kind: &'a str) -> Vec<(&'a str, &'a str, &'a Value)> {
    let (api_version, kind) = (stated(object, "apiVersion", list_version), stated(object, "kind", item_kind));
    match object.at("items").as_array() {
        Some(items) => {
            items.iter().flat_map(|item| objects_in(item, api_version, kind.trim_end_matches("List"))).collect()
        }
        None => vec![(api_version, kind, object)],
    }
}

fn stated<'a>(object: &'a Value, path: &str, otherwise: &'a str) -> &'a str {
    Some(object.text(path)).filter(|text| !text.is_empty()).unwrap_or(otherwise)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_object_is_found_in_any_list_and_an_unreadable_document_is_doubt() {
        let web = Named {
            asked: "extensions/v1beta1",
            api_versions: &["apps/v1"],
            kind: "Deployment",
            name: "web",
            namespace: Some("shop"),
            release_namespace: "shop",
        };
        let plain = "{apiVersion: apps/v1, kind: Deployment, metadata: {name: web}}";
        let found = Ok(Some("apps/v1"));
        for (manifest, expected) in [
            (format!("---\n# Source: a\n{plain}"), &found),
            (format!("{{apiVersion: v1, kind: List, items: [{{kind: List, items: [{plain}]}}]}}"), &found),
            ("{apiVersion: apps/v1, kind: DeploymentList, items: [{metadata: {name: web}}]}".into(), &found),
            (format!("{}\n---\n{plain}", plain.replace("apps/v1", "other.apps/v1")), &found),
            (format!("{plain}: [\n---\n{plain}"), &found),
            (plain.replace("web}", "web, namespace: other}"), &Ok(None)),
            (plain.replace("web", "web-2"), &Ok(None)),
            (format!("{plain}: ["), &Err(Unreadable)),
        ] {
            assert_eq!(&web.version_in(&manifest), expected, "{manifest}");
        }
    }
}
