//! Tests `take`, which keeps the first records that qualify and stops the work above it.

use serde_json::{Value, json};

use super::{counts, planned, refuse_bad, setup, texts};
use crate::running::echo;
use crate::support::{Reply, Request, files};

fn workflow(count: u32) -> String {
    format!(
        "
actions:
  - {{name: write, prompt: 'Write {{{{ source.n }}}}', schema: {{v: string!}}}}
  - {{name: judge, dependencies: [write], prompt: 'Judge {{{{ source.n }}}}', schema: {{passed: boolean!}}}}
  - {{take: final, of: judge, count: {count}, where: judge.passed}}
"
    )
}

fn numbers(count: u32) -> Value {
    (1..=count).map(|n| json!({ "n": n })).collect()
}

fn pass_even(request: &Request) -> Reply {
    match request.text().strip_prefix("Judge ") {
        Some(number) => {
            Reply::json(json!({"passed": number.trim().parse::<u32>().unwrap() % 2 == 0}))
        }
        None => echo(request),
    }
}

#[test]
fn the_work_above_stops_and_a_higher_count_pays_only_the_difference() {
    let (project, mock) = setup(&workflow(50), numbers(500), pass_even);
    project.run(&["--concurrency-limit", "50"]).exits(0).says("not needed");
    let first_calls = mock.take().len();
    assert!((200..=220).contains(&first_calls), "{first_calls}");
    assert_eq!(project.column("final", "/content/source/n")[49], 100);
    for action in ["write", "judge", "final"] {
        assert_eq!(counts(&project, action)["not_needed"], 400);
    }
    assert_eq!(files(&project.io("target/write")).len(), 100);
    project.run(&[]).exits(0);
    assert_eq!(mock.take().len(), 0);

    project.workflow(&workflow(60));
    let forecast = planned(&project, "write")["calls"].as_u64().unwrap();
    assert!((10..=30).contains(&forecast), "{forecast}");
    project.run(&[]).exits(0);
    assert!((240..=264).contains(&(first_calls + mock.take().len())));

    project.workflow(&workflow(5)).run(&[]).exits(0);
    assert_eq!((project.records("write").len(), project.records("final").len()), (10, 5));
    project.agac(&["clean", "-a", "flow", "--prune", "-f"]).exits(0);
    project.workflow(&workflow(60)).run(&[]).exits(0);
    assert_eq!(mock.take().len(), 0);
}

#[test]
fn work_that_something_else_needs_is_not_stopped() {
    let other = "  - {name: other, dependencies: [write], prompt: 'Other {{ write.v }}', schema: {v: string!}}";
    let (project, _mock) = setup(&(workflow(2) + other), numbers(30), pass_even);
    project.run(&[]).exits(0);
    assert_eq!(
        ["write", "other", "judge"].map(|action| project.records(action).len()),
        [30, 30, 4]
    );
}

#[test]
fn a_shortfall_is_reported() {
    let (project, _mock) = setup(&workflow(9), numbers(7), pass_even);
    project.run(&[]).exits(0).says("`final` has only 3 of the 9 records");
}

#[test]
fn a_failed_row_gives_the_same_result_as_with_no_early_stop() {
    let stopping = "
actions:
  - {name: a, prompt: 'A {{ source.text }}', schema: {v: string!}}
  - {take: final, of: a, count: 3}
";
    for workflow in [stopping.to_owned(), format!("{stopping}  - {{take: all, of: a, count: 9}}")] {
        let (project, _mock) = setup(&workflow, texts("r1 bad r3 r4 r5 r6"), refuse_bad);
        project.run(&[]).exits(3);
        let taken = [
            "records",
            "-w",
            "flow",
            "-a",
            "final",
            "--state",
            "processed",
            "--field",
            "content.source.text",
        ];
        assert_eq!(project.agac(&taken).json(), json!(["r1", "r3", "r4"]));
        assert_eq!(counts(&project, "a")["failed"], 1);
    }
}

#[test]
fn the_work_above_a_dedupe_stops_too() {
    let workflow = "
actions:
  - {name: a, prompt: 'A {{ source.n }}', schema: {v: string!}}
  - {unnest: tag, of: source.tags, dependencies: [a]}
  - {dedupe: unique, on: tag.value}
  - {take: final, of: unique, count: 12}
";
    let rows = (0..200).map(|n| json!({"n": n, "tags": ["common", n]})).collect();
    let (project, mock) = setup(workflow, rows, echo);
    project.run(&[]).exits(0);
    assert!(mock.take().len() <= 13);
    assert_eq!(project.column("final", "/content/unique/count")[0], 11);
    project.run(&[]).exits(0);
    assert_eq!(project.agac(&["diff", "-a", "flow", "--json"]).json(), json!([]));
}

#[test]
fn order_by_and_per_choose_among_all_files() {
    let workflow =
        "actions: [{take: best, count: 2, per: source.shop, order_by: source.stars desc}]";
    let (project, _mock) =
        setup(workflow, json!([{"shop": "a", "stars": 9}, {"shop": "b", "stars": 1}]), echo);
    project.stage("z.csv", "shop,stars\na,\na,10\na,2\n");
    project.run(&[]).exits(0).says("only 3 of the 4");
    assert_eq!(project.column("best", "/content/source/stars"), json!([9, 1, "10"]));
    assert_eq!(project.column("best", "/content/best/rank"), json!([2, 1, 1]));
}

#[test]
fn a_value_of_per_with_no_qualifying_record_is_a_shortfall() {
    let workflow = "actions: [{take: best, count: 1, per: source.text, where: source.text == 'x'}]";
    let (project, _mock) = setup(workflow, texts("x y"), echo);
    project.run(&[]).exits(0).says("only 1 of the 2");
    let status = project.agac(&["status", "-a", "flow", "--json"]).json();
    assert_eq!(status["actions"][0]["shortfall"], 1);
    let results = std::fs::read_to_string(project.io("logs/run_results.json")).unwrap();
    assert_eq!(serde_json::from_str::<Value>(&results).unwrap()["actions"][0]["shortfall"], 1);
}

#[test]
fn a_dedupe_whose_count_is_read_below_the_take_sees_all_rows() {
    let workflow = "
actions:
  - {dedupe: unique, on: source.text}
  - {take: final, of: unique, count: 2}
  - {name: b, dependencies: [final], prompt: '{{ unique.count }}', schema: {v: string!}}
";
    let (project, _mock) = setup(workflow, texts("a b a a a b c"), echo);
    project.run(&[]).exits(0);
    assert_eq!(project.column("b", "/content/b/v"), json!(["4", "2"]));
}

#[test]
fn a_failed_record_holds_back_a_group_only_if_the_take_is_short() {
    for (count, state) in [(2, "processed"), (3, "cascade_skipped")] {
        let workflow = format!(
            "
actions:
  - {{name: a, prompt: 'A {{{{ source.text }}}}', schema: {{v: string!}}}}
  - {{take: final, of: a, count: {count}}}
  - {{name: sum, dependencies: [final], group_by: all, prompt: Sum, schema: {{v: string!}}}}
"
        );
        let (project, _mock) = setup(&workflow, texts("x bad y"), refuse_bad);
        project.run(&[]).exits(3);
        assert_eq!(project.column("sum", "/_state"), json!([state]));
    }
}

#[test]
fn a_field_that_no_item_has_is_refused() {
    let group = "{name: g, group_by: item.scroe, prompt: G, schema: {v: string!}}";
    for entry in ["{take: best, count: 1, order_by: item.scroe desc}", group] {
        let workflow = format!("actions: [{{unnest: item, of: source.items}}, {entry}]");
        let (project, _mock) =
            setup(&workflow, json!([{"items": [{"score": 1}, {"score": 2}]}]), echo);
        project.run(&[]).exits(1).says("goes by `item.scroe`, which none of its records has");
    }
}

#[test]
fn a_value_of_per_whose_records_all_failed_is_a_shortfall() {
    let workflow = "
actions:
  - {name: a, prompt: 'A {{ source.text }}', schema: {v: string!}}
  - {take: final, of: a, count: 1, per: source.text}
";
    let (project, _mock) = setup(workflow, texts("x bad"), refuse_bad);
    project.run(&[]).exits(3).says("only 1 of the 2");
}
