//! Writes JSON byte for byte as Python's `json.dumps` does. Record ids are hashes of this text, and
//! models read it, so it must not change.

use std::fmt::Write as _;
use std::io;

use serde::Serialize;
use serde_json::{Number, Value};

const INITIAL_CAPACITY: usize = 256;
/// The powers of ten for which Python writes a float without an exponent.
const PLAIN_EXPONENTS: std::ops::Range<i32> = -4..16;

/// Works like `json.dumps(value, ensure_ascii=False)`, with numbers exactly as they were read.
///
/// Panics on a type that JSON cannot represent, such as a map whose keys are lists.
pub fn to_spaced_json<T: Serialize + ?Sized>(value: &T) -> String {
    let mut bytes = Vec::with_capacity(INITIAL_CAPACITY);
    value
        .serialize(&mut serde_json::Serializer::with_formatter(&mut bytes, SpacedFormatter))
        .expect("the type fits JSON");
    String::from_utf8(bytes).expect("serde_json writes UTF-8")
}

/// Puts a space after each comma and colon.
struct SpacedFormatter;

impl serde_json::ser::Formatter for SpacedFormatter {
    fn begin_array_value<W: io::Write + ?Sized>(
        &mut self,
        out: &mut W,
        first: bool,
    ) -> io::Result<()> {
        if first { Ok(()) } else { out.write_all(b", ") }
    }

    fn begin_object_key<W: io::Write + ?Sized>(
        &mut self,
        out: &mut W,
        first: bool,
    ) -> io::Result<()> {
        self.begin_array_value(out, first)
    }

    fn begin_object_value<W: io::Write + ?Sized>(&mut self, out: &mut W) -> io::Result<()> {
        out.write_all(b": ")
    }
}

/// Works like `json.dumps(value, sort_keys=True)`.
pub fn to_canonical_json(value: &Value) -> String {
    to_sorted_json(value, None, true)
}

/// Works like `json.dumps(value, sort_keys=True, separators=(",", ":"))`.
pub fn to_compact_json(value: &Value) -> String {
    let mut writer =
        SortedJsonWriter { out: String::new(), indent: None, is_compact: true, ensure_ascii: true };
    writer.write_value(value, 0);
    writer.out
}

/// Works like `json.dumps(value, sort_keys=True, indent=indent, ensure_ascii=ensure_ascii)`.
pub fn to_sorted_json(value: &Value, indent: Option<usize>, ensure_ascii: bool) -> String {
    let mut writer = SortedJsonWriter {
        out: String::with_capacity(INITIAL_CAPACITY),
        indent,
        is_compact: false,
        ensure_ascii,
    };
    writer.write_value(value, 0);
    writer.out
}

/// Writes JSON with sorted keys, and with numbers as Python prints them.
struct SortedJsonWriter {
    out: String,
    indent: Option<usize>,
    /// If set, no space follows a comma or a colon.
    is_compact: bool,
    /// If set, characters outside ASCII are written as `\uXXXX`.
    ensure_ascii: bool,
}

impl SortedJsonWriter {
    fn write_value(&mut self, value: &Value, depth: usize) {
        match value {
            Value::Null => self.out.push_str("null"),
            Value::Bool(flag) => self.out.push_str(if *flag { "true" } else { "false" }),
            Value::Number(number) => self.write_number(number),
            Value::String(text) => self.write_string(text),
            Value::Array(items) => {
                self.write_members(['[', ']'], items.iter().map(|item| (None, item)), depth);
            }
            Value::Object(map) => {
                let mut entries: Vec<_> =
                    map.iter().map(|(key, value)| (Some(key.as_str()), value)).collect();
                entries.sort_unstable_by_key(|(key, _)| *key);
                self.write_members(['{', '}'], entries.into_iter(), depth);
            }
        }
    }

    /// Writes an array or an object between its brackets. The members of an array have no key.
    fn write_members<'a>(
        &mut self,
        [open, close]: [char; 2],
        members: impl Iterator<Item = (Option<&'a str>, &'a Value)>,
        depth: usize,
    ) {
        self.out.push(open);
        let separator = if self.indent.is_some() || self.is_compact { "," } else { ", " };
        let mut has_members = false;
        for (key, value) in members {
            if has_members {
                self.out.push_str(separator);
            }
            has_members = true;
            self.write_newline(depth + 1);
            if let Some(key) = key {
                self.write_string(key);
                self.out.push_str(if self.is_compact { ":" } else { ": " });
            }
            self.write_value(value, depth + 1);
        }
        if has_members {
            self.write_newline(depth);
        }
        self.out.push(close);
    }

    fn write_newline(&mut self, depth: usize) {
        if let Some(width) = self.indent {
            self.out.push('\n');
            self.out.extend(std::iter::repeat_n(' ', width * depth));
        }
    }

    fn write_number(&mut self, number: &Number) {
        match PythonNumber::from_json(number) {
            PythonNumber::Integer(digits) => self.out.push_str(digits),
            PythonNumber::Float(value) => {
                self.out.push_str(&float_repr(value).replace("inf", "Infinity"));
            }
        }
    }

    fn write_string(&mut self, text: &str) {
        if !self.ensure_ascii {
            self.out.push_str(&to_spaced_json(text));
            return;
        }
        self.out.push('"');
        let mut rest = text;
        let needs_escape = |byte: u8| !matches!(byte, b' '..=b'~') || byte == b'"' || byte == b'\\';
        while let Some(offset) = rest.bytes().position(needs_escape) {
            self.out.push_str(&rest[..offset]);
            let mut chars = rest[offset..].chars();
            for code_unit in chars.next().unwrap_or_default().encode_utf16(&mut [0; 2]) {
                match code_unit {
                    0x08 => self.out.push_str("\\b"),
                    0x09 => self.out.push_str("\\t"),
                    0x0a => self.out.push_str("\\n"),
                    0x0c => self.out.push_str("\\f"),
                    0x0d => self.out.push_str("\\r"),
                    0x22 => self.out.push_str("\\\""),
                    0x5c => self.out.push_str("\\\\"),
                    _ => _ = write!(self.out, "\\u{code_unit:04x}"),
                }
            }
            rest = chars.as_str();
        }
        self.out.push_str(rest);
        self.out.push('"');
    }
}

/// A JSON number as Python reads it.
#[derive(Clone, Copy)]
pub enum PythonNumber<'a> {
    /// An integer of any size, with no leading zero and a sign only below zero.
    Integer(&'a str),
    Float(f64),
}

impl<'a> PythonNumber<'a> {
    pub fn from_json(number: &'a Number) -> Self {
        match number.as_str() {
            "-0" => Self::Integer("0"),
            text if text.contains(['.', 'e', 'E']) => Self::Float(text.parse().unwrap_or(f64::NAN)),
            digits => Self::Integer(digits),
        }
    }
}

/// Formats a float as Python's `repr` does.
pub fn float_repr(value: f64) -> String {
    if !value.is_finite() {
        return value.to_string().to_lowercase();
    }
    // Between two equally short spellings, `{:e}` rounds up. Python rounds to even, as formatting
    // with a fixed precision does.
    let shortest = format!("{value:e}");
    let digit_count =
        shortest.bytes().take_while(|&byte| byte != b'e').filter(u8::is_ascii_digit).count();
    let rounded_to_even = format!("{value:.*e}", digit_count - 1);
    let text = if rounded_to_even.parse() == Ok(value) { rounded_to_even } else { shortest };
    let (mantissa, exponent) = text.split_once('e').unwrap_or((&text, "0"));
    let exponent: i32 = exponent.parse().unwrap_or(0);
    if !PLAIN_EXPONENTS.contains(&exponent) {
        return format!("{mantissa}e{exponent:+03}");
    }
    let sign = if value.is_sign_negative() { "-" } else { "" };
    let digits = mantissa.replace(['-', '.'], "");
    // `whole` is the number of digits before the point. `Err` means a negative exponent.
    match usize::try_from(exponent).map(|exponent| exponent + 1) {
        Ok(whole) if whole >= digit_count => format!("{sign}{digits:0<whole$}.0"),
        Ok(whole) => format!("{sign}{}.{}", &digits[..whole], &digits[whole..]),
        Err(_) => format!("{sign}0.{}{digits}", "0".repeat(exponent.unsigned_abs() as usize - 1)),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn parse(text: &str) -> Value {
        serde_json::from_str(text).unwrap()
    }

    #[test]
    fn spaced_json_keeps_key_order_accents_and_numbers() {
        let text = r#"{"z": [1.50, 12345678901234567890123, {}], "a": "é\n", "n": null}"#;
        assert_eq!(to_spaced_json(&parse(text)), text);
    }

    #[test]
    fn canonical_json_sorts_keys_and_escapes_non_ascii() {
        let value = parse(r#"{"é":{"b":[],"a":"😀\u007f\b\"/"},"Z":[true,null]}"#);
        assert_eq!(
            to_canonical_json(&value),
            r#"{"Z": [true, null], "\u00e9": {"a": "\ud83d\ude00\u007f\b\"/", "b": []}}"#
        );
    }

    #[test]
    fn canonical_json_writes_numbers_as_python_does() {
        let value = parse(
            "[2.0,1.50,1E3,1e-7,0.0001,1e15,1e16,-0,-0.0,1e999,99999999999999999999,2.98023223876953125e-8]",
        );
        let python = "[2.0, 1.5, 1000.0, 1e-07, 0.0001, 1000000000000000.0, 1e+16, 0, -0.0, Infinity, \
                      99999999999999999999, 2.9802322387695312e-08]";
        assert_eq!(to_canonical_json(&value), python);
    }

    #[test]
    fn indentation_leaves_empty_containers_closed() {
        assert_eq!(
            to_sorted_json(&parse(r#"{"b":[1,2],"a":{}}"#), Some(1), true),
            "{\n \"a\": {},\n \"b\": [\n  1,\n  2\n ]\n}"
        );
    }
}
