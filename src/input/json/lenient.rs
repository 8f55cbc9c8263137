//! What Python's `json.dumps` writes beyond the standard.

use std::borrow::Cow;
use std::sync::LazyLock;

use regex::{Captures, Regex};
use serde::de::DeserializeOwned;

/// Strings are matched whole, so that the words inside them are left alone.
static TOKEN: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r#"(?s)"(?:[^"\\]|\\.)*"?|NaN|-?Infinity"#).expect("the pattern is valid")
});

/// A surrogate pair, half of one, or any other escape.
static ESCAPE: LazyLock<Regex> = LazyLock::new(|| {
    let pattern =
        r"(?is)\\ud[89ab][0-9a-f]{2}\\ud[c-f][0-9a-f]{2}|(?<half>\\ud[89a-f][0-9a-f]{2})|\\.";
    Regex::new(pattern).expect("the pattern is valid")
});

/// Parses JSON, with `NaN` as null, `Infinity` as text, and half a surrogate pair as U+FFFD.
pub(crate) fn parse<T: DeserializeOwned>(text: &str) -> serde_json::Result<T> {
    match serde_json::from_str(text) {
        Err(error) if !error.is_eof() => serde_json::from_str(&standard(text)),
        result => result,
    }
}

/// The same text as standard JSON. Every line keeps its number.
fn standard(text: &str) -> Cow<'_, str> {
    TOKEN.replace_all(text, |token: &Captures| match &token[0] {
        "NaN" => "null".to_owned(),
        infinity @ ("Infinity" | "-Infinity") => format!("\"{infinity}\""),
        string => without_half_pairs(string).into_owned(),
    })
}

fn without_half_pairs(string: &str) -> Cow<'_, str> {
    ESCAPE.replace_all(string, |escape: &Captures| match escape.name("half") {
        Some(_) => r"\ufffd".to_owned(),
        None => escape[0].to_owned(),
    })
}
