//! Classifies the pages of a PDF as text, scans, damaged and so on, and builds the errors about the
//! pages whose text cannot be read.

use hayro_interpret::kurbo::Rect;

use super::characters;
use super::drawing::PdfPageDrawing;
use crate::input::{DataSource, InputReadError};

const OCR_HINT: &str = "add the text with an OCR program such as ocrmypdf, or set \
                        `scanned_pages: skip` in `defaults.data_source` to do without it";

const EXPORT_HINT: &str = "export the file again, or print it to a new PDF";

/// A list of pages names this many page ranges, and leaves out the rest.
const MAX_LISTED_PAGE_RANGES: usize = 8;

/// Images that cover more than this share of a page may be a scan of it.
const MIN_SCAN_COVERAGE: f64 = 0.8;
/// The part of a page's height, at its top and at its bottom, where stamps and page numbers appear.
const MARGIN_FRACTION: f64 = 0.08;

/// What a page holds.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum PdfPageContent {
    Text,
    Blank,
    /// Lines and shapes, with no text.
    Shapes,
    /// An image, with no text except for stamps in the margins.
    Scan,
    /// Text in fonts that do not say which letters their glyphs are.
    UnknownGlyphs,
    /// Operators that could be read only in part.
    Damaged,
}

pub(super) fn classify_page(drawing: &PdfPageDrawing, page: Rect) -> PdfPageContent {
    let letters = || drawing.glyphs.iter().filter(|glyph| !glyph.text.trim().is_empty());
    let letter_count = letters().count();
    let unknown_count = letters().filter(|glyph| characters::is_unknown(&glyph.text)).count();
    let body = page.inflate(0.0, -MARGIN_FRACTION * page.height());
    let is_stamped_scan = drawing.image_area > MIN_SCAN_COVERAGE * page.area()
        && !letters().any(|glyph| body.contains(glyph.start));
    match letter_count {
        0 if drawing.has_images => PdfPageContent::Scan,
        0 if drawing.has_paths => PdfPageContent::Shapes,
        0 => PdfPageContent::Blank,
        _ if 2 * unknown_count > letter_count => PdfPageContent::UnknownGlyphs,
        _ if is_stamped_scan => PdfPageContent::Scan,
        _ => PdfPageContent::Text,
    }
}

/// Returns an error for each kind of page whose text is missing from `text`, the whole document's.
pub(super) fn unread_page_errors(
    contents: &[PdfPageContent],
    source: &DataSource,
    text: &str,
) -> Vec<InputReadError> {
    let mut errors = Vec::new();
    if let Some(pages) = describe_pages(contents, PdfPageContent::Damaged) {
        errors.push(InputReadError::new(
            None,
            format!("damage hides text on {pages}"),
            EXPORT_HINT,
        ));
    }
    if source.skips_scanned_pages {
        return errors;
    }
    if let Some(pages) = describe_pages(contents, PdfPageContent::UnknownGlyphs) {
        let cause = format!("the fonts on {pages} do not say which letters they draw");
        errors.push(InputReadError::new(None, cause, OCR_HINT));
    }
    let scans = describe_pages(contents, PdfPageContent::Scan);
    if text.is_empty() && (scans.is_some() || contents.contains(&PdfPageContent::Shapes)) {
        errors.push(InputReadError::new(None, "this PDF has no text, and may be a scan", OCR_HINT));
    } else if let Some(pages) = scans {
        errors.push(InputReadError::new(
            None,
            format!("a scanned image and no text on {pages}"),
            OCR_HINT,
        ));
    }
    errors
}

/// Lists the pages with this content, as in `4 of 9 pages (2, 5-7)`. Returns `None` if there are
/// none.
pub(super) fn describe_pages(
    contents: &[PdfPageContent],
    wanted: PdfPageContent,
) -> Option<String> {
    let mut ranges = Vec::new();
    let mut first = 1;
    for run in contents.chunk_by(|a, b| a == b) {
        if run[0] == wanted {
            let last = first + run.len() - 1;
            ranges.push(if last == first { first.to_string() } else { format!("{first}-{last}") });
        }
        first += run.len();
    }
    if ranges.len() > MAX_LISTED_PAGE_RANGES {
        ranges.truncate(MAX_LISTED_PAGE_RANGES);
        ranges.push("…".to_owned());
    }
    let count = contents.iter().filter(|&&content| content == wanted).count();
    let pages = if contents.len() == 1 { "page" } else { "pages" };
    (count > 0).then(|| format!("{count} of {} {pages} ({})", contents.len(), ranges.join(", ")))
}
