//! The YAML between two `---` lines at the top of a Markdown file.

use std::sync::Arc;

use anyhow::{Context, Result, anyhow, ensure};
use serde_json::Value;

use super::yaml;
use agac_base::diagnostic::{Findings, SourceFile};
use agac_base::error::UserError;

/// Gives a map, and the text after it. `path` names the file in errors.
pub fn parse_front_matter<'a>(path: &str, text: &'a str) -> Result<(Value, &'a str)> {
    let mut lines = text.split_inclusive('\n').scan(0, |end, line| {
        *end += line.len();
        Some((line.trim(), *end - line.len(), *end))
    });
    let opens = lines.find(|it| !it.0.is_empty()).is_some_and(|it| it.0 == "---");
    let (_, start, end) = lines.find(|it| opens && it.0 == "---").with_context(|| {
        UserError::invalid(format!("{path} has no front matter"))
            .with_hint("start it with three lines: `---`, `name: ...`, `---`")
    })?;
    let file = Arc::new(SourceFile { path: path.into(), text: text[..start].into() });
    let head = yaml::parse_file(&file, &mut Findings::default()).map_err(|finding| {
        let mut findings = Findings::default();
        findings.push(finding);
        anyhow!("{}", findings.render(false).trim().trim_start_matches("error: "))
    });
    let head = head?.to_json();
    ensure!(
        head.is_object(),
        UserError::invalid(format!("the front matter of {path} is not a map"))
            .with_hint("write `name: ...`")
    );
    Ok((head, &text[end..]))
}
