//! The parts of an issuer's mapping, each checked, and each with its path in the file.

use std::collections::HashSet;

use serde_json::{Map, Value as Json};

use super::expression::{Expression, MARK, Value, Variable, Variables};
use super::schema::{ClaimValidationRule, ExtraMapping, PrefixedClaimOrExpression, UserValidationRule};
use crate::api::identity::is_dns_subdomain;
use crate::error::SetupError;

pub type Claims = Map<String, Json>;

/// How a user's name, groups, uid or extra come from the claims.
pub enum ValueFrom {
    Claim { name: String, prefix: String },
    Expression(Expression),
}

pub enum Rule {
    Claim { name: String, required: String },
    Expression { expression: Expression, message: String },
}

impl ValueFrom {
    /// None if the key is not set.
    pub fn new(path: &str, written: PrefixedClaimOrExpression) -> Result<Option<Self>, SetupError> {
        let invalid = |problem, fix| Err(SetupError::new(problem, fix).within(path));
        match (written.claim, written.prefix, written.expression) {
            (Some(_), _, Some(_)) => invalid("has both claim and expression", "keep one of them"),
            (Some(name), Some(prefix), None) => Ok(Some(Self::Claim { name, prefix })),
            (Some(_), None, None) => invalid("has a claim but no prefix", r#"add one, or prefix: "" for none"#),
            (None, Some(_), Some(_)) => invalid("has both prefix and expression", "put the prefix in the expression"),
            (None, None, Some(text)) => Self::expression(&format!("{path}.expression"), &text).map(Some),
            (None, Some(prefix), None) if !prefix.is_empty() => invalid("has a prefix but no claim", "name the claim"),
            (None, _, None) => Ok(None),
        }
    }

    pub fn extra(path: &str, written: ExtraMapping) -> Result<(String, Self), SetupError> {
        let key = written.key.unwrap_or_default();
        let is_reserved = |domain| [".k8s.io", ".kubernetes.io"].iter().any(|own| format!(".{domain}").ends_with(own));
        let is_in_path = |c: char| c.is_ascii_lowercase() || c.is_ascii_digit() || "/-._~%!$&'()*+,;=:".contains(c);
        let is_valid =
            |(domain, name): (&str, &str)| is_dns_subdomain(domain) && !name.is_empty() && name.chars().all(is_in_path);
        if !key.split_once('/').is_some_and(|parts| is_valid(parts) && !is_reserved(parts.0)) {
            let problem = format!("{key:?} is not a path in lower case under a domain other than Kubernetes' own");
            return Err(SetupError::new(problem, "write a key such as example.com/team").within(format!("{path}.key")));
        }
        let text = written.value_expression.unwrap_or_default();
        Ok((key, Self::expression(&format!("{path}.valueExpression"), &text)?))
    }

    fn expression(path: &str, text: &str) -> Result<Self, SetupError> {
        Expression::mapping(text).map(Self::Expression).map_err(|error| error.within(path))
    }

    pub fn selects(&self, claim: &str) -> bool {
        matches!(self, Self::Expression(expression) if expression.selects(claim))
    }

    /// Whether the file, and not the token, has given each of `names` its `prefix`.
    pub fn writes(&self, prefix: &str, names: &[&String], variables: &Variables) -> bool {
        match self {
            Self::Claim { prefix: written, .. } => written.starts_with(prefix),
            Self::Expression(expression) => {
                // Once more, with the file's own text marked.
                let marked = expression.evaluate(variables, Some(prefix)).ok().and_then(strings).unwrap_or_default();
                let (own, others): (Vec<_>, Vec<_>) = marked.iter().partition(|name| name.starts_with(MARK));
                let own: HashSet<_> = own.into_iter().map(|name| name.replace(MARK, "")).collect();
                names.iter().all(|name| own.contains(*name) && !others.contains(name))
            }
        }
    }

    pub fn string(&self, claims: &Claims, variables: &Variables) -> Result<String, String> {
        match self {
            Self::Claim { name, prefix } => Ok(format!("{prefix}{}", string_claim(claims, name)?)),
            Self::Expression(expression) => match expression.evaluate(variables, None)? {
                Value::String(text) => Ok(text.to_string()),
                _ => Err("it yields no string".into()),
            },
        }
    }

    pub fn strings(&self, claims: &Claims, variables: &Variables) -> Result<Vec<String>, String> {
        let found: Option<Vec<_>> = match self {
            Self::Claim { name, prefix } => {
                let items = match claims.get(name) {
                    None | Some(Json::Null) => &[],
                    Some(Json::Array(items)) => items.as_slice(),
                    Some(one) => std::slice::from_ref(one),
                };
                items.iter().map(|item| Some(format!("{prefix}{}", go_string(item)?))).collect()
            }
            Self::Expression(expression) => strings(expression.evaluate(variables, None)?),
        };
        found.ok_or_else(|| "it yields neither a string nor a list of strings".into())
    }
}

impl Rule {
    pub fn for_claims(path: &str, written: ClaimValidationRule) -> Result<Self, SetupError> {
        let ClaimValidationRule { claim, required_value, expression, message } = written;
        match (claim, required_value, expression, message) {
            (Some(name), required, None, None) => Ok(Self::Claim { name, required: required.unwrap_or_default() }),
            (None, None, Some(text), message) => Self::expression(path, &text, message, Variable::Claims),
            _ => {
                let fix = "write either claim with requiredValue, or expression with an optional message";
                Err(SetupError::new("is empty, or mixes the two forms of a rule", fix).within(path))
            }
        }
    }

    pub fn for_user(path: &str, written: UserValidationRule) -> Result<Self, SetupError> {
        Self::expression(path, &written.expression.unwrap_or_default(), written.message, Variable::User)
    }

    fn expression(path: &str, text: &str, message: Option<String>, variable: Variable) -> Result<Self, SetupError> {
        let expression =
            Expression::rule(text, &[variable]).map_err(|error| error.within(format!("{path}.expression")))?;
        Ok(Self::Expression { expression, message: message.unwrap_or_else(|| format!("{} is false", text.trim())) })
    }

    pub fn selects(&self, claim: &str) -> bool {
        matches!(self, Self::Expression { expression, .. } if expression.selects(claim))
    }

    pub fn check(&self, claims: &Claims, variables: &Variables) -> Result<(), String> {
        match self {
            Self::Claim { name, required } => match string_claim(claims, name)? {
                found if found == required => Ok(()),
                found => Err(format!("the claim {name:?} must be {required:?}, and is {found:?}")),
            },
            Self::Expression { expression, message } => {
                expression.holds(variables)?.then_some(()).ok_or_else(|| message.clone())
            }
        }
    }
}

/// What an expression yields, without empty strings. None unless that is null, a string or a list of strings.
fn strings(result: Value) -> Option<Vec<String>> {
    let text = |item: &Value| if let Value::String(text) = item { Some(text.to_string()) } else { None };
    let mut all = match &result {
        Value::Null => Vec::new(),
        Value::List(items) => items.iter().map(text).collect::<Option<_>>()?,
        one => vec![text(one)?],
    };
    all.retain(|text| !text.is_empty());
    Some(all)
}

/// Go reads null into a string as the empty one.
fn go_string(value: &Json) -> Option<&str> {
    if value.is_null() { Some("") } else { value.as_str() }
}

fn string_claim<'a>(claims: &'a Claims, name: &str) -> Result<&'a str, String> {
    let value = claims.get(name).ok_or_else(|| format!("the token has no claim {name:?}"))?;
    go_string(value).ok_or_else(|| format!("the claim {name:?} is no string"))
}
