//! Every length that is written is right, for any bytes as a body, as an object, as a watch, and as a pod.
#![no_main]

use vestibule::internals::{
    EventBoundary, Format, Rewriter, announced_len, is_priority_refusal, relink, without_priority,
};
use vestibule_fuzz::Input;

libfuzzer_sys::fuzz_target!(|data: &[u8]| {
    let Some(input) = Input::of(data) else { return };
    // Mutation alone seldom gets nested lengths right, so the input is also tried inside each wrapper.
    let (object, list) = (envelope("Pod", input.body), envelope("PodList", input.body));
    assert_eq!(announced_len(&object), Ok(Some(object.len())));
    for body in [input.body, &object, &list] {
        check_body(&input, body);
    }
    let event = field(2, &field(1, &object));
    for stream in [input.body, &[&(event.len() as u32).to_be_bytes()[..], &event].concat()] {
        check_watch(&input, stream);
    }
});

fn check_body(input: &Input, body: &[u8]) {
    let _ = (announced_len(body), is_priority_refusal(Format::Protobuf, body));
    if let Ok(relinked) = relink(body.to_vec().into(), &input.links) {
        let (announced, output) = (relinked.output_len(), relinked.collect::<Vec<_>>().concat());
        assert_eq!(announced, output.len());
        let again = relink(output.clone().into(), &input.links).unwrap();
        assert_eq!(again.collect::<Vec<_>>().concat(), output, "a second pass changes the output");
    }
    if let Some(pod) = without_priority(Format::Protobuf, body) {
        assert!(pod.len() < body.len());
        assert_eq!(without_priority(Format::Protobuf, &pod), None);
    }
}

fn check_watch(input: &Input, stream: &[u8]) {
    let Ok(output) = input.rewrite(stream, Rewriter::protobuf_watch) else { return };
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
