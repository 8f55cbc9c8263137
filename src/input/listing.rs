//! Finds the input files in a folder.

use std::ffi::OsStr;
use std::path::Path;

use glob::{MatchOptions, Pattern};
use walkdir::{DirEntry, WalkDir};

use super::format::{Format, has_extension};
use super::{Error, Fault, InputFile, Source};
use crate::text::printable;

/// What file managers and Spark write beside the data.
const CLUTTER_NAMES: [&str; 6] =
    ["Thumbs.db", "desktop.ini", "Icon\r", "_SUCCESS", "_metadata", "_common_metadata"];
/// Office's lock files, and the commit marks of Databricks.
const CLUTTER_STARTS: [&str; 3] = ["~$", "_started_", "_committed_"];
/// Editors' backups, and the download marks that Windows leaves on other file systems.
const CLUTTER_ENDS: [&str; 2] = ["~", ":Zone.Identifier"];

/// Both lists are sorted by name.
#[derive(Debug, Default)]
pub(crate) struct Listing {
    pub(crate) files: Vec<InputFile>,
    /// The files of a kind that cannot be read.
    pub(crate) unknown: Vec<InputFile>,
}

impl Source {
    pub(crate) fn list(&self) -> Result<Listing, Error> {
        let folder = self.folder.display();
        if let Some(name) = self.folder.file_name().filter(|_| self.folder.is_file()) {
            let file = InputFile { name: name.to_string_lossy().into(), path: self.folder.clone() };
            return Ok(Listing { files: vec![file], unknown: Vec::new() });
        }
        if !self.folder.is_dir() {
            let hint = "create it and put input files in it";
            return Err(Fault::new(None, "there is no such input folder", hint).of(folder));
        }
        let mut listing = self.walk()?;
        listing.files.sort_by(|a, b| a.name.cmp(&b.name));
        listing.unknown.sort_by(|a, b| a.name.cmp(&b.name));
        if let Some(pair) = listing.files.windows(2).find(|pair| pair[0].name == pair[1].name) {
            let name = printable(&pair[0].name);
            let cause = format!("two files have names that are not UTF-8, and both read `{name}`");
            return Err(Fault::new(None, cause, "rename them").of(folder));
        }
        if listing.files.is_empty() {
            let hint = format!("put your data in this folder; {}", Format::advice());
            return Err(Fault::new(None, self.why_empty(&listing), hint).of(folder));
        }
        Ok(listing)
    }

    fn walk(&self) -> Result<Listing, Error> {
        let mut listing = Listing::default();
        let entries = WalkDir::new(&self.folder).min_depth(1).follow_links(true).into_iter();
        for entry in entries.filter_entry(|entry| !is_clutter(entry) && !self.skips(entry.path())) {
            let entry = match entry {
                Ok(entry) => entry,
                Err(error) => {
                    let path = error.path().unwrap_or(&self.folder).to_owned();
                    // An editor's lock may be a link that leads nowhere.
                    if path.file_name().is_some_and(is_hidden) || self.skips(&path) {
                        continue;
                    }
                    return Err(Fault::from(std::io::Error::from(error)).of(path.display()));
                }
            };
            if entry.file_type().is_dir() || !self.has_wanted_type(entry.path()) {
                continue;
            }
            let is_known = entry.file_type().is_file() && Format::of(entry.path()).is_some();
            let list = if is_known { &mut listing.files } else { &mut listing.unknown };
            list.push(InputFile { name: self.name_of(entry.path()), path: entry.into_path() });
        }
        Ok(listing)
    }

    fn name_of(&self, path: &Path) -> String {
        let below = path.strip_prefix(&self.folder).unwrap_or(path);
        below.iter().map(OsStr::to_string_lossy).collect::<Vec<_>>().join("/")
    }

    fn has_wanted_type(&self, path: &Path) -> bool {
        let Some(extensions) = &self.extensions else { return true };
        extensions.iter().any(|extension| has_extension(path, extension))
    }

    /// Whether agac writes this file or folder, or `exclude_files` names it.
    fn skips(&self, path: &Path) -> bool {
        self.own.iter().any(|own| own == path)
            || self.excluded.iter().any(|pattern| matches(pattern, &self.name_of(path)))
    }

    fn why_empty(&self, listing: &Listing) -> String {
        match (listing.unknown.first(), &self.extensions) {
            (Some(file), _) => {
                format!("no input files: `{}` is not of a kind that can be read", file.name)
            }
            (None, Some(extensions)) => {
                format!("no input files match `file_type` ({})", extensions.join(", "))
            }
            (None, None) if self.excluded.is_empty() => "no input files".to_owned(),
            (None, None) => "no input files besides those that `exclude_files` names".to_owned(),
        }
    }
}

/// A pattern with no slash is matched against the last part of the name, at any depth.
fn matches(pattern: &Pattern, name: &str) -> bool {
    let options = MatchOptions {
        case_sensitive: false,
        require_literal_separator: true,
        ..MatchOptions::new()
    };
    let last = name.rsplit('/').next().unwrap_or(name);
    // A name such as `report [old].pdf` may be written as it is.
    [name, last].iter().any(|text| *text == pattern.as_str() || pattern.matches_with(text, options))
}

fn is_hidden(name: &OsStr) -> bool {
    name.as_encoded_bytes().starts_with(b".")
}

/// What editors, file managers and archivers leave beside the data.
fn is_clutter(entry: &DirEntry) -> bool {
    let name = entry.file_name().to_string_lossy();
    if entry.file_type().is_dir() {
        return is_hidden(entry.file_name()) || name == "__MACOSX";
    }
    is_hidden(entry.file_name())
        || CLUTTER_NAMES.iter().any(|known| known.eq_ignore_ascii_case(&name))
        || CLUTTER_STARTS.iter().any(|start| name.starts_with(start))
        || CLUTTER_ENDS.iter().any(|end| name.ends_with(end))
}
