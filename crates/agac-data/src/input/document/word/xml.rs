//! Reads one XML part of a Word document as a stream of opening tags, text and closing tags. Each
//! tag knows its parent and grandparent, which is all the context that the readers need.

use std::borrow::Cow;
use std::io::{BufReader, Read};

use quick_xml::XmlVersion;
use quick_xml::escape::resolve_predefined_entity;
use quick_xml::events::{BytesStart, Event};

use crate::input::InputReadError;

pub(super) const FORMAT_NAME: &str = "a Word document";

pub(super) enum WordXmlNode<'a> {
    Open(WordXmlTag<'a>),
    /// The text in an element, or a piece of it.
    Text {
        parent: &'a str,
        text: &'a str,
    },
    Close(&'a str),
}

/// An opening tag. Names have no namespace prefix.
pub(super) struct WordXmlTag<'a> {
    pub(super) name: &'a str,
    pub(super) parent: &'a str,
    pub(super) grandparent: &'a str,
    start: &'a BytesStart<'a>,
}

impl WordXmlTag<'_> {
    pub(super) fn attribute(&self, name: &str) -> Option<String> {
        let mut attributes = self.start.attributes();
        let mut attributes = attributes.with_checks(false).flatten();
        let found = attributes.find(|attribute| attribute.key.local_name().as_ref() == name)?;
        found.normalized_value(XmlVersion::Implicit1_0).ok().map(Cow::into_owned)
    }

    /// Returns the attribute `w:val`, in which most tags hold their value.
    pub(super) fn value(&self) -> Option<String> {
        self.attribute("val")
    }

    pub(super) fn integer_attribute(&self, name: &str) -> Option<i32> {
        self.attribute(name)?.trim().parse().ok()
    }

    /// Whether a switch such as `<w:vanish/>` is on, which is the default if it has no value.
    pub(super) fn is_on(&self) -> bool {
        self.value().is_none_or(|value| is_true(&value))
    }

    pub(super) fn has_flag(&self, name: &str) -> bool {
        self.attribute(name).is_some_and(|value| is_true(&value))
    }
}

fn is_true(value: &str) -> bool {
    !matches!(value, "0" | "false" | "off")
}

/// Passes each node to `visit`, except those inside the elements that `is_skipped` names.
pub(super) fn visit_nodes(
    xml: impl Read,
    mut visit: impl FnMut(WordXmlNode<'_>) -> Result<(), InputReadError>,
) -> Result<(), InputReadError> {
    let mut reader = quick_xml::Reader::from_reader(BufReader::new(xml));
    reader.config_mut().expand_empty_elements = true;
    let mut buffer = Vec::new();
    // The path holds the names of the open elements, each after a slash.
    let mut path = String::new();
    let mut skipped_depth = 0_usize;
    loop {
        buffer.clear();
        let event = reader
            .read_event_into(&mut buffer)
            .map_err(|error| InputReadError::damaged(FORMAT_NAME, error))?;
        let mut ancestors = path.rsplit('/');
        let parent = ancestors.next().unwrap_or_default();
        match event {
            Event::Eof if path.is_empty() => return Ok(()),
            Event::Eof => {
                return Err(InputReadError::damaged(FORMAT_NAME, "a part of it ends too early"));
            }
            Event::Start(_) if skipped_depth > 0 => skipped_depth += 1,
            Event::End(_) if skipped_depth > 0 => skipped_depth -= 1,
            _ if skipped_depth > 0 => {}
            Event::Start(start) => {
                let name = start.local_name();
                let name = name.as_ref();
                if is_skipped(name) {
                    skipped_depth = 1;
                    continue;
                }
                let grandparent = ancestors.next().unwrap_or_default();
                visit(WordXmlNode::Open(WordXmlTag { name, parent, grandparent, start: &start }))?;
                path.push('/');
                path.push_str(&name.replace('/', ""));
            }
            Event::End(_) => {
                visit(WordXmlNode::Close(parent))?;
                path.truncate(path.rfind('/').unwrap_or(0));
            }
            Event::Text(text) => visit(WordXmlNode::Text { parent, text: &text.xml10_content() })?,
            Event::CData(text) => visit(WordXmlNode::Text { parent, text: &text })?,
            Event::GeneralRef(entity) => {
                let character = entity.resolve_char_ref().ok().flatten().map(String::from);
                let text = character.as_deref().or_else(|| resolve_predefined_entity(&entity));
                let unknown_entity_error =
                    || InputReadError::damaged(FORMAT_NAME, format!("`&{};` is unknown", &*entity));
                visit(WordXmlNode::Text { parent, text: text.ok_or_else(unknown_entity_error)? })?;
            }
            _ => {}
        }
    }
}

/// Whether an element holds nothing that a reader sees: formatting from before a tracked change,
/// tab stops, a table style's conditional parts, or the second copy of a drawing for older
/// programs.
fn is_skipped(name: &str) -> bool {
    name.ends_with("PrChange") || matches!(name, "tabs" | "tblStylePr" | "Fallback")
}
