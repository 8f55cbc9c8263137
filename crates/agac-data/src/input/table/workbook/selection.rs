//! Chooses the sheets of a workbook to read, from the setting `sheet`. Sheets that hold data but
//! are skipped are reported, unless the setting names other sheets.

use agac_base::diagnostic::quoted_list;
use calamine::{Reader, Sheet, SheetType, SheetVisible};

use super::file::XlsxFile;
use super::sheet::has_content;
use crate::input::{FileReadOutcome, InputReadError, SettingPrefix};

/// This stands for every visible sheet. No sheet can have this name.
const ALL_SHEETS: &str = "*";

/// Whether the setting may choose several sheets, in which case each row gets a field with its
/// sheet's name. A row's id is derived from its content, so this depends on the setting alone: the
/// id must not change when the workbook gains a sheet.
pub(super) fn may_select_several(setting: &[String]) -> bool {
    setting.len() > 1 || setting.iter().any(|name| name == ALL_SHEETS)
}

/// Returns the names of the sheets that `setting` asks for and that are not empty, in the
/// workbook's order.
pub(super) fn select_sheets(
    book: &mut XlsxFile,
    setting: &[String],
    prefix: SettingPrefix,
    outcome: &mut FileReadOutcome,
) -> Result<Vec<String>, InputReadError> {
    let mut sheets = book.sheets_metadata().to_vec();
    sheets.retain(|sheet| sheet.typ == SheetType::WorkSheet);
    check_sheets_exist(setting, &sheets)?;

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
        outcome.warnings.push(format!(
            "hidden sheets are not read unless `{prefix}sheet` names them: {}",
            quoted_list(hidden.iter().map(String::as_str))
        ));
    }
    let Some(first) = chosen.first().cloned() else {
        let hint = |prefix| format!("put rows in it, or correct `{prefix}sheet`");
        return Err(match setting {
            [name] if name != ALL_SHEETS => {
                InputReadError::naming_setting(None, format!("the sheet `{name}` is empty"), hint)
            }
            _ => InputReadError::empty_file(),
        });
    };
    if setting.is_empty() && chosen.len() > 1 {
        let others = quoted_list(chosen.split_off(1).iter().map(String::as_str));
        let cause = format!("only the sheet `{first}` is read, but there is data in {others} too");
        let hint =
            |prefix| format!("set `{prefix}sheet` to the sheets to read, or to \"*\" for all");
        outcome.unread_parts.push(InputReadError::naming_setting(None, cause, hint));
    }
    Ok(chosen)
}

fn check_sheets_exist(setting: &[String], sheets: &[Sheet]) -> Result<(), InputReadError> {
    for name in setting.iter().filter(|name| *name != ALL_SHEETS) {
        if !sheets.iter().any(|sheet| has_name(sheet, name)) {
            let names = quoted_list(sheets.iter().map(|sheet| sheet.name.as_str()));
            let cause = format!("there is no sheet `{name}`");
            let hint = |prefix| format!("set `{prefix}sheet` to one of {names}");
            return Err(InputReadError::naming_setting(None, cause, hint));
        }
    }
    Ok(())
}

fn has_name(sheet: &Sheet, name: &str) -> bool {
    sheet.name.to_lowercase() == name.to_lowercase()
}
