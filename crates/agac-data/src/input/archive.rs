//! Opens the zip archive that holds a workbook or a Word document, and refuses one that would
//! exceed the decompression limit.

use std::fs::File;
use std::io::{self, BufRead, BufReader, Read};
use std::path::Path;

use zip::ZipArchive;

use super::InputReadError;
use super::decompression::DecompressionLimit;

/// Office's older formats start with these bytes, and so do the newer ones if they have a password.
const COMPOUND_FILE_MAGIC: &[u8] = b"\xd0\xcf\x11\xe0";

pub(super) type OfficeArchive = ZipArchive<BufReader<File>>;

/// Opens the archive, once it is known to unpack within the limit. `format_name` is what errors
/// call the file, such as "a workbook".
pub(super) fn open(path: &Path, format_name: &str) -> Result<OfficeArchive, InputReadError> {
    let mut file = BufReader::new(File::open(path)?);
    let mut remaining_bytes =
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
        ZipArchive::new(file).map_err(|error| InputReadError::damaged(format_name, error))?;
    for index in 0..archive.len() {
        let part =
            archive.by_index(index).map_err(|error| InputReadError::damaged(format_name, error))?;
        if part.size() > remaining_bytes {
            return Err(DecompressionLimit::DEFLATED.exceeded_error());
        }
        // The size in a part's header may be false, so unpack the part to measure it.
        let size = io::copy(&mut part.take(remaining_bytes + 1), &mut io::sink())
            .map_err(|error| InputReadError::damaged(format_name, error))?;
        remaining_bytes = remaining_bytes
            .checked_sub(size)
            .ok_or_else(|| DecompressionLimit::DEFLATED.exceeded_error())?;
    }
    Ok(archive)
}
