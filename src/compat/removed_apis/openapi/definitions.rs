//! The schemas of removed kinds. Shapes and merge keys come from the type table, and descriptions from the successor.
//!
//! No field is `required`, since old versions had defaults for many. The upstream refuses what is really missing.

use std::collections::HashSet;

use serde_json::{Map, Value, json};

use super::{Additions, Dialect, Emit, GROUP_VERSION_KIND, definition_name, group_version_kind};
use crate::compat::removed_apis::convert::Difference;
use crate::compat::removed_apis::fields::Fields;
use crate::compat::removed_apis::schema::{Field, Label, Merge, Message, Type};
use crate::compat::removed_apis::versions::{Removed, SCALE_SUCCESSOR};

const PATCH_STRATEGY: &str = "x-kubernetes-patch-strategy";
/// What a field shares with the successor's, if the two are of one type.
const INHERITED: [&str; 4] =
    ["format", "x-kubernetes-list-type", "x-kubernetes-list-map-keys", "x-kubernetes-map-type"];
/// Strings that old manifests may have, though Kubernetes has dropped them from its types.
const RETIRED: [(&str, &str); 2] = [("ObjectMeta", "clusterName"), ("EventSeries", "state")];
/// The shared types that lead to a [`RETIRED`] field. Removed kinds get a copy of each, so the upstream's stay as they are.
pub const COPIED: [(&str, &str); 4] = [
    ("batch/v1", "JobSpec"),
    ("core/v1", "PersistentVolumeClaim"),
    ("core/v1", "PodTemplateSpec"),
    ("meta/v1", "ObjectMeta"),
];

impl Additions<'_> {
    pub fn definitions(self, emit: Emit) {
        let mut named = HashSet::new();
        for (row, successor) in self.rows(|successor, row| self.survey.defines(&definition_name(successor, row.kind))) {
            let successor = successor.unwrap_or(row.api_version);
            Writer { additions: self, row, successor, named: &mut named, pending: Vec::new(), emit }.write();
        }
    }
}

/// Writes the types of one row.
struct Writer<'a> {
    additions: Additions<'a>,
    row: &'static Removed,
    successor: &'static str,
    /// Written or pending, for any row.
    named: &'a mut HashSet<String>,
    pending: Vec<(String, &'static Message)>,
    emit: Emit<'a>,
}

impl Writer<'_> {
    fn write(mut self) {
        if self.row.successors.is_empty() {
            self.write_discarded();
        } else {
            for kind in self.kinds().iter().filter_map(|kind| Message::of_kind(self.row.api_version, kind)) {
                self.refer_to(kind);
            }
        }
        while let Some((name, message)) = self.pending.pop() {
            let definition = self.definition(message);
            (self.emit)(&name, &definition);
        }
    }

    /// Those that the row's version may have for it.
    fn kinds(&self) -> [String; 4] {
        [self.row.kind.into(), format!("{}List", self.row.kind), "Scale".into(), format!("{}Rollback", self.row.kind)]
    }

    /// The table has no type for a kind without a successor, and any `spec` is accepted.
    fn write_discarded(&mut self) {
        let Removed { api_version, kind, .. } = *self.row;
        let metadata = Message::of_kind("v1", "ObjectMeta").map_or(json!({}), |metadata| self.refer_to(metadata));
        let spec = json!({"type": "object", "x-kubernetes-preserve-unknown-fields": true});
        let items =
            json!({"type": "array", "items": self.additions.dialect.reference(&definition_name(api_version, kind))});
        let object = (kind.to_owned(), json!({"metadata": metadata, "spec": spec}));
        let list = (format!("{kind}List"), json!({"metadata": {"type": "object"}, "items": items}));
        for (kind, properties) in [object, list] {
            let description = format!("{kind} has no successor: vestibule discards it, and nothing is enforced.");
            let mut definition = json!({"description": description, "type": "object", "properties": properties});
            self.mark_as_kind(&mut definition, &kind);
            let name = definition_name(api_version, &kind);
            if !self.additions.survey.defines(&name) {
                (self.emit)(&name, &definition);
            }
        }
    }

    fn definition(&mut self, message: &'static Message) -> Value {
        let is_own = name_of(message) == definition_name(self.row.api_version, message.name);
        let successor = if message.name.starts_with("Scale") { SCALE_SUCCESSOR } else { self.successor };
        let new_message = if is_own { Message::of_kind(successor, message.name) } else { Some(message) };
        let new = new_message.map_or(Value::Null, |new| self.additions.survey.definition(&name_of(new)));

        let mut properties = Map::new();
        self.add_fields(&mut properties, message, &new["properties"]);
        for (name, property) in new["properties"].as_object().into_iter().flatten() {
            if !properties.contains_key(name) && new_message.is_some_and(|new| is_passed_through(new, name)) {
                properties.insert(name.clone(), property.clone());
            }
        }
        for (_, name) in RETIRED.iter().filter(|(owner, _)| *owner == message.name) {
            let retired =
                json!({"description": "Kubernetes has dropped this field, and ignores it.", "type": "string"});
            properties.entry(*name).or_insert(retired);
        }

        let mut definition = json!({"type": "object"});
        inherit(&mut definition, &new);
        // To kubectl, an empty list of properties would allow none.
        if !properties.is_empty() {
            definition["properties"] = properties.into();
        }
        if is_own && self.kinds().iter().any(|kind| kind == message.name) {
            self.mark_as_kind(&mut definition, message.name);
            let Removed { api_version, release, .. } = self.row;
            let note = format!(
                "{api_version} is unavailable in v{release}+. vestibule translates it to {successor}, from which these \
                 descriptions come, so a default that they name may differ."
            );
            add_paragraph(&mut definition, &note);
        }
        definition
    }

    fn mark_as_kind(&self, definition: &mut Value, kind: &str) {
        for name in ["properties.apiVersion", "properties.kind"] {
            definition.put_default(name, json!({"type": "string"}));
        }
        definition[GROUP_VERSION_KIND] = json!([group_version_kind(self.row.api_version, kind)]);
    }

    fn add_fields(&mut self, properties: &mut Map<String, Value>, message: &'static Message, new: &Value) {
        for field in &message.fields {
            match (field.name, field.of.message()) {
                (Some(name), _) => drop(properties.insert(name.into(), self.property(field, &new[name]))),
                (None, Some(inline)) => self.add_fields(properties, inline, new),
                (None, None) => {}
            }
        }
    }

    fn property(&mut self, field: &'static Field, new: &Value) -> Value {
        let element = self.element(field.of);
        let mut property = match field.label {
            Label::List => json!({"type": "array", "items": element}),
            Label::Map => json!({"type": "object", "additionalProperties": element}),
            // In v3, whatever stands beside a reference is ignored.
            _ if self.additions.dialect == Dialect::V3 && element["$ref"].is_string() => json!({"allOf": [element]}),
            _ => element,
        };
        inherit(&mut property, new);
        if let Some(default) = self.old_default(field) {
            add_paragraph(&mut property, &format!("In {}, the default is {default}.", self.row.api_version));
        }

        // The merge keys are the table's, because patches are applied by those.
        let retains_keys = new.text(PATCH_STRATEGY).contains("retainKeys");
        let strategies = [field.merge.map(|_| "merge"), retains_keys.then_some("retainKeys")];
        let strategy = Vec::from_iter(strategies.into_iter().flatten()).join(",");
        if !strategy.is_empty() {
            property[PATCH_STRATEGY] = strategy.into();
        }
        if let Some(Merge::ByKey(key)) = field.merge {
            property["x-kubernetes-patch-merge-key"] = key.into();
        }
        property
    }

    fn element(&mut self, of: Type) -> Value {
        let is_v3 = self.additions.dialect == Dialect::V3;
        let string_or = |other: &str| match is_v3 {
            true => json!({"oneOf": [{"type": other}, {"type": "string"}]}),
            false => json!({"type": "string"}),
        };
        let time = || json!({"type": "string", "format": "date-time"});
        match of {
            Type::Bool => json!({"type": "boolean"}),
            Type::Int => json!({"type": "integer"}),
            Type::Double => json!({"type": "number", "format": "double"}),
            Type::String => json!({"type": "string"}),
            Type::Bytes => json!({"type": "string", "format": "byte"}),
            Type::Strings => json!({"type": "array", "items": {"type": "string"}}),
            Type::Time => self.refer_to_scalar("apis.meta.v1.Time", time()),
            Type::MicroTime => self.refer_to_scalar("apis.meta.v1.MicroTime", time()),
            Type::Quantity => self.refer_to_scalar("api.resource.Quantity", string_or("number")),
            Type::IntOrString => {
                let mut schema = string_or("integer");
                schema["format"] = "int-or-string".into();
                self.refer_to_scalar("util.intstr.IntOrString", schema)
            }
            // Only within a custom resource's schema can it be any value.
            Type::Raw if self.row.kind != "CustomResourceDefinition" => json!({"type": "object"}),
            Type::Raw | Type::SchemaOrArray(_) | Type::SchemaOrBool(_) | Type::SchemaOrStrings(_) => json!({}),
            Type::Message(_) => of.message().map_or(json!({}), |message| self.refer_to(message)),
        }
    }

    /// A reference to nothing would make kubectl refuse the whole document, so what the upstream lacks is written here.
    fn refer_to(&mut self, message: &'static Message) -> Value {
        let name = match COPIED.contains(&(message.package, message.name)) {
            true => definition_name(&format!("{}beta1", message.package), message.name),
            false => name_of(message),
        };
        if self.claim(&name) {
            self.pending.push((name.clone(), message));
        }
        self.additions.dialect.reference(&name)
    }

    fn refer_to_scalar(&mut self, name: &str, schema: Value) -> Value {
        let name = format!("io.k8s.apimachinery.pkg.{name}");
        if self.claim(&name) {
            (self.emit)(&name, &schema);
        }
        self.additions.dialect.reference(&name)
    }

    /// Whether the definition has yet to be written.
    fn claim(&mut self, name: &str) -> bool {
        !self.additions.survey.defines(name) && self.named.insert(name.into())
    }

    fn old_default(&self, field: &'static Field) -> Option<&'static str> {
        let field_at = |place: &'static str, path: &'static str| {
            let (mut message, mut found) = (Message::of_kind(self.row.api_version, self.row.kind), None);
            for step in place.split('.').chain(path.split('.')) {
                let (field, _) = message?.field(step.trim_end_matches("[]"))?;
                (message, found) = (field.of.message(), Some(field));
            }
            found
        };
        self.row.differences.iter().find_map(|difference| {
            let Difference::Defaults(place, defaults) = difference else { return None };
            let is_it = |path| field_at(place, path).is_some_and(|found| std::ptr::eq(found, field));
            defaults.iter().find(|(path, _)| is_it(path)).map(|(_, value)| *value)
        })
    }
}

fn name_of(message: &Message) -> String {
    definition_name(message.package, message.name)
}

/// Whether the successor has gained the field since it began. Translation leaves such a field alone in both directions,
/// whereas one that the successor began with stands for an old one.
fn is_passed_through(successor: &'static Message, name: &str) -> bool {
    let began = successor.fields.iter().map(|field| field.since).min();
    successor.field(name).is_none_or(|(field, _)| Some(field.since) > began)
}

fn inherit(schema: &mut Value, new: &Value) {
    let shared = if schema["type"] == new["type"] { &INHERITED[..] } else { &[] };
    for name in shared.iter().chain(&["description"]).filter(|name| !new[name].is_null()) {
        schema[name] = new[name].clone();
    }
}

fn add_paragraph(schema: &mut Value, paragraph: &str) {
    schema["description"] = format!("{}\n\n{paragraph}", schema.text("description")).trim_start().into();
}
