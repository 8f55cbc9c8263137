//! An element of a web page, with its name and attributes but without its content.

use std::cell::{Cell, RefCell};
use std::rc::{Rc, Weak};

use html5ever::{Attribute, QualName, local_name, ns};

pub(super) struct HtmlElement {
    pub(super) name: QualName,
    attributes: Vec<Attribute>,
    pub(super) parent: RefCell<Weak<HtmlElement>>,
    /// Whether the element has already been appended. The parser appends a misnested element again
    /// in order to move it, and it must not be written twice.
    pub(super) is_placed: Cell<bool>,
}

impl HtmlElement {
    pub(super) fn new(name: QualName, attributes: Vec<Attribute>) -> Rc<Self> {
        Rc::new(Self { name, attributes, parent: RefCell::default(), is_placed: Cell::new(false) })
    }

    /// Returns an element that stands for the document or a comment.
    pub(super) fn unnamed() -> Rc<Self> {
        Self::new(QualName::new(None, ns!(), local_name!("")), Vec::new())
    }

    pub(super) fn name(&self) -> &str {
        &self.name.local
    }

    pub(super) fn attribute(&self, name: &str) -> Option<&str> {
        let found = self.attributes.iter().find(|attribute| &*attribute.name.local == name);
        found.map(|attribute| &*attribute.value)
    }

    /// Returns an attribute's leading whole number, so that `2px` is 2.
    pub(super) fn integer_attribute(&self, name: &str) -> Option<i32> {
        let value = self.attribute(name)?.trim_start();
        let end = value.find(|c: char| !c.is_ascii_digit() && c != '-' && c != '+');
        value[..end.unwrap_or(value.len())].parse().ok()
    }
}
