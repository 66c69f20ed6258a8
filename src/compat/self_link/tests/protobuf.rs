//! Links in protobuf, against the model.

use proptest::sample::Index;
use prost::Message;

use super::model::{LIST_PATH, name, object_link};
use super::*;
use crate::api::media::Format;
use crate::codec::protobuf::envelope::announced_len;
use crate::codec::{EventBoundary, MAX_HELD_BYTES};
use crate::compat::self_link::protobuf::relink;

#[derive(Clone, PartialEq, Message)]
pub struct Object {
    #[prost(message, required, tag = "1")]
    metadata: ObjectMeta,
    #[prost(bytes, required, tag = "2")]
    spec: Vec<u8>,
}

#[derive(Clone, PartialEq, Message)]
struct ObjectMeta {
    #[prost(string, required, tag = "1")]
    name: String,
    #[prost(string, required, tag = "3")]
    namespace: String,
    #[prost(string, optional, tag = "4")]
    self_link: Option<String>,
    #[prost(int64, required, tag = "7")]
    generation: i64,
    #[prost(fixed64, required, tag = "900")]
    from_the_future: u64,
}

#[derive(Clone, PartialEq, Message)]
struct List {
    #[prost(message, required, tag = "1")]
    metadata: ListMeta,
    #[prost(message, repeated, tag = "2")]
    items: Vec<Object>,
}

#[derive(Clone, PartialEq, Message)]
struct ListMeta {
    #[prost(string, optional, tag = "1")]
    self_link: Option<String>,
    #[prost(string, required, tag = "2")]
    resource_version: String,
}

impl Object {
    pub fn with_link(&self) -> Object {
        let mut object = self.clone();
        object.metadata.self_link = Some(object_link(&self.metadata.namespace, &self.metadata.name));
        object
    }

    pub fn event(&self) -> Vec<u8> {
        [field(1, b"ADDED"), field(2, &field(1, &envelope("Mouse", &self.encode_to_vec())))].concat()
    }

    fn frame(&self) -> Vec<u8> {
        let event = self.event();
        [&(event.len() as u32).to_be_bytes()[..], &event].concat()
    }
}

fn old_link() -> impl Strategy<Value = Option<String>> {
    prop_oneof![Just(None), Just(Some(String::new())), Just(Some("/old".repeat(60)))]
}

/// The sizes lie around those at which a length needs another byte, and above that of an output chunk.
pub fn object() -> impl Strategy<Value = Object> {
    let size = prop_oneof![8 => 0..128usize, 2 => 16_100..16_400usize, 1 => Just(70_000)];
    (name(), "(ns)?", old_link(), any::<i64>(), size).prop_map(|(name, namespace, self_link, generation, size)| {
        Object {
            metadata: ObjectMeta { name, namespace, self_link, generation, from_the_future: 1 },
            spec: vec![0x0a; size],
        }
    })
}

/// A request, its reply, and that reply with links.
fn reply() -> impl Strategy<Value = (String, Vec<u8>, Vec<u8>)> {
    let single = object().prop_map(|object| {
        let encode = |object: &Object| envelope("Mouse", &object.encode_to_vec());
        (format!("POST {LIST_PATH}"), encode(&object), encode(&object.with_link()))
    });
    let list = (prop::collection::vec(object(), 0..5), old_link()).prop_map(|(items, self_link)| {
        let encode = |self_link, items| {
            let list = List { metadata: ListMeta { self_link, resource_version: "7".into() }, items };
            envelope("MouseList", &list.encode_to_vec())
        };
        let linked = encode(Some(LIST_PATH.into()), items.iter().map(Object::with_link).collect());
        (format!("GET {LIST_PATH}"), encode(self_link, items), linked)
    });
    prop_oneof![single, list]
}

fn watcher() -> Rewriter {
    Rewriter::protobuf_watch(links(&format!("GET {LIST_PATH}?watch=1")))
}

proptest! {
    #![proptest_config(seeded(128))]

    #[test]
    fn equals_prost_byte_for_byte((request, body, expected) in reply()) {
        let body = bytes::Bytes::from(body);
        prop_assert_eq!(&relink(body.clone(), &links(&request))?.collect::<Vec<_>>().concat(), &expected);
        let relinked = relink(body, &links(&request))?;
        prop_assert_eq!(relinked.output_len(), expected.len());
        prop_assert!(relinked.map(|chunk| chunk.len()).all(|len| len < 66 << 10));
    }

    #[test]
    fn the_first_bytes_announce_the_length((_, body, _) in reply()) {
        let mut answers = (0..body.len()).map(|len| announced_len(&body[..len]));
        // The envelope ends with two empty strings.
        prop_assert_eq!(answers.find(|answer| *answer != Ok(None)), Some(Ok(Some(body.len() - 4))));
    }

    #[test]
    fn a_truncated_body_is_an_error((request, body, _) in reply(), place: Index) {
        let part = body[..1 + place.index(body.len() - 5)].to_vec();
        prop_assert!(relink(part.into(), &links(&request)).is_err());
    }

    #[test]
    fn damage_gives_an_error_or_the_announced_length((request, body, _) in reply(), place in 0..120usize, byte: u8) {
        let mut body = body;
        let place = place % body.len();
        body[place] = byte;
        if let Ok(relinked) = relink(body.into(), &links(&request)) {
            prop_assert_eq!(relinked.output_len(), relinked.map(|chunk| chunk.len()).sum::<usize>());
        }
    }

    #[test]
    fn each_frame_is_out_once_it_is_in(objects in prop::collection::vec(object(), 1..4), sizes in cuts()) {
        let (mut rewriter, mut boundary) = (watcher(), EventBoundary::new(Some(Format::ProtobufWatch)));
        for object in &objects {
            let mut out = BytesMut::new();
            for (index, chunk) in cut(&object.frame(), &sizes).enumerate() {
                prop_assert_eq!(boundary.is_between_events(), index == 0);
                boundary.advance(chunk);
                rewriter.push(chunk, &mut out)?;
            }
            prop_assert_eq!(out, object.with_link().frame());
        }
    }

    #[test]
    fn a_watch_may_be_cut_anywhere(objects in prop::collection::vec(object(), 1..4), sizes in cuts()) {
        let body: Vec<_> = objects.iter().flat_map(Object::frame).collect();
        let expected: Vec<_> = objects.iter().flat_map(|object| object.with_link().frame()).collect();
        prop_assert_eq!(run(watcher(), &body, &sizes)?, expected);
        prop_assert_eq!(run(watcher(), &body[..body.len() - 1], &sizes), Err(CodecError::Truncated));
    }
}

#[test]
fn list_metadata_is_never_taken_for_object_metadata() {
    let raw = field(1, &ListMeta { self_link: Some("/own".into()), resource_version: "7".into() }.encode_to_vec());
    for (request, kind) in [
        ("DELETE /api/v1/nodes/a", "Status"),
        ("DELETE /api/v1/nodes", "Status"),
        ("GET /apis/g/v1/things/a/parts", "PartList"),
    ] {
        let body = envelope(kind, &raw);
        assert_eq!(
            relink(body.clone().into(), &links(request)).unwrap().collect::<Vec<_>>().concat(),
            body,
            "{request}"
        );
    }
}

#[test]
fn another_format_is_refused_at_its_first_byte() {
    assert_eq!(announced_len(b"{"), Err(CodecError::Malformed("protobuf")));
}

#[test]
fn an_oversized_frame_is_refused_before_it_is_held() {
    assert_eq!(run(watcher(), &(MAX_HELD_BYTES as u32 + 1).to_be_bytes(), WHOLE), Err(CodecError::TooLarge));
}
