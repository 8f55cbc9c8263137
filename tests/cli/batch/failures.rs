//! Tests batch APIs that refuse, lag or contradict themselves, and workflows that change while a
//! batch is open. Exit code 4 means that the run is waiting for a batch.

use serde_json::json;

use super::service::{ItemOutcome, JobState, MockBatchService, creates_batch};
use super::{WAIT, project, stored_answers, workflow};
use crate::money::usage;
use crate::support::{Reply, Request};

#[test]
fn stale_replies_from_the_service_lose_no_answer() {
    type StaleReply = fn(&Request, &str) -> Option<Reply>;
    fn is_download(request: &Request) -> bool {
        request.uri.path().ends_with("/content")
    }
    let stale_replies: [StaleReply; 5] = [
        |request, _| request.uri.path().ends_with("/b0").then(|| Reply::error(404, "not_found")),
        |request, job| {
            let job = job.replace("\"0-output\"", "null");
            request.uri.path().ends_with("/b0").then(|| Reply::raw(200, job))
        },
        |request, _| is_download(request).then(|| Reply::error(404, "not_found")),
        |request, _| is_download(request).then(|| Reply::raw(200, "")),
        |request, file| is_download(request).then(|| Reply::raw(200, &file[..file.len() / 2])),
    ];
    // Each case is the number of stale replies, and the exit code of the run that meets them.
    let cases = stale_replies.into_iter().flat_map(|reply| [(reply, 2, 0), (reply, 3, 4)]);
    for (stale_reply, mut replies_left, code) in cases {
        let service = MockBatchService::new("openai");
        service.state().after = Box::new(move |request, body| {
            let reply = stale_reply(request, body)?;
            if replies_left == 0 {
                return None;
            }
            replies_left -= 1;
            Some(reply)
        });
        let project = project(&service, "openai", "a b c", "");
        project.run(&[]).exits(4);
        project.run(&[]).exits(code);
        project.run(&[]).exits(0);
        assert_eq!(
            (stored_answers(&project), service.submitted_records()),
            ("a b c".into(), json!(["a b c"]))
        );
        assert_eq!(usage(&project, &[])["total"]["calls"], 3);
    }
}

#[test]
fn creating_a_batch_is_retried_when_its_upload_is_not_found_at_first() {
    let service = MockBatchService::new("openai");
    let mut first_reply = Some(Reply::error(400, "file_not_found"));
    service.state().before =
        Box::new(move |request| first_reply.take_if(|_| creates_batch(request)));
    project(&service, "openai", "a", "").run(WAIT).exits(0);
    assert_eq!(service.submitted_records(), json!(["a"]));
}

#[test]
fn a_request_that_the_results_leave_out_is_sent_again_only_under_a_retry_block() {
    for (has_retry_block, sent) in [(true, json!(["a b", "b", "b"])), (false, json!(["a b"]))] {
        let service = MockBatchService::new("gemini");
        service.state().outcome =
            Box::new(
                |record| if record == "b" { ItemOutcome::Missing } else { ItemOutcome::Answer },
            );
        let project = project(&service, "gemini", "a b", "");
        if !has_retry_block {
            project.workflow(
                "actions: [{name: sort, prompt: '<<{{ source.text }}>>', schema: {aisle: string},
                  model_vendor: gemini, api_key: BATCH_KEY, run_mode: batch}]",
            );
        }
        project.run(WAIT).exits(3);
        assert_eq!(service.submitted_records(), sent);
    }
}

#[test]
fn batches_are_split_by_count_and_halved_when_the_vendor_finds_them_too_large() {
    let service = MockBatchService::new("openai");
    project(&service, "openai", "a b c d e", "batch_max_requests: 2").run(WAIT).exits(0);
    assert_eq!(service.submitted_records(), json!(["a b", "c d", "e"]));

    let service = MockBatchService::new("openai");
    service.state().before =
        Box::new(|request| (request.raw.len() > 10_000).then(|| Reply::raw(413, "")));
    let project = project(&service, "openai", "-", "context_scope: {observe: [source.*]}");
    let row = |index| {
        let length = if index == 2 { 20_000 } else { 3_000 };
        json!({"text": format!("r{index}"), "more": "x".repeat(length)})
    };
    project.rows((0..6).map(row).collect());
    project.run(WAIT).exits(3).says("this request alone as too large: 20,");
    assert_eq!(stored_answers(&project), "r0 r1 r3 r4 r5");
}

#[test]
fn a_full_queue_gets_smaller_batches_one_at_a_time() {
    let service = MockBatchService::new("openai");
    service.state().initial_state = JobState::failed("token_limit_exceeded");
    let project = project(&service, "openai", "a b c d", "retry: false");
    project.run(&[]).exits(4);
    service.state().initial_state = JobState::new("completed");
    project.run(&[]).exits(4).says("found the vendor's queue full");
    assert_eq!(service.submitted_records(), json!(["a b c d", "a b"]));
    project.run(WAIT).exits(0);
    assert_eq!(service.submitted_records(), json!(["a b c d", "a b", "c d"]));
}

#[test]
fn a_batch_that_fails_as_a_whole_fails_its_records_with_the_reason() {
    for vendor in ["openai", "mistral", "gemini"] {
        let service = MockBatchService::new(vendor);
        service.state().initial_state = JobState::failed("mismatched_model");
        let run = project(&service, vendor, "a b", "").run(WAIT);
        run.exits(1).says("2 × the batch failed: scripted mismatched_model");
    }
}

#[test]
fn an_empty_account_or_a_missing_service_fails_no_record() {
    let service = MockBatchService::new("openai");
    let project = project(&service, "openai", "a b", "");
    for (status, kind, code, message) in [
        (404, "not_found", 1, "has no batch service"),
        (401, "invalid_api_key", 1, "refused the key"),
        (400, "invalid_request_error", 1, "the vendor refused a batch of `sort`"),
        (500, "server_error", 1, "cannot submit a batch of `sort`"),
        (429, "insufficient_quota", 5, "out of credit"),
    ] {
        service.state().before = Box::new(move |_| Some(Reply::error(status, kind)));
        project.run(&[]).exits(code).says(message);
    }
    service.state().before = Box::new(|_| None);
    service.state().outcome = Box::new(|record| match record {
        "b" => ItemOutcome::Error(429, "insufficient_quota"),
        _ => ItemOutcome::Answer,
    });
    project.run(WAIT).exits(5).says("out of credit");
    service.state().outcome = Box::new(|_| ItemOutcome::Answer);
    project.run(WAIT).exits(0);
    assert_eq!(
        (stored_answers(&project), service.submitted_records()),
        ("a b".into(), json!(["a b", "b"]))
    );
}

#[test]
fn an_unconfirmed_batch_that_cannot_be_listed_is_sent_again_only_on_request() {
    let service = MockBatchService::new("openai");
    service.state().after = Box::new(|request, _| {
        let status = if creates_batch(request) { 504 } else { 404 };
        request.uri.path().ends_with("/batches").then(|| Reply::raw(status, ""))
    });
    let project = project(&service, "openai", "a", "");
    project.run(&[]).exits(1).says("--abandon-in-flight");
    project.run(&[]).exits(4).says("--abandon-in-flight");
    assert_eq!(service.submitted_records(), json!(["a"]));
    service.state().after = Box::new(|_, _| None);
    project.agac(&[&["retry", "-a", "flow", "--abandon-in-flight"], WAIT].concat()).exits(0);
    assert_eq!(service.submitted_records(), json!(["a", "a"]));
}

#[test]
fn an_unlabelled_batch_of_another_project_is_neither_cancelled_nor_collected() {
    let service = MockBatchService::new("anthropic");
    service.state().initial_state = JobState::new("in_progress");
    project(&service, "anthropic", "x y", "").run(&[]).exits(4);
    let mut first_reply = Some(Reply::raw(504, ""));
    service.state().before =
        Box::new(move |request| first_reply.take_if(|_| creates_batch(request)));
    let project = project(&service, "anthropic", "a b", "");
    project.run(&[]).exits(4);
    project.agac(&["batch", "cancel"]).exits(1).says("has not confirmed which batch it is");
    service.complete_batches();
    project.run(WAIT).exits(0);
    assert_eq!(
        (stored_answers(&project), service.submitted_records()),
        ("a b".into(), json!(["x y", "a b"]))
    );
}

#[test]
fn an_edit_during_a_batch_neither_uses_nor_loses_the_old_answers() {
    let service = MockBatchService::new("openai");
    service.state().initial_state = JobState::new("in_progress");
    let project = project(&service, "openai", "a b", "");
    project.run(&[]).exits(4);
    workflow(&project, "openai", "Sort", "run_mode: online");
    project.run(&[]).exits(4);
    workflow(&project, "openai", "Shelve", "run_mode: online, model_name: other");
    project.run(WAIT).exits(0).says("2 model calls");
    service.complete_batches();
    project.run(&[]).exits(0).says("Collected batch b0");
    workflow(&project, "openai", "Sort", "");
    project.run(&[]).exits(0).says("no new model answers");
    assert_eq!(service.submitted_records(), json!(["a b"]));
}

#[test]
fn a_changed_address_stops_the_run_before_anything_is_sent_twice() {
    let service = MockBatchService::new("openai");
    let other = MockBatchService::new("openai");
    let project = project(&service, "openai", "a", "");
    project.run(&[]).exits(4);
    let project = project.served_by(&other.mock);
    project.run(&[]).exits(1).says("but calls now go to");
    assert!(other.mock.take().is_empty());
    project.served_by(&service.mock).run(&[]).exits(0);
}

#[test]
fn a_batch_whose_key_is_gone_does_not_block_other_work() {
    let service = MockBatchService::new("openai");
    let project = project(&service, "openai", "a", "api_key: OLD_KEY").env("OLD_KEY", "sk-old");
    project.run(&[]).exits(4);
    workflow(&project, "openai", "Shelve", "run_mode: online");
    let project = project.env("OLD_KEY", "");
    project.run(&[]).exits(0).says("cannot collect batch b0").says("`OLD_KEY` is not set");
    project.env("OLD_KEY", "sk-old").run(&[]).exits(0).says("Collected batch b0");
}
