//! Parses a web page with html5ever, and passes its opening tags, text and closing tags to the
//! writer. No tree is built, since a tree takes about thirty times the memory of its page.

use std::borrow::Cow;
use std::cell::RefCell;
use std::rc::Rc;

use encoding_rs::Encoding;
use html5ever::driver::{ParseOpts, Parser, parse_document};
use html5ever::tendril::{StrTendril, TendrilSink};
use html5ever::tree_builder::{ElementFlags, NodeOrText, QuirksMode, TreeBuilderOpts, TreeSink};
use html5ever::{Attribute, QualName, TokenizerResult};

use super::element::HtmlElement;
use super::writer::{HtmlLookahead, HtmlTextWriter};
use crate::input::InputReadError;
use crate::input::limits::MAX_TEXT_BYTES;

/// Nesting is limited because the parser's work for each tag grows with it. Browsers stop at 512.
const MAX_DEPTH: usize = 1000;
/// How much is parsed between two checks of the limits.
const PARSE_CHUNK_BYTES: usize = 2048;

/// Feeds the whole page to `writer`, and returns the writer.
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

/// Returns the first known encoding that a `<meta>` names.
pub(super) fn declared_encoding(head: &str) -> Option<&'static Encoding> {
    let parser = new_parser(HtmlTextWriter::new(HtmlLookahead::default()));
    parser.input_buffer.push_back(head.into());
    loop {
        match parser.tokenizer.feed(&parser.input_buffer) {
            TokenizerResult::Done => return None,
            TokenizerResult::Script(_) => {}
            TokenizerResult::EncodingIndicator(label) => {
                if let Some(encoding) = Encoding::for_label_no_replacement(label.as_bytes()) {
                    // The declaration was readable as ASCII, so the page cannot be UTF-16.
                    // `output_encoding` maps UTF-16 to UTF-8.
                    return Some(encoding.output_encoding());
                }
            }
        }
    }
}

fn new_parser(writer: HtmlTextWriter) -> Parser<HtmlTreeSink> {
    // With scripting on, the markup inside <noscript> would be parsed as text.
    let tree_builder = TreeBuilderOpts { scripting_enabled: false, ..Default::default() };
    let sink = HtmlTreeSink {
        document: HtmlElement::unnamed(),
        open_elements: RefCell::default(),
        writer: writer.into(),
    };
    parse_document(sink, ParseOpts { tree_builder, ..Default::default() })
}

/// Receives html5ever's tree-building calls. They never say that an element ends, so an element is
/// closed when something is appended to one of its ancestors.
struct HtmlTreeSink {
    document: Rc<HtmlElement>,
    /// The elements that the writer has opened and not yet closed.
    open_elements: RefCell<Vec<Rc<HtmlElement>>>,
    writer: RefCell<HtmlTextWriter>,
}

impl HtmlTreeSink {
    /// Closes the elements that lie inside `parent`. If the writer has not opened `parent`, its
    /// nearest open ancestor is used instead.
    fn close_elements_inside(&self, parent: &Rc<HtmlElement>) {
        let mut open = self.open_elements.borrow_mut();
        let ancestors =
            std::iter::successors(Some(parent.clone()), |child| child.parent.borrow().upgrade());
        let position = ancestors
            .take(MAX_DEPTH)
            .find_map(|ancestor| open.iter().rposition(|element| Rc::ptr_eq(element, &ancestor)));
        let kept_count = position.map_or(0, |position| position + 1);
        for element in open.split_off(kept_count).iter().rev() {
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
        attributes: Vec<Attribute>,
        _: ElementFlags,
    ) -> Rc<HtmlElement> {
        HtmlElement::new(name, attributes)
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
                    // The parser is moving an element to repair misnested tags. Its text is already
                    // written, so its new parent counts as placed too.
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
        // Content that is misplaced in a table keeps its position in the file: in the open row, or
        // else between the rows.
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

    fn same_node(&self, first: &Self::Handle, second: &Self::Handle) -> bool {
        Rc::ptr_eq(first, second)
    }

    fn parse_error(&self, _: Cow<'static, str>) {}
    fn append_doctype_to_document(&self, _: StrTendril, _: StrTendril, _: StrTendril) {}
    fn set_quirks_mode(&self, _: QuirksMode) {}
    fn add_attrs_if_missing(&self, _: &Self::Handle, _: Vec<Attribute>) {}
    fn remove_from_parent(&self, _: &Self::Handle) {}
    fn reparent_children(&self, _: &Self::Handle, _: &Self::Handle) {}
}
