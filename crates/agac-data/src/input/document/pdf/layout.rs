//! Puts the glyphs of a PDF's page together into words and lines, in the order in which they are
//! drawn. A PDF need not store spaces or line breaks, so they are inferred from the gaps. All
//! distances here are in ems, which are multiples of the font size.

use hayro_interpret::kurbo::{Point, Rect, Vec2};
use unicode_normalization::UnicodeNormalization;

use super::characters::as_combining_accent;
use super::glyph::PdfGlyph;
use super::right_to_left::{in_reading_order, is_right_to_left};
use crate::input::document::notation::{self, NotationRole};

/// A glyph whose baseline lies further than this from the one before starts a line.
const MAX_BASELINE_SHIFT: f64 = 0.5;
/// A smaller glyph that directly follows the one before may lie this far off its baseline.
const MAX_EXPONENT_SHIFT: f64 = 0.7;
/// A gap of this width separates two words.
const MIN_WORD_GAP: f64 = 0.13;
/// A gap of this width separates Chinese or Japanese from other text.
const MIN_SCRIPT_CHANGE_GAP: f64 = 0.03;
/// Up to this width, equal gaps between letters count as letter spacing within one word.
const MAX_LETTER_SPACING: f64 = 0.4;
/// How many glyphs before and after an accent may be its letter.
const MAX_ACCENT_DISTANCE: usize = 3;
/// An accent's middle lies at most this far from the baseline of its letter.
const MAX_ACCENT_HEIGHT: f64 = 1.3;
/// Two directions count as the same if the cosine of their angle is above this.
const SAME_DIRECTION_COSINE: f64 = 0.9;
/// A glyph below this share of its neighbour's size is in smaller type, as an exponent is.
const SMALLER_TYPE_RATIO: f64 = 0.9;
/// A smaller glyph is a superscript if it is raised this far.
const MIN_SUPERSCRIPT_SHIFT: f64 = 0.2;
/// A smaller glyph is a subscript if it is lowered further than this.
const MIN_SUBSCRIPT_SHIFT: f64 = 0.08;
/// Lines that lie closer than this say nothing about the page's usual line spacing.
const MIN_LINE_SPACING: f64 = 0.9;
/// Lines that lie this many times the usual spacing apart are in different paragraphs.
const PARAGRAPH_SPACING_FACTOR: f64 = 1.4;
/// The height that a word's area is given.
const WORD_HEIGHT: f64 = 0.7;
/// A glyph that steps back further than this starts a word.
const MAX_OVERLAP: f64 = 1.0;
/// The gaps in a spaced-out word differ by less than this.
const LETTER_SPACING_TOLERANCE: f64 = 0.08;
/// A spaced-out word has at least this many equal gaps.
const MIN_SPACED_GAPS: usize = 3;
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
    /// Returns a line that holds one piece of text which the page does not draw.
    pub(super) fn from_word(word: PdfWord) -> Self {
        let start = word.area.origin();
        Self { start, direction: Vec2::new(1.0, 0.0), size: word.area.height(), words: vec![word] }
    }

    pub(super) fn text(&self) -> String {
        self.words.iter().map(|word| word.text.as_str()).collect::<Vec<_>>().join(" ")
    }

    /// Returns how far this line lies below another, or 0 if their directions differ.
    fn distance_below(&self, above: &Self) -> f64 {
        if self.direction.dot(above.direction) < SAME_DIRECTION_COSINE {
            return 0.0;
        }
        above.direction.cross(above.start - self.start) / self.size.max(above.size)
    }
}

pub(super) fn group_into_lines(mut glyphs: Vec<PdfGlyph>) -> Vec<PdfLine> {
    attach_accents(&mut glyphs);
    let mut lines = Vec::new();
    let mut line: Vec<PdfGlyph> = Vec::new();
    // The anchor is the latest glyph that was not in smaller type, as an exponent is.
    let mut anchor = 0;
    for glyph in glyphs {
        if line.last().is_some_and(|last| !is_on_same_line(last, &glyph))
            && !is_on_same_line(&line[anchor], &glyph)
        {
            lines.extend(finish_line(std::mem::take(&mut line)));
        }
        if line.is_empty() || glyph.size >= SMALLER_TYPE_RATIO * line[anchor].size {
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
    let mut spacings: Vec<_> =
        distances.iter().copied().filter(|&distance| distance > MIN_LINE_SPACING).collect();
    spacings.sort_by(f64::total_cmp);
    // Use a value below the median, since the larger distances are those between paragraphs.
    let usual_spacing = spacings.get(spacings.len() / 3).copied().unwrap_or(1.0);
    let paragraph_distance = PARAGRAPH_SPACING_FACTOR * usual_spacing;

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
    let is_exponent_or_index =
        glyph.size < SMALLER_TYPE_RATIO * before.size && gap.abs() < MIN_WORD_GAP;
    let max_shift = if is_exponent_or_index { MAX_EXPONENT_SHIFT } else { MAX_BASELINE_SHIFT };
    before.direction.dot(glyph.direction) > SAME_DIRECTION_COSINE
        && shift < max_shift * before.size.max(glyph.size)
}

/// Moves each accent that is drawn on its own into the letter that it is drawn over or under.
fn attach_accents(glyphs: &mut Vec<PdfGlyph>) {
    for index in 0..glyphs.len() {
        let accent = &glyphs[index];
        let Some(mark) = as_combining_accent(&accent.text).map(String::from) else { continue };
        let carries_accent = |letter: &PdfGlyph| {
            let offset = accent.middle - letter.start;
            let width = letter.start.distance(letter.end);
            let is_struck = mark == NEGATION_SLASH && !letter.text.trim().is_empty();
            (is_struck || letter.text.starts_with(char::is_alphabetic))
                && as_combining_accent(&letter.text).is_none()
                && (0.0..width).contains(&letter.direction.dot(offset))
                && letter.direction.cross(offset).abs() < MAX_ACCENT_HEIGHT * letter.size
        };
        let mut nearby = index.saturating_sub(MAX_ACCENT_DISTANCE)
            ..glyphs.len().min(index + MAX_ACCENT_DISTANCE + 1);
        if let Some(letter) = nearby.find(|&other| carries_accent(&glyphs[other])) {
            let letter = &mut glyphs[letter].text;
            *letter = letter.replace('ı', "i").chars().chain(mark.chars()).nfc().collect();
            glyphs[index].text.clear();
            // A size of 0 marks the glyph for removal.
            glyphs[index].size = 0.0;
        }
    }
    glyphs.retain(|glyph| glyph.size > 0.0);
}

/// Splits the glyphs of one line into words. Returns `None` if they are all white space.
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
        Rect::from_points(
            glyph.start,
            glyph.end + glyph.direction.turn_90() * WORD_HEIGHT * glyph.size,
        )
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
            // A size of 0 marks the glyph for removal.
            glyphs[index - 1].size = 0.0;
        }
    }
    glyphs.retain(|glyph| glyph.size > 0.0);
}

/// Adds a space in each gap between two words.
fn insert_spaces(glyphs: Vec<PdfGlyph>) -> Vec<PdfGlyph> {
    // `gaps[i]` is the gap before glyph `i`. A zero-width mark, such as a vowel sign, is skipped.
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
        if !(-MAX_OVERLAP..word_gap).contains(&gap) {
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
            is_letter(index - 1)
                && is_letter(index)
                && (gaps[index] - spacing).abs() < LETTER_SPACING_TOLERANCE
        };
        let count = (start..gaps.len()).take_while(is_spaced).count();
        // In `box a b c`, the `x` is not the first letter of a spaced word.
        let is_whole_word = start == 1 || gaps[start - 1] >= MIN_WORD_GAP || !is_letter(start - 2);
        if count >= MIN_SPACED_GAPS && is_whole_word {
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

/// Rewrites superscripts and subscripts that are digits or follow a digit, so that `10²` does not
/// read as `102`.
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
            let (preceding, rest) = word.split_at_mut(next);
            let base = &preceding[base];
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

/// Returns the role of a glyph that is smaller than the one that it follows, and raised or lowered.
fn script_role(base: &PdfGlyph, glyph: &PdfGlyph) -> Option<NotationRole> {
    if glyph.size > SMALLER_TYPE_RATIO * base.size {
        return None;
    }
    let shift = base.direction.cross(glyph.start - base.start) / base.size;
    if shift >= MIN_SUPERSCRIPT_SHIFT {
        Some(NotationRole::Superscript)
    } else if shift < -MIN_SUBSCRIPT_SHIFT {
        Some(NotationRole::Subscript)
    } else {
        None
    }
}
