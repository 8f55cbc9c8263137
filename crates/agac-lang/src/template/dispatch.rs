//! `dispatch_task('function, argument')` in a template.
//!
//! A call is marked before rendering and found by its mark afterwards, so that the same words in a
//! record or in a model's answer stay words.

use std::ops::Range;
use std::sync::LazyLock;

use regex::{Captures, Regex};

static CALL_PATTERN: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r#"dispatch_task\(\s*(?:'(.+?)'|"(.+?)")\s*\)"#).expect("the pattern is valid")
});

/// Cannot be guessed. It is all digits, which filters such as `upper` leave alone.
static MARKER: LazyLock<String> = LazyLock::new(|| format!("0{}0", fastrand::u128(1 << 120..)));

pub struct DispatchCall<'a> {
    pub span: Range<usize>,
    pub function: &'a str,
    /// Empty, or each argument after a comma.
    pub arguments: &'a str,
}

pub enum RenderedSegment<'a> {
    Text(&'a str),
    /// `index` counts the calls in the template's source.
    Call {
        index: usize,
        arguments: Vec<String>,
    },
}

fn parse_call<'a>(found: &Captures<'a>) -> DispatchCall<'a> {
    let inside = found.get(1).or(found.get(2)).map_or("", |inside| inside.as_str());
    let (function, arguments) = inside.split_at(inside.find(',').unwrap_or(inside.len()));
    DispatchCall { span: found.get_match().range(), function: function.trim(), arguments }
}

pub fn find_calls(source: &str) -> impl Iterator<Item = DispatchCall<'_>> {
    // Most sources have none, and then the pattern is never compiled.
    let found = source.contains("dispatch_task(").then(|| CALL_PATTERN.captures_iter(source));
    found.into_iter().flatten().map(|found| parse_call(&found))
}

/// The call that is all of `text`.
pub fn parse_whole_call(text: &str) -> Option<DispatchCall<'_>> {
    find_calls(text.trim()).next().filter(|call| call.span == (0..text.trim().len()))
}

pub fn split_arguments(text: &str) -> Vec<String> {
    text.split(',').skip(1).map(|argument| argument.trim().to_owned()).collect()
}

pub(super) fn insert_markers(source: &str) -> String {
    let (mut marked, mut end) = (String::new(), 0);
    for (index, call) in find_calls(source).enumerate() {
        let (before, mark) = (&source[end..call.span.start], &*MARKER);
        marked += &format!("{before}{mark}:{index}{}:{mark}", call.arguments);
        end = call.span.end;
    }
    marked + &source[end..]
}

/// Takes apart what a marked template rendered.
pub fn split_rendered(rendered: &str) -> impl Iterator<Item = RenderedSegment<'_>> {
    rendered.split(MARKER.as_str()).enumerate().map(|(position, text)| {
        let inside = text.strip_prefix(':').and_then(|text| text.strip_suffix(':'));
        let call = inside.filter(|_| position % 2 == 1).and_then(|inside| {
            let index = inside.split(',').next()?.parse().ok()?;
            Some(RenderedSegment::Call { index, arguments: split_arguments(inside) })
        });
        call.unwrap_or(RenderedSegment::Text(text))
    })
}
