//! Tests of listing input files, reading CSV and JSON, and chunking.

use std::ops::ControlFlow;

use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use serde_json::{Value, json};

use super::limits::MAX_ROW_BYTES;
use super::{ChunkMethod, Chunking, DataSource, InputFile, Tokenizer};

/// Writes a file and reads it. Returns its rows as a JSON list, or else the error's text.
fn read_with(
    name: &str,
    bytes: impl AsRef<[u8]>,
    configure: fn(&mut DataSource),
) -> Result<Value, String> {
    let folder = tempfile::tempdir().unwrap();
    std::fs::write(folder.path().join(name), bytes).unwrap();
    let mut source = DataSource::from_folder(folder.path().into());
    configure(&mut source);
    let mut rows = Vec::new();
    let result = source.read_file(&source.list_files().unwrap().files[0], &mut |row| {
        rows.push(Value::Object(row));
        ControlFlow::Continue(())
    });
    result.map(|_| rows.into()).map_err(|error| error.to_string())
}

fn read(name: &str, bytes: impl AsRef<[u8]>) -> Result<Value, String> {
    read_with(name, bytes, |_| {})
}

fn utf16(text: &str) -> Vec<u8> {
    text.encode_utf16().flat_map(u16::to_le_bytes).collect()
}

fn expected_rows() -> Result<Value, String> {
    Ok(json!([{"id": "007", "text": "café, hot"}, {"id": "8", "text": ""}]))
}

#[test]
fn common_variants_of_csv_give_the_same_rows() {
    for text in [
        "id,text\n007,\"café, hot\"\n8,\n",
        "\u{feff}id,text\r\n007,\"café, hot\"\r\n8,\"\"",
        "id,text\r007,\"café, hot\"\r8,\r",
        "id,text\r\r\n007,\"café, hot\"\r\r\n8,\r\r\n",
        "id;text\n007;café, hot\n8;\n",
        "id\ttext\n007\tcafé, hot\n8\t\n",
        "sep=:\nid:text\n007:café, hot\n8:\n",
        "\n id ,text,,\n,,,\n007,\"café, hot\",,\n  \n8,,,\n\n",
        "```csv\nid;text\n007;café, hot\n8;\n```\n",
        "Orders,\nid,text\n007,\"café, hot\"\n8,\n",
        "Orders of May\nid;text\n007;café, hot\n8;\n",
        "Orders\nBy,Ann\n\nid,text\n007,\"café, hot\"\n8,\n",
    ] {
        assert_eq!(read("a.CSV", text), expected_rows(), "{text:?}");
        assert_eq!(
            read("a.csv", utf16(&format!("\u{feff}{}", text.trim_start_matches('\u{feff}')))),
            expected_rows(),
            "{text:?}"
        );
    }
}

#[test]
fn cells_keep_their_text() {
    let text = "a\tb\n\"Best\" ever\t5\" disk\n\"two\r\n\r\nlines \"\"x\"\"\"\t 1,5 \n";
    let rows =
        json!([{"a": "\"Best\" ever", "b": "5\" disk"}, {"a": "two\n\nlines \"x\"", "b": " 1,5 "}]);
    assert_eq!(read("a.tsv", text), Ok(rows));
    assert_eq!(
        read("a.csv", "text\n\nnice;cheap\nbad\n"),
        Ok(json!([{"text": "nice;cheap"}, {"text": "bad"}]))
    );
    assert_eq!(read("a.csv", "a, b\n1, \"x\"\n"), Ok(json!([{"a": "1", "b": "x"}])));
    assert_eq!(read("a.csv", ",a\n0,x\n"), Ok(json!([{"": "0", "a": "x"}])));
    assert_eq!(read("a.csv", "a,b\n"), Ok(json!([])));
}

#[test]
fn settings_settle_what_is_ambiguous() {
    let rows = read_with("a.csv", b"\"a;b\nid;text\n007;caf\xe9, hot\n8;\n", |source| {
        source.encoding = Some(encoding_rs::WINDOWS_1252);
        source.delimiter = Some(b';');
        source.header_row = Some(2);
    });
    assert_eq!(rows, expected_rows());
}

#[test]
fn common_variants_of_json_give_the_same_rows() {
    let first = r#"{"id": "007", "text": "café, hot"}"#;
    let second = r#"{"id": "8", "text": ""}"#;
    for text in [
        format!("[{first},{second}]"),
        format!("\u{feff}[\r\n{first},\r\n{second},\r\n]\r\n"),
        format!("{first}\n{second}"),
    ] {
        assert_eq!(read("a.json", text), expected_rows());
    }
    assert_eq!(
        read("a.jsonl", utf16(&format!("\u{feff}{first}\r\n\r\n{second}\r\n"))),
        expected_rows()
    );
    assert_eq!(read("a.jsonl", format!("[{first},{second}]")), expected_rows());
    let single_object = r#"{"id":12345678901234567890123,"price":1.50,"s":"}\"\\"}"#;
    assert_eq!(read("a.json", single_object).unwrap()[0].to_string(), single_object);
}

#[test]
fn errors_name_the_line_and_give_a_hint() {
    let deep = format!("[\n{{\"a\": {}", "[".repeat(5000));
    let cases: [(&str, &[u8], &str, &str); _] = [
        (
            "a.csv",
            b"a,b\r\n\"x\r\ny\",1\r\n\r\n1,2,3\r\n",
            "a.csv:5: the header on line 1 has 2 columns, but this row has 3",
            "quotes",
        ),
        ("a.csv", b"a,b\n1,2\n3\n", "a.csv:3: the header", "header_row"),
        ("a.csv", b"a,b\nx,y,z\nu,v,w\n", "a.csv:2: the header", "header_row"),
        ("a.csv", b"text\ngood, cheap\nbad, dear\n", "a.csv:2: the header", "quotes"),
        ("a.csv", b"a,b\n1,\"open\n2,x\n", "a.csv:2: a quote", "twice"),
        ("a.csv", b"a,b\n1,\"open\n2,\"x\"\n", "a.csv:2: a quote", "twice"),
        ("a.csv", b"a,b\n1,caf\xe9\n", "a.csv:2: this line is not text", "data_source.encoding"),
        ("a.csv", b"a\0,\0b\0", "a.csv:1: this line is not text", "data_source.encoding"),
        (
            "a.csv",
            b"\xff\xfea\0\n\0\0\xd8b\0",
            "a.csv:2: this line is not text",
            "data_source.encoding",
        ),
        ("a.csv", b"a;b,c\n1;2,3\n", "a.csv:1: the columns could be", "data_source.delimiter"),
        (
            "a.csv",
            b"Saved:,2024\n\na,b\n1,2\n",
            "a.csv:1: the column names could be on this line or on line 3",
            "header_row",
        ),
        (
            "a.csv",
            b"Shop reviews\n\ntext\ngood\nbad\n",
            "a.csv:1: the column names could be on this line or on line 3",
            "header_row",
        ),
        (
            "a.csv",
            b"Shop reviews\ntext\nso good\nso bad\n",
            "a.csv:1: the column names could be on this line or on line 2",
            "header_row",
        ),
        ("a.csv", b"Reviews\n\ntext\nso good\n", "a.csv:1: the column names", "header_row"),
        ("a.csv", b"Export 2024-05\nword\nrye\n", "a.csv:1: the column names", "header_row"),
        ("a.txt", b"one\r\ncaf\xe9", "a.txt:2: this line is not text", "data_source.encoding"),
        ("a.md", b"a\0b\0", "a.md:1: this line is not text", "data_source.encoding"),
        ("a.xlsx", b"a,b\n1,2\n", "a.xlsx: cannot be read as a workbook", "misnamed"),
        ("a.docx", b"\xd0\xcf\x11\xe0", "a.docx: it has a password", "no password"),
        ("a.pdf", b"%PDF-1.4\n", "a.pdf: cannot be read as a PDF", "cut off"),
        ("a.parquet", b"PAR1", "a.parquet: cannot be read as a Parquet file", "cut off"),
        ("a.csv", b"\n", "a.csv: the file is empty", "remove it"),
        ("a.json", b" ", "a.json: the file is empty", "remove it"),
        (
            "a.json",
            b"[{},\n5]",
            "a.json:2: expected a row in braces, found `5]`",
            "list of objects",
        ),
        ("a.json", b"[{},\n{}", "a.json:2: the file ends", "cut off"),
        ("a.json", b"[{\n\"a\": None}]", "a.json:2: invalid JSON", "starts on line 1"),
        (
            "a.json",
            b"[{\n\"a\": \"caf\xe9\"}]",
            "a.json:2: this line is not text",
            "data_source.encoding",
        ),
        ("a.json", deep.as_bytes(), "a.json:2: this row nests more than 100", "flatten"),
        ("a.jsonl", b"{}\n{\"a\": 1\n{}\n", "a.jsonl:3: invalid JSON", "starts on line 2"),
    ];
    for (name, bytes, start, hint) in cases {
        let error = read(name, bytes).unwrap_err();
        assert!(
            error.starts_with(start) && error.split_once("\nhint: ").unwrap().1.contains(hint),
            "{error}"
        );
    }
}

#[test]
fn a_seed_table_names_its_settings_without_the_prefix_of_input() {
    let folder = tempfile::tempdir().unwrap();
    let file = InputFile { name: "a.csv".into(), path: folder.path().join("a.csv") };
    std::fs::write(&file.path, "a;b,c\n1;2,3\n").unwrap();
    let error = DataSource::from_folder(folder.path().into()).read_seed_table(&file).err().unwrap();
    assert_eq!(error.hint, "set `delimiter`");
    assert!(error.needs_setting);
}

#[test]
fn rows_beyond_the_sample_keep_their_lines() {
    let text = format!(
        "a,b\r\n{}3\r\n",
        "1,\"two\r\nlines of text to fill the sample\"\r\n".repeat(10_000)
    );
    assert!(read("a.csv", text).unwrap_err().starts_with("a.csv:20002: "));
}

#[test]
fn an_oversized_row_is_refused() {
    let filler = "x".repeat(MAX_ROW_BYTES + 100_000);
    assert!(
        read("a.csv", format!("a\n\"{filler}"))
            .unwrap_err()
            .starts_with("a.csv:2: this row is larger than 16 MiB")
    );
    assert!(
        read("a.json", format!("{{\"a\": \"{filler}\"}}"))
            .unwrap_err()
            .contains("larger than 16 MiB")
    );
}

#[test]
fn listing_is_sorted_and_skips_junk_files() {
    let folder = tempfile::tempdir().unwrap();
    let mut source = DataSource::from_folder(folder.path().join("in"));
    assert!(source.list_files().unwrap_err().to_string().contains("no such input folder"));
    std::fs::create_dir(&source.folder).unwrap();
    assert!(source.list_files().unwrap_err().to_string().contains("no input files"));
    for name in [
        "z.json",
        "sub/a.CSV",
        "b.xml",
        ".a.json",
        "~$a.csv",
        "Thumbs.db",
        "batch/a.json",
        ".git/a.json",
    ] {
        let path = source.folder.join(name);
        std::fs::create_dir_all(path.parent().unwrap()).unwrap();
        std::fs::write(path, "").unwrap();
    }
    let names = |source: &DataSource| {
        source.list_files().unwrap().files.into_iter().map(|file| file.name).collect::<Vec<_>>()
    };
    assert_eq!(names(&source), ["batch/a.json", "sub/a.CSV", "z.json"]);
    let unsupported = source.list_files().unwrap().unsupported_files;
    assert!(matches!(unsupported.as_slice(), [only] if only.name == "b.xml"));
    source.extensions = Some(vec![".csv".into()]);
    assert_eq!(names(&source), ["sub/a.CSV"]);
}

#[test]
fn a_plain_single_column_has_its_header_in_the_first_row() {
    for text in [
        "Customer name\nAnn\nBob\n",
        "What did you think?\n\nGreat\nNot so good\n",
        "Review text\n\nIt broke on the first day.\nfine\n",
        "Review text\n\nfine\n\nso good\n\nbad\n",
    ] {
        let rows = read("a.csv", text).unwrap();
        assert!(rows[0].get(text.lines().next().unwrap()).is_some(), "{text:?}");
    }
}

fn chunks_of(text: &str, size: usize, overlap: usize, method: ChunkMethod) -> Vec<&str> {
    let file = InputFile { name: "a.txt".into(), path: "a.txt".into() };
    Chunking { size, overlap, method }.split_text(text, &file).unwrap().collect()
}

#[test]
fn tokens_are_cut_between_characters() {
    let tokens = || ChunkMethod::Tokens(Tokenizer::Cl100k);
    let chunks = chunks_of("one two three four five", 3, 1, tokens());
    assert_eq!(chunks, ["one two three", " three four five"]);
    let text = "🦀🦀 crabs螃蟹<|endoftext|>";
    assert_eq!(chunks_of(text, 1, 0, tokens()).concat(), text);
    let text = " ".repeat(1_100_000) + "end";
    assert_eq!(chunks_of(&text, 1, 0, tokens()), [" end"]);
}

#[test]
fn sentences_stay_whole() {
    let text = "One is\nhere. Two is here. Three is here.\n\nA far longer sentence than any chunk can hold stands alone. End.";
    assert_eq!(
        chunks_of(text, 9, 5, ChunkMethod::Sentences(Tokenizer::Cl100k)),
        [
            "One is\nhere. Two is here.",
            "Two is here. Three is here.",
            "A far longer sentence than any chunk can hold stands alone.",
            "End."
        ]
    );
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::default() })]

    #[test]
    fn what_a_csv_writer_saves_reads_back(
        rows in prop::collection::vec(["[aé ,;|\t\n\"]{0,6}x", "[aé ,;|\t\n\"]{0,6}"], 0..6),
        delimiter in prop::sample::select(b",;\t|".to_vec()),
    ) {
        let mut writer = csv::WriterBuilder::new().delimiter(delimiter).from_writer(Vec::new());
        writer.write_record(["one", "two"]).unwrap();
        for row in &rows {
            writer.write_record(row).unwrap();
        }
        let expected = rows.iter().map(|[one, two]| json!({"one": one, "two": two})).collect();
        prop_assert_eq!(read("a.csv", writer.into_inner().unwrap()), Ok(expected));
    }

    #[test]
    fn windows_start_at_every_step_until_the_text_is_covered(text in "[aé🦀]{0,30}", step in 1_usize..8, overlap in 0_usize..8) {
        let characters: Vec<char> = text.chars().collect();
        let window = |start| characters.iter().skip(start).take(step + overlap).collect();
        let adds_text = |&start: &usize| start == 0 || start + overlap < characters.len();
        let starts = (0..characters.len()).step_by(step).filter(adds_text);
        let expected: Vec<String> = starts.map(window).collect();
        prop_assert_eq!(chunks_of(&text, step + overlap, overlap, ChunkMethod::Characters), expected);
    }

    #[test]
    fn any_text_is_read_or_refused_with_a_hint(text in "[aé\u{feff} ,;\r\n\"\\\\{}\\[\\]:1]{0,24}") {
        for name in ["a.csv", "a.json"] {
            prop_assert!(read(name, &text).err().is_none_or(|error| error.starts_with(name) && error.contains("\nhint: ")));
        }
    }
}
