//! Tests of the parts of a workbook that are reported as unread.

use std::ops::ControlFlow;
use std::path::{Path, PathBuf};

use crate::input::{DataSource, InputFile, SettingPrefix};

/// Returns the number of rows in a file of `tests/inputs`, and the cause of each unread part.
fn read(name: &str, sheets: &[&str]) -> (usize, Vec<String>) {
    let path = Path::new(env!("CARGO_MANIFEST_DIR")).join("../../tests/inputs").join(name);
    let mut source = DataSource::from_folder(PathBuf::new());
    source.sheets = sheets.iter().map(ToString::to_string).collect();
    let mut rows = 0;
    let file = InputFile { name: name.to_owned(), path };
    let outcome = source.read_by_format(&file, SettingPrefix::Input, &mut |_| {
        rows += 1;
        ControlFlow::Continue(())
    });
    (rows, outcome.unwrap().unread_parts.into_iter().map(|error| error.cause).collect())
}

#[test]
fn a_further_visible_sheet_is_unread_until_the_setting_chooses() {
    let cause = "only the sheet `Orders` is read, but there is data in `Notes` too";
    assert_eq!(read("orders.xlsx", &[]), (2, vec![cause.to_owned()]));
    assert_eq!(read("orders.xlsx", &["Orders"]), (2, vec![]));
    assert_eq!(read("orders.xlsx", &["*"]), (3, vec![]));
}

#[test]
fn a_row_whose_formula_has_no_result_is_unread() {
    let cause = "rows are left out, since a formula has no saved result in B2";
    assert_eq!(read("sums.xlsx", &[]), (0, vec![cause.to_owned()]));
}
