//! Prints `data/types.txt`: the fields of Kubernetes' types, as real apiservers have them.
//!
//! Go's struct tags hold what no published schema has in one place: JSON names, protobuf numbers and merge keys.

mod bindings;
mod go_types;

use std::collections::{BTreeMap, HashSet};
use std::fmt;

use lab::{Release, Tool};

use self::bindings::Bindings;
use self::go_types::{Kind, Program, Type};

/// Oldest first. The last gives the types, and the others tell how old each field is.
const SERVERS: [(u32, Release); 14] = [
    (17, Release::V1_17),
    (18, Release::Other("1.18.8")),
    (20, Release::Other("1.20.3")),
    (21, Release::V1_21),
    (22, Release::Other("1.22.4")),
    (23, Release::V1_23),
    (24, Release::Other("1.24.3")),
    (25, Release::Other("1.25.3")),
    (29, Release::Other("1.29.4")),
    (30, Release::Other("1.30.3")),
    (31, Release::V1_31),
    (32, Release::Other("1.32.3")),
    (33, Release::Other("1.33.4")),
    (34, Release::Current),
];
/// The releases that conda-forge lacks, each with a version of the k8s-openapi crate that describes it.
const BINDINGS: [(u32, &str); 4] = [(19, "0.14.0"), (26, "0.20.0"), (27, "0.20.0"), (28, "0.20.0")];
/// The same for the releases after the last server. Their new fields have no protobuf number in the file.
const LATER_BINDINGS: [(u32, &str); 3] = [(35, "0.29.0"), (36, "0.29.0"), (37, "0.29.0")];
const API_PACKAGES: [&str; 3] =
    ["k8s.io/api/", "k8s.io/apiextensions-apiserver/pkg/apis/", "k8s.io/kube-aggregator/pkg/apis/"];
/// Groups that an apiserver sends to webhooks, and does not serve.
const LEFT_OUT: [&str; 2] = ["admission/", "imagepolicy/"];
const META_KINDS: [&str; 9] = [
    "APIGroup",
    "APIGroupList",
    "APIResourceList",
    "APIVersions",
    "DeleteOptions",
    "PartialObjectMetadata",
    "PartialObjectMetadataList",
    "Status",
    "Table",
];
/// Their JSON is not that of their fields, so the proxy has code for each.
const CUSTOM: [&str; 10] = [
    "FieldsV1",
    "IntOrString",
    "JSON",
    "JSONSchemaPropsOrArray",
    "JSONSchemaPropsOrBool",
    "JSONSchemaPropsOrStringArray",
    "MicroTime",
    "Quantity",
    "RawExtension",
    "Time",
];

const HEADER: &str = "\
# The types of the Kubernetes API, which are Copyright The Kubernetes Authors and under the Apache License 2.0.
# Read from kube-apiserver binaries and k8s-openapi by `cargo run -p lab --example schema > types.txt`. Do not edit.
# The releases are the oldest, the newest that a server was read for, and the newest.
# Each field has its protobuf number (- if unknown), JSON name (- if inline), type, first release, and merge key.
# A retired field has its number, JSON name, and first and last release.";

type Messages = BTreeMap<String, BTreeMap<Key, Field>>;

/// What identifies a field in every release.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord, Hash)]
enum Key {
    Number(u32),
    Name(String),
}

impl fmt::Display for Key {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Number(number) => number.fmt(f),
            Self::Name(_) => f.write_str("-"),
        }
    }
}

#[derive(Clone)]
struct Field {
    name: String,
    /// `*`, `[]` or `{}` for a pointer, a list or a map.
    label: &'static str,
    of: String,
    merge_key: Option<String>,
}

fn main() {
    let releases = SERVERS.map(|(minor, release)| {
        let file = std::fs::read(Tool::ApiServer(release).path()).expect("a readable kube-apiserver");
        (minor, messages(&Program::read(&file)))
    });
    let [.., (newest_minor, newest)] = &releases;
    let (mut since, mut retired) = (BTreeMap::new(), BTreeMap::new());
    for (minor, older) in &releases {
        // Types get renamed, so they are paired by their place and not only by their name.
        let mut pairs: Vec<_> = newest.keys().map(|name| (name, name)).collect();
        let mut seen = HashSet::new();
        while let Some((new, old)) = pairs.pop() {
            let (Some(fields), Some(old_fields)) = (newest.get(new), older.get(old)) else { continue };
            for (number, old_field) in old_fields.iter().filter(|(number, _)| seen.insert((new, old, *number))) {
                match fields.get(number) {
                    Some(field) => {
                        since.entry((new, number)).or_insert(*minor);
                        pairs.push((&field.of, &old_field.of));
                    }
                    None => retired.entry((new, number)).or_insert((&old_field.name, *minor, *minor)).2 = *minor,
                }
            }
        }
    }
    for (minor, version) in BINDINGS {
        let bindings = Bindings::fetch(version, minor);
        for ((name, _), (field, first, last)) in &mut retired {
            if bindings.has(name, field) {
                (*first, *last) = (minor.min(*first), minor.max(*last));
            }
        }
        let found = bindings.fields_among(newest);
        let described: HashSet<_> = found.iter().map(|(name, _)| *name).collect();
        let next = releases.partition_point(|(server, _)| *server < minor);
        let ((_, before), (after, _)) = (&releases[next - 1], &releases[next]);
        for (field @ (name, _), first) in &mut since {
            // OpenAPI leaves out the versions that are no longer served, though clients still have their types. In
            // doubt a field is taken for older, so that a client that knows it can remove it.
            let is_in_doubt = first == after && before.contains_key(*name) && !described.contains(name);
            if found.contains(field) || is_in_doubt {
                *first = minor.min(*first);
            }
        }
    }

    let (mut table, mut added) = (newest.clone(), BTreeMap::new());
    for (minor, version) in LATER_BINDINGS {
        added.extend(Bindings::fetch(version, minor).add_to(&mut table).into_iter().map(|field| (field, minor)));
    }

    let mut minors = Vec::from(SERVERS.map(|(minor, _)| minor));
    minors.extend(BINDINGS.iter().chain(&LATER_BINDINGS).map(|(minor, _)| minor));
    minors.sort_unstable();
    let (oldest, last) = (minors[0], minors[minors.len() - 1]);
    assert!(minors.iter().copied().eq(oldest..=last), "a release is skipped: {minors:?}");
    println!("{HEADER}\nreleases {oldest} {newest_minor} {last}");
    for (name, fields) in &table {
        println!("{name}");
        for (key, Field { name: field, label, of, merge_key }) in fields {
            let since = added.get(&(name.clone(), key.clone())).or(since.get(&(name, key))).unwrap_or(newest_minor);
            let merge_key = merge_key.as_ref().map_or(String::new(), |key| format!(" {key}"));
            println!(" {key} {field} {label}{of} {since}{merge_key}");
        }
        for ((_, key), (field, first, last)) in retired.iter().filter(|((of, _), _)| *of == name) {
            println!(" {key} retired {field} {first} {last}");
        }
    }
}

/// Every kind that is not alpha, the reply to `/version`, and the types that those contain.
fn messages(program: &Program) -> Messages {
    let mut messages = Messages::new();
    for linked in program.linked() {
        let Kind::Pointer(target) = program.kind(linked) else { continue };
        let (Some((package, name)), Kind::Struct(fields)) = (program.name(target), program.kind(target)) else {
            continue;
        };
        let package = package.rsplit("vendor/").next().unwrap_or_default();
        let is_api = API_PACKAGES.iter().filter_map(|prefix| package.strip_prefix(prefix)).any(|rest| {
            rest.contains("/v") && !rest.contains("alpha") && !LEFT_OUT.iter().any(|group| rest.starts_with(group))
        });
        let is_kind = fields.first().and_then(|first| program.name(first.of)).is_some_and(|(_, of)| of == "TypeMeta");
        let is_meta = package.ends_with("apimachinery/pkg/apis/meta/v1") && META_KINDS.contains(&&*name);
        let is_version = package.ends_with("apimachinery/pkg/version") && name == "Info";
        if is_version || is_kind && (is_meta || is_api && !name.ends_with("Options")) {
            describe(program, target, &mut messages);
        }
    }
    messages
}

/// The name of a type in the file. A struct is added to `messages`.
fn describe(program: &Program, of: Type, messages: &mut Messages) -> String {
    let fields = match program.kind(of) {
        Kind::Bool => return "bool".into(),
        Kind::Int32 | Kind::Int64 => return "int".into(),
        Kind::Float64 => return "double".into(),
        Kind::String => return "string".into(),
        Kind::Slice(item) if matches!(program.kind(item), Kind::Byte) => return "bytes".into(),
        Kind::Slice(item) if matches!(program.kind(item), Kind::String) => return "Strings".into(),
        Kind::Struct(fields) => fields,
        Kind::Interface => return "JSON".into(),
        _ => panic!("a field has a type that the file can't describe: {:?}", program.name(of)),
    };
    let (package, name) = program.name(of).expect("a named struct");
    if CUSTOM.contains(&&*name) {
        return name;
    }
    let mut path = package.rsplit('/');
    let (version, group) = (path.next().unwrap_or_default(), path.next().unwrap_or_default());
    let name = format!("{group}/{version}.{name}");
    if !messages.contains_key(&name) {
        // Entered first, because a type may contain itself.
        messages.insert(name.clone(), BTreeMap::new());
        let fields = fields.iter().filter_map(|field| describe_field(program, field, messages)).collect();
        messages.insert(name.clone(), fields);
    }
    name
}

fn describe_field(program: &Program, field: &go_types::Field, messages: &mut Messages) -> Option<(Key, Field)> {
    let name = field.tag("json")?.split(',').next().filter(|name| !name.is_empty()).unwrap_or("-").to_owned();
    let key = match field.tag("protobuf").and_then(|tag| tag.split(',').nth(1)?.parse().ok()) {
        Some(number) => Key::Number(number),
        // `TypeMeta`, and what JSON leaves out.
        None if name == "-" => return None,
        None => Key::Name(name.clone()),
    };
    let is_wrapped = program.name(field.of).is_some_and(|(_, name)| name == "Verbs");
    let (label, of) = match program.kind(field.of) {
        Kind::Pointer(target) => ("*", target),
        Kind::Slice(item) if !is_wrapped && !matches!(program.kind(item), Kind::Byte) => ("[]", item),
        Kind::Map(value) => ("{}", value),
        _ => ("", field.of),
    };
    let is_merged = field.tag("patchStrategy").is_some_and(|strategy| strategy.contains("merge"));
    let merge_key = is_merged.then(|| field.tag("patchMergeKey").unwrap_or("-").to_owned());
    Some((key, Field { name, label, of: describe(program, of, messages), merge_key }))
}
