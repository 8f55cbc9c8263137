//! Finds the page that follows a page of an API.

use std::sync::LazyLock;

use regex::Regex;
use reqwest::header::LINK;
use reqwest::{Response, Url};
use serde_json::Value;

use super::request::Request;
use crate::field_path::dig_written;
use crate::input::Fault;

/// Fields by which APIs commonly name their next page, in lower case and with letters only.
const NEXT_FIELDS: [&str; 11] = [
    "next",
    "nextcursor",
    "nextlink",
    "nextpage",
    "nextpagetoken",
    "nextpageurl",
    "nextrecordsurl",
    "nexttoken",
    "nexturl",
    "nextoffset",
    "continuationtoken",
];
/// Fields by which they say whether there is one, spelt in the same way.
const MORE_FIELDS: [&str; 3] = ["hasmore", "hasnext", "hasnextpage"];
/// How many levels of objects are searched for those fields.
const SEARCHED_LEVELS: usize = 4;

/// One link of a `Link` header, by RFC 8288.
static LINK_VALUE: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r#"<(?<target>[^>]*)>(?<parameters>(?:"[^"]*"|[^<"])*)"#)
        .expect("the pattern is valid")
});
static RELATIONS: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r#"(?i);\s*rel\s*=\s*("[^"]*"|[^;,\s]+)"#).expect("the pattern is valid")
});

/// The field of a page that names the next page.
#[derive(Clone, Debug)]
pub(crate) struct Cursor {
    /// Its dotted path.
    pub(crate) field: String,
    /// The query parameter that its value is sent as. Without one, the value is an address.
    pub(crate) parameter: Option<String>,
}

pub(super) struct Page {
    /// The address that answered, after any redirects.
    url: Url,
    /// The target of the `Link` header's `next`.
    link: Option<String>,
    /// The page without its rows, except for the last.
    pub(super) envelope: Value,
}

impl Page {
    pub(super) fn of(response: &Response) -> Self {
        let mut headers = response.headers().get_all(LINK).iter();
        let link =
            headers.find_map(|header| next_link(&String::from_utf8_lossy(header.as_bytes())));
        Self { url: response.url().clone(), link, envelope: Value::Null }
    }

    /// `None` after the last page. It fails if there are pages that it cannot reach.
    pub(super) fn next(
        &self,
        cursor: Option<&Cursor>,
        request: &Request,
    ) -> Result<Option<Url>, Fault> {
        let fields = fields(&self.envelope, SEARCHED_LEVELS);
        let says_last = |(path, value): &(String, &Value)| {
            is_named(path, &MORE_FIELDS) && value.as_bool() == Some(false)
        };
        if let Some(cursor) = cursor
            && !fields.iter().any(says_last)
            && let Some(value) = cursor.value(&self.envelope)?
        {
            return self.follow(cursor, &value, request).map(Some);
        }
        if let Some(link) = &self.link {
            return request.follow(&self.url, link).map(Some);
        }
        let has_list = fields.iter().any(|(_, value)| value.is_array());
        let has_ended = fields.iter().any(says_last)
            || cursor.is_some_and(|cursor| cursor.find(&self.envelope).is_some());
        let sign = fields.iter().find(|(path, value)| promises_more(path, value));
        match sign.filter(|_| has_list && !has_ended) {
            Some((path, _)) => Err(Fault::new(
                None,
                format!("`{path}` says that there are further pages"),
                "name the field that leads to the next page as `cursor` in \
                 `defaults.data_source`, or set `max_pages: 1`",
            )),
            None => Ok(None),
        }
    }

    fn follow(&self, cursor: &Cursor, value: &str, request: &Request) -> Result<Url, Fault> {
        if let Some(parameter) = &cursor.parameter {
            return Ok(request.with_parameter(parameter, value));
        }
        if ["http://", "https://", "/", "?"].iter().any(|start| value.starts_with(start)) {
            return request.follow(&self.url, value);
        }
        Err(Fault::new(
            None,
            format!("`{}` holds no web address", cursor.field),
            "name the query parameter that takes it as `cursor_parameter` in `defaults.data_source`",
        ))
    }
}

impl Cursor {
    /// Returns a warning if the first page lacks the field, which is right if it is the only page.
    /// It fails if the page has a value in a field of nearly that name.
    pub(super) fn check(&self, envelope: &Value) -> Result<Option<String>, Fault> {
        if self.find(envelope).is_some() {
            return Ok(None);
        }
        let cause = format!("the first page has no field `{}`, the `cursor`", self.field);
        let fields = fields(envelope, SEARCHED_LEVELS);
        let filled =
            fields.iter().filter(|(_, value)| value.as_str().is_some_and(|text| !text.is_empty()));
        let mut paths = filled.map(|(path, _)| path.as_str());
        let wanted = letters_of_last_step(&self.field);
        let is_meant =
            |path: &&str| strsim::osa_distance(&letters_of_last_step(path), &wanted) <= 1;
        match paths.find(is_meant) {
            Some(path) => Err(Fault::new(None, cause, format!("did you mean `{path}`?"))),
            None => Ok(Some(cause)),
        }
    }

    /// The step `last` takes the last item of a list.
    fn find<'a>(&self, envelope: &'a Value) -> Option<&'a Value> {
        dig_written(envelope, &self.field).or_else(|| {
            let (list, field) = self.field.split_once(".last.")?;
            dig_written(dig_written(envelope, list)?.as_array()?.last()?, field)
        })
    }

    fn value(&self, envelope: &Value) -> Result<Option<String>, Fault> {
        match self.find(envelope) {
            None | Some(Value::Null | Value::Bool(false)) => Ok(None),
            Some(Value::String(text)) => Ok(Some(text.clone()).filter(|text| !text.is_empty())),
            Some(Value::Number(number)) => Ok(Some(number.to_string())),
            Some(_) => Err(Fault::new(
                None,
                format!("the cursor `{}` is neither text nor a number", self.field),
                "have `cursor` name the field with the next page's token or address",
            )),
        }
    }
}

fn next_link(header: &str) -> Option<String> {
    LINK_VALUE.captures_iter(header).find_map(|link| {
        let relations = RELATIONS.captures(&link["parameters"])?;
        let mut names = relations[1].trim_matches('"').split_whitespace();
        let is_next = names.any(|name| name.eq_ignore_ascii_case("next"));
        is_next.then(|| link["target"].trim().to_owned())
    })
}

/// The fields of nested objects, with their dotted paths. Lists are not entered.
fn fields(value: &Value, levels: usize) -> Vec<(String, &Value)> {
    let mut found = Vec::new();
    for (key, value) in value.as_object().into_iter().flatten() {
        found.push((key.clone(), value));
        if levels > 1 {
            let inner = fields(value, levels - 1).into_iter();
            found.extend(inner.map(|(path, value)| (format!("{key}.{path}"), value)));
        }
    }
    found
}

fn promises_more(path: &str, value: &Value) -> bool {
    match value {
        Value::Bool(more) => *more && is_named(path, &MORE_FIELDS),
        Value::String(text) => !text.is_empty() && is_named(path, &NEXT_FIELDS),
        Value::Number(number) => number.as_u64() > Some(0) && is_named(path, &NEXT_FIELDS),
        Value::Object(object) => !object.is_empty() && is_named(path, &NEXT_FIELDS),
        Value::Null | Value::Array(_) => false,
    }
}

/// Whether the last step of `path` is one of `names`, however it is cased or joined.
fn is_named(path: &str, names: &[&str]) -> bool {
    names.contains(&letters_of_last_step(path).as_str())
}

fn letters_of_last_step(path: &str) -> String {
    let last = path.rsplit('.').next().unwrap_or(path);
    last.to_ascii_lowercase().chars().filter(char::is_ascii_alphabetic).collect()
}
