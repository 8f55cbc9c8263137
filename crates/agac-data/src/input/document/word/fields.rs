//! The fields of a Word document: codes such as `PAGEREF`, and form controls such as check boxes.
//! Most fields store the text that they show. For the other fields, this module computes the text.

use std::sync::LazyLock;

use regex::Regex;

use super::xml::WordXmlTag;
use crate::input::document::symbols::SymbolFont;

/// A field that has begun and not yet ended.
#[derive(Default)]
pub(super) struct WordField {
    /// The field's code, such as `PAGEREF top`.
    pub(super) instruction: String,
    /// Whether the code has ended, so that the text which follows is shown.
    pub(super) is_in_result: bool,
    /// Whether any text was written for it.
    pub(super) has_result: bool,
    /// The state of a check box.
    is_checked: Option<bool>,
    /// The entries of a drop-down list.
    choices: Vec<String>,
    selected_index: usize,
}

impl WordField {
    /// Returns a field whose code is complete, so that its result comes next.
    pub(super) fn with_result(instruction: String) -> Self {
        Self { instruction, is_in_result: true, ..Self::default() }
    }

    /// Reads a part of a form field's settings, where the current value comes after the default and
    /// so overrides it.
    pub(super) fn read_setting(&mut self, tag: &WordXmlTag<'_>) {
        let index = || tag.integer_attribute("val").unwrap_or(0).unsigned_abs() as usize;
        match (tag.parent, tag.name) {
            ("ffData", "checkBox") => self.is_checked = Some(false),
            ("checkBox", "default" | "checked") => self.is_checked = Some(tag.is_on()),
            ("ddList", "result") => self.selected_index = index(),
            ("ddList", "default") if self.selected_index == 0 => self.selected_index = index(),
            ("ddList", "listEntry") => self.choices.extend(tag.value()),
            _ => {}
        }
    }

    /// Returns what the field shows, if it stores no text.
    pub(super) fn computed_text(&self) -> Option<String> {
        if self.has_result {
            return None;
        }
        if let Some(is_checked) = self.is_checked {
            return Some(if is_checked { "☒" } else { "☐" }.to_owned());
        }
        if let Some(choice) = self.choices.get(self.selected_index) {
            return Some(choice.clone());
        }
        let (name, arguments) = self.instruction.trim().split_once(' ')?;
        match name.to_ascii_uppercase().as_str() {
            "SYMBOL" => parse_symbol_field(arguments.trim()).map(String::from),
            "EQ" => Some(format_equation_field(arguments.trim())),
            "MACROBUTTON" => Some(arguments.trim().split_once(' ')?.1.trim().to_owned()),
            _ => None,
        }
    }
}

/// Reads arguments such as `109 \f "Symbol" \s 12`.
fn parse_symbol_field(arguments: &str) -> Option<char> {
    let code = arguments.split([' ', '\\']).next()?;
    let code = match code.strip_prefix("0x") {
        Some(digits) => u32::from_str_radix(digits, 16).ok()?,
        None => code.parse().ok()?,
    };
    let stored = char::from_u32(code)?;
    let font = arguments.split_once("\\f").and_then(|(_, rest)| rest.split('\\').next());
    let font = font.and_then(|name| SymbolFont::from_name(name.trim_matches([' ', '"'])));
    Some(font.map_or(stored, |font| font.display_char(stored)))
}

/// Writes `\f(1,2)` as a fraction, and leaves the rest of the code as it is.
fn format_equation_field(code: &str) -> String {
    static FRACTION: LazyLock<Regex> = LazyLock::new(|| {
        Regex::new(r"\\[fF]\s*\((\w+)[,;]\s*(\w+)\)").expect("the pattern is valid")
    });
    FRACTION.replace_all(code, "($1/$2)").into_owned()
}
