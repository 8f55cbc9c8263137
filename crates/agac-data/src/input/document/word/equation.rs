//! Converts each equation of a Word document to one line of plain text.
//!
//! Word stores them in Office Math Markup Language. There `e` is an argument, `d` a pair of
//! brackets, `nary` a sum or an integral, `m` a matrix, `mr` a row of one, and `eqArr` a list of
//! equations. `rad` is a root and `deg` its degree, `acc` is an accent, `sPre` a script before its
//! base, and `limUpp` and `limLow` put a limit above or below. An element `xPr` has the properties
//! of `x`.

use super::xml::WordXmlTag;
use crate::input::document::notation::{NotationRole, NotationSpan};
use crate::input::document::text_builder::{DocumentTextBuilder, TextGap};

const COMBINING_CIRCUMFLEX: &str = "\u{302}";
const COMBINING_OVERLINE: &str = "\u{305}";

#[derive(Default)]
pub(super) struct EquationWriter {
    /// The open elements, from `m:oMath` inwards.
    open_elements: Vec<EquationElement>,
}

#[derive(Default)]
struct EquationElement {
    span: Option<NotationSpan>,
    /// How many arguments or rows have begun.
    argument_count: usize,
    /// The text before the first argument.
    opening: String,
    /// The text between two arguments.
    separator: String,
    /// The text after the last argument.
    closing: String,
}

/// The element's part in a fraction, a script or a root, if it has one.
fn notation_role(tag: &WordXmlTag<'_>) -> Option<NotationRole> {
    match (tag.parent, tag.name) {
        (_, "num") => Some(NotationRole::Numerator),
        (_, "den") => Some(NotationRole::Denominator),
        (_, "sup" | "deg") | ("limUpp", "lim") => Some(NotationRole::Superscript),
        (_, "sub") | ("limLow", "lim") => Some(NotationRole::Subscript),
        ("rad", "e") => Some(NotationRole::Radicand),
        ("sSup" | "sSub" | "sSubSup", "e") => Some(NotationRole::Base),
        _ => None,
    }
}

/// The gap that keeps the element apart from the text before it.
fn gap_before(tag: &WordXmlTag<'_>) -> Option<TextGap> {
    match (tag.parent, tag.name) {
        ("nary" | "func", "e") => Some(TextGap::Space),
        (_, "rad" | "sPre" | "func") => Some(TextGap::Word),
        _ => None,
    }
}

/// The text before, between and after an element's arguments, unless its properties give another.
fn default_delimiters(name: &str) -> [&'static str; 3] {
    match name {
        "d" => ["(", "|", ")"],
        "nary" => ["∫", "", ""],
        "m" | "eqArr" => ["", "; ", ""],
        "mr" => ["", ", ", ""],
        "acc" => ["", "", COMBINING_CIRCUMFLEX],
        "bar" => ["", "", COMBINING_OVERLINE],
        _ => ["", "", ""],
    }
}

impl EquationWriter {
    pub(super) fn is_open(&self) -> bool {
        !self.open_elements.is_empty()
    }

    pub(super) fn open_element(&mut self, tag: &WordXmlTag<'_>, output: &mut DocumentTextBuilder) {
        if tag.name == "oMath" {
            // This gap becomes a space only where two words would touch.
            output.request_gap(TextGap::Word);
        } else if !self.is_open() {
            return;
        }
        self.read_property(tag);
        // Each child of a sum counts, so that its sign is written before its limits.
        let is_argument =
            matches!(tag.name, "e" | "mr") || (tag.parent == "nary" && tag.name != "naryPr");
        if is_argument && let Some(parent) = self.open_elements.last_mut() {
            let is_first = parent.argument_count == 0;
            output.push_verbatim(if is_first { &parent.opening } else { &parent.separator });
            parent.argument_count += 1;
        }
        if let Some(gap) = gap_before(tag) {
            output.request_gap(gap);
        }
        let [opening, separator, closing] = default_delimiters(tag.name).map(String::from);
        let span = notation_role(tag).map(|role| NotationSpan::open(role, output));
        self.open_elements.push(EquationElement {
            span,
            argument_count: 0,
            opening,
            separator,
            closing,
        });
    }

    /// Reads a character that replaces the usual one, such as the bracket in `m:dPr`.
    fn read_property(&mut self, tag: &WordXmlTag<'_>) {
        let [.., owner, _properties] = &mut self.open_elements[..] else { return };
        let character = match (tag.parent, tag.name) {
            ("dPr", "begChr") | ("naryPr", "chr") => &mut owner.opening,
            ("dPr", "sepChr") => &mut owner.separator,
            ("dPr", "endChr") | ("accPr", "chr") => &mut owner.closing,
            _ => return,
        };
        *character = tag.value().unwrap_or_default().chars().take(1).collect();
    }

    pub(super) fn close_element(&mut self, output: &mut DocumentTextBuilder) {
        let Some(element) = self.open_elements.pop() else { return };
        output.push_verbatim(&element.closing);
        if let Some(span) = element.span {
            span.close(output);
        }
        if self.open_elements.is_empty() {
            output.request_gap(TextGap::Word);
        }
    }
}
