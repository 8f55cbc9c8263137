//! A store of each released format version opens whole, and nothing in it is paid for again.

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

fn read(project: &Project) -> Value {
    let read = |args: &str| project.agac(&args.split(' ').collect::<Vec<_>>()).exits(0).json();
    json!([
        read("records -w flow"),
        read("traces -w flow -a vote_1 --json"),
        read("usage -a flow --json")
    ])
}

/// Later releases may add keys, but must keep every value.
fn holds(now: &Value, then: &Value) -> bool {
    match (now, then) {
        (Value::Object(now), Value::Object(then)) => {
            then.iter().all(|(key, then)| now.get(key).is_some_and(|now| holds(now, then)))
        }
        (Value::Array(now), Value::Array(then)) => {
            now.len() == then.len() && now.iter().zip(then).all(|(now, then)| holds(now, then))
        }
        _ => now == then,
    }
}

fn version(store: &[u8]) -> u32 {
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
        let then: Value = serde_json::from_slice(&fixture("json")).unwrap();
        assert!(holds(&read(&project), &then), "version {version}: {}", read(&project));
        let plan = project.agac(&["plan", "-a", "flow", "--json"]).exits(0).json();
        assert!(plan["actions"].as_array().unwrap().iter().all(|a| a["to_run"] == 0), "{plan}");
        project.run(&[]).exits(3);
        assert!(mock.take().is_empty(), "version {version}");
        // The stored total left out a failed record, so the run holds it back.
        assert_eq!(project.column("total", "/_state")[0], "cascade_skipped");
        let others = |records: &Value| -> Value {
            let records = records.as_array().unwrap().iter();
            records.filter(|record| record["_action"] != "total").cloned().collect()
        };
        assert!(holds(&others(&read(&project)[0]), &others(&then[0])), "version {version}");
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
    let (shown, store) = (read(&project), fs::read(project.io(STORE)).unwrap());
    let file = fixtures().join(format!("v{}.db", version(&store)));
    assert!(!file.exists(), "a released fixture is never replaced");
    fs::write(file.with_extension("json"), shown.to_string()).unwrap();
    fs::write(file, store).unwrap();
}
