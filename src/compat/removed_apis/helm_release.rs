//! A release as Helm stores it in a Secret or a ConfigMap, and the objects that its manifest names.

use std::io::Read;

use base64::prelude::{BASE64_STANDARD, Engine};
use flate2::read::GzDecoder;

use super::fields::Fields;
use crate::codec::json::node::Node;
use crate::codec::yaml;

/// Helm stores at most 1 MiB, compressed.
pub const LARGEST_RELEASE: usize = 16 << 20;
/// As much YAML as a request may bring.
const MOST_PARSED: usize = 3 << 20;

/// The manifest of the newest release in a list of Secrets or ConfigMaps, unless that release is being uninstalled.
pub fn pending_manifest(list: &[u8]) -> Option<String> {
    let mut list = Node::Raw(list);
    let is_secret = list.member("kind")?.is("SecretList");
    let revision = |item: &Node| item.clone().get("metadata.labels.version")?.string()?.parse::<u64>().ok();
    let newest = list.member("items")?.elements()?.iter_mut().max_by_key(|item| revision(item))?;
    if newest.get("metadata.labels.status")?.is("uninstalling") {
        return None;
    }
    let mut packed = BASE64_STANDARD.decode(newest.get("data.release")?.string()?).ok()?;
    if is_secret {
        packed = BASE64_STANDARD.decode(packed).ok()?;
    }
    let mut release = Vec::new();
    GzDecoder::new(&packed[..]).take(LARGEST_RELEASE as u64).read_to_end(&mut release).ok()?;
    Node::Raw(&release).member("manifest")?.string()
}

/// An object as a manifest identifies it. One that names no namespace is in its release's.
pub struct Named<'a> {
    pub kind: &'a str,
    pub name: &'a str,
    pub namespace: Option<&'a str>,
    pub release_namespace: &'a str,
}

/// The `apiVersion` under which the manifest has this object.
pub fn api_version_in(manifest: &str, wanted: &Named) -> Option<String> {
    let is_candidate = |text: &&str| text.contains(wanted.kind) && text.contains(wanted.name);
    let (mut candidates, mut parsed) = (Vec::from_iter(manifest.split("\n---").filter(is_candidate)), 0);
    // The long ones are definitions that only mention the words.
    candidates.sort_by_key(|text| text.len());
    let candidates = candidates.into_iter().take_while(|text| {
        parsed += text.len();
        parsed <= MOST_PARSED
    });
    candidates.filter_map(|text| yaml::read::parse(text.as_bytes()).ok()).find_map(|document| {
        let items =
            if document.text("kind") == "List" { document.list("items") } else { std::slice::from_ref(&document) };
        let found = items.iter().find(|object| {
            let namespace = Some(object.text("metadata.namespace")).filter(|given| !given.is_empty());
            (object.text("kind"), object.text("metadata.name")) == (wanted.kind, wanted.name)
                && wanted.namespace.is_none_or(|wanted_in| wanted_in == namespace.unwrap_or(wanted.release_namespace))
        });
        found.map(|object| object.text("apiVersion").to_owned())
    })
}
