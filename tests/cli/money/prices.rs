//! Tests how calls are counted and priced, in the summary of a run and in `agac usage`.

use serde_json::{Value, json};

use super::{PRICES, price, project, usage, valid_reply};
use crate::support::{Mock, Reply};

#[test]
fn every_attempt_is_counted_whether_or_not_the_last_is_valid() {
    for (invalid, code) in [(2, 0), (3, 1)] {
        let mut replies = (0..invalid).map(|_| Reply::json(json!({"shelf": 1})));
        let mock = Mock::new(move |_| replies.next().unwrap_or_else(valid_reply));
        let settings =
            "reprompt: {max_attempts: 3, on_schema_mismatch: reprompt, on_exhausted: raise}";
        let project = project(&mock, 1, settings);
        price(&project, PRICES);
        project.run(&[]).exits(code).says("3 model calls, 300 tokens in and 60 out, $0.36.");
        let report = usage(&project, &[]);
        assert_eq!(
            report["total"],
            json!({"calls": 3, "input_tokens": 300, "output_tokens": 60, "estimated_cost": 0.36,
                   "cache_read_input_tokens": 0, "cache_creation_input_tokens": 0})
        );
        let kinds = report["usage"].as_array().unwrap().iter();
        let kinds: Value = kinds.map(|line| json!([line["kind"], line["calls"]])).collect();
        assert_eq!(kinds, json!([["main", 1], ["repair", 2]]));
    }
}

#[test]
fn the_bundled_table_prices_known_models_and_the_project_overrides_it() {
    let mock = Mock::new(|_| valid_reply());
    let project = project(&mock, 2, "model_name: gpt-4o-mini");
    project.run(&[]).exits(0).says("40 out, $0.000054.");
    price(&project, "prices: {gpt-4o-mini: {input: 1000, output: 0}}");
    project.run(&[]).exits(0).says("no new model answers");
    project.run(&["--fresh"]).exits(0).says("40 out, $0.20.");

    assert_eq!(usage(&project, &[])["total"]["estimated_cost"], json!(0.200054));
    assert_eq!(usage(&project, &["--run", "last"])["total"]["estimated_cost"], json!(0.2));
    let runs = usage(&project, &["--runs"]);
    let calls: Value =
        runs["runs"].as_array().unwrap().iter().map(|run| run["calls"].clone()).collect();
    assert_eq!(calls, json!([2, 0, 2]));
    project.agac(&["usage", "-a", "flow", "--run", "9"]).exits(1).says("has no run `9`");
}

#[test]
fn an_unknown_cost_is_never_zero_and_can_be_priced_afterwards() {
    let mock = Mock::new(|_| valid_reply());
    let project = project(&mock, 2, "");
    project.run(&[]).exits(0).says("40 out, cost unknown.");
    assert_eq!(usage(&project, &[])["total"]["estimated_cost"], Value::Null);
    project.agac(&["usage", "-a", "flow"]).exits(0).says("No price is known for `test-model`");
    price(&project, PRICES);
    assert_eq!(
        project.agac(&["usage", "-a", "flow"]).exits(0).stdout,
        "action kind vendor model      run_mode calls input output  cost\n\
         sort   main openai test-model online       2   200     40 $0.24\n\
         total                                      2   200     40 $0.24\n"
    );
}

#[test]
fn an_invalid_price_is_an_error() {
    let mock = Mock::new(|_| valid_reply());
    let project = project(&mock, 1, "");
    for (prices, message) in [
        ("{input: 1}", "the price of `test-model` lacks `output`"),
        ("{input: 1, ouput: 2}", "did you mean `output`?"),
        ("{input: -1, output: 2}", "for `input`"),
        ("{input: 1, output: 2, batch_discount: 50}", "from 0 to 1 for `batch_discount`"),
    ] {
        price(&project, &format!("prices: {{test-model: {prices}}}"));
        project.run(&[]).exits(1).says(message);
    }
    assert!(mock.take().is_empty());
}
