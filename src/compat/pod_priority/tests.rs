//! The priority fields leave a pod, and nothing else does.

use proptest::prelude::*;
use serde_json::{Value, json};

use super::fields::{is_priority_refusal, without_priority};
use crate::api::media::Format;
use crate::codec::testing::*;

const CAUSE: &str = "the integer value of priority (0) must not be provided in pod spec; \
    priority admission controller computed 7 from the given PriorityClass name";

#[test]
fn only_the_plugins_own_refusal_counts() {
    let policy = CAUSE.replace("integer value of priority (0)", "string value of PreemptionPolicy (Never)");
    for (message, expected) in [
        (format!(r#"pods "a" is forbidden: {CAUSE}"#), true),
        (format!(r#"pods "a\"b" is forbidden: {policy}"#), true),
        (r#"pods "a" is forbidden: no PriorityClass with name b was found"#.into(), false),
        (format!(r#"admission webhook "w" denied the request: pods "a" is forbidden: {CAUSE}"#), false),
        (format!(r#"pods "a" is forbidden: ValidatingAdmissionPolicy 'p' denied request: {CAUSE}"#), false),
        (format!(r#"pods "a\" is forbidden: {CAUSE}" is forbidden: exceeded quota"#), false),
    ] {
        let folded = message.replace('\'', "''").replace(" must ", "\n  must ");
        for (format, body) in [
            (Format::Json, json!({"kind": "Status", "message": message}).to_string().into()),
            (Format::Yaml, format!("kind: Status\nmessage: '{folded}'\nmetadata: {{}}\n").into()),
            (Format::Protobuf, envelope("Status", &field(3, message.as_bytes()))),
        ] {
            assert_eq!(is_priority_refusal(format, &body), expected, "{format:?} {message}");
        }
    }
}

proptest! {
    #![proptest_config(seeded(128))]

    #[test]
    fn json_loses_the_two_members_wherever_they_stand(
        keys in prop::sample::subsequence(vec!["priority", "preemptionPolicy", "containers", "spec"], 0..=4).prop_shuffle(),
    ) {
        let is_kept = |key: &&str| !key.starts_with("pr");
        let pod = |keys: Vec<&str>| {
            let spec = Value::from_iter(keys.into_iter().map(|key| (key, json!({"priority": 1}))));
            json!({"metadata": {"spec": {"priority": 2}}, "spec": spec, "priority": 3}).to_string().into_bytes()
        };
        let expected = (!keys.iter().all(is_kept)).then(|| pod(keys.iter().copied().filter(is_kept).collect()));
        prop_assert_eq!(without_priority(Format::Json, &pod(keys)), expected);
    }
}

#[test]
fn json_keeps_its_spelling() {
    let pod = b"{\"spec\": {\n \"priorit\\u0079\": 0,\n \"a\": 1.50,\n \"preemptionPolicy\": \"Never\"\n}}";
    assert_eq!(without_priority(Format::Json, pod).unwrap(), b"{\"spec\": {\n \"a\": 1.50\n}}");
    assert_eq!(without_priority(Format::Json, &pod[..pod.len() - 1]), None);
}

#[test]
fn protobuf_loses_the_two_fields_and_keeps_the_rest() {
    let pod = |spec: &[&[u8]]| envelope("Pod", &[field(1, b""), field(2, &spec.concat()), field(3, b"")].concat());
    let (containers, unknown) = (field(2, &[0; 110]), field(99, b"new"));
    let (refused, stripped) =
        (pod(&[&containers, b"\xc8\x01\x00", &field(31, b"Never"), &unknown]), pod(&[&containers, &unknown]));
    assert_eq!(without_priority(Format::Protobuf, &refused).unwrap(), stripped);
    assert_eq!(without_priority(Format::Protobuf, &stripped), None);
    assert_eq!(without_priority(Format::Protobuf, &refused[..40]), None);
}
