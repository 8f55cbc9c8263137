//! Tests that a store of each released format version opens with all its data, and that no call in
//! it is paid for again. The recorded stores are in `tests/stores/`.

mod calls;

use std::fs;
use std::path::PathBuf;

use serde_json::{Value, json};

use crate::running::echo;
use crate::support::{Mock, Project, Reply, files};

const STORE: &str = "store/flow.agac.db";
const LAST_RELEASED_VERSION: u32 = 1;

fn fixtures() -> PathBuf {
    PathBuf::from(env!("CARGO_MANIFEST_DIR")).join("tests/stores")
}

fn project(mock: &Mock) -> Project {
    let project = Project::empty().served_by(mock);
    for (name, text) in files(&fixtures().join("project")) {
        project.write(&name, text);
    }
    project
}

/// Returns the records, traces and usage that the program reads from the project's store.
fn stored_data(project: &Project) -> Value {
    let query = |args: &str| project.agac(&args.split(' ').collect::<Vec<_>>()).exits(0).json();
    json!([
        query("records -w flow"),
        query("traces -w flow -a vote_1 --json"),
        query("usage -a flow --json")
    ])
}

/// Checks that `current` has every value of `recorded`. A later release may add keys.
fn preserves(current: &Value, recorded: &Value) -> bool {
    match (current, recorded) {
        (Value::Object(current), Value::Object(recorded)) => {
            recorded.iter().all(|(key, recorded)| {
                current.get(key).is_some_and(|current| preserves(current, recorded))
            })
        }
        (Value::Array(current), Value::Array(recorded)) => {
            current.len() == recorded.len()
                && current
                    .iter()
                    .zip(recorded)
                    .all(|(current, recorded)| preserves(current, recorded))
        }
        _ => current == recorded,
    }
}

fn format_version(store: &[u8]) -> u32 {
    // SQLite keeps `user_version` in these four bytes.
    u32::from_be_bytes(store[60..64].try_into().unwrap())
}

#[test]
fn every_version_opens_and_is_up_to_date() {
    let mock = Mock::new(echo);
    for version in 1..=LAST_RELEASED_VERSION {
        let fixture =
            |extension| fs::read(fixtures().join(format!("v{version}.{extension}"))).unwrap();
        let project = project(&mock);
        project.write(&format!("agent_workflow/flow/agent_io/{STORE}"), fixture("db"));
        let recorded: Value = serde_json::from_slice(&fixture("json")).unwrap();
        assert!(
            preserves(&stored_data(&project), &recorded),
            "version {version}: {}",
            stored_data(&project)
        );
        let plan = project.agac(&["plan", "-a", "flow", "--json"]).exits(0).json();
        assert!(
            plan["actions"].as_array().unwrap().iter().all(|action| action["to_run"] == 0),
            "{plan}"
        );
        project.run(&[]).exits(3);
        assert!(mock.take().is_empty(), "version {version}");
        // The stored total left out a failed record, so the run holds it back.
        assert_eq!(project.column("total", "/_state")[0], "cascade_skipped");
        let without_total = |records: &Value| -> Value {
            let records = records.as_array().unwrap().iter();
            records.filter(|record| record["_action"] != "total").cloned().collect()
        };
        assert!(
            preserves(&without_total(&stored_data(&project)[0]), &without_total(&recorded[0])),
            "version {version}"
        );
    }
}

#[test]
#[ignore = "writes the fixture of a format version, when it is released"]
fn record_the_current_version() {
    let mock = Mock::new(|request| match request.text().lines().next().unwrap() {
        "Split failed" => Reply::text("no JSON"),
        line if line.starts_with("Split") => Reply::json(json!([{"v": "a"}, {"v": "b"}])),
        _ => echo(request),
    });
    let project = project(&mock);
    project.run(&[]).exits(3);
    let shown = stored_data(&project);
    let store = fs::read(project.io(STORE)).unwrap();
    let file = fixtures().join(format!("v{}.db", format_version(&store)));
    assert!(!file.exists(), "a released fixture is never replaced");
    fs::write(file.with_extension("json"), shown.to_string()).unwrap();
    fs::write(file, store).unwrap();
}
