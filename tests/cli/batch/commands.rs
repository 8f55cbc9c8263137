//! Tests `--wait`, `--budget`, `agac batch`, and the vendors that only imitate a batch API. Exit
//! code 4 means that the run is waiting for a batch, and 5 that it ran out of budget.

use std::time::Duration;

use serde_json::json;

use super::service::{ItemOutcome, JobState, MockBatchService};
use super::{PRICES, WAIT, project, stored_answers};
use crate::money::{price, usage};
use crate::support::{Mock, Reply};

#[test]
fn wait_runs_a_chain_of_batch_actions_to_the_end() {
    let service = MockBatchService::new("openai");
    let project = project(&service, "openai", "a b c", "");
    project.workflow(
        "
defaults: {run_mode: batch, schema: {aisle: string!}}
actions:
  - {name: sort, prompt: '<<{{ source.text }}>>', guard: {condition: 'source.text != \"b\"', on_false: filter}}
  - {name: vote, dependencies: [sort], prompt: '<<{{ sort.aisle }}2>>', versions: {range: [1, 2]}}
",
    );
    project.run(WAIT).exits(0).says("6 model calls");
    assert_eq!(service.submitted_records(), json!(["a c", "a2 c2", "a2 c2"]));
    assert_eq!(project.column("vote_2", "/content/vote_2/aisle"), json!(["a2", "c2"]));
}

#[test]
fn dependents_of_a_batch_wait_for_all_its_records_and_other_branches_do_not() {
    for command in ["run", "retry"] {
        let service = MockBatchService::new("openai");
        let mut first_outcome = Some(ItemOutcome::Text("no JSON"));
        service.state().outcome = Box::new(move |record| {
            first_outcome.take_if(|_| record == "a").unwrap_or(ItemOutcome::Answer)
        });
        let project = project(&service, "openai", "a b", "");
        project.workflow(
            "
defaults: {schema: {aisle: string!}}
actions:
  - {name: sort, prompt: '<<{{ source.text }}>>', run_mode: batch}
  - {name: aside, prompt: '<<{{ source.text }}>>'}
  - {name: beside, dependencies: [aside], prompt: '<<{{ aside.aisle }}>>'}
  - {name: below, dependencies: [sort], prompt: '<<{{ sort.aisle }}>>'}
",
        );
        project.run(&[]).exits(4).says("4 model calls");
        project.run(&[]).exits(4).says("2 model calls");
        assert_eq!(stored_answers(&project), "b");
        project.agac(&[&[command, "-a", "flow"], WAIT].concat()).exits(0).says("3 model calls");
        assert_eq!(project.column("below", "/content/below/aisle"), json!(["a", "b"]));
    }
}

#[test]
fn a_timeout_or_a_signal_ends_the_wait_but_not_the_batch() {
    let service = MockBatchService::new("openai");
    service.state().initial_state = JobState::new("in_progress");
    let project = project(&service, "openai", "a", "");
    project.run(&["--wait", "--wait-timeout", "0.1"]).exits(4);
    #[cfg(unix)]
    {
        service.mock.take();
        let mut run = project.spawn(&[&["run", "-a", "flow"], WAIT].concat());
        service.mock.wait_for(3);
        project.agac(&["batch", "status"]).exits(0).says("in_progress");
        crate::support::signal(&run, "-INT");
        assert_eq!(run.wait().unwrap().code(), Some(130));
    }
    service.mock.take();
    let mut run = project.spawn(&[&["run", "-a", "flow"], WAIT].concat());
    service.mock.wait_for(3);
    service.complete_batches();
    assert!(run.wait().unwrap().success());
    assert_eq!(service.submitted_records(), json!(["a"]));
    project.run(&["--poll", "5"]).exits(2);
    project.run(&["--wait", "--poll", "0"]).exits(2);
}

#[test]
fn status_and_retrieve_work_while_the_workflow_is_broken() {
    let service = MockBatchService::new("openai");
    service.state().initial_state = JobState::new("in_progress");
    let project = project(&service, "openai", "a b", "");
    project.agac(&["batch", "status"]).exits(0).says("No batch has been submitted");
    project.run(&[]).exits(4);
    project.workflow("actions: [");
    let status = || {
        let batch =
            project.agac(&["batch", "status", "--batch-id", "b0", "--json"]).exits(0).json();
        json!([batch[0]["state"], batch[0]["vendor_status"], batch[0]["answered"]])
    };
    assert_eq!(status(), json!(["submitted", "in_progress", 0]));
    project.agac(&["batch", "retrieve", "-a", "flow"]).exits(4);
    service.complete_batches();
    assert_eq!(status(), json!(["ready", "completed", 2]));
    project.agac(&["batch", "retrieve", "--action", "sort"]).exits(0).says("Stored 2 answers");
    service.mock.take();
    assert_eq!(status(), json!(["collected", "completed", 2]));
    super::workflow(&project, "openai", "Sort", "");
    project.run(&[]).exits(0);
    assert!(stored_answers(&project) == "a b" && service.mock.take().is_empty());
    project
        .agac(&["batch", "cancel", "--batch-id", "b7"])
        .exits(1)
        .says("no batch is stored for `b7`");
}

#[test]
fn abandoning_or_starting_afresh_cancels_the_batch_and_sends_it_again() {
    for command in [["retry", "--abandon-in-flight"], ["run", "--fresh"]] {
        let service = MockBatchService::new("openai");
        service.state().initial_state = JobState::new("in_progress");
        let project = project(&service, "openai", "a b", "");
        project.run(&[]).exits(4);
        project.agac(&["retry", "-a", "flow"]).exits(4);
        project.agac(&[&command[..], &["-a", "flow"]].concat()).exits(4).says("gave up batch b0");
        assert_eq!(service.state().batches[0].status, "cancelled");
        service.complete_batches();
        project.run(&[]).exits(0);
        assert_eq!(
            (stored_answers(&project), service.submitted_records()),
            ("a b".into(), json!(["a b", "a b"]))
        );
    }
}

#[test]
fn a_budget_bounds_what_is_submitted() {
    let service = MockBatchService::new("openai");
    let project = project(&service, "openai", "a b c d e f g h", "");
    price(&project, PRICES);
    project.run(&["--budget", "0"]).exits(5);
    project.run(&[WAIT, &["--budget", "0.25"]].concat()).exits(5).says("budget of $0.25");
    assert_eq!(service.submitted_records(), json!(["a", "b c d"]));
    assert_eq!(usage(&project, &[])["total"]["estimated_cost"], json!(0.24));
    project.run(&["--budget", "0.2"]).exits(5);
    project.run(&["--budget", "0.06"]).exits(4);
    project.run(&["--budget", "0"]).exits(0);
    assert_eq!(service.submitted_records(), json!(["a", "b c d", "e f g", "h"]));
}

#[test]
fn ollama_runs_a_batch_immediately_with_its_own_number_of_workers() {
    let message = json!({"role": "assistant", "content": r#"{"aisle": "x"}"#});
    let reply = json!({"message": message, "done": true, "done_reason": "stop"});
    let mock = Mock::new(move |_| Reply::raw(200, &reply).after(Duration::from_millis(30)));
    let service = MockBatchService::new("openai");
    let project = project(&service, "ollama", "a b c d e f", "batch_max_workers: 2");
    let project = project.env("OLLAMA_HOST", &mock.url());
    project.run(&[]).exits(0);
    assert_eq!(stored_answers(&project), "x x x x x x");
    assert!(mock.peak() <= 2 && mock.take().iter().all(|request| request.uri == "/api/chat"));
}

#[test]
fn the_fake_vendor_finishes_after_the_configured_number_of_polls() {
    let service = MockBatchService::new("openai");
    let project = project(&service, "agac-provider", "a b", "");
    let project = project.env("AGAC_BATCH_POLLS_UNTIL_COMPLETE", "2");
    for code in [4, 4, 0] {
        project.run(&[]).exits(code);
    }
    assert_eq!(project.records("sort").len(), 2);
}

#[test]
fn a_fresh_run_with_a_bad_key_leaves_the_open_batch_to_be_collected() {
    let service = MockBatchService::new("openai");
    service.state().initial_state = JobState::new("in_progress");
    let project = project(&service, "openai", "rye oat", "");
    project.run(&[]).exits(4);
    service.state().before = Box::new(|_| Some(Reply::error(401, "invalid_api_key")));
    project.run(&["--fresh"]).exits(1);
    service.state().before = Box::new(|_| None);
    service.complete_batches();
    project.run(&[]).exits(0);
    assert_eq!(service.submitted_records(), json!(["oat rye"]));
}
