//! Works out the Unicode text that a PDF's glyphs and strings stand for.

use hayro_interpret::font::{Glyph, GlyphId};
use hayro_interpret::hayro_cmap::BfString;
use unicode_normalization::UnicodeNormalization;
use unicode_normalization::char::is_combining_mark;

use crate::input::document::symbols::{PRIVATE_USE_CODES, SymbolFont};

/// The text of a glyph whose font does not say which letter it is.
pub(super) const UNKNOWN_GLYPH: &str = "\u{fffd}";
/// The characters of PDFDocEncoding from 0x80 to 0xA0, where it differs from Latin-1.
const DOCUMENT_ENCODING: &str = "•†‡…—–ƒ⁄‹›−‰„“”‘’‚™ﬁﬂŁŒŠŸŽıłœšž\u{fffd}€";

pub(super) fn glyph_text(glyph: &Glyph<'_>) -> String {
    let mut text = match glyph.as_unicode() {
        Some(BfString::Char(character)) => character.to_string(),
        Some(BfString::String(text)) => text,
        None => return unnamed_glyph_text(glyph),
    };
    if let Glyph::Outline(outline) = glyph
        && text.contains(|character| PRIVATE_USE_CODES.contains(&character))
        && let Some(name) = outline.font_data().and_then(|font| font.postscript_name)
        && let Some(font) = SymbolFont::from_name(&name)
    {
        text = font.display_text(&text);
    }
    let normalized = normalize_text(&text);
    if normalized.is_empty() && !text.is_empty() { unnamed_glyph_text(glyph) } else { normalized }
}

/// Guesses the text of a glyph for which its font gives none.
fn unnamed_glyph_text(glyph: &Glyph<'_>) -> String {
    let code = glyph.char_code();
    match glyph {
        Glyph::Outline(outline) => {
            let is_missing = outline.glyph_id() == GlyphId::NOTDEF && code != u32::from(b' ');
            let is_space = !is_missing && outline.outline().is_empty();
            if is_space { " " } else { UNKNOWN_GLYPH }.to_owned()
        }
        Glyph::Type3(_) => tex_code_text(code),
    }
}

/// Returns the text for a code in TeX's encodings OT1 and T1, which its bitmap fonts use without
/// naming any letters.
fn tex_code_text(code: u32) -> String {
    let text = match code {
        0x0b | 0x1b => "ff",
        0x0c | 0x1c => "fi",
        0x0d | 0x1d => "fl",
        0x0e | 0x1e => "ffi",
        0x0f | 0x1f => "ffl",
        0xd7 => "Œ",
        0xf7 => "œ",
        0xff => "ß",
        0x20..=0x7e | 0xc0..=0xfe => return char::from(code as u8).to_string(),
        _ => UNKNOWN_GLYPH,
    };
    text.to_owned()
}

/// Whether a glyph's text is `UNKNOWN_GLYPH` or starts with a private-use character, which has no
/// standard meaning.
pub(super) fn is_unknown(text: &str) -> bool {
    text == UNKNOWN_GLYPH || text.starts_with(|c| matches!(c, '\u{e000}'..='\u{f8ff}'))
}

/// Spells out ligatures and other forms that only fonts use, and drops control characters.
pub(super) fn normalize_text(text: &str) -> String {
    let mut normalized = String::new();
    for character in text.chars() {
        match character {
            // Kangxi radicals, then the presentation forms of Latin, Hebrew and Arabic.
            '\u{2f00}'..='\u{2fdf}' | '\u{fb00}'..='\u{fdff}' | '\u{fe70}'..='\u{fefc}' => {
                normalized.extend(std::iter::once(character).nfkc());
            }
            // Adobe's private codes for old-style digits and small capitals have the Latin-1 code
            // as their low byte.
            '\u{f730}'..='\u{f739}' | '\u{f761}'..='\u{f77a}' | '\u{f7e0}'..='\u{f7ff}' => {
                normalized.push(char::from(character as u8));
            }
            // A soft hyphen that is drawn is a hyphen.
            '\u{ad}' => normalized.push('-'),
            _ if character.is_whitespace() => normalized.push(' '),
            _ if character.is_control() || character == '\u{feff}' => {}
            _ => normalized.push(character),
        }
    }
    normalized
}

/// Returns the combining form of an accent that is drawn as a glyph of its own.
pub(super) fn as_combining_accent(text: &str) -> Option<&str> {
    Some(match text {
        "`" => "\u{300}",
        "´" => "\u{301}",
        "ˆ" => "\u{302}",
        "˜" => "\u{303}",
        "¯" => "\u{304}",
        "˘" => "\u{306}",
        "˙" => "\u{307}",
        "¨" => "\u{308}",
        "˚" => "\u{30a}",
        "˝" => "\u{30b}",
        "ˇ" => "\u{30c}",
        "¸" => "\u{327}",
        "˛" => "\u{328}",
        _ if !text.is_empty() && text.chars().all(is_combining_mark) => text,
        _ => return None,
    })
}

/// Decodes a text string, such as the value of a form's field.
pub(super) fn decode_pdf_string(bytes: &[u8]) -> String {
    if let Some((encoding, _)) = encoding_rs::Encoding::for_bom(bytes) {
        return encoding.decode_with_bom_removal(bytes).0.into_owned();
    }
    let decode = |&byte: &u8| {
        let index = usize::from(byte).checked_sub(0x80);
        index.and_then(|index| DOCUMENT_ENCODING.chars().nth(index)).unwrap_or(byte.into())
    };
    bytes.iter().map(decode).collect()
}
