//! What is refused, and what an expression may cost. The end-to-end tests compare results with a real apiserver's.

use serde_json::json;

use super::*;

fn evaluate(text: &str, claims: Json) -> Result<Value, String> {
    Expression::mapping(text).unwrap().evaluate(&Variables::new(claims.as_object().unwrap()), None)
}

#[test]
fn what_can_not_be_evaluated_exactly_is_refused_with_its_cause() {
    for (text, cause) in [
        ("claims.sub ==", "not valid CEL"),
        ("claim.sub == 'a'", "\"claim\", which is not declared"),
        ("user.name == 'a'", "user has no field \"name\""),
        ("claims.sub", "must evaluate to bool"),
        ("claims.a + 'b'", "must evaluate to bool"),
        ("claims.?banned != true", "compares optional with bool"),
        ("!(claims.?hd in ['a'])", "compares optional with string"),
        ("user.groups != 'system:masters'", "compares list with string"),
        ("user.extra['a/b'] != 'v'", "compares list with string"),
        ("claims.sub.size() != '0'", "compares number with string"),
        ("size(b'a') == 1", "bytes literal"),
        ("url(claims.sub) == 'a'", "url()"),
        ("claims.a.indexOf('b', 1) == 1", ".indexOf() with 2 arguments"),
        ("claims.a.all(i, v, true)", ".all() with 3 arguments"),
        ("claims.all(name, name != 'a')", "claims as a whole"),
        ("'a' in claims", "claims as a whole"),
        ("claims.a.matches(claims.b)", "computes the pattern"),
        (r"claims.a.matches('\\pL')", "Unicode class"),
        ("claims.a.matches('[a&&b]')", "in a class"),
        ("claims.a.matches('a{1, 2}')", "a count"),
        ("claims.a.matches('(a{999}){999}')", "too large"),
        ("'%d'.format([1]) == '1'", "other than %s"),
        ("claims.a.all(m, m.b__dot__c == 1)", "as an escape"),
        ("Message{a: 1} == 1", "builds a message"),
    ] {
        let error = Expression::rule(text, &[Variable::Claims, Variable::User]).err().expect(text);
        assert!(error.problem.contains(cause), "{text}: {error}");
    }
}

#[test]
fn no_expression_overflows_the_stack() {
    let nested = |open: &str, close: &str, times| format!("{}1{}", open.repeat(times), close.repeat(times));
    let chains = [("(", ")"), ("[", "]"), ("", "+1"), ("", ".a"), ("-", ""), ("", "[0]"), ("a?1:", ""), ("", ".f()")];
    for (open, close) in chains {
        let times = (LONGEST - 1) / (open.len() + close.len());
        // The parser cancels signs in pairs.
        let error = Expression::mapping(&nested(open, close, times)).err().map(|error| error.problem);
        assert!(error.as_ref().map_or(open == "-", |it| it.contains("nests")), "{error:?}");
    }
    let deepest =
        (1..).map(|times| nested("", ".orValue(1)", times)).take_while(|text| Expression::mapping(text).is_ok());
    assert_eq!(evaluate(&deepest.last().unwrap(), json!({})), Ok(Value::Int(1)));
}

#[test]
fn the_cost_is_bounded_and_the_error_can_not_be_swallowed() {
    let groups: Vec<_> = (0..200).map(|index| format!("{index:036}")).collect();
    let claims = json!({"g": groups, "s": "x".repeat(40_000), "n": vec![0; 2000], "o": {"n": vec![0; 2000]}});
    assert_eq!(evaluate("claims.g.all(a, a in claims.g)", claims.clone()), Ok(Value::Bool(true)));
    for text in [
        "claims.n.all(a, claims.n.all(b, claims.n.all(c, true))) || true",
        "claims.s.replace('', claims.s)",
        "claims.s.split('').join(claims.s)",
        "sets.intersects(claims.n, claims.n)",
        "claims.n.distinct()",
        "claims.n.exists(a, claims.?o.?absent.hasValue())",
        "claims.n.map(a, claims.s)",
    ] {
        assert!(evaluate(text, claims.clone()).unwrap_err().contains("cost limit"), "{text}");
    }
}

#[test]
fn a_loop_ends_at_the_cost_limit() {
    let expression = Expression::mapping("claims.n.all(a, a in claims.n)").unwrap();
    let variables = Variables::new(json!({"n": vec![0; 20_000]}).as_object().unwrap());
    let (mut scope, evaluation) = (variables.0.new_inner_scope(), Evaluation::new(Arc::default(), None));
    scope.add_variable_as_val(EVALUATION, Box::new(evaluation.clone()));
    assert!(scope.resolve(&expression.program).is_err());
    assert!(evaluation.cost() < 2 * evaluation::COST_LIMIT, "{}", evaluation.cost());
}
