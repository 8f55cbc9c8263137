//! Opens a workbook with calamine, after repairing its zip archive if calamine would refuse it.

use std::fs::File;
use std::io::{BufReader, Seek};
use std::path::Path;

use calamine::{Reader, Xlsx};
use zip::ZipWriter;
use zip::result::ZipResult;

use crate::input::InputReadError;
use crate::input::archive::OfficeArchive;
use crate::input::parser_panic::catch_parser_panic;

pub(super) const FORMAT_NAME: &str = "a workbook";

pub(super) type XlsxFile = Xlsx<BufReader<File>>;

/// Opens the workbook at `path`, which is already open as `archive`.
pub(super) fn open(path: &Path, archive: &mut OfficeArchive) -> Result<XlsxFile, InputReadError> {
    let file = if archive.validate_header_consistency().is_ok() {
        File::open(path)?
    } else {
        repack_archive(archive).map_err(|error| InputReadError::damaged(FORMAT_NAME, error))?
    };
    catch_parser_panic(FORMAT_NAME, || Xlsx::new(BufReader::new(file)))
}

/// Copies the archive to a temporary file, with new headers. A zip file has a local and a central
/// header for each part. Some writers let the two differ, for example in the timestamp, and
/// calamine refuses that.
fn repack_archive(archive: &mut OfficeArchive) -> ZipResult<File> {
    let mut copy = ZipWriter::new(tempfile::tempfile()?);
    for index in 0..archive.len() {
        copy.raw_copy_file(archive.by_index_raw(index)?)?;
    }
    let mut file = copy.finish()?;
    file.rewind()?;
    Ok(file)
}
