//! Parses JSON leniently: it accepts the unambiguous non-standard syntax that Python and people
//! write.

use std::borrow::Cow;
use std::sync::LazyLock;

use regex::{Captures, Regex};
use serde::de::DeserializeOwned;

/// Matches a string, a comment or a number that JSON does not allow. Strings are matched whole, so
/// that the words inside them are left alone.
static TOKEN: LazyLock<Regex> = LazyLock::new(|| {
    let pattern = r#"(?sx)
        (?<string> "(?:[^"\\]|\\.)*"? )
        | (?<comment> //[^\n]* | /\*.*?(?:\*/|\z) | ```\w* )
        | NaN | -?Infinity"#;
    Regex::new(pattern).expect("the pattern is valid")
});

/// Matches a string, or a comma with nothing after it in its list or object.
static TRAILING_COMMA: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r#"(?s)(?<string>"(?:[^"\\]|\\.)*"?)|,(?<end>\s*[\]}])"#)
        .expect("the pattern is valid")
});

/// Matches a surrogate pair, half of one, or any other escape.
static ESCAPE: LazyLock<Regex> = LazyLock::new(|| {
    let pattern =
        r"(?is)\\ud[89ab][0-9a-f]{2}\\ud[c-f][0-9a-f]{2}|(?<half>\\ud[89a-f][0-9a-f]{2})|\\.";
    Regex::new(pattern).expect("the pattern is valid")
});

/// Parses JSON, with `NaN` as null, `Infinity` as text, and half a surrogate pair as U+FFFD.
/// Comments, a code fence and a comma after the last item are ignored.
pub fn parse<T: DeserializeOwned>(text: &str) -> serde_json::Result<T> {
    match serde_json::from_str(text) {
        Err(error) if !error.is_eof() => serde_json::from_str(&to_standard_json(text)),
        result => result,
    }
}

/// Rewrites the text as standard JSON. Every line keeps its number.
fn to_standard_json(text: &str) -> String {
    let text = TOKEN.replace_all(text, |token: &Captures| match &token[0] {
        string if token.name("string").is_some() => replace_lone_surrogates(string).into_owned(),
        comment if token.name("comment").is_some() => comment.replace(|c| c != '\n', " "),
        "NaN" => "null".to_owned(),
        infinity => format!("\"{infinity}\""),
    });
    TRAILING_COMMA.replace_all(&text, "${string}${end}").into_owned()
}

fn replace_lone_surrogates(string: &str) -> Cow<'_, str> {
    ESCAPE.replace_all(string, |escape: &Captures| match escape.name("half") {
        Some(_) => r"\ufffd".to_owned(),
        None => escape[0].to_owned(),
    })
}
