//! The text of a Word document: its body, then its footnotes and endnotes.

mod equation;
mod fields;
mod notes;
mod numbering;
mod styles;
mod writer;
mod xml;

use std::io::Read;
use std::path::Path;

use self::numbering::Numbering;
use self::styles::Styles;
use self::writer::Writer;
use super::{Fault, MAX_TEXT_BYTES, Reading};
use crate::input::archive::{self, Archive};

const KIND: &str = "a Word document";

pub(super) fn text(path: &Path, reading: &mut Reading) -> Result<String, Fault> {
    let mut archive = archive::open(path, KIND)?;
    let styles = part(&mut archive, "styles")?.map(Styles::read).transpose()?;
    let numbering = part(&mut archive, "numbering")?.map(Numbering::read).transpose()?;
    let mut writer = Writer::new(styles.unwrap_or_default(), numbering.unwrap_or_default());
    for name in ["document", "footnotes", "endnotes"] {
        match part(&mut archive, name)? {
            Some(part) => xml::read(part, |node| {
                writer.write(node);
                if writer.len() > MAX_TEXT_BYTES { Err(Fault::too_long()) } else { Ok(()) }
            })?,
            None if name == "document" => return Err(Fault::damaged(KIND, "it has no body")),
            None => {}
        }
    }
    if writer.has_inserted_file {
        let cause = "it holds another file, which Word has not yet merged into its text";
        reading.unread.push(Fault::new(None, cause, "open it in Word and save it again"));
    }
    if writer.has_old_equation {
        let warning = "equations of the old Equation Editor are pictures, and are left out; \
                       Word can convert them";
        reading.warnings.push(warning.to_owned());
    }
    Ok(writer.into_text())
}

/// Opens `word/NAME.xml`. Word for the web adds a number, as in `document2.xml`.
fn part<'a>(archive: &'a mut Archive, name: &str) -> Result<Option<impl Read + use<'a>>, Fault> {
    let start = format!("word/{name}");
    let index = archive.file_names_raw().position(|path| {
        let rest = path.strip_prefix(start.as_bytes());
        let number = rest.and_then(|rest| rest.strip_suffix(b".xml"));
        number.is_some_and(|number| number.iter().all(u8::is_ascii_digit))
    });
    let Some(index) = index else { return Ok(None) };
    archive.by_index(index).map(Some).map_err(|error| Fault::damaged(KIND, error))
}
