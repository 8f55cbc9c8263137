//! Reads an API's pages one after another into a download. It stops with an error if a page reports
//! an error, or if paging returns to a page that was already read.

use std::collections::HashSet;

use agac_base::secret;
use agac_base::text::truncate_chars;
use reqwest::Url;
use serde_json::Value;

use super::download::ApiDownload;
use super::page::{ApiPage, ApiPageHead};
use super::request::{ApiInputRequest, CHECK_REQUEST_HINT};
use super::source::{ApiSource, Paging};
use crate::input::InputReadError;
use crate::input::error::MAX_QUOTED_CHARS;

/// The limit on pages, where `max_pages` is not set.
const MAX_PAGES: u64 = 100_000;
const CHECK_PAGING_HINT: &str =
    "check that `defaults.data_source` names the parameter that the API pages by";

pub(super) struct ApiPageReader<'a> {
    pub(super) source: &'a ApiSource,
    pub(super) request: &'a ApiInputRequest,
    pub(super) download: &'a mut ApiDownload,
}

impl ApiPageReader<'_> {
    /// Appends the rows of every page to the download, and returns the warnings about the first
    /// page.
    pub(super) async fn read_pages(&mut self) -> Result<Vec<String>, InputReadError> {
        let ApiSource { paging, max_pages, .. } = self.source;
        let mut url = self.request.first_url.clone();
        let mut visited: HashSet<Url> = HashSet::new();
        let mut warnings = Vec::new();
        let mut previous: Option<ApiPage> = None;
        for number in 1.. {
            let on_page = |error| with_page_number(error, number);
            let page = self.read_page(&url, number).await.map_err(on_page)?;
            match &previous {
                Some(previous) => check_later_page(&page, previous).map_err(on_page)?,
                None => warnings = check_first_page(&page, paging)?,
            }
            if *max_pages == Some(number) {
                break;
            }
            let next_url = paging.next_page_url(&page, self.download.row_count, self.request);
            let Some(next_url) = next_url.map_err(on_page)? else { break };
            visited.insert(url);
            if visited.contains(&next_url) {
                // Some APIs mark their end with an empty page that repeats the cursor.
                if page.row_count == 0 {
                    break;
                }
                let cause = "the next page has been read before";
                return Err(on_page(InputReadError::new(None, cause, CHECK_PAGING_HINT)));
            }
            if number == MAX_PAGES && max_pages.is_none() {
                let cause = format!("it has more than {MAX_PAGES} pages");
                let hint = "ask for larger pages, or set `max_pages` in `defaults.data_source`";
                return Err(InputReadError::new(None, cause, hint));
            }
            url = next_url;
            previous = Some(page);
        }
        Ok(warnings)
    }

    async fn read_page(&mut self, url: &Url, number: u64) -> Result<ApiPage, InputReadError> {
        let response = self.request.get(url).await?;
        let head = ApiPageHead::from_response(&response);
        let rows_before = self.download.row_count;
        let outline = self.download.append_page(response, self.source.rows_key.as_deref()).await?;
        let row_count = self.download.row_count - rows_before;
        let page = ApiPage { head, outline, number, row_count };
        // A lone object is read as a row, and a row may well have a field named `error`.
        let is_lone_object = page.outline.is_single_row && number == 1;
        if !is_lone_object && let Some((field, value)) = page.error_field() {
            return Err(self.reported_error(field, value));
        }
        Ok(page)
    }

    /// Describes an error that a page reports in `field`. The value is quoted unless it may contain
    /// an API key.
    fn reported_error(&self, field: &str, value: &Value) -> InputReadError {
        let text = value.to_string();
        let cause = if secret::looks_like_secret(&text) || self.request.is_key_exposed_in(&text) {
            format!("the answer reports an error in `{field}`")
        } else {
            let quoted = truncate_chars(&text, MAX_QUOTED_CHARS);
            format!("the answer reports an error in `{field}`: {quoted}")
        };
        InputReadError::new(None, cause, format!("{CHECK_REQUEST_HINT}, or run again later"))
    }
}

/// Adds the page number to the error, except for the first page.
fn with_page_number(mut error: InputReadError, number: u64) -> InputReadError {
    if number > 1 {
        error.cause = format!("on page {number}, {}", error.cause);
    }
    error
}

/// Fails if the settings do not fit the first page, and otherwise returns the warnings about it.
fn check_first_page(page: &ApiPage, paging: &Paging) -> Result<Vec<String>, InputReadError> {
    if let Some(error) = &page.outline.missing_rows_error {
        return Err(error.clone());
    }
    let mut warnings = Vec::from_iter(page.outline.warning());
    if let Paging::Cursor(cursor) = paging {
        warnings.extend(cursor.check_first_page(page)?);
    }
    Ok(warnings)
}

/// Fails if a page has a different shape from the previous page, or repeats it. Unlike the first
/// page, a later page may lack the list of rows, since some servers leave an empty list out.
fn check_later_page(page: &ApiPage, previous: &ApiPage) -> Result<(), InputReadError> {
    if page.outline.is_single_row && !previous.outline.is_single_row {
        let cause = "the answer is an object, where the pages before it were lists";
        return Err(InputReadError::new(None, cause, "it may report an error; run again later"));
    }
    if page.row_count > 0
        && page.row_count == previous.row_count
        && page.outline.last_row == previous.outline.last_row
    {
        return Err(InputReadError::new(
            None,
            "the server gave the page before it again",
            CHECK_PAGING_HINT,
        ));
    }
    Ok(())
}
