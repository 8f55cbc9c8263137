//! Extracts the text of a Word document: its body, then its footnotes and endnotes.
//!
//! The document is a zip archive of XML parts. `styles` and `numbering` are read first, and then
//! `xml` streams each part that holds text to `writer`.

mod equation;
mod fields;
mod notes;
mod numbering;
mod styles;
mod writer;
mod xml;

use std::io::Read;
use std::path::Path;

use self::numbering::WordNumbering;
use self::styles::WordStyles;
use self::writer::WordTextWriter;
use self::xml::FORMAT_NAME;
use crate::input::archive::{self, OfficeArchive};
use crate::input::limits::MAX_TEXT_BYTES;
use crate::input::{FileReadOutcome, InputReadError};

pub(super) fn extract_text(
    path: &Path,
    outcome: &mut FileReadOutcome,
) -> Result<String, InputReadError> {
    let mut archive = archive::open(path, FORMAT_NAME)?;
    let styles = open_part(&mut archive, "styles")?.map(WordStyles::read).transpose()?;
    let numbering = open_part(&mut archive, "numbering")?.map(WordNumbering::read).transpose()?;
    let mut writer = WordTextWriter::new(styles.unwrap_or_default(), numbering.unwrap_or_default());
    for name in ["document", "footnotes", "endnotes"] {
        match open_part(&mut archive, name)? {
            Some(part) => xml::visit_nodes(part, |node| {
                writer.write_node(node);
                if writer.len() > MAX_TEXT_BYTES {
                    Err(InputReadError::text_too_long())
                } else {
                    Ok(())
                }
            })?,
            None if name == "document" => {
                return Err(InputReadError::damaged(FORMAT_NAME, "it has no body"));
            }
            None => {}
        }
    }
    if writer.has_inserted_file {
        let cause = "it holds another file, which Word has not yet merged into its text";
        outcome.unread_parts.push(InputReadError::new(
            None,
            cause,
            "open it in Word and save it again",
        ));
    }
    if writer.has_old_equation {
        let warning = "equations of the old Equation Editor are pictures, and are left out; \
                       Word can convert them";
        outcome.warnings.push(warning.to_owned());
    }
    Ok(writer.into_text())
}

/// Opens `word/NAME.xml`. Word for the web adds a number, as in `document2.xml`.
fn open_part<'a>(
    archive: &'a mut OfficeArchive,
    name: &str,
) -> Result<Option<impl Read + use<'a>>, InputReadError> {
    let path_prefix = format!("word/{name}");
    let index = archive.file_names_raw().position(|path| {
        let rest = path.strip_prefix(path_prefix.as_bytes());
        let number = rest.and_then(|rest| rest.strip_suffix(b".xml"));
        number.is_some_and(|number| number.iter().all(u8::is_ascii_digit))
    });
    let Some(index) = index else { return Ok(None) };
    archive.by_index(index).map(Some).map_err(|error| InputReadError::damaged(FORMAT_NAME, error))
}
