//! Tests Parquet files, as input and as an export.

use std::fs::{self, File};
use std::sync::Arc;

use parquet::data_type::{ByteArrayType, FixedLenByteArrayType, Int64Type};
use parquet::file::metadata::KeyValue;
use parquet::file::properties::WriterProperties;
use parquet::file::reader::{FileReader, SerializedFileReader};
use parquet::file::writer::SerializedFileWriter;
use parquet::schema::parser::parse_message_type;
use serde_json::{Value, json};

use super::{reader_project, run_expecting_error, run_on_file};
use crate::support::Project;

/// The metadata that pyarrow writes for `wait: duration[s], n: int64, steps: struct<fast:
/// duration[ms], slow: duration[ns]>`.
const ARROW_SCHEMA: &str = "\
    /////zgBAAAQAAAAAAAKAAwABgAFAAgACgAAAAABBAAMAAAACAAIAAAABAAIAAAABAAAAAMAAADYAAAAkAAAAAQAAABE\
    ////AAABDRgAAAAgAAAABAAAAAIAAABEAAAAFAAAAAUAAABzdGVwcwAAAKz///90////AAABEhAAAAAYAAAABAAAAAAA\
    AAAEAAAAc2xvdwAAAABm////AAADAKD///8AAAESEAAAABwAAAAEAAAAAAAAAAQAAABmYXN0AAAAAAQABAAEAAAAzP//\
    /wAAAQIQAAAAHAAAAAQAAAAAAAAAAQAAAG4AAAAIAAwACAAHAAgAAAAAAAABQAAAABAAFAAIAAYABwAMAAAAEAAQAAAA\
    AAABEhAAAAAcAAAABAAAAAAAAAAEAAAAd2FpdAAABgAIAAYABgAAAAAAAAA=";

enum ParquetCell {
    Integer(i64),
    Bytes(&'static [u8]),
    /// An interval of months, days and milliseconds.
    Interval([u32; 3]),
}

/// Returns a file of one row. `cells` has a value for each column of `schema`, all of which are
/// required. `metadata` is a key and a value for the file's footer.
fn parquet_file(schema: &str, cells: &[ParquetCell], metadata: Option<(&str, &str)>) -> Vec<u8> {
    let schema = parse_message_type(&format!("message row {{ {schema} }}")).unwrap();
    let key_values =
        metadata.map(|(key, value)| vec![KeyValue::new(key.to_owned(), value.to_owned())]);
    let properties = WriterProperties::builder().set_key_value_metadata(key_values).build();
    let mut writer =
        SerializedFileWriter::new(Vec::new(), Arc::new(schema), Arc::new(properties)).unwrap();
    let mut group = writer.next_row_group().unwrap();
    for cell in cells {
        let mut column = group.next_column().unwrap().unwrap();
        let written = match cell {
            ParquetCell::Integer(number) => {
                column.typed::<Int64Type>().write_batch(&[*number], None, None)
            }
            ParquetCell::Bytes(bytes) => {
                column.typed::<ByteArrayType>().write_batch(&[bytes.to_vec().into()], None, None)
            }
            ParquetCell::Interval(parts) => {
                let bytes = parts.map(u32::to_le_bytes).concat();
                column.typed::<FixedLenByteArrayType>().write_batch(&[bytes.into()], None, None)
            }
        };
        written.unwrap();
        column.close().unwrap();
    }
    group.close().unwrap();
    writer.into_inner().unwrap()
}

#[test]
fn intervals_are_read() {
    let column = |name| format!("required fixed_len_byte_array(12) {name} (INTERVAL);");
    let schema = ["long", "days", "zero"].map(column).concat();
    let cells = [[14, 3, 3_600_500], [0, 2, 0], [0, 0, 0]].map(ParquetCell::Interval);
    let rows = run_on_file("", "in.parquet", parquet_file(&schema, &cells, None)).1;
    assert_eq!(rows, json!([{"long": "P1Y2M3DT1H0.5S", "days": "P2D", "zero": "PT0S"}]));
}

#[test]
fn durations_are_read_in_the_unit_in_the_arrow_metadata() {
    let schema = "required int64 wait; required int64 n;
        required group steps { required int64 fast; required int64 slow; }";
    let cells = [93_600, 7, -1500, 1].map(ParquetCell::Integer);
    let rows = run_on_file(
        "",
        "in.parquet",
        parquet_file(schema, &cells, Some(("ARROW:schema", ARROW_SCHEMA))),
    )
    .1;
    let steps = json!({"fast": "-PT1.5S", "slow": "PT0.000000001S"});
    assert_eq!(rows, json!([{"wait": "PT26H", "n": 7, "steps": steps}]));

    let cut_off = Some(("ARROW:schema", &ARROW_SCHEMA[..80]));
    assert_eq!(run_on_file("", "in.parquet", parquet_file(schema, &cells, cut_off)).1[0]["n"], 7);
}

#[test]
fn variants_and_periods_are_refused_by_column() {
    let parts = "{ required binary metadata; required binary value; }";
    let cells = [ParquetCell::Bytes(b"\x01\0\0"), ParquetCell::Bytes(b"\x0c\x07")];
    let marked = parquet_file(&format!("required group extra (VARIANT) {parts}"), &cells, None);
    run_expecting_error("", "in.parquet", marked)
        .says("the column `extra` holds variants")
        .says("JSON");

    let spark = r#"{"fields":[{"name":"extra","type":"variant"}]}"#;
    let metadata = Some(("org.apache.spark.sql.parquet.row.metadata", spark));
    let unmarked = parquet_file(&format!("required group extra {parts}"), &cells, metadata);
    run_expecting_error("", "in.parquet", unmarked).says("the column `extra` holds variants");

    let pandas = r#"{"columns": [{"field_name": "month", "numpy_type": "period[M]"}]}"#;
    let periods = parquet_file(
        "required int64 month;",
        &[ParquetCell::Integer(650)],
        Some(("pandas", pandas)),
    );
    run_expecting_error("", "in.parquet", periods).says("the column `month` holds pandas periods");
}

#[test]
fn columns_of_one_name_are_both_read() {
    let file = parquet_file(
        "required int64 n; required int64 n;",
        &[1, 2].map(ParquetCell::Integer),
        None,
    );
    assert_eq!(run_on_file("", "in.parquet", file).1, json!([{"n": 1, "n_2": 2}]));
}

/// Runs on these JSON rows, and exports them to `out.parquet`.
fn exported(rows: &str) -> Project {
    let project = reader_project("");
    project.stage("in.json", rows).run(&[]).exits(0);
    project
        .agac(&["records", "-w", "flow", "--field", "content.source", "-o", "out.parquet"])
        .exits(0);
    project
}

/// Returns the rows that agac reads from the project's `out.parquet`.
fn read_back(project: &Project) -> Value {
    run_on_file("", "in.parquet", fs::read(project.root().join("out.parquet")).unwrap()).1
}

#[test]
fn an_export_changes_no_digit() {
    let rows = r#"[{"long": 1234567890123456.7, "odd": 9.999999999999999, "tiny": 1e-400,
        "float": 0.30000000000000004}]"#;
    let rows = read_back(&exported(rows));
    assert_eq!(rows[0]["content.source.long"], "1234567890123456.7");
    assert_eq!(rows[0]["content.source.odd"], "9.999999999999999");
    assert_eq!(rows[0]["content.source.tiny"], "1e-400");
    assert_eq!(rows[0]["content.source.float"], json!(0.1 + 0.2));
}

#[test]
fn an_export_keeps_each_value_in_its_row() {
    let rows = r#"[{"n": 0}, {"tags": [1, 2]}, {"n": 2, "tags": []}, {"n": null}, {"tags": [null, 3]}, {"n": 5}]"#;
    let rows = read_back(&exported(rows));
    let column = |name: &str| {
        rows.as_array().unwrap().iter().map(|row| row[name].clone()).collect::<Value>()
    };
    assert_eq!(column("content.source.n"), json!([0, null, 2, null, null, 5]));
    assert_eq!(column("content.source.tags"), json!([null, [1, 2], [], null, [null, 3], null]));
}

/// Each row group costs memory for every column until the file is written.
#[test]
fn empty_cells_do_not_count_towards_a_row_groups_size() {
    let rows: Value = (0..1500).map(|n| json!({format!("field{n}"): n})).collect();
    let project = exported(&rows.to_string());
    let file =
        SerializedFileReader::new(File::open(project.root().join("out.parquet")).unwrap()).unwrap();
    assert_eq!(file.metadata().file_metadata().num_rows(), 1500);
    assert_eq!(file.num_row_groups(), 1);
}
