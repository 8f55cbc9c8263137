//! Tests input files that cannot be read. They are reported by name, the other files still run, and
//! earlier results are kept.

use serde_json::{Value, json};

use crate::inputs::{reader_project, set_defaults};
use crate::running::echo;
use crate::support::{Mock, Project, files};

const NOT_TEXT: &[u8] = b"caf\xe9";

/// Returns the text of each document that was read.
fn contents(project: &Project) -> Value {
    project.column("read", "/content/source/content")
}

/// Returns the names of the input files that `agac status` lists as failed.
fn failed_files(project: &Project, workflow: &str) -> Value {
    let status = project.agac(&["status", "-a", workflow, "--json"]).exits(0).json();
    let failed = status["failed_inputs"].as_array().unwrap();
    failed.iter().map(|input| input["file"].clone()).collect()
}

#[test]
fn readable_files_run_and_every_run_exits_with_3_until_the_others_are_excluded() {
    let project = reader_project("");
    project.stage("a.txt", "one").stage("b.pdf", "no PDF").stage("c.xml", "<c/>");
    for _ in 0..2 {
        project
            .run(&["-q"])
            .exits(3)
            .says("2 input files were not read whole")
            .says("b.pdf: cannot be read as a PDF")
            .says("c.xml: this kind of file cannot be read");
    }
    assert_eq!(contents(&project), json!(["one"]));
    assert_eq!(failed_files(&project, "flow"), json!(["b.pdf", "c.xml"]));
    let results = std::fs::read_to_string(project.io("logs/run_results.json")).unwrap();
    let results: Value = serde_json::from_str(&results).unwrap();
    assert_eq!(results["status"], "failed_records");
    assert_eq!(results["total"]["failed_inputs"], 2);
    assert_eq!(results["failed_inputs"][1]["file"], "c.xml");
    project.agac(&["retry", "-a", "flow"]).exits(3).says("c.xml");
    project.agac(&["plan", "-a", "flow"]).exits(0).says("c.xml");
    project.agac(&["records", "-w", "flow"]).exits(0).says("these results may be incomplete");
    project.run(&["--file-limit", "1"]).exits(0);
    project.run(&["--file-limit", "9"]).exits(3).says("c.xml");

    set_defaults(&project, "data_source: {file_type: [txt, pdf]}");
    project.run(&[]).exits(3).says("1 input file was not read whole");
    set_defaults(&project, "data_source: {exclude_files: [b.pdf, '*.XML']}");
    project.run(&[]).exits(0);
    assert_eq!(failed_files(&project, "flow"), json!([]));
}

#[test]
fn an_unknown_file_that_appears_beside_unchanged_input_is_seen() {
    let project = reader_project("");
    project.stage("a.txt", "one").run(&[]).exits(0);
    project.stage("b.csv.gz", "").run(&[]).exits(3).says("b.csv.gz");
    std::fs::remove_file(project.io("staging/b.csv.gz")).unwrap();
    project.run(&[]).exits(0);
}

#[test]
fn a_document_that_turns_unreadable_keeps_its_results() {
    let mock = Mock::new(echo);
    let action = "{name: read, prompt: '{{ source.content }}', schema: {v: string}}";
    let project = Project::new(&format!("actions: [{action}]")).served_by(&mock);
    project.stage("b.txt", "two").stage("c.txt", "three").run(&[]).exits(0);
    let published = files(&project.io("target"));
    mock.take();
    project.stage("b.txt", NOT_TEXT).run(&[]).exits(3).says("(1 earlier record kept)");
    assert_eq!(files(&project.io("target")), published);
    project.stage("a.txt", "one").run(&[]).exits(3);
    assert_eq!(contents(&project), json!(["one", "two", "three"]));
    assert_eq!(project.column("read", "/_file"), json!(["a.txt", "b.txt", "c.txt"]));
    project.stage("b.txt", "second").run(&[]).exits(0);
    assert_eq!(contents(&project), json!(["one", "second", "three"]));
    assert_eq!(mock.take().len(), 2);
}

#[test]
fn input_that_gives_no_rows_at_all_is_refused() {
    reader_project("")
        .stage("a.txt", NOT_TEXT)
        .run(&[])
        .exits(1)
        .says("a.txt:1: this line is not text");
}

#[test]
fn many_files_make_a_short_summary() {
    let project = reader_project("");
    project.stage("a.txt", "one");
    for number in 0..200 {
        project.stage(&format!("photos/{number}.png"), "").stage(&format!("{number}.md"), "");
    }
    let output = project.run(&["-q"]).exits(3).says("and 195 more files").says("190 more warnings");
    assert!(output.stderr.lines().count() < 40, "{}", output.stderr);
    assert_eq!(failed_files(&project, "flow").as_array().unwrap().len(), 200);
}

#[test]
fn a_folder_named_batch_is_read_and_junk_or_excluded_files_are_not() {
    let project = reader_project("");
    project.stage("a.txt", "one").stage("batch/b.txt", "two").stage("old/batch.txt", "three");
    project.stage("a.txt~", "").stage("_metadata", "").stage(".DS_Store", "").run(&[]).exits(0);
    assert_eq!(contents(&project), json!(["one", "two", "three"]));
    set_defaults(&project, "data_source: {exclude_files: [batch/]}");
    project.run(&[]).exits(0);
    assert_eq!(contents(&project), json!(["one", "three"]));
    set_defaults(&project, "data_source: {exclude_files: [./b.txt, 'old/*']}");
    project.run(&[]).exits(0).says("`./b.txt` in `exclude_files` matches no file");
    assert_eq!(contents(&project), json!(["one", "two"]));
    set_defaults(&project, "data_source: {exclude_files: [staging/a.txt, '*.{a,b}']}");
    project.run(&[]).exits(1).says("does not start in the input folder").says("choices in braces");
    set_defaults(&project, "data_source: {exclude_file: [batch]}");
    project.run(&[]).exits(1).says("`exclude_files`");
}

#[cfg(unix)]
#[test]
fn a_broken_link_fails_as_a_file_and_stops_the_run_as_a_folder() {
    let project = reader_project("data_source: {file_type: [txt]}");
    let link = |name| std::os::unix::fs::symlink("gone", project.io("staging").join(name)).unwrap();
    project.stage("a.txt", "one");
    link("latest.log");
    project.run(&[]).exits(0);
    link("b.txt");
    project.run(&[]).exits(3).says("b.txt: cannot be read");
    link("archive");
    project.run(&[]).exits(1).says("archive: cannot be read");
}

#[test]
fn attachments_are_not_read_as_input() {
    let mock = Mock::new(echo);
    let action = "{name: read, prompt: go, schema: {v: string}, attachments: [source.files]}";
    let project = Project::new(&format!("actions: [{action}]")).served_by(&mock);
    let paths =
        ["a.png", "b.pdf"].map(|name| format!("agent_workflow/flow/agent_io/staging/{name}"));
    project.stage("a.png", b"\x89PNG").stage("b.pdf", "%PDF-1.4");
    project.rows(json!([{"files": paths}])).run(&[]).exits(0);
    assert_eq!(project.column("read", "/_file"), json!(["in.json"]));
    project.stage("forgotten.png", b"\x89PNG").run(&[]).exits(3);
    assert_eq!(failed_files(&project, "flow"), json!(["forgotten.png"]));
}

#[test]
fn a_gate_and_a_later_workflow_see_the_failed_inputs() {
    let rule = "expect: {expectations: [{type: not_null, field: v}]}";
    let common = "model_vendor: agac-provider, prompt: go, schema: {v: string!}";
    let project = Project::new(&format!("actions: [{{name: read, {common}, {rule}}}]"));
    project.stage("a.txt", "one").run(&[]).exits(0);
    let gate = ["expect", "report", "-a", "flow", "--fail-under", "50"];
    project.agac(&gate).exits(0);
    project.stage("b.xml", "").run(&[]).exits(3);
    project.agac(&gate).exits(1).says("b.xml");

    let later = format!(
        "name: later\nupstream: [{{workflow: flow, actions: [read]}}]\n\
         actions: [{{name: b, dependencies: [read], {common}}}]"
    );
    project.write("agent_workflow/later/agent_config/later.yml", later);
    project.agac(&["run", "-a", "later"]).exits(3).says("b.xml: in `flow`, this kind of file");
    assert_eq!(failed_files(&project, "later"), json!(["b.xml"]));
}
