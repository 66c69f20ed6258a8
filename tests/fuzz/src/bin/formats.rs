//! An object that is read from YAML or protobuf is written so that it reads back the same.
#![no_main]

use serde_json::Value;
use vestibule::internals::Format;
use vestibule::internals::removed_apis::{encode, parse};

libfuzzer_sys::fuzz_target!(|data: &[u8]| {
    let [resource, ref body @ ..] = *data else { return };
    let Some(translation) = vestibule_fuzz::translation(resource) else { return };
    if let Ok(object @ Value::Object(_)) = parse(body, Some(Format::Yaml), None)
        && is_comparable(&object, 0)
        && object != Value::Object(Default::default())
    {
        assert_eq!(written_and_read(&object, Format::Yaml), object);
    }

    // The body is the object itself, in an envelope that names no kind.
    let Ok(len @ ..0x4000) = u16::try_from(body.len()) else { return };
    let envelope = [b"k8s\0\x12", &[len as u8 | 0x80, (len >> 7) as u8][..], body].concat();
    if let Ok(mut object) = parse(&envelope, Some(Format::Protobuf), translation.message()) {
        (object["apiVersion"], object["kind"]) = (translation.old.into(), translation.kind.into());
        // Once more, because a null is not written.
        if let Ok(encoded) = encode(object.to_string().into(), Format::Protobuf) {
            let object = parse(&encoded, Some(Format::Protobuf), None).expect("the output can't be read");
            assert!(!is_comparable(&object, 0) || written_and_read(&object, Format::Protobuf) == object);
        }
    }
});

fn written_and_read(object: &Value, format: Format) -> Value {
    let written = encode(object.to_string().into(), format).expect("the object can't be written");
    parse(&written, Some(format), None).expect("the output can't be read")
}

/// A fraction may lose its last digit, and each reader has its own limit for nesting.
fn is_comparable(value: &Value, depth: usize) -> bool {
    match value {
        Value::Array(elements) => depth < 30 && elements.iter().all(|element| is_comparable(element, depth + 1)),
        Value::Object(members) => depth < 30 && members.values().all(|member| is_comparable(member, depth + 1)),
        _ => !value.is_f64(),
    }
}
