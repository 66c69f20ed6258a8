//! The functions that an expression may call, and those of them that the `cel` crate does not provide as Kubernetes does.

use std::cmp::Ordering;
use std::mem::discriminant;
use std::sync::Arc;

use cel::Value::{self, Bool, Float, Int, List, UInt};
use cel::common::ast::operators as op;
use cel::objects::OptionalValue;

use super::evaluation::{BYTES_PER_UNIT, Evaluation, cost_of_string};

pub const BARE_SPLIT: &str = "@bare_split";
pub const LITERAL: &str = "@literal";
/// No name that gets through has a control character.
pub const MARK: char = '\u{1}';

#[derive(Clone, Copy)]
pub enum Implementation {
    Crate,
    /// [`call`]: the crate lacks it, differs from Go, or would do more work than its operands have cost.
    Own,
    /// Its argument must not be evaluated first.
    Lazy,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Kind {
    Bool,
    Number,
    String,
    List,
    Map,
    Optional,
    Type,
    /// It has no type until a token arrives.
    Claim,
    Unknown,
}

/// `arguments` does not count a method's receiver.
pub fn find(name: &str, is_method: bool, arguments: usize) -> Option<(Implementation, Kind)> {
    use Implementation::{Crate, Lazy, Own};
    Some(match (is_method, name, arguments) {
        (false, op::LOGICAL_AND | op::LOGICAL_OR | op::LOGICAL_NOT | op::NOT_STRICTLY_FALSE | op::IN, _)
        | (false, op::EQUALS | op::NOT_EQUALS | op::LESS | op::LESS_EQUALS | op::GREATER | op::GREATER_EQUALS, _)
        | (false, "bool", 1)
        | (true, "contains" | "startsWith" | "endsWith", 1)
        | (true, "hasValue", 0) => (Crate, Kind::Bool),
        (false, op::SUBSTRACT | op::MULTIPLY | op::DIVIDE | op::MODULO | op::NEGATE, _)
        | (false, "size" | "int" | "uint", 1)
        | (true, "size", 0) => (Crate, Kind::Number),
        (false, "strings.quote", 1)
        | (true, "lowerAscii" | "upperAscii" | "trim", 0)
        | (true, "charAt", 1)
        | (true, "substring", 1 | 2) => (Crate, Kind::String),
        (true, "flatten" | "sort", 0)
        | (true, "@sortByAssociatedKeys", 1)
        | (true, "split", 1 | 2)
        | (true, "slice", 2) => (Crate, Kind::List),
        (false, "optional.of" | "optional.ofNonZeroValue", 1) | (false, "optional.none", 0) => (Crate, Kind::Optional),
        (false, "type", 1) => (Crate, Kind::Type),
        (false, "dyn", 1) => (Crate, Kind::Claim),
        (false, op::CONDITIONAL, _) | (true, "value", 0) => (Crate, Kind::Unknown),

        (false, "matches" | "sets.contains" | "sets.intersects" | "sets.equivalent", 2)
        | (true, "matches", 1)
        | (true, "isSorted", 0) => (Own, Kind::Bool),
        (false, "double", 1) | (true, "indexOf" | "lastIndexOf", 1) => (Own, Kind::Number),
        (false, "string" | LITERAL, 1)
        | (true, "join", 0 | 1)
        | (true, "find" | "format", 1)
        | (true, "replace", 2 | 3) => (Own, Kind::String),
        (false, BARE_SPLIT, 1) | (true, "distinct" | "reverse", 0) | (true, "findAll", 1 | 2) => (Own, Kind::List),
        (true, "first" | "last", 0) => (Own, Kind::Optional),
        (false, op::ADD, _) | (true, "min" | "max", 0) => (Own, Kind::Unknown),

        (true, "or", 1) => (Lazy, Kind::Optional),
        (true, "orValue", 1) => (Lazy, Kind::Unknown),
        _ => return None,
    })
}

pub fn call(function: &str, operands: &[Value], evaluation: &Evaluation) -> Result<Value, String> {
    match operands {
        _ if function == BARE_SPLIT => {
            Err("kube-apiserver takes no list straight from split() or findAll(); append .map(item, item)".into())
        }
        [left, right] if function == op::ADD => (left.clone() + right.clone()).map_err(|error| error.to_string()),
        [Value::String(text), rest @ ..] => on_string(function, text, rest, evaluation),
        [List(items), rest @ ..] => on_list(function, items, rest, evaluation),
        [value] if function == "string" => to_string(value).map(Value::from),
        [Float(number)] if function == "double" => Ok(Float(*number)),
        [Int(number)] if function == "double" => Ok(Float(*number as f64)),
        [UInt(number)] if function == "double" => Ok(Float(*number as f64)),
        _ => Err(wrong_type()),
    }
}

fn on_string(function: &str, text: &str, rest: &[Value], evaluation: &Evaluation) -> Result<Value, String> {
    // Kubernetes counts code points.
    let position = |at: Option<usize>| Int(at.map_or(-1, |at| text.split_at(at).0.chars().count() as i64));
    let pattern = |index: i64| {
        let pattern = evaluation.patterns.get(index as usize).ok_or_else(wrong_type)?;
        evaluation.charge(text.len() * pattern.as_str().len() / BYTES_PER_UNIT).map(|()| pattern)
    };
    Ok(match (function, rest) {
        (LITERAL, []) if evaluation.marked.as_deref().is_some_and(|prefix| text.starts_with(prefix)) => {
            format!("{MARK}{text}").into()
        }
        ("string" | LITERAL, []) => text.into(),
        ("double", []) => Float(text.parse().ok().filter(|number: &f64| number.is_finite()).ok_or("it is no number")?),
        ("indexOf", [Value::String(part)]) => position(text.find(part.as_str())),
        ("lastIndexOf", [Value::String(part)]) => position(text.rfind(part.as_str())),
        ("replace", [Value::String(old), Value::String(new), limit @ ..]) => {
            let count = text.matches(old.as_str()).take(at_most(limit)?).count();
            evaluation.charge(cost_of_string(count * new.len()))?;
            text.replacen(old.as_str(), new, count).into()
        }
        ("matches", [Int(index)]) => Bool(pattern(*index)?.is_match(text)),
        ("find", [Int(index)]) => pattern(*index)?.find(text).map_or("", |found| found.as_str()).into(),
        ("findAll", [Int(index), limit @ ..]) => {
            let found = pattern(*index)?.find_iter(text).take(at_most(limit)?);
            // Each search may read the rest of the text.
            let found =
                found.map(|found| evaluation.charge(text.len() / BYTES_PER_UNIT).map(|()| found.as_str().into()));
            List(found.collect::<Result<Vec<Value>, _>>()?.into())
        }
        ("format", [List(values)]) => format(text, values)?.into(),
        _ => return Err(wrong_type()),
    })
}

fn on_list(function: &str, items: &[Value], rest: &[Value], evaluation: &Evaluation) -> Result<Value, String> {
    let position = |at: Option<usize>| Int(at.map_or(-1, |at| at as i64));
    let includes = |all: &[Value], some: &[Value]| {
        evaluation.charge(all.len() * some.len()).map(|()| some.iter().all(|item| all.contains(item)))
    };
    Ok(match (function, rest) {
        ("indexOf", [wanted]) => position(items.iter().position(|item| item == wanted)),
        ("lastIndexOf", [wanted]) => position(items.iter().rposition(|item| item == wanted)),
        ("first" | "last", []) => {
            let item = if function == "first" { items.first() } else { items.last() };
            Value::Opaque(Arc::new(item.cloned().map_or_else(OptionalValue::none, OptionalValue::of)))
        }
        ("reverse", []) => List(items.iter().rev().cloned().collect::<Vec<_>>().into()),
        ("join", []) => join(items, "")?.into(),
        ("join", [Value::String(separator)]) => {
            evaluation.charge(cost_of_string(items.len() * separator.len()))?;
            join(items, separator)?.into()
        }
        ("distinct", []) => {
            evaluation.charge(items.len() * items.len())?;
            let first_times = items.iter().enumerate().filter(|(at, item)| !items.split_at(*at).0.contains(item));
            List(first_times.map(|(_, item)| item.clone()).collect::<Vec<_>>().into())
        }
        ("sets.contains", [List(others)]) => Bool(includes(items, others)?),
        ("sets.equivalent", [List(others)]) => Bool(includes(items, others)? && includes(others, items)?),
        ("sets.intersects", [List(others)]) => {
            evaluation.charge(items.len() * others.len())?;
            Bool(items.iter().any(|item| others.contains(item)))
        }
        ("isSorted", []) => Bool(comparable(items)?.is_sorted()),
        ("min" | "max", []) => {
            let better = Some(if function == "min" { Ordering::Less } else { Ordering::Greater });
            let best = comparable(items)?.iter().reduce(|best, item| match item.partial_cmp(best) == better {
                true => item,
                false => best,
            });
            best.ok_or("the list is empty")?.clone()
        }
        _ => return Err(wrong_type()),
    })
}

fn wrong_type() -> String {
    "an operand has the wrong type".into()
}

/// A negative count, or none, means all.
fn at_most(limit: &[Value]) -> Result<usize, String> {
    match limit {
        [] | [Int(..0)] => Ok(usize::MAX),
        [Int(count)] => Ok(*count as usize),
        _ => Err(wrong_type()),
    }
}

fn comparable(items: &[Value]) -> Result<&[Value], String> {
    let is_like_first = |item: &Value| items.first().is_some_and(|first| discriminant(first) == discriminant(item));
    let is_scalar = |item: &Value| matches!(item, Value::String(_) | Int(_) | UInt(_) | Float(_) | Bool(_));
    items.iter().all(|item| is_scalar(item) && is_like_first(item)).then_some(items).ok_or_else(wrong_type)
}

fn join(items: &[Value], separator: &str) -> Result<String, String> {
    let texts = items.iter().map(|item| if let Value::String(text) = item { Some(text.as_str()) } else { None });
    Ok(texts.collect::<Option<Vec<_>>>().ok_or_else(wrong_type)?.join(separator))
}

/// The only clauses are `%s` and `%%`.
fn format(format: &str, values: &[Value]) -> Result<String, String> {
    let mut values =
        values.iter().map(|value| if *value == Value::Null { Ok("null".into()) } else { to_string(value) });
    let mut fill = |part: &str| {
        let mut pieces = part.split("%s");
        let first = pieces.next().unwrap_or_default().to_owned();
        pieces.try_fold(first, |text, piece| Ok(text + &values.next().ok_or("it has too few values")?? + piece))
    };
    Ok(format.split("%%").map(&mut fill).collect::<Result<Vec<_>, String>>()?.join("%"))
}

fn to_string(value: &Value) -> Result<String, String> {
    Ok(match value {
        Value::String(text) => text.to_string(),
        Bool(flag) => flag.to_string(),
        Int(number) => number.to_string(),
        UInt(number) => number.to_string(),
        // Go's %g, by which the claim 1234567 is "1.234567e+06".
        Float(number) => {
            let scientific = format!("{number:e}");
            let parts =
                scientific.split_once('e').and_then(|(digits, exponent)| Some((digits, exponent.parse().ok()?)));
            match parts.ok_or("the number is not finite")? {
                (_, -4..6_i32) => number.to_string(),
                (digits, exponent) => format!("{digits}e{exponent:+03}"),
            }
        }
        _ => return Err(wrong_type()),
    })
}
