//! Collects the glyphs and images that hayro draws for a page.

use std::collections::HashMap;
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

use super::MAX_TEXT_BYTES;
use super::characters::{self, UNKNOWN_GLYPH};
use super::overprint::DrawnGlyphs;

/// The size of an em in a font's own units.
const UNITS_PER_EM: f64 = 1000.0;

/// A glyph on the page as it is shown: upright, with y pointing up.
#[derive(Clone)]
pub(super) struct PdfGlyph {
    pub(super) text: String,
    /// Where the glyph starts and ends on its baseline.
    pub(super) start: Point,
    pub(super) end: Point,
    /// The unit vector along its line.
    pub(super) direction: Vec2,
    /// The size of its font.
    pub(super) size: f64,
    /// The middle of its shape if it is an accent, and otherwise of its place on the baseline.
    pub(super) middle: Point,
}

#[derive(Default)]
pub(super) struct PdfPageDrawing {
    pub(super) glyphs: Vec<PdfGlyph>,
    /// The area that images cover, in square points.
    pub(super) image_area: f64,
    pub(super) has_images: bool,
    pub(super) has_paths: bool,
    /// Whether a font could not be loaded, so that its text is missing or wrong.
    pub(super) has_broken_font: bool,
    /// Past `MAX_TEXT_BYTES`, no more glyphs are kept.
    pub(super) text_bytes: usize,
    page_bounds: Rect,
    drawn_glyphs: DrawnGlyphs,
    /// How wide each font's em was last found to be, for a height of 1.
    font_aspect_ratios: HashMap<u128, f64>,
    /// The open marked sections. One with an `ActualText` has that, and its first glyph's index.
    marked_sections: Vec<Option<(String, usize)>>,
}

impl PdfPageDrawing {
    pub(super) fn from_page<'a>(
        page: &Page<'a>,
        part: RenderContent,
        cache: &InterpreterCache<'a>,
    ) -> Self {
        let bounds = page_bounds(page);
        let has_broken_font = Arc::new(AtomicBool::new(false));
        let flag = has_broken_font.clone();
        let warning_sink = Arc::new(move |warning| {
            flag.fetch_or(
                matches!(warning, InterpreterWarning::UnsupportedFont),
                Ordering::Relaxed,
            );
        });
        let settings =
            InterpreterSettings { render_content: part, warning_sink, ..Default::default() };
        let mut context = Context::new(page_transform(page), bounds, cache, page.xref(), settings);
        let mut drawing = Self { page_bounds: bounds, ..Self::default() };
        interpret_page(page, &mut context, &mut drawing);
        drawing.has_broken_font = has_broken_font.load(Ordering::Relaxed);
        drawing
    }

    /// The width of the run's em for a height of 1.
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
        let proportion_of = |glyph: &PositionedGlyph<'_>| {
            let (across, height) = em_box(transform * glyph.transform());
            across.hypot() / height
        };
        let Some(first) = run.first() else { return 1.0 };
        let proportion = proportion_of(first);
        let font::Glyph::Outline(outline) = &**first else { return proportion };
        let known = self.font_aspect_ratios.entry(outline.identifier().font_key()).or_insert(1.0);
        if run.iter().any(|glyph| (proportion_of(glyph) - proportion).abs() > 1e-6) {
            *known = 1.0;
        } else if matches!(mode, DrawMode::Invisible)
            || run.iter().any(|glyph| advance_width(glyph) != advance_width(first))
        {
            *known = proportion;
        }
        // A glyph that has its natural proportion was not stretched.
        if (proportion - 1.0).abs() < 1e-6 { 1.0 } else { *known }
    }

    /// Replaces the glyphs from this index on with one that holds the text which they stand for.
    fn replace_glyphs(&mut self, from: usize, text: &str) {
        let Some(mut merged) = self.glyphs.get(from).cloned() else { return };
        for glyph in self.glyphs.drain(from..) {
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

/// From the file's coordinates to those of the page as it is shown.
pub(super) fn page_transform(page: &Page<'_>) -> Affine {
    page.initial_transform(false).to_kurbo()
}

/// One em along the baseline, and the height of an em.
fn em_box(transform: Affine) -> (Vec2, f64) {
    let [a, b, c, d, ..] = transform.as_coeffs();
    let across = Vec2::new(a, b) * UNITS_PER_EM;
    (across, across.normalize().cross(Vec2::new(c, d) * UNITS_PER_EM).abs())
}

/// A glyph's width, in ems.
fn advance_width(glyph: &font::Glyph<'_>) -> f64 {
    let width = match glyph {
        font::Glyph::Outline(glyph) => glyph.advance_width(),
        font::Glyph::Type3(glyph) => glyph.advance_width(),
    };
    width.map_or(0.5, |width| f64::from(width) / UNITS_PER_EM)
}

/// The size of a run's letters in ems. A Type 3 font may use any unit, so its widths tell.
fn letter_size(run: &[PositionedGlyph<'_>]) -> f64 {
    if !run.iter().all(|glyph| matches!(**glyph, font::Glyph::Type3(_))) {
        return 1.0;
    }
    let mean = run.iter().map(|glyph| advance_width(glyph).abs()).sum::<f64>() / run.len() as f64;
    if mean == 0.0 || (0.1..2.0).contains(&mean) { 1.0 } else { 2.0 * mean }
}

impl<'a> Device<'a> for PdfPageDrawing {
    fn draw_glyph_run(&mut self, run: &GlyphRun<'_, 'a>, props: DrawProps<'a>, mode: &DrawMode) {
        let proportion = self.aspect_ratio(run.glyphs(), props.transform, mode);
        let letter_size = letter_size(run.glyphs());
        let mut glyphs = Vec::new();
        for glyph in run.glyphs() {
            let transform = props.transform * glyph.transform();
            let (across, height) = em_box(transform);
            let size = height * letter_size;
            let start = transform * Point::ZERO;
            if !size.is_normal() || !self.page_bounds.inflate(size, size).contains(start) {
                continue;
            }
            let (direction, length) = match run.writing_mode() {
                WritingMode::Horizontal => {
                    (across.normalize(), advance_width(glyph) * height * proportion)
                }
                WritingMode::Vertical => (-across.normalize().turn_90(), height),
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
        // A glyph with no known letter is no loss if it takes no room, or if another glyph of the
        // run stands for the whole cluster of letters.
        let unknown = glyphs.iter().filter(|glyph| glyph.text == UNKNOWN_GLYPH).count();
        let has_cluster = glyphs.iter().any(|glyph| glyph.text.chars().count() > unknown.max(3));
        for glyph in &mut glyphs {
            if glyph.text == UNKNOWN_GLYPH && (has_cluster || glyph.start == glyph.end) {
                glyph.text.clear();
            }
        }
        self.glyphs.extend(self.drawn_glyphs.remove_overprints(glyphs));
    }

    fn begin_marked_content(&mut self, _: &[u8], properties: Option<&Dict<'_>>) {
        let actual = properties.and_then(|all| all.get::<object::String<'_>>("ActualText"));
        let text = actual.map(|text| characters::decode_pdf_string(text.as_bytes()));
        self.marked_sections.push(text.map(|text| (text, self.glyphs.len())));
    }

    fn end_marked_content(&mut self) {
        if let Some((text, from)) = self.marked_sections.pop().flatten() {
            self.replace_glyphs(from, &text);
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
