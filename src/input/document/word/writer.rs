//! Writes the text that Word shows for a document's XML.

use super::equation::Equations;
use super::fields::Field;
use super::notes::Notes;
use super::numbering::Numbering;
use super::styles::{Format, Styles};
use super::xml::{Node, Tag};
use crate::input::document::notation::{Piece, Role};
use crate::input::document::prose::{Gap, Prose};
use crate::input::document::symbols::SymbolFont;

/// Word's tables have at most 63 columns.
const MAX_SPAN: i32 = 64;
/// Word's fields nest at most this deep.
const MAX_FIELD_DEPTH: usize = 20;

pub(super) struct Writer {
    /// Whether the document holds a file that Word reads only when it opens the document.
    pub(super) has_inserted_file: bool,
    pub(super) has_old_equation: bool,
    prose: Prose,
    styles: Styles,
    numbering: Numbering,
    footnotes: Notes,
    endnotes: Notes,
    /// The id of the note whose text is being read.
    note: i32,
    equations: Equations,
    /// A text box puts paragraphs inside a run, so all of these can nest.
    paragraphs: Vec<Paragraph>,
    runs: Vec<Run>,
    tables: Vec<Table>,
    fields: Vec<Field>,
    depth: usize,
    /// The depth of the outermost open element whose content is left out.
    left_out_at: Option<usize>,
    /// The raised or lowered text that is being written, which may span several runs.
    shifted: Option<Piece>,
    /// Whether the latest text was struck through.
    was_struck: bool,
    /// Whether the next paragraph continues one whose end was deleted.
    is_continuing: bool,
}

#[derive(Default)]
struct Paragraph {
    style: String,
    style_format: Format,
    /// The paragraph's own numbering, and the format of the mark that ends it.
    own: Format,
    is_mark_deleted: bool,
    /// Whether the paragraph has been counted, and its number written.
    has_begun: bool,
}

#[derive(Default)]
struct Run {
    style_format: Format,
    own: Format,
}

#[derive(Default)]
struct Table {
    style_format: Format,
    /// How many columns lie between the start of the latest cell and the start of the next.
    columns_to_next_cell: usize,
}

impl Writer {
    pub(super) fn new(styles: Styles, numbering: Numbering) -> Self {
        Self {
            has_inserted_file: false,
            has_old_equation: false,
            prose: Prose::default(),
            styles,
            numbering,
            footnotes: Notes::new("decimal"),
            endnotes: Notes::new("lowerRoman"),
            note: 0,
            equations: Equations::default(),
            paragraphs: Vec::new(),
            runs: Vec::new(),
            tables: Vec::new(),
            fields: Vec::new(),
            depth: 0,
            left_out_at: None,
            shifted: None,
            was_struck: false,
            is_continuing: false,
        }
    }

    pub(super) fn len(&self) -> usize {
        self.prose.len()
    }

    pub(super) fn into_text(self) -> String {
        self.prose.into_text()
    }

    pub(super) fn write(&mut self, node: Node<'_>) {
        match node {
            Node::Open(tag) => {
                self.depth += 1;
                if self.left_out_at.is_none() && self.is_left_out(&tag) {
                    self.left_out_at = Some(self.depth);
                }
                if self.left_out_at.is_none() {
                    self.open(&tag);
                } else if tag.name.ends_with("noteReference") {
                    self.notes(tag.name).hide(tag.number("id").unwrap_or(0));
                }
            }
            Node::Close(name) => {
                if self.left_out_at.is_none() {
                    self.close(name);
                } else if self.left_out_at == Some(self.depth) {
                    self.left_out_at = None;
                }
                self.depth -= 1;
            }
            Node::Text { .. } if self.left_out_at.is_some() => {}
            Node::Text { parent: "t", text } => self.write_run_text(text),
            Node::Text { parent: "instrText", text } => {
                if let Some(field) = self.fields.last_mut() {
                    field.instruction.push_str(text);
                }
            }
            Node::Text { .. } => {}
        }
    }

    /// Whether an element is a tracked deletion, a reading aid, or hidden.
    fn is_left_out(&mut self, tag: &Tag<'_>) -> bool {
        match tag.name {
            "del" | "moveFrom" => !tag.parent.ends_with("Pr"),
            "rt" | "phant" => true,
            "footnote" | "endnote" => self.notes(tag.name).is_hidden(tag.number("id").unwrap_or(0)),
            "rPr" | "fldChar" | "instrText" => false,
            _ => tag.parent == "r" && self.run_format().is_hidden == Some(true),
        }
    }

    fn open(&mut self, tag: &Tag<'_>) {
        if tag.name == "oMath" {
            self.begin_text(None);
        }
        self.equations.open(tag, &mut self.prose);
        self.read_property(tag);
        match (tag.parent, tag.name) {
            (_, "p") => self.open_paragraph(),
            (_, "r") => self.runs.push(Run::default()),
            (_, "tbl") => self.tables.push(Table::default()),
            (_, "footnote" | "endnote") => self.note = tag.number("id").unwrap_or(0),
            (_, "altChunk") => self.has_inserted_file = true,
            (_, "OLEObject") => {
                let program = tag.attribute("ProgID").unwrap_or_default();
                self.has_old_equation |= program.starts_with("Equation.");
            }
            (_, "fldSimple") => {
                let instruction = tag.attribute("instr").unwrap_or_default();
                self.fields.push(Field::with_result(instruction));
            }
            (_, "fldChar") => match tag.attribute("fldCharType").as_deref() {
                Some("begin") => self.fields.push(Field::default()),
                Some("separate") => self.end_instruction(),
                _ => self.close_field(),
            },
            (_, "br" | "cr") => self.break_line(),
            (_, "tab" | "ptab") if tag.parent == "r" => {
                self.write_text(if self.tables.is_empty() { "\t" } else { " " }, None);
            }
            (_, "noBreakHyphen") => self.write_run_text("-"),
            ("r", "sym") | (_, "symEx") => self.write_symbol(tag),
            (_, "footnoteReference" | "endnoteReference") if !tag.has_flag("customMarkFollows") => {
                let label = self.notes(tag.name).label(tag.number("id").unwrap_or(0));
                self.write_text(&label, None);
            }
            (_, "footnoteRef" | "endnoteRef") => {
                let id = self.note;
                let label = self.notes(tag.name).label(id);
                self.write_text(&label, None);
            }
            _ => self.follow_table(tag),
        }
    }

    fn close(&mut self, name: &str) {
        self.equations.close(&mut self.prose);
        match name {
            "p" => self.close_paragraph(),
            "r" => drop(self.runs.pop()),
            "tbl" => drop(self.tables.pop()),
            "tr" => self.prose.separate(Gap::Line),
            "fldSimple" => self.close_field(),
            _ => {}
        }
    }

    fn read_property(&mut self, tag: &Tag<'_>) {
        let named_style = || self.styles.format(&tag.value().unwrap_or_default());
        if let Some(field) = self.fields.last_mut() {
            field.read(tag);
        }
        if let Some(run) = self.runs.last_mut().filter(|_| tag.grandparent == "r") {
            match tag.name {
                "rStyle" => run.style_format = named_style(),
                _ => run.own.read(tag),
            }
        }
        let Some(paragraph) = self.paragraphs.last_mut() else { return };
        match (tag.grandparent, tag.name) {
            ("p", "pStyle") => {
                paragraph.style = tag.value().unwrap_or_default();
                paragraph.style_format = named_style();
            }
            ("pPr", "del" | "moveFrom") => paragraph.is_mark_deleted = true,
            ("pPr", _) => paragraph.own.read(tag),
            _ => {}
        }
    }

    fn follow_table(&mut self, tag: &Tag<'_>) {
        let Some(table) = self.tables.last_mut() else { return };
        let span = || tag.number("val").unwrap_or(1).clamp(0, MAX_SPAN) as usize;
        match tag.name {
            "tblStyle" => table.style_format = self.styles.format(&tag.value().unwrap_or_default()),
            "tr" => {
                table.columns_to_next_cell = 0;
                self.prose.separate(Gap::Line);
            }
            "gridBefore" => table.columns_to_next_cell = span(),
            "tc" => self.prose.skip_columns(std::mem::replace(&mut table.columns_to_next_cell, 1)),
            "gridSpan" => table.columns_to_next_cell = span().max(1),
            _ => {}
        }
    }

    fn notes(&mut self, tag_name: &str) -> &mut Notes {
        if tag_name.starts_with("foot") { &mut self.footnotes } else { &mut self.endnotes }
    }

    /// The format that the table's style and the paragraph's style give to text.
    fn inherited_format(&self) -> Format {
        let table = self.tables.last().map(|table| table.style_format).unwrap_or_default();
        let paragraph = self.paragraphs.last().map(|paragraph| paragraph.style_format);
        paragraph.unwrap_or_default().over_style(table)
    }

    fn run_format(&self) -> Format {
        let Some(run) = self.runs.last() else { return Format::default() };
        run.own.or(run.style_format.over_style(self.inherited_format())).or(self.styles.defaults)
    }

    fn open_paragraph(&mut self) {
        self.end_line();
        let style = self.styles.default_paragraph.clone();
        self.paragraphs.push(Paragraph {
            style_format: self.styles.format(&style),
            style,
            has_begun: std::mem::take(&mut self.is_continuing),
            ..Paragraph::default()
        });
    }

    fn close_paragraph(&mut self) {
        // A field that is never closed must not hide the rest of the document.
        for field in self.fields.iter_mut().rev().take(MAX_FIELD_DEPTH) {
            field.is_in_result = true;
        }
        let inherited = self.inherited_format();
        let Some(paragraph) = self.paragraphs.last() else { return };
        if paragraph.is_mark_deleted {
            self.is_continuing = paragraph.has_begun;
        } else if paragraph.own.or(inherited).is_hidden != Some(true) {
            self.begin_text(None);
        }
        self.paragraphs.pop();
        self.end_line();
    }

    /// A row of a table stays on one line.
    fn end_line(&mut self) {
        self.shift(None);
        self.prose.separate(if self.tables.is_empty() { Gap::Line } else { Gap::Space });
    }

    fn break_line(&mut self) {
        self.begin_text(None);
        if self.tables.is_empty() {
            self.prose.break_line();
        } else {
            self.prose.separate(Gap::Space);
        }
    }

    fn end_instruction(&mut self) {
        if let Some(field) = self.fields.last_mut() {
            field.is_in_result = true;
        }
    }

    fn close_field(&mut self) {
        let text = self.fields.pop().and_then(|field| field.computed_text());
        if let Some(text) = text.filter(|_| self.run_format().is_hidden != Some(true)) {
            self.write_text(&text, None);
        }
    }

    fn write_symbol(&mut self, tag: &Tag<'_>) {
        let code = tag.attribute("char").and_then(|code| u32::from_str_radix(&code, 16).ok());
        let stored = code.and_then(char::from_u32).unwrap_or(char::REPLACEMENT_CHARACTER);
        let font = tag.attribute("font").and_then(|name| SymbolFont::named(&name));
        let symbol = font.map_or(stored, |font| font.shown(stored));
        self.write_text(&symbol.to_string(), self.run_format().role.flatten());
    }

    fn write_run_text(&mut self, text: &str) {
        let format = self.run_format();
        // A struck number must not fuse with the one that replaces it.
        let is_struck = format.is_struck == Some(true);
        if std::mem::replace(&mut self.was_struck, is_struck) != is_struck {
            self.prose.separate(Gap::Word);
        }
        match format.font.flatten() {
            Some(font) => self.write_text(&font.shown_text(text), format.role.flatten()),
            None => self.write_text(text, format.role.flatten()),
        }
    }

    fn write_text(&mut self, text: &str, role: Option<Role>) {
        // The result of a field that lies in the code of another is not shown.
        if self.fields.iter().rev().take(MAX_FIELD_DEPTH).any(|field| !field.is_in_result) {
            return;
        }
        if let Some(field) = self.fields.last_mut() {
            field.has_result = true;
        }
        self.begin_text(role.filter(|_| !self.equations.is_open()));
        self.prose.push_exactly(text);
    }

    /// Writes the paragraph's number before its first text, and starts or ends raised text.
    fn begin_text(&mut self, role: Option<Role>) {
        if let Some(paragraph) = self.paragraphs.last_mut().filter(|paragraph| !paragraph.has_begun)
        {
            paragraph.has_begun = true;
            let Format { list, list_level, .. } = paragraph.own.or(paragraph.style_format);
            let number =
                list.and_then(|list| self.numbering.next(list, list_level, &paragraph.style));
            if let Some(number) = number.filter(|number| !number.is_empty()) {
                self.prose.push_exactly(&number);
                self.prose.separate(Gap::Space);
            }
        }
        self.shift(role);
    }

    fn shift(&mut self, role: Option<Role>) {
        if self.shifted.as_ref().map(|piece| piece.role) == role {
            return;
        }
        if let Some(piece) = self.shifted.take() {
            piece.close(&mut self.prose);
        }
        self.shifted = role.map(|role| Piece::open(role, &mut self.prose));
    }
}
