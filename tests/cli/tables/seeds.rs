//! Tests CSV files and workbooks as seed data.

use serde_json::{Value, json};

use super::xlsx::{Sheet, workbook, workbook_with};
use crate::support::{Mock, Output, Project, Reply};

/// Returns a project whose prompt is the seed `rates` as JSON. `seed` is that seed's setting, and
/// `name` is its file.
fn project(seed: &str, name: &str, content: impl AsRef<[u8]>) -> Project {
    let project = Project::new(&format!(
        "
actions:
  - name: price
    prompt: '{{{{ seed.rates | tojson }}}}'
    schema: {{ok: boolean}}
    context_scope:
      seed:
        rates: {seed}"
    ));
    project.rows(json!([{"land": "at"}])).write(&format!("seed_data/{name}"), content);
    project
}

/// Returns what a run prints, and the seed as the model receives it.
#[track_caller]
fn run_with_seed(seed: &str, name: &str, content: impl AsRef<[u8]>) -> (Output, Value) {
    let mock = Mock::new(|_| Reply::json(json!({"ok": true})));
    let output = project(seed, name, content).served_by(&mock).run(&[]).exits(0);
    let prompt = mock.take()[0].text();
    let mut values = serde_json::Deserializer::from_str(&prompt).into_iter();
    (output, values.next().unwrap().unwrap())
}

#[track_caller]
fn validate_expecting_error(name: &str, content: impl AsRef<[u8]>) -> Output {
    project(&format!("$file:{name}"), name, content).agac(&["validate"]).exits(1)
}

#[test]
fn a_seed_table_is_read_as_input_is() {
    let expected = json!([{"land": "at", "vat": "10"}, {"land": "de", "vat": "7"}]);
    for (name, text) in [
        ("a.csv", "\u{feff}land;vat\r\nat;10\r\n;\r\nde;7\r\n"),
        ("a.csv", "land, vat\nat, 10\nde, 7\n"),
        ("a.csv", "Tax on bread,,\nland,vat,\nat,10,\nde,7,\n"),
        ("a.TSV", "land\tvat\nat\t10\nde\t7\n"),
    ] {
        assert_eq!(run_with_seed(&format!("$file:{name}"), name, text).1, expected, "{text}");
    }
    let sheet = Sheet::new("Tax", json!([["land", "vat"], ["at", "10"], ["de", "7"]]));
    assert_eq!(run_with_seed("$file:a.xlsx", "a.xlsx", workbook(&[sheet])).1, expected);
}

#[test]
fn an_ambiguous_seed_names_the_setting_that_resolves_it() {
    let text = "Flour pairs\nrye;spelt\noat;wheat\n";
    validate_expecting_error("a.csv", text)
        .says("seed_data/a.csv:1: the column names could be on this line or on line 2")
        .says("set `header_row` to their line")
        .says("{file: $file:a.csv, ");
    let expected = json!([{"rye": "oat", "spelt": "wheat"}]);
    assert_eq!(run_with_seed("{file: $file:a.csv, header_row: 2}", "a.csv", text).1, expected);
    let chosen = "{select_by: source.land, files: {at: $file:a.csv}, header_row: 2}";
    assert_eq!(run_with_seed(chosen, "a.csv", text).1, expected);

    let latin = b"shop\ncaf\xe9\n";
    validate_expecting_error("a.csv", latin).says("name its encoding in `encoding`");
    let rows = run_with_seed("{file: $file:a.csv, encoding: latin1}", "a.csv", latin).1;
    assert_eq!(rows, json!([{"shop": "café"}]));
}

#[test]
fn totals_are_left_out_of_a_seed_unless_it_keeps_them() {
    let text = "item,n\nrye,4\noat,5\nTotal,9\n";
    let (output, rows) = run_with_seed("$file:a.csv", "a.csv", text);
    output.says("left out the totals on line 4").says("set `summary_rows: keep`");
    assert_eq!(rows.as_array().unwrap().len(), 2);
    let rows = run_with_seed("{file: $file:a.csv, summary_rows: keep}", "a.csv", text).1;
    assert_eq!(rows[2], json!({"item": "Total", "n": "9"}));
}

#[test]
fn a_second_sheet_is_an_error_until_one_is_chosen() {
    let sheets =
        [Sheet::new("Old", json!([["vat"], [9]])), Sheet::new("New", json!([["vat"], [10]]))];
    validate_expecting_error("a.xlsx", workbook(&sheets))
        .says("only the sheet `Old` is read, but there is data in `New` too")
        .says("set `sheet`");
    let rows = run_with_seed("{file: $file:a.xlsx, sheet: New}", "a.xlsx", workbook(&sheets)).1;
    assert_eq!(rows, json!([{"vat": 10}]));
}

#[test]
fn a_formula_with_no_result_is_an_error() {
    let sheet = |cell: Value| [Sheet::new("Tax", json!([["net", "gross"], [10, cell]]))];
    validate_expecting_error("a.xlsx", workbook(&sheet(json!({"formula": "A2*2"}))))
        .says("no saved result in B2");

    let zero = sheet(json!({"formula": "A2*2", "result": 0}));
    let from_script = workbook_with(&zero, r#"<calcPr fullCalcOnLoad="1"/>"#);
    validate_expecting_error("a.xlsx", from_script).says("no saved result in B2");
    assert_eq!(
        run_with_seed("$file:a.xlsx", "a.xlsx", workbook(&zero)).1,
        json!([{"net": 10, "gross": 0}])
    );
}

#[test]
fn one_file_can_be_two_seeds() {
    let sheets =
        [Sheet::new("Old", json!([["vat"], [9]])), Sheet::new("New", json!([["vat"], [10]]))];
    let seeds =
        "{file: $file:a.xlsx, sheet: Old}\n        next: {file: $file:a.xlsx, sheet: Newer}";
    let project = project(seeds, "a.xlsx", workbook(&sheets));
    project.agac(&["validate"]).exits(1).says("there is no sheet `Newer`");
}
