//! Recognises the Priority admission plugin's refusal of a pod, and takes the two fields that it computes out of one.

use std::ops::Range;

use crate::api::media::Format;
use crate::codec::json::scan::{Container, Scanner, Token, unquote};
use crate::codec::protobuf::envelope::Envelope;
use crate::codec::protobuf::wire::{self, Edit};
use crate::codec::yaml;

const REFUSAL_STARTS: [&str; 2] = ["the integer value of priority (", "the string value of PreemptionPolicy ("];
const REFUSAL_MIDDLE: &str = ") must not be provided in pod spec; priority admission controller computed ";

// Field numbers in Status, Pod and PodSpec.
const STATUS_MESSAGE: u64 = 3;
const POD_SPEC: u64 = 2;
const PRIORITY: u64 = 25;
const PREEMPTION_POLICY: u64 = 31;

/// Whether the `Status` of a 403 is the Priority plugin refusing a pod's `priority` or `preemptionPolicy`.
pub fn is_priority_refusal(format: Format, status_body: &[u8]) -> bool {
    // Webhooks and policies have their own words first, so text that merely quotes the plugin does not match.
    let is_refusal =
        |cause: &str| REFUSAL_STARTS.iter().any(|start| cause.starts_with(start)) && cause.contains(REFUSAL_MIDDLE);
    status_message(format, status_body).as_deref().and_then(forbidden_pod_cause).is_some_and(is_refusal)
}

/// The pod without `spec.priority` and `spec.preemptionPolicy`, and with all other bytes as they were.
/// `None` if it has neither, or can't be read.
pub fn without_priority(format: Format, pod: &[u8]) -> Option<Vec<u8>> {
    let stripped = match format {
        Format::Json => strip_json(pod),
        Format::Protobuf => strip_protobuf(pod),
        Format::Yaml | Format::ProtobufWatch => None,
    };
    stripped.filter(|stripped| stripped != pod)
}

fn status_message(format: Format, body: &[u8]) -> Option<String> {
    match format {
        Format::Json => Some(serde_json::from_slice::<serde_json::Value>(body).ok()?.get("message")?.as_str()?.into()),
        Format::Yaml => {
            let (_, rest) = str::from_utf8(body).ok()?.split_once("\nmessage:")?;
            let len = rest.split_inclusive('\n').take_while(|line| line.starts_with([' ', '\n'])).map(str::len).sum();
            yaml::scalar::read(&rest.as_bytes()[..len], 0).map(String::from)
        }
        Format::Protobuf => {
            let status = Envelope::read(body, 0..body.len()).ok()?.raw?;
            let [message] = wire::find(body, status.value(), [STATUS_MESSAGE]).ok()?;
            Some(String::from_utf8_lossy(wire::text(body, message)).into())
        }
        Format::ProtobufWatch => None,
    }
}

/// The cause in `pods "NAME" is forbidden: CAUSE`. The name is the user's text, with its quotes escaped.
fn forbidden_pod_cause(message: &str) -> Option<&str> {
    let mut rest = message.strip_prefix("pods \"")?.chars();
    loop {
        match rest.next()? {
            '"' => return rest.as_str().strip_prefix(" is forbidden: "),
            '\\' => _ = rest.next(),
            _ => {}
        }
    }
}

fn strip_json(pod: &[u8]) -> Option<Vec<u8>> {
    let mut stripped = Vec::with_capacity(pod.len());
    let mut copied = 0;
    for cut in json_cuts(pod)? {
        stripped.extend_from_slice(&pod[copied..cut.start]);
        copied = cut.end;
    }
    stripped.extend_from_slice(&pod[copied..]);
    Some(stripped)
}

/// The two members of `spec`, each with one comma.
fn json_cuts(pod: &[u8]) -> Option<Vec<Range<usize>>> {
    let (mut scanner, mut input) = (Scanner::default(), pod);
    let mut cuts: Vec<Range<usize>> = Vec::new();
    let (mut key, mut key_start) = (Default::default(), 0);
    let (mut previous_end, mut has_kept_any) = (None, false);
    while let Some(token) = scanner.next(&mut input).ok()? {
        match (token, scanner.depth()) {
            (Token::Key { span, .. }, _) => {
                key_start = span.start as usize;
                key = unquote(&pod[key_start..span.end as usize]).ok()?;
            }
            (Token::Open(Container::Object, _), depth) if depth == 0 || depth == 1 && *key == *b"spec" => {
                scanner.enter(Container::Object);
                (previous_end, has_kept_any) = (None, false);
            }
            (Token::String(value) | Token::Other(value), 2) => {
                if matches!(&*key, b"priority" | b"preemptionPolicy") {
                    cuts.push(previous_end.unwrap_or(key_start)..value.end as usize);
                } else {
                    // What is now the first member must lose the comma before it.
                    cuts.extend(previous_end.filter(|_| !has_kept_any).map(|end| end..key_start));
                    has_kept_any = true;
                }
                previous_end = Some(value.end as usize);
            }
            _ => {}
        }
    }
    scanner.is_between_documents().then_some(cuts)
}

fn strip_protobuf(pod: &[u8]) -> Option<Vec<u8>> {
    let raw = Envelope::read(pod, 0..pod.len()).ok()?.raw?;
    let [Some(spec)] = wire::find(pod, raw.value(), [POD_SPEC]).ok()? else { return None };
    let (mut fields, mut kept) = (spec.value(), Vec::with_capacity(spec.value().len()));
    while let Some(field) = wire::next_field(pod, &mut fields).ok()? {
        if !matches!(field.number, PRIORITY | PREEMPTION_POLICY) {
            kept.extend_from_slice(&pod[field.whole()]);
        }
    }
    if kept.len() == spec.value().len() {
        return None;
    }
    let mut stripped = pod[..raw.length_prefix().start].to_vec();
    let replaced = Edit { outer: &[], message: raw, remove: spec.whole(), number: POD_SPEC, value: &kept }
        .write(pod, &mut stripped);
    stripped.extend_from_slice(&pod[replaced.end..]);
    Some(stripped)
}
