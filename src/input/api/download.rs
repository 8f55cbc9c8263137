//! Gathers the rows of an API's pages in one file.

use std::fs;
use std::io::{self, BufWriter, Write};
use std::ops::ControlFlow;
use std::path::Path;

use reqwest::{Response, StatusCode};
use serde_json::{Map, Value};
use tempfile::TempPath;

use super::request::lost;
use crate::input::Fault;
use crate::input::decoded::Decoded;
use crate::input::json::{self, Layout, Outline};
use crate::permissions::create_replacement;

/// The limit on all pages together.
const MAX_BYTES: u64 = 1 << 30;

/// The rows of the pages so far, as an open JSON list. Its files are removed when it is dropped.
pub(super) struct Download {
    out: BufWriter<fs::File>,
    partial: TempPath,
    /// The page that is being read.
    page: TempPath,
    pub(super) rows: u64,
    bytes: u64,
}

impl Download {
    pub(super) fn begin(path: &Path) -> io::Result<Self> {
        let partial = TempPath::try_from_path(path.with_extension("part"))?;
        let page = TempPath::try_from_path(path.with_extension("page"))?;
        let mut out = BufWriter::new(create_replacement(&partial, path)?);
        out.write_all(b"[")?;
        Ok(Self { out, partial, page, rows: 0, bytes: 0 })
    }

    /// Each page is read as JSON, so that a login page is never kept as the input.
    pub(super) async fn add(
        &mut self,
        response: Response,
        rows_key: Option<&str>,
    ) -> Result<Outline, Fault> {
        if response.status() == StatusCode::NO_CONTENT {
            return Ok(Outline::default());
        }
        if self.receive(response).await? == 0 {
            return Err(Fault::new(None, "the answer is empty", "run again later"));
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

    pub(super) fn finish(mut self, path: &Path) -> io::Result<()> {
        self.out.write_all(b"\n]\n")?;
        self.out.into_inner()?.sync_all()?;
        Ok(self.partial.persist(path)?)
    }
}

pub(super) fn unwritable(error: io::Error) -> Fault {
    let hint = "check that agent_io/_remote_cache/ can be written, and that the disk has room";
    Fault::new(None, format!("the answer cannot be kept: {error}"), hint)
}
