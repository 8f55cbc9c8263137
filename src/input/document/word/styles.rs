//! The formatting that decides what a Word document's text is, and the styles that pass it on.

use std::collections::HashMap;
use std::io::Read;

use super::Fault;
use super::xml::{self, Node, Tag};
use crate::input::document::notation::Role;
use crate::input::document::symbols::SymbolFont;

/// A chain of styles is followed this far, since a damaged one can be a circle.
const MAX_INHERITANCE: usize = 64;

/// The properties of a style, a paragraph or a run. `None` is a property that is not set.
#[derive(Clone, Copy, Default)]
pub(super) struct Format {
    pub(super) is_hidden: Option<bool>,
    pub(super) is_struck: Option<bool>,
    /// `Some(None)` is the baseline.
    pub(super) role: Option<Option<Role>>,
    /// `Some(None)` is a font of ordinary letters.
    pub(super) font: Option<Option<SymbolFont>>,
    pub(super) list: Option<i32>,
    pub(super) list_level: Option<i32>,
}

impl Format {
    pub(super) fn read(&mut self, tag: &Tag<'_>) {
        match (tag.parent, tag.name) {
            ("rPr", "vanish") => self.is_hidden = Some(tag.is_on()),
            ("rPr", "strike" | "dstrike") if self.is_struck != Some(true) => {
                self.is_struck = Some(tag.is_on())
            }
            ("rPr", "vertAlign") => {
                self.role = Some(match tag.value().as_deref() {
                    Some("superscript") => Some(Role::Raised),
                    Some("subscript") => Some(Role::Lowered),
                    _ => None,
                });
            }
            ("rPr", "rFonts") if tag.attribute("asciiTheme").is_some() => self.font = Some(None),
            ("rPr", "rFonts") => {
                self.font = tag.attribute("ascii").map(|name| SymbolFont::named(&name));
            }
            ("numPr", "numId") => self.list = tag.number("val"),
            ("numPr", "ilvl") => self.list_level = tag.number("val"),
            _ => {}
        }
    }

    /// This format, with `weaker` for the properties that it does not set.
    pub(super) fn or(self, weaker: Self) -> Self {
        Self {
            is_hidden: self.is_hidden.or(weaker.is_hidden),
            is_struck: self.is_struck.or(weaker.is_struck),
            role: self.role.or(weaker.role),
            font: self.font.or(weaker.font),
            list: self.list.or(weaker.list),
            list_level: self.list_level.or(weaker.list_level),
        }
    }

    /// Lays a style over a style of another kind. Word takes `vanish` in a style for a toggle, so
    /// that a hidden character style in a hidden paragraph style shows its text.
    pub(super) fn over_style(self, weaker: Self) -> Self {
        let is_hidden = match (self.is_hidden, weaker.is_hidden) {
            (None, None) => None,
            (own, other) => Some((own == Some(true)) != (other == Some(true))),
        };
        Self { is_hidden, ..self.or(weaker) }
    }
}

#[derive(Default)]
pub(super) struct Styles {
    pub(super) defaults: Format,
    /// The style of a paragraph that names none.
    pub(super) default_paragraph: String,
    by_id: HashMap<String, Style>,
}

#[derive(Default)]
struct Style {
    based_on: Option<String>,
    format: Format,
}

impl Styles {
    pub(super) fn read(part: impl Read) -> Result<Self, Fault> {
        let mut styles = Self::default();
        let mut open: Option<(String, Style)> = None;
        xml::read(part, |node| {
            match (node, &mut open) {
                (Node::Open(tag), None) if tag.name == "style" => {
                    let id = tag.attribute("styleId").unwrap_or_default();
                    let is_for_paragraphs = tag.attribute("type").as_deref() == Some("paragraph");
                    if is_for_paragraphs && tag.has_flag("default") {
                        styles.default_paragraph.clone_from(&id);
                    }
                    open = Some((id, Style::default()));
                }
                (Node::Open(tag), None) => styles.defaults.read(&tag),
                (Node::Open(tag), Some((_, style))) if tag.name == "basedOn" => {
                    style.based_on = tag.value();
                }
                (Node::Open(tag), Some((_, style))) => style.format.read(&tag),
                (Node::Close("style"), _) => styles.by_id.extend(open.take()),
                _ => {}
            }
            Ok(())
        })?;
        Ok(styles)
    }

    /// A style's format, with what it inherits.
    pub(super) fn format(&self, id: &str) -> Format {
        let chain = std::iter::successors(self.by_id.get(id), |style| {
            self.by_id.get(style.based_on.as_ref()?)
        });
        chain.take(MAX_INHERITANCE).fold(Format::default(), |format, style| format.or(style.format))
    }
}
