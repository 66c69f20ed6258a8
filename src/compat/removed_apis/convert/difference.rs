//! One way in which an old version differs from its successor, and how to undo it in each direction.

use serde_json::Value;

use crate::codec::json::node::Node;
use crate::compat::removed_apis::fields::Fields;
use crate::compat::removed_apis::status_error::StatusError;

/// A request meets a version's differences in order, and a reply in reverse. The first string of a variant says where
/// it applies, as a path in which `name[]` stands for each element of a list. Values are JSON.
pub enum Difference {
    /// Fields and the values that the old version gave them if they were missing.
    Defaults(&'static str, &'static [(&'static str, &'static str)]),
    /// Defaults that depend on other fields.
    DefaultsBy(fn(&mut Value, &Context)),
    /// A field that the old version always showed, and the value that stood for none.
    AlwaysShown(&'static str, &'static str, &'static str),
    /// Old and new paths.
    Moved(&'static str, &'static [(&'static str, &'static str)]),
    Converted {
        to_old: fn(&mut Node),
        to_new: fn(&mut Value, &mut Context) -> Result<(), StatusError>,
    },
    /// Takes out of a request what the successor refuses, and what says nothing new.
    Trimmed(fn(&mut Value, &Context)),
    /// A delete that names no policy leaves the dependents alone.
    OrphansOnDelete,
    /// The status was written with the rest of the object, and had no subresource.
    StatusInUpdate,
    /// There was a `rollback` subresource.
    Rollback,
}

/// What the conversion of a request may depend on, and what it has to tell the client.
#[derive(Default)]
pub struct Context<'a> {
    /// The object that the request changes, in the successor's shape.
    pub stored: Option<&'a Value>,
    /// The resources that the upstream serves in the successor's version.
    pub served: &'a [&'static str],
    pub warnings: Vec<String>,
}

pub type Converted = Result<(), StatusError>;

impl Context<'_> {
    pub fn stored(&self, path: &str) -> &Value {
        self.stored.map_or(&Value::Null, |stored| stored.at(path))
    }
}

impl Difference {
    pub fn changes_replies(&self) -> bool {
        matches!(self, Self::AlwaysShown(..) | Self::Moved(..) | Self::Converted { .. })
    }

    /// Whether a patch would mean something else to the successor.
    pub fn changes_patches(&self) -> bool {
        self.changes_replies() || matches!(self, Self::Defaults(..) | Self::DefaultsBy(_) | Self::StatusInUpdate)
    }

    pub fn apply_defaults(&self, object: &mut Value, context: &Context) {
        match self {
            Self::Defaults(place, defaults) => object.each(place, &mut |parent| {
                defaults.iter().for_each(|(path, value)| parent.put_default(path, literal(value)));
            }),
            Self::DefaultsBy(apply) => apply(object, context),
            _ => {}
        }
    }

    pub fn to_new(&self, object: &mut Value, context: &mut Context) -> Converted {
        match self {
            Self::AlwaysShown(place, name, none) => object.each(place, &mut |parent| {
                if *parent.at(name) == literal(none) {
                    parent.remove(name);
                }
            }),
            Self::Moved(place, paths) => object.each(place, &mut |parent| {
                for (old, new) in *paths {
                    if let Some(value) = parent.remove(old) {
                        parent.put(new, value);
                    }
                }
            }),
            Self::Converted { to_new, .. } => to_new(object, context)?,
            Self::Trimmed(trim) => trim(object, context),
            _ => {}
        }
        Ok(())
    }

    pub fn to_old(&self, object: &mut Node) {
        match self {
            Self::AlwaysShown(place, name, none) => object.each(place, &mut |parent| {
                if parent.member(name).is_none() {
                    parent.insert(name, Node::Raw(none.as_bytes()));
                }
            }),
            Self::Moved(place, paths) => object.each(place, &mut |parent| {
                for (old, new) in paths.iter().rev() {
                    if let Some(value) = parent.take(new) {
                        parent.put(old, value);
                    }
                }
            }),
            Self::Converted { to_old, .. } => to_old(object),
            _ => {}
        }
    }
}

fn literal(json: &str) -> Value {
    serde_json::from_str(json).unwrap_or_default()
}

/// Removes an annotation from a reply, and returns its text.
pub fn take_annotation(object: &mut Node, name: &str) -> Option<String> {
    let metadata = object.member("metadata")?;
    let annotations = metadata.member("annotations")?;
    let text = annotations.remove(name)?.string();
    if annotations.is_empty() {
        metadata.remove("annotations");
    }
    text
}
