//! Compiles the patterns that `expect` rules match text against: Python's regular expressions, and
//! SQL's `LIKE`.

use fancy_regex::Regex;

#[derive(Clone, Debug)]
pub struct RulePattern {
    /// The pattern as the user wrote it, for messages.
    pub(super) original: String,
    regex: Regex,
}

impl RulePattern {
    /// Compiles a pattern that may match anywhere in the text, as with `re.search`.
    pub fn from_python_regex(written: &str) -> Result<Self, String> {
        Self::new(written, &translate_python_regex(written))
    }

    /// Compiles a pattern that must match the whole text, where `%` is any run of characters and
    /// `_` is one.
    pub fn from_sql_like(written: &str) -> Result<Self, String> {
        let pieces = written.chars().map(|c| match c {
            '%' => ".*".to_owned(),
            '_' => ".".to_owned(),
            _ => fancy_regex::escape(&c.to_string()).into_owned(),
        });
        Self::new(written, &format!(r"(?s)\A{}\z", pieces.collect::<String>()))
    }

    fn new(written: &str, source: &str) -> Result<Self, String> {
        let regex = Regex::new(source).map_err(|error| match error {
            // The position is left out, since it refers to the translated pattern.
            fancy_regex::Error::ParseError(_, kind) => kind.to_string(),
            other => other.to_string(),
        })?;
        Ok(Self { original: written.to_owned(), regex })
    }

    /// Returns the pattern as the regular expression that is run.
    pub fn source(&self) -> &str {
        self.regex.as_str()
    }

    pub(super) fn is_match(&self, text: &str) -> Result<bool, String> {
        let result = self.regex.is_match(text);
        result.map_err(|_| format!("the pattern `{}` backtracks too much on it", self.original))
    }
}

/// Rewrites the few constructs that Python's `re` reads differently from Rust's regex syntax.
fn translate_python_regex(python: &str) -> String {
    let multiline = python
        .split("(?")
        .skip(1)
        .any(|group| group.chars().take_while(|c| c.is_ascii_lowercase()).any(|flag| flag == 'm'));
    let mut out = String::new();
    let mut in_class = false;
    let mut chars = python.chars().peekable();
    while let Some(c) = chars.next() {
        match c {
            '\\' => match chars.next() {
                Some('Z') if !in_class => out.push_str(r"\z"),
                // These are plain characters in Python, but word boundaries in Rust.
                Some(literal @ ('<' | '>')) => out.push(literal),
                next => out.extend(['\\'].into_iter().chain(next)),
            },
            // Python has no nested classes and no set operations.
            '[' | '&' | '~' if in_class => out.extend(['\\', c]),
            '[' => {
                in_class = true;
                out.push(c);
                if chars.next_if_eq(&'^').is_some() {
                    out.push('^');
                }
                // A `]` that comes first in a class is a plain character.
                if chars.next_if_eq(&']').is_some() {
                    out.push_str(r"\]");
                }
            }
            ']' => {
                in_class = false;
                out.push(c);
            }
            // Python's `$` also matches before a final newline.
            '$' if !in_class && !multiline => out.push_str(r"(?:\n?\z)"),
            // Python reads `{,n}` as `{0,n}`.
            '{' if !in_class && chars.peek() == Some(&',') => out.push_str("{0"),
            _ => out.push(c),
        }
    }
    out
}
