//! The paths of removed resources. In those, kubectl finds a resource's kind, its kinds of patch, and whether the server
//! can do a dry run and validate fields.

use serde_json::{Map, Value, json};

use super::survey::{Endpoint, Operations};
use super::{Additions, Dialect, Emit, GROUP_VERSION_KIND, definition_name, group_version_kind};
use crate::compat::removed_apis::convert::Difference;
use crate::compat::removed_apis::discovery::had;
use crate::compat::removed_apis::versions::Removed;

const FORMATS: &[&str] = &["application/json", "application/yaml", "application/vnd.kubernetes.protobuf"];
const PATCHES: &[&str] = &[
    "application/strategic-merge-patch+json",
    "application/json-patch+json",
    "application/merge-patch+json",
    "application/apply-patch+yaml",
];
/// The first release whose servers validated fields by default. Clients validate a version that was gone by then
/// themselves, as they always did: the upstream sees only the converted object, and Helm doesn't ask it to be strict.
const FIELD_VALIDATION_SINCE: &str = "1.25";

/// A name and a type.
type Parameter = (&'static str, &'static str);

const SELECT: &[Parameter] = &[("fieldSelector", "string"), ("labelSelector", "string")];
const LIST: &[Parameter] = &[
    ("continue", "string"),
    ("limit", "integer"),
    ("resourceVersion", "string"),
    ("timeoutSeconds", "integer"),
    ("watch", "boolean"),
];
const WRITE: &[Parameter] = &[("dryRun", "string"), ("fieldManager", "string")];
const DELETE: &[Parameter] =
    &[("dryRun", "string"), ("gracePeriodSeconds", "integer"), ("propagationPolicy", "string")];

impl Additions<'_> {
    pub fn paths(self, emit: Emit) {
        for (row, successor) in self.rows(|successor, row| self.survey.serves(successor, row.plural)) {
            let only = |methods: &[&'static str]| Operations { methods: methods.into(), has_field_validation: false };
            let mut endpoints = match successor {
                Some(successor) => self.survey.endpoints(successor, row.plural),
                None => [("", &["get", "post", "delete"][..]), ("/{name}", &["get", "put", "delete", "patch"])]
                    .map(|(tail, methods)| (Endpoint { scope: "", tail }, only(methods)))
                    .into(),
            };
            endpoints.retain(|endpoint, _| had(row, endpoint.tail.trim_start_matches("/{name}/")));
            if row.has(|difference| matches!(difference, Difference::Rollback)) {
                let rollback = Endpoint { scope: "namespaces/{namespace}/", tail: "/{name}/rollback" };
                endpoints.insert(rollback, only(&["post"]));
            }
            for (endpoint, operations) in endpoints {
                let path = format!("/apis/{}/{}{}{}", row.api_version, endpoint.scope, row.plural, endpoint.tail);
                let validates = operations.has_field_validation && row.release > FIELD_VALIDATION_SINCE;
                let mut item = Map::new();
                for method in operations.methods {
                    item.insert(method.into(), self.operation(row, endpoint, method, validates));
                }
                let variables = ["name", "namespace"].into_iter().filter(|name| path.contains(&format!("{{{name}}}")));
                item.insert(
                    "parameters".into(),
                    variables.map(|name| self.parameter((name, "string"), "path")).collect(),
                );
                emit(&path, &item.into());
            }
        }
    }

    fn operation(self, row: &Removed, endpoint: Endpoint, method: &str, validates: bool) -> Value {
        let kind = match endpoint.tail {
            "/{name}/scale" => "Scale",
            "/{name}/rollback" => "DeploymentRollback",
            _ => row.kind,
        };
        let schema_of = |kind: &str| self.dialect.reference(&definition_name(row.api_version, kind));
        let write = [WRITE, if validates { &[("fieldValidation", "string")] } else { &[] }].concat();
        let (is_collection, is_watch) = (endpoint.tail.is_empty(), endpoint.scope.starts_with("watch/"));
        let (action, query, reply) = match method {
            "get" if is_watch => (if is_collection { "watchlist" } else { "watch" }, [SELECT, LIST].concat(), None),
            "get" if is_collection => ("list", [SELECT, LIST].concat(), Some(schema_of(&format!("{kind}List")))),
            "get" => (method, Vec::new(), Some(schema_of(kind))),
            "delete" if is_collection => ("deletecollection", [SELECT, DELETE].concat(), None),
            "delete" => (method, DELETE.into(), None),
            "patch" => (method, [&write[..], &[("force", "boolean")]].concat(), Some(schema_of(kind))),
            _ => (method, write, (kind != "DeploymentRollback").then(|| schema_of(kind))),
        };
        let body = match method {
            // kubectl can't make a strategic patch for a custom resource's schema, and warns each time that it tries.
            "patch" if kind == "CustomResourceDefinition" => Some((&PATCHES[1..], json!({"type": "object"}))),
            "patch" => Some((PATCHES, json!({"type": "object"}))),
            "post" | "put" => Some((FORMATS, schema_of(kind))),
            _ => None,
        };

        let mut operation = json!({"x-kubernetes-action": action});
        operation[GROUP_VERSION_KIND] = group_version_kind(row.api_version, kind);
        let mut parameters = Vec::from_iter(query.into_iter().map(|parameter| self.parameter(parameter, "query")));
        let mut response = json!({"description": "OK"});
        if self.dialect == Dialect::V2 {
            operation["produces"] = FORMATS.into();
            if let Some((media_types, schema)) = body {
                operation["consumes"] = media_types.into();
                parameters.push(json!({"name": "body", "in": "body", "required": true, "schema": schema}));
            }
            if let Some(schema) = reply {
                response["schema"] = schema;
            }
        } else {
            if let Some((media_types, schema)) = body {
                operation["requestBody"] = json!({"content": content(media_types, &schema), "required": true});
            }
            if let Some(schema) = reply {
                response["content"] = content(FORMATS, &schema);
            }
        }
        operation["parameters"] = parameters.into();
        operation["responses"][if method == "post" { "201" } else { "200" }] = response;
        operation
    }

    fn parameter(self, (name, of): Parameter, place: &str) -> Value {
        let mut parameter = match self.dialect {
            Dialect::V2 => json!({"name": name, "in": place, "type": of}),
            Dialect::V3 => json!({"name": name, "in": place, "schema": {"type": of}}),
        };
        if place == "path" {
            parameter["required"] = true.into();
        }
        parameter
    }
}

fn content(media_types: &[&str], schema: &Value) -> Value {
    media_types.iter().map(|media_type| (*media_type, json!({"schema": schema}))).collect()
}
