//! Word's fields. Most store the text that they show; the others are worked out here.

use std::sync::LazyLock;

use regex::Regex;

use super::xml::Tag;
use crate::input::document::symbols::SymbolFont;

/// A field that has begun and not yet ended.
#[derive(Default)]
pub(super) struct Field {
    /// The field's code, such as `PAGEREF top`.
    pub(super) instruction: String,
    /// Whether the code has ended, so that the text which follows is shown.
    pub(super) is_in_result: bool,
    /// Whether any text was written for it.
    pub(super) has_result: bool,
    is_checked: Option<bool>,
    choices: Vec<String>,
    chosen: usize,
}

impl Field {
    /// A field whose code is complete.
    pub(super) fn with_result(instruction: String) -> Self {
        Self { instruction, is_in_result: true, ..Self::default() }
    }

    /// Reads a part of a form field's settings, in which the value comes after the default.
    pub(super) fn read(&mut self, tag: &Tag<'_>) {
        let index = || tag.number("val").unwrap_or(0).unsigned_abs() as usize;
        match (tag.parent, tag.name) {
            ("ffData", "checkBox") => self.is_checked = Some(false),
            ("checkBox", "default" | "checked") => self.is_checked = Some(tag.is_on()),
            ("ddList", "result") => self.chosen = index(),
            ("ddList", "default") if self.chosen == 0 => self.chosen = index(),
            ("ddList", "listEntry") => self.choices.extend(tag.value()),
            _ => {}
        }
    }

    /// What the field shows, if it stores no text.
    pub(super) fn computed_text(&self) -> Option<String> {
        if self.has_result {
            return None;
        }
        if let Some(is_checked) = self.is_checked {
            return Some(if is_checked { "☒" } else { "☐" }.to_owned());
        }
        if let Some(choice) = self.choices.get(self.chosen) {
            return Some(choice.clone());
        }
        let (name, arguments) = self.instruction.trim().split_once(' ')?;
        match name.to_ascii_uppercase().as_str() {
            "SYMBOL" => symbol(arguments.trim()).map(String::from),
            "EQ" => Some(equation(arguments.trim())),
            "MACROBUTTON" => Some(arguments.trim().split_once(' ')?.1.trim().to_owned()),
            _ => None,
        }
    }
}

/// Reads arguments such as `109 \f "Symbol" \s 12`.
fn symbol(arguments: &str) -> Option<char> {
    let code = arguments.split([' ', '\\']).next()?;
    let code = match code.strip_prefix("0x") {
        Some(digits) => u32::from_str_radix(digits, 16).ok()?,
        None => code.parse().ok()?,
    };
    let stored = char::from_u32(code)?;
    let font = arguments.split_once("\\f").and_then(|(_, rest)| rest.split('\\').next());
    let font = font.and_then(|name| SymbolFont::named(name.trim_matches([' ', '"'])));
    Some(font.map_or(stored, |font| font.shown(stored)))
}

/// Writes `\f(1,2)` as a fraction, and leaves the rest of the code as it is.
fn equation(code: &str) -> String {
    static FRACTION: LazyLock<Regex> = LazyLock::new(|| {
        Regex::new(r"\\[fF]\s*\((\w+)[,;]\s*(\w+)\)").expect("the pattern is valid")
    });
    FRACTION.replace_all(code, "($1/$2)").into_owned()
}
