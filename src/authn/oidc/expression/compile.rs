//! Checks a parsed expression, and rewrites it so that each step is charged and follows kube-apiserver.

use cel::IdedExpr;
use cel::common::ast::operators::{ADD, CONDITIONAL, INDEX, OPT_INDEX, OPT_SELECT};
use cel::common::ast::{CallExpr, ComprehensionExpr, EntryExpr, Expr, ListExpr, LiteralValue, SelectExpr};
use regex::Regex;

use super::builtins::{self, CALL, CHARGE, EVALUATION, GET, GET_OPTIONAL, HAS, TO_OPTIONAL};
use super::library::{self, BARE_SPLIT, Implementation, Yields};
use super::{DEEPEST, Variable, pattern};
use crate::error::SetupError;

const TYPES: [&str; 8] = ["bool", "double", "int", "list", "map", "null_type", "string", "uint"];
const NAMESPACES: [&str; 3] = ["optional", "sets", "strings"];
const SUPPORTED: &str = "use only the CEL that docs/oidc-reference.md lists";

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

    pub fn compile(&mut self, node: IdedExpr) -> Result<IdedExpr, SetupError> {
        let is_free = matches!(node.expr, Expr::Literal(_)) || is_generated(&node.expr);
        let rewritten = self.rewrite(node)?;
        Ok(if is_free { rewritten } else { call(CHARGE, vec![ident(EVALUATION), rewritten]) })
    }

    fn rewrite(&mut self, node: IdedExpr) -> Result<IdedExpr, SetupError> {
        self.depth += 1;
        if self.depth > DEEPEST {
            return Err(SetupError::new(format!("nests more than {DEEPEST} operations"), "split it into several"));
        }
        let rewritten = match node.expr {
            literal @ Expr::Literal(_) => self::node(literal),
            Expr::Ident(name) => self.identifier(&name)?,
            Expr::Select(SelectExpr { operand, field, test }) => {
                self.note_claim(&operand, &field);
                self.index(if test { HAS } else { GET }, *operand, string(&field))?
            }
            Expr::Call(call) => self.call(call)?,
            Expr::List(list) => self::node(Expr::List(ListExpr { elements: self.all(list.elements)?, ..list })),
            Expr::Map(mut map) => {
                for entry in &mut map.entries {
                    if let EntryExpr::MapEntry(entry) = &mut entry.expr {
                        self.in_place([&mut entry.key, &mut entry.value])?;
                    }
                }
                self::node(Expr::Map(map))
            }
            Expr::Comprehension(mut each) => {
                self.in_place([&mut each.iter_range, &mut each.accu_init])?;
                let outer = self.locals.len();
                self.locals.extend([each.iter_var.clone(), each.accu_var.clone()]);
                self.in_place([&mut each.loop_cond, &mut each.loop_step, &mut each.result])?;
                self.locals.truncate(outer);
                self::node(Expr::Comprehension(each))
            }
            Expr::Struct(_) | Expr::Unspecified => return Err(SetupError::new("builds a message", SUPPORTED)),
        };
        self.depth -= 1;
        Ok(rewritten)
    }

    fn all(&mut self, nodes: Vec<IdedExpr>) -> Result<Vec<IdedExpr>, SetupError> {
        nodes.into_iter().map(|node| self.compile(node)).collect()
    }

    fn in_place<const N: usize>(&mut self, nodes: [&mut IdedExpr; N]) -> Result<(), SetupError> {
        nodes.into_iter().try_for_each(|node| self.compile(std::mem::take(node)).map(|compiled| *node = compiled))
    }

    fn identifier(&self, name: &str) -> Result<IdedExpr, SetupError> {
        if self.variable(&ident(name)).is_some() {
            // The apiserver's own is no real map: it iterates over values, fails at `in`, and equals only itself.
            return Err(SetupError::new(format!("uses {name} as a whole"), format!("write {name}.NAME or has({name}.NAME)")));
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
        let variable = self.variable(&operand);
        let key = match text(&key) {
            Some(key) => string(&self.constant_key(&operand, key)?),
            None => self.compile(key)?,
        };
        // Only the end of a chain is charged, or each field of a large object would cost all of it.
        let operand = match variable {
            Some(_) => operand,
            None if selected_from(&operand.expr).is_some() => self.rewrite(operand)?,
            None => self.compile(operand)?,
        };
        Ok(call(function, vec![operand, key]))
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
            return Err(SetupError::new(format!("has the escaped name {key:?}"), "write the plain name in [brackets]"));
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
        match (name.as_str(), args.as_slice()) {
            (INDEX, [operand, key]) => return self.index(GET, operand.clone(), key.clone()),
            (OPT_INDEX, [operand, key]) => return self.index(GET_OPTIONAL, operand.clone(), key.clone()),
            (OPT_SELECT, [operand, key]) => {
                self.note_claim(operand, text(key).unwrap_or_default());
                return self.index(GET_OPTIONAL, operand.clone(), key.clone());
            }
            // The interpreter appends in place only if it finds the step of `map` and `filter` as the macro wrote it.
            (ADD, [result, item]) if is_generated(&result.expr) => {
                return Ok(call(ADD, vec![result.clone(), self.rewrite(item.clone())?]));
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

/// False where the apiserver's type checker would find something else.
pub fn can_be_bool(expr: &Expr) -> bool {
    match expr {
        Expr::Literal(literal) => matches!(literal, LiteralValue::Boolean(_)),
        Expr::Select(select) if select.test => true,
        Expr::Select(select) => can_hold_bool(&select.operand),
        Expr::Call(call) => match (call.func_name.as_str(), call.args.as_slice()) {
            (INDEX, [operand, _]) => can_hold_bool(operand),
            (CONDITIONAL, [_, branches @ ..]) => branches.iter().all(|branch| can_be_bool(&branch.expr)),
            (name, args) => {
                library::find(name, call.target.is_some(), args.len()).is_none_or(|(_, yields)| yields != Yields::Other)
            }
        },
        Expr::Comprehension(each) => !matches!(each.accu_init.expr, Expr::List(_)),
        _ => false,
    }
}

/// A claim has no type until a token arrives.
fn can_hold_bool(container: &IdedExpr) -> bool {
    selected_from(&container.expr).map_or(!matches!(container.expr, Expr::Ident(_)), can_hold_bool)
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

pub fn text(node: &IdedExpr) -> Option<&str> {
    if let Expr::Literal(LiteralValue::String(text)) = &node.expr { Some(text.inner()) } else { None }
}

fn node(expr: Expr) -> IdedExpr {
    IdedExpr { id: 0, expr }
}

fn ident(name: &str) -> IdedExpr {
    node(Expr::Ident(name.into()))
}

fn string(text: &str) -> IdedExpr {
    node(Expr::Literal(LiteralValue::String(text.to_owned().into())))
}

fn call(function: &str, args: Vec<IdedExpr>) -> IdedExpr {
    node(Expr::Call(CallExpr { func_name: function.into(), target: None, args }))
}
