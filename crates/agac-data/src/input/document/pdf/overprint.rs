//! Finds text that a PDF draws several times in nearly one place, to look bold or to cast a shadow,
//! so that it is read only once.

use std::collections::HashMap;

use hayro_interpret::kurbo::Point;

use super::glyph::PdfGlyph;

/// Two glyphs that start within this many ems of each other are in one place.
const MAX_OVERPRINT_OFFSET: f64 = 0.07;
/// The side of the square grid cells in which glyphs are looked up, in points.
const GRID_CELL_SIZE: f64 = 3.0;
/// At most this many glyphs are remembered for a cell, which bounds the work for each new one.
const MAX_GLYPHS_PER_CELL: usize = 8;

/// The first character and the start of the glyphs that a page has drawn, by grid cell.
#[derive(Default)]
pub(super) struct DrawnGlyphs(HashMap<(i64, i64), Vec<(char, Point)>>);

impl DrawnGlyphs {
    /// Remembers a run of glyphs, and returns those that are not copies of an earlier one. A run
    /// that overwrites other letters is kept whole, so that `150` drawn over `100` does not become
    /// `5`.
    pub(super) fn remove_overprints(&mut self, run: Vec<PdfGlyph>) -> Vec<PdfGlyph> {
        let mut are_copies = Vec::with_capacity(run.len());
        let mut overwrites = false;
        for glyph in &run {
            let character = match glyph.text.chars().next() {
                Some(character) if glyph.start != glyph.end => character,
                // A glyph with no text or no width is always kept.
                _ => {
                    are_copies.push(false);
                    continue;
                }
            };
            let earlier = self.characters_at(glyph);
            let is_copy = earlier.contains(&character);
            are_copies.push(is_copy);
            if !is_copy {
                overwrites |= character != ' ' && earlier.iter().any(|&other| other != ' ');
                let in_cell = self.0.entry(grid_cell(glyph.start)).or_default();
                if in_cell.len() < MAX_GLYPHS_PER_CELL {
                    in_cell.push((character, glyph.start));
                }
            }
        }
        let kept = run.into_iter().zip(are_copies).filter(|&(_, is_copy)| overwrites || !is_copy);
        kept.map(|(glyph, _)| glyph).collect()
    }

    /// Returns the characters that were drawn earlier in the glyph's place.
    fn characters_at(&self, glyph: &PdfGlyph) -> Vec<char> {
        let reach = (MAX_OVERPRINT_OFFSET * glyph.size).min(GRID_CELL_SIZE);
        let (left, bottom) = grid_cell(glyph.start - (reach, reach));
        let (right, top) = grid_cell(glyph.start + (reach, reach));
        let cells = (left..=right).flat_map(|x| (bottom..=top).map(move |y| (x, y)));
        let nearby = cells.filter_map(|cell| self.0.get(&cell)).flatten();
        let in_place = nearby.filter(|(_, start)| start.distance(glyph.start) < reach);
        in_place.map(|&(character, _)| character).collect()
    }
}

fn grid_cell(point: Point) -> (i64, i64) {
    ((point.x / GRID_CELL_SIZE) as i64, (point.y / GRID_CELL_SIZE) as i64)
}
