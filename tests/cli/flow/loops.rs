//! Tests `loop`, which repeats a branch (a reusable file of actions) in rounds until a condition
//! holds.

use insta::assert_snapshot;
use serde_json::json;

use super::{context, diagnostics, echo, project, prompt_line, take_prompts, text_rows};
use crate::support::{Mock, Project, Reply, Request};

const WORDING_BRANCH: &str = "branch: wording
inputs: {last: the proof of the round before}
outputs: [word, proof]
actions:
  - {name: word, prompt: $shop.Word, schema: line, context_scope: {observe: [source.text, last.*]}}
  - {name: proof, dependencies: [word], prompt: $shop.Proof, schema: {ok: boolean!, line: string!}}
";

const LABEL_LOOP: &str = "
  - {loop: label, include: wording, max_iterations: 3, feedback: {last: proof}, until: ok, result: proof}
";

fn project_with_loop(entries: &str) -> Project {
    let word = "WORD {% if last %}{{ last.line }}{% else %}{{ source.text }}{% endif %}";
    let prompts = [("Word", word), ("Proof", "PROOF {{ word.line }}")];
    let project = project(&format!("actions:{entries}"), &prompts);
    project.write("branches/wording.yml", WORDING_BRANCH);
    project
}

/// Scripts a model that adds a `+` in each round, and passes a line of three characters.
fn append_plus(request: &Request) -> Reply {
    match prompt_line(request).split_once(' ') {
        Some(("WORD", line)) => Reply::json(json!({"line": format!("{line}+")})),
        Some(("PROOF", line)) => Reply::json(json!({"ok": line.len() == 3, "line": line})),
        _ => echo(request),
    }
}

#[test]
fn a_loops_result_is_the_last_round_of_each_record() {
    let mock = Mock::new(append_plus);
    let project = project_with_loop(LABEL_LOOP).served_by(&mock);
    let output = project.rows(text_rows(&["a", "bb", "long"])).run(&[]).exits(0);
    assert!(!output.stderr.contains("warning"), "{}", output.stderr);
    let results = json!([
        {"ok": true, "line": "a++"},
        {"ok": true, "line": "bb+"},
    ]);
    assert_eq!(project.column("label", "/content/label"), results);

    let requests = mock.take();
    let sent =
        |text: &str| context(requests.iter().find(|request| prompt_line(request) == text).unwrap());
    assert_eq!(sent("WORD a"), json!({"source": {"text": "a"}}));
    assert_eq!(sent("WORD a+")["label_iter1__proof"], json!({"ok": false, "line": "a+"}));
    assert_eq!(requests.len(), 2 * (2 + 1 + 3));
}

#[test]
fn more_rounds_cost_only_the_new_ones() {
    let mock = Mock::new(append_plus);
    let project = project_with_loop(&LABEL_LOOP.replace(": 3", ": 1")).served_by(&mock);
    project.rows(text_rows(&["a", "bb"])).run(&[]).exits(0);
    mock.take();
    project.workflow(&format!("actions:{LABEL_LOOP}")).run(&[]).exits(0);
    assert_eq!(take_prompts(&mock), ["PROOF a++", "WORD a+"]);
    assert_eq!(project.column("label", "/content/label/line"), json!(["a++", "bb+"]));
}

#[test]
fn retry_resumes_in_the_round_that_failed() {
    let mock = Mock::new(|request| match &*prompt_line(request) {
        "PROOF a++" => Reply::error(400, "refused"),
        _ => append_plus(request),
    });
    let project = project_with_loop(LABEL_LOOP).served_by(&mock);
    project.rows(text_rows(&["a", "bb"])).run(&[]).exits(3);
    assert_eq!(project.column("label", "/_state"), json!(["cascade_skipped", "processed"]));
    mock.take();
    mock.script(append_plus);
    project.agac(&["retry", "-a", "flow"]).exits(0);
    assert_eq!(take_prompts(&mock), ["PROOF a++"]);
    assert_eq!(project.column("label", "/content/label/line"), json!(["a++", "bb+"]));
}

#[test]
fn a_loop_can_be_a_case_of_a_route() {
    let mock = Mock::new(append_plus);
    let project = project_with_loop(&format!(
        "{LABEL_LOOP}  - {{route: lane, on: source.text, cases: {{skip: [plain]}}, default: label}}
  - {{name: plain, prompt: 'PLAIN {{{{ source.text }}}}', schema: line}}
  - {{join: done, of: [label, plain]}}
"
    ))
    .served_by(&mock);
    let output = project.rows(text_rows(&["a", "skip", "bb"])).run(&[]).exits(0);
    assert!(!output.stderr.contains("warning"), "{}", output.stderr);
    assert_eq!(project.column("done", "/content/done/line"), json!(["a++", "plain(skip)", "bb+"]));
}

#[test]
fn a_record_that_a_later_round_filters_stays_filtered() {
    let mock = Mock::new(append_plus);
    let guard = "override: {proof: {guard: word.line != 'a++'}}, result";
    let project = project_with_loop(&LABEL_LOOP.replace("result", guard)).served_by(&mock);
    project.rows(text_rows(&["a", "bb"])).run(&[]).exits(0);
    assert_eq!(project.column("label", "/content/label/line"), json!(["bb+"]));
}

#[test]
fn errors_inside_the_rounds_of_a_loop_are_reported() {
    let common = "include: wording, feedback: {last: proof}";
    let project = project_with_loop(&format!(
        "
  - {{loop: a, {common}, max_iterations: 1, result: proof, until: proof.okay}}
  - {{loop: b, {common}, max_iterations: 3, result: word, until: proof.ok OR last.ok}}
  - {{loop: c, {common}, max_iterations: 2, result: proof, until: ok, inputs: {{last: a}}}}
  - loop: d
    include: wording
    feedback: {{last: proof}}
    max_iterations: 2
    result: proof
    until: ok
    override:
      word: {{guard: source.text, prompt: '{{{{ last.line }}}}'}}
      proof: {{guard: last.ok}}
  - {{loop: e, {common}, max_iterations: 2, result: proof, until: ok, override: {{proof: {{versions: {{range: [1, 2]}}}}}}}}
  - {{name: peek, dependencies: [c], prompt: '{{{{ c_iter1__proof.line }}}}'}}
"
    ));
    assert_snapshot!(diagnostics(&project, 1));
}

#[test]
fn invalid_loop_entries_are_reported() {
    let project = project_with_loop(
        "
  - {loop: a, include: wording}
  - {loop: b, include: wording, max_iterations: 11, result: proof, until: ok}
  - {loop: c, include: wording, max_iterations: 2, result: prof, until: 'udf:ok', feedback: {lst: word}}
  - {loop: d, include: wording, max_iterations: 2, result: proof, until: ok, remove: [proof]}
  - {loop: e, include: whole, max_iterations: 2, result: all, until: source.text}
  - {loop: f, include: whole, max_iterations: 2, result: own, until: source.text}
",
    );
    let tool =
        "from agent_actions import udf_tool\n@udf_tool\ndef keep(items):\n    return items\n";
    project.write("tools/keep.py", tool).write(
        "branches/whole.yml",
        "outputs: [all]
actions:
  - {name: all, kind: tool, impl: keep, granularity: file, schema: line, context_scope: {observe: [source.*]}}
  - {name: own, kind: tool, impl: keep, schema: line, context_scope: {observe: [source.*]}}
",
    );
    assert_snapshot!(diagnostics(&project, 1));
}
