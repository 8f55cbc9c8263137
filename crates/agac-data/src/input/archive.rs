//! The zip archive that a workbook or a Word document is.

use std::fs::File;
use std::io::{self, BufRead, BufReader, Read};
use std::path::Path;

use zip::ZipArchive;

use super::InputReadError;
use super::limits::DecompressionLimit;

/// How Office's older formats start, and the newer ones when they have a password.
const COMPOUND_FILE_MAGIC: &[u8] = b"\xd0\xcf\x11\xe0";

pub(super) type OfficeArchive = ZipArchive<BufReader<File>>;

/// Opens the archive, once it is known to unpack within the limit.
pub(super) fn open(path: &Path, kind: &str) -> Result<OfficeArchive, InputReadError> {
    let mut file = BufReader::new(File::open(path)?);
    let mut allowed =
        DecompressionLimit::DEFLATED.max_unpacked_bytes(file.get_ref().metadata()?.len());
    match file.fill_buf()? {
        [] => return Err(InputReadError::empty_file()),
        start if start.starts_with(COMPOUND_FILE_MAGIC) => {
            let cause = "it has a password, or is in a format of Office 2003 or earlier";
            return Err(InputReadError::new(
                None,
                cause,
                "save it in the current format, with no password",
            ));
        }
        _ => {}
    }
    let mut archive =
        ZipArchive::new(file).map_err(|error| InputReadError::damaged(kind, error))?;
    for index in 0..archive.len() {
        let part = archive.by_index(index).map_err(|error| InputReadError::damaged(kind, error))?;
        if part.size() > allowed {
            return Err(DecompressionLimit::DEFLATED.exceeded_error());
        }
        // The size that a part states is not always true.
        let size = io::copy(&mut part.take(allowed + 1), &mut io::sink())
            .map_err(|error| InputReadError::damaged(kind, error))?;
        allowed = allowed
            .checked_sub(size)
            .ok_or_else(|| DecompressionLimit::DEFLATED.exceeded_error())?;
    }
    Ok(archive)
}
