//! `expect` on a batch action.

use serde_json::json;

use super::service::{Fate, Service};
use super::{WAIT, project};

#[test]
fn judges_and_repairs_take_rounds_and_a_repair_cannot_overspend_the_budget() {
    let service = Service::new("openai");
    let mut asked = false;
    service.state().fate = Box::new(move |record| match record {
        "judge" => Fate::Text(r#"{"passed": false}"#),
        "a" if std::mem::replace(&mut asked, true) => Fate::Text(r#"{"aisle": "other"}"#),
        _ => Fate::Answer,
    });
    let rule = "{id: kind, type: llm_judge, field: aisle, params: {rule: '<<judge>>'}}";
    let block = format!(
        "expect: {{judge_budget: 2, max_iterations: 2, on_exhausted: return_last, expectations: [{rule}]}}"
    );
    let project = project(&service, "openai", "a b c", &block);
    project.run(WAIT).exits(0);
    assert_eq!(service.sent(), json!(["a b c", "judge judge", "a b"]));
    let skipped = project.column("sort", "/content/sort/expect/skipped");
    assert_eq!(skipped, json!([["kind"], [], ["kind"]]));
}
