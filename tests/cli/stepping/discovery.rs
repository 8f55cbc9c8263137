//! Tests in which folders workflows are found, and which one wins when two have the same name.

use serde_json::{Value, json};

use super::{next, start};
use crate::support::Project;

/// Writes a JavaScript workflow whose description and result name the folder that it is in.
fn write_workflow(project: &Project, folder: &str, name: &str) {
    let text = format!(
        "import {{ node, workflow }} from 'agac/api';
         export default workflow('{name}', {{ description: '{folder}' }})
             .add('a', node(() => ({{ from: '{folder}' }}))).build();"
    );
    project.write(&format!("{folder}/{name}/index.mjs"), text);
}

#[test]
fn the_first_match_wins_and_a_broken_workflow_is_listed() {
    let project = Project::empty();
    let home = project.root().join("home");
    let project = project.env("HOME", home.to_str().unwrap());
    for (folder, name) in [
        ("home/work/.agac/workflows", "flow"),
        ("home/work/.dagman/workflows", "flow"),
        ("home/work/.dagman/workflows", "old"),
        ("home/.agac/workflows", "old"),
        ("home/.dagman/workflows", "shared"),
    ] {
        write_workflow(&project, folder, name);
    }
    project
        .write("home/work/.agac/workflows/torn/index.ts", "\nlet = ;")
        .write("home/work/deep/x", "");
    let listed = |folder: &str| -> Value {
        let output = project.command(&["ls", "--json"]).current_dir(home.join(folder)).output();
        let entries: Vec<Value> = serde_json::from_slice(&output.unwrap().stdout).unwrap();
        let error_location = |entry: &Value| {
            entry["error"].as_str().map(|error| error.split(": ").next().unwrap().to_owned())
        };
        entries
            .iter()
            .map(|entry| {
                json!([entry["scope"], entry["name"], entry["description"], error_location(entry)])
            })
            .collect()
    };
    let expected = json!([
        ["local", "flow", "home/work/.agac/workflows", null],
        ["local", "torn", null, ".agac/workflows/torn/index.ts:2"],
        ["local", "old", "home/work/.dagman/workflows", null],
        ["global", "shared", "home/.dagman/workflows", null],
    ]);
    assert_eq!(listed("work/deep"), expected);

    project.write("home/other/x", "");
    let started = project.command(&["start", "shared"]).current_dir(home.join("other")).output();
    assert!(started.unwrap().status.success());
    assert!(home.join("other/.agac/runs").is_dir() && !home.join(".agac/runs").exists());
}

#[test]
fn a_run_keeps_to_the_folder_that_it_was_started_from() {
    let project = Project::empty();
    assert_eq!(next(&project, &[], 1)["error"]["code"], "no_active_run");
    write_workflow(&project, "agent_workflow", "flow");
    write_workflow(&project, "elsewhere", "flow");
    start(&project, &["--workflows-dir", "elsewhere"]);
    assert_eq!(next(&project, &[], 0)["state"]["from"], "elsewhere");
    start(&project, &[]);
    assert_eq!(next(&project, &[], 0)["state"]["from"], "agent_workflow");
}

#[test]
fn validate_imports_code_only_when_it_is_named() {
    let project = Project::empty();
    project.write("agent_workflow/flow/index.js", "(await import('fs')).writeFileSync('ran', '')");
    project.agac(&["validate"]).exits(0).says("not checked");
    assert!(!project.root().join("ran").exists());
    project.agac(&["validate", "-a", "flow"]).exits(1).says("the default export is undefined");
}
