//! Tests the behaviour that every vendor's batch API must share. Exit code 3 means that some
//! records failed, and 4 that the run is waiting for a batch.

use std::time::Duration;

use serde_json::json;

use super::service::{ItemOutcome, JobState, MockBatchService, creates_batch};
use super::{PRICES, VENDORS, WAIT, project, stored_answers};
use crate::money::{price, usage};
use crate::support::{Reply, files};

#[test]
fn one_run_submits_and_a_later_one_collects() {
    for vendor in VENDORS {
        let service = MockBatchService::new(vendor);
        service.state().initial_state = JobState::new("in_progress");
        let project = project(&service, vendor, "a b c", "");
        price(&project, PRICES);
        project.run(&[]).exits(4).says("Submitted batch b0 of sort: 3 requests").says("--wait");
        project.run(&[]).exits(4).says("Waiting for batch b0 of sort");
        project.agac(&["status", "-a", "flow"]).says("batch_submitted");
        service.complete_batches();
        project.run(&[]).exits(0).says("3 model calls, 300 tokens in and 60 out, $0.18.");
        assert_eq!(
            (stored_answers(&project), service.submitted_records()),
            ("a b c".into(), json!(["a b c"]))
        );
        assert_eq!(usage(&project, &[])["usage"][0]["run_mode"], "batch");

        let has_key =
            |value: &axum::http::HeaderValue| value.as_bytes().ends_with(b"sk-batch-secret");
        assert!(service.mock.take().iter().all(|request| request.headers.values().any(has_key)));
        project.run(&[]).exits(0);
        assert!(service.mock.take().is_empty());
        let store = std::fs::read(project.io("store/flow.agac.db")).unwrap();
        assert!(!String::from_utf8_lossy(&store).contains("sk-batch-secret"));

        project.rows(json!([{"text": "d"}, {"text": "a"}]));
        project.run(WAIT).exits(0);
        assert_eq!(
            (stored_answers(&project), service.submitted_records()),
            ("d a".into(), json!(["a b c", "d"]))
        );
    }
}

#[test]
fn requests_and_records_are_those_of_an_online_run() {
    let service = MockBatchService::new("openai");
    let settings = "top_p: 0.5, stop: END";
    let online = project(&service, "openai", "a", &format!("{settings}, run_mode: online"));
    online.run(&[]).exits(0);
    let body = service.mock.take().remove(0).body;
    let batch = project(&service, "openai", "a", settings);
    batch.run(WAIT).exits(0);
    assert_eq!(service.state().batches[0].requests[0].body, body);
    assert_eq!(files(&batch.io("target")), files(&online.io("target")));
}

#[test]
fn results_are_matched_by_id_and_each_missing_answer_has_a_reason() {
    for vendor in VENDORS {
        let service = MockBatchService::new(vendor);
        service.state().outcome = Box::new(|record| match record {
            "b" => ItemOutcome::Error(400, "invalid_request_error"),
            "d" => ItemOutcome::Missing,
            _ => ItemOutcome::Answer,
        });
        let project = project(&service, vendor, "a b c d e", "retry: false");
        project
            .run(WAIT)
            .exits(3)
            .says("1 × HTTP 400: scripted invalid_request_error")
            .says("1 × the batch's results hold neither an answer nor an error for it");
        assert_eq!(stored_answers(&project), "a c e");
        service.state().outcome = Box::new(|_| ItemOutcome::Answer);
        project.run(WAIT).exits(3);
        project.agac(&[&["retry", "-a", "flow"], WAIT].concat()).exits(0);
        assert_eq!(service.submitted_records(), json!(["a b c d e", "b d"]), "{vendor}");
        assert_eq!(stored_answers(&project), "a b c d e");
    }
}

#[test]
fn an_expired_batch_keeps_its_answers_and_the_rest_is_sent_again() {
    for vendor in VENDORS {
        let service = MockBatchService::new(vendor);
        service.state().initial_state = JobState::new("expired");
        service.state().outcome = Box::new(|record| match record {
            "a" => ItemOutcome::Answer,
            "b" => ItemOutcome::Text("no JSON"),
            "c" => ItemOutcome::Error(500, "api_error"),
            _ => ItemOutcome::Expired,
        });
        let project = project(&service, vendor, "a b c d", "");
        project.run(&[]).exits(4);
        service.state().initial_state = JobState::new("completed");
        service.state().outcome = Box::new(|record| match record {
            "c" => ItemOutcome::Error(500, "api_error"),
            _ => ItemOutcome::Answer,
        });
        project.run(WAIT).exits(3).says("1 × HTTP 500: scripted api_error");
        assert_eq!(service.submitted_records(), json!(["a b c d", "b c d", "c"]), "{vendor}");
        assert_eq!(stored_answers(&project), "a b d");
        let kinds = usage(&project, &[])["usage"].clone();
        assert_eq!((&kinds[0]["calls"], &kinds[1]["kind"]), (&json!(3), &json!("repair")));
    }
}

#[test]
fn batches_are_split_by_encoded_bytes_and_one_that_is_too_large_fails_alone() {
    for vendor in VENDORS {
        let service = MockBatchService::new(vendor);
        let project = project(
            &service,
            vendor,
            "-",
            "batch_max_bytes: 10000, context_scope: {observe: [source.*]}",
        );
        let row = |index| {
            let length = if index == 4 { 10_000 } else { 1_300 };
            json!({"text": format!("r{index}"), "more": "é".repeat(length)})
        };
        project.rows((0..11).map(row).collect());
        project.run(&[]).exits(4).says("too large for a batch: 20,").says("the limit is 10,000");
        project.run(&[]).exits(3);
        assert_eq!(stored_answers(&project), "r0 r1 r2 r3 r5 r6 r7 r8 r9 r10");
        let state = service.state();
        assert!(state.batches.len() < 7 && state.batches.iter().all(|batch| batch.bytes <= 10_000));
    }
}

#[test]
fn a_kill_at_any_step_of_a_submission_sends_each_request_once() {
    let stalled_reply = || Some(Reply::raw(200, "").after(Duration::from_secs(600)));
    for vendor in ["openai", "mistral", "anthropic", "gemini"] {
        let steps = if matches!(vendor, "openai" | "mistral") { 2 } else { 1 };
        for (step, hangs_after_acting) in (1..=steps).flat_map(|step| [(step, false), (step, true)])
        {
            let service = MockBatchService::new(vendor);
            let mut request_count = 0;
            let mut hang = move || {
                request_count += 1;
                if request_count == step { stalled_reply() } else { None }
            };
            if hangs_after_acting {
                service.state().after = Box::new(move |_, _| hang());
            } else {
                service.state().before = Box::new(move |_| hang());
            }
            let project = project(&service, vendor, "a b", "");
            let mut run = project.spawn(&["run", "-a", "flow"]);
            service.mock.wait_for(step);
            run.kill().unwrap();
            run.wait().unwrap();
            project.run(WAIT).exits(0);
            assert_eq!(
                service.submitted_records(),
                json!(["a b"]),
                "{vendor}, step {step}, {hangs_after_acting}"
            );
            assert_eq!(stored_answers(&project), "a b");
        }
    }
}

#[test]
fn an_error_in_place_of_the_confirmation_sends_each_request_once() {
    for vendor in VENDORS {
        let service = MockBatchService::new(vendor);
        let mut first_reply = Some(Reply::error(503, "overloaded"));
        service.state().before =
            Box::new(move |request| first_reply.take_if(|_| creates_batch(request)));
        service.state().after =
            Box::new(|request, _| creates_batch(request).then(|| Reply::raw(504, "")));
        let project = project(&service, vendor, "a b", "");
        project.run(WAIT).exits(0);
        assert_eq!(
            (stored_answers(&project), service.submitted_records()),
            ("a b".into(), json!(["a b"]))
        );
    }
}

#[test]
fn a_cancelled_batch_keeps_its_answers_and_is_not_sent_again() {
    for vendor in VENDORS {
        let service = MockBatchService::new(vendor);
        service.state().initial_state = JobState::new("in_progress");
        let project = project(&service, vendor, "a b c", "");
        project.run(&[]).exits(4);
        project.agac(&["batch", "cancel"]).exits(0).says("Cancelling batch b0 of sort");
        project.run(&[]).exits(3).says("2 × the batch was cancelled");
        assert_eq!(
            (stored_answers(&project), service.submitted_records()),
            ("a".into(), json!(["a b c"]))
        );
    }
}
