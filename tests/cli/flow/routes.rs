//! Tests `route`, which sends each record to one of several cases, and `join`, which merges the
//! cases again.

use insta::assert_snapshot;
use serde_json::{Value, json};

use super::{context, diagnostics, echo, project, prompt_line, take_prompts};
use crate::support::{Mock, Project, Reply};

/// Returns the YAML of an action that echoes the row's text. `extra` holds further keys.
fn action(name: &str, extra: &str) -> String {
    let prompt = format!("{} {{{{ source.text }}}}", name.to_uppercase());
    format!("  - {{name: {name}, prompt: '{prompt}', schema: line, {extra}}}\n")
}

/// Creates a workflow of `entries`, and of one echoing action for each name and its further keys.
fn project_with_actions(entries: &str, actions: &[(&str, &str)]) -> Project {
    let actions: String = actions.iter().map(|(name, extra)| action(name, extra)).collect();
    project(&format!("actions:{entries}{actions}"), &[("Pack", "PACK {{ source.text }}")])
}

fn rows_with_sizes(sizes: Value) -> Value {
    let row = |(index, size)| json!({"text": format!("t{index}"), "size": size});
    sizes.as_array().unwrap().iter().enumerate().map(row).collect()
}

const LANES: &str = "
  - {route: lane, on: source.size, cases: {small: [post], large: van}, default: [hold]}
  - {include: freight, as: van}
  - {join: sent, of: [post, van, hold]}
";

/// Creates a workflow of `entries`, with the actions and the branch that [`LANES`] refers to.
fn project_with_lanes(entries: &str, extra: &[(&str, &str)]) -> Project {
    let project = project_with_actions(entries, &[&[("post", ""), ("hold", "")], extra].concat());
    let freight = "branch: freight\nactions: [{name: pack, prompt: $shop.Pack, schema: line}]";
    project.write("branches/freight.yml", freight);
    project
}

#[test]
fn each_record_takes_one_case_and_comes_back_in_order() {
    for mode in ["auto", "parallel", "sequential"] {
        let mock = Mock::new(echo);
        let project = project_with_lanes(LANES, &[]).served_by(&mock);
        let defaults =
            "{model_vendor: openai, model_name: m, context_scope: {observe: [source.text]}}";
        project.write("agent_actions.yml", format!("default_agent_config: {defaults}"));
        project.rows(rows_with_sizes(json!(["large", "Small", null, "small"])));
        let output = project.run(&["-e", mode]).exits(0);
        assert!(!output.stderr.contains("warning"), "{}", output.stderr);
        let lines = project.column("sent", "/content/sent/line");
        assert_eq!(lines, json!(["pack(t0)", "hold(t1)", "hold(t2)", "post(t3)"]));
        let requests = mock.take();
        let post = requests.iter().find(|request| prompt_line(request) == "POST t3").unwrap();
        assert_eq!(context(post), json!({"lane": {"case": "small"}, "source": {"text": "t3"}}));
        assert_eq!(requests.len(), 4);
    }
}

#[test]
fn a_value_that_is_missing_or_no_text_fails_or_is_filtered() {
    let mock = Mock::new(echo);
    let rows = json!([{"text": "a"}, {"text": "b", "size": 3}, {"text": "c", "size": "small"}]);
    let project = project_with_lanes(LANES, &[]).served_by(&mock);
    project.rows(rows.clone()).run(&[]).exits(3).says("is missing").says("is not text");
    assert_eq!(project.column("lane", "/_state"), json!(["failed", "failed", "processed"]));

    let filtering = LANES.replace("default: [hold]", "default: filter").replace(", hold]", "]");
    let project = project_with_lanes(&filtering, &[]).served_by(&mock);
    project.rows(rows).run(&[]).exits(3);
    assert_eq!(project.column("lane", "/content/source/text"), json!(["b", "c"]));
}

#[test]
fn a_changed_case_moves_only_its_records() {
    let mock = Mock::new(echo);
    let project = project_with_lanes(LANES, &[]).served_by(&mock);
    project.rows(rows_with_sizes(json!(["small", "tiny", "large"]))).run(&[]).exits(0);
    mock.take();
    let actions = action("post", "") + &action("hold", "");
    project.workflow(&format!("actions:{}{actions}", LANES.replace("small:", "tiny:")));
    project.run(&[]).exits(0);
    assert_eq!(take_prompts(&mock), ["HOLD t0", "POST t1"]);
    let lines = project.column("sent", "/content/sent/line");
    assert_eq!(lines, json!(["hold(t0)", "post(t1)", "pack(t2)"]));
}

#[test]
fn routes_nest_and_guards_still_filter() {
    let mock = Mock::new(echo);
    let project = project_with_actions(
        "
  - {route: like, on: source.size, cases: {small: [speed]}, default: [van]}
  - {route: speed, on: source.text, cases: {t0: [air]}, default: [sea]}
  - {join: posted, of: [air, sea]}
  - {join: sent, of: [posted, load]}
",
        &[
            ("air", ""),
            ("sea", ""),
            ("van", ""),
            ("load", "dependencies: [van], guard: source.text != \"t2\""),
            ("wave", "dependencies: [sent, van]"),
        ],
    )
    .served_by(&mock);
    let output =
        project.rows(rows_with_sizes(json!(["small", "small", "big", "big"]))).run(&[]).exits(0);
    assert!(!output.stderr.contains("warning"), "{}", output.stderr);
    let lines = project.column("sent", "/content/sent/line");
    assert_eq!(lines, json!(["air(t0)", "sea(t1)", "load(t3)"]));
    // `wave` depends on one case as well as the join, so it gets only that case's records.
    assert_eq!(project.column("wave", "/content/source/text"), json!(["t3"]));
}

#[test]
fn cases_may_split_their_records() {
    let mock = Mock::new(|request| match prompt_line(request) {
        line if line.starts_with("CUT") => Reply::json(json!([{"line": "x"}, {"line": "y"}])),
        _ => echo(request),
    });
    let project = project_with_actions(
        "
  - {route: lane, on: source.size, cases: {a: [one], b: [two]}, default: [three]}
  - {join: sent, of: [one, two, three]}
",
        &[
            ("cut1", ""),
            ("cut2", ""),
            ("one", "dependencies: [cut1]"),
            ("two", "dependencies: [cut2]"),
            ("three", ""),
        ],
    )
    .served_by(&mock);
    project.rows(rows_with_sizes(json!(["a", "b", "c"]))).run(&[]).exits(0);
    let lines = project.column("sent", "/content/sent/line");
    assert_eq!(lines, json!(["one(t0)", "one(t0)", "two(t1)", "two(t1)", "three(t2)"]));
}

#[test]
fn a_limit_on_one_case_counts_only_its_records() {
    let mock = Mock::new(echo);
    let project = project_with_actions(
        "
  - {route: lane, on: source.size, cases: {small: [post]}, default: [van]}
  - {join: sent, of: [post, van]}
",
        &[("post", "record_limit: 1"), ("van", "")],
    )
    .served_by(&mock);
    project.rows(rows_with_sizes(json!(["big", "small", "small", "big"]))).run(&[]).exits(0);
    let lines = project.column("sent", "/content/sent/line");
    assert_eq!(lines, json!(["van(t0)", "post(t1)", "van(t3)"]));
}

#[test]
fn a_case_with_no_records_completes() {
    let mock = Mock::new(echo);
    let project =
        project_with_lanes(LANES, &[("load", "dependencies: [van__pack]")]).served_by(&mock);
    project.rows(rows_with_sizes(json!(["small"]))).run(&[]).exits(0);
    let status = project.agac(&["status", "-a", "flow", "--json"]).json();
    for action in status["actions"].as_array().unwrap() {
        assert_eq!(action["status"], "completed", "{action}");
    }
}

#[test]
fn invalid_routes_are_reported() {
    let project = project_with_actions(
        "
  - name: sort
    prompt: '{{ source.text }}'
    schema: {fields: [{id: size, type: string, enum: [small, large]}, {id: n, type: integer}]}
  - {route: r1, on: sort.n, cases: {'1': [a]}, default: filter}
  - {route: r2, on: sort.size, cases: {smal: [b]}, default: [b]}
  - {route: r3, on: sort.size, cases: {small: [c]}, default: filter}
  - {route: r4, on: sort.sise, cases: {yes: [d], default: [d], 'a\"b': [d]}, default: []}
  - {route: r5, on: source.size, cases: {x: [guarded], y: [nobody], z: [votes]}, default: [e]}
  - {join: j, of: [votes, e, e]}
",
        &[
            ("a", ""),
            ("b", ""),
            ("c", ""),
            ("e", ""),
            ("guarded", "guard: source.text"),
            ("votes", "versions: {range: [1, 2]}"),
            ("both", "dependencies: [votes, e]"),
        ],
    );
    assert_snapshot!(diagnostics(&project, 1));
}

#[test]
fn incomplete_route_and_join_entries_are_reported() {
    let project = project_with_actions(
        "
  - {route: lane, on: source.size}
  - {route: lane_2, on: source.size, cases: {a: [a]}, default: filter}
  - {route: way, on: size, cases: {a: [a]}, default: filter}
  - {join: sent, of: []}
  - {join: gone, name: gone, of: [a]}
",
        &[("a", "")],
    );
    assert_snapshot!(diagnostics(&project, 1));
}

#[test]
fn suspicious_joins_get_a_warning() {
    let project = project_with_actions(
        "
  - {route: lane, on: source.size, cases: {small: [a], large: [b]}, default: [c]}
  - {join: some, of: [a, b]}
  - {join: twice, of: [c, d]}
  - {name: sign, dependencies: [some], prompt: '{{ some.line }} {{ a.line }}'}
",
        &[("a", ""), ("b", ""), ("c", ""), ("d", "dependencies: [c]")],
    );
    assert_snapshot!(diagnostics(&project, 0));
}
