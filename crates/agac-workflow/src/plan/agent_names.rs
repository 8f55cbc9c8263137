//! Checks the tool names, ids and paths that both an agent action and the assistant's settings use.

use std::path::{Component, Path};

use agac_base::error::UserError;
use agac_base::text::truncate_chars;
use anyhow::{Result, ensure};

const MAX_ID_BYTES: usize = 128;
/// The most characters of a bad path that a message repeats.
const MAX_QUOTED_PATH_CHARS: usize = 80;

/// The names of the built-in tools.
pub const TOOL_NAMES: [&str; 14] = [
    "bash",
    "read",
    "patch",
    "think",
    "navigate",
    "ask_user",
    "read_schema",
    "workflow",
    "delegate",
    "search_skills",
    "use_skill",
    "list_remote_nodes",
    "remote_agent",
    "results",
];

/// Checks that an item of `read_paths` or `write_paths` is a plain path inside the project.
pub fn check_listed_path(path: &str) -> Result<()> {
    let is_plain = |part| matches!(part, Component::Normal(_) | Component::CurDir);
    ensure!(
        !path.trim().is_empty()
            && !path.starts_with('~')
            && !path.contains(['*', '?'])
            && Path::new(path).components().all(is_plain),
        UserError::invalid(format!(
            "`{}` is not a path inside the project",
            truncate_chars(path, MAX_QUOTED_PATH_CHARS)
        ))
        .with_hint("name a file or a folder from the project's root, with no `..` and no wildcard")
    );
    Ok(())
}

/// Whether `text` can name a model, node, session, soul or skill, and so a file.
pub fn is_valid_id(text: &str) -> bool {
    let is_allowed = |byte: u8| byte.is_ascii_lowercase() || byte.is_ascii_digit() || byte == b'-';
    (1..=MAX_ID_BYTES).contains(&text.len()) && text.bytes().all(is_allowed)
}
