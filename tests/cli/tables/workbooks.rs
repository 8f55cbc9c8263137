//! Tests how a workbook's merged cells, zero-padded numbers and several sheets are read.

use serde_json::{Value, json};

use super::xlsx::{Sheet, workbook};
use super::{
    column_names, reader_project, rows_of, run_expecting_error, run_on_file, set_data_source,
};

/// Returns the rows that agac reads from a sheet with these merged ranges.
fn merged_rows(rows: Value, merged: &'static [&'static str]) -> Value {
    run_on_file("", "in.xlsx", workbook(&[Sheet { merged, ..Sheet::new("May", rows) }])).1
}

#[test]
fn a_merged_value_is_in_each_cell_that_it_covers() {
    let rows = json!([
        ["Rota of May"],
        ["team", "early", "late", "hours"],
        ["Oven", "Ann", null, 8],
        [null, null, null, 6],
        ["Shop", "Bo", null, 4],
    ]);
    let expected = json!([
        {"team": "Oven", "early": "Ann", "late": "Ann", "hours": 8},
        {"team": "Oven", "early": "Ann", "late": "Ann", "hours": 6},
        {"team": "Shop", "early": "Bo", "late": null, "hours": 4},
    ]);
    assert_eq!(merged_rows(rows, &["A1:D1", "A3:A4", "B3:C4"]), expected);
}

#[test]
fn cells_that_are_merged_only_to_be_larger_give_one_field_and_one_record() {
    let rows = json!([["note", null, "n"], ["soft", null, 1], [], ["warm", null, 2]]);
    let expected = json!([{"note": "soft", "n": 1}, {"note": "warm", "n": 2}]);
    assert_eq!(merged_rows(rows, &["A1:B1", "A2:B3", "C2:C3", "A4:B4"]), expected);
}

#[test]
fn merged_names_name_each_column_below_them() {
    let one_row = json!([["Baker", null, "Age"], ["Ann", "Roe", 31], ["Bo", "Lind", 45]]);
    assert_eq!(column_names(&merged_rows(one_row, &["A1:B1"])), "Baker|Baker_2|Age");

    let two_rows = json!([
        ["Shop", "Baker", null, null],
        [null, "Early", "Late", "Spare"],
        ["Bonn", "Ann", "Bo", "Cy"],
    ]);
    let expected =
        json!([{"Shop": "Bonn", "Baker Early": "Ann", "Baker Late": "Bo", "Spare": "Cy"}]);
    assert_eq!(merged_rows(two_rows, &["A1:A2", "B1:C1"]), expected);

    let with_units = json!([["item", "weight"], [null, "kg"], ["rye", 2]]);
    assert_eq!(merged_rows(with_units, &["A1:A2"]), json!([{"item": "rye", "weight": 2}]));
}

#[test]
fn a_padded_number_is_read_as_it_is_shown() {
    let cases = [
        (r"00000\-0000", json!(5_011_234), json!("00501-1234")),
        ("000-00-0000", json!(1_020_304), json!("001-02-0304")),
        (r"\(000\)\ 000\-0000", json!(301_234_567), json!("(030) 123-4567")),
        (r"0#\ ##\ ##\ ##\ ##", json!(123_456_789), json!("01 23 45 67 89")),
        (r#""No. "0000"#, json!(42), json!("No. 0042")),
        ("\"0\"#", json!(171), json!("0171")),
        (r"000\.000", json!(1234), json!("001.234")),
        ("[$-407][Blue]00000_);@", json!(501), json!("00501")),
        (r"[<=99999]00000;00000\-0000", json!(501), json!("00501")),
        (r"[<=99999]00000;00000\-0000", json!(5_011_234), json!("00501-1234")),
        ("000", json!(12345), json!("12345")),
        ("000", json!(0), json!("000")),
        ("000;-000", json!(-5), json!(-5)),
        ("000", json!(1.5), json!(1.5)),
        ("00.00", json!(5), json!(5)),
        ("#,#00", json!(5), json!(5)),
        ("00%", json!(1), json!(1)),
        ("[$€-407]00", json!(5), json!(5)),
        (r#"00" kg""#, json!(5), json!(5)),
        (r"###\-####", json!(1_234_567), json!(1_234_567)),
    ];
    let mut rows = vec![json!(["n"])];
    rows.extend(
        cases.iter().map(|(format, number, _)| json!([{"number": number, "format": format}])),
    );
    let rows = run_on_file("", "in.xlsx", workbook(&[Sheet::new("May", rows.into())])).1;
    for (index, (format, _, expected)) in cases.iter().enumerate() {
        assert_eq!(&rows[index]["n"], expected, "{format}");
    }
}

#[test]
fn a_workbook_whose_zip_headers_disagree_is_read() {
    // A part's own header has its time at byte 10, and its checksum at byte 14.
    for offset in [10, 14] {
        let mut bytes = workbook(&[Sheet::new("May", json!([["item"], ["rye"]]))]);
        bytes[offset] ^= 1;
        assert_eq!(run_on_file("", "in.xlsx", bytes).1, json!([{"item": "rye"}]));
    }
}

/// Returns two sheets with data, a blank one and a hidden one.
fn months() -> Vec<Sheet> {
    vec![
        Sheet::new("May", json!([["item"], ["rye"]])),
        Sheet::new("Blank", json!([])),
        Sheet::new("June", json!([["Sales of June"], [], ["item", "_sheet"], ["rye", 2]])),
        Sheet { is_hidden: true, ..Sheet::new("Lists", json!([["choice"], ["yes"]])) },
    ]
}

#[test]
fn rows_of_several_sheets_name_their_sheet() {
    let may = json!({"item": "rye", "_sheet": "May"});
    let june = json!({"item": "rye", "_sheet_2": 2, "_sheet": "June"});
    let (output, rows) = run_on_file("sheet: '*'", "in.xlsx", workbook(&months()));
    output.says("hidden sheets are not read").says("`Lists`");
    assert_eq!(rows, json!([may, june]));

    let rows = run_on_file("sheet: [lists, MAY, May]", "in.xlsx", workbook(&months())).1;
    assert_eq!(rows, json!([may, {"choice": "yes", "_sheet": "Lists"}]));
    for single in ["sheet: May", "sheet: [May]"] {
        assert_eq!(run_on_file(single, "in.xlsx", workbook(&months())).1, json!([{"item": "rye"}]));
    }
}

#[test]
fn a_row_keeps_its_id_when_its_workbook_gains_a_sheet() {
    let project = reader_project("sheet: '*'");
    project.stage("in.xlsx", workbook(&months()[..1])).run(&[]).exits(0);
    let id = project.column("read", "/source_guid")[0].clone();
    let mut sheets = months();
    sheets.insert(0, Sheet::new("April", json!([["item"], ["rye"]])));
    project.stage("in.xlsx", workbook(&sheets)).run(&[]).exits(0);
    assert_eq!(project.column("read", "/source_guid")[1], id);
    set_data_source(&project, "sheet: [May, June]");
    project.run(&[]).exits(0);
    assert_eq!(project.column("read", "/source_guid")[0], id);
    assert_eq!(rows_of(&project).as_array().unwrap().len(), 2);
}

#[test]
fn validate_looks_for_a_column_in_every_sheet() {
    let project = reader_project("");
    project.stage("in.xlsx", workbook(&months())).workflow(
        "
defaults: {model_vendor: agac-provider, data_source: {sheet: [May, Lists]}}
actions: [{name: read, prompt: '{{ source._sheet }} {{ source.choice }}', schema: {ok: boolean}}]",
    );
    let output = project.agac(&["validate"]).exits(0);
    assert!(!format!("{output:?}").contains("unknown-column"), "{output:?}");
}

#[test]
fn an_error_names_its_sheet() {
    run_expecting_error("sheet: [May, July]", "in.xlsx", workbook(&months()))
        .says("there is no sheet `July`");
    run_expecting_error("sheet: Blank", "in.xlsx", workbook(&months()))
        .says("the sheet `Blank` is empty");
    let mut sheets = months();
    sheets.push(Sheet::new("July", json!([["Sales of July"], [1, 2], [3, 4]])));
    run_expecting_error("sheet: '*'", "in.xlsx", workbook(&sheets))
        .says("in the sheet `July`, the column names could be on this line or on line 2");
}
