//! The text that an expression itself puts into its result, unlike text that it only compares or strips.

use cel::common::ast::operators::{ADD, CONDITIONAL, INDEX, OPT_INDEX};
use cel::common::ast::{EntryExpr, Expr, LiteralValue};

use super::compile::text;

#[derive(Debug, PartialEq)]
pub enum Literal {
    Whole(String),
    /// More is appended to it.
    Prefix(String),
}

pub fn in_result(expr: &Expr) -> Vec<Literal> {
    let operands: Vec<_> = match expr {
        Expr::Literal(LiteralValue::String(text)) => return vec![Literal::Whole(text.inner().into())],
        Expr::List(list) => list.elements.iter().collect(),
        Expr::Map(map) => {
            let entries = map.entries.iter().map(|entry| &entry.expr);
            entries
                .filter_map(|entry| if let EntryExpr::MapEntry(it) = entry { Some(&it.value) } else { None })
                .collect()
        }
        Expr::Comprehension(each) => vec![&each.iter_range, &each.loop_step, &each.result],
        Expr::Call(call) => match (call.func_name.as_str(), call.args.as_slice()) {
            (ADD, [left, right]) => match text(left) {
                Some(prefix) => return vec![Literal::Prefix(prefix.into())],
                None => [left].into_iter().chain(text(right).is_none().then_some(right)).collect(),
            },
            (CONDITIONAL, [_, branches @ ..]) => branches.iter().collect(),
            (INDEX | OPT_INDEX, [container, _]) => vec![container],
            ("dyn" | "of" | "or" | "orValue" | "flatten" | "distinct" | "sort", arguments) => {
                call.target.as_deref().into_iter().chain(arguments).collect()
            }
            _ => Vec::new(),
        },
        _ => Vec::new(),
    };
    operands.into_iter().flat_map(|operand| in_result(&operand.expr)).collect()
}
