//! Puts a PDF's line with Hebrew or Arabic text into reading order, by Unicode's bidirectional
//! algorithm.

use unicode_bidi::{BidiClass, Level, ParagraphBidiInfo, bidi_class};

use super::glyph::PdfGlyph;

/// A placeholder for a glyph that has no text.
const ZERO_WIDTH_SPACE: char = '\u{200b}';

pub(super) fn is_right_to_left(character: char) -> bool {
    matches!(bidi_class(character), BidiClass::R | BidiClass::AL)
}

/// Reorders a line that holds right-to-left text, from visual order to reading order.
pub(super) fn in_reading_order(glyphs: &[PdfGlyph]) -> Vec<PdfGlyph> {
    // One character stands for each glyph, so that the letters of a ligature keep their order.
    let first_characters: String =
        glyphs.iter().map(|glyph| glyph.text.chars().next().unwrap_or(ZERO_WIDTH_SPACE)).collect();
    let right_to_left = first_characters.chars().filter(|&c| is_right_to_left(c)).count();
    let left_to_right = first_characters.chars().filter(|&c| bidi_class(c) == BidiClass::L).count();
    let base_level = if 2 * right_to_left >= left_to_right { Level::rtl() } else { Level::ltr() };
    let levels = ParagraphBidiInfo::new(&first_characters, Some(base_level))
        .reordered_levels_per_char(0..first_characters.len());
    let order = ParagraphBidiInfo::reorder_visual(&levels);

    // Some programs store the character that a bracket looks like, which is the mirrored one in
    // right-to-left text. Assume this if the first bracket is a closing one.
    let mut right_to_left_indexes = order.iter().filter(|&&index| levels[index].is_rtl());
    let first_bracket =
        right_to_left_indexes.find(|&&index| mirrored_bracket(&glyphs[index].text).is_some());
    let is_named_by_shape =
        first_bracket.is_some_and(|&index| matches!(glyphs[index].text.as_str(), ")" | "]" | "}"));

    let mut ordered = Vec::with_capacity(glyphs.len());
    for index in order {
        let mut glyph = glyphs[index].clone();
        if is_named_by_shape
            && levels[index].is_rtl()
            && let Some(bracket) = mirrored_bracket(&glyph.text)
        {
            glyph.text = bracket.to_owned();
        }
        ordered.push(glyph);
    }
    ordered
}

fn mirrored_bracket(bracket: &str) -> Option<&'static str> {
    let pairs = [("(", ")"), (")", "("), ("[", "]"), ("]", "["), ("{", "}"), ("}", "{")];
    pairs.into_iter().find(|(one, _)| *one == bracket).map(|(_, other)| other)
}
