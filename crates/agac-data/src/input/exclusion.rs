//! The patterns of `exclude_files`, which leave files and folders out of the input.

use glob::{MatchOptions, Pattern, PatternError};

/// An entry of `exclude_files`.
#[derive(Clone, Debug)]
pub struct FileExclusion {
    original_text: String,
    pattern: Pattern,
    /// Whether the pattern must match the whole relative path, rather than just its last component.
    is_anchored: bool,
}

impl FileExclusion {
    pub fn new(text: &str) -> Result<Self, PatternError> {
        let with_slashes = text.replace('\\', "/");
        let path = with_slashes.trim_end_matches('/');
        let pattern = Pattern::new(path.trim_start_matches("./").trim_start_matches('/'))?;
        Ok(Self { original_text: text.to_owned(), pattern, is_anchored: path.contains('/') })
    }

    /// Returns the entry as the user wrote it.
    pub(super) fn original_text(&self) -> &str {
        &self.original_text
    }

    /// Whether the entry names this path, which is relative to the input folder.
    pub(super) fn matches(&self, name: &str) -> bool {
        let options = MatchOptions {
            case_sensitive: false,
            require_literal_separator: true,
            ..MatchOptions::new()
        };
        let last_part = name.rsplit('/').next().unwrap_or(name);
        let text = if self.is_anchored { name } else { last_part };
        // A name such as `report [old].pdf` also matches literally, although its brackets are glob
        // syntax.
        text == self.pattern.as_str() || self.pattern.matches_with(text, options)
    }
}
