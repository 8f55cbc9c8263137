//! Tests `agac doctor`, which checks that keys, servers, Python and models are ready for a run.

use serde_json::{Value, json};

use crate::running::{SINGLE, echo};
use crate::support::{Mock, Project, Reply};

/// Returns the status of each check on `subject`.
fn statuses(report: &Value, subject: &str) -> Value {
    let checks = report["checks"].as_array().unwrap().iter();
    checks
        .filter(|check| check["subject"] == subject)
        .map(|check| check["status"].clone())
        .collect()
}

#[test]
fn doctor_sends_the_key_only_with_verify_keys() {
    let mock = Mock::new(|_| Reply::error(401, "invalid_api_key"));
    let project = Project::new(SINGLE).served_by(&mock);
    project.agac(&["doctor", "--offline"]).exits(0).says("was not tried");
    assert!(mock.take().is_empty());
    let output = project.agac(&["doctor"]).exits(0).says("`OPENAI_API_KEY` is set").says("answers");
    assert!(!output.stdout.contains("sk-test"));
    let asked = mock.take();
    assert!(asked.len() == 1 && !asked[0].headers.contains_key("authorization"));

    let report = project.agac(&["doctor", "--verify-keys", "--json"]).exits(1).json();
    assert_eq!(statuses(&report, "key"), json!(["ok", "problem"]));
    mock.script(echo);
    project.agac(&["doctor", "--verify-keys"]).exits(0).says("grants access");
}

#[test]
fn doctor_gives_a_hint_for_each_problem() {
    let doctor = |project: &Project| project.agac(&["doctor"]);
    doctor(&Project::new(SINGLE))
        .exits(1)
        .says("cannot connect")
        .says("`OPENAI_BASE_URL` is right");
    doctor(&Project::new(SINGLE).env("OPENAI_API_KEY", "")).exits(1).says(".env");
    doctor(&Project::new("actions: [{name: a}]")).exits(1).says("agac validate -a flow");

    let outside = Project::empty().env("AGAC_PYTHON", "no-such-python");
    let report = outside.agac(&["doctor", "--json"]).exits(0).json();
    assert_eq!(
        [statuses(&report, "project"), statuses(&report, "python")],
        [json!(["note"]), json!(["note"])]
    );
    let tool = Project::new("actions: [{name: a, kind: tool, impl: f, schema: {v: string}}]");
    tool.write("tools/f.py", "@udf_tool\ndef f(data): ...");
    doctor(&tool).exits(0).says("is Python 3.");
    doctor(&tool.env("AGAC_PYTHON", "no-such-python")).exits(1).says("set AGAC_PYTHON");
}

#[cfg(feature = "embedded")]
#[test]
fn doctor_looks_in_the_model_cache() {
    let project = Project::new(
        "actions: [{name: a, prompt: Go, model_vendor: embedded, model_name: me/tiny}]",
    );
    let cache = project.root().join(".cache").display().to_string();
    let project = project.env("HF_HUB_CACHE", &cache).env("HF_ENDPOINT", "http://127.0.0.1:1");
    project.agac(&["doctor"]).exits(0).says("first use downloads it");
    let project = project.env("HF_HUB_OFFLINE", "1");
    project.agac(&["doctor"]).exits(1).says("HF_HUB_OFFLINE");
    let commit = "a".repeat(40);
    project.write(".cache/models--me--tiny/refs/main", &commit);
    for file in ["config.json", "tokenizer.json", "tokenizer_config.json", "model.safetensors"] {
        project.write(&format!(".cache/models--me--tiny/snapshots/{commit}/{file}"), "");
    }
    project.agac(&["doctor"]).exits(0).says("me/tiny is in ");
}
