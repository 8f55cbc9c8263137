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

use self::download::{Download, unwritable};
use self::page::{Head, Page};
pub(crate) use self::paging::{Cursor, Paging};
use self::request::Request;
use super::{Error, Fault, InputFile};
use crate::digest::Hasher;
use crate::environment::Environment;
use crate::secret;
use crate::text::clipped;

const FILE_NAME: &str = "api.json";
/// The limit on pages, where `max_pages` is not set.
const MAX_PAGES: u64 = 100_000;
const CHECK: &str = "check `url`, `query` and `headers` in `defaults.data_source`";
const PAGING: &str = "check that `defaults.data_source` names the parameter that the API pages by";

/// The request as written. `${NAME}` stands for an environment variable.
#[derive(Clone, Debug)]
pub(crate) struct Api {
    pub(crate) url: String,
    pub(crate) query: Vec<(String, String)>,
    pub(crate) headers: Vec<(String, String)>,
    /// The dotted path of the list of rows in each page.
    pub(crate) rows_key: Option<String>,
    pub(crate) paging: Paging,
    /// The pages after this many are left unread on purpose.
    pub(crate) max_pages: Option<u64>,
    pub(crate) reuse: Reuse,
    /// Fills in each `${NAME}`, and names the proxies.
    pub(crate) environment: Environment,
}

/// When a saved answer is used in place of a new one.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Reuse {
    Never,
    /// To finish the run that fetched it.
    WhenResuming,
    Always,
}

/// An answer on disk.
pub(crate) struct Answer {
    pub(crate) file: InputFile,
    pub(crate) age: Duration,
    pub(crate) warnings: Vec<String>,
}

impl Answer {
    fn at(path: PathBuf) -> Self {
        let file = InputFile { name: FILE_NAME.to_owned(), path };
        Self { file, age: Duration::ZERO, warnings: Vec::new() }
    }
}

impl Api {
    /// The address without the parts that may hold a secret.
    pub(crate) fn shown(&self) -> String {
        let address = self.url.split(['?', '#']).next().unwrap_or_default();
        let Some((scheme, rest)) = address.split_once("://") else { return address.to_owned() };
        let login = rest.split('/').next().and_then(|host| host.rfind('@'));
        format!("{scheme}://{}", &rest[login.map_or(0, |at| at + 1)..])
    }

    /// The answer to this request that `folder` holds, if any.
    pub(crate) fn saved(&self, folder: &Path) -> Option<Answer> {
        let path = self.path(&self.url().ok()?, &self.headers().ok()?, folder);
        let written = path.metadata().ok()?.modified().ok()?;
        Some(Answer { age: written.elapsed().unwrap_or_default(), ..Answer::at(path) })
    }

    /// Saves a new answer in `folder`, in place of all earlier ones. After an error they stay.
    pub(crate) async fn fetch(&self, folder: &Path) -> Result<Answer, Error> {
        self.save(folder).await.map_err(|fault| fault.of(self.shown()))
    }

    fn path(&self, url: &Url, headers: &HeaderMap, folder: &Path) -> PathBuf {
        let mut key = Hasher::new();
        key.part(url.as_str());
        for (name, value) in headers {
            key.part(name).part(value);
        }
        if self.rows_key.is_some() || self.paging != Paging::Links || self.max_pages.is_some() {
            key.part(json!([self.rows_key, self.paging, self.max_pages]).to_string());
        }
        let key = u128::from_be_bytes(key.finish().0) as u64;
        folder.join(format!("{key:016x}.json"))
    }

    async fn save(&self, folder: &Path) -> Result<Answer, Fault> {
        let request = Request::new(self)?;
        let path = self.path(&request.first, &request.headers, folder);
        fs::create_dir_all(folder).map_err(unwritable)?;
        let mut download = Download::begin(&path).map_err(unwritable)?;
        let mut warnings = self.read_pages(&request, &mut download).await?;
        if download.rows == 0 {
            return Err(Fault::new(None, "the answer has no rows", CHECK));
        }
        download.finish(&path).map_err(unwritable)?;
        remove_other_answers(folder, &path).map_err(unwritable)?;
        for warning in &mut warnings {
            *warning = format!("{}: {warning}", self.shown());
        }
        Ok(Answer { warnings, ..Answer::at(path) })
    }

    /// Returns the warnings about the first page.
    async fn read_pages(
        &self,
        request: &Request,
        download: &mut Download,
    ) -> Result<Vec<String>, Fault> {
        let mut url = request.first.clone();
        let mut asked: HashSet<Url> = HashSet::new();
        let mut warnings = Vec::new();
        let mut previous: Option<Page> = None;
        for number in 1.. {
            let on_page = |fault: Fault| match number {
                1 => fault,
                _ => Fault { cause: format!("on page {number}, {}", fault.cause), ..fault },
            };
            let page = self.read_page(request, &url, number, download).await.map_err(on_page)?;
            match &previous {
                Some(previous) => check_later_page(&page, previous).map_err(on_page)?,
                None => warnings = self.check_first_page(&page)?,
            }
            if self.max_pages == Some(number) {
                break;
            }
            let next = self.paging.next(&page, download.rows, request).map_err(on_page)?;
            let Some(next) = next else { break };
            asked.insert(url);
            if asked.contains(&next) {
                // Some APIs mark their end with an empty page that repeats the cursor.
                if page.rows == 0 {
                    break;
                }
                return Err(on_page(Fault::new(
                    None,
                    "the next page has been read before",
                    PAGING,
                )));
            }
            if number == MAX_PAGES && self.max_pages.is_none() {
                let hint = "ask for larger pages, or set `max_pages` in `defaults.data_source`";
                return Err(Fault::new(None, format!("it has more than {MAX_PAGES} pages"), hint));
            }
            url = next;
            previous = Some(page);
        }
        Ok(warnings)
    }

    async fn read_page(
        &self,
        request: &Request,
        url: &Url,
        number: u64,
        download: &mut Download,
    ) -> Result<Page, Fault> {
        let response = request.get(url).await?;
        let head = Head::of(&response);
        let rows_before = download.rows;
        let outline = download.add(response, self.rows_key.as_deref()).await?;
        let page = Page { head, outline, number, rows: download.rows - rows_before };
        // A lone object may well be a record of an error.
        let is_lone_object = page.outline.is_row && number == 1;
        let Some((field, value)) = page.error().filter(|_| !is_lone_object) else {
            return Ok(page);
        };
        let said = value.to_string();
        let cause = match secret::is_plausible(&said) || request.is_key_in(&said) {
            true => format!("the answer reports an error in `{field}`"),
            false => format!("the answer reports an error in `{field}`: {}", clipped(&said, 200)),
        };
        Err(Fault::new(None, cause, format!("{CHECK}, or run again later")))
    }

    /// Fails if the settings do not fit the first page, and otherwise returns the warnings about it.
    fn check_first_page(&self, page: &Page) -> Result<Vec<String>, Fault> {
        if let Some(fault) = &page.outline.missing_rows {
            return Err(fault.clone());
        }
        let mut warnings = Vec::from_iter(page.outline.warning());
        if let Paging::Cursor(cursor) = &self.paging {
            warnings.extend(cursor.check(page)?);
        }
        Ok(warnings)
    }
}

/// A later page may lack the list of rows, since some servers leave an empty list out.
fn check_later_page(page: &Page, previous: &Page) -> Result<(), Fault> {
    if page.outline.is_row && !previous.outline.is_row {
        let cause = "the answer is an object, where the pages before it were lists";
        return Err(Fault::new(None, cause, "it may report an error; run again later"));
    }
    if page.rows > 0
        && page.rows == previous.rows
        && page.outline.last_row == previous.outline.last_row
    {
        return Err(Fault::new(None, "the server gave the page before it again", PAGING));
    }
    Ok(())
}

/// Removes the answers to earlier requests, and the parts that a killed run has left.
fn remove_other_answers(folder: &Path, kept: &Path) -> io::Result<()> {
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
