//! Reads the formatting that decides what a Word document's text is (hidden, raised, struck
//! through, numbered, or in a symbol font), and the styles through which text inherits it.

use std::collections::HashMap;
use std::io::Read;

use super::xml::{self, WordXmlNode, WordXmlTag};
use crate::input::InputReadError;
use crate::input::document::notation::NotationRole;
use crate::input::document::symbols::SymbolFont;

/// A chain of styles is followed this far, since a damaged chain can contain a cycle.
const MAX_INHERITANCE_DEPTH: usize = 64;

/// The properties of a style, a paragraph or a run, which is a stretch of text with one format.
/// `None` is a property that is not set.
#[derive(Clone, Copy, Default)]
pub(super) struct WordFormatting {
    pub(super) is_hidden: Option<bool>,
    pub(super) is_strikethrough: Option<bool>,
    /// Whether the text is raised or lowered. `Some(None)` is the baseline.
    pub(super) role: Option<Option<NotationRole>>,
    /// The symbol font. `Some(None)` is a font of ordinary letters.
    pub(super) font: Option<Option<SymbolFont>>,
    pub(super) list_id: Option<i32>,
    pub(super) list_level: Option<i32>,
}

impl WordFormatting {
    pub(super) fn read_property(&mut self, tag: &WordXmlTag<'_>) {
        match (tag.parent, tag.name) {
            ("rPr", "vanish") => self.is_hidden = Some(tag.is_on()),
            ("rPr", "strike" | "dstrike") if self.is_strikethrough != Some(true) => {
                self.is_strikethrough = Some(tag.is_on());
            }
            ("rPr", "vertAlign") => {
                self.role = Some(match tag.value().as_deref() {
                    Some("superscript") => Some(NotationRole::Superscript),
                    Some("subscript") => Some(NotationRole::Subscript),
                    _ => None,
                });
            }
            ("rPr", "rFonts") if tag.attribute("asciiTheme").is_some() => self.font = Some(None),
            ("rPr", "rFonts") => {
                self.font = tag.attribute("ascii").map(|name| SymbolFont::from_name(&name));
            }
            ("numPr", "numId") => self.list_id = tag.integer_attribute("val"),
            ("numPr", "ilvl") => self.list_level = tag.integer_attribute("val"),
            _ => {}
        }
    }

    /// Returns this format, with `weaker` for the properties that it does not set.
    pub(super) fn or(self, weaker: Self) -> Self {
        Self {
            is_hidden: self.is_hidden.or(weaker.is_hidden),
            is_strikethrough: self.is_strikethrough.or(weaker.is_strikethrough),
            role: self.role.or(weaker.role),
            font: self.font.or(weaker.font),
            list_id: self.list_id.or(weaker.list_id),
            list_level: self.list_level.or(weaker.list_level),
        }
    }

    /// Combines this style with a `weaker` style of another kind. In styles, Word treats `vanish`
    /// (hidden) as a toggle, so that a hidden character style in a hidden paragraph style shows its
    /// text.
    pub(super) fn merge_over_style(self, weaker: Self) -> Self {
        let is_hidden = match (self.is_hidden, weaker.is_hidden) {
            (None, None) => None,
            (own, other) => Some((own == Some(true)) != (other == Some(true))),
        };
        Self { is_hidden, ..self.or(weaker) }
    }
}

#[derive(Default)]
pub(super) struct WordStyles {
    pub(super) defaults: WordFormatting,
    /// The style of a paragraph that names none.
    pub(super) default_paragraph_style: String,
    by_id: HashMap<String, WordStyle>,
}

#[derive(Default)]
struct WordStyle {
    based_on: Option<String>,
    format: WordFormatting,
}

impl WordStyles {
    pub(super) fn read(part: impl Read) -> Result<Self, InputReadError> {
        let mut styles = Self::default();
        let mut open_style: Option<(String, WordStyle)> = None;
        xml::visit_nodes(part, |node| {
            match (node, &mut open_style) {
                (WordXmlNode::Open(tag), None) if tag.name == "style" => {
                    let id = tag.attribute("styleId").unwrap_or_default();
                    let is_for_paragraphs = tag.attribute("type").as_deref() == Some("paragraph");
                    if is_for_paragraphs && tag.has_flag("default") {
                        styles.default_paragraph_style.clone_from(&id);
                    }
                    open_style = Some((id, WordStyle::default()));
                }
                (WordXmlNode::Open(tag), None) => styles.defaults.read_property(&tag),
                (WordXmlNode::Open(tag), Some((_, style))) if tag.name == "basedOn" => {
                    style.based_on = tag.value();
                }
                (WordXmlNode::Open(tag), Some((_, style))) => style.format.read_property(&tag),
                (WordXmlNode::Close("style"), _) => styles.by_id.extend(open_style.take()),
                _ => {}
            }
            Ok(())
        })?;
        Ok(styles)
    }

    /// Returns a style's format, with what it inherits.
    pub(super) fn resolved_format(&self, id: &str) -> WordFormatting {
        let chain = std::iter::successors(self.by_id.get(id), |style| {
            self.by_id.get(style.based_on.as_ref()?)
        });
        chain
            .take(MAX_INHERITANCE_DEPTH)
            .fold(WordFormatting::default(), |format, style| format.or(style.format))
    }
}
