//! Tests the text that agac extracts from PDF, Word, HTML and plain files, and the chunks that it
//! splits that text into.

mod chunks;
mod html;
mod pdf;
mod plain_text;
mod word;

use crate::support::{Output, Project};

/// Chunk settings with which a whole document is one chunk.
const ONE_CHUNK: &str = "split_method: chars, chunk_size: 1000000";

/// Returns a project whose action `read` takes the chunks of one file. `defaults` is the inside of
/// a YAML map.
fn project(defaults: &str, name: &str, bytes: impl AsRef<[u8]>) -> Project {
    let action = "prompt: go, schema: {ok: boolean}, context_scope: {observe: [source.*]}";
    let project = Project::new(&format!(
        "defaults: {{model_vendor: agac-provider, {defaults}}}\nactions: [{{name: read, {action}}}]"
    ));
    project.stage(name, bytes);
    project
}

/// Runs the project, and returns the text of each chunk.
#[track_caller]
fn chunks_of(project: &Project) -> Vec<String> {
    project.run(&[]).exits(0);
    serde_json::from_value(project.column("read", "/content/source/content")).unwrap()
}

/// Returns all the text that agac extracts from this file.
#[track_caller]
fn text_of(name: &str, bytes: impl AsRef<[u8]>) -> String {
    chunks_of(&project(ONE_CHUNK, name, bytes)).concat()
}

/// Runs a project whose only file cannot be read.
#[track_caller]
fn run_expecting_error(project: &Project) -> Output {
    let output = project.run(&[]).says("hint: ");
    assert!(matches!(output.code, 1 | 3) && !output.stderr.contains("panicked"), "{output:?}");
    output
}
