//! Reads the rows of a JSON or JSON Lines document, with only one row in memory at a time.
//!
//! The rows may be in a list inside an object, as in `{"data": [...], "next": "..."}`. The rest of
//! that object is called the envelope.

use std::ops::ControlFlow;

use agac_base::diagnostic::unknown_name_hint;
use serde_json::{Map, Value};

use super::stream::JsonStream;
use crate::input::decoded::DecodedFile;
use crate::input::limits::MAX_ROW_BYTES;
use crate::input::{InputReadError, RowCallback};

/// Keys that APIs and exports commonly put their rows under.
const COMMON_ROWS_KEYS: [&str; 6] = ["data", "items", "rows", "results", "records", "value"];

/// At most this many keys of an object are considered for a "did you mean" hint.
const MAX_SUGGESTION_KEYS: usize = 100;

/// Where the rows of a JSON document are, and whether to keep its envelope.
#[derive(Clone, Copy, Default)]
pub(in crate::input) struct JsonReadOptions<'a> {
    /// The dotted path of the list of rows in an object. Without it, an object is one row.
    pub(in crate::input) rows_key: Option<&'a str>,
    /// Whether the caller looks at the whole [`JsonOutline`], and not only at its warning.
    pub(in crate::input) keeps_envelope: bool,
}

/// What a JSON document holds besides its rows.
#[derive(Default)]
pub(in crate::input) struct JsonOutline {
    /// The outermost object without its list of rows, or null if the document is a list.
    pub(in crate::input) envelope: Value,
    /// Whether the outermost object was itself read as a row.
    pub(in crate::input) is_single_row: bool,
    /// The last row, which is kept only with `keeps_envelope`.
    pub(in crate::input) last_row: Option<Value>,
    /// Set if the object has no list at `rows_key`. The caller decides whether to report it.
    pub(in crate::input) missing_rows_error: Option<InputReadError>,
    /// The key that seems to hold the rows of a lone object, which was read as one row.
    likely_rows_key: Option<String>,
}

impl JsonOutline {
    pub(in crate::input) fn warning(&self) -> Option<String> {
        let key = self.likely_rows_key.as_ref()?;
        Some(format!(
            "all of it is one record; if the list under `{key}` holds the records, set \
             `rows: {key}` in `defaults.data_source`"
        ))
    }
}

/// Passes each row to `on_row`. The text may be a list of objects, a single object, or a sequence
/// of either, as in JSON Lines.
pub(in crate::input) fn read_rows(
    text: DecodedFile,
    options: JsonReadOptions,
    on_row: &mut RowCallback<'_>,
) -> Result<JsonOutline, InputReadError> {
    let mut reader = JsonRowReader {
        stream: JsonStream::new(text)?,
        options,
        on_row,
        envelope_bytes: 0,
        last_row: None,
        missing_rows_error: None,
        is_stopped: false,
    };
    let mut outline = JsonOutline::default();
    let mut is_first = true;
    while !reader.is_stopped
        && let Some(next_byte) = reader.stream.peek()?
    {
        outline = JsonOutline::default();
        match (next_byte, options.rows_key) {
            (b'[', _) => reader.read_list()?,
            (b'{', Some(path)) => outline.envelope = Value::Object(reader.read_envelope(path)?),
            _ => {
                let row = reader.stream.read_object()?;
                if is_first {
                    outline.likely_rows_key = likely_rows_key(&row);
                }
                reader.emit_row(row);
                outline.envelope = reader.last_row.clone().unwrap_or_default();
                outline.is_single_row = true;
            }
        }
        is_first = false;
    }
    match reader.missing_rows_error {
        Some(error) if !options.keeps_envelope => Err(error),
        missing_rows_error => {
            Ok(JsonOutline { last_row: reader.last_row, missing_rows_error, ..outline })
        }
    }
}

/// Returns the dotted path of a list in the object that looks as if it held the real rows.
fn likely_rows_key(object: &Map<String, Value>) -> Option<String> {
    let is_likely = |key: &str| object.len() == 1 || COMMON_ROWS_KEYS.contains(&key);
    object.iter().filter(|(key, _)| is_likely(key)).find_map(|(key, value)| match value {
        Value::Array(list) if list.len() > 1 && list[0].is_object() => Some(key.clone()),
        Value::Object(inner) => Some(format!("{key}.{}", likely_rows_key(inner)?)),
        _ => None,
    })
}

struct JsonRowReader<'a, 'each> {
    stream: JsonStream,
    options: JsonReadOptions<'a>,
    on_row: &'a mut RowCallback<'each>,
    envelope_bytes: usize,
    last_row: Option<Value>,
    missing_rows_error: Option<InputReadError>,
    /// Whether `on_row` wants no more rows.
    is_stopped: bool,
}

impl JsonRowReader<'_, '_> {
    fn emit_row(&mut self, row: Map<String, Value>) {
        if self.options.keeps_envelope {
            self.last_row = Some(Value::Object(row.clone()));
        }
        self.is_stopped = (self.on_row)(row) == ControlFlow::Break(());
    }

    fn read_list(&mut self) -> Result<(), InputReadError> {
        self.stream.consume_if(b'[')?;
        while !self.stream.consume_if(b']')? {
            let row = self.stream.read_object()?;
            self.emit_row(row);
            if self.is_stopped {
                break;
            }
            self.stream.expect_separator(b']', "`,` or `]` after a row")?;
        }
        Ok(())
    }

    /// Reads the rows at `path` in the object that comes next, and returns the envelope.
    fn read_envelope(&mut self, path: &str) -> Result<Map<String, Value>, InputReadError> {
        let line = self.stream.line();
        let mut envelope = Map::new();
        let mut seen_keys = Vec::new();
        let mut is_found = false;
        self.stream.consume_if(b'{')?;
        while !self.stream.consume_if(b'}')? {
            let key = self.stream.read_key()?;
            let inner_path = path.strip_prefix(&key).and_then(|rest| rest.strip_prefix('.'));
            let is_object = self.stream.peek()? == Some(b'{');
            let value = if key == path {
                if is_found {
                    let cause = format!("this object has `{key}` twice");
                    return Err(InputReadError::new(line, cause, "join the two lists"));
                }
                is_found = true;
                self.read_rows_value(&key)?;
                None
            } else if is_object && let Some(inner_path) = inner_path {
                is_found = true;
                Some(Value::Object(self.read_envelope(inner_path)?))
            } else {
                self.read_envelope_value()?
            };
            if self.is_stopped {
                return Ok(envelope);
            }
            if seen_keys.len() < MAX_SUGGESTION_KEYS {
                seen_keys.push(key.clone());
            }
            if let Some(value) = value {
                envelope.insert(key, value);
            }
            self.stream.expect_separator(b'}', "`,` or `}` after a value")?;
        }
        if is_found {
            return Ok(envelope);
        }
        let fallback_hint = "remove `rows` from `defaults.data_source`";
        let hint = unknown_name_hint(path, seen_keys.iter().map(String::as_str), fallback_hint);
        let cause = format!(
            "this object has no list of rows at `{}`",
            self.options.rows_key.unwrap_or(path)
        );
        self.missing_rows_error.get_or_insert(InputReadError::new(line, cause, hint));
        Ok(envelope)
    }

    /// Reads the value that the setting `rows` names, which must be a list or null.
    fn read_rows_value(&mut self, key: &str) -> Result<(), InputReadError> {
        match self.stream.peek()? {
            Some(b'[') => self.read_list()?,
            // Some servers write `null` for an empty list.
            Some(b'n') => self.stream.read_value::<()>()?,
            _ => {
                let hint = format!(
                    "have `rows` in `defaults.data_source` name a list, as in `{key}.items`"
                );
                return Err(InputReadError::new(
                    self.stream.line(),
                    format!("`{key}` is no list"),
                    hint,
                ));
            }
        }
        Ok(())
    }

    /// Reads a value of the envelope, or skips it and returns `None` if the envelope is not kept.
    fn read_envelope_value(&mut self) -> Result<Option<Value>, InputReadError> {
        if !self.options.keeps_envelope {
            self.stream.skip_value()?;
            return Ok(None);
        }
        let value = self.stream.read_value()?;
        self.envelope_bytes += self.stream.last_value_size();
        if self.envelope_bytes > MAX_ROW_BYTES {
            let cause = format!("it holds more than {} MiB besides its rows", MAX_ROW_BYTES >> 20);
            return Err(InputReadError::new(self.stream.line(), cause, "ask for smaller pages"));
        }
        Ok(Some(value))
    }
}
