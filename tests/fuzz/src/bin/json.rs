//! Whatever serde_json reads is accepted, stays valid, and changes in nothing but its links. Hiding fields keeps it
//! valid too.
#![no_main]

use bytes::BytesMut;
use serde_json::Value;
use vestibule::internals::{CodecError, Filter, Format, Rewriter, Shape, Transform, without_priority};
use vestibule_fuzz::Input;

libfuzzer_sys::fuzz_target!(|data: &[u8]| {
    let Some(input) = Input::of(data) else { return };
    let outcome = input.rewrite(input.body, Rewriter::json);
    let stripped = without_priority(Format::Json, input.body);
    let shapes = [Shape::Tagged { is_list: false }, Shape::Tagged { is_list: true }, Shape::WatchEvent];
    let shape = shapes[usize::from(data[0]) % shapes.len()];
    let hidden = hide(shape, input.body, usize::MAX);
    assert_eq!(hide(shape, input.body, usize::from(data[1]) + 1), hidden, "hiding depends on the chunks");
    let Ok(mut input) = serde_json::from_slice::<Value>(input.body) else { return };

    serde_json::from_slice::<Value>(&hidden.expect("valid JSON is refused")).expect("hiding breaks the JSON");
    let output = serde_json::from_slice(&outcome.expect("valid JSON is refused")).expect("the output is not JSON");
    assert_eq!(without_links(output), without_links(input.clone()));

    let pod = stripped.map_or(input.clone(), |pod| serde_json::from_slice(&pod).expect("the pod is not JSON"));
    if let Some(Value::Object(spec)) = input.get_mut("spec") {
        spec.retain(|key, _| key != "priority" && key != "preemptionPolicy");
    }
    assert_eq!(pod, input);
});

fn hide(shape: Shape, body: &[u8], chunk_size: usize) -> Result<BytesMut, CodecError> {
    let (mut filter, mut out) = (Filter::new(shape, 17), BytesMut::new());
    body.chunks(chunk_size).try_for_each(|chunk| filter.push(chunk, &mut out))?;
    filter.finish(&mut out).map(|()| out)
}

fn without_links(value: Value) -> Value {
    match value {
        Value::Array(items) => items.into_iter().map(without_links).collect(),
        Value::Object(mut members) => {
            if let Some(Value::Object(metadata)) = members.get_mut("metadata") {
                metadata.remove("selfLink");
            }
            members.into_iter().map(|(key, value)| (key, without_links(value))).collect()
        }
        scalar => scalar,
    }
}
