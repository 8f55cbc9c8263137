//! Reads what one page of an API says about further pages and about errors. It looks at the headers
//! and at the envelope, which is the JSON object around the page's rows.
//!
//! APIs share no standard for this, so their usual field names are listed here, in lower case and
//! with letters only.

use std::sync::LazyLock;

use regex::Regex;
use reqwest::header::LINK;
use reqwest::{Response, Url};
use serde_json::Value;

use crate::input::json::JsonOutline;

/// Fields that name the next page.
const NEXT_PAGE_FIELDS: [&str; 14] = [
    "aftercursor",
    "afterurl",
    "continuationtoken",
    "next",
    "nextcursor",
    "nextlink",
    "nextoffset",
    "nextpage",
    "nextpagetoken",
    "nextpageuri",
    "nextpageurl",
    "nextrecordsurl",
    "nexttoken",
    "nexturl",
];
/// Flags that are true while more pages follow.
const HAS_MORE_FLAGS: [&str; 4] = ["hasmore", "hasnext", "hasnextpage", "more"];
/// Flags that are true on the last page.
const LAST_PAGE_FLAGS: [&str; 4] = ["endofstream", "islast", "islastpage", "last"];
/// Fields that count the rows of all pages.
const TOTAL_FIELDS: [&str; 6] =
    ["total", "totalcount", "totalelements", "totalitems", "totalresults", "totalsize"];
/// Fields in which a server reports an error, although its status is 200.
const ERROR_FIELDS: [&str; 2] = ["error", "errors"];
/// How many levels of objects are searched for these fields.
const MAX_SEARCH_DEPTH: usize = 4;

/// Matches one link of a `Link` header, by RFC 8288.
static LINK_VALUE: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r#"<(?<target>[^>]*)>(?<parameters>(?:"[^"]*"|[^<"])*)"#)
        .expect("the pattern is valid")
});
static LINK_RELATIONS: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r#"(?i);\s*rel\s*=\s*("[^"]*"|[^;,\s]+)"#).expect("the pattern is valid")
});

/// The final URL and the paging headers of a page's response.
pub(super) struct ApiPageHead {
    /// The address that answered, after any redirects.
    pub(super) url: Url,
    next_link: Option<String>,
    has_next_page_header: bool,
}

impl ApiPageHead {
    pub(super) fn from_response(response: &Response) -> Self {
        let headers = response.headers();
        let mut links = headers.get_all(LINK).iter();
        Self {
            url: response.url().clone(),
            next_link: links
                .find_map(|link| parse_next_link(&String::from_utf8_lossy(link.as_bytes()))),
            has_next_page_header: headers.get("x-next-page").is_some_and(|page| !page.is_empty()),
        }
    }
}

pub(super) struct ApiPage {
    pub(super) head: ApiPageHead,
    /// What the page's JSON contains besides its rows.
    pub(super) outline: JsonOutline,
    /// The page's number, counted from 1.
    pub(super) number: u64,
    pub(super) row_count: u64,
}

impl ApiPage {
    /// Returns the target of the `next` link in the header, or in a list of links in the body.
    pub(super) fn next_link(&self) -> Option<&str> {
        let in_body = || {
            let envelope = &self.outline.envelope;
            let links = envelope.get("link").or(envelope.get("links"))?.as_array()?;
            let is_next = |link: &&Value| link["relation"] == "next" || link["rel"] == "next";
            let next = links.iter().find(is_next)?;
            next["url"].as_str().or(next["href"].as_str())
        };
        self.head.next_link.as_deref().or_else(in_body)
    }

    /// Returns what a flag such as `has_more` says, at the top of the page or beside the field at
    /// `path`. If several flags disagree, the result is `true`.
    pub(super) fn has_more(&self, path: &str) -> Option<bool> {
        let is_near = |flag_path: &str| {
            !flag_path.contains('.') || parent_path(flag_path) == parent_path(path)
        };
        let fields = self.fields();
        let nearby_fields = fields.iter().filter(|(flag_path, _)| is_near(flag_path));
        nearby_fields.filter_map(|(flag_path, value)| has_more_from_flag(flag_path, value)).max()
    }

    /// Returns the name of a header or a field which shows that more pages follow.
    pub(super) fn more_pages_indicator(&self) -> Option<String> {
        if self.head.has_next_page_header {
            return Some("X-Next-Page".to_owned());
        }
        let fields = self.fields();
        let is_lone_row =
            self.outline.is_single_row && !fields.iter().any(|(_, value)| value.is_array());
        if is_lone_row {
            return None;
        }
        let indicates_more = |(path, value): &&(String, &Value)| {
            let names_page =
                is_next_page_field(path, value) || self.total_exceeds_first_page(path, value);
            has_more_from_flag(path, value) == Some(true)
                || names_page && self.has_more(path) != Some(false)
        };
        fields.iter().find(indicates_more).map(|(path, _)| path.clone())
    }

    /// Whether this is the first page, and the field at `path` gives a total of more rows than it
    /// has, or of several pages. Later pages are not tested, since the total may change during the
    /// download.
    fn total_exceeds_first_page(&self, path: &str, value: &Value) -> bool {
        let is_first_list = self.number == 1 && !self.outline.is_single_row;
        let has_more_rows = is_named(path, &TOTAL_FIELDS) && value.as_u64() > Some(self.row_count);
        let has_more_pages = is_named(path, &["totalpages"]) && value.as_u64() > Some(1);
        is_first_list && (has_more_rows || has_more_pages)
    }

    /// Returns the top-level field in which the page reports an error, and its value.
    pub(super) fn error_field(&self) -> Option<(&String, &Value)> {
        let fields = self.outline.envelope.as_object()?;
        let has_no_rows = self.outline.missing_rows_error.is_some();
        let is_error = |(name, value): &(&String, &Value)| {
            let is_filled = match value {
                Value::String(text) => !text.is_empty(),
                Value::Array(items) => !items.is_empty(),
                Value::Object(fields) => !fields.is_empty(),
                other => **other == true,
            };
            let is_message = has_no_rows && is_named(name, &["message", "detail"]);
            is_filled && (is_message || is_named(name, &ERROR_FIELDS))
        };
        let is_failure_flag = |(name, value): &(&String, &Value)| {
            is_named(name, &["ok", "success"]) && **value == false
        };
        fields.iter().find(is_error).or_else(|| fields.iter().find(is_failure_flag))
    }

    /// Returns the fields of the envelope and of the objects inside it, with their dotted paths.
    pub(super) fn fields(&self) -> Vec<(String, &Value)> {
        flatten_fields(&self.outline.envelope, MAX_SEARCH_DEPTH)
    }
}

fn parse_next_link(header: &str) -> Option<String> {
    LINK_VALUE.captures_iter(header).find_map(|link| {
        let relations = LINK_RELATIONS.captures(&link["parameters"])?;
        let mut names = relations[1].trim_matches('"').split_whitespace();
        let is_next = names.any(|name| name.eq_ignore_ascii_case("next"));
        is_next.then(|| link["target"].trim().to_owned())
    })
}

fn flatten_fields(value: &Value, depth: usize) -> Vec<(String, &Value)> {
    let mut found = Vec::new();
    for (key, value) in value.as_object().into_iter().flatten() {
        found.push((key.clone(), value));
        if depth > 1 {
            let inner = flatten_fields(value, depth - 1).into_iter();
            found.extend(inner.map(|(path, value)| (format!("{key}.{path}"), value)));
        }
    }
    found
}

/// Whether more pages follow, or `None` if the field is not a known paging flag.
fn has_more_from_flag(path: &str, value: &Value) -> Option<bool> {
    let flag = value.as_bool()?;
    if is_named(path, &HAS_MORE_FLAGS) {
        Some(flag)
    } else {
        is_named(path, &LAST_PAGE_FLAGS).then_some(!flag)
    }
}

fn is_next_page_field(path: &str, value: &Value) -> bool {
    match value {
        // An `offset` that contains a letter is a cursor token, not a row count.
        Value::String(text) if path == "offset" => text.contains(char::is_alphabetic),
        Value::String(text) => !text.is_empty() && is_named(path, &NEXT_PAGE_FIELDS),
        Value::Number(number) => number.as_u64() > Some(0) && is_named(path, &NEXT_PAGE_FIELDS),
        Value::Object(object) => !object.is_empty() && is_named(path, &NEXT_PAGE_FIELDS),
        Value::Null | Value::Bool(_) | Value::Array(_) => false,
    }
}

fn parent_path(path: &str) -> Option<&str> {
    path.rsplit_once('.').map(|(parent, _)| parent)
}

/// Whether the last part of `path` is one of `names`, in any case and with any punctuation.
fn is_named(path: &str, names: &[&str]) -> bool {
    names.contains(&normalized_field_name(path).as_str())
}

/// Returns the last part of a path, in lower case and with letters only.
pub(super) fn normalized_field_name(path: &str) -> String {
    let last = path.rsplit('.').next().unwrap_or(path);
    last.to_ascii_lowercase().chars().filter(char::is_ascii_alphabetic).collect()
}
