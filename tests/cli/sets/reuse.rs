//! Tests that an answered request is not paid for again, and that records and voters which make
//! equal requests still have answers of their own.

use serde_json::{Value, json};

use super::{planned, setup, texts};
use crate::running::echo;
use crate::support::{Mock, Project, Reply};
use crate::tools::HEAD;

const ASK: &str = "actions: [{name: a, prompt: 'A {{ source.text }}', schema: {v: string!}}]";

/// Returns a project whose model numbers its answers, so that no two are equal.
fn with_numbered_answers(workflow: &str, rows: Value) -> (Project, Mock) {
    let (project, mock) = setup(workflow, rows, echo);
    let mut count = 0;
    mock.script(move |_| {
        count += 1;
        Reply::json(json!({"v": format!("answer {count}")}))
    });
    project.run(&[]).exits(0);
    (project, mock)
}

fn distinct_answers(project: &Project, action: &str) -> usize {
    let answers = project.column(action, &format!("/content/{action}/v"));
    answers.as_array().unwrap().iter().collect::<std::collections::HashSet<_>>().len()
}

#[test]
fn equal_rows_keep_their_own_answers_when_an_unread_column_changes() {
    let rows = |day: &str| (0..20).map(|id| json!({"id": id, "text": "x", "day": day})).collect();
    let (project, mock) = with_numbered_answers(ASK, rows("Monday"));
    assert_eq!(mock.take().len(), 20);
    let answers = project.column("a", "/content/a/v");
    for day in ["Tuesday", "Monday"] {
        project.rows(rows(day));
        assert_eq!(planned(&project, "a")["calls"], 0);
        project.run(&[]).exits(0);
        assert_eq!((mock.take().len(), project.column("a", "/content/a/v")), (0, answers.clone()));
    }
    let traces = project.agac(&["traces", "-w", "flow", "-a", "a", "--json"]).json();
    assert_eq!(traces.as_array().unwrap().len(), 20);
}

#[test]
fn an_answer_serves_one_record_at_a_time() {
    let row = |id| json!({"id": id, "text": "x"});
    let (project, mock) = with_numbered_answers(ASK, json!([row(1)]));
    mock.take();
    for (rows, paid) in
        [(json!([row(2)]), 0), (json!([row(1), row(2)]), 1), (json!([row(3), row(1), row(2)]), 1)]
    {
        project.rows(rows).run(&[]).exits(0);
        assert_eq!(mock.take().len(), paid);
        assert_eq!(distinct_answers(&project, "a"), project.records("a").len());
    }
}

#[test]
fn renamed_voters_keep_their_votes_and_a_new_voter_pays() {
    let voters = |name: &str, count: u32| {
        ASK.replace("name: a", &format!("name: {name}, versions: {{range: [1, {count}]}}"))
    };
    let (project, mock) = with_numbered_answers(&voters("a", 3), texts("x y"));
    assert_eq!(mock.take().len(), 6);
    let second = project.column("a_2", "/content/a_2/v");
    project.workflow(&voters("b", 3)).run(&[]).exits(0);
    assert_eq!((mock.take().len(), project.column("b_2", "/content/b_2/v")), (0, second));
    project.workflow(&voters("b", 4)).run(&[]).exits(0);
    assert_eq!(mock.take().len(), 2);
}

#[test]
fn a_shifted_split_pays_only_for_its_new_pieces() {
    let workflow = "
actions:
  - {name: cut, kind: tool, impl: cut, schema: {piece: string}, context_scope: {observe: [source.text]}}
  - {name: a, dependencies: [cut], prompt: 'A {{ cut.piece }}', schema: {v: string!}}
";
    let (project, mock) = with_numbered_answers(ASK, texts("x"));
    mock.take();
    project.workflow(workflow);
    for (pieces, paid) in [("pqq", 3), ("opqq", 1), ("qq", 0), ("qqqp", 1), ("p", 0)] {
        let tool =
            format!("@udf_tool\ndef cut(data):\n    return [{{'piece': p}} for p in '{pieces}']");
        project.write("tools/cut.py", format!("{HEAD}{tool}")).run(&[]).exits(0);
        assert_eq!(
            (mock.take().len(), distinct_answers(&project, "a")),
            (paid, pieces.len()),
            "{pieces}"
        );
    }
}

#[test]
fn a_fresh_run_takes_over_no_answer() {
    let (project, mock) = with_numbered_answers(ASK, json!([{"id": 1, "text": "x"}]));
    mock.take();
    project.rows(json!([{"id": 2, "text": "x"}])).run(&["--fresh"]).exits(0);
    assert_eq!(mock.take().len(), 1);
    project.rows(json!([{"id": 3, "text": "x"}])).run(&[]).exits(0);
    assert_eq!(project.column("a", "/content/a/v"), json!(["answer 2"]));
}

#[test]
fn with_reuse_request_equal_requests_share_one_answer() {
    let shared = ASK.replace("name: a", "name: a, reuse: request");
    let (project, mock) = setup(&shared, texts("x x y x"), echo);
    assert_eq!(planned(&project, "a")["calls"], 2);
    project.run(&[]).exits(0);
    project.rows(texts("x x y x y")).run(&[]).exits(0);
    assert_eq!(mock.take().len(), 2);
    project.run(&["--rerun", "a"]).exits(0);
    assert_eq!(mock.take().len(), 2);

    let (project, mock) = with_numbered_answers(ASK, texts("x x x"));
    mock.take();
    project.workflow(&shared).run(&[]).exits(0);
    assert_eq!((mock.take().len(), distinct_answers(&project, "a")), (0, 1));
}

#[test]
fn plan_goes_by_what_a_file_tool_and_a_guard_did_before() {
    let workflow = "
actions:
  - {name: all, kind: tool, impl: same, granularity: file, schema: {n: integer}, context_scope: {observe: [source.n]}}
  - {name: a, dependencies: [all], guard: all.n < 20, prompt: 'A {{ all.n }}', schema: {v: string!}}
";
    let rows = |count: u32| (0..count).map(|n| json!({ "n": n })).collect();
    let (project, _mock) = setup(workflow, rows(40), echo);
    project.write("tools/same.py", format!("{HEAD}@udf_tool\ndef same(items):\n    return items"));
    project.run(&[]).exits(0);
    project.rows(rows(46));
    assert_eq!(planned(&project, "a")["calls"], 3);
}

#[test]
fn a_shared_answer_is_renewed_by_a_fresh_run_and_kept_when_sharing_ends() {
    let shared = ASK.replace("name: a", "name: a, reuse: request");
    let row = |id| json!({"id": id, "text": "x"});
    let (project, mock) = with_numbered_answers(&shared, json!([row(1)]));
    project.rows(json!([row(2), row(1)])).run(&["--fresh"]).exits(0);
    assert_eq!(project.column("a", "/content/a/v"), json!(["answer 2", "answer 2"]));
    mock.take();
    project.workflow(ASK).run(&[]).exits(0);
    assert_eq!((mock.take().len(), distinct_answers(&project, "a")), (1, 2));
}
