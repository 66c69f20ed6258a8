//! Content negotiation. The upstream is asked for JSON, so the choice of the client's format is made here.

use http::{HeaderValue, StatusCode};

use super::status_error::StatusError;
use crate::api::media::{Format, MediaType};

const JSON: &str = "application/json";
/// No client names more, and each takes some work.
const MOST_CLAUSES: usize = 32;

pub struct Accepted {
    pub format: Format,
    pub view: View,
    /// The clause that has decided.
    pub clause: HeaderValue,
    /// What to ask of the upstream: the same views, in JSON.
    pub in_json: HeaderValue,
}

/// What the `as` parameter asks for.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum View {
    Object,
    Table,
    /// The same in every version, so it needs no translation.
    Metadata,
}

impl Accepted {
    /// The first clause that an apiserver could answer decides, as it does there.
    pub fn negotiate(accept: Option<&HeaderValue>, is_watch: bool) -> Result<Self, StatusError> {
        let accept = accept.and_then(|accept| accept.to_str().ok()).filter(|accept| !accept.trim().is_empty());
        let mut clauses: Vec<_> = accept.unwrap_or(JSON).split(',').take(MOST_CLAUSES).map(MediaType).collect();
        let wildcards = |clause: &MediaType| clause.essence().matches('*').count();
        clauses.sort_by(|a, b| b.weight().total_cmp(&a.weight()).then(wildcards(a).cmp(&wildcards(b))));

        let offers: Vec<_> =
            clauses.into_iter().filter_map(|clause| Some((offer(clause, is_watch)?, clause))).collect();
        let in_json = offers.iter().map(|(_, clause)| {
            let parameters =
                clause.parts().skip(1).filter(|part| !part.starts_with("q=") && !part.starts_with("stream="));
            [JSON].into_iter().chain(parameters).collect::<Vec<_>>().join(";")
        });
        let in_json = in_json.collect::<Vec<_>>().join(",");
        let accepted = offers.first().and_then(|&((format, view), MediaType(clause))| {
            Some(Self { format, view, clause: clause.trim().parse().ok()?, in_json: in_json.parse().ok()? })
        });
        accepted.ok_or_else(|| StatusError::new(StatusCode::NOT_ACCEPTABLE, "ask for JSON, YAML or protobuf"))
    }
}

fn offer(clause: MediaType, is_watch: bool) -> Option<(Format, View)> {
    let view = match clause.parts().find_map(|part| part.strip_prefix("as=")) {
        None | Some("APIGroupDiscoveryList") => View::Object,
        _ if !clause.parts().any(|part| part == "g=meta.k8s.io") => return None,
        Some("Table") => View::Table,
        Some("PartialObjectMetadata" | "PartialObjectMetadataList") => View::Metadata,
        Some(_) => return None,
    };
    let format = match clause.format().or(clause.is_rewritable().then_some(Format::Json))? {
        Format::Yaml if is_watch => return None,
        Format::Protobuf | Format::ProtobufWatch if view == View::Table => return None,
        Format::Protobuf | Format::ProtobufWatch if is_watch => Format::ProtobufWatch,
        Format::ProtobufWatch => Format::Protobuf,
        format => format,
    };
    Some((format, view))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_first_clause_that_can_be_answered_decides() {
        const PROTOBUF: &str = "application/vnd.kubernetes.protobuf";
        for (accept, is_watch, expected) in [
            ("".into(), false, Some((Format::Json, View::Object, JSON))),
            (
                format!("*/*, {PROTOBUF}"),
                true,
                Some((Format::ProtobufWatch, View::Object, "application/json,application/json")),
            ),
            (
                format!("{PROTOBUF};as=Table;g=meta.k8s.io, application/yaml"),
                false,
                Some((Format::Yaml, View::Object, JSON)),
            ),
            (
                "application/cbor, application/yaml;q=0.5;as=Table;g=meta.k8s.io".into(),
                false,
                Some((Format::Yaml, View::Table, "application/json;as=Table;g=meta.k8s.io")),
            ),
            ("application/yaml".into(), true, None),
            ("text/html".into(), false, None),
        ] {
            let accepted = Accepted::negotiate(Some(&accept.parse().unwrap()), is_watch).ok();
            let got =
                accepted.as_ref().map(|accepted| (accepted.format, accepted.view, accepted.in_json.to_str().unwrap()));
            assert_eq!(got, expected, "{accept}");
        }
    }
}
