//! The media types and encodings that requests ask for and replies come in.

use http::header::ACCEPT_ENCODING;
use http::{HeaderMap, HeaderValue};

const PROTOBUF: &str = "application/vnd.kubernetes.protobuf";
/// Also the start of `application/cbor-seq`.
const CBOR: &str = "application/cbor";
/// The least weight that still means "acceptable".
const LAST_RESORT: &str = "q=0.001";

/// A format that can be rewritten.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Format {
    Json,
    Yaml,
    Protobuf,
    ProtobufWatch,
}

impl Format {
    pub fn of(content_type: &HeaderValue) -> Option<Format> {
        if content_type == "application/json" {
            return Some(Format::Json);
        }
        MediaType(content_type.to_str().ok()?).format()
    }
}

/// A replacement `Accept` header if CBOR could win over a format that we can rewrite.
///
/// CBOR is demoted, not dropped: the other format may be protobuf, which custom resources lack.
pub fn rewritable_accept(accept: &HeaderValue) -> Option<HeaderValue> {
    let accept = accept.to_str().ok().filter(|accept| accept.contains(CBOR))?;
    let clauses = accept.split(',').map(|clause| MediaType(clause.trim()));
    let (cbor, others): (Vec<_>, Vec<_>) = clauses.partition(|clause| clause.essence().starts_with(CBOR));

    let is_outweighed = |other: &MediaType| other.weight() > 0.0 && cbor.iter().any(|c| c.weight() >= other.weight());
    if !others.iter().any(|other| other.is_rewritable() && is_outweighed(other)) {
        return None;
    }
    let demoted = cbor.iter().map(|clause| {
        let unweighted = clause.parts().filter(|part| !part.starts_with("q="));
        unweighted.chain([LAST_RESORT]).collect::<Vec<_>>().join(";")
    });
    let clauses: Vec<_> = others.iter().map(|clause| clause.0.to_owned()).chain(demoted).collect();
    HeaderValue::try_from(clauses.join(",")).ok()
}

/// As the API server decides it: only the first header counts, and only a bare `gzip`.
pub fn accepts_gzip(headers: &HeaderMap) -> bool {
    let encodings = headers.get(ACCEPT_ENCODING).map(HeaderValue::as_bytes).unwrap_or_default();
    encodings.split(|&byte| byte == b',').any(|encoding| encoding.trim_ascii() == b"gzip")
}

/// A `Content-Type`, or one clause of an `Accept`.
#[derive(Clone, Copy)]
pub struct MediaType<'a>(pub &'a str);

impl<'a> MediaType<'a> {
    pub fn format(self) -> Option<Format> {
        let is = |name: &str| self.essence().eq_ignore_ascii_case(name);
        if is("application/json") {
            Some(Format::Json)
        } else if is("application/yaml") {
            Some(Format::Yaml)
        } else if is(PROTOBUF) {
            Some(if self.parts().any(|part| part == "stream=watch") { Format::ProtobufWatch } else { Format::Protobuf })
        } else {
            None
        }
    }

    /// The API server answers a wildcard with JSON.
    pub fn is_rewritable(self) -> bool {
        self.format().is_some() || matches!(self.essence(), "*/*" | "application/*")
    }

    pub fn weight(self) -> f32 {
        self.parts().find_map(|part| part.strip_prefix("q=")).map_or(1.0, |weight| weight.parse().unwrap_or(0.0))
    }

    pub fn essence(self) -> &'a str {
        self.parts().next().unwrap_or_default()
    }

    pub fn parts(self) -> impl Iterator<Item = &'a str> {
        self.0.split(';').map(str::trim)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_content_type_gives_the_format() {
        for (content_type, format) in [
            ("application/json", Some(Format::Json)),
            ("Application/JSON; charset=utf-8", Some(Format::Json)),
            ("application/yaml", Some(Format::Yaml)),
            ("application/vnd.kubernetes.protobuf", Some(Format::Protobuf)),
            ("application/vnd.kubernetes.protobuf;stream=watch", Some(Format::ProtobufWatch)),
            ("application/cbor-seq", None),
            ("application/json-patch+json", None),
        ] {
            assert_eq!(Format::of(&content_type.parse().unwrap()), format, "{content_type}");
        }
    }

    #[test]
    fn cbor_is_demoted_only_where_it_could_win_over_a_format_we_can_rewrite() {
        for (accept, expected) in [
            ("application/cbor, application/json;q=0.9", Some("application/json;q=0.9,application/cbor;q=0.001")),
            ("application/cbor;q=1;as=Table,*/*", Some("*/*,application/cbor;as=Table;q=0.001")),
            ("application/json, application/cbor;q=0.5", None),
            ("application/cbor, application/json;q=0", None),
            ("application/cbor, text/html", None),
            ("application/vnd.kubernetes.protobuf, */*", None),
        ] {
            let replacement = rewritable_accept(&accept.parse().unwrap());
            assert_eq!(replacement.as_ref().map(|value| value.to_str().unwrap()), expected, "{accept}");
        }
    }

    #[test]
    fn only_a_bare_gzip_counts() {
        for (encodings, expected) in [("gzip", true), ("br , gzip", true), ("gzip;q=1", false), ("*", false)] {
            assert_eq!(accepts_gzip(&[(ACCEPT_ENCODING, encodings.parse().unwrap())].into_iter().collect()), expected);
        }
        assert!(!accepts_gzip(&Default::default()));
    }
}
