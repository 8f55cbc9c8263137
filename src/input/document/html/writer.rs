//! Writes a page's text from its opening tags, text and closing tags.

use std::borrow::Cow;

use super::css::{Style, StyleSheet};
use super::mathml;
use super::parser::Element;
use super::table::Grid;
use crate::input::document::notation::{Piece, Role};
use crate::input::document::numerals;
use crate::input::document::prose::{Gap, Prose};
use crate::input::document::symbols::SymbolFont;

/// What a page says only after the text that depends on it. A first pass collects it for a second.
#[derive(Default)]
pub(super) struct Lookahead {
    style_sheet: StyleSheet,
    /// The number of items in each list that counts down to 1, hidden lists and items aside.
    countdown_lengths: Vec<i64>,
    is_complete: bool,
}

pub(super) struct Writer {
    prose: Prose,
    lookahead: Lookahead,
    needs_second_pass: bool,
    has_body: bool,
    frames: Vec<Frame>,
    /// How many open elements are not displayed, or lie in one that is not.
    removed_depth: usize,
    /// The text of the open `<style>`.
    css: Option<String>,
    tables: Vec<Grid>,
    lists: Vec<List>,
    /// How many lists that count down to 1 have begun.
    countdowns: usize,
    /// The number of a list's item, which is written with the item's first text.
    marker: String,
}

/// An open element that is displayed.
struct Frame {
    name: html5ever::LocalName,
    context: Context,
    children: usize,
    is_box: bool,
    /// The element's role in its parent, then its own.
    pieces: [Option<Piece>; 2],
}

/// What an element inherits.
#[derive(Clone, Copy, Default)]
struct Context {
    is_invisible: bool,
    keeps_white_space: bool,
    is_in_row: bool,
    font: Option<SymbolFont>,
}

struct List {
    format: char,
    next: i64,
    step: i64,
    /// The list's index in `countdown_lengths`.
    countdown: Option<usize>,
}

impl Writer {
    pub(super) fn new(lookahead: Lookahead) -> Self {
        Self {
            prose: Prose::default(),
            lookahead,
            needs_second_pass: false,
            has_body: false,
            frames: Vec::new(),
            removed_depth: 0,
            css: None,
            tables: Vec::new(),
            lists: Vec::new(),
            countdowns: 0,
            marker: String::new(),
        }
    }

    pub(super) fn len(&self) -> usize {
        self.prose.len()
    }

    pub(super) fn needs_second_pass(&self) -> bool {
        self.needs_second_pass
    }

    pub(super) fn into_lookahead(self) -> Lookahead {
        Lookahead { is_complete: true, ..self.lookahead }
    }

    pub(super) fn into_text(self) -> String {
        self.prose.into_text()
    }

    pub(super) fn open(&mut self, element: &Element) {
        let name = element.name();
        self.has_body |= name == "body";
        if name == "style" && !self.lookahead.is_complete {
            self.css = Some(String::new());
        }
        let style = self.style_of(element);
        if self.removed_depth > 0 || style.is_removed == Some(true) || is_never_shown(name) {
            self.removed_depth += 1;
            return;
        }

        let inherited = self.context();
        let face = element.attribute("face").and_then(|faces| faces.split(',').next());
        let context = Context {
            is_invisible: style.is_invisible.unwrap_or(inherited.is_invisible),
            keeps_white_space: inherited.keeps_white_space || name == "pre",
            is_in_row: inherited.is_in_row || name == "tr",
            font: style.font.or(face.map(SymbolFont::named)).unwrap_or(inherited.font),
        };
        self.separate(name);
        if style.is_box {
            self.prose.separate(Gap::Word);
        }
        self.open_structure(element, style, context);

        let piece_in_parent = self.open_child();
        let role = match name {
            "sup" => Some(Role::Raised),
            "sub" => Some(Role::Lowered),
            "msqrt" => Some(Role::Radicand),
            "span" | "a" | "font" | "small" | "i" | "b" | "em" => style.role,
            _ => None,
        };
        let pieces = [piece_in_parent, role.map(|role| Piece::open(role, &mut self.prose))];
        self.frames.push(Frame {
            name: name.into(),
            context,
            children: 0,
            is_box: style.is_box,
            pieces,
        });
    }

    pub(super) fn close(&mut self, element: &Element) {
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
        let Some(frame) = self.frames.pop() else { return };
        let name = element.name();
        if frame.children > 0 {
            self.prose.push_exactly(mathml::suffix(name));
        }
        for piece in frame.pieces.into_iter().rev().flatten() {
            piece.close(&mut self.prose);
        }
        match name {
            "table" => drop(self.tables.pop()),
            "ol" | "ul" | "menu" => drop(self.lists.pop()),
            "li" | "option" => self.marker.clear(),
            _ => {}
        }
        if frame.is_box {
            self.prose.separate(Gap::Word);
        }
        self.separate(name);
    }

    pub(super) fn text(&mut self, text: &str) {
        if let Some(css) = &mut self.css {
            css.push_str(text);
        }
        let context = self.context();
        if self.removed_depth > 0 || context.is_invisible {
            return;
        }
        if !text.trim_ascii().is_empty() {
            self.write_marker();
        } else if self.frames.last().is_some_and(|frame| mathml::is_layout(&frame.name)) {
            return;
        }
        let is_token = self.frames.last().is_some_and(|frame| mathml::is_token(&frame.name));
        let mut text = Cow::Borrowed(if is_token { text.trim_ascii() } else { text });
        if let Some(font) = context.font {
            text = font.shown_text(&text).into();
        }
        // Soft hyphens and MathML's invisible operators are not drawn.
        for (index, part) in text.split(|c| matches!(c, '\u{2061}'..='\u{2064}')).enumerate() {
            if index > 0 {
                self.prose.separate(Gap::Word);
            }
            for part in part.split('\u{ad}') {
                if context.keeps_white_space {
                    self.prose.push_exactly(part);
                } else {
                    self.prose.push_words(part);
                }
            }
        }
    }

    fn context(&self) -> Context {
        self.frames.last().map(|frame| frame.context).unwrap_or_default()
    }

    fn style_of(&self, element: &Element) -> Style {
        // A page that hides all of itself does so only until its script has run.
        if self.removed_depth > 0 || matches!(element.name(), "html" | "body") {
            return Style::default();
        }
        let own = element.attribute("style").map(Style::parse).unwrap_or_default();
        let mut style = own.or(self.lookahead.style_sheet.style_of(element));
        let is_hidden = element.attribute("hidden").is_some_and(|value| value != "until-found");
        let is_closed = element.name() == "dialog" && element.attribute("open").is_none();
        if is_hidden || is_closed {
            style.is_removed = Some(true);
        }
        style
    }

    /// Follows the tables and lists, and writes what an element shows besides its text.
    fn open_structure(&mut self, element: &Element, style: Style, context: Context) {
        match (element.name(), self.tables.last_mut()) {
            ("table", _) => self.tables.push(Grid::default()),
            ("thead" | "tbody" | "tfoot", Some(grid)) => grid.start_row_group(),
            ("tr", Some(grid)) => grid.start_row(),
            ("td" | "th", Some(grid)) => self.prose.skip_columns(grid.place(element)),
            ("br", _) if context.is_in_row => self.prose.separate(Gap::Space),
            ("br", _) => self.prose.break_line(),
            ("ol" | "ul" | "menu", _) => self.open_list(element, style),
            ("li", _) => self.open_item(element, style),
            ("option", _) if element.attribute("selected").is_some() => {
                self.marker = "☒".to_owned()
            }
            ("img", _) if !context.is_invisible => {
                self.prose.push_words(mathml::formula_of_image(element).unwrap_or_default());
            }
            ("input", _) if !context.is_invisible => {
                if let Some(shown) = shown_input(element) {
                    self.write_marker();
                    self.prose.push_words(shown);
                }
            }
            _ => {}
        }
    }

    fn open_list(&mut self, element: &Element, style: Style) {
        // An item that starts with a list keeps its own number.
        self.write_marker();
        let usual = if element.name() == "ol" { '1' } else { Style::UNNUMBERED };
        let format = style.list_type.or(list_type(element)).unwrap_or(usual);
        let is_reversed = element.attribute("reversed").is_some();
        let start = element.number("start").map(i64::from);
        let step = if is_reversed { -1 } else { 1 };
        let mut list = List { format, next: start.unwrap_or(1), step, countdown: None };
        if is_reversed && start.is_none() {
            let lengths = &mut self.lookahead.countdown_lengths;
            if self.lookahead.is_complete {
                list.next = lengths.get(self.countdowns).copied().unwrap_or(1);
            } else {
                list.countdown = Some(lengths.len());
                lengths.push(0);
                self.needs_second_pass = true;
            }
            self.countdowns += 1;
        }
        self.lists.push(list);
    }

    fn open_item(&mut self, element: &Element, style: Style) {
        let Some(list) = self.lists.last_mut() else { return };
        let number = element.number("value").map_or(list.next, i64::from);
        list.next = number + list.step;
        if let Some(index) = list.countdown {
            self.lookahead.countdown_lengths[index] += 1;
        }
        let format = style.list_type.or(list_type(element)).unwrap_or(list.format);
        if format != Style::UNNUMBERED {
            self.marker = numerals::in_html_format(number, format) + ".";
        }
    }

    fn write_marker(&mut self) {
        if !self.marker.is_empty() {
            self.prose.push_exactly(&std::mem::take(&mut self.marker));
            self.prose.separate(Gap::Space);
        }
    }

    /// Counts a child of the open element, and starts the piece that it is in a formula.
    fn open_child(&mut self) -> Option<Piece> {
        let parent = self.frames.last_mut()?;
        let index = parent.children;
        parent.children += 1;
        self.prose.push_exactly(mathml::child_prefix(&parent.name, index));
        mathml::child_role(&parent.name, index).map(|role| Piece::open(role, &mut self.prose))
    }

    fn separate(&mut self, element: &str) {
        let gap = match element {
            "p" | "h1" | "h2" | "h3" | "h4" | "h5" | "h6" | "title" | "pre" | "blockquote"
            | "table" | "hr" | "figure" | "section" | "article" => Gap::Paragraph,
            "div" | "li" | "ul" | "ol" | "dl" | "dt" | "dd" | "tr" | "caption" | "figcaption"
            | "header" | "footer" | "main" | "nav" | "aside" | "address" | "form" | "fieldset"
            | "legend" | "details" | "summary" | "option" | "center" | "dialog" => Gap::Line,
            "button" | "label" | "img" | "input" | "textarea" | "text" => Gap::Space,
            "del" | "s" | "strike" | "mspace" => Gap::Word,
            _ => Gap::None,
        };
        // A row of a table stays on one line.
        let is_in_row = self.context().is_in_row && element != "tr";
        self.prose.separate(if is_in_row { gap.min(Gap::Space) } else { gap });
    }
}

fn is_never_shown(element: &str) -> bool {
    let is_code = matches!(element, "script" | "style" | "template" | "datalist");
    let is_fallback = matches!(element, "iframe" | "noembed" | "noframes");
    let is_note = matches!(element, "rt" | "rp" | "desc" | "metadata");
    let is_formula_source = matches!(element, "annotation" | "annotation-xml" | "mphantom");
    is_code || is_fallback || is_note || is_formula_source
}

fn list_type(element: &Element) -> Option<char> {
    element.attribute("type")?.parse().ok().filter(|&letter| "1aAiI".contains(letter))
}

/// What a filled-in `<input>` shows.
fn shown_input(input: &Element) -> Option<&str> {
    let is_checked = input.attribute("checked").is_some();
    match input.attribute("type").unwrap_or("text").to_ascii_lowercase().as_str() {
        "checkbox" | "radio" => Some(if is_checked { "☒" } else { "☐" }),
        "text" | "number" | "date" | "time" | "email" | "tel" | "url" => input.attribute("value"),
        _ => None,
    }
}
