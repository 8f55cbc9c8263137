//! The names and paths that an agent action and the assistant's settings may both use.

use std::path::{Component, Path};

use anyhow::{Result, ensure};

use agac_base::error::UserError;
use agac_base::text::truncate_chars;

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

/// Checks an item of `read_paths` or `write_paths`.
pub fn check_listed_path(path: &str) -> Result<()> {
    let is_plain = |part| matches!(part, Component::Normal(_) | Component::CurDir);
    ensure!(
        !path.trim().is_empty()
            && !path.starts_with('~')
            && !path.contains(['*', '?'])
            && Path::new(path).components().all(is_plain),
        UserError::invalid(format!(
            "`{}` is not a path inside the project",
            truncate_chars(path, 80)
        ))
        .with_hint(
            "name a file or a folder from the project's root, with no `..` and no \
                 wildcard"
        )
    );
    Ok(())
}

/// Whether this can name a model, node, session, soul or skill, and so a file.
pub fn is_valid_id(text: &str) -> bool {
    let fits = |byte: u8| byte.is_ascii_lowercase() || byte.is_ascii_digit() || byte == b'-';
    (1..=128).contains(&text.len()) && text.bytes().all(fits)
}
