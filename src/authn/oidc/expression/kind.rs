//! As much of CEL's type checking as it takes to refuse a rule that can never be false, or never be a bool.

use cel::IdedExpr;
use cel::common::ast::operators::{ADD, CONDITIONAL, EQUALS, IN, INDEX, NOT_EQUALS, OPT_INDEX, OPT_SELECT};
use cel::common::ast::{Expr, LiteralValue};

use super::library::{self, Kind};
use crate::error::SetupError;

impl Kind {
    pub fn of(node: &IdedExpr) -> Self {
        match &node.expr {
            Expr::Literal(LiteralValue::Boolean(_)) => Self::Bool,
            Expr::Literal(LiteralValue::String(_)) => Self::String,
            Expr::Literal(LiteralValue::Int(_) | LiteralValue::UInt(_) | LiteralValue::Double(_)) => Self::Number,
            Expr::List(_) => Self::List,
            Expr::Map(_) => Self::Map,
            Expr::Select(select) if select.test => Self::Bool,
            Expr::Select(select) => Self::of_member(&select.operand, &select.field),
            Expr::Comprehension(each) => match Self::of(&each.accu_init) {
                kind @ (Self::Bool | Self::List) if each.accu_var == "@result" => kind,
                _ => Self::Unknown,
            },
            Expr::Call(call) => match (call.func_name.as_str(), call.args.as_slice()) {
                (INDEX, [container, _]) => Self::of_member(container, ""),
                (OPT_INDEX | OPT_SELECT, _) => Self::Optional,
                (CONDITIONAL, [_, one, other]) => {
                    Some(Self::of(one)).filter(|it| *it == Self::of(other)).unwrap_or(Self::Unknown)
                }
                (ADD, operands) => {
                    operands.iter().map(Self::of).min_by_key(|it| !it.is_known()).unwrap_or(Self::Unknown)
                }
                (name, arguments) => {
                    library::find(name, call.target.is_some(), arguments.len()).map_or(Self::Unknown, |(_, kind)| kind)
                }
            },
            _ => Self::Unknown,
        }
    }

    fn of_member(container: &IdedExpr, field: &str) -> Self {
        match (&container.expr, field) {
            (Expr::Ident(name), _) if name == "claims" => Self::Claim,
            (Expr::Ident(name), "username" | "uid") if name == "user" => Self::String,
            (Expr::Ident(name), "groups") if name == "user" => Self::List,
            (Expr::Ident(name), "extra") if name == "user" => Self::Map,
            (Expr::Ident(name), _) if name == "cluster" => Self::String,
            (Expr::Select(parent), _) => match Self::of(container) {
                // Only the user has fields of these kinds.
                Self::List if parent.field == "groups" => Self::String,
                Self::Map if parent.field == "extra" => Self::List,
                kind @ (Self::Claim | Self::Optional) => kind,
                _ => Self::Unknown,
            },
            _ => Some(Self::of(container))
                .filter(|it| matches!(it, Self::Claim | Self::Optional))
                .unwrap_or(Self::Unknown),
        }
    }

    fn is_known(self) -> bool {
        !matches!(self, Self::Claim | Self::Unknown)
    }
}

/// Values of two kinds are never equal, so a rule such as `claims.?banned != true` would let everyone in.
pub fn check_comparison(function: &str, operands: &[IdedExpr]) -> Result<(), SetupError> {
    let kinds = match (function, operands) {
        (EQUALS | NOT_EQUALS, [left, right]) => [Kind::of(left), Kind::of(right)],
        (IN, [item, container]) => match &container.expr {
            Expr::List(list) => [Kind::of(item), list.elements.first().map_or(Kind::Unknown, Kind::of)],
            Expr::Select(_) if Kind::of(container).is_known() => [Kind::of(item), Kind::String],
            _ if Kind::of(item) == Kind::Optional && Kind::of(container) == Kind::Claim => {
                [Kind::Optional, Kind::String]
            }
            _ => return Ok(()),
        },
        _ => return Ok(()),
    };
    if kinds[0] == kinds[1] || !kinds.iter().all(|kind| kind.is_known()) {
        return Ok(());
    }
    let fix = match kinds.contains(&Kind::Optional) {
        true => "take the value out of the optional, as in claims.?banned.orValue(false)",
        false => "compare values of one type",
    };
    Err(SetupError::new(format!("compares {:?} with {:?}", kinds[0], kinds[1]).to_lowercase(), fix))
}
