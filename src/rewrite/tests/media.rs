use http::header::ACCEPT_ENCODING;

use crate::rewrite::{Format, accepts_gzip, rewritable_accept};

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
