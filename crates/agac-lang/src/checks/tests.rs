//! Tests the built-in `expect` rules, judges' votes, repair prompts and pass rates.

use serde_json::{Map, Value, json};

use super::*;
use crate::expr::Expr;

fn rule(kind: &str, selector: FieldSelector, params: Value, hint: Option<&str>) -> ExpectRule {
    ExpectRule {
        id: String::new(),
        kind: kind.into(),
        selector,
        params: params.as_object().cloned().unwrap_or_else(Map::new),
        severity: RuleSeverity::Error,
        hint: hint.map(Into::into),
        row_condition: None,
        hash: String::new(),
    }
    .with_hash_and_id()
}

#[test]
fn default_ids_are_those_that_python_computes() {
    let aisle = FieldSelector::Field("aisle".into());
    let params = json!({"values": ["épicerie, fine", 1.5]});
    assert_eq!(
        rule("accepted_values", aisle, params, Some("Pick one")).id,
        "accepted_values_7202a8a36951"
    );
    assert_eq!(rule("no_null_fields", FieldSelector::Record, json!({}), None).hash, "60102c5d9a29");
}

#[test]
fn each_builtin_passes_and_fails_where_it_should() {
    let strings = |all: &[&str]| all.iter().map(|text| text.to_string()).collect::<Vec<_>>();
    let between = |min, max| CountBounds { equals: None, min: Some(min), max: Some(max) };
    let like = |text, negate| BuiltinCheck::Matches {
        pattern: RulePattern::from_sql_like(text).unwrap(),
        negate,
    };
    let table = [
        (BuiltinCheck::NotNull, json!([0, false, " ", [null]]), json!([null, "", [], {}])),
        (
            BuiltinCheck::NoNullFields { exclude: strings(&["note"]) },
            json!([{"a": "", "note": null, "_b": null}]),
            json!([{"a": 1, "b": null}, {"note": 1, "_b": 1}]),
        ),
        (BuiltinCheck::ItemCount(between(1, 2)), json!([[0], [0, 0]]), json!([[], [0, 0, 0], "a"])),
        (
            BuiltinCheck::WordCount(between(1, 2)),
            json!(["a", " a\n b ", 7]),
            json!(["", "a b c", null]),
        ),
        (
            BuiltinCheck::WordRatio { max_ratio: 2.0 },
            json!([["a"], ["a b", "c"]]),
            json!([[], ["a", " "], ["a", "b c d"], "a"]),
        ),
        (
            BuiltinCheck::AcceptedValues(vec![json!("a"), json!(1)]),
            json!(["a", 1.0]),
            json!(["A", "1", ["a"]]),
        ),
        (like("a_c.%", false), json!(["abc.", "aéc.\nd"]), json!(["Abc.", "abcd", " abc."])),
        (like("%x%", true), json!(["X"]), json!(["axb"])),
        (
            BuiltinCheck::NoPhrases {
                phrases: strings(&["As an AI", "none"]),
                case_sensitive: false,
            },
            json!(["as an", null]),
            json!(["Well, AS AN AI", ["fine", "None at all"]]),
        ),
        (
            BuiltinCheck::NoPhrases { phrases: strings(&["AI"]), case_sensitive: true },
            json!(["said"]),
            json!(["AI"]),
        ),
        (
            BuiltinCheck::ContainsTerms { terms: strings(&["Rye", "jam", "tea"]), min_matches: 2 },
            json!(["JAM on rye", ["tea", "jam"]]),
            json!(["jam jam"]),
        ),
        (
            BuiltinCheck::Expression(Expr::parse("low < range.high").unwrap()),
            json!([{"low": 1, "range": {"high": 2}}]),
            json!([{"low": 2, "range": {"high": 2}}, {"low": 1}]),
        ),
    ];
    for (builtin, passing, failing) in table {
        for value in passing.as_array().unwrap() {
            assert_eq!(builtin.check(value), Ok(()), "{builtin:?} on {value}");
        }
        for value in failing.as_array().unwrap() {
            assert!(builtin.check(value).is_err(), "{builtin:?} on {value}");
        }
    }
}

/// Each answer is that of `re.search(pattern, str(value))`.
#[test]
fn patterns_are_read_as_python_reads_them() {
    let table = json!([
        ["^\\d+$", "12\n", true],
        ["^\\d+$", "12\n3", false],
        ["(?m)^\\d+$", "a\n12\nb", true],
        ["\\d\\Z", "1\n", false],
        ["[$[]", "[", true],
        ["[]a]", "]", true],
        ["[^]a]", "]", false],
        ["[a&&b]", "&", true],
        ["\\<b\\>", "<b>", true],
        ["^a{,2}$", "aa", true],
        ["^a{,2}$", "aaa", false],
        ["^{.*}$", "{a}", true],
        ["(?P<w>\\w+) (?P=w)", "the the", true],
        ["^(?!draft)(?<!x)\\w", "draft", false],
        ["(?i)^É", "é", true],
        ["\\$\\d\\-\\ \\'", "$5- '", true],
        ["^True$", true, true],
        ["^\\['a', 1\\]$", ["a", 1], true],
    ]);
    for case in table.as_array().unwrap() {
        let pattern = RulePattern::from_python_regex(case[0].as_str().unwrap());
        let builtin = BuiltinCheck::Matches { pattern: pattern.unwrap(), negate: false };
        assert_eq!(builtin.check(&case[1]).is_ok(), case[2], "{case}");
    }
}

#[test]
fn only_a_whole_verdict_counts_as_a_vote() {
    let passes = |text| matches!(judgement::parse_vote(text), CheckResult::Pass(_));
    assert!(passes(r#" {"passed": true} "#));
    assert!(passes("```json\n{\"passed\": true, \"reason\": \"it has ```\"}\n```"));
    assert!(passes("<think>{\"passed\": false}</think>\n{\"passed\": true}"));
    for text in [r#"Not {"passed": true}, no."#, r#"{"passed": "true"}"#, "[true]", "true", ""] {
        assert!(!passes(text), "{text}");
    }
}

#[test]
fn a_majority_must_be_strict_and_certain() {
    let pass = CheckResult::Pass("ok".into());
    let fail = CheckResult::Fail("dull".into());
    let unjudged = CheckResult::Unjudged("refused".into());
    let majority = |votes: &[&CheckResult]| {
        judgement::majority_result(votes.iter().copied().cloned().collect())
    };
    assert_eq!(majority(&[&pass, &fail, &pass]), CheckResult::Pass("2 of 3 votes passed".into()));
    assert_eq!(majority(&[&pass, &fail]), CheckResult::Fail("1 of 2 votes passed: dull".into()));
    assert_eq!(majority(&[&pass, &fail, &unjudged]), unjudged);
    assert_eq!(
        majority(&[&fail, &fail, &unjudged]),
        CheckResult::Fail("0 of 3 votes passed: dull".into())
    );
}

#[test]
fn a_repair_template_fills_its_placeholders_once() {
    let rule = ExpectRule {
        id: "tags".into(),
        ..rule("x", FieldSelector::EachItem("t".into()), json!({}), Some("Be\nbrief"))
    };
    let results = vec![Ok(()).into(), CheckResult::Fail("too long".into())];
    let verdicts = [results, Vec::new()]
        .map(|results| Verdict { outcomes: vec![RuleOutcome::from_results(&rule, results)] });
    let template = RepairTemplate::parse(
        "{{{original_prompt}}} {response_json}\n{failed_lines}\n{passing_lines}",
    );
    assert_eq!(
        template.unwrap().render("{failed_lines}", "[]", &verdicts),
        "{{failed_lines}} []\n- item 1: tags: t[1]: too long (hint: Be brief)\n- item 2: tags"
    );
    assert_eq!(RepairTemplate::parse("é {reply} ").unwrap_err().span, 3..10);
    assert_eq!(RepairTemplate::parse("a }").unwrap_err().span, 2..3);
}

#[test]
fn a_threshold_is_met_exactly() {
    let mut counts = VerdictCounts::default();
    for index in 0..375 {
        counts.add((index < 324).then(|| Verdict { outcomes: Vec::new() }));
    }
    assert!(counts.meets_threshold(86.4) && !counts.meets_threshold(86.41));
    assert_eq!(counts.pass_rate(), Some(1.0));
}
