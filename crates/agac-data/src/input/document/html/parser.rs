//! Turns html5ever's calls into opening tags, text and closing tags. No tree is built, since one
//! takes some thirty times the memory of its page.

use std::borrow::Cow;
use std::cell::{Cell, RefCell};
use std::rc::{Rc, Weak};

use encoding_rs::Encoding;
use html5ever::driver::{ParseOpts, Parser, parse_document};
use html5ever::tendril::{StrTendril, TendrilSink};
use html5ever::tree_builder::{ElementFlags, NodeOrText, QuirksMode, TreeBuilderOpts, TreeSink};
use html5ever::{Attribute, QualName, TokenizerResult, local_name, ns};

use super::writer::{HtmlLookahead, HtmlTextWriter};
use super::{InputReadError, MAX_TEXT_BYTES};

/// The parser's work for each tag grows with the depth. Browsers stop nesting at 512.
const MAX_DEPTH: usize = 1000;
/// How much is parsed between two checks of the limits.
const PARSE_CHUNK_BYTES: usize = 2048;

pub(super) fn parse(
    mut page: &str,
    writer: HtmlTextWriter,
) -> Result<HtmlTextWriter, InputReadError> {
    let mut parser = new_parser(writer);
    let mut line = 1;
    while !page.is_empty() {
        let (piece, rest) = page.split_at(page.floor_char_boundary(PARSE_CHUNK_BYTES));
        parser.process(piece.into());
        let sink = &parser.tokenizer.sink.sink;
        if sink.open_elements.borrow().len() > MAX_DEPTH {
            let cause = format!("from about here, tags nest more than {MAX_DEPTH} levels deep");
            return Err(InputReadError::new(
                line,
                cause,
                "close the tags, or save the page as plain text",
            ));
        }
        if sink.writer.borrow().len() > MAX_TEXT_BYTES {
            return Err(InputReadError::text_too_long());
        }
        page = rest;
        line += piece.matches('\n').count() as u64;
    }
    Ok(parser.finish())
}

/// The first known encoding that a `<meta>` names.
pub(super) fn declared_encoding(head: &str) -> Option<&'static Encoding> {
    let parser = new_parser(HtmlTextWriter::new(HtmlLookahead::default()));
    parser.input_buffer.push_back(head.into());
    loop {
        match parser.tokenizer.feed(&parser.input_buffer) {
            TokenizerResult::Done => return None,
            TokenizerResult::Script(_) => {}
            TokenizerResult::EncodingIndicator(label) => {
                if let Some(encoding) = Encoding::for_label_no_replacement(label.as_bytes()) {
                    // A declaration that could be read is not in UTF-16, whatever it says.
                    return Some(encoding.output_encoding());
                }
            }
        }
    }
}

fn new_parser(writer: HtmlTextWriter) -> Parser<HtmlTreeSink> {
    // With scripting on, the markup inside <noscript> would be taken for text.
    let tree_builder = TreeBuilderOpts { scripting_enabled: false, ..Default::default() };
    let sink = HtmlTreeSink {
        document: HtmlElement::unnamed(),
        open_elements: RefCell::default(),
        writer: writer.into(),
    };
    parse_document(sink, ParseOpts { tree_builder, ..Default::default() })
}

pub(super) struct HtmlElement {
    name: QualName,
    attributes: Vec<Attribute>,
    parent: RefCell<Weak<HtmlElement>>,
    /// Whether the element has its place in the text. The parser moves misnested elements later.
    is_placed: Cell<bool>,
}

impl HtmlElement {
    fn new(name: QualName, attributes: Vec<Attribute>) -> Rc<Self> {
        Rc::new(Self { name, attributes, parent: RefCell::default(), is_placed: Cell::new(false) })
    }

    /// Stands for the document or a comment.
    fn unnamed() -> Rc<Self> {
        Self::new(QualName::new(None, ns!(), local_name!("")), Vec::new())
    }

    pub(super) fn name(&self) -> &str {
        &self.name.local
    }

    pub(super) fn attribute(&self, name: &str) -> Option<&str> {
        let found = self.attributes.iter().find(|attribute| &*attribute.name.local == name);
        found.map(|attribute| &*attribute.value)
    }

    /// An attribute's leading whole number, so that `2px` is 2.
    pub(super) fn integer_attribute(&self, name: &str) -> Option<i32> {
        let value = self.attribute(name)?.trim_start();
        let end = value.find(|c: char| !c.is_ascii_digit() && c != '-' && c != '+');
        value[..end.unwrap_or(value.len())].parse().ok()
    }
}

struct HtmlTreeSink {
    document: Rc<HtmlElement>,
    /// The elements that the writer has opened and not yet closed.
    open_elements: RefCell<Vec<Rc<HtmlElement>>>,
    writer: RefCell<HtmlTextWriter>,
}

impl HtmlTreeSink {
    /// Closes the elements that lie inside `parent`. If the writer has not opened `parent`, its
    /// nearest open ancestor stands in for it.
    fn close_elements_inside(&self, parent: &Rc<HtmlElement>) {
        let mut open = self.open_elements.borrow_mut();
        let ancestors =
            std::iter::successors(Some(parent.clone()), |child| child.parent.borrow().upgrade());
        let position = ancestors
            .take(MAX_DEPTH)
            .find_map(|ancestor| open.iter().rposition(|element| Rc::ptr_eq(element, &ancestor)));
        for element in open.split_off(position.map_or(0, |position| position + 1)).iter().rev() {
            self.writer.borrow_mut().close_element(element);
        }
    }
}

impl TreeSink for HtmlTreeSink {
    type Handle = Rc<HtmlElement>;
    type Output = HtmlTextWriter;
    type ElemName<'a> = &'a QualName;

    fn finish(self) -> HtmlTextWriter {
        self.close_elements_inside(&self.document);
        self.writer.into_inner()
    }

    fn get_document(&self) -> Self::Handle {
        self.document.clone()
    }

    fn elem_name<'a>(&'a self, target: &'a Self::Handle) -> &'a QualName {
        &target.name
    }

    fn create_element(
        &self,
        name: QualName,
        attrs: Vec<Attribute>,
        _: ElementFlags,
    ) -> Rc<HtmlElement> {
        HtmlElement::new(name, attrs)
    }

    fn create_comment(&self, _: StrTendril) -> Self::Handle {
        HtmlElement::unnamed()
    }

    fn create_pi(&self, _: StrTendril, _: StrTendril) -> Self::Handle {
        HtmlElement::unnamed()
    }

    fn append(&self, parent: &Self::Handle, child: NodeOrText<Self::Handle>) {
        match child {
            NodeOrText::AppendText(text) => {
                self.close_elements_inside(parent);
                self.writer.borrow_mut().write_text(&text);
            }
            NodeOrText::AppendNode(comment) if comment.name().is_empty() => {}
            NodeOrText::AppendNode(element) => {
                element.parent.replace(Rc::downgrade(parent));
                if element.is_placed.replace(true) {
                    // The copy of a misnested element takes in text that is written already.
                    parent.is_placed.set(true);
                    return;
                }
                self.close_elements_inside(parent);
                self.writer.borrow_mut().open_element(&element);
                self.open_elements.borrow_mut().push(element);
            }
        }
    }

    fn append_based_on_parent_node(
        &self,
        table: &Self::Handle,
        _: &Self::Handle,
        child: NodeOrText<Self::Handle>,
    ) {
        self.append_before_sibling(table, child);
    }

    fn append_before_sibling(&self, table: &Self::Handle, child: NodeOrText<Self::Handle>) {
        // Content that is misplaced in a table stays where it stands in the file: in the open row,
        // or else between the rows.
        let open = self.open_elements.borrow();
        let from_table = open.iter().skip_while(|element| !Rc::ptr_eq(element, table));
        let parts = from_table.take_while(|element| {
            matches!(element.name(), "table" | "thead" | "tbody" | "tfoot" | "tr")
        });
        let parent = parts.last().unwrap_or(table).clone();
        drop(open);
        self.append(&parent, child);
    }

    fn get_template_contents(&self, target: &Self::Handle) -> Self::Handle {
        target.clone()
    }

    fn same_node(&self, x: &Self::Handle, y: &Self::Handle) -> bool {
        Rc::ptr_eq(x, y)
    }

    fn parse_error(&self, _: Cow<'static, str>) {}
    fn append_doctype_to_document(&self, _: StrTendril, _: StrTendril, _: StrTendril) {}
    fn set_quirks_mode(&self, _: QuirksMode) {}
    fn add_attrs_if_missing(&self, _: &Self::Handle, _: Vec<Attribute>) {}
    fn remove_from_parent(&self, _: &Self::Handle) {}
    fn reparent_children(&self, _: &Self::Handle, _: &Self::Handle) {}
}
