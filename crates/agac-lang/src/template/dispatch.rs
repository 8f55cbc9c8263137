//! Finds the calls `dispatch_task('function, argument')` in a template. The engine replaces each
//! with what the user's function returns.
//!
//! A call is put between two random markers before rendering and found by them afterwards, so that
//! the same words in a record or in a model's answer are never mistaken for a call.

use std::ops::Range;
use std::sync::LazyLock;

use regex::{Captures, Regex};

static CALL_PATTERN: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r#"dispatch_task\(\s*(?:'(.+?)'|"(.+?)")\s*\)"#).expect("the pattern is valid")
});

/// The lower bound of the marker's random number, which keeps the marker long.
const MIN_MARKER_NUMBER: u128 = 1 << 120;
/// Text that cannot be guessed. It is all digits, which filters such as `upper` leave alone.
static MARKER: LazyLock<String> =
    LazyLock::new(|| format!("0{}0", fastrand::u128(MIN_MARKER_NUMBER..)));

/// A call as it is written in a template's source.
pub struct DispatchCall<'a> {
    pub span: Range<usize>,
    pub function: &'a str,
    /// The text after the function's name: empty, or each argument after a comma.
    pub arguments: &'a str,
}

/// A piece of a rendered template.
pub enum RenderedSegment<'a> {
    Text(&'a str),
    /// A call, with its rendered arguments. `index` is its position among the calls in the source.
    Call {
        index: usize,
        arguments: Vec<String>,
    },
}

fn parse_call<'a>(captures: &Captures<'a>) -> DispatchCall<'a> {
    // Group 1 is the text in single quotes, and group 2 the text in double quotes.
    let inside = captures.get(1).or(captures.get(2)).map_or("", |inside| inside.as_str());
    let (function, arguments) = inside.split_at(inside.find(',').unwrap_or(inside.len()));
    DispatchCall { span: captures.get_match().range(), function: function.trim(), arguments }
}

pub fn find_calls(source: &str) -> impl Iterator<Item = DispatchCall<'_>> {
    // Most sources have no call, so check cheaply before compiling the pattern.
    let matches = source.contains("dispatch_task(").then(|| CALL_PATTERN.captures_iter(source));
    matches.into_iter().flatten().map(|captures| parse_call(&captures))
}

/// Returns the call if `text` is one call and nothing else.
pub fn parse_whole_call(text: &str) -> Option<DispatchCall<'_>> {
    let text = text.trim();
    find_calls(text).next().filter(|call| call.span == (0..text.len()))
}

/// Returns the comma-separated arguments that follow the first comma in `text`.
pub fn split_arguments(text: &str) -> Vec<String> {
    text.split(',').skip(1).map(|argument| argument.trim().to_owned()).collect()
}

/// Replaces each call with `MARKER:index, arguments:MARKER`.
pub(super) fn insert_markers(source: &str) -> String {
    let marker = MARKER.as_str();
    let mut marked = String::new();
    let mut copied_to = 0;
    for (index, call) in find_calls(source).enumerate() {
        marked += &source[copied_to..call.span.start];
        marked += &format!("{marker}:{index}{}:{marker}", call.arguments);
        copied_to = call.span.end;
    }
    marked + &source[copied_to..]
}

/// Splits a rendered template into plain text and calls.
pub fn split_rendered(rendered: &str) -> impl Iterator<Item = RenderedSegment<'_>> {
    rendered.split(MARKER.as_str()).enumerate().map(|(position, text)| {
        let is_between_markers = position % 2 == 1;
        if is_between_markers && let Some(call) = parse_marked_call(text) {
            return call;
        }
        RenderedSegment::Text(text)
    })
}

/// Parses the `:index, arguments:` between two markers.
fn parse_marked_call(text: &str) -> Option<RenderedSegment<'_>> {
    let inside = text.strip_prefix(':')?.strip_suffix(':')?;
    let index = inside.split(',').next()?.parse().ok()?;
    Some(RenderedSegment::Call { index, arguments: split_arguments(inside) })
}
