//! Tests of the parts of a PDF or a Word document that are reported as unread.

use std::io::{Cursor, Write};
use std::path::PathBuf;

use super::{DataSource, DocumentKind, FileReadOutcome};

const TEXT: &str = "BT /F 10 Tf 100 400 Td (Rye) Tj ET";
const IMAGE: &str = "q 600 0 0 800 0 0 cm BI /W 1 /H 1 /CS /G /BPC 8 /F /AHx ID 00> EI Q ";

/// Returns a PDF with a page for each content, which says that it has `stated_page_count` pages.
fn pdf(contents: &[&str], stated_page_count: usize) -> String {
    let mut kids = String::new();
    let mut streams = String::new();
    for (number, content) in (3..).zip(contents) {
        kids += &format!("<< /Type /Page /Contents {number} 0 R >>");
        let length = content.len();
        streams +=
            &format!("{number} 0 obj << /Length {length} >> stream\n{content}\nendstream endobj\n");
    }
    format!(
        "%PDF-1.7\n1 0 obj << /Type /Catalog /Pages 2 0 R >> endobj\n\
         2 0 obj << /Type /Pages /Kids [{kids}] /Count {stated_page_count} /MediaBox [0 0 600 800] \
         /Resources << /Font << /F << /Subtype /Type1 /BaseFont /Helvetica >> >> >> >> endobj\n\
         {streams}trailer << /Root 1 0 R >>\n%%EOF"
    )
}

/// Returns a file's text, and the messages about its unread parts.
fn read(kind: DocumentKind, file: impl AsRef<[u8]>) -> (String, Vec<String>) {
    read_with(kind, file, &DataSource::from_folder(PathBuf::new()))
}

fn read_pdf_skipping_scans(file: &str) -> (String, Vec<String>) {
    let source =
        DataSource { skips_scanned_pages: true, ..DataSource::from_folder(PathBuf::new()) };
    read_with(DocumentKind::Pdf, file, &source)
}

fn read_with(
    kind: DocumentKind,
    file: impl AsRef<[u8]>,
    source: &DataSource,
) -> (String, Vec<String>) {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("a");
    std::fs::write(&path, file).unwrap();
    let mut outcome = FileReadOutcome::default();
    let text = super::extract_text(kind, &path, source, &mut outcome).unwrap();
    let messages = outcome.unread_parts.into_iter().map(|error| error.with_file("a").to_string());
    (text, messages.collect())
}

#[test]
fn scanned_pages_are_one_unread_part() {
    let stamped = format!("{IMAGE} BT /F 10 Tf 500 20 Td (No. 7) Tj ET");
    let illustrated = format!("{IMAGE} {TEXT}");
    let file = pdf(&[TEXT, IMAGE, "", IMAGE, IMAGE, &stamped, &illustrated], 7);
    let (text, unread) = read(DocumentKind::Pdf, &file);
    assert_eq!(text, "Rye\n\nNo. 7\n\nRye");
    let [message] = &unread[..] else { panic!("{unread:?}") };
    assert!(message.contains("4 of 7 pages (2, 4-6)"), "{message}");
    assert!(message.contains("OCR") && message.contains("`scanned_pages: skip`"), "{message}");
    assert_eq!(read_pdf_skipping_scans(&file), (text, Vec::new()));
}

#[test]
fn damaged_and_missing_pages_are_unread_even_if_scans_are_skipped() {
    let file = pdf(&[TEXT, "BT /None 10 Tf <80> Tj ET", "BT (cut"], 4);
    let (text, unread) = read_pdf_skipping_scans(&file);
    assert_eq!(text, "Rye");
    assert!(unread[0].contains("only 3 of its 4 pages"), "{unread:?}");
    assert!(unread[1].contains("damage hides text on 2 of 3 pages (2-3)"), "{unread:?}");
}

#[test]
fn a_pdf_that_is_cut_off_is_unread_in_part() {
    let file = pdf(&[TEXT], 1);
    let (text, unread) = read(DocumentKind::Pdf, file.split("trailer").next().unwrap());
    assert_eq!(text, "Rye");
    assert!(unread[0].contains("its end is missing"), "{unread:?}");
}

#[test]
fn a_file_inside_a_word_document_is_unread() {
    let mut archive = zip::ZipWriter::new(Cursor::new(Vec::new()));
    archive.start_file("word/document.xml", zip::write::SimpleFileOptions::default()).unwrap();
    archive.write_all(b"<body><p><r><t>Rye</t></r></p><altChunk/></body>").unwrap();
    let (text, unread) = read(DocumentKind::Word, archive.finish().unwrap().into_inner());
    assert_eq!(text, "Rye");
    assert!(unread[0].contains("it holds another file"), "{unread:?}");
}
