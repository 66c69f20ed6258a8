//! Reads a release's fields from the source of the k8s-openapi crate, which is generated from that release's OpenAPI.

use std::collections::{BTreeMap, HashSet};
use std::fs;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use serde_json::Value;

use crate::{CUSTOM, Field, Key, META_KINDS, Messages};

/// Types are named as in [`Messages`].
pub struct Bindings(BTreeMap<String, Definition>);

struct Definition {
    /// By their JSON names.
    fields: BTreeMap<String, Field>,
    is_kind: bool,
    is_listed: bool,
}

impl Bindings {
    pub fn fetch(crate_version: &str, minor: u32) -> Self {
        let mut bindings = Self(BTreeMap::new());
        bindings.read_folder(&source(crate_version).join(format!("src/v1_{minor}")));
        bindings
    }

    /// The fields of `newest` that this release has, each as its type's name and its number.
    pub fn fields_among<'a>(&self, newest: &'a Messages) -> Vec<(&'a String, &'a Key)> {
        // Types get renamed, so they are paired by their place and not only by their name.
        let mut pairs: Vec<_> = newest.keys().map(|name| (name, name.as_str())).collect();
        let (mut seen, mut found) = (HashSet::new(), Vec::new());
        while let Some((new, old)) = pairs.pop() {
            let (Some(fields), Some(defined)) = (newest.get(new), self.0.get(old)) else { continue };
            for (number, field) in fields.iter().filter(|(number, _)| seen.insert((new, old, *number))) {
                // OpenAPI lists the fields of an inline type with those of its holder.
                let held =
                    if field.name == "-" { Some(old) } else { defined.fields.get(&field.name).map(|field| &*field.of) };
                if let Some(held) = held {
                    found.push((new, number));
                    pairs.push((&field.of, held));
                }
            }
        }
        found
    }

    pub fn has(&self, name: &str, field: &str) -> bool {
        self.0.get(name).is_some_and(|defined| defined.fields.contains_key(field))
    }

    /// Adds to `table` the kinds, types and fields that it lacks. Returns those fields, each with its type's name.
    pub fn add_to(&self, table: &mut Messages) -> Vec<(String, Key)> {
        let mut added = Vec::new();
        let mut add = |table: &mut Messages, name: &str, field: Field| {
            let key = Key::Name(field.name.clone());
            added.push((name.to_owned(), key.clone()));
            table.entry(name.into()).or_default().insert(key, field);
        };
        for (name, defined) in self.0.iter().filter(|(name, defined)| defined.is_kind && !name.contains("alpha")) {
            table.entry(name.clone()).or_default();
            let list = format!("{name}List");
            if defined.is_listed && !table.contains_key(&list) {
                add(table, &list, unmerged("metadata", "", "meta/v1.ListMeta"));
                add(table, &list, unmerged("items", "[]", name));
            }
        }

        let mut pairs: Vec<_> = table.keys().map(|name| (name.clone(), name.clone())).collect();
        let mut seen = HashSet::new();
        while let Some((ours, theirs)) = pairs.pop() {
            let Some(defined) = self.0.get(&theirs).filter(|_| seen.insert((ours.clone(), theirs.clone()))) else {
                continue;
            };
            let has_type_meta = ours.strip_prefix("meta/v1.").is_some_and(|kind| META_KINDS.contains(&kind));
            for field in defined.fields.values() {
                if has_type_meta && matches!(&*field.name, "apiVersion" | "kind") {
                    continue;
                }
                if let Some(known) = find(table, &ours, &field.name) {
                    pairs.extend(table.contains_key(&known.of).then(|| (known.of.clone(), field.of.clone())));
                } else if self.is_message(&field.of) {
                    add(table, &ours, field.clone());
                    table.entry(field.of.clone()).or_default();
                    pairs.push((field.of.clone(), field.of.clone()));
                } else {
                    add(table, &ours, Field { of: "JSON".into(), ..field.clone() });
                }
            }
        }
        added
    }

    fn is_message(&self, name: &str) -> bool {
        self.0.contains_key(name) && name.split_once('.').is_some_and(|(_, name)| !CUSTOM.contains(&name))
    }

    fn read_folder(&mut self, folder: &Path) {
        for entry in fs::read_dir(folder).expect("a release that the crate has") {
            let path = entry.expect("a readable folder").path();
            if path.is_dir() {
                self.read_folder(&path);
            } else {
                self.0.extend(definition(&fs::read_to_string(path).expect("a readable source file")));
            }
        }
    }
}

/// The field of this JSON name in a type, or in one that is inline in that type.
fn find<'a>(table: &'a Messages, of: &str, name: &str) -> Option<&'a Field> {
    table[of].values().find_map(|field| match &*field.name {
        "-" => find(table, &field.of, name),
        own => (own == name).then_some(field),
    })
}

fn unmerged(name: &str, label: &'static str, of: &str) -> Field {
    Field { name: name.into(), label, of: of.into(), merge_key: None }
}

/// The type that a file defines.
fn definition(source: &str) -> Option<(String, Definition)> {
    let name = source.lines().next()?.strip_prefix("// Generated from definition ")?;
    let fields = source.lines().filter_map(|line| {
        let (json_name, rust_name) = line.trim().strip_prefix('"')?.split_once("\" => Field::Key_")?;
        let declaration = format!("    pub {}: ", rust_name.trim_end_matches(','));
        let of = source.lines().find_map(|line| line.strip_prefix(&declaration))?;
        let held = table_name(of.trim_end_matches([',', '>']), "::").unwrap_or_default();
        let labels = [("BTreeMap<", "{}"), ("Vec<", "[]")];
        let label = labels.iter().find(|(container, _)| of.contains(container)).map_or("*", |(_, label)| label);
        Some((json_name.to_owned(), unmerged(json_name, label, &held)))
    });
    let is_kind = source.contains("impl crate::Resource for");
    let is_listed = source.contains("impl crate::ListableResource for");
    Some((table_name(name, ".")?, Definition { fields: fields.collect(), is_kind, is_listed }))
}

/// `core/v1.Pod` for a path that ends in `core`, `v1` and `Pod`.
fn table_name(path: &str, separator: &str) -> Option<String> {
    let mut steps = path.rsplit(separator);
    let (name, version, group) = (steps.next()?, steps.next()?, steps.next()?);
    Some(format!("{group}/{version}.{name}"))
}

/// Has Cargo download the crate, for a package that is never built.
fn source(version: &str) -> PathBuf {
    let folder = tempfile::tempdir().expect("a temporary folder");
    let manifest = format!(
        "[package]\nname = 'reader'\nedition = '2021'\n[lib]\npath = 'lib.rs'\n\
         [dependencies]\nk8s-openapi = {{ version = '={version}', default-features = false }}\n"
    );
    fs::write(folder.path().join("Cargo.toml"), manifest).expect("a writable folder");
    let mut cargo = Command::new(env!("CARGO"));
    cargo.args(["metadata", "--format-version=1", "--filter-platform=x86_64-unknown-linux-gnu"]);
    let output = cargo.current_dir(&folder).stderr(Stdio::inherit()).output().expect("cargo");
    let metadata: Value = serde_json::from_slice(&output.stdout).expect("Cargo's metadata");
    let mut packages = metadata["packages"].as_array().into_iter().flatten();
    let package = packages.find(|package| package["name"] == "k8s-openapi").expect("the crate");
    Path::new(package["manifest_path"].as_str().expect("a path")).with_file_name("")
}
