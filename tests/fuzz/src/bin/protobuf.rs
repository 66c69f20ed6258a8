//! Every length that is written is right, for any bytes as a body, as an object, as a watch, and as a pod.
#![no_main]

use vestibule_fuzz::Case;
use vestibule_fuzz::rewrite::priority::{is_priority_refusal, without_priority};
use vestibule_fuzz::rewrite::protobuf::{announced_len, relink};
use vestibule_fuzz::rewrite::{EventBoundary, Format, Rewriter};

libfuzzer_sys::fuzz_target!(|data: &[u8]| {
    let Some(case) = Case::of(data) else { return };
    // Mutation alone seldom gets nested lengths right, so the input is also tried inside each wrapper.
    let (object, list) = (envelope("Pod", case.body), envelope("PodList", case.body));
    assert_eq!(announced_len(&object), Ok(Some(object.len())));
    for body in [case.body, &object, &list] {
        check_body(&case, body);
    }
    let event = field(2, &field(1, &object));
    for stream in [case.body, &[&(event.len() as u32).to_be_bytes()[..], &event].concat()] {
        check_watch(&case, stream);
    }
});

fn check_body(case: &Case, body: &[u8]) {
    let _ = (announced_len(body), is_priority_refusal(Format::Protobuf, body));
    if let Ok(output) = case.rewrite(body, |links| Rewriter::new(Format::Protobuf, links)) {
        assert_eq!(relink(body.to_vec().into(), &case.links).unwrap().output_len(), output.len());
    }
    if let Some(pod) = without_priority(Format::Protobuf, body) {
        assert!(pod.len() < body.len());
        assert_eq!(without_priority(Format::Protobuf, &pod), None);
    }
}

fn check_watch(case: &Case, stream: &[u8]) {
    let Ok(output) = case.rewrite(stream, |links| Rewriter::new(Format::ProtobufWatch, links)) else { return };
    for bytes in [stream, &output] {
        let mut boundary = EventBoundary::new(Some(Format::ProtobufWatch));
        boundary.advance(bytes);
        assert!(boundary.is_between_events());
    }
}

fn envelope(kind: &str, raw: &[u8]) -> Vec<u8> {
    [b"k8s\0".to_vec(), field(1, &field(2, kind.as_bytes())), field(2, raw)].concat()
}

fn field(number: u8, value: &[u8]) -> Vec<u8> {
    let (mut out, mut len) = (vec![number << 3 | 2], value.len());
    while len >= 0x80 {
        out.push(len as u8 | 0x80);
        len >>= 7;
    }
    [&out[..], &[len as u8], value].concat()
}
