//! A reply in a removed version doesn't depend on its chunks, and valid JSON stays valid.
#![no_main]

use bytes::BytesMut;
use serde_json::Value;
use vestibule::internals::removed_apis::{
    Extender, ListTranslator, WatchTranslator, add_to_aggregated, order, rename, translate,
};
use vestibule::internals::{Format, Transform};

libfuzzer_sys::fuzz_target!(|data: &[u8]| {
    let [resource, chunk_size, ref body @ ..] = *data else { return };
    let Some(translation) = vestibule_fuzz::translation(resource) else { return };
    let chunk_size = usize::from(chunk_size) + 1;
    for format in [Format::Json, Format::Yaml, Format::Protobuf] {
        run(|| ListTranslator::new(translation, format), body, chunk_size);
        let _ = (translate(&translation, body, format), rename::start(&translation, body, format));
    }
    for format in [Format::Json, Format::ProtobufWatch] {
        run(|| WatchTranslator::of_json(translation, format), body, chunk_size);
        run(|| WatchTranslator::of_websocket(translation, format), body, chunk_size);
    }
    run(|| WatchTranslator::of_protobuf(translation), body, chunk_size);
    let extended = run(|| Extender::new(true), body, chunk_size);
    let aggregated = add_to_aggregated(body, true).map(|document| order(&document, 17));

    // Nesting is left out of the comparison, which adds two levels.
    let Ok(Value::Object(mut object)) = serde_json::from_slice(body) else { return };
    if body.iter().filter(|byte| b"[{".contains(byte)).count() > 100 {
        return;
    }
    aggregated.iter().for_each(|document| drop(json(document)));
    extended.iter().filter(|_| body.starts_with(b"{")).for_each(|document| drop(json(document)));
    object.insert("kind".into(), translation.kind.into());
    let object = Value::from(object).to_string();
    let alone = json(&translate(&translation, object.as_bytes(), Format::Json).expect("valid JSON is refused"));
    let (list, event) = (format!(r#"{{"items":[{object}]}}"#), format!(r#"{{"object":{object}}}"#));
    let list = run(|| ListTranslator::new(translation, Format::Json), list.as_bytes(), chunk_size);
    assert_eq!(json(&list.expect("a valid list is refused"))["items"][0], alone);
    let event = run(|| WatchTranslator::of_json(translation, Format::Json), event.as_bytes(), chunk_size);
    assert_eq!(json(&event.expect("a valid event is refused"))["object"], alone);
});

fn run<T: Transform>(new: impl Fn() -> T, body: &[u8], chunk_size: usize) -> Option<BytesMut> {
    let [whole, in_chunks] = [usize::MAX, chunk_size].map(|size| {
        let (mut transform, mut out) = (new(), BytesMut::new());
        body.chunks(size).try_for_each(|chunk| transform.push(chunk, &mut out)).ok()?;
        transform.finish(&mut out).ok().map(|()| out)
    });
    assert_eq!(whole, in_chunks, "the outcome depends on the chunks");
    whole
}

fn json(text: &[u8]) -> Value {
    serde_json::from_slice(text).expect("the output is not JSON")
}
