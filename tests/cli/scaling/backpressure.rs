//! Tests that large prompts and results do not pile up in memory in front of a slow model. The
//! window is the set of rows that the scheduler works on at once.

use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::SeqCst;
use std::time::Duration;

use serde_json::{Value, json};

use super::{TOOL_HEAD, model_action, project, tool_action, valid_reply};
use crate::support::{Mock, Project};

/// Writes the Python function `name`, which appends a byte to the file `tally` on each call.
fn write_counting_tool(project: &Project, name: &str, tally: &Path, result: &str) {
    let count = format!("with open({tally:?}, 'a') as tally: tally.write('x')");
    let function = format!("@udf_tool\ndef {name}(data):\n    {count}\n    return {result}");
    project.write(&format!("tools/{name}.py"), format!("{TOOL_HEAD}{function}"));
}

/// Starts a model whose first answer is slow. The counter holds the largest lead that the calls in
/// `tally` ever had over the model's requests.
fn slow_model(tally: &Path) -> (Mock, Arc<AtomicU64>) {
    let most_ahead = Arc::new(AtomicU64::new(0));
    let lead = most_ahead.clone();
    let tally = tally.to_owned();
    let mut requests = 0;
    let mock = Mock::new(move |_| {
        requests += 1;
        lead.fetch_max(tally.metadata().unwrap().len() - requests, SeqCst);
        valid_reply().after(Duration::from_secs(if requests == 1 { 2 } else { 0 }))
    });
    (mock, most_ahead)
}

#[test]
fn prompts_are_rendered_only_as_fast_as_they_are_sent() {
    let folder = tempfile::tempdir().unwrap();
    let tally = folder.path().join("tally");
    let (mock, most_ahead) = slow_model(&tally);
    let prompt = "{{ 'x' * 1000000 }} {{ source.n }} dispatch_task('note')";
    let actions = [
        model_action("long", prompt, json!({"record_concurrency": 1})),
        model_action("short", "{{ source.n }}", json!({"model_vendor": "agac-provider"})),
    ];
    let project = project(&actions, 28).served_by(&mock);
    write_counting_tool(&project, "note", &tally, "''");
    project.run(&[]).exits(0);
    assert_eq!(mock.take().len(), 28);
    // The window has room for all 28 rows. Until a prompt is measured, it counts as 1 MiB.
    assert!(most_ahead.load(SeqCst) <= 17, "{most_ahead:?}");
}

#[test]
fn a_tool_with_large_results_waits_for_the_model_below_it() {
    for workers in [1, 2] {
        let folder = tempfile::tempdir().unwrap();
        let tally = folder.path().join("tally");
        let (mock, most_ahead) = slow_model(&tally);
        let below = json!({"dependencies": ["make"], "record_concurrency": 1});
        let actions = [
            tool_action("make", json!({"record_concurrency": workers})),
            model_action("read", "{{ source.n }}", below),
        ];
        let project = project(&actions, 48).served_by(&mock);
        write_counting_tool(&project, "make", &tally, "{'out': 'x' * 2**20}");
        project.run(&["--concurrency-limit", "2"]).exits(0);
        assert_eq!(mock.take().len(), 48);
        // The window has room for all 48 rows.
        assert!(most_ahead.load(SeqCst) <= 33, "{most_ahead:?}");
    }
}

#[test]
fn large_prompts_still_fill_every_slot() {
    let mock = Mock::new(|_| valid_reply().after(Duration::from_secs(3)));
    let action = model_action("long", "{{ 'x' * 500000 }} {{ source.n }}", json!({}));
    let project = project(&[action], 24).served_by(&mock);
    project.run(&["--concurrency-limit", "24"]).exits(0);
    // More are in flight than could ever wait.
    assert!(mock.peak() > 17, "{}", mock.peak());
    assert_eq!(project.column("long", "/content/long/out"), Value::from(vec!["fine"; 24]));
}

#[cfg(target_os = "linux")]
#[test]
fn a_reader_holds_only_a_page_of_large_results() {
    let peak = |rows| {
        let project = project(&[tool_action("make", json!({}))], rows);
        let function = "@udf_tool\ndef make(data):\n    return {'out': 'x' * 2**20}";
        project.write("tools/work.py", format!("{TOOL_HEAD}{function}"));
        project.run(&[]).exits(0);
        super::peak_mb(&project, &["status", "-a", "flow"])
    };
    let few = peak(4);
    let many = peak(44);
    assert!(many < few + 20, "{few} MB for 4 results, and {many} MB for 44");
}
