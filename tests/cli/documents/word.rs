//! Tests the text extracted from Word documents, which the tests build from pieces of
//! WordprocessingML.

use std::io::{Cursor, Write};

use super::{ONE_CHUNK, project, run_expecting_error, text_of};

/// Returns a document of these parts. Each is a name and the content of its root element.
fn docx(parts: &[(&str, &str)]) -> Vec<u8> {
    let mut archive = zip::ZipWriter::new(Cursor::new(Vec::new()));
    for (name, xml) in parts {
        let options = zip::write::SimpleFileOptions::default();
        archive.start_file(format!("word/{name}.xml"), options).unwrap();
        write!(archive, "<w:{name}>{xml}</w:{name}>").unwrap();
    }
    archive.finish().unwrap().into_inner()
}

#[track_caller]
fn extracted_text(parts: &[(&str, &str)]) -> String {
    text_of("a.docx", docx(parts))
}

/// Returns a run of text with the properties in `format`.
fn text_run(format: &str, text: &str) -> String {
    format!("<w:r><w:rPr>{format}</w:rPr><w:t>{text}</w:t></w:r>")
}

fn plain_run(text: &str) -> String {
    text_run("", text)
}

fn paragraph(format: &str, runs: &[String]) -> String {
    format!("<w:p><w:pPr>{format}</w:pPr>{}</w:p>", runs.concat())
}

/// Returns an element that sets the property `name` to `value`.
fn property(name: &str, value: impl std::fmt::Display) -> String {
    format!("<w:{name} w:val='{value}'/>")
}

fn style(id: &str, body: &str) -> String {
    format!("<w:style w:styleId='{id}'>{body}</w:style>")
}

/// Returns a field with the instruction `code` and its saved result. `begin` is the content of its
/// opening mark.
fn field(begin: &str, code: &str, result: Option<&str>) -> String {
    let mark =
        |kind, inner| format!("<w:r><w:fldChar w:fldCharType='{kind}'>{inner}</w:fldChar></w:r>");
    let result = result.map(|text| mark("separate", "") + &plain_run(text)).unwrap_or_default();
    let code = format!("<w:r><w:instrText>{code}</w:instrText></w:r>");
    [mark("begin", begin), code, result, mark("end", "")].concat()
}

/// Returns the definition of one level of a numbered list.
fn list_level(index: u8, format: &str, pattern: &str, more: &str) -> String {
    let parts =
        [property("start", 1), property("numFmt", format), property("lvlText", pattern)].concat();
    format!("<w:lvl w:ilvl='{index}'>{parts}{more}</w:lvl>")
}

/// Returns the list `id`, which follows the abstract numbering `definition`.
fn list_instance(id: u8, definition: u8, overrides: &str) -> String {
    format!("<w:num w:numId='{id}'>{}{overrides}</w:num>", property("abstractNumId", definition))
}

/// Returns the properties that put a paragraph on this level of a list.
fn in_list(list: u8, level: u8) -> String {
    format!("<w:numPr>{}{}</w:numPr>", property("ilvl", level), property("numId", list))
}

#[test]
fn symbol_fonts_give_the_symbols_that_they_draw() {
    let runs = [
        "<w:r><w:sym w:font='Symbol' w:char='F0B3'/></w:r>".to_owned(),
        plain_run("5 "),
        text_run("<w:rFonts w:ascii='Symbol'/>", "m"),
        plain_run("g "),
        text_run("<w:rFonts w:ascii='Wingdings'/>", "\u{f0fc}"),
        field("", r#" SYMBOL 97 \f "Symbol" \s 10 "#, None),
        "<w:r><w:noBreakHyphen/><w:softHyphen/><w:t>ray</w:t></w:r>".to_owned(),
    ];
    assert_eq!(extracted_text(&[("document", &paragraph("", &runs))]), "≥5 μg ✓α-ray");
}

#[test]
fn hidden_text_is_left_out() {
    let styles = [
        style("Secret", "<w:rPr><w:vanish/></w:rPr>"),
        style("Child", &property("basedOn", "Secret")),
        style("Circle", &property("basedOn", "Circle")),
    ];
    let was_hidden = "<w:rPrChange><w:rPr><w:vanish/></w:rPr></w:rPrChange>";
    let text_box = format!(
        "<w:r><w:rPr><w:vanish/></w:rPr><w:pict>{}</w:pict></w:r>",
        paragraph("", &[plain_run("x")])
    );
    let body = [
        paragraph(
            "",
            &[
                plain_run("a"),
                text_run("<w:vanish/>", "x"),
                text_run(&property("rStyle", "Child"), "x"),
            ],
        ),
        paragraph(
            &property("pStyle", "Child"),
            &[plain_run("x"), text_run(&property("vanish", 0), "b")],
        ),
        paragraph("<w:rPr><w:vanish/></w:rPr>", &[text_run(was_hidden, "c"), text_box]),
        paragraph(&property("pStyle", "Circle"), &[plain_run("d")]),
    ];
    assert_eq!(
        extracted_text(&[("document", &body.concat()), ("styles", &styles.concat())]),
        "a\nb\nc\nd"
    );
}

#[test]
fn paragraphs_keep_their_automatic_numbers() {
    let levels = [
        list_level(0, "upperRoman", "Article %1", ""),
        list_level(1, "decimalZero", "%1.%2", "<w:isLgl/><w:pStyle w:val='Section'/>"),
        list_level(2, "lowerLetter", "(%3)", &property("lvlRestart", 1)),
        list_level(3, "bullet", "o", ""),
    ];
    let restart =
        format!("<w:lvlOverride w:ilvl='0'>{}</w:lvlOverride>", property("startOverride", 9));
    let numbering = format!(
        "<w:abstractNum w:abstractNumId='5'>{}</w:abstractNum>{}{}",
        levels.concat(),
        list_instance(1, 5, ""),
        list_instance(2, 5, &restart)
    );
    let styles =
        style("Section", &format!("<w:pPr><w:numPr>{}</w:numPr></w:pPr>", property("numId", 1)));
    let section = property("pStyle", "Section");
    let item = |format: &str| paragraph(format, &[plain_run("t")]);
    let body = [
        item(&in_list(1, 0)),
        item(&section),
        item(&in_list(1, 2)),
        paragraph(&(in_list(1, 1) + "<w:rPr><w:del/></w:rPr>"), &[]),
        item(&section),
        item(&in_list(1, 2)),
        item(&in_list(1, 3)),
        item(&(section.clone() + &in_list(0, 0))),
        item(&in_list(2, 0)),
        item(&in_list(2, 2)),
        item(&in_list(2, 0)),
    ];
    assert_eq!(
        extracted_text(&[
            ("document", &body.concat()),
            ("numbering", &numbering),
            ("styles", &styles)
        ]),
        "Article I t\n1.01 t\n(a) t\n1.02 t\n(b) t\nt\nt\nArticle IX t\n(a) t\nArticle X t"
    );
}

#[test]
fn superscripts_subscripts_and_equations_stay_distinct() {
    let raised = property("vertAlign", "superscript");
    let lowered = text_run(&property("vertAlign", "subscript"), "2");
    let text = [
        plain_run("10"),
        text_run(&raised, "-"),
        text_run(&raised, "12"),
        plain_run(" CO"),
        lowered,
    ];
    let part = |name, text| format!("<m:{name}><m:r><m:t>{text}</m:t></m:r></m:{name}>");
    let equation = format!(
        "<m:oMath><m:f>{}{}</m:f><m:r><m:t>+</m:t></m:r><m:nary><m:naryPr><m:chr m:val='∑'/>\
         </m:naryPr>{}{}<m:e><m:d><m:dPr><m:endChr m:val=']'/></m:dPr><m:e><m:sSup>{}{}</m:sSup>\
         </m:e></m:d></m:e></m:nary></m:oMath>",
        part("num", "1"),
        part("den", "2a"),
        part("sub", "i=1"),
        part("sup", "n"),
        part("e", "x"),
        part("sup", "3"),
    );
    let body = paragraph("", &text) + &paragraph("", &[plain_run("3"), equation]);
    assert_eq!(extracted_text(&[("document", &body)]), "10⁻¹² CO₂\n3 1/(2a)+∑_(i=1)^n (x³]");
}

#[test]
fn footnotes_and_endnotes_are_linked_to_their_references() {
    let reference = |format, kind, id| {
        format!("<w:r><w:rPr>{format}</w:rPr><w:{kind}Reference w:id='{id}'/></w:r>")
    };
    let note = |kind, id, text| {
        let body = paragraph("", &[format!("<w:r><w:{kind}Ref/></w:r>"), plain_run(text)]);
        format!("<w:{kind} w:id='{id}'>{body}</w:{kind}>")
    };
    let runs = [
        plain_run("Pay 10"),
        reference("<w:vanish/>", "footnote", 6),
        reference("", "footnote", 7),
        reference("", "endnote", 7),
    ];
    let parts = [
        ("document", &*paragraph("", &runs)),
        ("footnotes", &(note("footnote", 6, " x") + &note("footnote", 7, " Net."))),
        ("endnotes", &note("endnote", 7, " In May.")),
    ];
    assert_eq!(extracted_text(&parts), "Pay 10[^1][^i]\n[^1] Net.\n[^i] In May.");
}

#[test]
fn cells_stay_under_their_headings() {
    let cell = |format: &str, text| {
        format!("<w:tc><w:tcPr>{format}</w:tcPr>{}</w:tc>", paragraph("", &[plain_run(text)]))
    };
    let rows = [
        [cell("", ""), cell("", "b"), cell("", "c")].concat(),
        [cell(&property("gridSpan", 2), "a"), cell("", "c</w:t><w:br/><w:t>c</w:t><w:tab/><w:t>c")]
            .concat(),
        format!("<w:trPr>{}</w:trPr>{}", property("gridBefore", 2), cell("", "c")),
    ];
    let table = format!("<w:tbl><w:tr>{}</w:tr></w:tbl>", rows.join("</w:tr><w:tr>"));
    assert_eq!(extracted_text(&[("document", &table)]), "\tb\tc\na\t\tc c c\n\t\tc");
}

#[test]
fn fields_controls_and_text_boxes_show_what_word_shows() {
    let entries =
        property("result", 1) + &property("listEntry", "rye") + &property("listEntry", "oats");
    let boxed = paragraph("", &[plain_run("boxed")]);
    let runs = [
        field("", "REF top", Some("Part 2 ")),
        field("<w:ffData><w:checkBox><w:checked/></w:checkBox></w:ffData>", "FORMCHECKBOX", None),
        field(
            &format!("<w:ffData><w:ddList>{entries}</w:ddList></w:ffData>"),
            "FORMDROPDOWN",
            None,
        ),
        format!("<w:sdt><w:sdtContent>{}</w:sdtContent></w:sdt>", plain_run(" typed")),
        format!(
            "<w:r><mc:AlternateContent><mc:Choice>{boxed}</mc:Choice>\
             <mc:Fallback>{boxed}</mc:Fallback></mc:AlternateContent></w:r>"
        ),
    ];
    assert_eq!(extracted_text(&[("document", &paragraph("", &runs))]), "Part 2 ☒oats typed\nboxed");
}

#[test]
fn a_body_that_is_cut_off_is_refused() {
    let mut archive = zip::ZipWriter::new(Cursor::new(Vec::new()));
    archive.start_file("word/document.xml", zip::write::SimpleFileOptions::default()).unwrap();
    write!(archive, "<w:document>{}", paragraph("", &[plain_run("half")])).unwrap();
    let file = archive.finish().unwrap().into_inner();
    run_expecting_error(&project(ONE_CHUNK, "a.docx", file))
        .says("a.docx: cannot be read as a Word document");
}

#[test]
fn struck_text_stays_apart_from_what_replaces_it() {
    let price = paragraph("", &[plain_run("$"), text_run("<w:strike/>", "20"), plain_run("15")]);
    assert_eq!(extracted_text(&[("document", &price)]), "$20 15");
}
