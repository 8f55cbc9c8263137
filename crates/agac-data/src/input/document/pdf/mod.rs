//! Extracts the text of a PDF.
//!
//! A PDF stores only glyphs and their places. `page_check` makes sure that a page is safe to draw,
//! the hayro crate draws it into `drawing`, and `layout` puts the glyphs together as lines.
//! `page_content` says what the page holds, so that scans and damage are reported.

mod characters;
mod drawing;
mod fields;
mod file;
mod glyph;
mod hyphens;
mod layout;
mod overprint;
mod page_check;
mod page_content;
mod right_to_left;
mod streams;

use std::convert::Infallible;
use std::path::Path;

use hayro_interpret::{InterpreterCache, RenderContent};
use hayro_syntax::object::Dict;
use hayro_syntax::page::Page;

use self::drawing::PdfPageDrawing;
use self::file::{FORMAT_NAME, find_missing_content, open_pdf};
use self::page_check::PdfPageChecker;
use self::page_content::{PdfPageContent, classify_page, describe_pages, unread_page_errors};
use super::text_builder::{DocumentTextBuilder, TextGap};
use crate::input::limits::MAX_TEXT_BYTES;
use crate::input::parser_panic::catch_parser_panic;
use crate::input::{DataSource, FileReadOutcome, InputReadError};

pub(super) fn extract_text(
    path: &Path,
    source: &DataSource,
    outcome: &mut FileReadOutcome,
) -> Result<String, InputReadError> {
    let bytes = std::fs::read(path)?;
    // hayro may panic on a damaged file.
    catch_parser_panic(FORMAT_NAME, || Ok::<_, Infallible>(read_pdf(bytes, source, outcome)))?
}

fn read_pdf(
    bytes: Vec<u8>,
    source: &DataSource,
    outcome: &mut FileReadOutcome,
) -> Result<String, InputReadError> {
    let mut checker = PdfPageChecker::new(bytes.len());
    let pdf = open_pdf(bytes)?;
    let catalog = pdf.xref().get::<Dict<'_>>(pdf.xref().root_id()).unwrap_or_default();
    let form = catalog.get::<Dict<'_>>("AcroForm").unwrap_or_default();
    let are_fields_outdated = form.get::<bool>("NeedAppearances") == Some(true);

    let cache = InterpreterCache::new();
    let mut output = DocumentTextBuilder::default();
    let mut page_contents = Vec::new();
    for (index, page) in pdf.pages().iter().enumerate() {
        let is_damaged = checker.check_page(page, index + 1)?;
        let (text, content) = read_page(page, &cache, are_fields_outdated)?;
        page_contents.push(if is_damaged { PdfPageContent::Damaged } else { content });
        outcome.page_starts.push(output.len());
        output.request_gap(TextGap::Paragraph);
        output.push_verbatim(&text);
        if output.len() > MAX_TEXT_BYTES {
            return Err(InputReadError::text_too_long());
        }
    }

    let text = hyphens::join_split_words(&output.into_text(), &mut outcome.page_starts);
    let mut unread_parts = Vec::from_iter(find_missing_content(&pdf, &catalog));
    unread_parts.extend(unread_page_errors(&page_contents, source, &text));
    if text.is_empty() && !unread_parts.is_empty() {
        return Err(unread_parts.swap_remove(0));
    }
    outcome.unread_parts.extend(unread_parts);
    if !source.skips_scanned_pages
        && let Some(pages) = describe_pages(&page_contents, PdfPageContent::Shapes)
    {
        outcome.warnings.push(format!("only shapes and no text on {pages}"));
    }
    let unknown_count = text.matches(characters::UNKNOWN_GLYPH).count();
    if unknown_count > 0 {
        let warning = "glyphs whose font does not say which letter they are became `\u{fffd}`";
        outcome.warnings.push(format!("{warning} ({unknown_count} in all)"));
    }
    Ok(text)
}

/// Returns a page's text, with the values of its form fields, and what the page holds.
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
