//! Tests the settings that split input documents into chunks, and custom Python splitters.

use serde_json::{Value, json};

use crate::inputs::{ACTION, reader_project, set_defaults};
use crate::support::Project;

fn chunks(project: &Project, action: &str) -> Value {
    project.column(action, "/content/source/content")
}

#[test]
fn chunk_settings_merge_by_key_and_apply_to_each_action() {
    let project = Project::new(&format!(
        "
defaults: {{chunk_size: 9, chunk_config: {{chunk_size: 4}}}}
actions:
  - {{name: small, {ACTION}}}
  - {{name: large, chunk_size: 6, record_limit: 2, {ACTION}}}"
    ));
    let settings = "model_vendor: agac-provider, chunk_config: {split_method: chars, overlap: 1}";
    project.write("agent_actions.yml", format!("default_agent_config: {{{settings}}}"));
    project.stage("a.txt", "abcdefghijk").stage("b.json", r#"[{"content": "abcd"}]"#);
    project.stage("empty.md", "\n").run(&[]).exits(0).says("empty.md has no rows");
    assert_eq!(chunks(&project, "small"), json!(["abcd", "defg", "ghij", "jk", "abcd"]));
    assert_eq!(chunks(&project, "large"), json!(["abcdef", "fghijk", "abcd"]));
}

#[test]
fn invalid_chunk_settings_stop_only_the_runs_that_need_them() {
    let project = reader_project("chunk_size: 10");
    project.rows(json!([{"a": 1}])).run(&[]).exits(1).says("an overlap of 10 leaves no room");
    set_defaults(&project, "split_method: char");
    project.run(&[]).exits(0).says("did you mean `chars`?");
    set_defaults(&project, "tokenizer_model: bert");
    project.stage("a.txt", "x").run(&[]).exits(1).says("a.txt: cannot be cut: unknown tokenizer");
}

#[test]
fn a_python_function_can_split_the_text() {
    let project = reader_project("split_method: by_bar, chunk_size: 7, chunk_overlap: 2");
    let splitter = |body: &str| {
        let code = format!("def by_bar(text, size, overlap, model):\n    return {body}\n");
        project.write("tools/by_bar.py", code).stage("a.txt", "x|y").run(&[])
    };
    splitter("[*text.split('|'), f'{size} {overlap} {model}']").exits(0);
    assert_eq!(chunks(&project, "read"), json!(["x", "y", "7 2 cl100k_base"]));
    splitter("[text]").exits(0);
    assert_eq!(chunks(&project, "read"), json!(["x|y"]));
    splitter("1 / 0")
        .exits(1)
        .says("a.txt: `by_bar` raised ZeroDivisionError at tools/by_bar.py:2");
    splitter("text").exits(1).says("a.txt: `by_bar` returned no list of strings");

    let project = reader_project("split_method: twice").env("TOOLS_PATH", "cutters");
    project.write("cutters/twice.py", "def twice(text, *_):\n    return [text, text]\n");
    project.stage("a.txt", "x").run(&[]).exits(0);
    assert_eq!(chunks(&project, "read"), json!(["x", "x"]));
}
