//! One glyph that a PDF's page draws, with its text and its place.

use hayro_interpret::kurbo::{Point, Vec2};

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
    /// For an accent, the centre of its outline. For other glyphs, the midpoint of `start` and
    /// `end`.
    pub(super) middle: Point,
}
