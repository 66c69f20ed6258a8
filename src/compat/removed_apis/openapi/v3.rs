//! OpenAPI v3, which has a document for each version and an index of those.

use std::collections::{BTreeMap, HashMap};

use bytes::Bytes;
use memchr::memmem;
use serde_json::{Value, json};

use super::survey::{Operations, Survey};
use super::{Additions, Dialect, revision};
use crate::codec::json::node::Node;
use crate::codec::{CodecError, json};
use crate::compat::removed_apis::versions::REMOVED;

pub const ROOT: &str = "/openapi/v3";
const MALFORMED: CodecError = CodecError::Malformed("JSON of an OpenAPI document");

/// The hashes of the upstream's documents for removed versions and their successors.
pub struct Index(HashMap<&'static str, String>);

impl Index {
    pub fn parse(text: &[u8]) -> Result<Self, CodecError> {
        json::value::check_count(text)?;
        let versions = REMOVED.iter().flat_map(|row| row.successors.iter().chain([&row.api_version]));
        let by_name: HashMap<_, _> =
            versions.map(|version| (format!("apis/{version}").into_bytes(), *version)).collect();
        let mut hashes = HashMap::new();
        for (name, entry) in Node::Raw(text).member("paths").and_then(Node::members).ok_or(MALFORMED)? {
            let Some(version) = by_name.get(*name) else { continue };
            let url = entry.member("serverRelativeURL").and_then(|url| url.string()).ok_or(MALFORMED)?;
            hashes.insert(*version, url.split_once("hash=").map_or("", |(_, hash)| hash).to_owned());
        }
        Ok(Self(hashes))
    }

    pub fn has(&self, api_version: &str) -> bool {
        self.0.contains_key(api_version)
    }

    /// The documents that a removed version's is made from. Its own comes first, if the upstream serves a part of it.
    pub fn sources(&self, api_version: &'static str) -> Vec<&'static str> {
        let mut sources = Vec::from_iter(self.has(api_version).then_some(api_version));
        for row in REMOVED.iter().filter(|row| row.api_version == api_version) {
            let successor = row.successors.iter().find(|successor| self.has(successor));
            sources.extend(successor.filter(|successor| !sources.contains(successor)));
        }
        sources
    }

    /// The hash of a removed version's document.
    pub fn hash(&self, api_version: &'static str, shows_discarded: bool) -> String {
        let sources = self.sources(api_version);
        revision(sources.iter().filter_map(|source| Some(self.0.get(source)?.as_bytes())), shows_discarded)
    }
}

/// Lists each version with its hash.
pub fn add_to_index(text: &[u8], hashes: &[(&str, String)]) -> Result<Vec<u8>, CodecError> {
    let names = Vec::from_iter(hashes.iter().map(|(api_version, _)| format!("apis/{api_version}")));
    let mut root = Node::Raw(text);
    let paths = root.member("paths").ok_or(MALFORMED)?;
    for (name, (_, hash)) in names.iter().zip(hashes) {
        paths.insert(name, Node::encode(&json!({"serverRelativeURL": format!("{ROOT}/{name}?hash={hash}")})));
    }
    Ok(root.to_vec())
}

/// A removed version's document. What it takes from its [`Index::sources`] is copied unparsed.
pub fn document(api_version: &str, sources: &[Bytes], shows_discarded: bool) -> Result<Vec<u8>, CodecError> {
    let own_prefix = format!("/apis/{api_version}/");
    let (mut survey, mut paths, mut known) = (Survey::default(), Vec::new(), HashMap::new());
    for source in sources {
        json::value::check_count(source)?;
        for (name, item) in members(source, "paths")? {
            survey.note_path(name, || Operations::in_json(item));
            paths.extend(name.starts_with(own_prefix.as_bytes()).then_some((name, item)));
        }
        for (name, schema) in members(source, "components.schemas")? {
            survey.note_definition(name, schema, |json| Ok(json.into()))?;
            known.entry(name).or_insert(schema);
        }
    }

    let additions =
        Additions { survey: &survey, dialect: Dialect::V3, api_version: Some(api_version), shows_discarded };
    let (mut added_paths, mut added_schemas) = (Vec::new(), Vec::new());
    additions.paths(&mut |name, item: &Value| added_paths.push((name.to_owned(), item.to_string())));
    additions.definitions(&mut |name, schema: &Value| added_schemas.push((name.to_owned(), schema.to_string())));
    paths.extend(added_paths.iter().map(|(name, item)| (name.as_bytes(), item.as_bytes())));
    let mut schemas = BTreeMap::from_iter(added_schemas.iter().map(|(name, text)| (name.as_bytes(), text.as_bytes())));

    // A document stands alone, so it needs every schema that it refers to.
    let mut unread = Vec::from_iter(paths.iter().map(|(_, item)| *item).chain(schemas.values().copied()));
    while let Some(text) = unread.pop() {
        for (name, schema) in references(text).filter_map(|name| known.remove_entry(name)) {
            schemas.insert(name, schema);
            unread.push(schema);
        }
    }

    let mut root = Node::Raw(sources.first().ok_or(MALFORMED)?);
    root.put("paths", object(paths));
    root.put("components.schemas", object(schemas));
    Ok(root.to_vec())
}

type Member<'a> = (&'a [u8], &'a [u8]);

fn members<'a>(document: &'a [u8], path: &str) -> Result<Vec<Member<'a>>, CodecError> {
    let mut root = Node::Raw(document);
    let members = root.get(path).and_then(Node::members).ok_or(MALFORMED)?;
    let raw = members
        .iter()
        .filter_map(|(name, value)| if let Node::Raw(text) = value { Some((*name, *text)) } else { None });
    Ok(raw.collect())
}

fn object<'a>(members: impl IntoIterator<Item = Member<'a>>) -> Node<'a> {
    Node::Object(members.into_iter().map(|(name, text)| (name, Node::Raw(text))).collect())
}

/// The names of the schemas that a piece of JSON refers to.
fn references(text: &[u8]) -> impl Iterator<Item = &[u8]> {
    let prefix = Dialect::V3.reference_prefix();
    // With its quote, so that no name is searched past the start of the next.
    let starts = Vec::from_iter(memmem::find_iter(text, &format!("\"{prefix}")));
    starts.into_iter().filter_map(move |start| text[start + 1 + prefix.len()..].split(|&byte| byte == b'"').next())
}
