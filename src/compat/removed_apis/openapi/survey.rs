//! What an upstream's document says about Kubernetes' own types. Nothing is kept of custom resources, which may be many.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::sync::LazyLock;

use memchr::memmem;
use serde_json::Value;

use super::definition_name;
use super::definitions::COPIED;
use crate::codec::json::node::Entries;
use crate::codec::{CodecError, json};
use crate::compat::removed_apis::versions::{REMOVED, SCALE_SUCCESSOR};

pub const METHODS: [&str; 5] = ["get", "put", "post", "delete", "patch"];
const SCOPES: [&str; 4] = ["watch/namespaces/{namespace}/", "watch/", "namespaces/{namespace}/", ""];
const TAILS: [&str; 5] = ["", "/{name}", "/{name}/approval", "/{name}/scale", "/{name}/status"];
const BUILT_IN: [&str; 4] =
    ["io.k8s.api.", "io.k8s.apimachinery.", "io.k8s.apiextensions-apiserver.", "io.k8s.kube-aggregator."];

/// Both are several times what Kubernetes needs, and bound the work that a document can cause at once.
const LARGEST_DEFINITION: usize = 128 << 10;
const LARGEST_TREES: usize = 8 << 20;
const TOO_LARGE: CodecError = CodecError::Malformed("OpenAPI: its built-in types are far larger than Kubernetes' own");

/// The packages, and the single definitions, that those of the removed versions are made from.
static SOURCES: LazyLock<HashSet<String>> = LazyLock::new(|| {
    let successors = REMOVED.iter().flat_map(|row| row.successors).chain(&[SCALE_SUCCESSOR]);
    let types = successors.map(|package| (*package, "")).chain(COPIED);
    types.map(|(package, name)| definition_name(package, name)).collect()
});

#[derive(Default)]
pub struct Survey {
    /// By version and plural. Every part is a constant, so an upstream can't make this large.
    endpoints: HashMap<(&'static str, &'static str), BTreeMap<Endpoint, Operations>>,
    /// As JSON, which is `null` unless it is among the [`SOURCES`].
    definitions: HashMap<String, Vec<u8>>,
    held: usize,
    tree_sizes: usize,
}

/// What comes before and after the plural in a path.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct Endpoint {
    pub scope: &'static str,
    pub tail: &'static str,
}

#[derive(Clone, Default)]
pub struct Operations {
    pub methods: Vec<&'static str>,
    pub has_field_validation: bool,
}

impl Operations {
    /// `item` is a path's, in JSON or protobuf.
    pub fn new(item: &[u8], has_method: impl Fn(&str) -> bool) -> Self {
        let methods = METHODS.into_iter().filter(|method| has_method(method)).collect();
        Self { methods, has_field_validation: memmem::find(item, b"fieldValidation").is_some() }
    }

    pub fn in_json(item: &[u8]) -> Self {
        let names = || Entries::of_object(item).into_iter().flatten().flatten().map(|(name, _)| name);
        let found: HashSet<_> =
            names().filter(|name| METHODS.iter().any(|method| method.as_bytes() == *name)).collect();
        Self::new(item, |method| found.contains(method.as_bytes()))
    }
}

impl Survey {
    /// Of an imagined upstream that has every successor.
    pub fn of_successors() -> Self {
        let mut survey = Self::default();
        for row in REMOVED {
            let Some(&successor) = row.successors.first() else { continue };
            let operations = Operations { methods: METHODS.into(), has_field_validation: true };
            let endpoints = ["", "/{name}"].map(|tail| (Endpoint { scope: "", tail }, operations.clone()));
            survey.endpoints.insert((successor, row.plural), endpoints.into());
            survey.definitions.insert(definition_name(successor, row.kind), Vec::new());
        }
        survey
    }

    pub fn note_path(&mut self, path: &[u8], operations: impl FnOnce() -> Operations) {
        if let Some((resource, endpoint)) = parse_path(path) {
            self.endpoints.entry(resource).or_default().entry(endpoint).or_insert_with(operations);
        }
    }

    /// `to_json` is given the `schema` only if more than its name is needed.
    pub fn note_definition(
        &mut self,
        name: &[u8],
        schema: &[u8],
        to_json: impl FnOnce(&[u8]) -> Result<Vec<u8>, CodecError>,
    ) -> Result<(), CodecError> {
        let name = str::from_utf8(name).unwrap_or_default();
        if !BUILT_IN.iter().any(|module| name.starts_with(module)) {
            return Ok(());
        }
        let package = name.trim_end_matches(|c| c != '.');
        let text = match SOURCES.contains(package) || SOURCES.contains(name) {
            true if schema.len() > LARGEST_DEFINITION => return Err(TOO_LARGE),
            true => to_json(schema)?,
            false => b"null".into(),
        };
        self.held += name.len() + text.len();
        self.tree_sizes += name.len() + json::value::tree_size(&text);
        self.definitions.insert(name.into(), text);
        if self.tree_sizes > LARGEST_TREES { Err(TOO_LARGE) } else { Ok(()) }
    }

    pub fn serves(&self, api_version: &'static str, plural: &'static str) -> bool {
        self.endpoints.contains_key(&(api_version, plural))
    }

    pub fn endpoints(&self, api_version: &'static str, plural: &'static str) -> BTreeMap<Endpoint, Operations> {
        self.endpoints.get(&(api_version, plural)).cloned().unwrap_or_default()
    }

    pub fn defines(&self, name: &str) -> bool {
        self.definitions.contains_key(name)
    }

    /// Null if there is none.
    pub fn definition(&self, name: &str) -> Value {
        self.definitions.get(name).and_then(|text| json::value::parse(text).ok()).unwrap_or_default()
    }

    pub fn held(&self) -> usize {
        self.held + self.definitions.capacity() * size_of::<(String, Vec<u8>)>()
    }
}

/// `None` unless the path is of a removed resource or of its successor.
fn parse_path(path: &[u8]) -> Option<((&'static str, &'static str), Endpoint)> {
    let path = str::from_utf8(path).ok()?.strip_prefix("/apis/")?;
    let (api_version, rest) = path.split_at(path.match_indices('/').nth(1)?.0);
    let (scope, rest) = SCOPES.iter().find_map(|scope| Some((*scope, rest[1..].strip_prefix(scope)?)))?;
    let (plural, tail) = rest.split_at(rest.find('/').unwrap_or(rest.len()));
    let tail = TAILS.into_iter().find(|known| *known == tail)?;
    REMOVED.iter().filter(|row| row.plural == plural).find_map(|row| {
        let api_version = row.successors.iter().chain([&row.api_version]).find(|known| **known == api_version)?;
        Some(((*api_version, row.plural), Endpoint { scope, tail }))
    })
}
