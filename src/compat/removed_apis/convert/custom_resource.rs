//! CustomResourceDefinitions, which had one schema for all versions and kept the fields that it didn't name.

use serde_json::{Value, json};

use super::difference::{Context, Converted, take_annotation};
use super::structural;
use crate::codec::json::node::Node;
use crate::codec::{MAX_VALUES, json};
use crate::compat::removed_apis::fields::Fields;
use crate::compat::removed_apis::status_error::StatusError;

/// Marks a definition whose schemas stand in for `preserveUnknownFields`, which `v1` refuses.
const PRESERVED: &str = "vestibule/preserve-unknown-fields";
const APPROVAL: &str = "api-approved.kubernetes.io";
const UNAPPROVED: &str = "unapproved, written as apiextensions.k8s.io/v1beta1";

/// What could be stated once for all versions, and its name within a version.
const SHARED: [(&str, &str); 4] = [
    ("validation", "schema"),
    ("subresources", "subresources"),
    ("additionalPrinterColumns", "additionalPrinterColumns"),
    ("selectableFields", "selectableFields"),
];
/// The apiserver's limit for a request, which the copies for all versions have to fit.
const MOST_COPIED_BYTES: usize = 3 << 20;

pub fn default_review_versions(definition: &mut Value, _: &Context) {
    const VERSIONS: &str = "spec.conversion.conversionReviewVersions";
    if definition.text("spec.conversion.strategy") == "Webhook" && definition.at(VERSIONS).is_blank() {
        definition.put(VERSIONS, ["v1beta1"]);
    }
}

pub fn versions_to_old(definition: &mut Node) {
    let Some(spec) = definition.member("spec") else { return };
    let Some(versions) = spec.member("versions").and_then(Node::elements) else { return };
    let Some((first, others)) = versions.split_first_mut() else { return };
    let mut shared = Vec::from_iter(first.member("name").map(|name| ("version", name.clone())));
    for (outer, inner) in SHARED {
        if others.iter_mut().all(|other| other.member(inner) == first.member(inner)) {
            others.iter_mut().for_each(|other| drop(other.remove(inner)));
            shared.extend(first.remove(inner).map(|value| (outer, value)));
        }
    }
    shared.into_iter().for_each(|(name, value)| spec.insert(name, value));
}

pub fn versions_to_new(definition: &mut Value, _: &mut Context) -> Converted {
    let Some(spec) = definition.get_mut("spec") else { return Ok(()) };
    match (spec.remove("version").filter(|name| !name.is_blank()), spec.list("versions").first()) {
        (Some(name), None) => spec.put("versions", json!([{"name": name, "served": true, "storage": true}])),
        (Some(name), Some(first)) if *first.at("name") != name => {
            return Err(StatusError::invalid("spec.version", "must match the first version in spec.versions"));
        }
        _ => {}
    }
    for (outer, inner) in SHARED {
        let Some(shared) = spec.remove(outer).filter(|shared| *shared != json!([])) else { continue };
        let (text, versions) = (shared.to_string(), spec.list("versions"));
        if versions.iter().any(|version| !version.at(inner).is_blank()) {
            return Err(StatusError::invalid(
                format!("spec.{outer}"),
                format!("can't be set beside a version's {inner}"),
            ));
        }
        let values = json::value::count(text.as_bytes());
        if text.len().saturating_mul(versions.len()) > MOST_COPIED_BYTES || values * versions.len() > MAX_VALUES {
            return Err(StatusError::invalid(
                format!("spec.{outer}"),
                "is too large to be stored once for each version",
            ));
        }
        spec.each("versions[]", &mut |version| version.put(inner, shared.clone()));
    }
    Ok(())
}

pub fn schemas_to_old(definition: &mut Node) {
    let is_preserving = take_annotation(definition, PRESERVED).is_some();
    if definition.get("metadata.annotations").and_then(|all| all.member(APPROVAL)).is_some_and(|is| is.is(UNAPPROVED)) {
        take_annotation(definition, APPROVAL);
    }
    let Some(spec) = definition.member("spec") else { return };
    if is_preserving {
        spec.insert("preserveUnknownFields", Node::Raw(b"true"));
        spec.each("versions[]", &mut |version| {
            let Some(schema) = version.get("schema.openAPIV3Schema") else { return };
            structural::restore(schema, 0);
            if schema.members().is_some_and(|keywords| keywords.iter().all(|(name, _)| *name == b"type")) {
                version.remove("schema");
            }
        });
    } else if spec.member("preserveUnknownFields").is_none() {
        spec.insert("preserveUnknownFields", Node::Raw(b"false"));
    }
}

pub fn schemas_to_new(definition: &mut Value, context: &mut Context) -> Converted {
    if !definition.at("spec").is_object() {
        return Ok(());
    }
    let group = format!(".{}", definition.text("spec.group"));
    let is_protected = group.ends_with(".k8s.io") || group.ends_with(".kubernetes.io");
    let stored_approval = context.stored.map(|stored| &stored.at("metadata.annotations")[APPROVAL]);
    if is_protected
        && definition.at("metadata.annotations")[APPROVAL].is_null()
        && stored_approval != Some(&Value::Null)
    {
        definition.annotate(APPROVAL, UNAPPROVED);
    }

    if *definition.at("spec.preserveUnknownFields") == false {
        return Ok(());
    }
    // A definition from before the removal may stay as it is.
    let is_exempt = *context.stored("spec.preserveUnknownFields") == true;
    definition.remove("spec.preserveUnknownFields");
    if is_exempt {
        definition.put("spec.preserveUnknownFields", true);
        return Ok(());
    }
    definition.annotate(PRESERVED, "true");
    let mut lost_metadata = false;
    definition.each("spec.versions[]", &mut |version| {
        version.put_default("schema.openAPIV3Schema", json!({}));
        version.each("schema.openAPIV3Schema", &mut |schema| lost_metadata |= structural::convert_root(schema));
    });
    if lost_metadata {
        let warning = "a schema can no longer restrict metadata beyond name and generateName, so the rest was left out";
        context.warnings.push(warning.into());
    }
    Ok(())
}
