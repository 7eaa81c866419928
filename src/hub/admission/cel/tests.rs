use serde_json::json;

use super::*;

fn evaluate(source: &str, answers: &Answers) -> Result<Value, Halt> {
    let object = json!({"metadata": {"labels": {"a.b/c": "é"}}, "spec": {"list": Vec::from_iter(0..5000), "n": 2}});
    let globals = Globals {
        object: from_json(&object),
        old_object: Value::Null,
        request: Value::Null,
        namespace_object: Value::Null,
        request_resource: Question::default(),
    };
    let variables = [("twice", "object.spec.n * 2"), ("broken", "object.absent")]
        .map(|(name, source)| Named { name: name.to_owned(), expression: source.to_owned().into() });
    Evaluation::new(&globals, answers, 10_000_000).with(&Value::Null, &variables).run(&source.to_owned().into())
}

#[test]
fn these_hold() {
    for source in [
        "object.metadata.labels['a.b/c'].size() == 1",
        "object.?absent.deeper[0].orValue(7) == 7 && !has(oldObject.spec) && !oldObject.?spec.hasValue()",
        "object.absent || true",
        "!(object.absent && false)",
        "[0, 1].exists(n, 1 / n == 1) && ![0, 2].all(n, 1 / n == 1)",
        "object.spec.list.map(n, n + 1).filter(n, n % 2 == 0).size() == 2500",
        "[[1], [2, 3]].map(l, l.map(n, n * 2)) == [[2], [4, 6]] && [1, 2].exists_one(n, n == 2)",
        "{'a': 1, 'b': 2}.transformMap(k, v, v > 1, v * 2) == {'b': 4} && ['x'].all(i, v, i == 0 && v == 'x')",
        "object.spec.?n.optMap(n, n + 1).value() == 3 && [?optional.none(), 1] == [1]",
        "!!true && !(! ! !true) && --1 == 1 && 1 - -1 == 2 && 1 != -1 // it's so",
        r#"'a\"b' == 'a"b' && "it\'s" == "it's" && '!!--' == '!' + '!-' + '-' && r'\' == '\\' && '''a'b''' == "a'b""#,
        r"'a-b.c'.matches('^[\\w.-]{1,253}$') && !'é'.matches('\\w') && 'é1'.find('\\w') == '1' && 'a-'.matches(r'^[\w-]+$')",
        "'ab'.split('') == ['a', 'b'] && 'aa'.replace('a', 'b', -1) == 'bb' && object.spec.list.all(n, object != null)",
        "variables.twice == 4 && type(dyn(1.5)) == double && bool('true') && -object.spec.n < 0",
        "semver('1.34.3').isGreaterThan(semver('1.9.0')) && sets.contains([1, 2], [2]) && 'a,b'.split(',')[1] == 'b'",
        "cidr('10.0.0.0/8').containsIP('10.1.2.3') && quantity('1k').asInteger() == 1000 && 'v1'.matches('^v[0-9]$')",
    ] {
        assert_eq!(evaluate(source, &Answers::new()), Ok(Value::Bool(true)), "{source}");
    }
}

#[test]
fn what_cannot_be_evaluated_is_never_a_value() {
    for source in [
        "oldObject.spec == false",
        "object.spec.n.deeper == false",
        "object.spec.n.contains('x')",
        "object.absent || false",
        "variables.broken",
        "unknown(1)",
        "1 +",
        "Pod{a: 1}",
        "9223372036854775807 + 1",
        "null <= null",
        "timestamp('2026-01-01T00:00:00Z').getHours('Europe/Berlin')",
    ] {
        assert!(matches!(evaluate(source, &Answers::new()), Err(Halt::Error(_))), "{source}");
    }
}

#[test]
fn no_expression_outruns_its_budget_or_hides_that_it_did() {
    let doubling = format!("['0123456789']{}.size() > 0", ".map(s, s + s)".repeat(60));
    let sharing = format!("[1]{} == []", ".map(l, [l, l])".repeat(60));
    for source in [
        "object.spec.list.all(a, object.spec.list.all(b, a + b >= 0)) || true",
        "lists.range(1000000000000).size() > 0",
        "sets.contains(object.spec.list, object.spec.list)",
        &doubling,
        &sharing,
    ] {
        assert_eq!(evaluate(source, &Answers::new()), Err(Halt::OverBudget), "{source}");
    }
}

#[test]
fn the_deepest_expressions_that_kubernetes_takes_fit_the_stack() {
    for source in [format!("{}1{}", "[".repeat(240), "]".repeat(240)), format!("1{}", " + 1".repeat(240))] {
        assert!(evaluate(&source, &Answers::new()).is_ok());
    }
}

#[test]
fn a_check_asks_once_and_then_has_its_answer() {
    let source = "authorizer.group('').resource('pods').check('get').allowed() || true";
    let Err(Halt::Ask(question)) = evaluate(source, &Answers::new()) else { panic!("it did not ask") };
    assert_eq!(question, Question::default().with("group", "").with("resource", "pods").with("check", "get"));
    assert_eq!(evaluate(source, &[(question, Decision::default())].into()), Ok(Value::Bool(true)));
}
