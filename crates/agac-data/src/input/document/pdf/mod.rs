//! The text of a PDF. hayro draws each page, and the glyphs that it draws are laid out as lines.

mod characters;
mod drawing;
mod fields;
mod hyphens;
mod layout;
mod overprint;
mod streams;
mod survey;

use std::convert::Infallible;
use std::path::Path;

use hayro_interpret::kurbo::Rect;
use hayro_interpret::{InterpreterCache, RenderContent};
use hayro_syntax::object::Dict;
use hayro_syntax::page::Page;
use hayro_syntax::{DecryptionError, LoadPdfError, Pdf};

use self::drawing::PdfPageDrawing;
use self::survey::PdfPageChecker;
use super::prose::{DocumentTextBuilder, TextGap};
use super::{DataSource, FileReadOutcome, InputReadError, MAX_TEXT_BYTES};
use crate::input::fault::catch_parser_panic;

const FORMAT_NAME: &str = "a PDF";
const OCR_HINT: &str = "add the text with an OCR program such as ocrmypdf, or set \
                        `scanned_pages: skip` in `defaults.data_source` to do without it";
const EXPORT_HINT: &str = "export the file again, or print it to a new PDF";
/// A list of pages names this many runs of them, and leaves out the rest.
const MAX_LISTED_PAGE_RANGES: usize = 8;
/// The part of a page's height, at its top and at its bottom, in which stamps and numbers stand.
const MARGIN_FRACTION: f64 = 0.08;

/// What a page holds.
#[derive(Clone, Copy, PartialEq, Eq)]
enum PdfPageContent {
    Text,
    Blank,
    /// Lines and shapes, with no text.
    Shapes,
    /// An image, with no text but what is stamped in its margins.
    Scan,
    /// Text in fonts that do not say which letters their glyphs are.
    UnknownGlyphs,
    /// Operators that could be read only in part.
    Damaged,
}

pub(super) fn extract_text(
    path: &Path,
    source: &DataSource,
    reading: &mut FileReadOutcome,
) -> Result<String, InputReadError> {
    let file = std::fs::read(path)?;
    // hayro may panic on a damaged file.
    catch_parser_panic(FORMAT_NAME, || Ok::<_, Infallible>(read_pdf(file, source, reading)))?
}

fn read_pdf(
    file: Vec<u8>,
    source: &DataSource,
    reading: &mut FileReadOutcome,
) -> Result<String, InputReadError> {
    let mut survey = PdfPageChecker::new(file.len());
    let pdf = open_pdf(file)?;
    let catalog = pdf.xref().get::<Dict<'_>>(pdf.xref().root_id()).unwrap_or_default();
    let form = catalog.get::<Dict<'_>>("AcroForm").unwrap_or_default();
    let are_fields_outdated = form.get::<bool>("NeedAppearances") == Some(true);

    let cache = InterpreterCache::new();
    let mut prose = DocumentTextBuilder::default();
    let mut contents = Vec::new();
    for (index, page) in pdf.pages().iter().enumerate() {
        let is_damaged = survey.check_page(page, index + 1)?;
        let (text, content) = read_page(page, &cache, are_fields_outdated)?;
        contents.push(if is_damaged { PdfPageContent::Damaged } else { content });
        prose.request_gap(TextGap::Paragraph);
        prose.push_verbatim(&text);
        if prose.len() > MAX_TEXT_BYTES {
            return Err(InputReadError::text_too_long());
        }
    }

    let text = hyphens::join_split_words(&prose.into_text());
    let mut unread = Vec::from_iter(find_missing_content(&pdf, &catalog));
    unread.extend(unread_page_errors(&contents, source, text.is_empty()));
    if text.is_empty() && !unread.is_empty() {
        return Err(unread.swap_remove(0));
    }
    reading.unread_parts.extend(unread);
    if let Some(pages) =
        describe_pages(&contents, PdfPageContent::Shapes).filter(|_| !source.skips_scanned_pages)
    {
        reading.warnings.push(format!("only shapes and no text on {pages}"));
    }
    let unknown = text.matches(characters::UNKNOWN_GLYPH).count();
    if unknown > 0 {
        let warning = "glyphs whose font does not say which letter they are became `\u{fffd}`";
        reading.warnings.push(format!("{warning} ({unknown} in all)"));
    }
    Ok(text)
}

fn open_pdf(file: Vec<u8>) -> Result<Pdf, InputReadError> {
    streams::check_structural_streams(&file)?;
    let pdf = Pdf::new(file).map_err(|error| match error {
        LoadPdfError::Decryption(DecryptionError::PasswordProtected) => {
            InputReadError::new(None, "it has a password", "save a copy with none")
        }
        LoadPdfError::Decryption(error) => InputReadError::new(
            None,
            format!("it cannot be decrypted: {error}"),
            "save a copy that is not encrypted",
        ),
        LoadPdfError::Invalid => InputReadError::damaged(FORMAT_NAME, "its pages cannot be found"),
    })?;
    streams::check_all_streams(&pdf)?;
    Ok(pdf)
}

fn read_page<'a>(
    page: &Page<'a>,
    cache: &InterpreterCache<'a>,
    are_fields_outdated: bool,
) -> Result<(String, PdfPageContent), InputReadError> {
    let drawing = PdfPageDrawing::from_page(page, RenderContent::PAGE, cache);
    let annotations = PdfPageDrawing::from_page(page, RenderContent::ANNOTATIONS, cache);
    if drawing.text_bytes + annotations.text_bytes > MAX_TEXT_BYTES {
        return Err(InputReadError::text_too_long());
    }
    let content = classify_page(&drawing, drawing::page_bounds(page));
    let glyphs = if content == PdfPageContent::UnknownGlyphs { Vec::new() } else { drawing.glyphs };
    let mut lines = layout::group_into_lines(glyphs);
    fields::insert_field_values(page, annotations.glyphs, are_fields_outdated, &mut lines)?;
    let content = match content {
        _ if drawing.has_broken_font => PdfPageContent::UnknownGlyphs,
        PdfPageContent::Shapes if !lines.is_empty() => PdfPageContent::Text,
        _ => content,
    };
    Ok((layout::page_text(&lines), content))
}

fn classify_page(drawing: &PdfPageDrawing, page: Rect) -> PdfPageContent {
    let letters = || drawing.glyphs.iter().filter(|glyph| !glyph.text.trim().is_empty());
    let count = letters().count();
    let unknown = letters().filter(|glyph| characters::is_unknown(&glyph.text)).count();
    let body = page.inflate(0.0, -MARGIN_FRACTION * page.height());
    let is_stamped_scan = drawing.image_area > 0.8 * page.area()
        && !letters().any(|glyph| body.contains(glyph.start));
    match count {
        0 if drawing.has_images => PdfPageContent::Scan,
        0 if drawing.has_paths => PdfPageContent::Shapes,
        0 => PdfPageContent::Blank,
        _ if 2 * unknown > count => PdfPageContent::UnknownGlyphs,
        _ if is_stamped_scan => PdfPageContent::Scan,
        _ => PdfPageContent::Text,
    }
}

/// Finds content that the file has, or should have, outside the pages that were read.
fn find_missing_content(pdf: &Pdf, catalog: &Dict<'_>) -> Option<InputReadError> {
    if catalog.get::<bool>("NeedsRendering") == Some(true) {
        let cause = "it is an XFA form, whose pages only some viewers can draw";
        return Some(InputReadError::new(
            None,
            cause,
            "print it to a new PDF from Adobe Acrobat Reader",
        ));
    }
    if catalog.contains_key("Collection") {
        let cause = "it is a portfolio, whose documents are attached files";
        return Some(InputReadError::new(None, cause, "save each of them as a file of its own"));
    }
    let found = pdf.pages().len();
    let stated = catalog.get::<Dict<'_>>("Pages").and_then(|tree| tree.get::<usize>("Count"));
    match stated {
        Some(stated) if stated > found => Some(InputReadError::damaged(
            FORMAT_NAME,
            format!("only {found} of its {stated} pages can be found"),
        )),
        _ if is_truncated(pdf.data().as_ref()) => {
            Some(InputReadError::damaged(FORMAT_NAME, "its end is missing"))
        }
        _ => None,
    }
}

/// Whether no trailer follows the file's last object.
fn is_truncated(file: &[u8]) -> bool {
    let last = |word: &[u8]| file.windows(word.len()).rposition(|bytes| bytes == word);
    last(b"%%EOF").or_else(|| last(b"startxref")) < last(b"endobj")
}

fn unread_page_errors(
    contents: &[PdfPageContent],
    source: &DataSource,
    has_no_text: bool,
) -> Vec<InputReadError> {
    let mut faults = Vec::new();
    if let Some(pages) = describe_pages(contents, PdfPageContent::Damaged) {
        faults.push(InputReadError::new(
            None,
            format!("damage hides text on {pages}"),
            EXPORT_HINT,
        ));
    }
    if source.skips_scanned_pages {
        return faults;
    }
    if let Some(pages) = describe_pages(contents, PdfPageContent::UnknownGlyphs) {
        let cause = format!("the fonts on {pages} do not say which letters they draw");
        faults.push(InputReadError::new(None, cause, OCR_HINT));
    }
    let scans = describe_pages(contents, PdfPageContent::Scan);
    if has_no_text && (scans.is_some() || contents.contains(&PdfPageContent::Shapes)) {
        faults.push(InputReadError::new(None, "this PDF has no text, and may be a scan", OCR_HINT));
    } else if let Some(pages) = scans {
        faults.push(InputReadError::new(
            None,
            format!("a scanned image and no text on {pages}"),
            OCR_HINT,
        ));
    }
    faults
}

/// The pages with this content, as in `4 of 9 pages (2, 5-7)`.
fn describe_pages(contents: &[PdfPageContent], wanted: PdfPageContent) -> Option<String> {
    let mut runs = Vec::new();
    let mut first = 1;
    for run in contents.chunk_by(|a, b| a == b) {
        if run[0] == wanted {
            let last = first + run.len() - 1;
            runs.push(if last == first { first.to_string() } else { format!("{first}-{last}") });
        }
        first += run.len();
    }
    if runs.len() > MAX_LISTED_PAGE_RANGES {
        runs.truncate(MAX_LISTED_PAGE_RANGES);
        runs.push("…".to_owned());
    }
    let count = contents.iter().filter(|&&content| content == wanted).count();
    let pages = if contents.len() == 1 { "page" } else { "pages" };
    (count > 0).then(|| format!("{count} of {} {pages} ({})", contents.len(), runs.join(", ")))
}
