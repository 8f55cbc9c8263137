//! The text of PDF, Word and HTML files, and the chunks that it is cut into.

mod chunks;
mod html;
mod pdf;
mod plain;
mod word;

use crate::support::{Output, Project};

/// Settings with which a document is one chunk.
const WHOLE: &str = "split_method: chars, chunk_size: 1000000";

/// A project whose action `read` takes the chunks of one file. `defaults` is the inside of a map.
fn project(defaults: &str, name: &str, bytes: impl AsRef<[u8]>) -> Project {
    let action = "prompt: go, schema: {ok: boolean}, context_scope: {observe: [source.*]}";
    let project = Project::new(&format!(
        "defaults: {{model_vendor: agac-provider, {defaults}}}\nactions: [{{name: read, {action}}}]"
    ));
    project.stage(name, bytes);
    project
}

#[track_caller]
fn chunks_of(project: &Project) -> Vec<String> {
    project.run(&[]).exits(0);
    serde_json::from_value(project.column("read", "/content/source/content")).unwrap()
}

#[track_caller]
fn text_of(name: &str, bytes: impl AsRef<[u8]>) -> String {
    chunks_of(&project(WHOLE, name, bytes)).concat()
}

/// Runs a project whose only file cannot be read.
#[track_caller]
fn refusal(project: &Project) -> Output {
    let output = project.run(&[]).says("hint: ");
    assert!(matches!(output.code, 1 | 3) && !output.stderr.contains("panicked"), "{output:?}");
    output
}
