//! What each part of a reply is, and so which of its members a release knows.

use crate::api::route::{Route, Verb};
use crate::compat::removed_apis::schema::{Label, Message, Type};

/// What a value is. The elements of an array have the array's own shape.
#[derive(Clone, Copy)]
pub enum Shape {
    /// Free-form, and never looked into.
    Free,
    Message(&'static Message),
    /// A map, whose keys are free.
    MapOf(&'static Message),
    WatchEvent,
    /// An object that says what it is, until it has. The request tells whether it is a list: a custom resource may
    /// have `items` of its own.
    Tagged {
        is_list: bool,
    },
    /// A kind that the schema lacks, of which only `metadata` is known.
    Custom {
        is_list: bool,
    },
}

impl Shape {
    /// `None` if the reply holds none of Kubernetes' types.
    pub fn of_reply(route: &Route) -> Option<Self> {
        if route.is_head() || route.is_relayed() {
            return None;
        }
        if route.is_watch() {
            return Some(Self::WatchEvent);
        }
        if route.resource().is_some() {
            return Some(Self::Tagged { is_list: matches!(route.verb(), Verb::List | Verb::DeleteCollection) });
        }
        match route.raw_path().split('/').nth(1)? {
            "api" | "apis" => Some(Self::Tagged { is_list: false }),
            "version" => Some(Self::named("pkg/version.Info")),
            _ => None,
        }
    }

    /// The shape of a [`Self::Tagged`] object. Go writes a built-in kind's `kind` and `apiVersion` before all else.
    pub fn of_kind(api_version: &str, kind: &str, is_list: bool, minor: u32) -> Self {
        match Message::of_reply(api_version, kind) {
            Some(message) if message.since() <= minor => Self::Message(message),
            Some(_) => Self::Free,
            None => Self::Custom { is_list },
        }
    }

    /// The shape of an object's member. `None` if the release doesn't know it.
    #[inline]
    pub fn member(self, name: &[u8], minor: u32) -> Option<Self> {
        match (self, name) {
            (Self::Message(message), _) => Self::field(message, name, minor),
            (Self::MapOf(values), _) => Some(Self::Message(values)),
            (Self::WatchEvent, b"object") => Some(Self::Tagged { is_list: false }),
            (Self::WatchEvent, _) => (name == b"type").then_some(Self::Free),
            (Self::Custom { is_list: false }, b"metadata") => Some(Self::named("meta/v1.ObjectMeta")),
            (Self::Custom { is_list: true }, b"metadata") => Some(Self::named("meta/v1.ListMeta")),
            (Self::Custom { is_list: true }, b"items") => Some(Self::Custom { is_list: false }),
            _ => Some(Self::Free),
        }
    }

    #[inline]
    fn field(message: &'static Message, name: &[u8], minor: u32) -> Option<Self> {
        let Some((field, _)) = message.json_field(name) else {
            // The schema leaves out `TypeMeta`.
            return matches!(name, b"apiVersion" | b"kind").then_some(Self::Free);
        };
        field.is_in(minor).then(|| match (field.of.message(), field.label) {
            (Some(values), Label::Map) => Self::MapOf(values),
            (Some(inner), _) => Self::Message(inner),
            (None, Label::Plain) if field.of == Type::Raw && message.name == "TableRow" => {
                Self::Tagged { is_list: false }
            }
            (None, _) => Self::Free,
        })
    }

    fn named(name: &str) -> Self {
        Message::named(name).map_or(Self::Free, Self::Message)
    }
}
