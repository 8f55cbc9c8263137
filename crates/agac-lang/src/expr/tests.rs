//! Tests that guard conditions parse, evaluate and print as they should.

use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use serde_json::Value;

use super::Expr;
use super::comparison::ComparisonError;

fn is_true(condition: &str) -> bool {
    evaluate(condition) == Ok(true)
}

/// Evaluates a condition for one fixed record, whose fields are under `r`.
fn evaluate(condition: &str) -> Result<bool, ComparisonError> {
    let record: Value = serde_json::from_str(
        r#"{"skipped": null, "r": {"n": 5, "f": 5.0, "s": "Rye Loaf", "digits": "5", "yes": true, "no": false,
            "nil": null, "tags": ["category", 2], "range": [1, 9], "id": 12345678901234567890123, "file": "a"}}"#,
    )
    .unwrap();
    Expr::parse(condition)
        .unwrap_or_else(|error| panic!("{condition}: {error}"))
        .evaluate(&|name| record.get(name))
}

#[test]
fn true_conditions_hold() {
    for condition in [
        "r.n == r.f and r.yes == 1 and r.digits == 5",
        "r.n > +4.5 AND r.n <= 005 AND r.n > -.5 AND r.n < 1e1 AND r.s < 'a'",
        "r.n in [1, 5.0] and r.n not in [] and 2 IN r.tags",
        "r.s like 'rye%' and r.s LIKE '%_ l%F' and r.s NOT LIKE 'rye' and r.s not like 'Rye L%Loaf'",
        "r.s contains 'Loaf' and r.s not contains 'loaf' and r.n contains 5",
        "r.tags CONTAINS 'category' AND r.tags NOT CONTAINS 'cat'",
        "r.n between 5 and 7 and r.n BETWEEN [1, 5] and r.n BETWEEN r.range and r.n not between 6 and 9",
        "r.nil IS NULL and r.gone is null and skipped.x is null and r.no IS NOT NULL and r.nil == null",
        "length(r.tags) == 2 and LENGTH(r.nil) == 0 and LENGTH('né') == 2 and UPPER(TRIM(' a ')) == 'A'",
        "r.id > 12345678901234567890122 and r.id != 12345678901234567890124 and -10 < -9",
        "9007199254740993 > 9007199254740992.0",
        "r.no OR r.yes AND NOT r.no",
        "r.gone == 1 OR r.yes",
        "NOT (r.gone == 1 AND r.no)",
        r#"r.file == "a" and 'it\'s' == "it's" and '\d' == "\\d""#,
    ] {
        assert!(is_true(condition), "{condition}");
    }
}

#[test]
fn false_and_unknown_conditions_do_not_hold() {
    for condition in [
        "r.digits != 5 or r.digits <= 4 or r.nil < 1 or NOT r.nil < 1",
        "r.gone != 1 or skipped.x != 1 or NOT r.gone == 1 or NOT r.gone or LENGTH(r.gone) == 0",
        "r.nil CONTAINS 'a' or r.nil NOT CONTAINS 'a' or r.nil LIKE '%'",
        "r.s == yes or skipped or r.nil or 0.0 or '' or []",
    ] {
        assert_eq!(evaluate(condition), Ok(false), "{condition}");
    }
}

#[test]
fn what_cannot_be_compared_is_an_error() {
    for condition in ["r.n NOT IN r.s", "r.s NOT BETWEEN 1 AND 2", "r.tags > 1", "r.s == 1 OR r.no"]
    {
        assert!(evaluate(condition).is_err(), "{condition}");
    }
}

#[test]
fn a_syntax_error_has_its_place_and_a_hint() {
    for (text, place, advice) in [
        ("a.b = 1", "=", "`==`"),
        ("a.b && a.c", "&&", "`AND`"),
        ("a.b == 'é", "'é", "end the text"),
        ("a.b <> 1", "<>", "`!=`"),
        ("a.b[0] == 1", "[", "after a dot"),
        ("len(a.b) > 1", "len", "LENGTH"),
        ("a.b IN (1, 2)", ",", "square brackets"),
        ("a.b IS TRUE", "TRUE", "only tests for null"),
        ("a.b BETWEEN [1]", "[1]", "BETWEEN 2 AND 7"),
        ("a.b >", "", "looks like"),
    ] {
        let error = Expr::parse(text).unwrap_err();
        assert_eq!(&text[error.span], place, "{text}");
        assert!(error.hint.contains(advice), "{text}: {}", error.hint);
    }
}

#[test]
fn depth_is_limited_and_length_costs_no_stack() {
    for opener in ["(", "NOT ", "TRIM("] {
        assert!(Expr::parse(&opener.repeat(10_000)).unwrap_err().message.contains("nests"));
    }
    assert!(Expr::parse(&["a"; 10_000].join("==")).unwrap_err().message.contains("in a row"));
    assert!(is_true(&["r.yes"; 10_000].join(" AND ")));
}

#[test]
fn fields_can_be_qualified() {
    let mut expr = Expr::parse("stars>=4 and not(lower(a.b) in ['x'])").unwrap();
    assert_eq!(
        expr.fields().iter().map(|field| field.span.clone()).collect::<Vec<_>>(),
        [0..5, 23..26]
    );
    expr.fields_mut()[0].path.insert(0, "rate".into());
    assert_eq!(expr.to_string(), r#"rate.stars >= 4 AND NOT LOWER(a.b) IN ["x"]"#);
}

/// Generates a condition with its truth as 0 (false), 1 (unknown) or 2 (true). With those numbers,
/// `AND` is the minimum and `OR` the maximum.
fn condition_strategy() -> impl Strategy<Value = (String, u8)> {
    let leaves = vec![
        ("r.yes", 2),
        ("r.n < 5", 0),
        ("r.gone != 1", 1),
        ("skipped.x", 1),
        ("r.n between 1 and 9", 2),
    ];
    prop::sample::select(leaves).prop_map(|(text, truth)| (text.to_owned(), truth)).prop_recursive(
        5,
        32,
        2,
        |part| {
            prop_oneof![
                part.clone().prop_map(|(text, truth)| (format!("not ({text})"), 2 - truth)),
                (part.clone(), part.clone())
                    .prop_map(|(a, b)| (format!("({}) AND ({})", a.0, b.0), a.1.min(b.1))),
                (part.clone(), part)
                    .prop_map(|(a, b)| (format!("{} or {}", a.0, b.0), a.1.max(b.1))),
            ]
        },
    )
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::default() })]

    #[test]
    fn logic_is_three_valued_and_survives_printing((text, truth) in condition_strategy()) {
        let printed = Expr::parse(&text).unwrap().to_string();
        prop_assert_eq!(&Expr::parse(&printed).unwrap().to_string(), &printed);
        for text in [text, printed] {
            prop_assert_eq!((is_true(&text), is_true(&format!("NOT ({text})"))), (truth == 2, truth == 0));
        }
    }

    #[test]
    fn any_string_survives_printing(text in any::<String>()) {
        let literal = Value::from(text).to_string();
        prop_assert_eq!(Expr::parse(&literal).unwrap().to_string(), literal);
    }

    #[test]
    fn any_text_parses_or_is_refused_in_place(
        text in r#"(r\.n|r\.s| NOT | IN | IS | NULL | AND | BETWEEN | LIKE |TRIM|==|[<()\[\],'"\\.1 -]|\PC){0,8}"#
    ) {
        match Expr::parse(&text) {
            Ok(expr) => prop_assert_eq!(is_true(&expr.to_string()), is_true(&text)),
            Err(error) => prop_assert!(text.get(error.span).is_some()),
        }
    }

    #[test]
    fn like_agrees_with_a_regular_expression(text in "[abA]{0,6}", pattern in "[ab%_]{0,5}") {
        let regex = regex::Regex::new(&format!("(?i)^{}$", pattern.replace('%', ".*").replace('_', "."))).unwrap();
        prop_assert_eq!(is_true(&format!("'{text}' LIKE '{pattern}'")), regex.is_match(&text));
    }
}
