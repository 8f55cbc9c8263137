//! Tests `expect` on a batch action, whose judge calls and repairs go in batches of their own.

use serde_json::json;

use super::service::{ItemOutcome, MockBatchService};
use super::{WAIT, project};

#[test]
fn judges_and_repairs_use_further_batches_and_stay_within_the_judge_budget() {
    let service = MockBatchService::new("openai");
    let mut was_asked_before = false;
    service.state().outcome = Box::new(move |record| match record {
        "judge" => ItemOutcome::Text(r#"{"passed": false}"#),
        "a" if std::mem::replace(&mut was_asked_before, true) => {
            ItemOutcome::Text(r#"{"aisle": "other"}"#)
        }
        _ => ItemOutcome::Answer,
    });
    let rule = "{id: kind, type: llm_judge, field: aisle, params: {rule: '<<judge>>'}}";
    let expect_block = format!(
        "expect: {{judge_budget: 2, max_iterations: 2, on_exhausted: return_last, expectations: [{rule}]}}"
    );
    let project = project(&service, "openai", "a b c", &expect_block);
    project.run(WAIT).exits(0);
    assert_eq!(service.submitted_records(), json!(["a b c", "judge judge", "a b"]));
    let skipped = project.column("sort", "/content/sort/expect/skipped");
    assert_eq!(skipped, json!([["kind"], [], ["kind"]]));
}
