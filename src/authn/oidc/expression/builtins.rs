//! The functions that only rewritten expressions call: charging, and selecting by Go's rules.

use cel::common::types::{CelBool, CelOptional, CelString, DYN_TYPE, Kind};
use cel::common::value::{CowVal, Val};
use cel::{DeclarationError, Env, ExecutionError, Value};

use super::evaluation::{Evaluation, cost_of_string};
use super::library;

// No expression can spell these names.
pub const EVALUATION: &str = "@evaluation";
pub const CHARGE: &str = "@charge";
pub const CALL: &str = "@call";
pub const GET: &str = "@get";
pub const GET_OPTIONAL: &str = "@get_optional";
pub const HAS: &str = "@has";
pub const TO_OPTIONAL: &str = "@to_optional";

const ESCAPES: [(&str, &str); 4] = [("__dot__", "."), ("__dash__", "-"), ("__slash__", "/"), ("__underscores__", "__")];
const RESERVED_WORDS: [&str; 21] = [
    "true",
    "false",
    "null",
    "in",
    "as",
    "break",
    "const",
    "continue",
    "else",
    "for",
    "function",
    "if",
    "import",
    "let",
    "loop",
    "package",
    "namespace",
    "return",
    "var",
    "void",
    "while",
];

type Arguments<'b, 'v> = Vec<CowVal<'b, 'v>>;
type Outcome<'b, 'v> = Result<CowVal<'b, 'v>, ExecutionError>;

pub fn extension(env: &mut Env) -> Result<(), DeclarationError> {
    let any = |count| (0..count).map(|_| DYN_TYPE).collect();
    env.add_overload(CHARGE, CHARGE, any(2), charge)?;
    env.add_overload(GET, GET, any(2), get)?;
    env.add_overload(GET_OPTIONAL, GET_OPTIONAL, any(2), get_optional)?;
    env.add_overload(HAS, HAS, any(2), has)?;
    env.add_overload(TO_OPTIONAL, TO_OPTIONAL, any(1), to_optional)?;
    (3..=6).try_for_each(|count| env.add_overload(CALL, &count.to_string(), any(count), call))
}

/// Whether the apiserver would look for an escape in this key, as in `a__dot__b`.
pub fn is_escaped(key: &str) -> bool {
    let mut after_openings = key.match_indices('_').filter_map(|(at, _)| key.get(at..)?.strip_prefix("__"));
    after_openings.any(|rest| rest.split_once('_').is_some_and(|(word, end)| !word.is_empty() && end.starts_with('_')))
}

pub fn unescape(key: &str) -> String {
    let word = key.strip_prefix("__").and_then(|key| key.strip_suffix("__"));
    let (mut plain, mut rest) = (String::new(), word.filter(|word| RESERVED_WORDS.contains(word)).unwrap_or(key));
    while let Some(first) = rest.get(..rest.ceil_char_boundary(1)).filter(|first| !first.is_empty()) {
        let (read, meant) = ESCAPES.into_iter().find(|(escape, _)| rest.starts_with(escape)).unwrap_or((first, first));
        plain.push_str(meant);
        rest = rest.split_at(read.len()).1;
    }
    plain
}

fn failure(function: &str, message: impl ToString) -> ExecutionError {
    ExecutionError::function_error(function, message)
}

fn operands<'b, 'v, const N: usize>(arguments: Arguments<'b, 'v>) -> Result<[CowVal<'b, 'v>; N], ExecutionError> {
    arguments.try_into().map_err(|_| ExecutionError::MissingArgumentOrTarget)
}

fn evaluation<'b>(argument: &'b CowVal<'_, '_>) -> Result<&'b Evaluation, ExecutionError> {
    argument.downcast_ref().ok_or(ExecutionError::MissingArgumentOrTarget)
}

fn charge<'b, 'v>(arguments: Arguments<'b, 'v>) -> Outcome<'b, 'v> {
    let [state, value] = operands(arguments)?;
    evaluation(&state)?.charge(cost_of(value.as_ref())).map_err(|error| failure("cost", error))?;
    Ok(value)
}

fn cost_of(value: &dyn Val) -> usize {
    if let Some(text) = value.downcast_ref::<CelString>() {
        return 1 + cost_of_string(text.len());
    }
    if let Some(optional) = value.downcast_ref::<CelOptional>() {
        return optional.option().map_or(1, cost_of);
    }
    let map = value.as_indexer().filter(|_| value.get_type().kind() == Kind::Map);
    let (mut cost, mut items) = (1, value.as_iterable().map(|items| items.iter()));
    while let Some(item) = items.as_mut().and_then(|items| items.next()) {
        cost += cost_of(item) + map.and_then(|map| map.get(item).ok()).map_or(0, |entry| cost_of(entry.as_ref()));
    }
    cost
}

fn call<'b, 'v>(arguments: Arguments<'b, 'v>) -> Outcome<'b, 'v> {
    let [state, function, operands @ ..] = arguments.as_slice() else {
        return Err(ExecutionError::MissingArgumentOrTarget);
    };
    let function = function.downcast_ref::<CelString>().map_or("", |name| name.inner());
    let operands = operands.iter().map(|operand| Value::try_from(operand.as_ref())).collect::<Result<Vec<_>, _>>()?;
    let result = library::call(function, &operands, evaluation(state)?).map_err(|error| failure(function, error))?;
    Box::<dyn Val>::try_from(result).map(Into::into)
}

/// None if the key is not there. Something that is no container has no keys, but a list refuses a name.
fn find<'b, 'v>(container: &'b (dyn Val + 'v), key: &dyn Val) -> Result<Option<CowVal<'b, 'v>>, ExecutionError> {
    if let Some(optional) = container.downcast_ref::<CelOptional>() {
        return optional.option().map_or(Ok(None), |container| find(container, key));
    }
    if key.downcast_ref::<CelString>().is_some_and(|key| is_escaped(key.inner())) {
        return Err(failure("index", "a computed key has the form of an escape, such as __dot__"));
    }
    match container.as_indexer().map(|container| container.get(key)) {
        None | Some(Err(ExecutionError::NoSuchKey(_) | ExecutionError::IndexOutOfBounds(_))) => Ok(None),
        Some(found) => found.map(Some),
    }
}

fn get<'b, 'v>(arguments: Arguments<'b, 'v>) -> Outcome<'b, 'v> {
    if arguments.first().is_some_and(|container| container.downcast_ref::<CelOptional>().is_some()) {
        return get_optional(arguments);
    }
    let [container, key] = operands(arguments)?;
    let found = match &container {
        CowVal::Borrowed(container) => find(*container, key.as_ref())?,
        CowVal::Owned(container) => find(container.as_ref(), key.as_ref())?.map(|found| found.into_owned().into()),
    };
    found.ok_or_else(|| ExecutionError::no_such_key(key.downcast_ref::<CelString>().map_or("", |key| key.inner())))
}

fn get_optional<'b, 'v>(arguments: Arguments<'b, 'v>) -> Outcome<'b, 'v> {
    let [container, key] = operands(arguments)?;
    let found = find(container.as_ref(), key.as_ref())?.map(CowVal::into_owned);
    Ok(CowVal::owned(found.map_or_else(CelOptional::none, CelOptional::of)))
}

fn has<'b, 'v>(arguments: Arguments<'b, 'v>) -> Outcome<'b, 'v> {
    let [container, key] = operands(arguments)?;
    let is_there = find(container.as_ref(), key.as_ref())?.is_some();
    Ok(CowVal::owned(CelBool::from(is_there)))
}

fn to_optional<'b, 'v>(arguments: Arguments<'b, 'v>) -> Outcome<'b, 'v> {
    let [value] = operands(arguments)?;
    let is_optional = value.downcast_ref::<CelOptional>().is_some();
    Ok(if is_optional { value } else { CowVal::owned(CelOptional::of(value.into_owned())) })
}
