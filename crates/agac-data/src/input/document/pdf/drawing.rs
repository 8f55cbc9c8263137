//! Collects what the hayro crate draws for a PDF's page: each glyph with its text and place, and
//! whether there are images or shapes. Nothing is rendered.

use std::collections::HashMap;
use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use hayro_interpret::font::{self, GlyphRun, PositionedGlyph};
use hayro_interpret::hayro_cmap::WritingMode;
use hayro_interpret::kurbo::{Affine, BezPath, Point, Rect, Shape, Vec2};
use hayro_interpret::{
    BlendMode, ClipPath, Context, Device, DrawMode, DrawProps, Image, ImageDrawProps,
    InterpreterCache, InterpreterSettings, InterpreterWarning, RenderContent, SoftMask,
    TransformExt, interpret_page,
};
use hayro_syntax::object::{self, Dict};
use hayro_syntax::page::Page;

use super::characters::{self, UNKNOWN_GLYPH};
use super::glyph::PdfGlyph;
use super::overprint::DrawnGlyphs;
use crate::input::limits::MAX_TEXT_BYTES;

/// The size of an em in a font's own units.
const UNITS_PER_EM: f64 = 1000.0;
/// Aspect ratios that differ by less than this are the same.
const RATIO_TOLERANCE: f64 = 1e-6;
/// The width in ems of a glyph whose font gives none.
const DEFAULT_ADVANCE_WIDTH: f64 = 0.5;
/// If a font's mean glyph width in ems is in this range, it is assumed to use `UNITS_PER_EM`.
const USUAL_ADVANCE_WIDTHS: Range<f64> = 0.1..2.0;
/// A glyph that stands for a ligature has at most this many letters.
const MAX_LIGATURE_LETTERS: usize = 3;

#[derive(Default)]
pub(super) struct PdfPageDrawing {
    pub(super) glyphs: Vec<PdfGlyph>,
    /// The area that images cover, in square points.
    pub(super) image_area: f64,
    pub(super) has_images: bool,
    pub(super) has_paths: bool,
    /// Whether a font could not be loaded, so that its text is missing or wrong.
    pub(super) has_broken_font: bool,
    /// The size of the text so far. Past `MAX_TEXT_BYTES`, no more glyphs are kept.
    pub(super) text_bytes: usize,
    page_bounds: Rect,
    drawn_glyphs: DrawnGlyphs,
    /// The most recently measured ratio of em width to em height, by font key.
    font_aspect_ratios: HashMap<u128, f64>,
    /// The open marked-content sections, each with the text that replaces its glyphs, if it has
    /// one.
    marked_sections: Vec<Option<ActualText>>,
}

/// The text that a marked section gives in place of its glyphs' own text.
struct ActualText {
    text: String,
    first_glyph_index: usize,
}

impl PdfPageDrawing {
    pub(super) fn from_page<'a>(
        page: &Page<'a>,
        content: RenderContent,
        cache: &InterpreterCache<'a>,
    ) -> Self {
        let bounds = page_bounds(page);
        let has_broken_font = Arc::new(AtomicBool::new(false));
        let sink_flag = has_broken_font.clone();
        let warning_sink = Arc::new(move |warning| {
            if matches!(warning, InterpreterWarning::UnsupportedFont) {
                sink_flag.store(true, Ordering::Relaxed);
            }
        });
        let settings =
            InterpreterSettings { render_content: content, warning_sink, ..Default::default() };
        let mut context = Context::new(page_transform(page), bounds, cache, page.xref(), settings);
        let mut drawing = Self { page_bounds: bounds, ..Self::default() };
        interpret_page(page, &mut context, &mut drawing);
        drawing.has_broken_font = has_broken_font.load(Ordering::Relaxed);
        drawing
    }

    /// Returns the ratio of the run's em width to its em height. A run is a series of glyphs in one
    /// font.
    ///
    /// hayro stretches each glyph of a substitute font to the width that the file gives it. So a
    /// glyph's own proportion counts only where different glyphs agree on it, or in the invisible
    /// text that OCR programs fit to a scan.
    fn aspect_ratio(
        &mut self,
        run: &[PositionedGlyph<'_>],
        transform: Affine,
        mode: &DrawMode,
    ) -> f64 {
        let ratio_of = |glyph: &PositionedGlyph<'_>| {
            let (baseline_em, height) = em_box(transform * glyph.transform());
            baseline_em.hypot() / height
        };
        let Some(first) = run.first() else { return 1.0 };
        let ratio = ratio_of(first);
        let font::Glyph::Outline(outline) = &**first else { return ratio };
        let known_ratio =
            self.font_aspect_ratios.entry(outline.identifier().font_key()).or_insert(1.0);
        if run.iter().any(|glyph| (ratio_of(glyph) - ratio).abs() > RATIO_TOLERANCE) {
            *known_ratio = 1.0;
        } else if matches!(mode, DrawMode::Invisible)
            || run.iter().any(|glyph| advance_width(glyph) != advance_width(first))
        {
            *known_ratio = ratio;
        }
        // A glyph that has its natural proportion was not stretched.
        if (ratio - 1.0).abs() < RATIO_TOLERANCE { 1.0 } else { *known_ratio }
    }

    /// Replaces the glyphs from this index on with one that holds the text which they stand for.
    fn replace_glyphs(&mut self, first_index: usize, text: &str) {
        let Some(mut merged) = self.glyphs.get(first_index).cloned() else { return };
        for glyph in self.glyphs.drain(first_index..) {
            // A glyph on another line does not widen the merged one.
            if merged.direction.cross(glyph.start - merged.start).abs() > merged.size {
                continue;
            }
            if merged.direction.dot(glyph.end - merged.end) > 0.0 {
                merged.end = glyph.end;
            }
            if merged.direction.dot(glyph.start - merged.start) < 0.0 {
                merged.start = glyph.start;
            }
        }
        merged.middle = merged.start.midpoint(merged.end);
        merged.text = characters::normalize_text(text);
        self.text_bytes += merged.text.len();
        if self.text_bytes <= MAX_TEXT_BYTES {
            self.glyphs.push(merged);
        }
    }
}

pub(super) fn page_bounds(page: &Page<'_>) -> Rect {
    let (width, height) = page.render_dimensions();
    Rect::new(0.0, 0.0, width.into(), height.into())
}

/// Returns the transform from the file's coordinates to those of the page as it is shown.
pub(super) fn page_transform(page: &Page<'_>) -> Affine {
    page.initial_transform(false).to_kurbo()
}

/// Returns the vector of one em along the baseline, and the height of an em.
fn em_box(transform: Affine) -> (Vec2, f64) {
    let [a, b, c, d, ..] = transform.as_coeffs();
    let baseline_em = Vec2::new(a, b) * UNITS_PER_EM;
    (baseline_em, baseline_em.normalize().cross(Vec2::new(c, d) * UNITS_PER_EM).abs())
}

/// Returns a glyph's width in ems.
fn advance_width(glyph: &font::Glyph<'_>) -> f64 {
    let width = match glyph {
        font::Glyph::Outline(glyph) => glyph.advance_width(),
        font::Glyph::Type3(glyph) => glyph.advance_width(),
    };
    width.map_or(DEFAULT_ADVANCE_WIDTH, |width| f64::from(width) / UNITS_PER_EM)
}

/// Returns the size of a run's letters in ems. A Type 3 font may use any unit, so its size is
/// guessed from its widths.
fn letter_size(run: &[PositionedGlyph<'_>]) -> f64 {
    if !run.iter().all(|glyph| matches!(**glyph, font::Glyph::Type3(_))) {
        return 1.0;
    }
    let mean = run.iter().map(|glyph| advance_width(glyph).abs()).sum::<f64>() / run.len() as f64;
    if mean == 0.0 || USUAL_ADVANCE_WIDTHS.contains(&mean) { 1.0 } else { 2.0 * mean }
}

/// Clears the text of a run's unknown glyphs where no text is lost: those that have no width, and
/// all of them if another glyph stands for the whole cluster of letters.
fn clear_harmless_unknown_glyphs(glyphs: &mut [PdfGlyph]) {
    let unknown_count = glyphs.iter().filter(|glyph| glyph.text == UNKNOWN_GLYPH).count();
    let max_own_letters = unknown_count.max(MAX_LIGATURE_LETTERS);
    let has_cluster = glyphs.iter().any(|glyph| glyph.text.chars().count() > max_own_letters);
    for glyph in glyphs {
        if glyph.text == UNKNOWN_GLYPH && (has_cluster || glyph.start == glyph.end) {
            glyph.text.clear();
        }
    }
}

impl<'a> Device<'a> for PdfPageDrawing {
    fn draw_glyph_run(&mut self, run: &GlyphRun<'_, 'a>, props: DrawProps<'a>, mode: &DrawMode) {
        let ratio = self.aspect_ratio(run.glyphs(), props.transform, mode);
        let letter_size = letter_size(run.glyphs());
        let mut glyphs = Vec::new();
        for glyph in run.glyphs() {
            let transform = props.transform * glyph.transform();
            let (baseline_em, height) = em_box(transform);
            let size = height * letter_size;
            let start = transform * Point::ZERO;
            if !size.is_normal() || !self.page_bounds.inflate(size, size).contains(start) {
                continue;
            }
            let (direction, length) = match run.writing_mode() {
                WritingMode::Horizontal => {
                    (baseline_em.normalize(), advance_width(glyph) * height * ratio)
                }
                WritingMode::Vertical => (-baseline_em.normalize().turn_90(), height),
            };
            let end = start + direction * length;
            let text = characters::glyph_text(glyph);
            let middle = match &**glyph {
                font::Glyph::Outline(outline)
                    if characters::as_combining_accent(&text).is_some() =>
                {
                    let shape = outline.outline();
                    if shape.is_empty() { start } else { transform * shape.bounding_box().center() }
                }
                _ => start.midpoint(end),
            };
            self.text_bytes += text.len();
            if self.text_bytes > MAX_TEXT_BYTES {
                return;
            }
            glyphs.push(PdfGlyph { text, start, end, direction, size, middle });
        }
        clear_harmless_unknown_glyphs(&mut glyphs);
        self.glyphs.extend(self.drawn_glyphs.remove_overprints(glyphs));
    }

    fn begin_marked_content(&mut self, _: &[u8], properties: Option<&Dict<'_>>) {
        let actual =
            properties.and_then(|properties| properties.get::<object::String<'_>>("ActualText"));
        let text = actual.map(|text| characters::decode_pdf_string(text.as_bytes()));
        self.marked_sections
            .push(text.map(|text| ActualText { text, first_glyph_index: self.glyphs.len() }));
    }

    fn end_marked_content(&mut self) {
        if let Some(actual) = self.marked_sections.pop().flatten() {
            self.replace_glyphs(actual.first_glyph_index, &actual.text);
        }
    }

    fn draw_image(&mut self, image: Image<'a, '_>, props: ImageDrawProps<'a>) {
        let pixels = Rect::new(0.0, 0.0, image.width().into(), image.height().into());
        self.image_area +=
            props.transform.transform_rect_bbox(pixels).intersect(self.page_bounds).area();
        self.has_images = true;
    }

    fn draw_path(&mut self, _: &BezPath, _: DrawProps<'a>, _: &DrawMode) {
        self.has_paths = true;
    }

    fn push_clip_path(&mut self, _: &ClipPath) {}
    fn pop_clip(&mut self) {}
    fn pop_transparency_group(&mut self) {}
    fn push_transparency_group(
        &mut self,
        _: f32,
        _: Option<SoftMask<'a>>,
        _: BlendMode,
        _: bool,
        _: bool,
    ) {
    }
}
