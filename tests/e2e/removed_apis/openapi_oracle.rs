//! OpenAPI through the proxy has to take every manifest that a real old apiserver's took, and patch it alike.

use std::collections::{BTreeMap, BTreeSet};

use lab::Client;
use serde_json::{Value, json};

use super::samples::Sample;

const KIND: &str = "x-kubernetes-group-version-kind";

/// Where today's shared types differ from old ones in any version, by the end of a field's path.
const NOT_COMPARED: [&str; 4] = [
    // A merge key on a string, which meant nothing.
    "matchExpressions[].key",
    // The server always required it.
    "hostAliases[].ip",
    // A template may have no such container.
    "ephemeralContainers[].ports",
    // The server always refused it there.
    "volumeClaimTemplate.metadata.clusterName",
];

/// What validation and patches depend on.
#[derive(Debug, PartialEq)]
struct Shape {
    of: Value,
    strategy: Value,
    merge_key: Value,
}

#[derive(Default)]
struct Fields {
    shapes: BTreeMap<String, Shape>,
    required: BTreeSet<String>,
}

/// Returns the differences.
pub async fn compare(ours: &Client, theirs: &Client, samples: &[Sample]) -> Vec<String> {
    let read = async |client: &Client, path: &str| client.get(path).await.expect(200).json();
    let (v2, old) = (read(ours, "/openapi/v2").await, read(theirs, "/openapi/v2").await);
    let mut differences = Vec::new();
    for (sample, api_version) in samples.iter().flat_map(|sample| sample.versions.iter().map(move |v| (sample, v))) {
        let (group, version) = api_version.split_once('/').unwrap();
        let kind = json!({"group": group, "version": version, "kind": sample.kind});
        let v3 = read(ours, &format!("/openapi/v3/apis/{api_version}")).await;
        let expected = Fields::of(&old["definitions"], &kind);
        for (name, document, schemas) in [("v2", &v2, &v2["definitions"]), ("v3", &v3, &v3["components"]["schemas"])] {
            let mut differ =
                |what: String| differences.push(format!("OpenAPI {name}, {api_version} {}: {what}", sample.kind));
            let found = Fields::of(schemas, &kind);
            let is_compared = |path: &&String| !NOT_COMPARED.iter().any(|end| path.ends_with(end));
            for path in expected.shapes.keys().filter(is_compared) {
                if found.shapes.get(path) != expected.shapes.get(path) {
                    differ(format!("{path} is {:?}, not {:?}", found.shapes.get(path), expected.shapes[path]));
                }
            }
            for path in found.required.difference(&expected.required).filter(is_compared) {
                if expected.shapes.contains_key(path) {
                    differ(format!("{path} has become required"));
                }
            }
            let prefix = format!("/apis/{api_version}/");
            for operation in
                operations(&old, &prefix, &sample.plural).difference(&operations(document, &prefix, &sample.plural))
            {
                differ(format!("{operation} is missing"));
            }
        }
    }
    differences
}

fn operations(document: &Value, prefix: &str, plural: &str) -> BTreeSet<String> {
    let paths = document["paths"].as_object().unwrap().iter();
    let paths = paths.filter(|(path, _)| path.starts_with(prefix) && path.split('/').any(|part| part == plural));
    let mut operations = BTreeSet::new();
    for (path, item) in paths {
        for (method, operation) in item.as_object().unwrap().iter().filter(|(name, _)| *name != "parameters") {
            let mut parameters = operation["parameters"].as_array().into_iter().flatten();
            let has_dry_run = method == "patch" && parameters.any(|parameter| parameter["name"] == "dryRun");
            let (action, kind) = (&operation["x-kubernetes-action"], &operation[KIND]);
            operations
                .insert(format!("{action} {path} of {} {}, dry run: {has_dry_run}", kind["version"], kind["kind"]));
        }
    }
    assert!(!operations.is_empty(), "{prefix}{plural}");
    operations
}

impl Fields {
    fn of(schemas: &Value, kind: &Value) -> Self {
        let is_it = |schema: &&Value| schema[KIND].as_array().is_some_and(|kinds| kinds.contains(kind));
        let found = Vec::from_iter(schemas.as_object().unwrap().values().filter(is_it));
        assert_eq!(found.len(), 1, "{kind}");
        let mut fields = Self::default();
        fields.add(schemas, found[0], "", &[]);
        fields
    }

    /// `outer` are the types around this one, which may contain itself.
    fn add(&mut self, schemas: &Value, property: &Value, path: &str, outer: &[&str]) {
        let reference = property["$ref"].as_str().or(property["allOf"][0]["$ref"].as_str());
        let name = reference.and_then(|reference| reference.rsplit('/').next());
        let schema = name.map_or(property, |name| schemas.get(name).expect(name));
        // v2 calls a string what in v3 may also be a number.
        let of = if schema["oneOf"].is_array() { json!("string") } else { schema["type"].clone() };
        let extension = |name: &str| property[format!("x-kubernetes-patch-{name}")].clone();
        self.shapes
            .insert(path.into(), Shape { of, strategy: extension("strategy"), merge_key: extension("merge-key") });
        if name.is_some_and(|name| outer.contains(&name)) {
            return;
        }
        let outer = [outer, name.as_slice()].concat();
        for (name, property) in schema["properties"].as_object().into_iter().flatten() {
            self.add(schemas, property, &format!("{path}.{name}"), &outer);
        }
        for element in ["items", "additionalProperties"].iter().filter_map(|name| schema.get(name)) {
            self.add(schemas, element, &format!("{path}[]"), &outer);
        }
        let required = schema["required"].as_array().into_iter().flatten();
        self.required.extend(required.map(|name| format!("{path}.{}", name.as_str().unwrap())));
    }
}
