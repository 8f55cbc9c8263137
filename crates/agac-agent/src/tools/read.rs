//! The `read` tool: it gives a model a range of numbered lines from a project's text file, or from
//! the listing of a folder.

use std::fs::{self, File};
use std::io::{self, BufRead, BufReader, Cursor, Read};
use std::path::Path;

use anyhow::{Context, Result, ensure};
use encoding_rs_io::DecodeReaderBytes;
use serde::Deserialize;

use crate::confined_path::confine_path;
use crate::{ReadScope, Toolbox};

const DEFAULT_LINE_LIMIT: usize = 2_000;
const MAX_OUTPUT_BYTES: usize = 1_000_000;

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct ReadToolArgs {
    path: String,
    offset: Option<usize>,
    limit: Option<usize>,
}

pub(crate) async fn run(toolbox: &Toolbox, arguments: ReadToolArgs) -> Result<String> {
    let ReadToolArgs { path, offset, limit } = arguments;
    let real_path =
        confine_path(&toolbox.location.root, toolbox.user_settings.base_dir(), &path)?.real_path;
    let scope = toolbox.read_scope.clone();
    ensure!(
        scope.as_ref().is_none_or(|scope| scope.is_visible(&real_path)),
        "`{path}` is closed to you. You may read only seed data and the action's `read_paths`; \
         list `.` to find them"
    );
    let offset = offset.unwrap_or(1).max(1);
    let limit = limit.unwrap_or(DEFAULT_LINE_LIMIT).max(1);
    let reading = tokio::task::spawn_blocking(move || {
        let file_type = real_path.metadata()?.file_type();
        if file_type.is_dir() {
            let listing = list_folder(&real_path, scope.as_deref())?;
            return read_numbered_lines(Cursor::new(listing), offset, limit);
        }
        // Opening a named pipe could block for ever.
        ensure!(file_type.is_file(), "it is not a file");
        let decoded = DecodeReaderBytes::new(File::open(&real_path)?);
        read_numbered_lines(BufReader::new(decoded), offset, limit)
    });
    reading.await?.with_context(|| format!("cannot read `{path}`"))
}

/// Lists the entries that `scope` shows, one to a line. A folder's name ends with a slash.
fn list_folder(folder: &Path, scope: Option<&ReadScope>) -> io::Result<String> {
    let line = |entry: fs::DirEntry| {
        let slash = if entry.path().is_dir() { "/" } else { "" };
        format!("{}{slash}\n", entry.file_name().display())
    };
    let is_shown = |entry: &fs::DirEntry| {
        scope.is_none_or(|scope| {
            entry.path().canonicalize().is_ok_and(|real_path| scope.is_visible(&real_path))
        })
    };
    let mut lines: Vec<_> = fs::read_dir(folder)?.flatten().filter(is_shown).map(line).collect();
    lines.sort();
    Ok(lines.concat())
}

/// Reads up to `limit` lines from line `offset`, which counts from 1. If there is more, the text
/// ends with a notice that says where to continue.
fn read_numbered_lines(mut reader: impl BufRead, offset: usize, limit: usize) -> Result<String> {
    for number in 1..offset {
        ensure!(reader.skip_until(b'\n')? > 0, "it ends at line {}", number - 1);
    }
    let mut text = String::new();
    let mut bytes = Vec::new();
    for number in offset.. {
        bytes.clear();
        if (&mut reader).take(MAX_OUTPUT_BYTES as u64).read_until(b'\n', &mut bytes)? == 0 {
            break;
        }
        ensure!(!bytes.contains(&0), "it is not text");
        let is_full = number - offset == limit || text.len() + bytes.len() > MAX_OUTPUT_BYTES;
        if is_full {
            return Ok(format!("{text}[There is more. The next offset is {number}.]"));
        }
        let line = String::from_utf8_lossy(&bytes);
        text += &format!("{number}\t{}\n", line.trim_end_matches(['\n', '\r']));
        if bytes.len() == MAX_OUTPUT_BYTES && !bytes.ends_with(b"\n") {
            return Ok(format!("{text}[That line is cut. The next offset is {}.]", number + 1));
        }
    }
    Ok(if text.is_empty() { "[There is nothing here.]".into() } else { text })
}
