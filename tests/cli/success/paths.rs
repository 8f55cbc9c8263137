//! Tests that a field path means the same in guards, routes and prompts, and how prompts convert
//! and compare values.

use serde_json::{Value, json};

use super::{echo, processed_ids};
use crate::support::Project;

/// Returns the prompt as it is rendered for each row, or null where rendering fails.
fn rendered_prompts(prompt: &str, rows: Value) -> Value {
    let mock = echo();
    let action = json!({"name": "a", "prompt": prompt, "schema": {"out": "string!"}});
    let project = Project::new(&format!("actions: [{action}]")).served_by(&mock);
    project.rows(rows).run(&[]);
    project.column("a", "/content/a/out")
}

#[test]
fn a_path_means_the_same_everywhere() {
    let rows = json!([
        {"id": 1, "user.name": "Ann", "order": {"line.items": [{"sku": "x"}]}},
        {"id": 2, "user.name": "Bob", "order": {"line.items": [{"sku": "y"}]}},
    ]);
    for (path, value) in [("source.user.name", "Ann"), ("source.order.line.items.0.sku", "x")] {
        for scope in ["{}", "{observe: [source.*]}", &format!("{{observe: [{path}]}}")] {
            let mock = echo();
            let project = Project::new(&format!(
                "actions:
  - {{route: lane, on: {path}, cases: {{{value}: [routed]}}, default: filter}}
  - {{name: routed, prompt: '{{{{ source.id }}}}', schema: {{out: string!}}}}
  - name: a
    guard: {path} == '{value}'
    prompt: '{{{{ {path} }}}}'
    schema: {{out: string!}}
    context_scope: {scope}"
            ))
            .served_by(&mock);
            project.rows(rows.clone()).run(&[]).exits(0);
            assert_eq!(project.column("a", "/content/a/out"), json!([value]), "{path} {scope}");
            assert_eq!(processed_ids(&project, "routed"), json!([1]));
            let field = format!("content.{path}");
            let shown = project.agac(&["records", "-w", "flow", "-a", "a", "--field", &field]);
            assert_eq!(shown.json(), json!([value]));
        }
    }
}

#[test]
fn dotted_keys_print_as_they_are() {
    let prompt = "{{ source.o }} {{ source.o | tojson }} {{ source.o.items() | length }}";
    let expected = r#"{'z': [1], 'items.n': None} {"items.n": null, "z": [1]} 2"#;
    assert_eq!(
        rendered_prompts(prompt, json!([{"o": {"z": [1], "items.n": null}}])),
        json!([expected])
    );
}

#[test]
fn a_number_filter_fails_on_other_text_unless_it_has_a_default() {
    let rows = json!([{"v": " 15 "}, {"v": "2.5"}, {"v": "1,200"}, {"v": ""}, {"v": null}]);
    for (filter, expected) in [
        ("int", json!(["15", "2", null, null, null])),
        ("float", json!(["15.0", "2.5", null, null, null])),
        ("int(-1)", json!(["15", "2", "-1", "-1", "-1"])),
    ] {
        assert_eq!(
            rendered_prompts(&format!("{{{{ source.v | {filter} }}}}"), rows.clone()),
            expected
        );
    }
    assert_eq!(rendered_prompts("{{ source.v | int }}", json!([{"v": "NaN"}])), json!([null]));
}

#[test]
fn tojson_can_leave_other_scripts_readable() {
    let prompt = "{{ source.v | tojson(ensure_ascii=false) }}";
    assert_eq!(
        rendered_prompts(prompt, json!([{"v": {"é": "退货\n"}}])),
        json!([r#"{"é": "退货\n"}"#])
    );
}

#[test]
fn a_prompt_reads_numbered_keys_and_a_column_beside_an_object() {
    let row = json!({"q.1": "a", "m": {"0": "b"}, "u": {"id": "c"}, "u.name": "d"});
    let prompt = "{{ source.q.1 }} {{ source.m.0 }} {{ source.u.id }} {{ source.u.name }}";
    assert_eq!(rendered_prompts(prompt, json!([row])), json!(["a b c d"]));
    assert_eq!(rendered_prompts("{{ source.u }}", json!([row])), json!(["{'id': 'c'}"]));
}

#[test]
fn int_keeps_every_digit_and_float_takes_only_numbers() {
    let long = json!([{"v": "12345678901234567890123.0"}, {"v": "-0.5"}]);
    assert_eq!(
        rendered_prompts("{{ source.v | int }}", long),
        json!(["12345678901234567890123", "0"])
    );
    let words = json!([{"v": "nan"}, {"v": "inf"}]);
    assert_eq!(rendered_prompts("{{ source.v | float(-1) }}", words), json!(["-1", "-1"]));
}

#[test]
fn a_prompt_compares_text_as_a_guard_does() {
    let rows = json!([{"v": "4"}, {"v": "10"}, {"v": "n/a"}]);
    for (test, expected) in [
        ("source.v == 4", json!(["True", "False", "False"])),
        ("source.v != '04'", json!(["True", "True", "True"])),
        ("source.v > '9'", json!(["False", "True", null])),
        ("source.v > 9", json!(["False", "True", null])),
        ("source.v < 'M'", json!(["True", "True", "False"])),
    ] {
        assert_eq!(
            rendered_prompts(&format!("{{{{ {test} }}}}"), rows.clone()),
            expected,
            "{test}"
        );
    }
}
