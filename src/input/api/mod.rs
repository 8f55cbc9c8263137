//! Input from an HTTP API. The rows of all its pages are saved as one JSON file.

mod paging;
mod request;

use std::collections::HashSet;
use std::fs;
use std::io::{self, BufWriter, Write};
use std::ops::ControlFlow;
use std::path::{Path, PathBuf};
use std::time::Duration;

use reqwest::{Response, Url};
use serde_json::{Map, Value};
use tempfile::TempPath;

pub(crate) use self::paging::Cursor;
use self::paging::Page;
use self::request::{Request, lost};
use super::decoded::Decoded;
use super::json::{self, Layout, Outline};
use super::{Error, Fault, InputFile};
use crate::digest::Hasher;
use crate::permissions::create_replacement;

const FILE_NAME: &str = "api.json";
/// The limit on all pages together.
const MAX_BYTES: u64 = 1 << 30;
/// The limit on pages, where `max_pages` is not set.
const MAX_PAGES: u64 = 100_000;
const CHECK: &str = "check `url`, `query` and `headers` in `defaults.data_source`";

/// The request as written. `${NAME}` stands for an environment variable.
#[derive(Clone, Debug)]
pub(crate) struct Api {
    pub(crate) url: String,
    pub(crate) query: Vec<(String, String)>,
    pub(crate) headers: Vec<(String, String)>,
    /// The dotted path of the list of rows in each page.
    pub(crate) rows_key: Option<String>,
    pub(crate) cursor: Option<Cursor>,
    /// The pages after this many are left unread on purpose.
    pub(crate) max_pages: Option<u64>,
    pub(crate) reuse: Reuse,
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
        let path = self.path(&Request::new(self).ok()?, folder);
        let written = path.metadata().ok()?.modified().ok()?;
        Some(Answer { age: written.elapsed().unwrap_or_default(), ..Answer::at(path) })
    }

    /// Saves a new answer in `folder`, in place of all earlier ones. After an error they stay.
    pub(crate) async fn fetch(&self, folder: &Path) -> Result<Answer, Error> {
        self.save(folder).await.map_err(|fault| fault.of(self.shown()))
    }

    fn path(&self, request: &Request, folder: &Path) -> PathBuf {
        let mut key = Hasher::new();
        key.part(request.first.as_str());
        for (name, value) in &request.headers {
            key.part(name).part(value);
        }
        if self.rows_key.is_some() || self.cursor.is_some() || self.max_pages.is_some() {
            key.part(format!("{:?}", (&self.rows_key, &self.cursor, self.max_pages)));
        }
        let key = u128::from_be_bytes(key.finish().0) as u64;
        folder.join(format!("{key:016x}.json"))
    }

    async fn save(&self, folder: &Path) -> Result<Answer, Fault> {
        let request = Request::new(self)?;
        let path = self.path(&request, folder);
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
        for number in 1.. {
            let on_page = |fault: Fault| match number {
                1 => fault,
                _ => Fault { cause: format!("on page {number}, {}", fault.cause), ..fault },
            };
            let response = request.get(&url).await.map_err(on_page)?;
            let mut page = Page::of(&response);
            let rows_before = download.rows;
            let outline =
                download.add(response, self.rows_key.as_deref()).await.map_err(on_page)?;
            if number == 1 {
                warnings.extend(outline.warning());
            }
            page.envelope = Value::Object(outline.envelope);
            if let Some(cursor) = self.cursor.as_ref().filter(|_| number == 1) {
                warnings.extend(cursor.check(&page.envelope)?);
            }
            if self.max_pages == Some(number) {
                break;
            }
            let Some(next) = page.next(self.cursor.as_ref(), request).map_err(on_page)? else {
                break;
            };
            asked.insert(url);
            if asked.contains(&next) {
                // Some APIs mark their end with an empty page that repeats the cursor.
                if download.rows == rows_before {
                    break;
                }
                let hint = "check `cursor` and `cursor_parameter` in `defaults.data_source`";
                return Err(on_page(Fault::new(None, "the next page has been read before", hint)));
            }
            if number == MAX_PAGES && self.max_pages.is_none() {
                let hint = "ask for larger pages, or set `max_pages` in `defaults.data_source`";
                return Err(Fault::new(None, format!("it has more than {MAX_PAGES} pages"), hint));
            }
            url = next;
        }
        Ok(warnings)
    }
}

/// The rows of the pages so far, as an open JSON list. Its files are removed when it is dropped.
struct Download {
    out: BufWriter<fs::File>,
    partial: TempPath,
    /// The page that is being read.
    page: TempPath,
    rows: u64,
    bytes: u64,
}

impl Download {
    fn begin(path: &Path) -> io::Result<Self> {
        let partial = TempPath::try_from_path(path.with_extension("part"))?;
        let page = TempPath::try_from_path(path.with_extension("page"))?;
        let mut out = BufWriter::new(create_replacement(&partial, path)?);
        out.write_all(b"[")?;
        Ok(Self { out, partial, page, rows: 0, bytes: 0 })
    }

    /// Each page is read as JSON, so that a login page is never kept as the input.
    async fn add(&mut self, response: Response, rows_key: Option<&str>) -> Result<Outline, Fault> {
        if self.receive(response).await? == 0 {
            return Ok(Outline::default());
        }
        let text = Decoded::open(&self.page, None)?;
        let mut written = Ok(());
        let outline = json::read(text, Layout { rows_key, keeps_envelope: true }, &mut |row| {
            written = self.write_row(&row);
            if written.is_ok() { ControlFlow::Continue(()) } else { ControlFlow::Break(()) }
        });
        written.map_err(unwritable)?;
        outline
    }

    /// Writes the body to `page`, and returns its size.
    async fn receive(&mut self, mut response: Response) -> Result<u64, Fault> {
        let mut file = create_replacement(&self.page, &self.partial).map_err(unwritable)?;
        let announced = response.content_length().unwrap_or(0);
        let mut size = 0;
        while let Some(bytes) = response.chunk().await.map_err(lost)? {
            size += bytes.len() as u64;
            if self.bytes.saturating_add(size.max(announced)) > MAX_BYTES {
                let cause = format!("the answer is larger than {} GiB", MAX_BYTES >> 30);
                return Err(Fault::new(None, cause, "download it into agent_io/staging/ instead"));
            }
            file.write_all(&bytes).map_err(unwritable)?;
        }
        self.bytes += size;
        Ok(size)
    }

    fn write_row(&mut self, row: &Map<String, Value>) -> io::Result<()> {
        let separator = if self.rows == 0 { "\n" } else { ",\n" };
        self.out.write_all(separator.as_bytes())?;
        self.rows += 1;
        Ok(serde_json::to_writer(&mut self.out, row)?)
    }

    fn finish(mut self, path: &Path) -> io::Result<()> {
        self.out.write_all(b"\n]\n")?;
        self.out.into_inner()?.sync_all()?;
        Ok(self.partial.persist(path)?)
    }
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

fn unwritable(error: io::Error) -> Fault {
    let hint = "check that agent_io/_remote_cache/ can be written, and that the disk has room";
    Fault::new(None, format!("the answer cannot be kept: {error}"), hint)
}
