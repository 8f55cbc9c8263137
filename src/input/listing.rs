//! Finds the input files in a folder.

use std::ffi::OsStr;
use std::path::Path;

use glob::{MatchOptions, Pattern, PatternError};
use walkdir::WalkDir;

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

/// An entry of `exclude_files`.
#[derive(Clone, Debug)]
pub(crate) struct Exclusion {
    written: String,
    pattern: Pattern,
    /// Whether it is matched against a whole name, and not against the last part at any depth.
    is_anchored: bool,
}

impl Exclusion {
    pub(crate) fn new(written: &str) -> Result<Self, PatternError> {
        let with_slashes = written.replace('\\', "/");
        let path = with_slashes.trim_end_matches('/');
        let pattern = Pattern::new(path.trim_start_matches("./").trim_start_matches('/'))?;
        Ok(Self { written: written.to_owned(), pattern, is_anchored: path.contains('/') })
    }

    fn matches(&self, name: &str) -> bool {
        let options = MatchOptions {
            case_sensitive: false,
            require_literal_separator: true,
            ..MatchOptions::new()
        };
        let last_part = name.rsplit('/').next().unwrap_or(name);
        let text = if self.is_anchored { name } else { last_part };
        // A name such as `report [old].pdf` may be written as it is.
        text == self.pattern.as_str() || self.pattern.matches_with(text, options)
    }
}

/// The files are sorted by name.
#[derive(Debug, Default)]
pub(crate) struct Listing {
    pub(crate) files: Vec<InputFile>,
    /// The files of a kind that cannot be read.
    pub(crate) unknown: Vec<InputFile>,
    /// The entries of `exclude_files` that left nothing out.
    pub(crate) unused_exclusions: Vec<String>,
}

impl Source {
    pub(crate) fn list(&self) -> Result<Listing, Error> {
        let folder = self.folder.display();
        if let Some(name) = self.folder.file_name().filter(|_| self.folder.is_file()) {
            let file = InputFile { name: name.to_string_lossy().into(), path: self.folder.clone() };
            return Ok(Listing { files: vec![file], ..Listing::default() });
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
        let mut unused: Vec<_> = self.excluded.iter().collect();
        let mut entries = WalkDir::new(&self.folder).min_depth(1).follow_links(true).into_iter();
        while let Some(entry) = entries.next() {
            let (path, kind) = match &entry {
                Ok(entry) => (entry.path(), Some(entry.file_type())),
                Err(error) => (error.path().unwrap_or(&self.folder), None),
            };
            let name = self.name_of(path);
            let is_folder = kind.is_some_and(|kind| kind.is_dir());
            unused.retain(|exclusion| !exclusion.matches(&name));
            if self.skips(path, &name, is_folder) {
                if is_folder {
                    entries.skip_current_dir();
                }
                continue;
            }
            // A broken link may stand for a whole folder, unless it is named like a file.
            let is_broken_file_link =
                path.extension().is_some() && path.is_symlink() && !path.exists();
            if let Err(error) = &entry
                && !is_broken_file_link
            {
                let cause = error.io_error().map_or_else(|| error.to_string(), ToString::to_string);
                return Err(Fault::unreadable(cause).of(path.display()));
            }
            if is_folder || !self.has_wanted_type(path) {
                continue;
            }
            let is_known = kind.is_none_or(|kind| kind.is_file()) && Format::of(path).is_some();
            let list = if is_known { &mut listing.files } else { &mut listing.unknown };
            list.push(InputFile { name, path: path.to_owned() });
        }
        listing.unused_exclusions =
            unused.iter().map(|exclusion| exclusion.written.clone()).collect();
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

    /// Whether a file or folder is clutter, is written by agac, or is named by `exclude_files`.
    fn skips(&self, path: &Path, name: &str, is_folder: bool) -> bool {
        let is_below_folder = path != self.folder;
        is_below_folder
            && (is_clutter(&path.file_name().unwrap_or_default().to_string_lossy(), is_folder)
                || self.own.iter().any(|own| own == path)
                || self.excluded.iter().any(|exclusion| exclusion.matches(name)))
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

/// Whether editors, file managers or archivers leave something of this name beside the data.
fn is_clutter(name: &str, is_folder: bool) -> bool {
    if is_folder {
        return name.starts_with('.') || name == "__MACOSX";
    }
    name.starts_with('.')
        || CLUTTER_NAMES.iter().any(|known| known.eq_ignore_ascii_case(name))
        || CLUTTER_STARTS.iter().any(|start| name.starts_with(start))
        || CLUTTER_ENDS.iter().any(|end| name.ends_with(end))
}
