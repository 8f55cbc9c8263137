//! Finds the input files in a folder.

use std::path::Path;

use walkdir::{DirEntry, WalkDir};

use super::format::{Format, has_extension};
use super::{Error, Fault, InputFile, Source};
use crate::text::printable;

#[derive(Debug)]
pub(crate) struct Listing {
    /// Sorted by name.
    pub(crate) files: Vec<InputFile>,
    /// Such as one for each file of a kind that cannot be read.
    pub(crate) warnings: Vec<String>,
}

impl Source {
    pub(crate) fn list(&self) -> Result<Listing, Error> {
        let folder = self.folder.display();
        if let Some(name) = self.folder.file_name().filter(|_| self.folder.is_file()) {
            let file = InputFile { name: name.to_string_lossy().into(), path: self.folder.clone() };
            return Ok(Listing { files: vec![file], warnings: Vec::new() });
        }
        if !self.folder.is_dir() {
            return Err(Fault::new(
                None,
                "there is no such input folder",
                "create it and put input files in it",
            )
            .of(folder));
        }
        let (mut files, mut others) = (Vec::new(), Vec::new());
        for entry in WalkDir::new(&self.folder)
            .min_depth(1)
            .follow_links(true)
            .into_iter()
            .filter_entry(|e| !is_clutter(e) && !self.own.iter().any(|own| own == e.path()))
        {
            let entry = match entry {
                Ok(entry) => entry,
                // An editor's lock may be a link that leads nowhere.
                Err(error) if error.path().and_then(Path::file_name).is_some_and(is_hidden) => {
                    continue;
                }
                Err(error) => {
                    let place = error.path().unwrap_or(&self.folder).display().to_string();
                    return Err(Fault::from(std::io::Error::from(error)).of(place));
                }
            };
            let wanted = |extensions: &Vec<String>| {
                extensions.iter().any(|e| has_extension(entry.path(), e))
            };
            if entry.file_type().is_dir() || !self.extensions.as_ref().is_none_or(wanted) {
                continue;
            }
            let below = entry.path().strip_prefix(&self.folder).unwrap_or(entry.path());
            let name =
                below.iter().map(|part| part.to_string_lossy()).collect::<Vec<_>>().join("/");
            if entry.file_type().is_file() && Format::of(entry.path()).is_some() {
                files.push(InputFile { name, path: entry.into_path() });
            } else {
                others.push(name);
            }
        }
        files.sort_by(|a, b| a.name.cmp(&b.name));
        others.sort();
        if let Some(pair) = files.windows(2).find(|pair| pair[0].name == pair[1].name) {
            let name = printable(&pair[0].name);
            let cause = format!("two files have names that are not UTF-8, and both read `{name}`");
            return Err(Fault::new(None, cause, "rename them").of(folder));
        }
        if files.is_empty() {
            let cause = match (others.first(), &self.extensions) {
                (Some(other), _) => {
                    format!("no input files: `{other}` is not of a kind that can be read")
                }
                (None, Some(extensions)) => {
                    format!("no input files match `file_type` ({})", extensions.join(", "))
                }
                (None, None) => "no input files".to_owned(),
            };
            return Err(Fault::new(
                None,
                cause,
                format!("put your data in this folder; {}", Format::advice()),
            )
            .of(folder));
        }
        let warning =
            |name: &String| format!("passed over `{}`: {}", printable(name), Format::advice());
        Ok(Listing { files, warnings: others.iter().map(warning).collect() })
    }
}

fn is_hidden(name: &std::ffi::OsStr) -> bool {
    name.as_encoded_bytes().starts_with(b".")
}

/// What editors, file managers, archivers and vendor batches leave beside the data.
fn is_clutter(entry: &DirEntry) -> bool {
    let name = entry.file_name().to_string_lossy();
    is_hidden(entry.file_name())
        || if entry.file_type().is_dir() {
            name == "batch" || name == "__MACOSX"
        } else {
            name.starts_with("~$")
                || ["Thumbs.db", "desktop.ini", "_SUCCESS"]
                    .iter()
                    .any(|known| known.eq_ignore_ascii_case(&name))
        }
}
