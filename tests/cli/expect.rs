//! Tests the `expect` block: its rules, the repair of replies that fail them, the stored verdicts,
//! and `agac expect`. Other tests of reply validation share its helpers.

use serde_json::{Value, json};

use crate::support::{Mock, Project, Reply, Request};

/// Returns a project with the workflow that `workflow` makes of `lines`, and one row for each text.
pub(crate) fn sorting(mock: &Mock, lines: &str, texts: &[&str]) -> Project {
    let project = Project::new(&workflow(lines)).served_by(mock);
    project.rows(texts.iter().map(|text| json!({ "text": text })).collect());
    project
}

/// Returns a workflow whose only action, `sort`, has these further lines of YAML.
pub(crate) fn workflow(lines: &str) -> String {
    let schema = if lines.starts_with("schema: ") { "" } else { "schema: {aisle: string!}" };
    let lines: String = lines.lines().map(|line| format!("    {line}\n")).collect();
    format!(
        "actions:\n  - name: sort\n    prompt: SORT\n    context_scope: {{observe: [source.text]}}\n    \
         {schema}\n{lines}"
    )
}

/// Returns a reply that fits the default schema of `sort`.
pub(crate) fn aisle(name: &str) -> Reply {
    Reply::json(json!({ "aisle": name }))
}

/// Starts a model that gives these texts in turn, and then repeats the last one.
pub(crate) fn in_turn(texts: &[&'static str]) -> Mock {
    let mut texts = texts.to_vec();
    Mock::new(move |_| Reply::text(if texts.len() > 1 { texts.remove(0) } else { texts[0] }))
}

/// Answers with the record's own text as the aisle.
pub(crate) fn echo(request: &Request) -> Reply {
    let context = request.body["messages"][1]["content"].as_str().unwrap();
    aisle(context.rsplit('"').nth(1).unwrap())
}

/// Rules for `sort`. Only `bakery` passes the rule `known`, and it gets a warning from `short`.
const KNOWN: &str = "
  expectations:
    - {id: known, type: accepted_values, field: aisle, params: {values: [bakery]}, hint: Use a listed one}
    - {id: filled, type: not_null, field: aisle}
    - {id: short, type: matches_regex, field: aisle, params: {pattern: '^.{1,3}$'}, severity: warn}";

#[test]
fn a_failed_rule_is_repaired_with_feedback() {
    let mock = in_turn(&[r#"{"aisle": "garden"}"#, r#"{"aisle": "bakery"}"#]);
    let project = sorting(&mock, &format!("expect:{KNOWN}"), &["rye"]);
    project.run(&[]).exits(0).says("fails `short`");
    let requests = mock.take();
    assert_eq!(requests.len(), 2);
    insta::assert_snapshot!(requests[1].text());
    let record = &project.records("sort")[0];
    insta::assert_snapshot!(serde_json::to_string_pretty(&record["content"]["sort"]).unwrap());
    assert_eq!(record["_recovery"], json!({"reprompt": {"attempts": 2, "passed": true}}));
}

#[test]
fn on_exhausted_decides_the_outcome_and_changing_it_makes_no_call() {
    let mock = Mock::new(|_| aisle("garden"));
    let project = sorting(&mock, &format!("expect:\n  repair: retry{KNOWN}"), &["rye"]);
    project.run(&[]).exits(1).says("fails `known`");
    let requests = mock.take();
    assert_eq!(requests.len(), 3);
    assert!(requests.iter().all(|request| request.body == requests[0].body));
    project.workflow(&workflow(&format!(
        "expect:\n  repair: retry\n  on_exhausted: return_last{KNOWN}"
    )));
    project.run(&[]).exits(0);
    assert_eq!(project.column("sort", "/content/sort/expect/failed"), json!([["known"]]));

    for (mode, code) in [("fail", 1), ("raise", 1)] {
        project.workflow(&workflow(&format!(
            "expect:\n  repair: retry\n  on_exhausted: {mode}{KNOWN}"
        )));
        project.run(&[]).exits(code).says("the reply fails `known`");
        assert_eq!(project.column("sort", "/_state"), json!(["exhausted"]));
    }
    assert!(mock.take().is_empty());
}

#[test]
fn rules_are_not_run_on_a_reply_that_breaks_the_schema() {
    let mock = in_turn(&["I would rather not.", r#"{"aisle": 4}"#]);
    let lines = format!(
        "expect:\n  on_exhausted: return_last\n  structural: {{prompt: $fix.Shape}}{KNOWN}"
    );
    let project = sorting(&mock, &lines, &["rye"]);
    let template =
        "{prompt Shape}{original_prompt} {{again}} {response_json}\n{failed_lines}{end_prompt}";
    project.write("prompt_store/fix.md", template).run(&[]).exits(0).says("breaks the schema");
    let requests = mock.take();
    assert!(
        requests[1].has("SORT {again} I would rather not.\n- _structural: the reply holds no JSON")
    );
    assert!(requests[2].has(r#"SORT {again} {"aisle": 4}"#));
    let verdict = &project.records("sort")[0]["content"]["sort"]["expect"];
    assert_eq!(verdict["failed"], json!(["_structural"]));
    assert_eq!(verdict["outcomes"].as_array().unwrap().len(), 1);
}

#[test]
fn a_reply_that_never_parses_is_not_kept() {
    let mock = Mock::new(|_| Reply::finished(r#"{"aisle": "bak"#, "length"));
    let project = sorting(&mock, "expect: {max_iterations: 2}", &["rye"]);
    project.run(&[]).exits(1).says("max_tokens");
    let requests = mock.take();
    assert!(requests.len() == 2 && requests[1].has("cut off"));
    assert_eq!(project.column("sort", "/_state"), json!(["failed"]));
}

#[test]
fn a_rejected_repair_keeps_the_reply_but_an_outage_does_not() {
    let mock = Mock::new(|request| {
        if !request.has("It fails") {
            aisle("garden")
        } else if request.has("rye") {
            Reply::error(400, "too_long")
        } else {
            Reply::error(500, "down")
        }
    });
    let project = sorting(
        &mock,
        &format!("retry: false\nexpect:\n  on_exhausted: return_last{KNOWN}"),
        &["rye", "jam"],
    );
    project.run(&[]).exits(3);
    assert_eq!(project.column("sort", "/_state"), json!(["processed", "exhausted"]));
}

#[test]
fn each_element_of_a_list_has_its_own_verdict() {
    let mock = Mock::new(|_| Reply::json(json!([{"aisle": "bakery"}, {"aisle": "garden"}, {}])));
    let project = sorting(
        &mock,
        &format!("expect:\n  on_exhausted: return_last\n  max_iterations: 2{KNOWN}"),
        &["rye"],
    );
    project.run(&[]).exits(0);
    let repair = &mock.take()[1];
    assert!(repair.has("- item 2: known: ") && repair.has("- item 1: known\n"));
    let failed = project.column("sort", "/content/sort/expect/failed");
    assert_eq!(failed, json!([[], ["known"], ["_structural"]]));
}

const SCHEMA_WITH_RULES: &str = "
fields:
  - {id: aisle, type: string, expectations: [{id: on_field, type: not_null}]}
  - {id: tags, type: array, items: {type: string}}
  - {id: low, type: integer}
expectations:
  - {id: each, type: word_count_between, field: 'tags[*]', params: {max: 1}}
  - {id: both, type: item_count, field: [aisle, tags], params: {equals: 2}}
  - {id: absent, type: not_null, field: low, severity: info}
  - {id: waived, type: expression, params: {condition: low > 0, row_condition: aisle == 'jars'}}
";

#[test]
fn rules_come_from_the_schema_or_a_suite_and_only_with_a_block() {
    let mock = Mock::new(|_| Reply::json(json!({"aisle": "bakery", "tags": ["a", "b c"]})));
    let project = sorting(&mock, "schema: shelf", &["rye"]);
    project.write("schema/shelf.yml", SCHEMA_WITH_RULES).run(&[]).exits(0);
    assert!(!mock.take()[0].body.to_string().contains("on_field"));
    assert_eq!(project.column("sort", "/content/sort/expect"), json!([null]));

    for lines in [
        "schema: shelf\nexpect: {repair: none}",
        "schema: {aisle: string, tags: array, low: integer}\nexpect: {repair: none, suite: shelf}",
    ] {
        project.workflow(&workflow(lines)).run(&[]).exits(0);
        let outcomes = &project.column("sort", "/content/sort/expect/outcomes")[0];
        let brief = |outcome: &Value| {
            json!([outcome["id"], outcome["passed"], outcome["skipped"], outcome["detail"]])
        };
        assert_eq!(
            outcomes.as_array().unwrap().iter().map(brief).collect::<Value>(),
            json!([
                ["on_field", true, false, ""],
                ["each", false, false, "tags[1]: it has 2 words, and must have at most 1"],
                ["both", true, false, ""],
                ["absent", false, false, "the field `low` is missing"],
                ["waived", true, true, "the row_condition `aisle == \"jars\"` is false"],
            ])
        );
    }
}

#[test]
fn a_plain_text_reply_is_checked_by_its_schemas_rules() {
    let mock = in_turn(&["far too many words", "few"]);
    let project = sorting(&mock, "schema: note\njson_mode: false\nexpect:", &["rye"]);
    let rule = "{type: word_count_between, params: {max: 2}}";
    project.write(
        "schema/note.yml",
        format!("fields: [{{id: raw_response, expectations: [{rule}]}}]"),
    );
    project.run(&[]).exits(0).says("an empty `expect` checks nothing");
    project.workflow(&workflow("schema: note\njson_mode: false\nexpect: {}")).run(&[]).exits(0);
    assert_eq!(project.column("sort", "/content/sort/raw_response"), json!(["few"]));
}

const PYTHON_CHECKS: &str = r#"
from agent_actions import FileUDFResult, expectation_check, udf_tool

@expectation_check("starts", params=("prefix",), required=("prefix",))
def starts(value, params):
    assert list(params) == ["prefix"]
    return value[0] == params["prefix"], f"it starts with {value[0]}"

@expectation_check("has_aisle", scope="record")
def has_aisle(record, params):
    return "aisle" in record, ""

@udf_tool
def shout(data):
    return {"aisle": data["sort"]["aisle"].upper()}

@udf_tool
def same(items):
    return items
"#;

#[test]
fn python_checks_run_and_an_exception_fails_only_the_rule() {
    let mock = Mock::new(echo);
    let lines = "expect:
  repair: none
  expectations:
    - {id: b, type: starts, field: aisle, params: {prefix: b, row_condition: aisle IS NOT NULL}}
    - {type: has_aisle}";
    let project = sorting(&mock, lines, &["bakery", "jars", ""]);
    project.write("tools/checks.py", PYTHON_CHECKS).run(&[]).exits(0);
    let verdicts = |path| project.column("sort", &format!("/content/sort/expect/{path}"));
    assert_eq!(verdicts("failed"), json!([[], ["b"], ["b"]]));
    let details = verdicts("outcomes/0/detail");
    assert_eq!(details[1], "it starts with j");
    assert!(details[2].as_str().unwrap().contains("string index out of range"), "{details}");

    project
        .write("tools/checks.py", PYTHON_CHECKS.replace("value[0] ==", "True or"))
        .run(&[])
        .exits(0);
    assert_eq!(verdicts("failed"), json!([[], [], ["b"]]));
    assert_eq!(mock.take().len(), 3);
}

#[test]
fn defaults_merge_by_key_and_reach_tools() {
    let mock = Mock::new(|_| aisle("garden"));
    let rule = "{id: known, type: accepted_values, field: aisle, params: {values: [GARDEN]}}";
    let actions = format!(
        "
actions:
  - {{name: sort, prompt: 'SORT {{{{ source.text }}}}', schema: {{aisle: string!}}, expect: {{repair: retry, expectations: [{rule}]}}}}
  - {{name: once, prompt: 'ONCE {{{{ source.text }}}}', schema: {{aisle: string!}}, expect: {{repair: none, expectations: [{rule}]}}}}
  - {{name: shout, kind: tool, impl: shout, dependencies: [sort], schema: {{aisle: string}}, context_scope: {{observe: [sort.aisle]}}}}
  - {{name: all, kind: tool, impl: same, granularity: file, dependencies: [sort], schema: {{aisle: string}}, context_scope: {{observe: [sort.aisle]}}}}"
    );
    let project = Project::new(&format!(
        "defaults: {{expect: {{max_iterations: 4, on_exhausted: return_last}}}}{actions}"
    ))
    .served_by(&mock);
    project
        .rows(json!([{"text": "rye"}]))
        .write("tools/checks.py", PYTHON_CHECKS)
        .run(&[])
        .exits(0);
    let requests = mock.take();
    assert_eq!(
        ["SORT", "ONCE"].map(|word| requests.iter().filter(|request| request.has(word)).count()),
        [4, 1]
    );
    assert_eq!(project.column("shout", "/content/shout"), json!([{"aisle": "GARDEN"}]));

    project.workflow(&format!(
        "defaults: {{expect: {{max_iterations: 4, on_exhausted: return_last, expectations: [{rule}]}}}}{actions}"
    ));
    project.run(&[]).exits(0);
    assert_eq!(project.column("shout", "/content/shout/expect/overall_pass"), json!([true]));
    assert_eq!(project.column("all", "/content/all/expect/failed"), json!([["known"]]));
}

#[test]
fn invalid_rules_are_all_reported_before_any_call() {
    let mock = Mock::new(echo);
    let lines = "schema: {aisle: string, expect: string}
expect:
  repair: none
  max_iterations: 2
  expectations:
    - {type: not_nul, field: aisle}
    - {type: not_null, field: isle}
    - {type: not_null}
    - {type: accepted_values, field: aisle, values: [a]}
    - {type: matches_regex, field: aisle, params: {pattern: '(a'}}
    - {id: a, type: item_count, field: aisle, params: {min: 3, max: 2}}
    - {id: a, type: expression, field: aisle, params: {condition: 'aisle =='}}
    - {type: starts, field: aisle, params: {prefx: b}}
    - {type: llm_judge, field: aisle, params: {rule: Kind, context: [later.text]}}";
    let project = sorting(&mock, lines, &["rye"]);
    insta::assert_snapshot!(
        project.write("tools/checks.py", PYTHON_CHECKS).run(&[]).exits(1).stderr
    );
    assert!(mock.take().is_empty());
}

#[test]
fn the_report_counts_failed_records_against_fail_under() {
    let mock =
        Mock::new(|request| if request.has("mud") { Reply::text("no") } else { echo(request) });
    let project =
        sorting(&mock, &format!("expect:\n  repair: none{KNOWN}"), &["bakery", "tea", "mud"]);
    let expect = |args: &[&str]| project.agac(&[&["expect"], args, &["-a", "flow"]].concat());
    insta::assert_snapshot!(expect(&["list"]).exits(0).stdout);
    project.agac(&["inspect", "action", "sort", "-a", "flow"]).says("expect.repair: none");
    let listed = expect(&["list", "--json"]).json();
    assert_eq!(listed["actions"][0]["rules"][0]["params"], json!({"values": ["bakery"]}));
    assert_eq!(expect(&["report", "--json"]).exits(0).json()["actions"], json!([]));
    expect(&["report", "--fail-under", "0"]).exits(1).says("sort: it has not run");

    project.run(&[]).exits(3);
    insta::assert_snapshot!(expect(&["report", "--fail-under", "33.3"]).exits(0).stdout);
    expect(&["report", "--fail-under", "33.4"]).exits(1).says("1 of 3 records passed (33.3%)");
    expect(&["report", "--fail-under", "101"]).exits(2);
    expect(&["report", "--action", "srot"]).exits(1).says("no action `srot`");

    project.workflow("actions: [");
    let mut action = expect(&["report", "--json"]).exits(0).json()["actions"][0].take();
    let rules = action.as_object_mut().unwrap().remove("rules").unwrap();
    assert_eq!(
        action,
        json!({"action": "sort", "records": 2, "records_passed": 1, "records_total": 3,
               "unverified": 1, "pass_rate": 0.5})
    );
    assert_eq!(
        rules[0],
        json!({"id": "known", "type": "accepted_values", "severity": "error",
               "passed": 1, "failed": 1, "skipped": 0, "pass_rate": 0.5})
    );
}
