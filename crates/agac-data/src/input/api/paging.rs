//! Finds the address of an API's next page: from a link, from a cursor in the page, or by counting
//! pages or rows. If a page indicates that more pages follow but the settings give no way to reach
//! them, it fails rather than silently truncating the input.

use agac_base::field_path::value_at_dotted;
use reqwest::Url;
use serde_json::Value;

use super::page::{ApiPage, normalized_field_name};
use super::request::ApiInputRequest;
use super::source::{PageCursor, Paging};
use crate::input::InputReadError;

/// A field path with no parent, for which only the flags at the top of a page count.
const TOP_LEVEL: &str = "";

impl Paging {
    /// Returns the address of the page after `page`, or `None` after the last page. `rows_so_far`
    /// includes the rows of `page`.
    pub(super) fn next_page_url(
        &self,
        page: &ApiPage,
        rows_so_far: u64,
        request: &ApiInputRequest,
    ) -> Result<Option<Url>, InputReadError> {
        let url_with_counter = |parameter: &str, default_start: u64, advance: u64| {
            let start = request.numeric_parameter(parameter).unwrap_or(default_start);
            let has_ended = page.row_count == 0 || page.has_more(TOP_LEVEL) == Some(false);
            let next = start.saturating_add(advance).to_string();
            (!has_ended).then(|| request.url_with_parameter(parameter, &next))
        };
        match self {
            Self::Links => next_linked_url(page, request),
            Self::Cursor(cursor) => cursor.next_page_url(page, request),
            Self::Number(parameter) => Ok(url_with_counter(parameter, 1, page.number)),
            Self::Offset(parameter) => Ok(url_with_counter(parameter, 0, rows_so_far)),
        }
    }
}

/// Follows the page's link to the next one. It fails if there is no link, but more pages seem to
/// follow.
fn next_linked_url(
    page: &ApiPage,
    request: &ApiInputRequest,
) -> Result<Option<Url>, InputReadError> {
    if let Some(link) = page.next_link() {
        return request.resolve_link(&page.head.url, link).map(Some);
    }
    let Some(indicator) = page.more_pages_indicator() else { return Ok(None) };
    Err(InputReadError::new(
        None,
        format!("`{indicator}` says that there are further pages"),
        "say how to reach them with `cursor`, `page_parameter` or `offset_parameter` in \
         `defaults.data_source`, or set `max_pages: 1`",
    ))
}

impl PageCursor {
    fn next_page_url(
        &self,
        page: &ApiPage,
        request: &ApiInputRequest,
    ) -> Result<Option<Url>, InputReadError> {
        match (page.has_more(&self.field), self.token(page)?) {
            (Some(false), _) => Ok(None),
            (_, Some(token)) => self.url_for_token(&token, page, request).map(Some),
            (Some(true), None) => Err(InputReadError::new(
                None,
                format!("the page says that more follow, but `{}` holds no cursor", self.field),
                "check `cursor` in `defaults.data_source`, or run again later",
            )),
            // An empty cursor marks the last page, but a missing one says nothing.
            (None, None) if self.find_value(page).is_some() => Ok(None),
            (None, None) => next_linked_url(page, request),
        }
    }

    fn url_for_token(
        &self,
        token: &str,
        page: &ApiPage,
        request: &ApiInputRequest,
    ) -> Result<Url, InputReadError> {
        if let Some(parameter) = &self.parameter {
            return Ok(request.url_with_parameter(parameter, token));
        }
        if ["http://", "https://", "/", "?"].iter().any(|start| token.starts_with(start)) {
            return request.resolve_link(&page.head.url, token);
        }
        Err(InputReadError::new(
            None,
            format!("`{}` holds no web address", self.field),
            "name the query parameter that takes it as `cursor_parameter` in `defaults.data_source`",
        ))
    }

    /// Returns a warning if the first page lacks the cursor's field, which is normal if it is the
    /// only page. It fails instead if the configured field name is evidently a mistake.
    pub(super) fn check_first_page(
        &self,
        first_page: &ApiPage,
    ) -> Result<Option<String>, InputReadError> {
        if self.find_value(first_page).is_some() || first_page.row_count == 0 {
            return Ok(None);
        }
        let cause = format!("the first page has no field `{}`, the `cursor`", self.field);
        if first_page.outline.envelope.is_null() || self.path_in_last_row().is_some() {
            return Err(InputReadError::new(
                None,
                cause,
                "name a field of the last row, as in `last.id`",
            ));
        }
        let cursor_name = normalized_field_name(&self.field);
        let is_likely_meant = |(path, value): &(String, &Value)| {
            value.as_str().is_some_and(|text| !text.is_empty())
                && strsim::osa_distance(&normalized_field_name(path), &cursor_name) <= 1
        };
        match first_page.fields().into_iter().find(is_likely_meant) {
            Some((path, _)) => {
                Err(InputReadError::new(None, cause, format!("did you mean `{path}`?")))
            }
            None => Ok(Some(cause)),
        }
    }

    /// Returns `id` for the cursor `last.id`, which names a field of the page's last row.
    fn path_in_last_row(&self) -> Option<&str> {
        self.field.strip_prefix("last.")
    }

    fn find_value<'a>(&self, page: &'a ApiPage) -> Option<&'a Value> {
        let in_last_row =
            || value_at_dotted(page.outline.last_row.as_ref()?, self.path_in_last_row()?);
        value_at_dotted(&page.outline.envelope, &self.field).or_else(in_last_row)
    }

    /// Returns the cursor's value as text, or `None` if it is missing or marks the end.
    fn token(&self, page: &ApiPage) -> Result<Option<String>, InputReadError> {
        match self.find_value(page) {
            None | Some(Value::Null | Value::Bool(false)) => Ok(None),
            Some(Value::String(text)) if text.is_empty() => Ok(None),
            Some(Value::String(text)) => Ok(Some(text.clone())),
            // A row's id may be 0, but as a page's cursor 0 marks the end.
            Some(zero) if *zero == 0 && self.path_in_last_row().is_none() => Ok(None),
            Some(Value::Number(number)) => Ok(Some(number.to_string())),
            Some(_) => Err(InputReadError::new(
                None,
                format!("the cursor `{}` is neither text nor a number", self.field),
                "have `cursor` name the field with the next page's token or address",
            )),
        }
    }
}
