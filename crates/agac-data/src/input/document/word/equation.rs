//! Writes the equations of a Word document on one line.
//!
//! They are stored in Office Math Markup Language, in which `e` is an argument, `d` a pair of
//! brackets, `nary` a sum or an integral, `m` a matrix, and `mr` a row of one.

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

impl EquationWriter {
    pub(super) fn is_open(&self) -> bool {
        !self.open_elements.is_empty()
    }

    pub(super) fn open_element(&mut self, tag: &WordXmlTag<'_>, output: &mut DocumentTextBuilder) {
        if tag.name == "oMath" {
            output.request_gap(TextGap::Word);
        } else if !self.is_open() {
            return;
        }
        self.read_property(tag);
        let is_argument =
            matches!(tag.name, "e" | "mr") || (tag.parent == "nary" && tag.name != "naryPr");
        if is_argument && let Some(parent) = self.open_elements.last_mut() {
            let is_first = parent.argument_count == 0;
            output.push_verbatim(if is_first { &parent.opening } else { &parent.separator });
            parent.argument_count += 1;
        }
        let role = match (tag.parent, tag.name) {
            (_, "num") => Some(NotationRole::Numerator),
            (_, "den") => Some(NotationRole::Denominator),
            (_, "sup" | "deg") | ("limUpp", "lim") => Some(NotationRole::Superscript),
            (_, "sub") | ("limLow", "lim") => Some(NotationRole::Subscript),
            ("rad", "e") => Some(NotationRole::Radicand),
            ("sSup" | "sSub" | "sSubSup", "e") => Some(NotationRole::Base),
            ("nary" | "func", "e") => {
                output.request_gap(TextGap::Space);
                None
            }
            (_, "rad" | "sPre" | "func") => {
                output.request_gap(TextGap::Word);
                None
            }
            _ => None,
        };
        let [opening, separator, closing] = match tag.name {
            "d" => ["(", "|", ")"],
            "nary" => ["∫", "", ""],
            "m" => ["", "; ", ""],
            "mr" => ["", ", ", ""],
            "eqArr" => ["", "; ", ""],
            "acc" => ["", "", COMBINING_CIRCUMFLEX],
            "bar" => ["", "", COMBINING_OVERLINE],
            _ => ["", "", ""],
        }
        .map(String::from);
        let span = role.map(|role| NotationSpan::open(role, output));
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
        let [.., owner, _] = &mut self.open_elements[..] else { return };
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
