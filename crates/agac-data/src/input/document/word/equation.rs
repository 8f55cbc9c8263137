//! Writes Word's equations on one line.

use super::xml::WordXmlTag;
use crate::input::document::notation::{NotationRole, NotationSpan};
use crate::input::document::prose::{DocumentTextBuilder, TextGap};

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
    /// What stands before the first argument, between two, and after the last.
    opening: String,
    separator: String,
    closing: String,
}

impl EquationWriter {
    pub(super) fn is_open(&self) -> bool {
        !self.open_elements.is_empty()
    }

    pub(super) fn open_element(&mut self, tag: &WordXmlTag<'_>, prose: &mut DocumentTextBuilder) {
        if tag.name == "oMath" {
            prose.request_gap(TextGap::Word);
        } else if !self.is_open() {
            return;
        }
        self.read_property(tag);
        let is_argument =
            matches!(tag.name, "e" | "mr") || (tag.parent == "nary" && tag.name != "naryPr");
        if let Some(parent) = self.open_elements.last_mut().filter(|_| is_argument) {
            let is_first = parent.argument_count == 0;
            prose.push_verbatim(if is_first { &parent.opening } else { &parent.separator });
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
                prose.request_gap(TextGap::Space);
                None
            }
            (_, "rad" | "sPre" | "func") => {
                prose.request_gap(TextGap::Word);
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
            "acc" => ["", "", "\u{302}"],
            "bar" => ["", "", "\u{305}"],
            _ => ["", "", ""],
        }
        .map(String::from);
        let piece = role.map(|role| NotationSpan::open(role, prose));
        self.open_elements.push(EquationElement {
            span: piece,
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

    pub(super) fn close_element(&mut self, prose: &mut DocumentTextBuilder) {
        let Some(frame) = self.open_elements.pop() else { return };
        prose.push_verbatim(&frame.closing);
        if let Some(piece) = frame.span {
            piece.close(prose);
        }
        if self.open_elements.is_empty() {
            prose.request_gap(TextGap::Word);
        }
    }
}
