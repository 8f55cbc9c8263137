//! Tests the warnings of `agac validate` that look beyond a workflow's own definition: at the
//! staged input, at other schemas, and at unused files.

use insta::assert_snapshot;
use serde_json::{Value, json};

use crate::support::{Project, files};

/// Returns one line for each finding, with its code, file name, location, message and fix.
fn findings(project: &Project) -> String {
    let report = project.agac(&["validate", "--format", "json"]).json();
    let line = |finding: &Value| {
        let [code, file, message, fix] =
            ["code", "file", "message", "fix"].map(|key| finding[key].as_str().unwrap());
        let name = file.rsplit('/').next().unwrap();
        format!("{code} {name}:{}:{} {message}; {fix}\n", finding["line"], finding["column"])
    };
    report["findings"].as_array().unwrap().iter().map(line).collect()
}

fn project_with_scope(fields: &str) -> Project {
    Project::new(&format!("actions: [{{name: a, prompt: Go, context_scope: {fields}}}]"))
}

#[test]
fn references_are_checked_against_the_staged_rows() {
    let project = Project::new(
        "
actions:
  - name: sort
    prompt: $shop.Sort
    schema: {aisle: string!}
    context_scope:
      observe: [source.*, source.txet, source.late, source.buyer.cty, source.gift?, source.nte?]
      drop: [source.card, source.password]
  - name: label
    dependencies: [sort]
    guard: source.lang == 'fr' OR source.urgent IS NOT NULL
    prompt: '{{ source.photo }} {{ source.prise }}'
  - {route: way, on: source.country, cases: {fr: [post]}, default: filter}
  - {name: post, prompt: '{{ source.text }}'}
",
    );
    let prompt = "{{ source.title }} {{ source.text.upper() }} {{ source.extra | default('') }}";
    project.write("prompt_store/shop.md", format!("{{prompt Sort}}\n{prompt}\n{{end_prompt}}"));
    assert_eq!(findings(&project), "");
    project.rows(json!([
        {"text": "a", "note": "", "Card": 1, "price": 2, "buyer": {"city": "Lyon"}},
        {"text": "b", "late": true},
    ]));
    let before = files(project.root());
    assert_snapshot!(findings(&project));
    project.agac(&["validate"]).exits(0);
    assert_eq!(files(project.root()), before);
}

#[test]
fn fields_are_checked_in_every_kind_of_input() {
    let inputs = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/inputs");
    for name in ["events.parquet", "orders.xlsx", "report.pdf"] {
        let project = project_with_scope("{observe: [source.nowhere]}");
        project.stage(name, std::fs::read(format!("{inputs}/{name}")).unwrap());
        assert!(
            findings(&project).contains("no row of the input has the field `nowhere`"),
            "{name}"
        );
    }
    let project = project_with_scope("{observe: [source.content, source.size.cm, source.id]}");
    project.stage("a.md", "Text").stage("b.csv", "\u{feff}id;size.cm\r\n1;2\r\n");
    assert_eq!(findings(&project), "");
    let broken = project_with_scope("{observe: [source.id]}");
    assert_eq!(findings(broken.stage("a.json", "[{")), "");
}

#[test]
fn only_the_start_of_a_large_input_is_read() {
    let project = project_with_scope("{observe: [source.id], passthrough: [source.rare]}");
    let row = format!("{}\n", json!({"text": "x".repeat(1_000)}));
    project.stage("a.jsonl", row.repeat(2_000) + r#"{"id": 1, "rare": 1}"#);
    let found = findings(&project);
    assert!(found.contains("the first rows of the input have no field `id`"), "{found}");
    assert!(!found.contains("rare"), "{found}");
}

#[test]
fn upstream_fields_are_not_checked_against_this_workflows_input() {
    let project = Project::new(
        "
upstream: [{workflow: intake, actions: [sort]}]
actions:
  - {name: a, dependencies: [sort], prompt: '{{ source.theirs }}'}
  - {name: b, prompt: '{{ source.ours }}'}
",
    );
    let intake = "actions:\n- {name: sort, prompt: '{{ source.theirs }}', output_format: none}\n\
                  - {name: other, prompt: '{{ source.theirs }}'}";
    project.write("intake/agent_config/intake.yml", intake).rows(json!([{"ours": 1}]));
    assert_eq!(findings(&project), "");
}

#[test]
fn comparisons_that_the_schemas_make_constant_are_reported() {
    let project = Project::new(
        "
defaults: {context_scope: {observe: [source.*]}}
actions:
  - name: rate
    prompt: Rate it
    schema: &rating
      fields:
        - {id: mood, type: string, enum: [positive, negative]}
        - {id: stars, type: integer, minimum: 1, maximum: 5}
        - {id: ok, type: boolean}
        - {id: tags, type: array, items: {enum: [late, lost]}}
  - {name: lax, prompt: Rate it, schema: *rating, on_schema_mismatch: warn}
  - {name: a, prompt: Go, dependencies: [rate], guard: mood == 'negtive' OR rate.stars == '4'}
  - {name: b, prompt: Go, dependencies: [rate], guard: rate.stars > 5 OR rate.ok != 'true'}
  - name: c
    prompt: Go
    dependencies: [rate]
    guard: mood IN ['positive', 'neutral'] AND tags CONTAINS 'broken' AND source.price > 10
  - name: fine
    prompt: Go
    dependencies: [rate, lax]
    guard: rate.stars >= 5 AND rate.ok == 1 AND lax.stars > 5 AND source.price == '10'
",
    );
    assert_snapshot!(findings(project.stage("in.csv", "id,price\n1,12\n")));
    project.agac(&["inspect", "-a", "flow"]).exits(0).says("warning[constant-comparison]");
}

#[test]
fn unused_prompts_schemas_branches_and_actions_are_reported() {
    let project = Project::new(
        "
defaults: {context_scope: {observe: [source.*]}}
actions:
  - {name: quiet, prompt: $shop.Used, schema: used, output_format: none}
  - {name: last, prompt: '$shop.Say_${i}', dependencies: [quiet], versions: {range: [1, 2]}}
  - {name: spare, prompt: Go, output_format: none}
  - {name: resting, prompt: $shop.Resting, schema: resting, is_operational: false}
",
    );
    let block = |name: &str| format!("{{prompt {name}}}\nGo\n{{end_prompt}}\n");
    let blocks = ["Part", "Say_1", "Say_2", "Resting", "Spare"].map(block).concat();
    let used = block("Used").replace("Go", "{{ load_prompt('shop.Part') }}");
    project
        .write("prompt_store/shop.md", used + &blocks)
        .write("docs/guide.md", block("Example"))
        .write("branches/old.yml", "actions: [{name: a, prompt: $shop.Used}]")
        .write("tools/read.py", "open('by_code.yml')");
    for name in ["used", "resting", "by_code", "spare"] {
        project.write(&format!("schema/{name}.yml"), "v: string");
    }
    let editors = project.agac(&["config-schema", "workflow"]).exits(0).stdout;
    project.write("schema/agac-workflow.schema.json", editors);
    assert_snapshot!(findings(&project));
    project.agac(&["validate"]).exits(0).says("the project as a whole: 4 warnings");
    project.agac(&["validate", "--strict"]).exits(1);
    project.agac(&["validate", "--strict", "-a", "flow"]).exits(0);
    project.write("other/agent_config/other.yml", "actions: [");
    assert!(!findings(&project).contains("unused"));
}

#[test]
fn a_pasted_key_is_reported_and_never_shown() {
    let key = "sk-4fJ9x2Lq8Zr1Tb7Vn3Kd";
    let action = "name: a, prompt: '{{ source.text }}'";
    let cut = "AIza4fJ9x2Lq8Zr1_Tb7Vn3KdTb7Vn3_Kd4fJ9x";
    for (body, says) in [
        (format!("actions: [{{{action}, api_key: {key}, top_p: 9}}]"), "error[literal-secret]"),
        (format!("actions: [{{{action}, api_key: {cut}}}]"), "error[literal-secret]"),
        (format!("actions: [{{{action}, apiKey: '{key}'}}]"), "error[unknown-key]"),
        (format!("actions: [{{{action}, api_key: [{key}]}}]"), "error[invalid-value]"),
        (format!("actions: [{{{action}, api_key: {key}]"), "error[syntax]"),
        (format!("# api_key: {key}\nactions: [{{{action}}}]"), "warning[literal-secret]"),
        (
            format!(
                "defaults: {{api_key: {key}}}\nactions:\n- {{name: a, kind: tool, impl: f, \
                 schema: {{v: string}}, context_scope: {{observe: [source.*]}}}}"
            ),
            "warning[literal-secret]",
        ),
    ] {
        let project = Project::new(&body);
        project.write("tools/f.py", "@udf_tool\ndef f(data): ...");
        project.agac(&["validate"]).says(says);
        for args in
            [&["validate"][..], &["validate", "--format", "sarif"], &["render", "-a", "flow"]]
        {
            let output = project.agac(args);
            assert!(!format!("{output:?}").contains("4fJ9x2"), "{body}: {output:?}");
        }
    }
    let placeholder = format!("# api_key: sk-your-key-goes-here\nactions: [{{{action}}}]");
    assert_eq!(findings(&Project::new(&placeholder)), "");
}
