//! Tests the text extracted from PDF files, which the tests build from raw objects and content
//! operators.

use std::io::Write;

use flate2::Compression;
use flate2::write::ZlibEncoder;

use super::{ONE_CHUNK, chunks_of, project, run_expecting_error, text_of};

/// Page content that is one full-page image, like a scan.
const IMAGE: &str = "q 600 0 0 800 0 0 cm BI /W 1 /H 1 /CS /G /BPC 8 /F /AHx ID 00> EI Q";

/// Builds a PDF. Its pages have Helvetica as `/F`, besides the resources in `fonts` and `forms`.
#[derive(Default)]
struct PdfBuilder {
    /// The objects from number 3 on. The catalog is 1, and the page tree is 2.
    objects: Vec<Vec<u8>>,
    pages: Vec<String>,
    fonts: String,
    forms: String,
}

impl PdfBuilder {
    /// Adds an object, and returns a reference to it.
    fn add(&mut self, object: impl Into<Vec<u8>>) -> String {
        self.objects.push(object.into());
        format!("{} 0 R", self.objects.len() + 2)
    }

    /// Adds a stream with these further dictionary keys, and returns a reference to it.
    fn stream(&mut self, keys: &str, data: impl AsRef<[u8]>) -> String {
        let head = format!("<< {keys} /Length {} >>\nstream\n", data.as_ref().len());
        self.add([head.as_bytes(), data.as_ref(), b"\nendstream"].concat())
    }

    /// Adds a form XObject, and returns a reference to it.
    fn form(&mut self, content: &str) -> String {
        self.stream("/Subtype /Form /BBox [0 0 100 20]", content)
    }

    /// Adds a page with these further dictionary keys.
    fn page(&mut self, keys: &str, content: &str) -> &mut Self {
        let content = self.stream("", content);
        let page = self.add(format!("<< /Type /Page /Parent 2 0 R /Contents {content} {keys} >>"));
        self.pages.push(page);
        self
    }

    /// Adds the font `/U`, whose codes from `a` on stand for these texts.
    fn font_of(&mut self, texts: &[&str]) -> &mut Self {
        let mut pairs = String::new();
        for (code, text) in (b'a'..).zip(texts) {
            let units: String = text.encode_utf16().map(|unit| format!("{unit:04X}")).collect();
            pairs += &format!("<{code:02X}> <{units}>\n");
        }
        let range = "1 begincodespacerange <00> <FF> endcodespacerange";
        let count = texts.len();
        let map = self
            .stream("", format!("begincmap {range} {count} beginbfchar {pairs} endbfchar endcmap"));
        self.fonts += &format!("/U << /Subtype /Type1 /BaseFont /Courier /ToUnicode {map} >>");
        self
    }

    /// Returns the whole file, with its cross-reference table.
    fn bytes(&self) -> Vec<u8> {
        let Self { pages, fonts, forms, .. } = self;
        let tree = format!(
            "<< /Type /Pages /Kids [{}] /Count {} /MediaBox [0 0 600 800] /Resources << /XObject \
             << {forms} >> /Font << /F << /Subtype /Type1 /BaseFont /Helvetica >> {fonts} >> >> >>",
            pages.join(" "),
            pages.len()
        );
        let first = [b"<< /Type /Catalog /Pages 2 0 R >>".to_vec(), tree.into()];
        let mut file = b"%PDF-1.7\n".to_vec();
        let mut table = "0000000000 65535 f \n".to_owned();
        for (number, object) in (1..).zip(first.iter().chain(&self.objects)) {
            table += &format!("{:010} 00000 n \n", file.len());
            file.extend([format!("{number} 0 obj\n").as_bytes(), object, b"\nendobj\n"].concat());
        }
        let size = self.objects.len() + 3;
        let trailer = format!("trailer\n<< /Size {size} /Root 1 0 R >>\nstartxref\n{}", file.len());
        file.extend(format!("xref\n0 {size}\n{table}{trailer}\n%%EOF\n").bytes());
        file
    }

    #[track_caller]
    fn text(&self) -> String {
        text_of("a.pdf", self.bytes())
    }

    #[track_caller]
    fn assert_refused_with(&self, cause: &str) {
        run_expecting_error(&project(ONE_CHUNK, "a.pdf", self.bytes())).says(cause);
    }
}

/// Wraps `operators` in a text object that starts near the top of the page, in the font `/F`.
fn text_object(operators: &str) -> String {
    format!("BT /F 10 Tf 12 TL 100 700 Td {operators} ET")
}

/// Returns the text of a one-page PDF that is drawn with these operators.
#[track_caller]
fn extracted_text(operators: &str) -> String {
    PdfBuilder::default().page("", &text_object(operators)).text()
}

fn deflated(bytes: &[u8]) -> Vec<u8> {
    let mut encoder = ZlibEncoder::new(Vec::new(), Compression::default());
    encoder.write_all(bytes).unwrap();
    encoder.finish().unwrap()
}

#[test]
fn words_are_found_by_their_gaps() {
    assert_eq!(extracted_text("[(ke) 40 (rn) -30 (ed) -250 (apart)] TJ"), "kerned apart");
    assert_eq!(extracted_text("2 Tc (WIDE TITLE) Tj 30 Tc (305) '"), "WIDE TITLE\n3 0 5");
    assert_eq!(extracted_text("(bold) Tj 0.2 0 Td (bold) Tj 0 -900 Td (off the page) Tj"), "bold");
    assert_eq!(
        extracted_text("(ab) Tj 0.2 0 Td (abc) Tj 0 -12 Td (100) Tj 0 0 Td (150) Tj"),
        "abc\n100 150"
    );
    assert_eq!(extracted_text("(a) Tj (b) ' (c) ' T* (d) '"), "a\nb\nc\n\nd");
}

#[test]
fn rotated_text_keeps_its_words_and_lines() {
    for (turn, matrix) in [(90, "0 1 -1 0"), (180, "-1 0 0 -1"), (0, "0.8 0.6 -0.6 0.8")] {
        let content = text_object(&format!("{matrix} 300 400 Tm [(Rye) -300 (12)] TJ (Oats 7) '"));
        let mut pdf = PdfBuilder::default();
        assert_eq!(pdf.page(&format!("/Rotate {turn}"), &content).text(), "Rye 12\nOats 7");
    }
}

#[test]
fn right_to_left_text_is_in_reading_order() {
    let mut pdf = PdfBuilder::default();
    pdf.font_of(&["ס", "פ", "ר", " ", "1", "2", "\u{fefb}", "\u{feb3}", "\u{fee1}"]);
    assert_eq!(pdf.page("", &text_object("/U 10 Tf (efdcba) Tj (igh) '")).text(), "ספר 12\nسلام");
}

#[test]
fn chinese_and_vertical_japanese_need_no_unicode_map() {
    let mut pdf = PdfBuilder::default();
    for (name, cmap, ordering) in [("C", "UniGB-UCS2-H", "GB1"), ("J", "90ms-RKSJ-V", "Japan1")] {
        pdf.fonts += &format!(
            "/{name} << /Subtype /Type0 /BaseFont /Any /Encoding /{cmap} /DescendantFonts [<< \
             /Subtype /CIDFontType0 /BaseFont /Any /FontDescriptor << /Flags 4 >> /CIDSystemInfo \
             << /Registry (Adobe) /Ordering ({ordering}) /Supplement 2 >> >>] >>"
        );
    }
    let content = "/C 10 Tf <4E2D6587> Tj /J 10 Tf 0 -50 Td <93FA967B> Tj -15 0 Td <8CEA> Tj";
    assert_eq!(pdf.page("", &text_object(content)).text(), "中文\n日本\n語");
}

#[test]
fn ligatures_accents_and_exponents_read_as_they_look() {
    let mut pdf = PdfBuilder::default();
    pdf.font_of(&["o", "ﬃ", "c", "\u{f765}", "\u{f737}"]);
    assert_eq!(pdf.page("", &text_object("/U 10 Tf (abcde) Tj")).text(), "office7");
    assert_eq!(extracted_text(r"[(f) -110 (\310) 443 (ur)] TJ"), "für");
    assert_eq!(extracted_text("(10) Tj /F 7 Tf 4 Ts (-6) Tj /F 10 Tf 0 Ts ( m) Tj"), "10⁻⁶ m");
    assert_eq!(
        extracted_text(
            "(10) Tj /F 8 Tf 5 Ts (12) Tj /F 10 Tf 0 Ts ( H) Tj /F 8 Tf -5 Ts (2) Tj /F 10 Tf 0 Ts (O) Tj"
        ),
        "10¹² H₂O"
    );
    assert_eq!(extracted_text("(2) Tj /F 7 Tf 4 Ts (n+1) Tj"), "2^(n+1)");
    assert_eq!(extracted_text("(a) Tj /Span << /ActualText (ct) >> BDC (X) Tj EMC (s) Tj"), "acts");
}

#[test]
fn a_hyphen_at_the_end_of_a_line_stays_only_if_it_belongs_to_the_word() {
    let lines =
        "(an inter-) Tj (national co-) ' (op, a co-op, pre-) ' (and post-) ' (Roman 3-) ' (4) '";
    assert_eq!(
        extracted_text(lines),
        "an international\nco-op,\na co-op, pre-\nand post-Roman\n3-\n4"
    );
    let lines = "(rye-) Tj (mill@a.test www.a.test/my-) ' (page self-) ' (service) '";
    assert_eq!(extracted_text(lines), "rye-mill@a.test\nwww.a.test/my-page\nself-service");
}

#[test]
fn a_filled_form_has_its_values_beside_their_labels() {
    let mut pdf = PdfBuilder::default();
    let amount = pdf.form("BT /F 10 Tf 2 5 Td ($1,200.00) Tj ET");
    let town = pdf.add("<< /FT /Tx /V <FEFF004B00F6006C006E> >>");
    let fields = [
        format!("/Rect [150 695 250 715] /Parent {town}"),
        format!("/Rect [150 665 250 685] /FT /Tx /V (1200) /AP << /N {amount} >>"),
        "/Rect [85 638 95 648] /FT /Btn /AS /Yes".to_owned(),
        "/Rect [185 638 195 648] /FT /Btn /AS /Off".to_owned(),
        "/Rect [100 590 200 606] /FT /Ch /V (r) /Opt [[(o) (Oats)] [(r) (Rye)]]".to_owned(),
        "/Rect [100 500 200 520] /FT /Tx /V (hidden) /F 2".to_owned(),
        "/Rect [100 400 200 420] /FT /Tx /V (password) /Ff 8192".to_owned(),
    ];
    let fields = fields.map(|keys| format!("<< /Subtype /Widget {keys} >>")).concat();
    let labels =
        "30 TL (Town:) Tj (Sum:) ' (Paid) ' 100 0 Td (Late) Tj -100 0 Td (Kind of grain) '";
    assert_eq!(
        pdf.page(&format!("/Annots [{fields}]"), &text_object(labels)).text(),
        "Town: Köln\nSum: $1,200.00\n☒ Paid ☐ Late\nKind of grain Rye"
    );
}

#[test]
fn blank_pages_and_skipped_scans_do_not_fail_the_file() {
    let mut pdf = PdfBuilder::default();
    pdf.page("", &text_object("(one) Tj")).page("", "").page("", &text_object("3 Tr (three) Tj"));
    assert_eq!(pdf.text(), "one\n\nthree");

    let settings = format!("{ONE_CHUNK}, data_source: {{type: staging, scanned_pages: skip}}");
    let project = project(&settings, "a.pdf", pdf.page("", IMAGE).bytes());
    project.stage("b.pdf", PdfBuilder::default().page("", IMAGE).bytes());
    assert_eq!(chunks_of(&project), ["one\n\nthree"]);
}

#[test]
fn a_scanned_page_fails_the_file_and_its_other_pages_are_read() {
    let mut pdf = PdfBuilder::default();
    let project =
        project(ONE_CHUNK, "a.pdf", pdf.page("", &text_object("(one) Tj")).page("", IMAGE).bytes());
    project.run(&[]).exits(3).says("a.pdf: ").says("`scanned_pages: skip`");
    assert_eq!(project.column("read", "/content/source/content"), serde_json::json!(["one"]));
}

#[test]
fn a_file_that_gives_no_text_names_the_cause() {
    PdfBuilder::default().page("", IMAGE).assert_refused_with("`scanned_pages: skip`");
    PdfBuilder::default()
        .page("", "BT (never closed Tj ET")
        .assert_refused_with("damage hides text on 1 of");
    let mut private = PdfBuilder::default();
    private.font_of(&["\u{e001}", "\u{e002}"]).page("", &text_object("/U 10 Tf (abba) Tj"));
    private.assert_refused_with("do not say which letters they draw");
    let file = PdfBuilder::default().page("", &text_object("(lost) Tj")).bytes();
    let cut = file.windows(4).position(|bytes| bytes == b"lost").unwrap();
    run_expecting_error(&project(ONE_CHUNK, "a.pdf", &file[..cut])).says("it may be cut off");
}

#[test]
fn a_wrong_checksum_is_damage_and_a_missing_one_is_not() {
    let with_content = |packed: &[u8]| {
        let mut pdf = PdfBuilder::default();
        let content = pdf.stream("/Filter /FlateDecode", packed);
        let page = pdf.add(format!("<< /Type /Page /Contents {content} >>"));
        pdf.pages.push(page);
        pdf
    };
    let packed = deflated(text_object("(Rye) Tj").as_bytes());
    assert_eq!(with_content(&packed[..packed.len() - 4]).text(), "Rye");

    let mut packed = deflated(b"q Q");
    *packed.last_mut().unwrap() ^= 1;
    with_content(&packed).assert_refused_with("damage hides text");
}

#[test]
fn files_past_the_limits_are_refused() {
    let packed = deflated(&deflated(&vec![b' '; 65 << 20]));
    for keys in ["", "/Type /ObjStm /N 1 /First 4"] {
        let mut pdf = PdfBuilder::default();
        pdf.stream(&format!("{keys} /Filter [/FlateDecode /FlateDecode]"), &packed);
        pdf.page("", &text_object("(x) Tj")).assert_refused_with("unpacks to more than 64 MiB");
    }

    let nested = |levels, copies| {
        let mut pdf = PdfBuilder::default();
        for level in 1..=levels {
            let inner = format!("/X{} Do ", level + 1).repeat(copies);
            let form = pdf.form(&if level == levels { text_object("(deep) Tj") } else { inner });
            pdf.forms += &format!("/X{level} {form} ");
        }
        pdf.page("", "/X1 Do");
        pdf
    };
    assert_eq!(nested(32, 1).text(), "deep");
    nested(33, 1).assert_refused_with("nest more than 32 levels");
    nested(30, 2).assert_refused_with("unpacks to more than 64 MiB");

    let crowded = text_object(&format!("({}) Tj", "x".repeat(3 << 20)));
    PdfBuilder::default()
        .page("", &crowded)
        .assert_refused_with("page 1 holds more than 2 MiB of text");
}
