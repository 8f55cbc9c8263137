//! Chooses the sheets to read.

use calamine::{Reader, Sheet, SheetType, SheetVisible};

use super::XlsxFile;
use super::sheet::has_content;
use crate::input::{FileReadOutcome, InputReadError};
use agac_base::diagnostic::quoted_list;

/// Stands for every visible sheet. No sheet can have this name.
const ALL_SHEETS: &str = "*";

/// Whether rows must name their sheet. That depends on the setting alone, so that a row keeps its
/// id when its workbook gains a sheet.
pub(super) fn may_select_several(setting: &[String]) -> bool {
    setting.len() > 1 || setting.iter().any(|name| name == ALL_SHEETS)
}

/// The names of the sheets that `setting` asks for and that hold anything, in the workbook's order.
pub(super) fn select_sheets(
    book: &mut XlsxFile,
    setting: &[String],
    reading: &mut FileReadOutcome,
) -> Result<Vec<String>, InputReadError> {
    let mut sheets = book.sheets_metadata().to_vec();
    sheets.retain(|sheet| sheet.typ == SheetType::WorkSheet);
    let has_name = |sheet: &Sheet, name: &str| sheet.name.to_lowercase() == name.to_lowercase();
    for name in setting.iter().filter(|name| *name != ALL_SHEETS) {
        if !sheets.iter().any(|sheet| has_name(sheet, name)) {
            let names = quoted_list(sheets.iter().map(|sheet| sheet.name.as_str()));
            let hint = format!("set `defaults.data_source.sheet` to one of {names}");
            return Err(InputReadError::new(None, format!("there is no sheet `{name}`"), hint));
        }
    }

    let takes_unnamed = setting.is_empty() || setting.iter().any(|name| name == ALL_SHEETS);
    let mut chosen = Vec::new();
    let mut hidden = Vec::new();
    for sheet in sheets {
        let is_named = setting.iter().any(|name| has_name(&sheet, name));
        if !(is_named || takes_unnamed) || !has_content(book, &sheet.name)? {
            continue;
        }
        if is_named || sheet.visible == SheetVisible::Visible {
            chosen.push(sheet.name);
        } else {
            hidden.push(sheet.name);
        }
    }
    if chosen.is_empty() {
        chosen = std::mem::take(&mut hidden);
    }
    if !hidden.is_empty() {
        reading.warnings.push(format!(
            "hidden sheets are not read unless `defaults.data_source.sheet` names them: {}",
            quoted_list(hidden.iter().map(String::as_str))
        ));
    }
    let Some(first) = chosen.first().cloned() else {
        let hint = "put rows in it, or correct `defaults.data_source.sheet`";
        return Err(match setting {
            [name] if name != ALL_SHEETS => {
                InputReadError::new(None, format!("the sheet `{name}` is empty"), hint)
            }
            _ => InputReadError::empty_file(),
        });
    };
    if setting.is_empty() && chosen.len() > 1 {
        let others = quoted_list(chosen.split_off(1).iter().map(String::as_str));
        let cause = format!("only the sheet `{first}` is read, but there is data in {others} too");
        let hint = "set `defaults.data_source.sheet` to the sheets to read, or to \"*\" for all";
        reading.unread_parts.push(InputReadError::new(None, cause, hint));
    }
    Ok(chosen)
}
