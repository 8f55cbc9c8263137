//! Parses `.env` as python-dotenv does: values may contain spaces, and only `${NAME}` is expanded.

use std::sync::{Arc, LazyLock};

use agac_base::diagnostic::{Code, Findings, SourceFile, Span};
use indexmap::IndexMap;
use regex::{Captures, Regex};

/// The maximum total size of the text that `${NAME}` references insert into one file's values.
const MAX_EXPANDED_BYTES: usize = 1 << 20;

/// Captures the name (1), then a double-quoted (2), single-quoted (3) or unquoted (4) value.
static ASSIGNMENT_PATTERN: LazyLock<Regex> = LazyLock::new(|| {
    let name = r"(?:export[ \t]+)?([^=#\s\x00]+)[ \t]*=[ \t]*";
    let value = r#"(?:"((?:\\.|[^"\\])*)"[ \t]*(?:#.*)?|'([^']*)'[ \t]*(?:#.*)?|([^"'\s].*)?)"#;
    Regex::new(&format!(r"\A{name}{value}(?:\n|\z)")).expect("the pattern is valid")
});
/// Matches `${NAME}` or `${NAME:-default}`, and captures the name (1) and the default (2).
static VARIABLE_PATTERN: LazyLock<Regex> =
    LazyLock::new(|| Regex::new(r"\$\{([^}:=]+)(?::-([^}]*))?\}").expect("the pattern is valid"));

/// Returns the variables that the file sets. Findings quote none of its text, which may be secret.
pub(super) fn parse(file: &Arc<SourceFile>, findings: &mut Findings) -> IndexMap<String, String> {
    let mut variables = IndexMap::<String, String>::new();
    let mut rest = file.text.trim_start();
    let mut bytes_left = MAX_EXPANDED_BYTES;
    while !rest.is_empty() {
        let offset = file.text.len() - rest.len();
        let mut length = rest.find('\n').unwrap_or(rest.len());
        if let Some(found) =
            ASSIGNMENT_PATTERN.captures(rest).filter(|found| !found[0].contains('\0'))
        {
            length = found[0].len();
            let Some(value) = expand_variables(&unquote_value(&found), &variables, &mut bytes_left)
            else {
                let message = format!(
                    "`${{NAME}}` expands to more than {} MB in all",
                    MAX_EXPANDED_BYTES >> 20
                );
                let finding = Code::Limit
                    .error_at(&Span::new(file, offset..offset), message)
                    .with_hint_text("look for variables that repeat one another");
                findings.push(finding.without_excerpt());
                // All the values are discarded, since they are too large to pass to a child
                // process.
                return IndexMap::new();
            };
            variables.insert(found[1].to_owned(), value);
        } else if !rest.starts_with('#') {
            let finding = Code::Syntax
                .error_at(
                    &Span::new(file, offset..offset),
                    "this line is passed over, as it sets no variable",
                )
                .with_hint_text("write NAME=value, and close any quotes");
            findings.push(finding.into_warning().without_excerpt());
        }
        rest = rest[length..].trim_start();
    }
    variables
}

/// Replaces each `${NAME}` with its value, and subtracts the value's length from `bytes_left`.
/// Returns `None` if `bytes_left` runs out.
fn expand_variables(
    value: &str,
    variables: &IndexMap<String, String>,
    bytes_left: &mut usize,
) -> Option<String> {
    let mut expanded = String::new();
    let mut copied = 0;
    for found in VARIABLE_PATTERN.captures_iter(value) {
        let inherited = std::env::var(&found[1]).ok();
        let known = inherited.as_ref().or(variables.get(&found[1])).map(String::as_str);
        let text = known.or(found.get(2).map(|default| default.as_str())).unwrap_or_default();
        *bytes_left = bytes_left.checked_sub(text.len())?;
        expanded += &value[copied..found.get_match().start()];
        expanded += text;
        copied = found.get_match().end();
    }
    Some(expanded + &value[copied..])
}

/// Returns the value that [`ASSIGNMENT_PATTERN`] has captured, without its quotes or its comment.
fn unquote_value(found: &Captures) -> String {
    if let Some(quoted) = found.get(2) {
        let unescape =
            |part: &str| part.replace("\\n", "\n").replace("\\t", "\t").replace("\\\"", "\"");
        return quoted.as_str().split("\\\\").map(unescape).collect::<Vec<_>>().join("\\");
    }
    if let Some(quoted) = found.get(3) {
        return quoted.as_str().to_owned();
    }
    let bare = found.get(4).map_or("", |bare| bare.as_str());
    let end = [" #", "\t#"].iter().filter_map(|comment| bare.find(comment)).min();
    bare[..end.unwrap_or(bare.len())].trim_end().to_owned()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn values_are_read_as_people_write_them() {
        let text = "# note\nA=old\nexport A = two words # note\nB=pa$s#1\nC=\"x\\ny\"\n\
                    D='${B}-${AGAC_UNSET:-z}'\nE=\nF=\"secret\n";
        let file = Arc::new(SourceFile { path: ".env".into(), text: text.into() });
        let mut findings = Findings::default();
        let values: Vec<_> = parse(&file, &mut findings).into_values().collect();
        assert_eq!(values, ["two words", "pa$s#1", "x\ny", "pa$s#1-z", ""]);
        let report = findings.render(false);
        assert!(report.contains(".env:8:1") && !report.contains("secret"), "{report}");
    }
}
