//! Writes the text of a web page from its opening tags, text and closing tags. It leaves out what
//! is hidden, numbers lists, separates table cells with tabs, and writes formulas on one line.

use std::borrow::Cow;
use std::ops::RangeInclusive;

use super::css::{CssStyle, StyleSheet};
use super::element::HtmlElement;
use super::mathml;
use super::table::HtmlTableGrid;
use crate::input::document::notation::{NotationRole, NotationSpan};
use crate::input::document::numerals;
use crate::input::document::symbols::SymbolFont;
use crate::input::document::text_builder::{DocumentTextBuilder, TextGap};

const SOFT_HYPHEN: char = '\u{ad}';
/// MathML puts these between symbols, as for the multiplication in `2x`.
const INVISIBLE_OPERATORS: RangeInclusive<char> = '\u{2061}'..='\u{2064}';

/// Information that can come later in a page than the text that depends on it. The first pass
/// collects it, and the second pass uses it.
#[derive(Default)]
pub(super) struct HtmlLookahead {
    style_sheet: StyleSheet,
    /// The number of items in each list that counts down to 1, not counting hidden lists and items.
    reversed_list_lengths: Vec<i64>,
    /// Whether the first pass has ended.
    is_complete: bool,
}

pub(super) struct HtmlTextWriter {
    output: DocumentTextBuilder,
    lookahead: HtmlLookahead,
    needs_second_pass: bool,
    /// Whether `<body>` has begun. A style sheet after that may apply to text that is written
    /// already.
    has_body: bool,
    open_elements: Vec<OpenHtmlElement>,
    /// How many open elements are not displayed, or lie in one that is not.
    removed_depth: usize,
    /// The text of the open `<style>`.
    css: Option<String>,
    tables: Vec<HtmlTableGrid>,
    lists: Vec<HtmlList>,
    /// How many lists that count down to 1 have begun.
    reversed_list_count: usize,
    /// A list item's number or a selected option's check mark, which is written just before the
    /// item's first text.
    pending_marker: String,
}

/// An open element that is displayed.
struct OpenHtmlElement {
    name: html5ever::LocalName,
    inherited_style: InheritedHtmlStyle,
    child_count: usize,
    is_box: bool,
    /// The spans for the element's role in its parent's formula, and then for its own role.
    spans: [Option<NotationSpan>; 2],
}

/// The properties that an element passes on to its children.
#[derive(Clone, Copy, Default)]
struct InheritedHtmlStyle {
    is_invisible: bool,
    keeps_white_space: bool,
    is_in_row: bool,
    font: Option<SymbolFont>,
}

struct HtmlList {
    /// The kind of number, as a value of the `type` attribute: `1`, `a`, `A`, `i` or `I`.
    format: char,
    next_number: i64,
    step: i64,
    /// The list's index in [`HtmlLookahead::reversed_list_lengths`], while its items are being
    /// counted.
    reversed_list_index: Option<usize>,
}

impl HtmlTextWriter {
    pub(super) fn new(lookahead: HtmlLookahead) -> Self {
        Self {
            output: DocumentTextBuilder::default(),
            lookahead,
            needs_second_pass: false,
            has_body: false,
            open_elements: Vec::new(),
            removed_depth: 0,
            css: None,
            tables: Vec::new(),
            lists: Vec::new(),
            reversed_list_count: 0,
            pending_marker: String::new(),
        }
    }

    pub(super) fn len(&self) -> usize {
        self.output.len()
    }

    pub(super) fn needs_second_pass(&self) -> bool {
        self.needs_second_pass
    }

    pub(super) fn into_lookahead(self) -> HtmlLookahead {
        HtmlLookahead { is_complete: true, ..self.lookahead }
    }

    pub(super) fn into_text(self) -> String {
        self.output.into_text()
    }

    pub(super) fn open_element(&mut self, element: &HtmlElement) {
        let name = element.name();
        self.has_body |= name == "body";
        if name == "style" && !self.lookahead.is_complete {
            self.css = Some(String::new());
        }
        let style = self.style_of(element);
        if self.removed_depth > 0 || style.is_removed == Some(true) || is_never_displayed(name) {
            self.removed_depth += 1;
            return;
        }

        let parent_style = self.inherited_style();
        let face = element.attribute("face").and_then(|faces| faces.split(',').next());
        let inherited_style = InheritedHtmlStyle {
            is_invisible: style.is_invisible.unwrap_or(parent_style.is_invisible),
            keeps_white_space: parent_style.keeps_white_space || name == "pre",
            is_in_row: parent_style.is_in_row || name == "tr",
            font: style.font.or(face.map(SymbolFont::from_name)).unwrap_or(parent_style.font),
        };
        self.request_gap_for(name);
        if style.is_box {
            self.output.request_gap(TextGap::Word);
        }
        self.open_structure(element, style, inherited_style);

        let span_in_parent = self.open_child();
        let role = match name {
            "sup" => Some(NotationRole::Superscript),
            "sub" => Some(NotationRole::Subscript),
            "msqrt" => Some(NotationRole::Radicand),
            "span" | "a" | "font" | "small" | "i" | "b" | "em" => style.role,
            _ => None,
        };
        let own_span = role.map(|role| NotationSpan::open(role, &mut self.output));
        let spans = [span_in_parent, own_span];
        self.open_elements.push(OpenHtmlElement {
            name: name.into(),
            inherited_style,
            child_count: 0,
            is_box: style.is_box,
            spans,
        });
    }

    pub(super) fn close_element(&mut self, element: &HtmlElement) {
        if let Some(css) = self.css.take() {
            let media = element.attribute("media").unwrap_or("all");
            let has_condition = !matches!(media, "" | "all" | "screen");
            let has_added = self.lookahead.style_sheet.add(&css, has_condition);
            self.needs_second_pass |= has_added && self.has_body;
        }
        if self.removed_depth > 0 {
            self.removed_depth -= 1;
            return;
        }
        let Some(open) = self.open_elements.pop() else { return };
        let name = element.name();
        if open.child_count > 0 {
            self.output.push_verbatim(mathml::suffix(name));
        }
        for span in open.spans.into_iter().rev().flatten() {
            span.close(&mut self.output);
        }
        match name {
            "table" => {
                self.tables.pop();
            }
            "ol" | "ul" | "menu" => {
                self.lists.pop();
            }
            "li" | "option" => self.pending_marker.clear(),
            _ => {}
        }
        if open.is_box {
            self.output.request_gap(TextGap::Word);
        }
        self.request_gap_for(name);
    }

    pub(super) fn write_text(&mut self, text: &str) {
        if let Some(css) = &mut self.css {
            css.push_str(text);
        }
        let inherited_style = self.inherited_style();
        if self.removed_depth > 0 || inherited_style.is_invisible {
            return;
        }
        if !text.trim_ascii().is_empty() {
            self.write_marker();
        } else if self.open_elements.last().is_some_and(|open| mathml::is_layout(&open.name)) {
            return;
        }
        let is_token = self.open_elements.last().is_some_and(|open| mathml::is_token(&open.name));
        let mut text = Cow::Borrowed(if is_token { text.trim_ascii() } else { text });
        if let Some(font) = inherited_style.font {
            text = font.display_text(&text).into();
        }
        // Soft hyphens and MathML's invisible operators are not drawn.
        for (index, part) in text.split(|c| INVISIBLE_OPERATORS.contains(&c)).enumerate() {
            if index > 0 {
                self.output.request_gap(TextGap::Word);
            }
            for part in part.split(SOFT_HYPHEN) {
                if inherited_style.keeps_white_space {
                    self.output.push_verbatim(part);
                } else {
                    self.output.push_words(part);
                }
            }
        }
    }

    fn inherited_style(&self) -> InheritedHtmlStyle {
        self.open_elements.last().map(|open| open.inherited_style).unwrap_or_default()
    }

    fn style_of(&self, element: &HtmlElement) -> CssStyle {
        // Styles on `<html>` and `<body>` are ignored, since a page hides those only until its
        // script has run.
        if self.removed_depth > 0 || matches!(element.name(), "html" | "body") {
            return CssStyle::default();
        }
        let inline_style = element.attribute("style").map(CssStyle::parse).unwrap_or_default();
        let mut style = inline_style.or(self.lookahead.style_sheet.style_of(element));
        let is_hidden = element.attribute("hidden").is_some_and(|value| value != "until-found");
        let is_closed = element.name() == "dialog" && element.attribute("open").is_none();
        if is_hidden || is_closed {
            style.is_removed = Some(true);
        }
        style
    }

    /// Tracks the open tables and lists, and writes what an element shows besides its text.
    fn open_structure(
        &mut self,
        element: &HtmlElement,
        style: CssStyle,
        inherited_style: InheritedHtmlStyle,
    ) {
        match (element.name(), self.tables.last_mut()) {
            ("table", _) => self.tables.push(HtmlTableGrid::default()),
            ("thead" | "tbody" | "tfoot", Some(grid)) => grid.start_row_group(),
            ("tr", Some(grid)) => grid.start_row(),
            ("td" | "th", Some(grid)) => self.output.skip_columns(grid.place_cell(element)),
            ("br", _) if inherited_style.is_in_row => self.output.request_gap(TextGap::Space),
            ("br", _) => self.output.break_line(),
            ("ol" | "ul" | "menu", _) => self.open_list(element, style),
            ("li", _) => self.open_item(element, style),
            ("option", _) if element.attribute("selected").is_some() => {
                self.pending_marker = "☒".to_owned();
            }
            ("img", _) if !inherited_style.is_invisible => {
                self.output.push_words(mathml::formula_of_image(element).unwrap_or_default());
            }
            ("input", _) if !inherited_style.is_invisible => {
                if let Some(shown) = input_display_text(element) {
                    self.write_marker();
                    self.output.push_words(shown);
                }
            }
            _ => {}
        }
    }

    fn open_list(&mut self, element: &HtmlElement, style: CssStyle) {
        // An item that starts with a list keeps its own number.
        self.write_marker();
        let default_format = if element.name() == "ol" { '1' } else { CssStyle::UNNUMBERED };
        let format = style.list_type.or(list_type(element)).unwrap_or(default_format);
        let is_reversed = element.attribute("reversed").is_some();
        let start = element.integer_attribute("start").map(i64::from);
        let step = if is_reversed { -1 } else { 1 };
        let mut list =
            HtmlList { format, next_number: start.unwrap_or(1), step, reversed_list_index: None };
        if is_reversed && start.is_none() {
            let lengths = &mut self.lookahead.reversed_list_lengths;
            if self.lookahead.is_complete {
                list.next_number = lengths.get(self.reversed_list_count).copied().unwrap_or(1);
            } else {
                list.reversed_list_index = Some(lengths.len());
                lengths.push(0);
                self.needs_second_pass = true;
            }
            self.reversed_list_count += 1;
        }
        self.lists.push(list);
    }

    fn open_item(&mut self, element: &HtmlElement, style: CssStyle) {
        let Some(list) = self.lists.last_mut() else { return };
        let number = element.integer_attribute("value").map_or(list.next_number, i64::from);
        list.next_number = number + list.step;
        if let Some(index) = list.reversed_list_index {
            self.lookahead.reversed_list_lengths[index] += 1;
        }
        let format = style.list_type.or(list_type(element)).unwrap_or(list.format);
        if format != CssStyle::UNNUMBERED {
            self.pending_marker = numerals::format_for_html(number, format) + ".";
        }
    }

    fn write_marker(&mut self) {
        if !self.pending_marker.is_empty() {
            self.output.push_verbatim(&std::mem::take(&mut self.pending_marker));
            self.output.request_gap(TextGap::Space);
        }
    }

    /// Counts a child of the open element, and opens a span if the child has a role in a formula.
    fn open_child(&mut self) -> Option<NotationSpan> {
        let parent = self.open_elements.last_mut()?;
        let index = parent.child_count;
        parent.child_count += 1;
        self.output.push_verbatim(mathml::child_prefix(&parent.name, index));
        mathml::child_role(&parent.name, index)
            .map(|role| NotationSpan::open(role, &mut self.output))
    }

    fn request_gap_for(&mut self, element: &str) {
        let gap = match element {
            "p" | "h1" | "h2" | "h3" | "h4" | "h5" | "h6" | "title" | "pre" | "blockquote"
            | "table" | "hr" | "figure" | "section" | "article" => TextGap::Paragraph,
            "div" | "li" | "ul" | "ol" | "dl" | "dt" | "dd" | "tr" | "caption" | "figcaption"
            | "header" | "footer" | "main" | "nav" | "aside" | "address" | "form" | "fieldset"
            | "legend" | "details" | "summary" | "option" | "center" | "dialog" => TextGap::Line,
            "button" | "label" | "img" | "input" | "textarea" | "text" => TextGap::Space,
            "del" | "s" | "strike" | "mspace" => TextGap::Word,
            _ => TextGap::None,
        };
        // A row of a table stays on one line.
        let is_in_row = self.inherited_style().is_in_row && element != "tr";
        self.output.request_gap(if is_in_row { gap.min(TextGap::Space) } else { gap });
    }
}

fn is_never_displayed(element: &str) -> bool {
    let is_code = matches!(element, "script" | "style" | "template" | "datalist");
    let is_fallback = matches!(element, "iframe" | "noembed" | "noframes");
    let is_note = matches!(element, "rt" | "rp" | "desc" | "metadata");
    let is_formula_source = matches!(element, "annotation" | "annotation-xml" | "mphantom");
    is_code || is_fallback || is_note || is_formula_source
}

fn list_type(element: &HtmlElement) -> Option<char> {
    element.attribute("type")?.parse().ok().filter(|&letter| "1aAiI".contains(letter))
}

/// Returns what a filled-in `<input>` shows.
fn input_display_text(input: &HtmlElement) -> Option<&str> {
    let is_checked = input.attribute("checked").is_some();
    match input.attribute("type").unwrap_or("text").to_ascii_lowercase().as_str() {
        "checkbox" | "radio" => Some(if is_checked { "☒" } else { "☐" }),
        "text" | "number" | "date" | "time" | "email" | "tel" | "url" => input.attribute("value"),
        _ => None,
    }
}
