//! Checks a parsed expression, and rewrites it so that each step is charged and follows kube-apiserver.

use cel::IdedExpr;
use cel::common::ast::operators::{ADD, CONDITIONAL, INDEX, OPT_INDEX, OPT_SELECT};
use cel::common::ast::{CallExpr, ComprehensionExpr, EntryExpr, Expr, ListExpr, LiteralValue, SelectExpr};
use regex::Regex;

use super::ast::{call, ident, node, string, text};
use super::builtins::{self, CALL, CHARGE, EVALUATION, GET, GET_OPTIONAL, HAS, TO_OPTIONAL};
use super::library::{self, Implementation};
use super::{DEEPEST, Variable, kind, pattern, too_deep};
use crate::error::SetupError;

const TYPES: [&str; 8] = ["bool", "double", "int", "list", "map", "null_type", "string", "uint"];
const NAMESPACES: [&str; 3] = ["optional", "sets", "strings"];
const SUPPORTED: &str = "use only the CEL that docs/oidc.md lists";

pub struct Compiler<'a> {
    variables: &'a [Variable],
    /// Those of the comprehensions around the current node.
    locals: Vec<String>,
    depth: u16,
    pub patterns: Vec<Regex>,
    pub claims: Vec<String>,
}

impl<'a> Compiler<'a> {
    pub fn new(variables: &'a [Variable]) -> Self {
        Self { variables, locals: Vec::new(), depth: 0, patterns: Vec::new(), claims: Vec::new() }
    }

    /// Rewrites a node so that its result is charged.
    pub fn charged(&mut self, node: IdedExpr) -> Result<IdedExpr, SetupError> {
        let is_free = matches!(node.expr, Expr::Literal(_)) || is_generated(&node.expr);
        let rewritten = self.uncharged(node)?;
        Ok(if is_free { rewritten } else { charge(rewritten) })
    }

    fn uncharged(&mut self, parsed: IdedExpr) -> Result<IdedExpr, SetupError> {
        self.depth += 1;
        if self.depth > DEEPEST {
            return Err(too_deep());
        }
        let rewritten = match parsed.expr {
            Expr::Literal(LiteralValue::Bytes(_)) => return Err(SetupError::new("has a bytes literal", SUPPORTED)),
            literal @ Expr::Literal(_) => node(literal),
            Expr::Ident(name) => self.identifier(&name)?,
            Expr::Select(SelectExpr { operand, field, test }) => {
                self.note_claim(&operand, &field);
                self.index(if test { HAS } else { GET }, *operand, string(&field))?
            }
            Expr::Call(call) => self.call(call)?,
            Expr::List(list) => node(Expr::List(ListExpr { elements: self.all(list.elements)?, ..list })),
            Expr::Map(mut map) => {
                for entry in &mut map.entries {
                    if let EntryExpr::MapEntry(entry) = &mut entry.expr {
                        self.in_place([&mut entry.key, &mut entry.value])?;
                    }
                }
                node(Expr::Map(map))
            }
            Expr::Comprehension(mut each) => {
                self.in_place([&mut each.iter_range, &mut each.accu_init])?;
                let outer = self.locals.len();
                self.locals.extend([each.iter_var.clone(), each.accu_var.clone()]);
                self.in_place([&mut each.loop_cond, &mut each.loop_step, &mut each.result])?;
                self.locals.truncate(outer);
                // `all` and `exists` go on after an error in their step, but not after one here.
                if !matches!(each.loop_cond.expr, Expr::Literal(_)) {
                    each.loop_cond = charge(each.loop_cond);
                }
                node(Expr::Comprehension(each))
            }
            Expr::Struct(_) | Expr::Unspecified => return Err(SetupError::new("builds a message", SUPPORTED)),
        };
        self.depth -= 1;
        Ok(rewritten)
    }

    fn all(&mut self, nodes: Vec<IdedExpr>) -> Result<Vec<IdedExpr>, SetupError> {
        nodes.into_iter().map(|node| self.charged(node)).collect()
    }

    fn in_place<const N: usize>(&mut self, nodes: [&mut IdedExpr; N]) -> Result<(), SetupError> {
        nodes.into_iter().try_for_each(|node| self.charged(std::mem::take(node)).map(|compiled| *node = compiled))
    }

    fn identifier(&self, name: &str) -> Result<IdedExpr, SetupError> {
        if self.variable(&ident(name)).is_some() {
            // The apiserver's own is no real map: it iterates over values, fails at `in`, and equals only itself.
            return Err(SetupError::new(
                format!("uses {name} as a whole"),
                format!("write {name}.NAME or has({name}.NAME)"),
            ));
        }
        if self.is_local(name) || TYPES.contains(&name) {
            return Ok(ident(name));
        }
        let known = self.variables.iter().map(|variable| variable.name()).collect::<Vec<_>>().join(", ");
        Err(SetupError::new(format!("refers to {name:?}, which is not declared"), format!("use only: {known}")))
    }

    fn is_local(&self, name: &str) -> bool {
        self.locals.iter().any(|local| local == name)
    }

    fn variable(&self, node: &IdedExpr) -> Option<Variable> {
        let Expr::Ident(name) = &node.expr else { return None };
        self.variables.iter().copied().find(|variable| variable.name() == name && !self.is_local(name))
    }

    fn note_claim(&mut self, operand: &IdedExpr, field: &str) {
        if self.variable(operand) == Some(Variable::Claims) {
            self.claims.push(field.into());
        }
    }

    fn index(&mut self, function: &str, operand: IdedExpr, key: IdedExpr) -> Result<IdedExpr, SetupError> {
        let key = match text(&key) {
            Some(key) => string(&self.constant_key(&operand, key)?),
            None => self.charged(key)?,
        };
        // What is only borrowed is not charged, or each field of a large object would cost all of it.
        let operand = match self.variable(&operand) {
            Some(_) => operand,
            None if self.is_borrowed(&operand) => self.uncharged(operand)?,
            None => self.charged(operand)?,
        };
        Ok(call(function, vec![operand, key]))
    }

    fn is_borrowed(&self, node: &IdedExpr) -> bool {
        let is_optional = matches!(&node.expr, Expr::Call(call) if call.func_name != INDEX);
        self.variable(node).is_some()
            || !is_optional && selected_from(&node.expr).is_some_and(|it| self.is_borrowed(it))
    }

    fn constant_key(&self, operand: &IdedExpr, key: &str) -> Result<String, SetupError> {
        if let Some(variable) = self.variable(operand)
            && let Some(fields) = variable.fields().filter(|fields| !fields.contains(&key))
        {
            let problem = format!("{} has no field {key:?}", variable.name());
            return Err(SetupError::new(problem, format!("use one of: {}", fields.join(", "))));
        }
        // The apiserver reads `a__dot__b` as `a.b`, but only in maps that it reaches straight from a variable.
        let root = std::iter::successors(Some(operand), |node| selected_from(&node.expr)).last();
        let is_direct = root.is_some_and(|root| self.variable(root).is_some());
        let key = if is_direct { builtins::unescape(key) } else { key.into() };
        if builtins::is_escaped(&key) {
            return Err(SetupError::new(
                format!("has the name {key:?}, which Kubernetes may read as an escape"),
                SUPPORTED,
            ));
        }
        Ok(key)
    }

    fn call(&mut self, mut parsed: CallExpr) -> Result<IdedExpr, SetupError> {
        if let Some(Expr::Ident(namespace)) = parsed.target.as_ref().map(|target| &target.expr)
            && NAMESPACES.contains(&namespace.as_str())
        {
            (parsed.func_name, parsed.target) = (format!("{namespace}.{}", parsed.func_name), None);
        }
        let CallExpr { func_name: name, target, args } = parsed;
        kind::check_comparison(&name, &args)?;
        match (name.as_str(), args.as_slice()) {
            (INDEX, [operand, key]) => return self.index(GET, operand.clone(), key.clone()),
            (OPT_INDEX, [operand, key]) => return self.index(GET_OPTIONAL, operand.clone(), key.clone()),
            (OPT_SELECT, [operand, key]) => {
                self.note_claim(operand, text(key).unwrap_or_default());
                return self.index(GET_OPTIONAL, operand.clone(), key.clone());
            }
            // The interpreter appends in place only if it finds the step of `map` and `filter` as the macro wrote it.
            (ADD, [result, item]) if is_generated(&result.expr) => {
                return Ok(call(ADD, vec![result.clone(), self.uncharged(item.clone())?]));
            }
            _ => {}
        }
        let (implementation, _) = library::find(&name, target.is_some(), args.len()).ok_or_else(|| {
            let function = format!("{}{name}()", if target.is_some() { "." } else { "" });
            SetupError::new(
                format!("calls {function} with {} arguments, which is not supported", args.len()),
                SUPPORTED,
            )
        })?;
        let is_method = target.is_some();
        let mut operands: Vec<_> = target.map(|target| *target).into_iter().chain(args).collect();
        self.check_constants(&name, &mut operands)?;
        let mut operands = self.all(operands)?;
        Ok(match implementation {
            Implementation::Crate => {
                let target = is_method.then(|| Box::new(operands.remove(0)));
                node(Expr::Call(CallExpr { func_name: name, target, args: operands }))
            }
            Implementation::Own => call(CALL, [vec![ident(EVALUATION), string(&name)], operands].concat()),
            Implementation::Lazy => lazy_default(&name, operands.remove(0), operands.remove(0)),
        })
    }

    /// Replaces a pattern by its position among the compiled ones.
    fn check_constants(&mut self, function: &str, operands: &mut [IdedExpr]) -> Result<(), SetupError> {
        let computed = || SetupError::new(format!("computes the pattern of {function}()"), "write it as a literal");
        match (function, operands) {
            ("matches" | "find" | "findAll", [_, pattern, ..]) => {
                self.patterns.push(pattern::compile(text(pattern).ok_or_else(computed)?)?);
                *pattern = node(Expr::Literal(LiteralValue::Int((self.patterns.len() as i64 - 1).into())));
            }
            ("format", [format, ..]) => {
                let format = text(format).ok_or_else(computed)?;
                if format.replace("%%", "").replace("%s", "").contains('%') {
                    return Err(SetupError::new("formats with a clause other than %s", SUPPORTED));
                }
            }
            _ => {}
        }
        Ok(())
    }
}

fn charge(node: IdedExpr) -> IdedExpr {
    call(CHARGE, vec![ident(EVALUATION), node])
}

fn selected_from(expr: &Expr) -> Option<&IdedExpr> {
    match expr {
        Expr::Select(select) if !select.test => Some(&select.operand),
        Expr::Call(call) if [INDEX, OPT_INDEX, OPT_SELECT].contains(&call.func_name.as_str()) => call.args.first(),
        _ => None,
    }
}

/// Whether a macro wrote it, around a variable of its own. The interpreter knows these nodes by their shape.
fn is_generated(expr: &Expr) -> bool {
    match expr {
        Expr::Ident(name) => name.starts_with('@'),
        Expr::Call(call) => call.args.iter().any(|argument| is_generated(&argument.expr)),
        _ => false,
    }
}

/// `or` and `orValue`, whose argument counts only if the optional is empty.
fn lazy_default(function: &str, optional: IdedExpr, default: IdedExpr) -> IdedExpr {
    const BOUND: &str = "@optional";
    let method = |name: &str| {
        node(Expr::Call(CallExpr { func_name: name.into(), target: Some(ident(BOUND).into()), args: Vec::new() }))
    };
    let (optional, present) =
        if function == "or" { (optional, ident(BOUND)) } else { (call(TO_OPTIONAL, vec![optional]), method("value")) };
    // A comprehension over nothing is how CEL binds a variable.
    node(Expr::Comprehension(Box::new(ComprehensionExpr {
        iter_range: node(Expr::List(ListExpr::default())),
        iter_var: "@unused".into(),
        iter_var2: None,
        accu_var: BOUND.into(),
        accu_init: optional,
        loop_cond: node(Expr::Literal(LiteralValue::Boolean(false.into()))),
        loop_step: ident(BOUND),
        result: call(CONDITIONAL, vec![method("hasValue"), present, default]),
    })))
}
