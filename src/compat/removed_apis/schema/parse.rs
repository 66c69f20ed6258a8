//! Reads `data/types.txt`, whose header describes its lines.

use std::collections::HashMap;
use std::sync::OnceLock;

use super::{Field, Label, Merge, Message, Schema, Type, UNNUMBERED};

impl Schema {
    #[expect(clippy::expect_used, reason = "the text is compiled in, so any test finds a mistake in it")]
    pub(super) fn parse(text: &'static str) -> Self {
        let number = |text: &str| text.parse::<u32>().expect("a number");
        let mut lines = text.lines().filter(|line| !line.starts_with('#'));
        let range = lines.next().and_then(|line| line.strip_prefix("releases ")).expect("the releases");
        let range: Vec<_> = range.split(' ').map(number).collect();
        let [oldest, newest_in_protobuf, newest] = range.try_into().expect("three releases");
        let by_name: HashMap<_, _> = lines.clone().filter(|line| !line.starts_with(' ')).zip(0..).collect();

        let mut messages: Vec<Message> = Vec::new();
        for line in lines {
            let own = messages.len().saturating_sub(1);
            match line.split(' ').collect::<Vec<_>>()[..] {
                ["", field, "retired", name, since, until] => {
                    messages[own].retired.extend(field.parse::<u64>());
                    messages[own].json_only.push(Field {
                        number: UNNUMBERED,
                        name: Some(name),
                        label: Label::Optional,
                        of: Type::Raw,
                        since: number(since),
                        until: Some(number(until)),
                        merge: None,
                    });
                }
                ["", field, name, of, since, ref key @ ..] => {
                    let labels = [("*", Label::Optional), ("[]", Label::List), ("{}", Label::Map)];
                    let labelled = labels.iter().find_map(|(sign, label)| Some((*label, of.strip_prefix(sign)?)));
                    let (label, of) = labelled.unwrap_or((Label::Plain, of));
                    let Message { fields, json_only, .. } = &mut messages[own];
                    let (list, field) =
                        if field == "-" { (json_only, UNNUMBERED) } else { (fields, number(field).into()) };
                    list.push(Field {
                        number: field,
                        name: Some(name).filter(|name| *name != "-"),
                        label,
                        of: Self::builtin(of, own).unwrap_or_else(|| Type::Message(by_name[of])),
                        since: number(since),
                        until: None,
                        merge: key.first().map(|&key| if key == "-" { Merge::ByValue } else { Merge::ByKey(key) }),
                    });
                }
                _ => {
                    let (package, name) = line.split_once('.').expect("a package");
                    let (fields, json_only, retired) = Default::default();
                    messages.push(Message { package, name, fields, json_only, retired, names: OnceLock::new() });
                }
            }
        }
        let is_listed = |name: &str| by_name.contains_key(&*format!("{name}List"));
        let kinds = by_name.iter().filter(|(name, _)| is_listed(name));
        let by_resource = kinds.map(|(name, &index)| (plural(&name.to_lowercase()), index)).collect();
        Self { releases: oldest..=newest, newest_in_protobuf, messages, by_name, by_resource }
    }

    /// The types that hold a schema are found only in that schema's own message, `own`.
    fn builtin(name: &str, own: usize) -> Option<Type> {
        Some(match name {
            "bool" => Type::Bool,
            "int" => Type::Int,
            "double" => Type::Double,
            "string" => Type::String,
            "bytes" => Type::Bytes,
            "Strings" => Type::Strings,
            "Time" => Type::Time,
            "MicroTime" => Type::MicroTime,
            "Quantity" => Type::Quantity,
            "IntOrString" => Type::IntOrString,
            "FieldsV1" | "JSON" | "RawExtension" => Type::Raw,
            "JSONSchemaPropsOrArray" => Type::SchemaOrArray(own),
            "JSONSchemaPropsOrBool" => Type::SchemaOrBool(own),
            "JSONSchemaPropsOrStringArray" => Type::SchemaOrStrings(own),
            _ => return None,
        })
    }
}

fn plural(singular: &str) -> String {
    match singular.strip_suffix('y') {
        Some(stem) => format!("{stem}ies"),
        None if singular.ends_with("ss") => format!("{singular}es"),
        None if singular.ends_with('s') => singular.into(),
        None => format!("{singular}s"),
    }
}
