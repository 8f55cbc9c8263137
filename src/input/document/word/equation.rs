//! Writes Word's equations on one line.

use super::xml::Tag;
use crate::input::document::notation::{Piece, Role};
use crate::input::document::prose::{Gap, Prose};

#[derive(Default)]
pub(super) struct Equations {
    /// The open elements, from `m:oMath` inwards.
    frames: Vec<Frame>,
}

#[derive(Default)]
struct Frame {
    piece: Option<Piece>,
    /// How many arguments or rows have begun.
    arguments: usize,
    /// What stands before the first argument, between two, and after the last.
    opening: String,
    separator: String,
    closing: String,
}

impl Equations {
    pub(super) fn is_open(&self) -> bool {
        !self.frames.is_empty()
    }

    pub(super) fn open(&mut self, tag: &Tag<'_>, prose: &mut Prose) {
        if tag.name == "oMath" {
            prose.separate(Gap::Word);
        } else if !self.is_open() {
            return;
        }
        self.read_property(tag);
        let is_argument =
            matches!(tag.name, "e" | "mr") || (tag.parent == "nary" && tag.name != "naryPr");
        if let Some(parent) = self.frames.last_mut().filter(|_| is_argument) {
            let is_first = parent.arguments == 0;
            prose.push_exactly(if is_first { &parent.opening } else { &parent.separator });
            parent.arguments += 1;
        }
        let role = match (tag.parent, tag.name) {
            (_, "num") => Some(Role::Numerator),
            (_, "den") => Some(Role::Denominator),
            (_, "sup" | "deg") | ("limUpp", "lim") => Some(Role::Raised),
            (_, "sub") | ("limLow", "lim") => Some(Role::Lowered),
            ("rad", "e") => Some(Role::Radicand),
            ("sSup" | "sSub" | "sSubSup", "e") => Some(Role::Base),
            ("nary" | "func", "e") => {
                prose.separate(Gap::Space);
                None
            }
            (_, "rad" | "sPre" | "func") => {
                prose.separate(Gap::Word);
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
        let piece = role.map(|role| Piece::open(role, prose));
        self.frames.push(Frame { piece, arguments: 0, opening, separator, closing });
    }

    /// Reads a character that replaces the usual one, such as the bracket in `m:dPr`.
    fn read_property(&mut self, tag: &Tag<'_>) {
        let [.., owner, _] = &mut self.frames[..] else { return };
        let character = match (tag.parent, tag.name) {
            ("dPr", "begChr") | ("naryPr", "chr") => &mut owner.opening,
            ("dPr", "sepChr") => &mut owner.separator,
            ("dPr", "endChr") | ("accPr", "chr") => &mut owner.closing,
            _ => return,
        };
        *character = tag.value().unwrap_or_default().chars().take(1).collect();
    }

    pub(super) fn close(&mut self, prose: &mut Prose) {
        let Some(frame) = self.frames.pop() else { return };
        prose.push_exactly(&frame.closing);
        if let Some(piece) = frame.piece {
            piece.close(prose);
        }
        if self.frames.is_empty() {
            prose.separate(Gap::Word);
        }
    }
}
