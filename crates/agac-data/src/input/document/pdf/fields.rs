//! Reads the values of a filled-in PDF form, and places each in the page's text beside its label.
//!
//! A field is an annotation of the page. It has a stored value, and an appearance that draws it.

use std::collections::HashMap;

use agac_base::text::collapse_whitespace;
use hayro_interpret::RectExt;
use hayro_interpret::kurbo::Rect;
use hayro_syntax::object::{self, Array, Dict, Name, Object};
use hayro_syntax::page::Page;

use super::characters;
use super::drawing::page_transform;
use super::glyph::PdfGlyph;
use super::layout::{self, PdfLine, PdfWord};
use super::streams::has_name;
use crate::input::InputReadError;
use crate::input::limits::MAX_TEXT_BYTES;

/// The flags of an annotation that is not shown.
const HIDDEN_FLAGS: u32 = 1 << 1 | 1 << 5;
/// The flag of a text field whose value is not shown.
const PASSWORD_FLAG: u32 = 1 << 13;
/// The flag of a button that has no state.
const PUSH_BUTTON_FLAG: u32 = 1 << 16;
/// A field inherits from this many parents at most, since a damaged chain can contain a cycle.
const MAX_PARENTS: usize = 32;
/// How far from its field a label may be, in points.
const MAX_LABEL_DISTANCE: f64 = 200.0;
/// The distance to a label above a field is multiplied by this, and then the penalty is added.
const ABOVE_DISTANCE_FACTOR: f64 = 20.0;
const ABOVE_DISTANCE_PENALTY: f64 = 10.0;
/// If finding the labels would take more comparisons than this, a page's values are simply appended
/// after its text.
const MAX_COMPARISONS: usize = 50_000_000;

/// Adds what a page's fields and other annotations show to its lines. `drawn` holds the glyphs of
/// their stored appearances, and `are_outdated` is true if the form asks viewers to redraw those.
pub(super) fn insert_field_values(
    page: &Page<'_>,
    mut drawn: Vec<PdfGlyph>,
    are_outdated: bool,
    lines: &mut Vec<PdfLine>,
) -> Result<(), InputReadError> {
    let annotations = page.raw().get::<Array<'_>>("Annots");
    let annotations: Vec<_> = annotations.iter().flat_map(Array::filter_iter::<Dict<'_>>).collect();
    let word_count: usize = lines.iter().map(|line| line.words.len()).sum();
    let can_place = annotations.len().saturating_mul(word_count + drawn.len()) <= MAX_COMPARISONS;

    let mut values = Vec::new();
    let mut text_bytes = 0;
    for annotation in annotations.iter().filter(|annotation| is_filled_in(annotation)) {
        let Some(area) = annotation.get::<object::Rect>("Rect") else { continue };
        let area = page_transform(page).transform_rect_bbox(area.to_kurbo());
        let mut shown = Vec::new();
        if can_place {
            shown.extend(drawn.extract_if(.., |glyph| area.contains(glyph.middle)));
        }
        let shown = layout::page_text(&layout::group_into_lines(shown));
        let text = field_text(annotation, shown, are_outdated);
        let text = collapse_whitespace(&text);
        text_bytes += text.len();
        if text_bytes > MAX_TEXT_BYTES {
            return Err(InputReadError::text_too_long());
        }
        let is_on_page = can_place && page_text_in(area, lines) == text;
        if !text.is_empty() && !is_on_page {
            values.push(PdfWord { text: characters::normalize_text(&text), area });
        }
    }

    if can_place {
        insert_beside_labels(values, lines);
    } else {
        lines.extend(values.into_iter().map(PdfLine::from_word));
    }
    lines.extend(layout::group_into_lines(drawn));
    Ok(())
}

/// Inserts each value beside its label. A value with no label gets a line of its own at the end.
fn insert_beside_labels(values: Vec<PdfWord>, lines: &mut Vec<PdfLine>) {
    let mut values_by_line: HashMap<usize, Vec<(usize, PdfWord)>> = HashMap::new();
    let mut keyless = Vec::new();
    for value in values {
        match find_insert_position(&value, lines) {
            Some((line_index, word_index)) => {
                values_by_line.entry(line_index).or_default().push((word_index, value));
            }
            None => keyless.push(PdfLine::from_word(value)),
        }
    }
    for (line_index, mut values) in values_by_line {
        values.sort_by(|(first_index, first), (second_index, second)| {
            first_index.cmp(second_index).then(first.area.x0.total_cmp(&second.area.x0))
        });
        // Inserting from the right keeps the other indexes valid.
        for (word_index, value) in values.into_iter().rev() {
            lines[line_index].words.insert(word_index, value);
        }
    }
    lines.append(&mut keyless);
}

/// Returns the page's own words in an area. Some programs draw a field's value there too.
fn page_text_in(area: Rect, lines: &[PdfLine]) -> String {
    let words = lines.iter().flat_map(|line| &line.words);
    let inside = words.filter(|word| area.contains(word.area.center()));
    inside.map(|word| word.text.as_str()).collect::<Vec<_>>().join(" ")
}

/// Whether an annotation is a visible field, or text that was typed onto the page.
fn is_filled_in(annotation: &Dict<'_>) -> bool {
    let is_shown = annotation.get::<u32>("F").unwrap_or(0) & HIDDEN_FLAGS == 0;
    is_shown
        && ["Widget", "FreeText"].iter().any(|subtype| has_name(annotation, "Subtype", subtype))
}

fn inherited_entry<'a>(field: &Dict<'a>, key: &str) -> Option<Object<'a>> {
    let chain = std::iter::successors(Some(field.clone()), |field| field.get("Parent"));
    chain.take(MAX_PARENTS).find_map(|field| field.get(key))
}

/// Returns the text of a field. The `shown` text is preferred to the stored value, since only the
/// shown text has the field's number format applied. The types are `Btn` for a button, `Tx` for
/// text and `Ch` for a choice.
fn field_text(field: &Dict<'_>, shown: String, are_outdated: bool) -> String {
    let flags = inherited_entry(field, "Ff").and_then(Object::into_number);
    let flags = flags.map_or(0, |flags| flags.as_i64() as u32);
    let field_type = inherited_entry(field, "FT").and_then(Object::into_name);
    let stored = inherited_entry(field, "V");
    match field_type.as_ref().map(Name::as_str) {
        Some("Btn") if flags & PUSH_BUTTON_FLAG == 0 => {
            if is_checked(field, stored) { "☒" } else { "☐" }.to_owned()
        }
        Some("Tx") if flags & PASSWORD_FLAG != 0 => String::new(),
        Some("Tx") => {
            let stored = stored.and_then(object_text).unwrap_or_default();
            // A field with a box for each character shows gaps between the characters.
            let is_same = shown.split_whitespace().collect::<String>() == stored;
            let is_stale = are_outdated && !stored.is_empty();
            if is_same || is_stale || shown.is_empty() { stored } else { shown }
        }
        // A list shows the options that were not chosen too.
        Some("Ch") => chosen_options(field, stored),
        None if shown.is_empty() => field.get("Contents").and_then(object_text).unwrap_or_default(),
        _ => shown,
    }
}

fn is_checked(button: &Dict<'_>, stored: Option<Object<'_>>) -> bool {
    if let Some(state) = button.get::<Name<'_>>("AS") {
        return state.as_str() != "Off";
    }
    let Some(state) = stored.and_then(object_text).filter(|state| state != "Off") else {
        return false;
    };
    // The buttons of a group share one value, which names the chosen button's appearance.
    let states =
        button.get::<Dict<'_>>("AP").and_then(|appearances| appearances.get::<Dict<'_>>("N"));
    !state.is_empty() && states.is_none_or(|states| states.contains_key(state))
}

fn chosen_options(field: &Dict<'_>, stored: Option<Object<'_>>) -> String {
    let chosen: Vec<String> = match stored {
        Some(Object::Array(values)) => {
            values.iter::<Object<'_>>().filter_map(object_text).collect()
        }
        other => other.and_then(object_text).into_iter().collect(),
    };
    // An option may be a pair of the value that is stored and the text that is shown.
    let options = inherited_entry(field, "Opt").and_then(Object::into_array);
    let mut texts = HashMap::new();
    for pair in options.iter().flat_map(Array::filter_iter::<Array<'_>>) {
        let mut parts = pair.iter::<Object<'_>>().filter_map(object_text);
        if let Some(value) = parts.next()
            && let Some(text) = parts.next()
        {
            texts.insert(value, text);
        }
    }
    let shown = chosen.into_iter().map(|value| texts.remove(&value).unwrap_or(value));
    shown.collect::<Vec<_>>().join(", ")
}

fn object_text(object: Object<'_>) -> Option<String> {
    match object {
        Object::String(text) => Some(characters::decode_pdf_string(text.as_bytes())),
        Object::Name(name) => Some(name.as_str().to_owned()),
        _ => None,
    }
}

/// Returns the line of a field's label, and the index among its words at which the value belongs. A
/// label is to the left of its field or above it. A check box's label may also be to the right.
fn find_insert_position(value: &PdfWord, lines: &[PdfLine]) -> Option<(usize, usize)> {
    let field = value.area;
    let is_check_box = matches!(value.text.as_str(), "☒" | "☐");
    let mut best = None;
    let mut best_distance = MAX_LABEL_DISTANCE;
    for (line_index, line) in lines.iter().enumerate() {
        for (index, word) in line.words.iter().enumerate() {
            let Some((distance, side)) = label_distance_and_side(word.area, field, is_check_box)
            else {
                continue;
            };
            if distance < best_distance {
                best_distance = distance;
                best = Some((line_index, index, side));
            }
        }
    }
    let (line_index, index, side) = best?;
    let index = match side {
        LabelSide::Left => index + 1,
        LabelSide::Right => index,
        LabelSide::Above => {
            let rest = &lines[line_index].words[index..];
            index + rest.iter().take_while(|word| overlaps_horizontally(word.area, field)).count()
        }
    };
    Some((line_index, index))
}

enum LabelSide {
    Left,
    Right,
    Above,
}

/// Returns how far a word is from a field and on which side, if it could be the field's label.
fn label_distance_and_side(
    word: Rect,
    field: Rect,
    is_check_box: bool,
) -> Option<(f64, LabelSide)> {
    let is_beside = word.y0 < field.y1 && word.y1 > field.y0;
    if is_beside && word.x0 < field.x0 {
        Some(((field.x0 - word.x1).max(0.0), LabelSide::Left))
    } else if is_beside && is_check_box {
        Some(((word.x0 - field.x1).max(0.0), LabelSide::Right))
    } else if overlaps_horizontally(word, field) && word.y0 > field.center().y {
        // Text in the field's own row is the likelier label, even from much further off.
        let gap = (word.y0 - field.y1).max(0.0);
        Some((ABOVE_DISTANCE_FACTOR * gap + ABOVE_DISTANCE_PENALTY, LabelSide::Above))
    } else {
        None
    }
}

fn overlaps_horizontally(word: Rect, field: Rect) -> bool {
    word.x0 < field.x1 && word.x1 > field.x0
}
