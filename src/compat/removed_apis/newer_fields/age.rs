//! Which fields a client is taken to know.

use crate::api::media::Format;
use crate::compat::removed_apis::schema;
use crate::compat::user_agent::{component_minor, is_helm, is_unnamed_go};

/// What tells the age of a client that is shown every field.
#[derive(Clone, Copy, Default)]
pub struct Writer<'a> {
    pub user_agent: &'a str,
    pub field_manager: Option<&'a str>,
    pub emulated_minor: Option<u32>,
}

impl Writer<'_> {
    pub fn is_helm(self) -> bool {
        is_helm(self.user_agent) || is_unnamed_go(self.user_agent) && self.field_manager.is_some_and(is_helm)
    }

    /// The newest release whose fields the writer's types have, if that is known.
    fn minor(self) -> Option<u32> {
        // Helm has no types of its own, and so drops no field.
        if self.is_helm() {
            return Some(u32::MAX);
        }
        if is_unnamed_go(self.user_agent) { self.emulated_minor } else { component_minor(self.user_agent) }
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct ClientAge {
    /// The newest release whose fields the client knows.
    pub(super) minor: u32,
    /// Whether newer fields are hidden from the client, and not just dropped by its own types.
    pub(super) is_filtered: bool,
}

impl ClientAge {
    /// For a client that is shown only the fields of this release.
    pub fn filtered(minor: u32) -> Self {
        Self { minor, is_filtered: true }
    }

    /// `None` unless the client is known to lack some of the schema's fields.
    pub fn in_current_version(writer: Writer) -> Option<Self> {
        writer.minor().filter(|minor| *minor < schema::newest_in_protobuf()).map(Self::typed)
    }

    /// For a write in a version that `release` has removed. `None` if the client may know fields that the schema lacks.
    pub fn in_removed_version(writer: Writer, release: &str, format: Option<Format>) -> Option<Self> {
        let newest = schema::newest_in_protobuf();
        // A client of unknown age can remove what it could in the last release that served the version.
        let minor = writer.minor().or_else(|| release.strip_prefix("1.")?.parse::<u32>().ok()?.checked_sub(1))?;
        // In protobuf, a client has been shown only the fields whose numbers the schema has.
        (minor <= newest || format == Some(Format::Protobuf)).then(|| Self::typed(minor.min(newest)))
    }

    /// The same client, if it has read a reply that was encoded here in `format`.
    pub fn reading(self, format: Option<Format>) -> Self {
        match format {
            Some(Format::Protobuf) => Self { minor: self.minor.min(schema::newest_in_protobuf()), ..self },
            _ => self,
        }
    }

    pub(super) fn typed(minor: u32) -> Self {
        Self { minor, is_filtered: false }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_client_newer_than_the_schema_cannot_have_read_every_field_in_protobuf() {
        let writer = Writer { user_agent: "kubectl/v1.99.0", ..Writer::default() };
        let age = |format| ClientAge::in_removed_version(writer, "1.22", Some(format));
        let newest = ClientAge::typed(schema::newest_in_protobuf());
        assert_eq!((age(Format::Json), age(Format::Protobuf)), (None, Some(newest)));
    }
}
