//! Puts a page's glyphs together into words and lines, in the order in which they are drawn.
//! All distances here are in ems.

use hayro_interpret::kurbo::{Point, Rect, Vec2};
use unicode_bidi::{BidiClass, Level, ParagraphBidiInfo, bidi_class};
use unicode_normalization::UnicodeNormalization;

use super::characters::as_combining_accent;
use super::drawing::PdfGlyph;
use crate::input::document::notation::{self, NotationRole};

/// A glyph whose baseline lies further than this from the one before starts a line.
const MAX_BASELINE_SHIFT: f64 = 0.5;
/// The same for a smaller glyph that directly follows the one before.
const MAX_EXPONENT_SHIFT: f64 = 0.7;
/// A gap of this width separates two words.
const MIN_WORD_GAP: f64 = 0.13;
/// A gap of this width separates Chinese or Japanese from other text.
const MIN_SCRIPT_CHANGE_GAP: f64 = 0.03;
/// Up to this width, even gaps between letters are the spacing of one word.
const MAX_LETTER_SPACING: f64 = 0.4;
/// How many glyphs before and after an accent may be its letter.
const MAX_ACCENT_DISTANCE: usize = 3;
/// The slash that TeX draws over `=` for `≠`.
const NEGATION_SLASH: &str = "\u{338}";

pub(super) struct PdfLine {
    /// The words in reading order. There is at least one.
    pub(super) words: Vec<PdfWord>,
    start: Point,
    direction: Vec2,
    size: f64,
}

pub(super) struct PdfWord {
    pub(super) text: String,
    pub(super) area: Rect,
}

impl PdfLine {
    /// A line that holds one piece of text which the page does not draw.
    pub(super) fn from_word(word: PdfWord) -> Self {
        let start = word.area.origin();
        Self { start, direction: Vec2::new(1.0, 0.0), size: word.area.height(), words: vec![word] }
    }

    pub(super) fn text(&self) -> String {
        self.words.iter().map(|word| word.text.as_str()).collect::<Vec<_>>().join(" ")
    }

    /// How far this line lies below another of its direction.
    fn distance_below(&self, above: &Self) -> f64 {
        if self.direction.dot(above.direction) < 0.9 {
            return 0.0;
        }
        above.direction.cross(above.start - self.start) / self.size.max(above.size)
    }
}

pub(super) fn group_into_lines(mut glyphs: Vec<PdfGlyph>) -> Vec<PdfLine> {
    attach_accents(&mut glyphs);
    let mut lines = Vec::new();
    let mut line: Vec<PdfGlyph> = Vec::new();
    // The latest glyph that was not in smaller type, such as an exponent is.
    let mut anchor = 0;
    for glyph in glyphs {
        if line.last().is_some_and(|last| !is_on_same_line(last, &glyph))
            && !is_on_same_line(&line[anchor], &glyph)
        {
            lines.extend(finish_line(std::mem::take(&mut line)));
        }
        if line.is_empty() || glyph.size >= 0.9 * line[anchor].size {
            anchor = line.len();
        }
        line.push(glyph);
    }
    lines.extend(finish_line(line));
    lines
}

/// Joins the lines, with an empty one where they lie further apart than is usual on the page.
pub(super) fn page_text(lines: &[PdfLine]) -> String {
    let distances: Vec<_> = lines.windows(2).map(|pair| pair[1].distance_below(&pair[0])).collect();
    let mut usual: Vec<_> = distances.iter().copied().filter(|&distance| distance > 0.9).collect();
    usual.sort_by(f64::total_cmp);
    let paragraph_distance = 1.4 * usual.get(usual.len() / 3).copied().unwrap_or(1.0);

    let mut text = lines.first().map(PdfLine::text).unwrap_or_default();
    for (line, distance) in lines.iter().skip(1).zip(distances) {
        text.push_str(if distance > paragraph_distance { "\n\n" } else { "\n" });
        text.push_str(&line.text());
    }
    text
}

fn is_on_same_line(before: &PdfGlyph, glyph: &PdfGlyph) -> bool {
    let shift = before.direction.cross(glyph.start - before.start).abs();
    let gap = before.direction.dot(glyph.start - before.end) / before.size;
    let is_exponent_or_index = glyph.size < 0.9 * before.size && gap.abs() < MIN_WORD_GAP;
    let most_shift = if is_exponent_or_index { MAX_EXPONENT_SHIFT } else { MAX_BASELINE_SHIFT };
    before.direction.dot(glyph.direction) > 0.9 && shift < most_shift * before.size.max(glyph.size)
}

/// Moves each accent that is drawn on its own into the letter that it stands over or under.
fn attach_accents(glyphs: &mut Vec<PdfGlyph>) {
    for index in 0..glyphs.len() {
        let accent = &glyphs[index];
        let Some(mark) = as_combining_accent(&accent.text).map(String::from) else { continue };
        let carries = |letter: &PdfGlyph| {
            let offset = accent.middle - letter.start;
            let width = letter.start.distance(letter.end);
            let is_struck = mark == NEGATION_SLASH && !letter.text.trim().is_empty();
            (is_struck || letter.text.starts_with(char::is_alphabetic))
                && as_combining_accent(&letter.text).is_none()
                && (0.0..width).contains(&letter.direction.dot(offset))
                && letter.direction.cross(offset).abs() < 1.3 * letter.size
        };
        let mut nearby = index.saturating_sub(MAX_ACCENT_DISTANCE)
            ..glyphs.len().min(index + MAX_ACCENT_DISTANCE + 1);
        if let Some(letter) = nearby.find(|&other| carries(&glyphs[other])) {
            let letter = &mut glyphs[letter].text;
            *letter = letter.replace('ı', "i").chars().chain(mark.chars()).nfc().collect();
            glyphs[index].text.clear();
            glyphs[index].size = 0.0;
        }
    }
    glyphs.retain(|glyph| glyph.size > 0.0);
}

fn finish_line(mut glyphs: Vec<PdfGlyph>) -> Option<PdfLine> {
    let first = glyphs.iter().find(|glyph| !glyph.text.trim().is_empty())?;
    let PdfGlyph { start, direction, size, .. } = *first;
    let has_right_to_left = glyphs.iter().any(|glyph| glyph.text.contains(is_right_to_left));
    if has_right_to_left {
        let position = |glyph: &PdfGlyph| direction.dot(glyph.middle.to_vec2());
        glyphs.sort_by(|a, b| position(a).total_cmp(&position(b)));
    }
    drop_covered_spaces(&mut glyphs);
    let mut glyphs = insert_spaces(glyphs);
    if has_right_to_left {
        glyphs = in_reading_order(&glyphs);
    } else {
        mark_script_text(&mut glyphs);
    }
    let words = glyphs.split(|glyph| glyph.text == " ").filter_map(word_from_glyphs).collect();
    Some(PdfLine { words, start, direction, size })
}

fn word_from_glyphs(glyphs: &[PdfGlyph]) -> Option<PdfWord> {
    let text: String = glyphs.iter().map(|glyph| glyph.text.as_str()).collect();
    let areas = glyphs.iter().map(|glyph| {
        Rect::from_points(glyph.start, glyph.end + glyph.direction.turn_90() * 0.7 * glyph.size)
    });
    let area = areas.reduce(|all, area| all.union(area))?;
    let text = text.trim();
    (!text.is_empty()).then(|| PdfWord { text: text.to_owned(), area })
}

/// Drops the space that some programs put under the second letter of a ligature.
fn drop_covered_spaces(glyphs: &mut Vec<PdfGlyph>) {
    for index in 2..glyphs.len() {
        let [ligature, space, next] = &glyphs[index - 2..=index] else { continue };
        let gap = ligature.direction.dot(next.start - ligature.end) / ligature.size;
        if space.text == " " && ligature.text.chars().count() > 1 && gap.abs() < MIN_WORD_GAP {
            glyphs[index - 1].size = 0.0;
        }
    }
    glyphs.retain(|glyph| glyph.size > 0.0);
}

/// Adds a space in each gap between two words.
fn insert_spaces(glyphs: Vec<PdfGlyph>) -> Vec<PdfGlyph> {
    // The gap before each glyph. A glyph of no width, such as a vowel sign, is passed over.
    let mut gaps = Vec::with_capacity(glyphs.len());
    let mut before: Option<&PdfGlyph> = None;
    for glyph in &glyphs {
        let gap = before.map_or(0.0, |before| {
            before.direction.dot(glyph.start - before.end) / glyph.size.max(before.size)
        });
        let is_mark = glyph.start == glyph.end && as_combining_accent(&glyph.text).is_some();
        gaps.push(if is_mark { 0.0 } else { gap });
        if !is_mark {
            before = Some(glyph);
        }
    }
    close_letter_spacing(&glyphs, &mut gaps);

    let mut spaced = Vec::with_capacity(glyphs.len());
    for (glyph, gap) in glyphs.into_iter().zip(gaps) {
        let changes_script =
            spaced.last().is_some_and(|before| is_ideograph(before) != is_ideograph(&glyph));
        let word_gap = if changes_script { MIN_SCRIPT_CHANGE_GAP } else { MIN_WORD_GAP };
        if !(-1.0..word_gap).contains(&gap) {
            spaced.push(PdfGlyph { text: " ".to_owned(), ..glyph.clone() });
        }
        spaced.push(glyph);
    }
    spaced
}

/// Closes the gaps in a word that is spaced out, as in a heading or in justified Chinese.
fn close_letter_spacing(glyphs: &[PdfGlyph], gaps: &mut [f64]) {
    let is_letter = |index: usize| glyphs[index].text.starts_with(char::is_alphabetic);
    let mut start = 1;
    while start < gaps.len() {
        let spacing = gaps[start];
        if !(MIN_WORD_GAP..MAX_LETTER_SPACING).contains(&spacing) {
            start += 1;
            continue;
        }
        let is_spaced = |&index: &usize| {
            is_letter(index - 1) && is_letter(index) && (gaps[index] - spacing).abs() < 0.08
        };
        let count = (start..gaps.len()).take_while(is_spaced).count();
        // In `box a b c`, the `x` is not the first letter of a spaced word.
        let is_whole_word = start == 1 || gaps[start - 1] >= MIN_WORD_GAP || !is_letter(start - 2);
        if count >= 3 && is_whole_word {
            gaps[start..start + count].fill(0.0);
            start += count;
            continue;
        }
        if is_ideograph(&glyphs[start - 1]) && is_ideograph(&glyphs[start]) {
            gaps[start] = 0.0;
        }
        start += 1;
    }
}

/// Whether a glyph is a Chinese or Japanese character or punctuation mark.
fn is_ideograph(glyph: &PdfGlyph) -> bool {
    glyph.text.starts_with(|c| matches!(c, '\u{3001}'..='\u{9fff}' | '！'..='｠'))
}

/// Marks exponents and indices that are digits or follow one, which would read as another number.
fn mark_script_text(glyphs: &mut [PdfGlyph]) {
    for word in glyphs.split_mut(|glyph| glyph.text == " ") {
        let mut base = 0;
        let mut next = 1;
        while next < word.len() {
            let Some(role) = script_role(&word[base], &word[next]) else {
                base = next;
                next += 1;
                continue;
            };
            let (front, rest) = word.split_at_mut(next);
            let base = &front[base];
            let count =
                rest.iter().take_while(|glyph| script_role(base, glyph) == Some(role)).count();
            let text: String =
                rest[..count].iter_mut().map(|glyph| std::mem::take(&mut glyph.text)).collect();
            rest[0].text = if base.text.ends_with(|c: char| c.is_ascii_digit()) {
                notation::format_script_text(&base.text, &text, role)
            } else {
                notation::to_script_digits(&text, role).unwrap_or(text)
            };
            next += count;
        }
    }
}

/// Whether a glyph is smaller than the one that it follows, and raised or lowered.
fn script_role(base: &PdfGlyph, glyph: &PdfGlyph) -> Option<NotationRole> {
    match base.direction.cross(glyph.start - base.start) / base.size {
        _ if glyph.size > 0.9 * base.size => None,
        0.2.. => Some(NotationRole::Superscript),
        ..-0.08 => Some(NotationRole::Subscript),
        _ => None,
    }
}

fn is_right_to_left(character: char) -> bool {
    matches!(bidi_class(character), BidiClass::R | BidiClass::AL)
}

/// Reorders a line that holds right-to-left text, from the order in which it stands on the page.
fn in_reading_order(glyphs: &[PdfGlyph]) -> Vec<PdfGlyph> {
    // One character stands for each glyph, so that the letters of a ligature keep their order.
    let first_characters: String =
        glyphs.iter().map(|glyph| glyph.text.chars().next().unwrap_or('\u{200b}')).collect();
    let right_to_left = first_characters.chars().filter(|&c| is_right_to_left(c)).count();
    let left_to_right = first_characters.chars().filter(|&c| bidi_class(c) == BidiClass::L).count();
    let base = if 2 * right_to_left >= left_to_right { Level::rtl() } else { Level::ltr() };
    let levels = ParagraphBidiInfo::new(&first_characters, Some(base))
        .reordered_levels_per_char(0..first_characters.len());
    let order = ParagraphBidiInfo::reorder_visual(&levels);

    // Some programs name a bracket by its shape, which is mirrored in right-to-left text.
    let mut brackets = order.iter().filter(|&&index| levels[index].is_rtl());
    let first_bracket = brackets.find(|&&index| mirrored_bracket(&glyphs[index].text).is_some());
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
