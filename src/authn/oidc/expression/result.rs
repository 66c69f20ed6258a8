//! Rewrites the parts of a mapping that become its result, unlike those that it only compares or strips.

use cel::IdedExpr;
use cel::common::ast::operators::{ADD, CONDITIONAL, INDEX, OPT_INDEX};
use cel::common::ast::{EntryExpr, Expr, LiteralValue};

use super::ast::call;
use super::library::{BARE_SPLIT, LITERAL};

/// Lets an evaluation mark the text that the file writes, so that it can be told from a token's.
pub fn wrap_literals(node: &mut IdedExpr) {
    let parts: Vec<_> = match &mut node.expr {
        Expr::Literal(LiteralValue::String(_)) => return *node = call(LITERAL, vec![std::mem::take(node)]),
        Expr::List(list) => list.elements.iter_mut().collect(),
        Expr::Map(map) => {
            let entries = map.entries.iter_mut().map(|entry| &mut entry.expr);
            entries.filter_map(|it| if let EntryExpr::MapEntry(it) = it { Some(&mut it.value) } else { None }).collect()
        }
        Expr::Comprehension(each) => vec![&mut each.iter_range, &mut each.loop_step, &mut each.result],
        Expr::Call(parsed) => {
            let (target, arguments) = (parsed.target.as_deref_mut().into_iter(), parsed.args.iter_mut());
            match parsed.func_name.as_str() {
                CONDITIONAL => arguments.skip(1).collect(),
                INDEX | OPT_INDEX => arguments.take(1).collect(),
                ADD | "dyn" | "of" | "or" | "orValue" | "format" => target.chain(arguments).collect(),
                "join" | "flatten" | "distinct" | "sort" | "lowerAscii" | "trim" | "replace" => target.collect(),
                _ => Vec::new(),
            }
        }
        _ => Vec::new(),
    };
    parts.into_iter().for_each(wrap_literals);
}

/// The apiserver refuses a token whose mapping ends in `split` or `findAll`, since it does not know their type of list.
pub fn fail_on_bare_split(node: &mut IdedExpr) {
    let Expr::Call(parsed) = &mut node.expr else { return };
    match parsed.func_name.as_str() {
        "split" | "findAll" => *node = call(BARE_SPLIT, vec![std::mem::take(node)]),
        CONDITIONAL => parsed.args.iter_mut().skip(1).for_each(fail_on_bare_split),
        "dyn" | "orValue" => parsed.args.iter_mut().for_each(fail_on_bare_split),
        _ => {}
    }
}
