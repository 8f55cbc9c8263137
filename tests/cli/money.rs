//! Tokens, prices, `agac usage` and `--budget`. Each reply of the mock is 100 tokens in and 20 out.

use std::time::Duration;

use serde_json::{Value, json};

use crate::support::{Mock, Project, Reply};

/// Makes a call cost 12 cents.
const PRICES: &str = "prices: {test-model: {input: 1000, output: 1000}}";

fn project(mock: &Mock, rows: usize, settings: &str) -> Project {
    let project = Project::new(&format!(
        "
actions:
  - {{name: sort, prompt: 'Sort {{{{ source.text }}}}.', schema: {{aisle: string!}}, {settings}}}
"
    ));
    project.rows((0..rows).map(|row| json!({"text": format!("loaf {row:03}")})).collect());
    project.served_by(mock)
}

pub(crate) fn price(project: &Project, prices: &str) {
    let settings = std::fs::read_to_string(project.root().join("agent_actions.yml")).unwrap();
    let settings = settings.split("prices:").next().unwrap();
    project.write("agent_actions.yml", format!("{settings}{prices}\n"));
}

pub(crate) fn usage(project: &Project, extra: &[&str]) -> Value {
    project.agac(&[&["usage", "-w", "flow", "--json"], extra].concat()).exits(0).json()
}

fn good() -> Reply {
    Reply::json(json!({"aisle": "bakery"}))
}

#[test]
fn every_attempt_is_counted_whether_or_not_the_last_is_valid() {
    for (invalid, code) in [(2, 0), (3, 1)] {
        let mut replies = (0..invalid).map(|_| Reply::json(json!({"shelf": 1})));
        let mock = Mock::new(move |_| replies.next().unwrap_or_else(good));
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
    let mock = Mock::new(|_| good());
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
    let mock = Mock::new(|_| good());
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
fn a_slip_in_a_price_is_an_error() {
    let mock = Mock::new(|_| good());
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

#[test]
fn a_budget_stops_the_calls_and_the_next_run_goes_on() {
    let mock = Mock::new(|_| good().after(Duration::from_millis(5)));
    let project = project(&mock, 20, "");
    price(&project, PRICES);
    for _ in 0..2 {
        let run = project.run(&["--budget", "1", "--concurrency-limit", "50"]).exits(5);
        run.says("another call would pass the budget of $1.00, of which $0.96 is used");
        assert_eq!(mock.take().len(), 8);
    }
    project.run(&["--budget", "0"]).exits(5);
    project.run(&["--budget", "$0.48"]).exits(0);
    assert_eq!((mock.take().len(), project.records("sort").len()), (4, 20));
}

#[test]
fn an_ample_budget_holds_no_call_back() {
    let mock = Mock::new(|_| good().after(Duration::from_secs(600)));
    let project = project(&mock, 5, "model_name: gpt-4o-mini");
    let mut run = project.spawn(&["run", "-a", "flow", "--budget", "1"]);
    mock.wait_for(5);
    run.kill().unwrap();
    run.wait().unwrap();
}

#[test]
fn a_server_that_reports_no_usage_still_reaches_the_budget() {
    let choice = json!({"message": {"content": r#"{"aisle": "x"}"#}, "finish_reason": "stop"});
    let mock = Mock::new(move |_| Reply::raw(200, json!({"choices": [choice]})));
    let project = project(&mock, 20, "");
    price(&project, PRICES);
    project.run(&["--budget", "0.02"]).exits(5).says("reported no token counts");
    assert_eq!(usage(&project, &[])["total"]["calls"], mock.take().len());
}

#[test]
fn a_budget_is_refused_for_an_unpriced_model_or_a_bad_sum() {
    let mock = Mock::new(|_| good());
    let project = project(&mock, 1, "");
    project.run(&["--budget", "5"]).exits(1).says("`--budget` needs the price of `test-model`");
    for sum in ["--budget=-1", "--budget=NaN", "--budget=1,5"] {
        project.run(&[sum]).exits(2).says("a sum of dollars");
    }
    assert!(mock.take().is_empty());
}
