//! Searches the source text of a guard's Python function for signs of what it reads. Such a
//! function is given the whole record, so its text is the only evidence before the run.

use std::collections::HashSet;

use regex::Regex;

use crate::plan::PythonFunction;

/// The source of a function, followed by that of the top-level functions, classes and variables in
/// the same file that it uses.
pub(super) struct FunctionText(String);

impl FunctionText {
    pub(super) fn load(function: &PythonFunction) -> Self {
        // An unreadable file is treated as empty, so the function appears to read nothing.
        let source = agac_base::text::read_text_file(&function.file).unwrap_or_default();
        let statements = top_level_statements(&source);
        let mut text = String::new();
        let mut seen = HashSet::from([function.name.as_str()]);
        let mut pending = vec![function.name.as_str()];
        while let Some(name) = pending.pop() {
            for statement in
                statements.iter().filter(|statement| defined_name(statement) == Some(name))
            {
                text.push_str(statement);
                for word in identifiers(statement) {
                    if seen.insert(word) {
                        pending.push(word);
                    }
                }
            }
        }
        Self(text)
    }

    pub(super) fn has_string_literal(&self, name: &str) -> bool {
        self.0.contains(&format!("\"{name}\"")) || self.0.contains(&format!("'{name}'"))
    }

    /// Whether the text has `x["key"]` or `x.get("key")`.
    pub(super) fn has_key_lookup(&self, key: &str) -> bool {
        let lookup = format!(r#"([\w\])]\[|\.get\()\s*["']{}["']"#, regex::escape(key));
        Regex::new(&lookup).is_ok_and(|lookup| lookup.is_match(&self.0))
    }
}

/// Splits a Python file into its top-level statements, without the lines that are comments.
fn top_level_statements(source: &str) -> Vec<String> {
    let mut statements: Vec<String> = Vec::new();
    for line in source.split_inclusive('\n').filter(|line| !line.trim_start().starts_with('#')) {
        let is_start = line.starts_with(|c: char| c.is_alphabetic() || c == '_' || c == '@');
        match statements.last_mut() {
            Some(last) if !is_start => last.push_str(line),
            _ => statements.push(line.to_owned()),
        }
    }
    statements
}

/// Returns the name that a top-level statement defines or assigns to.
fn defined_name(statement: &str) -> Option<&str> {
    let name = identifiers(statement).find(|word| !["async", "def", "class"].contains(word))?;
    let is_keyword = ["if", "for", "try", "with", "import", "from"].contains(&name);
    if is_keyword { None } else { Some(name) }
}

fn identifiers(text: &str) -> impl Iterator<Item = &str> {
    text.split(|c: char| !c.is_alphanumeric() && c != '_').filter(|word| !word.is_empty())
}
