//! Writes the text that Word shows for a document's XML. It leaves out hidden and deleted text,
//! adds the numbers of paragraphs and notes, and separates table cells with tabs.
//!
//! In the XML, `p` is a paragraph, `r` a run of text with one format, `t` the text itself, and
//! `tbl`, `tr` and `tc` are a table, a row and a cell. A name that ends in `Pr` holds properties.

use super::equation::EquationWriter;
use super::fields::WordField;
use super::notes::WordNotes;
use super::numbering::WordNumbering;
use super::styles::{WordFormatting, WordStyles};
use super::xml::{WordXmlNode, WordXmlTag};
use crate::input::document::notation::{NotationRole, NotationSpan};
use crate::input::document::symbols::SymbolFont;
use crate::input::document::text_builder::{DocumentTextBuilder, TextGap};

/// Word's tables have at most 63 columns.
const MAX_COLUMN_SPAN: i32 = 64;
/// Word's fields nest at most this deep.
const MAX_FIELD_DEPTH: usize = 20;

pub(super) struct WordTextWriter {
    /// Whether the document holds a file that Word reads only when it opens the document.
    pub(super) has_inserted_file: bool,
    /// Whether the document holds an equation that is stored only as a picture.
    pub(super) has_old_equation: bool,
    output: DocumentTextBuilder,
    styles: WordStyles,
    numbering: WordNumbering,
    footnotes: WordNotes,
    endnotes: WordNotes,
    /// The id of the note whose text is being read.
    current_note_id: i32,
    equations: EquationWriter,
    /// The open paragraphs. A text box puts paragraphs inside a run, so these can nest, as can
    /// runs, tables and fields.
    paragraphs: Vec<WordParagraph>,
    runs: Vec<WordTextRun>,
    tables: Vec<WordTable>,
    fields: Vec<WordField>,
    /// How many elements are open.
    depth: usize,
    /// The depth of the outermost open element whose content is left out.
    skipped_depth: Option<usize>,
    /// The raised or lowered text that is being written, which may span several runs.
    script_span: Option<NotationSpan>,
    /// Whether the latest text was struck through.
    was_strikethrough: bool,
    /// Whether the next paragraph continues one whose end was deleted.
    is_continuing_paragraph: bool,
}

#[derive(Default)]
struct WordParagraph {
    style: String,
    style_format: WordFormatting,
    /// The paragraph's own numbering, and the format of the mark that ends it.
    direct_format: WordFormatting,
    is_mark_deleted: bool,
    /// Whether the paragraph has been counted, and its number written.
    has_begun: bool,
}

#[derive(Default)]
struct WordTextRun {
    style_format: WordFormatting,
    direct_format: WordFormatting,
}

#[derive(Default)]
struct WordTable {
    style_format: WordFormatting,
    /// How many columns lie between the start of the latest cell and the start of the next.
    columns_to_next_cell: usize,
}

impl WordTextWriter {
    pub(super) fn new(styles: WordStyles, numbering: WordNumbering) -> Self {
        Self {
            has_inserted_file: false,
            has_old_equation: false,
            output: DocumentTextBuilder::default(),
            styles,
            numbering,
            footnotes: WordNotes::new("decimal"),
            endnotes: WordNotes::new("lowerRoman"),
            current_note_id: 0,
            equations: EquationWriter::default(),
            paragraphs: Vec::new(),
            runs: Vec::new(),
            tables: Vec::new(),
            fields: Vec::new(),
            depth: 0,
            skipped_depth: None,
            script_span: None,
            was_strikethrough: false,
            is_continuing_paragraph: false,
        }
    }

    pub(super) fn len(&self) -> usize {
        self.output.len()
    }

    pub(super) fn into_text(self) -> String {
        self.output.into_text()
    }

    pub(super) fn write_node(&mut self, node: WordXmlNode<'_>) {
        match node {
            WordXmlNode::Open(tag) => {
                self.depth += 1;
                if self.skipped_depth.is_none() && self.should_skip(&tag) {
                    self.skipped_depth = Some(self.depth);
                }
                if self.skipped_depth.is_none() {
                    self.open_element(&tag);
                } else if tag.name.ends_with("noteReference") {
                    self.notes_for_tag(tag.name).hide(note_id(&tag));
                }
            }
            WordXmlNode::Close(name) => {
                if self.skipped_depth.is_none() {
                    self.close_element(name);
                } else if self.skipped_depth == Some(self.depth) {
                    self.skipped_depth = None;
                }
                self.depth -= 1;
            }
            WordXmlNode::Text { .. } if self.skipped_depth.is_some() => {}
            WordXmlNode::Text { parent: "t", text } => self.write_run_text(text),
            WordXmlNode::Text { parent: "instrText", text } => {
                if let Some(field) = self.fields.last_mut() {
                    field.instruction.push_str(text);
                }
            }
            WordXmlNode::Text { .. } => {}
        }
    }

    /// Whether an element is a tracked deletion, a phonetic guide (`rt`), an equation's invisible
    /// spacer (`phant`), or hidden.
    fn should_skip(&mut self, tag: &WordXmlTag<'_>) -> bool {
        match tag.name {
            "del" | "moveFrom" => !tag.parent.ends_with("Pr"),
            "rt" | "phant" => true,
            "footnote" | "endnote" => self.notes_for_tag(tag.name).is_hidden(note_id(tag)),
            "rPr" | "fldChar" | "instrText" => false,
            _ => tag.parent == "r" && self.run_format().is_hidden == Some(true),
        }
    }

    fn open_element(&mut self, tag: &WordXmlTag<'_>) {
        if tag.name == "oMath" {
            self.begin_text(None);
        }
        self.equations.open_element(tag, &mut self.output);
        self.read_property(tag);
        match (tag.parent, tag.name) {
            (_, "p") => self.open_paragraph(),
            (_, "r") => self.runs.push(WordTextRun::default()),
            (_, "tbl") => self.tables.push(WordTable::default()),
            (_, "footnote" | "endnote") => self.current_note_id = note_id(tag),
            (_, "altChunk") => self.has_inserted_file = true,
            (_, "OLEObject") => {
                let program = tag.attribute("ProgID").unwrap_or_default();
                self.has_old_equation |= program.starts_with("Equation.");
            }
            (_, "fldSimple") => {
                let instruction = tag.attribute("instr").unwrap_or_default();
                self.fields.push(WordField::with_result(instruction));
            }
            (_, "fldChar") => match tag.attribute("fldCharType").as_deref() {
                Some("begin") => self.fields.push(WordField::default()),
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
                let label = self.notes_for_tag(tag.name).label(note_id(tag));
                self.write_text(&label, None);
            }
            (_, "footnoteRef" | "endnoteRef") => {
                let id = self.current_note_id;
                let label = self.notes_for_tag(tag.name).label(id);
                self.write_text(&label, None);
            }
            _ => self.update_table(tag),
        }
    }

    fn close_element(&mut self, name: &str) {
        self.equations.close_element(&mut self.output);
        match name {
            "p" => self.close_paragraph(),
            "r" => {
                self.runs.pop();
            }
            "tbl" => {
                self.tables.pop();
            }
            "tr" => self.output.request_gap(TextGap::Line),
            "fldSimple" => self.close_field(),
            _ => {}
        }
    }

    fn read_property(&mut self, tag: &WordXmlTag<'_>) {
        let named_style = || self.styles.resolved_format(&tag.value().unwrap_or_default());
        if let Some(field) = self.fields.last_mut() {
            field.read_setting(tag);
        }
        if tag.grandparent == "r"
            && let Some(run) = self.runs.last_mut()
        {
            match tag.name {
                "rStyle" => run.style_format = named_style(),
                _ => run.direct_format.read_property(tag),
            }
        }
        let Some(paragraph) = self.paragraphs.last_mut() else { return };
        match (tag.grandparent, tag.name) {
            ("p", "pStyle") => {
                paragraph.style = tag.value().unwrap_or_default();
                paragraph.style_format = named_style();
            }
            ("pPr", "del" | "moveFrom") => paragraph.is_mark_deleted = true,
            ("pPr", _) => paragraph.direct_format.read_property(tag),
            _ => {}
        }
    }

    fn update_table(&mut self, tag: &WordXmlTag<'_>) {
        let Some(table) = self.tables.last_mut() else { return };
        let span = || tag.integer_attribute("val").unwrap_or(1).clamp(0, MAX_COLUMN_SPAN) as usize;
        match tag.name {
            "tblStyle" => {
                table.style_format = self.styles.resolved_format(&tag.value().unwrap_or_default());
            }
            "tr" => {
                table.columns_to_next_cell = 0;
                self.output.request_gap(TextGap::Line);
            }
            "gridBefore" => table.columns_to_next_cell = span(),
            "tc" => {
                self.output.skip_columns(table.columns_to_next_cell);
                table.columns_to_next_cell = 1;
            }
            "gridSpan" => table.columns_to_next_cell = span().max(1),
            _ => {}
        }
    }

    fn notes_for_tag(&mut self, tag_name: &str) -> &mut WordNotes {
        if tag_name.starts_with("foot") { &mut self.footnotes } else { &mut self.endnotes }
    }

    /// Returns the format that the table's style and the paragraph's style give to text.
    fn inherited_format(&self) -> WordFormatting {
        let table = self.tables.last().map(|table| table.style_format).unwrap_or_default();
        let paragraph = self.paragraphs.last().map(|paragraph| paragraph.style_format);
        paragraph.unwrap_or_default().merge_over_style(table)
    }

    fn run_format(&self) -> WordFormatting {
        let Some(run) = self.runs.last() else { return WordFormatting::default() };
        run.direct_format
            .or(run.style_format.merge_over_style(self.inherited_format()))
            .or(self.styles.defaults)
    }

    fn open_paragraph(&mut self) {
        self.end_line();
        let style = self.styles.default_paragraph_style.clone();
        self.paragraphs.push(WordParagraph {
            style_format: self.styles.resolved_format(&style),
            style,
            has_begun: std::mem::take(&mut self.is_continuing_paragraph),
            ..WordParagraph::default()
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
            self.is_continuing_paragraph = paragraph.has_begun;
        } else if paragraph.direct_format.or(inherited).is_hidden != Some(true) {
            self.begin_text(None);
        }
        self.paragraphs.pop();
        self.end_line();
    }

    /// Ends the line, except in a table, where a row stays on one line.
    fn end_line(&mut self) {
        self.set_script_role(None);
        self.output.request_gap(if self.tables.is_empty() {
            TextGap::Line
        } else {
            TextGap::Space
        });
    }

    fn break_line(&mut self) {
        self.begin_text(None);
        if self.tables.is_empty() {
            self.output.break_line();
        } else {
            self.output.request_gap(TextGap::Space);
        }
    }

    fn end_instruction(&mut self) {
        if let Some(field) = self.fields.last_mut() {
            field.is_in_result = true;
        }
    }

    fn close_field(&mut self) {
        let text = self.fields.pop().and_then(|field| field.computed_text());
        if let Some(text) = text
            && self.run_format().is_hidden != Some(true)
        {
            self.write_text(&text, None);
        }
    }

    fn write_symbol(&mut self, tag: &WordXmlTag<'_>) {
        let code = tag.attribute("char").and_then(|code| u32::from_str_radix(&code, 16).ok());
        let stored = code.and_then(char::from_u32).unwrap_or(char::REPLACEMENT_CHARACTER);
        let font = tag.attribute("font").and_then(|name| SymbolFont::from_name(&name));
        let symbol = font.map_or(stored, |font| font.display_char(stored));
        self.write_text(&symbol.to_string(), self.run_format().role.flatten());
    }

    fn write_run_text(&mut self, text: &str) {
        let format = self.run_format();
        // A struck-through number must not be joined to the one that replaces it.
        let is_struck = format.is_strikethrough == Some(true);
        if is_struck != self.was_strikethrough {
            self.was_strikethrough = is_struck;
            self.output.request_gap(TextGap::Word);
        }
        match format.font.flatten() {
            Some(font) => self.write_text(&font.display_text(text), format.role.flatten()),
            None => self.write_text(text, format.role.flatten()),
        }
    }

    fn write_text(&mut self, text: &str, role: Option<NotationRole>) {
        // A field has a code, such as `PAGEREF top`, and a result. A field's result is not shown if
        // it is nested in another field's code.
        if self.fields.iter().rev().take(MAX_FIELD_DEPTH).any(|field| !field.is_in_result) {
            return;
        }
        if let Some(field) = self.fields.last_mut() {
            field.has_result = true;
        }
        // In an equation, the equation's own structure says what is raised or lowered.
        self.begin_text(if self.equations.is_open() { None } else { role });
        self.output.push_verbatim(text);
    }

    /// Writes the paragraph's number before its first text, and starts or ends raised text.
    fn begin_text(&mut self, role: Option<NotationRole>) {
        if let Some(paragraph) = self.paragraphs.last_mut()
            && !paragraph.has_begun
        {
            paragraph.has_begun = true;
            let WordFormatting { list_id, list_level, .. } =
                paragraph.direct_format.or(paragraph.style_format);
            let number = list_id.and_then(|list_id| {
                self.numbering.next_number(list_id, list_level, &paragraph.style)
            });
            if let Some(number) = number.filter(|number| !number.is_empty()) {
                self.output.push_verbatim(&number);
                self.output.request_gap(TextGap::Space);
            }
        }
        self.set_script_role(role);
    }

    fn set_script_role(&mut self, role: Option<NotationRole>) {
        if self.script_span.as_ref().map(|span| span.role) == role {
            return;
        }
        if let Some(span) = self.script_span.take() {
            span.close(&mut self.output);
        }
        self.script_span = role.map(|role| NotationSpan::open(role, &mut self.output));
    }
}

fn note_id(tag: &WordXmlTag<'_>) -> i32 {
    tag.integer_attribute("id").unwrap_or(0)
}
