//! Generated replies, and the plain implementation that says which links they get.

use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use proptest::prelude::*;
use proptest::sample::select;
use serde_json::{Value, json};

const PREFIX: &str = "/apis/zoo.example/v1";
pub const LIST_PATH: &str = "/apis/zoo.example/v1/mice";

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Form {
    Object,
    List,
    ObjectTable,
    ListTable,
}

#[derive(Clone, Debug)]
pub struct Reply {
    pub form: Form,
    pub body: Value,
}

impl Reply {
    pub fn request(&self) -> String {
        format!("{} {LIST_PATH}", if matches!(self.form, Form::List | Form::ListTable) { "GET" } else { "POST" })
    }

    pub fn with_links(&self) -> Value {
        self.edited(|metadata, link, is_list| {
            let keys: Vec<_> = metadata.keys().map(String::as_str).collect();
            let place = match keys[..] {
                ["annotations" | "continue", ..] => keys.iter().take_while(|&&key| key < "selfLink").count(),
                _ if is_list => 0,
                _ => keys.iter().take_while(|key| ["name", "generateName", "namespace"].contains(key)).count(),
            };
            match metadata.get_mut("selfLink") {
                Some(old) => *old = link.into(),
                None => _ = metadata.shift_insert(place, "selfLink".into(), link.into()),
            }
        })
    }

    pub fn without_links(&self) -> Value {
        self.edited(|metadata, _, _| _ = metadata.shift_remove("selfLink"))
    }

    fn edited(&self, edit: impl Fn(&mut serde_json::Map<String, Value>, String, bool)) -> Value {
        let link_of = |object: &Value| {
            let text = |key| object["metadata"][key].as_str().unwrap_or_default();
            object_link(text("namespace"), text("name"))
        };
        let mut body = self.body.clone();
        let (link, items) = match self.form {
            Form::Object => (link_of(&body), vec![]),
            Form::List => (LIST_PATH.into(), body["items"].as_array_mut().unwrap().iter_mut().collect()),
            Form::ObjectTable | Form::ListTable => (
                if self.form == Form::ListTable { LIST_PATH.into() } else { link_of(&body["rows"][0]["object"]) },
                body["rows"].as_array_mut().unwrap().iter_mut().map(|row| &mut row["object"]).collect(),
            ),
        };
        for item in items {
            let link = link_of(item);
            edit(item["metadata"].as_object_mut().unwrap(), link, false);
        }
        edit(body["metadata"].as_object_mut().unwrap(), link, self.form != Form::Object);
        body
    }
}

pub fn object_link(namespace: &str, name: &str) -> String {
    const QUERY: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'_').remove(b'.').remove(b'~');
    const PATH: &AsciiSet =
        &QUERY.remove(b'$').remove(b'&').remove(b'+').remove(b',').remove(b':').remove(b';').remove(b'=').remove(b'@');
    match namespace {
        "" => format!("{LIST_PATH}/{}", utf8_percent_encode(name, QUERY)).replace("%20", "+"),
        _ => format!("{PREFIX}/namespaces/{namespace}/mice/{}", utf8_percent_encode(name, PATH)),
    }
}

pub fn reply() -> impl Strategy<Value = Reply> {
    let list = (prop::collection::vec(object(), 0..4), 0..3).prop_map(|(items, layout)| match layout {
        0 => json!({"kind": "MouseList", "apiVersion": "v1", "metadata": {}, "items": items}),
        1 => json!({"kind": "MouseList", "apiVersion": "v1", "metadata": {"resourceVersion": "7"}, "items": items}),
        _ => json!({"apiVersion": "zoo.example/v1", "items": items, "kind": "Status", "metadata": {"continue": ""}}),
    });
    prop_oneof![
        single_reply(),
        list.prop_map(|body| Reply { form: Form::List, body }),
        table(0..4).prop_map(|body| Reply { form: Form::ListTable, body }),
    ]
}

/// What a watch event can hold.
pub fn single_reply() -> impl Strategy<Value = Reply> {
    prop_oneof![
        object().prop_map(|body| Reply { form: Form::Object, body }),
        table(1..2).prop_map(|body| Reply { form: Form::ObjectTable, body }),
    ]
}

pub fn name() -> impl Strategy<Value = String> {
    prop_oneof!["[a-z][a-z0-9.-]{0,140}", r#"[a-z :&+"'\\<é😀#?=@{}\[\]\n]{1,12}"#]
}

fn table(rows: std::ops::Range<usize>) -> impl Strategy<Value = Value> {
    let row = (object(), user_data()).prop_map(|(object, cell)| json!({"cells": [cell], "object": object}));
    prop::collection::vec(row, rows).prop_map(|rows| {
        json!({"kind": "Table", "apiVersion": "meta.k8s.io/v1", "metadata": {"resourceVersion": "7"}, "rows": rows})
    })
}

/// A built-in or a custom resource, whose kind and content try to pass for the API's own.
fn object() -> impl Strategy<Value = Value> {
    let kind = select(&["Mouse", "Status", "Table", "MouseList"][..]);
    let decoy = json!({"metadata": {"name": "decoy"}, "object": {"metadata": {"name": "decoy"}}});
    (name(), any::<[bool; 3]>(), kind, user_data(), user_data()).prop_map(move |(name, flags, kind, notes, spec)| {
        let [is_custom, is_namespaced, has_link] = flags;
        let mut metadata =
            json!({"name": name, "namespace": "ns", "selfLink": "/old", "uid": "u", "annotations": notes});
        let members = metadata.as_object_mut().unwrap();
        members.retain(|key, _| (key != "namespace" || is_namespaced) && (key != "selfLink" || has_link));
        if !is_custom {
            return json!({"metadata": metadata, "spec": spec});
        }
        members.sort_keys();
        json!({
            "apiVersion": "zoo.example/v1", "data": spec, "items": [decoy], "kind": kind,
            "metadata": metadata, "object": decoy, "rows": [decoy],
        })
    })
}

fn user_data() -> impl Strategy<Value = Value> {
    let leaf = prop_oneof![
        r#"[a"\\{}\[\],: \n]{0,90}"#.prop_map(Value::from),
        Just(json!("x\nmetadata:\n  name: decoy\n\nitems:\n- metadata: {}\n")),
        select(vec![json!(null), json!(true), json!(false), json!(-1.5e-7), json!(u64::MAX), json!({}), json!([])]),
    ];
    leaf.prop_recursive(3, 12, 3, |inner| {
        let key = select(&["metadata", "name", "namespace", "selfLink", "items", "object", "kind"][..]);
        prop_oneof![
            prop::collection::vec(inner.clone(), 1..4).prop_map(Value::from),
            prop::collection::vec((key, inner), 1..4).prop_map(Value::from_iter),
        ]
    })
}
