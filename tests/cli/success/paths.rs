//! Field paths, and the filters of prompts.

use serde_json::{Value, json};

use super::{echo, processed};
use crate::support::Project;

fn printed(prompt: &str, rows: Value) -> Value {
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
            assert_eq!(processed(&project, "routed"), json!([1]));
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
    assert_eq!(printed(prompt, json!([{"o": {"z": [1], "items.n": null}}])), json!([expected]));
}

#[test]
fn only_a_default_stands_in_for_what_is_no_number() {
    let rows = json!([{"v": " 15 "}, {"v": "2.5"}, {"v": "1,200"}, {"v": ""}, {"v": null}]);
    for (filter, expected) in [
        ("int", json!(["15", "2", null, null, null])),
        ("float", json!(["15.0", "2.5", null, null, null])),
        ("int(-1)", json!(["15", "2", "-1", "-1", "-1"])),
    ] {
        assert_eq!(printed(&format!("{{{{ source.v | {filter} }}}}"), rows.clone()), expected);
    }
    assert_eq!(printed("{{ source.v | int }}", json!([{"v": "NaN"}])), json!([null]));
}

#[test]
fn tojson_can_leave_other_scripts_readable() {
    let prompt = "{{ source.v | tojson(ensure_ascii=false) }}";
    assert_eq!(printed(prompt, json!([{"v": {"é": "退货\n"}}])), json!([r#"{"é": "退货\n"}"#]));
}
