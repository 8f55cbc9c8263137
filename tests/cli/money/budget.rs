//! Tests `run --budget`, which stops a run before its calls cost more than a given amount.

use std::time::Duration;

use serde_json::json;

use super::{PRICES, price, project, usage, valid_reply};
use crate::support::{Mock, Reply};

#[test]
fn a_budget_stops_the_calls_and_the_next_run_resumes() {
    let mock = Mock::new(|_| valid_reply().after(Duration::from_millis(5)));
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
fn a_budget_is_refused_for_an_unpriced_model_or_an_invalid_amount() {
    let mock = Mock::new(|_| valid_reply());
    let project = project(&mock, 1, "");
    project.run(&["--budget", "5"]).exits(1).says("`--budget` needs the price of `test-model`");
    for sum in ["--budget=-1", "--budget=NaN", "--budget=1,5"] {
        project.run(&[sum]).exits(2).says("a sum of dollars");
    }
    assert!(mock.take().is_empty());
}

#[test]
fn a_large_budget_does_not_reduce_concurrency() {
    let mock = Mock::new(|_| valid_reply().after(Duration::from_secs(600)));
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
