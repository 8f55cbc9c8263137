//! Input from an HTTP API. The rows of all its pages are saved as one JSON file.

mod download;
mod page;
mod paging;
mod request;

use std::collections::HashSet;
use std::path::{Path, PathBuf};
use std::time::Duration;
use std::{fs, io};

use reqwest::Url;
use reqwest::header::HeaderMap;
use serde_json::json;

use self::download::{ApiDownload, write_error};
use self::page::{ApiPage, ApiPageHead};
pub use self::paging::{PageCursor, Paging};
use self::request::ApiInputRequest;
use super::{InputFile, InputFileError, InputReadError};
use agac_base::digest::DigestBuilder;
use agac_base::environment::Environment;
use agac_base::secret;
use agac_base::text::truncate_chars;

const FILE_NAME: &str = "api.json";
/// The limit on pages, where `max_pages` is not set.
const MAX_PAGES: u64 = 100_000;
const CHECK_REQUEST_HINT: &str = "check `url`, `query` and `headers` in `defaults.data_source`";
const CHECK_PAGING_HINT: &str =
    "check that `defaults.data_source` names the parameter that the API pages by";

/// The request as written. `${NAME}` stands for an environment variable.
#[derive(Clone, Debug)]
pub struct ApiSource {
    pub url: String,
    pub query: Vec<(String, String)>,
    pub headers: Vec<(String, String)>,
    /// The dotted path of the list of rows in each page.
    pub rows_key: Option<String>,
    pub paging: Paging,
    /// The pages after this many are left unread on purpose.
    pub max_pages: Option<u64>,
    pub reuse: DownloadReuse,
    /// Fills in each `${NAME}`, and names the proxies.
    pub environment: Environment,
}

/// When a saved answer is used in place of a new one.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum DownloadReuse {
    Never,
    /// To finish the run that fetched it.
    WhenResuming,
    Always,
}

/// An answer on disk.
pub struct SavedDownload {
    pub file: InputFile,
    pub age: Duration,
    pub warnings: Vec<String>,
}

impl SavedDownload {
    fn from_path(path: PathBuf) -> Self {
        let file = InputFile { name: FILE_NAME.to_owned(), path };
        Self { file, age: Duration::ZERO, warnings: Vec::new() }
    }
}

impl ApiSource {
    /// The address without the parts that may hold a secret.
    pub fn display_url(&self) -> String {
        let address = self.url.split(['?', '#']).next().unwrap_or_default();
        let Some((scheme, rest)) = address.split_once("://") else { return address.to_owned() };
        let login = rest.split('/').next().and_then(|host| host.rfind('@'));
        format!("{scheme}://{}", &rest[login.map_or(0, |at| at + 1)..])
    }

    /// The answer to this request that `folder` holds, if any.
    pub fn saved_download(&self, folder: &Path) -> Option<SavedDownload> {
        let path =
            self.download_path(&self.expanded_url().ok()?, &self.expanded_headers().ok()?, folder);
        let written = path.metadata().ok()?.modified().ok()?;
        Some(SavedDownload {
            age: written.elapsed().unwrap_or_default(),
            ..SavedDownload::from_path(path)
        })
    }

    /// Saves a new answer in `folder`, in place of all earlier ones. After an error they stay.
    pub async fn fetch(&self, folder: &Path) -> Result<SavedDownload, InputFileError> {
        self.download_all_pages(folder).await.map_err(|fault| fault.with_file(self.display_url()))
    }

    fn download_path(&self, url: &Url, headers: &HeaderMap, folder: &Path) -> PathBuf {
        let mut key = DigestBuilder::new();
        key.add_part(url.as_str());
        for (name, value) in headers {
            key.add_part(name).add_part(value);
        }
        if self.rows_key.is_some() || self.paging != Paging::Links || self.max_pages.is_some() {
            key.add_part(json!([self.rows_key, self.paging, self.max_pages]).to_string());
        }
        let key = u128::from_be_bytes(key.finish().0) as u64;
        folder.join(format!("{key:016x}.json"))
    }

    async fn download_all_pages(&self, folder: &Path) -> Result<SavedDownload, InputReadError> {
        let request = ApiInputRequest::new(self)?;
        let path = self.download_path(&request.first_url, &request.headers, folder);
        fs::create_dir_all(folder).map_err(write_error)?;
        let mut download = ApiDownload::create(&path).map_err(write_error)?;
        let mut warnings = self.read_pages(&request, &mut download).await?;
        if download.row_count == 0 {
            return Err(InputReadError::new(None, "the answer has no rows", CHECK_REQUEST_HINT));
        }
        download.finish(&path).map_err(write_error)?;
        remove_other_downloads(folder, &path).map_err(write_error)?;
        for warning in &mut warnings {
            *warning = format!("{}: {warning}", self.display_url());
        }
        Ok(SavedDownload { warnings, ..SavedDownload::from_path(path) })
    }

    /// Returns the warnings about the first page.
    async fn read_pages(
        &self,
        request: &ApiInputRequest,
        download: &mut ApiDownload,
    ) -> Result<Vec<String>, InputReadError> {
        let mut url = request.first_url.clone();
        let mut asked: HashSet<Url> = HashSet::new();
        let mut warnings = Vec::new();
        let mut previous: Option<ApiPage> = None;
        for number in 1.. {
            let on_page = |fault: InputReadError| match number {
                1 => fault,
                _ => {
                    InputReadError { cause: format!("on page {number}, {}", fault.cause), ..fault }
                }
            };
            let page = self.read_page(request, &url, number, download).await.map_err(on_page)?;
            match &previous {
                Some(previous) => check_later_page(&page, previous).map_err(on_page)?,
                None => warnings = self.check_first_page(&page)?,
            }
            if self.max_pages == Some(number) {
                break;
            }
            let next =
                self.paging.next_page_url(&page, download.row_count, request).map_err(on_page)?;
            let Some(next) = next else { break };
            asked.insert(url);
            if asked.contains(&next) {
                // Some APIs mark their end with an empty page that repeats the cursor.
                if page.row_count == 0 {
                    break;
                }
                return Err(on_page(InputReadError::new(
                    None,
                    "the next page has been read before",
                    CHECK_PAGING_HINT,
                )));
            }
            if number == MAX_PAGES && self.max_pages.is_none() {
                let hint = "ask for larger pages, or set `max_pages` in `defaults.data_source`";
                return Err(InputReadError::new(
                    None,
                    format!("it has more than {MAX_PAGES} pages"),
                    hint,
                ));
            }
            url = next;
            previous = Some(page);
        }
        Ok(warnings)
    }

    async fn read_page(
        &self,
        request: &ApiInputRequest,
        url: &Url,
        number: u64,
        download: &mut ApiDownload,
    ) -> Result<ApiPage, InputReadError> {
        let response = request.get(url).await?;
        let head = ApiPageHead::from_response(&response);
        let rows_before = download.row_count;
        let outline = download.append_page(response, self.rows_key.as_deref()).await?;
        let page = ApiPage { head, outline, number, row_count: download.row_count - rows_before };
        // A lone object may well be a record of an error.
        let is_lone_object = page.outline.is_single_row && number == 1;
        let Some((field, value)) = page.error_field().filter(|_| !is_lone_object) else {
            return Ok(page);
        };
        let said = value.to_string();
        let cause = match secret::looks_like_secret(&said) || request.is_key_exposed_in(&said) {
            true => format!("the answer reports an error in `{field}`"),
            false => {
                format!("the answer reports an error in `{field}`: {}", truncate_chars(&said, 200))
            }
        };
        Err(InputReadError::new(None, cause, format!("{CHECK_REQUEST_HINT}, or run again later")))
    }

    /// Fails if the settings do not fit the first page, and otherwise returns the warnings about it.
    fn check_first_page(&self, page: &ApiPage) -> Result<Vec<String>, InputReadError> {
        if let Some(fault) = &page.outline.missing_rows_error {
            return Err(fault.clone());
        }
        let mut warnings = Vec::from_iter(page.outline.warning());
        if let Paging::Cursor(cursor) = &self.paging {
            warnings.extend(cursor.check_first_page(page)?);
        }
        Ok(warnings)
    }
}

/// A later page may lack the list of rows, since some servers leave an empty list out.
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

/// Removes the answers to earlier requests, and the parts that a killed run has left.
fn remove_other_downloads(folder: &Path, kept: &Path) -> io::Result<()> {
    for entry in fs::read_dir(folder)? {
        let path = entry?.path();
        let stem = path.file_stem().unwrap_or_default().as_encoded_bytes();
        let is_ours = stem.len() == 16 && stem.iter().all(u8::is_ascii_hexdigit);
        if is_ours && path != kept && path.is_file() {
            fs::remove_file(path)?;
        }
    }
    Ok(())
}
