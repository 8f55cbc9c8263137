//! Parses front matter: the YAML between two `---` lines at the top of a Markdown file.

use std::ops::Range;
use std::sync::Arc;

use agac_base::diagnostic::{Findings, SourceFile};
use agac_base::error::UserError;
use anyhow::{Context, Result, anyhow, ensure};
use serde_json::Value;

use super::yaml;

/// Returns the front matter as a map, and the text after it. `path` names the file in errors.
pub fn parse_front_matter<'a>(path: &str, text: &'a str) -> Result<(Value, &'a str)> {
    let Range { start, end } = find_closing_delimiter(text).with_context(|| {
        UserError::invalid(format!("{path} has no front matter"))
            .with_hint("start it with three lines: `---`, `name: ...`, `---`")
    })?;
    let file = Arc::new(SourceFile { path: path.into(), text: text[..start].into() });
    let front_matter = yaml::parse_file(&file, &mut Findings::default()).map_err(|finding| {
        let mut findings = Findings::default();
        findings.push(finding);
        anyhow!("{}", findings.render(false).trim().trim_start_matches("error: "))
    });
    let front_matter = front_matter?.to_json();
    ensure!(
        front_matter.is_object(),
        UserError::invalid(format!("the front matter of {path} is not a map"))
            .with_hint("write `name: ...`")
    );
    Ok((front_matter, &text[end..]))
}

/// Returns the range of the `---` line that ends the front matter, or `None` if `text` has no front
/// matter.
fn find_closing_delimiter(text: &str) -> Option<Range<usize>> {
    let mut is_open = false;
    let mut start = 0;
    for line in text.split_inclusive('\n') {
        let end = start + line.len();
        match line.trim() {
            "---" if is_open => return Some(start..end),
            "---" => is_open = true,
            "" => {}
            _ if !is_open => return None,
            _ => {}
        }
        start = end;
    }
    None
}
