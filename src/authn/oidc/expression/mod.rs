//! CEL expressions, evaluated as kube-apiserver evaluates them.
//!
//! The `cel` crate parses and interprets. `compile` refuses what it would evaluate differently, and routes the rest
//! through `builtins` and `library`, which bound the cost and follow Go where the crate does not.

mod ast;
mod builtins;
mod compile;
mod evaluation;
mod kind;
mod library;
mod pattern;
mod result;
#[cfg(test)]
mod tests;

use std::sync::{Arc, LazyLock};

pub use cel::Value;
use cel::{Context, Env, IdedExpr};
use regex::Regex;
use serde_json::Value as Json;

use self::builtins::EVALUATION;
use self::compile::Compiler;
use self::evaluation::Evaluation;
use self::library::Kind;
pub use self::library::MARK;
use crate::api::identity::Identity;
use crate::error::SetupError;

/// With [`DEEPEST`], it keeps the parser and the interpreter within a thread's stack.
const LONGEST: usize = 8 << 10;
const DEEPEST: u16 = 64;

#[expect(clippy::expect_used, reason = "the declarations are constant, and no input is involved")]
static ENV: LazyLock<Arc<Env>> = LazyLock::new(|| {
    let mut env = Env::stdlib();
    env.set_error_on_duplicate_map_keys(false);
    let extensions = [cel::extensions::strings, cel::extensions::lists, builtins::extension];
    extensions.into_iter().try_for_each(|extension| env.add_extension(extension)).expect("no function comes twice");
    Arc::new(env)
});

#[derive(Clone, Copy, PartialEq)]
pub enum Variable {
    Claims,
    User,
    Cluster,
}

impl Variable {
    fn name(self) -> &'static str {
        match self {
            Self::Claims => "claims",
            Self::User => "user",
            Self::Cluster => "cluster",
        }
    }

    /// None if it may have any.
    fn fields(self) -> Option<&'static [&'static str]> {
        match self {
            Self::Claims => None,
            Self::User => Some(&["username", "uid", "groups", "extra"]),
            Self::Cluster => Some(&["name", "namespace"]),
        }
    }
}

pub struct Expression {
    program: IdedExpr,
    patterns: Arc<[Regex]>,
    /// Those that it selects as `claims.NAME`.
    claims: Vec<String>,
}

/// The values of the variables, for one token.
pub struct Variables(Context<'static, 'static>);

impl Expression {
    /// One that yields a name, or a list of names.
    pub fn mapping(text: &str) -> Result<Self, SetupError> {
        let mut parsed = parse(text)?;
        result::wrap_literals(&mut parsed);
        result::fail_on_bare_split(&mut parsed);
        Self::compile(parsed, &[Variable::Claims])
    }

    /// One that yields true or false.
    pub fn rule(text: &str, variables: &[Variable]) -> Result<Self, SetupError> {
        let parsed = parse(text)?;
        let can_be_bool = matches!(Kind::of(&parsed), Kind::Bool | Kind::Unknown);
        let rule = Self::compile(parsed, variables)?;
        if !can_be_bool {
            return Err(SetupError::new("must evaluate to bool", "compare the value, as in claims.admin == true"));
        }
        Ok(rule)
    }

    fn compile(parsed: IdedExpr, variables: &[Variable]) -> Result<Self, SetupError> {
        let mut compiler = Compiler::new(variables);
        let program = compiler.charged(parsed)?;
        Ok(Self { program, patterns: compiler.patterns.into(), claims: compiler.claims })
    }

    pub fn selects(&self, claim: &str) -> bool {
        self.claims.iter().any(|selected| selected == claim)
    }

    /// Text that the expression itself puts into its result gets a [`MARK`] before it, if it begins with `marked`.
    pub fn evaluate(&self, variables: &Variables, marked: Option<&str>) -> Result<Value, String> {
        let (mut scope, evaluation) = (variables.0.new_inner_scope(), Evaluation::new(self.patterns.clone(), marked));
        scope.add_variable_as_val(EVALUATION, Box::new(evaluation.clone()));
        let result = scope.resolve(&self.program);
        // `||` and `&&` can swallow the error.
        evaluation.charge(0)?;
        result.map_err(|error| error.to_string())
    }

    pub fn holds(&self, variables: &Variables) -> Result<bool, String> {
        match self.evaluate(variables, None)? {
            Value::Bool(holds) => Ok(holds),
            _ => Err("it yields neither true nor false".into()),
        }
    }
}

fn too_deep() -> SetupError {
    let fix = "shorten the chain; a map literal can replace a long ?: or +";
    SetupError::new(format!("nests more than {DEEPEST} operations"), fix)
}

fn parse(text: &str) -> Result<IdedExpr, SetupError> {
    if text.len() > LONGEST {
        return Err(SetupError::new(format!("is longer than {LONGEST} bytes"), "split it into several rules"));
    }
    ENV.parser().max_recursion_depth(DEEPEST).error_recovery_limit(1).parse(text).map_err(|errors| {
        if errors.errors.iter().any(|error| error.msg.to_lowercase().contains("recursion")) {
            return too_deep();
        }
        let first = errors.errors.first().map(|error| format!("{}:{}: {}", error.pos.0, error.pos.1, error.msg));
        SetupError::new(format!("is not valid CEL: {}", first.unwrap_or_default()), "correct the expression there")
    })
}

impl Variables {
    pub fn new(claims: &serde_json::Map<String, Json>) -> Self {
        let mut variables = Self(Context::with_env(ENV.clone()));
        variables.0.add_variable_from_value(Variable::Claims.name(), map(claims));
        variables
    }

    pub fn set_user(&mut self, user: &Identity) {
        let (uid, Identity { username, groups, extra, .. }) = (user.uid.as_deref().unwrap_or_default(), user);
        let user = serde_json::json!({"username": username, "uid": uid, "groups": groups, "extra": extra});
        self.0.add_variable_from_value(Variable::User.name(), value(&user));
    }

    pub fn set_cluster(&mut self, namespace: &str, name: &str) {
        let cluster = serde_json::json!({"namespace": namespace, "name": name});
        self.0.add_variable_from_value(Variable::Cluster.name(), value(&cluster));
    }
}

/// As Go reads JSON, where every number is a double.
fn value(json: &Json) -> Value {
    match json {
        Json::Null => Value::Null,
        Json::Bool(flag) => Value::Bool(*flag),
        Json::Number(number) => number.as_f64().map_or(Value::Null, Value::Float),
        Json::String(text) => text.as_str().into(),
        Json::Array(items) => Value::List(Arc::new(items.iter().map(value).collect())),
        Json::Object(members) => map(members),
    }
}

fn map(members: &serde_json::Map<String, Json>) -> Value {
    members.iter().map(|(name, json)| (name.clone(), value(json))).collect::<std::collections::HashMap<_, _>>().into()
}
