//! Tests that each kind of input file is read. Other tests of input share its helpers.
//! `tests/inputs/make.py` writes the binary fixtures.

use std::io::{Cursor, Write};

use serde_json::{Value, json};

use crate::support::{Mock, Output, Project, Reply};

/// Returns a project whose only action, `read`, takes every row. `defaults` is the inside of a YAML
/// map.
pub(crate) fn reader_project(defaults: &str) -> Project {
    let project = Project::new("");
    set_defaults(&project, defaults);
    project
}

/// Replaces the `defaults` of a project from `reader_project`.
pub(crate) fn set_defaults(project: &Project, defaults: &str) {
    project.workflow(&format!(
        "defaults: {{model_vendor: agac-provider, {defaults}}}\nactions: [{{name: read, {ACTION}}}]"
    ));
}

/// The settings of an action that accepts any row.
pub(crate) const ACTION: &str =
    "prompt: go, schema: {ok: boolean}, context_scope: {observe: [source.*]}";

fn fixture(name: &str) -> Vec<u8> {
    std::fs::read(format!("{}/tests/inputs/{name}", env!("CARGO_MANIFEST_DIR"))).unwrap()
}

/// Runs on this one file, and returns what agac printed and the rows that it read.
fn run_on_file(name: &str, bytes: impl AsRef<[u8]>) -> (Output, Value) {
    let project = reader_project("");
    let output = project.stage(name, bytes).run(&[]).exits(0);
    (output, project.column("read", "/content/source"))
}

/// Runs on a file that agac must refuse with a hint.
fn run_expecting_error(name: &str, bytes: impl AsRef<[u8]>) -> Output {
    let output = reader_project("").stage(name, bytes).run(&[]).exits(1).says("\nhint: ");
    assert!(!output.stderr.contains("panicked"), "{}", output.stderr);
    output
}

#[test]
fn a_sheet_is_read_as_a_spreadsheet_displays_it() {
    let project = reader_project("data_source: {sheet: Orders}");
    project.stage("ORDERS.XLSX", fixture("orders.xlsx")).run(&[]).exits(0);
    let expected = json!([
        {"id": "007", "zip": "00501", "amount": 3, "paid": true, "due": "2024-02-29",
         "took": "09:30:00", "note": "café & <tea>"},
        {"id": "8", "zip": "12345", "amount": 0.1, "paid": false, "due": "2024-03-01T08:05:00",
         "took": "PT26H", "note": null},
    ]);
    assert_eq!(project.column("read", "/content/source"), expected);
}

#[test]
fn settings_choose_the_sheet_and_its_header() {
    let project = reader_project("data_source: {sheet: notes}");
    project.stage("a.xlsx", fixture("orders.xlsx")).stage("~$a.xlsx", "lock").run(&[]).exits(0);
    assert_eq!(project.column("read", "/content/source"), json!([{"note": "Ask Friday"}]));
    set_defaults(&project, "data_source: {sheet: May}");
    project.run(&[]).exits(1).says("one of `Lists`, `Orders`, `Notes`");
    set_defaults(&project, "data_source: {sheet: Orders, header_row: 2}");
    project.run(&[]).exits(0);
    assert_eq!(project.column("read", "/content/source/Orders of May"), json!(["id", "007", "8"]));
}

#[test]
fn parquet_values_stay_exact() {
    let (output, rows) = run_on_file("a.parquet", fixture("events.parquet"));
    output.says("values of `raw` that are not text are read as Base64");
    let expected = r#"[
        {"id": 18446744073709551615, "code": "007", "price": -0.05, "share": 0.1,
         "day": "2024-02-29", "local": "2024-02-29T12:00:00.00025",
         "utc": "2024-02-29T12:00:00.00025Z", "time": "12:00:00.00025",
         "key": "00000000-0000-0000-0000-000000000001", "raw": "text",
         "seen": [{"at": "2024-02-29T12:00:00.00025"}, null], "stock": {"1": "rye"}},
        {"id": null, "code": null, "price": 12345678901234567890.10, "share": null,
         "day": "9999-12-31", "local": null, "utc": null, "time": null, "key": null,
         "raw": "/wA=", "seen": [], "stock": null}]"#;
    assert_eq!(rows, serde_json::from_str::<Value>(expected).unwrap());
}

#[test]
fn documents_give_their_text() {
    let text = |name, bytes: &[u8]| run_on_file(name, bytes).1[0]["content"].clone();
    assert_eq!(
        text("a.docx", &fixture("letter.docx")),
        "Rye & oats\nSoak overnight,\tthen\nbake.\ngrain\tnote\tkg\nrye\t\t2\nCafé"
    );
    assert_eq!(text("a.MD", b"\xef\xbb\xbf# Rye\r\n\r\nloaf\r\n"), "# Rye\n\nloaf\n");
    let page = "<title>Rye</title><style>p {}</style><script>x < 1</script><!-- no -->
        <p>Soak <b>over</b>night,\n then<br>bake &amp; eat<ul><li>one<li>two</ul>
        <table><tr><th>a<th>b<th>c<tr><td><p>1<td><td>3</table><pre>  if\n    x</pre>";
    assert_eq!(
        text("a.html", page.as_bytes()),
        "Rye\n\nSoak overnight, then\nbake & eat\n\none\ntwo\n\na\tb\tc\n1\t\t3\n\n  if\n    x"
    );
    let (output, rows) = run_on_file("a.pdf", fixture("report.pdf"));
    output.says("a.pdf: only shapes and no text on 1 of 3 pages (2)");
    assert_eq!(rows[0]["content"], "Rye costs 2 € at the café.\nOats cost less.\n\nThe end.");
}

#[test]
fn every_unreadable_file_is_named_before_any_call() {
    let mock = Mock::new(|_| Reply::json(json!({"ok": true})));
    let project = Project::new(&format!("actions: [{{name: read, {ACTION}}}]")).served_by(&mock);
    project.stage("a.txt", "fine").stage("b.pdf", fixture("scan.pdf"));
    project.stage("c.pdf", fixture("locked.pdf")).stage("d.xlsx", &fixture("orders.xlsx")[..3000]);
    project
        .run(&[])
        .exits(1)
        .says("b.pdf: this PDF has no text")
        .says("scanned_pages: skip")
        .says("c.pdf: it has a password")
        .says("d.xlsx: cannot be read as a workbook");
    assert!(mock.take().is_empty());
}

#[test]
fn files_past_the_limits_are_refused() {
    let mut archive = zip::ZipWriter::new(Cursor::new(Vec::new()));
    let options = zip::write::SimpleFileOptions::default();
    archive.start_file("word/document.xml", options).unwrap();
    archive.write_all(&vec![b' '; 65 << 20]).unwrap();
    let archive = archive.finish().unwrap().into_inner();
    for name in ["a.docx", "a.xlsx"] {
        run_expecting_error(name, &archive)
            .says("unpacks to more than 64 MiB and 200 times its size");
    }
    run_expecting_error("a.html", "<div>".repeat(100_000)).says("nest more than 1000 levels");
}

#[test]
fn a_local_folder_never_reads_the_results_as_input() {
    let project = reader_project("data_source: {type: local, folder: ., file_type: [.JSON]}");
    project.rows(json!([{"a": 1}])).stage("notes.md", "no").run(&[]).exits(0);
    project.run(&[]).exits(0);
    assert_eq!(project.column("read", "/_file"), json!(["staging/in.json"]));
}

#[test]
fn every_repeat_of_a_row_has_its_own_id() {
    let project = reader_project("");
    project.rows(json!(vec![json!({"a": 1}); 9])).run(&[]).exits(0);
    let ids = project.column("read", "/source_guid");
    let first = ids[0].as_str().unwrap();
    for n in 1..9 {
        let name = format!("agac:repeat:{first}:{n}");
        assert_eq!(ids[n], json!(uuid::Uuid::new_v5(&uuid::Uuid::NAMESPACE_URL, name.as_bytes())));
    }
}
