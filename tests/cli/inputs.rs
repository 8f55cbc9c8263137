//! Each kind of input. `tests/inputs/make.py` writes the binary files.

use std::io::{Cursor, Write};

use serde_json::{Value, json};

use crate::support::{Mock, Output, Project, Reply};

/// A project whose one action, `read`, takes every row. `defaults` is the inside of a YAML map.
pub(crate) fn reading(defaults: &str) -> Project {
    let project = Project::new("");
    configure(&project, defaults);
    project
}

pub(crate) fn configure(project: &Project, defaults: &str) {
    project.workflow(&format!(
        "defaults: {{model_vendor: agac-provider, {defaults}}}\nactions: [{{name: read, {ACTION}}}]"
    ));
}

const ACTION: &str = "prompt: go, schema: {ok: boolean}, context_scope: {observe: [source.*]}";

fn fixture(name: &str) -> Vec<u8> {
    std::fs::read(format!("{}/tests/inputs/{name}", env!("CARGO_MANIFEST_DIR"))).unwrap()
}

fn read(name: &str, bytes: impl AsRef<[u8]>) -> (Output, Value) {
    let project = reading("");
    let output = project.stage(name, bytes).run(&[]).exits(0);
    (output, project.column("read", "/content/source"))
}

fn refusal(name: &str, bytes: impl AsRef<[u8]>) -> Output {
    let output = reading("").stage(name, bytes).run(&[]).exits(1).says("\nhint: ");
    assert!(!output.stderr.contains("panicked"), "{}", output.stderr);
    output
}

fn chunks(project: &Project, action: &str) -> Value {
    project.column(action, "/content/source/content")
}

#[test]
fn a_sheet_is_read_as_it_is_shown() {
    let project = reading("data_source: {sheet: Orders}");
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
    let project = reading("data_source: {sheet: notes}");
    project.stage("a.xlsx", fixture("orders.xlsx")).stage("~$a.xlsx", "lock").run(&[]).exits(0);
    assert_eq!(project.column("read", "/content/source"), json!([{"note": "Ask Friday"}]));
    configure(&project, "data_source: {sheet: May}");
    project.run(&[]).exits(1).says("one of `Lists`, `Orders`, `Notes`");
    configure(&project, "data_source: {sheet: Orders, header_row: 2}");
    project.run(&[]).exits(0);
    assert_eq!(project.column("read", "/content/source/Orders of May"), json!(["id", "007", "8"]));
}

#[test]
fn parquet_values_stay_exact() {
    let (output, rows) = read("a.parquet", fixture("events.parquet"));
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
    let text = |name, bytes: &[u8]| read(name, bytes).1[0]["content"].clone();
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
    let (output, rows) = read("a.pdf", fixture("report.pdf"));
    output.says("a.pdf: only shapes and no text on 1 of 3 pages (2)");
    assert_eq!(rows[0]["content"], "Rye costs 2 € at the café.\nOats cost less.\n\nThe end.");
}

#[test]
fn every_unreadable_file_is_named_before_any_call() {
    let mock = Mock::new(|_| Reply::json(json!({"ok": true})));
    let project = Project::new(&format!("actions: [{{name: read, {ACTION}}}]")).served_by(&mock);
    project.stage("a.txt", "fine").stage("b.pdf", fixture("scan.pdf"));
    project.stage("c.pdf", fixture("locked.pdf")).stage("d.xlsx", &fixture("orders.xlsx")[..3000]);
    (project.run(&[]).exits(1))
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
        refusal(name, &archive).says("unpacks to more than 64 MiB and 200 times its size");
    }
    refusal("a.html", "<div>".repeat(100_000)).says("nest more than 1000 levels");
}

#[test]
fn chunk_settings_merge_one_by_one_and_each_action_gets_its_own() {
    let project = Project::new(&format!(
        "
defaults: {{chunk_size: 9, chunk_config: {{chunk_size: 4}}}}
actions:
  - {{name: small, {ACTION}}}
  - {{name: large, chunk_size: 6, record_limit: 2, {ACTION}}}"
    ));
    let settings = "model_vendor: agac-provider, chunk_config: {split_method: chars, overlap: 1}";
    project.write("agent_actions.yml", format!("default_agent_config: {{{settings}}}"));
    project.stage("a.txt", "abcdefghijk").stage("b.json", r#"[{"content": "abcd"}]"#);
    project.stage("empty.md", "\n").run(&[]).exits(0).says("empty.md has no rows");
    assert_eq!(chunks(&project, "small"), json!(["abcd", "defg", "ghij", "jk", "abcd"]));
    assert_eq!(chunks(&project, "large"), json!(["abcdef", "fghijk", "abcd"]));
}

#[test]
fn faulty_chunk_settings_stop_only_what_needs_them() {
    let project = reading("chunk_size: 10");
    project.rows(json!([{"a": 1}])).run(&[]).exits(1).says("an overlap of 10 leaves no room");
    configure(&project, "split_method: char");
    project.run(&[]).exits(0).says("did you mean `chars`?");
    configure(&project, "tokenizer_model: bert");
    project.stage("a.txt", "x").run(&[]).exits(1).says("a.txt: cannot be cut: unknown tokenizer");
}

#[test]
fn a_python_function_can_cut_the_text() {
    let project = reading("split_method: by_bar, chunk_size: 7, chunk_overlap: 2");
    let splitter = |body: &str| {
        let code = format!("def by_bar(text, size, overlap, model):\n    return {body}\n");
        project.write("tools/by_bar.py", code).stage("a.txt", "x|y").run(&[])
    };
    splitter("[*text.split('|'), f'{size} {overlap} {model}']").exits(0);
    assert_eq!(chunks(&project, "read"), json!(["x", "y", "7 2 cl100k_base"]));
    splitter("[text]").exits(0);
    assert_eq!(chunks(&project, "read"), json!(["x|y"]));
    splitter("1 / 0")
        .exits(1)
        .says("a.txt: `by_bar` raised ZeroDivisionError at tools/by_bar.py:2");
    splitter("text").exits(1).says("a.txt: `by_bar` returned no list of strings");

    let project = reading("split_method: twice").env("TOOLS_PATH", "cutters");
    project.write("cutters/twice.py", "def twice(text, *_):\n    return [text, text]\n");
    project.stage("a.txt", "x").run(&[]).exits(0);
    assert_eq!(chunks(&project, "read"), json!(["x", "x"]));
}

#[test]
fn a_local_folder_never_takes_in_the_results() {
    let project = reading("data_source: {type: local, folder: ., file_type: [.JSON]}");
    project.rows(json!([{"a": 1}])).stage("notes.md", "no").run(&[]).exits(0);
    project.run(&[]).exits(0);
    assert_eq!(project.column("read", "/_file"), json!(["staging/in.json"]));
}

#[test]
fn every_repeat_of_a_row_has_its_own_id() {
    let project = reading("");
    project.rows(json!(vec![json!({"a": 1}); 9])).run(&[]).exits(0);
    let ids = project.column("read", "/source_guid");
    let first = ids[0].as_str().unwrap();
    for n in 1..9 {
        let name = format!("agac:repeat:{first}:{n}");
        assert_eq!(ids[n], json!(uuid::Uuid::new_v5(&uuid::Uuid::NAMESPACE_URL, name.as_bytes())));
    }
}
