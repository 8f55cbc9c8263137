//! Writes minimal `.xlsx` files for the tests.

use std::io::{Cursor, Write};

use serde_json::Value;

const RELATIONS: &str = "http://schemas.openxmlformats.org/officeDocument/2006/relationships";

/// One sheet of a test workbook.
#[derive(Default)]
pub(crate) struct Sheet {
    pub name: &'static str,
    /// A list of rows. A cell is a plain value, `{"number": 5, "format": "000"}`, or
    /// `{"formula": "A1", "result": 5}` with or without its result.
    pub rows: Value,
    /// The merged ranges, such as `A1:B2`.
    pub merged: &'static [&'static str],
    pub is_hidden: bool,
}

impl Sheet {
    pub(crate) fn new(name: &'static str, rows: Value) -> Self {
        Self { name, rows, ..Self::default() }
    }

    /// Returns the sheet's XML, and adds the number formats that it uses to `formats`.
    fn to_xml(&self, formats: &mut Vec<String>) -> String {
        let mut xml = "<worksheet><sheetData>".to_owned();
        for (line, row) in (1..).zip(self.rows.as_array().unwrap()) {
            xml += &format!("<row r=\"{line}\">");
            for (letter, cell) in ('A'..).zip(row.as_array().unwrap()) {
                xml += &format!("<c r=\"{letter}{line}\"{}</c>", cell_xml(cell, formats));
            }
            xml += "</row>";
        }
        xml += "</sheetData><mergeCells>";
        for range in self.merged {
            xml += &format!("<mergeCell ref=\"{range}\"/>");
        }
        xml + "</mergeCells></worksheet>"
    }
}

/// Returns a cell's attributes and content, and adds its number format to `formats`.
fn cell_xml(cell: &Value, formats: &mut Vec<String>) -> String {
    if let Some(format) = cell["format"].as_str() {
        formats.push(escaped(format));
        return format!(" s=\"{}\"><v>{}</v>", formats.len(), cell["number"]);
    }
    if let Some(formula) = cell["formula"].as_str() {
        let result = cell.get("result").map(Value::to_string).unwrap_or_default();
        return format!("><f>{}</f><v>{result}</v>", escaped(formula));
    }
    match cell {
        Value::Null => ">".to_owned(),
        Value::String(text) => format!(" t=\"inlineStr\"><is><t>{}</t></is>", escaped(text)),
        number => format!("><v>{number}</v>"),
    }
}

fn escaped(text: &str) -> String {
    quick_xml::escape::escape(text).into_owned()
}

/// Returns the bytes of a workbook with these sheets.
pub(crate) fn workbook(sheets: &[Sheet]) -> Vec<u8> {
    workbook_with(sheets, "")
}

/// Returns a workbook whose main part ends with the XML in `settings`.
pub(crate) fn workbook_with(sheets: &[Sheet], settings: &str) -> Vec<u8> {
    let mut archive = zip::ZipWriter::new(Cursor::new(Vec::new()));
    let mut add = |name: &str, xml: &str| {
        archive.start_file(name, zip::write::SimpleFileOptions::default()).unwrap();
        archive.write_all(xml.as_bytes()).unwrap();
    };
    let link = |id: usize, kind: &str, target: &str| {
        format!("<Relationship Id=\"r{id}\" Type=\"{RELATIONS}/{kind}\" Target=\"{target}\"/>")
    };
    let main = link(1, "officeDocument", "xl/workbook.xml");
    add("_rels/.rels", &format!("<Relationships>{main}</Relationships>"));

    let mut list = String::new();
    let mut links = String::new();
    let mut formats = Vec::new();
    for (id, sheet) in (1..).zip(sheets) {
        let state = if sheet.is_hidden { "hidden" } else { "visible" };
        list += &format!("<sheet name=\"{}\" state=\"{state}\" r:id=\"r{id}\"/>", sheet.name);
        links += &link(id, "worksheet", &format!("sheet{id}.xml"));
        add(&format!("xl/sheet{id}.xml"), &sheet.to_xml(&mut formats));
    }
    add("xl/workbook.xml", &format!("<workbook><sheets>{list}</sheets>{settings}</workbook>"));
    add("xl/_rels/workbook.xml.rels", &format!("<Relationships>{links}</Relationships>"));

    // The ids below this are the built-in number formats.
    let first_custom_format = 164;
    let mut codes = String::new();
    let mut styles = "<xf numFmtId=\"0\"/>".to_owned();
    for (id, code) in (first_custom_format..).zip(formats) {
        codes += &format!("<numFmt numFmtId=\"{id}\" formatCode=\"{code}\"/>");
        styles += &format!("<xf numFmtId=\"{id}\"/>");
    }
    let parts = format!("<numFmts>{codes}</numFmts><cellXfs>{styles}</cellXfs>");
    add("xl/styles.xml", &format!("<styleSheet>{parts}</styleSheet>"));
    archive.finish().unwrap().into_inner()
}
