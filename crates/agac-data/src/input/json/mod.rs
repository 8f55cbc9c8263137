//! JSON and JSON Lines. Only one row is in memory at a time.

mod lenient;
mod stream;

use std::ops::ControlFlow;

use serde_json::{Map, Value};

pub use self::lenient::parse as parse_json;
use self::stream::JsonStream;
use super::decoded::DecodedFile;
use super::limits::MAX_ROW_BYTES;
use super::{InputReadError, RowCallback};
use agac_base::diagnostic::unknown_name_hint;

/// Keys that APIs and exports commonly put their rows under.
const COMMON_ROWS_KEYS: [&str; 6] = ["data", "items", "rows", "results", "records", "value"];
/// The most keys of one object that a hint chooses among.
const MAX_SUGGESTION_KEYS: usize = 100;

/// Where the rows of a JSON document are, and what else is wanted of it.
#[derive(Clone, Copy, Default)]
pub(super) struct JsonReadOptions<'a> {
    /// The dotted path of the list of rows in an object. Without it, an object is one row.
    pub(super) rows_key: Option<&'a str>,
    /// Whether the caller looks at the whole [`Outline`], and not only at its warning.
    pub(super) keeps_envelope: bool,
}

/// What a JSON document holds besides its rows.
#[derive(Default)]
pub(super) struct JsonOutline {
    /// The outermost object without its list of rows, or null if the document is a list.
    pub(super) envelope: Value,
    /// Whether the outermost object was itself read as a row.
    pub(super) is_single_row: bool,
    pub(super) last_row: Option<Value>,
    /// The fault to report if the object must have its list of rows, and lacks it.
    pub(super) missing_rows_error: Option<InputReadError>,
    /// The key that seems to hold the rows of a lone object, which was read as one row.
    likely_rows_key: Option<String>,
}

impl JsonOutline {
    pub(super) fn warning(&self) -> Option<String> {
        let key = self.likely_rows_key.as_ref()?;
        Some(format!(
            "all of it is one record; if the list under `{key}` holds the records, set \
             `rows: {key}` in `defaults.data_source`"
        ))
    }
}

/// Reads a list of objects or an object, or several that follow one another.
pub(super) fn read_rows(
    text: DecodedFile,
    layout: JsonReadOptions,
    each: &mut RowCallback<'_>,
) -> Result<JsonOutline, InputReadError> {
    let mut reader = JsonRowReader {
        stream: JsonStream::new(text)?,
        options: layout,
        on_row: each,
        envelope_bytes: 0,
        last_row: None,
        missing_rows_error: None,
        is_stopped: false,
    };
    let mut outline = JsonOutline::default();
    let mut is_first = true;
    while !reader.is_stopped
        && let Some(next) = reader.stream.peek()?
    {
        outline = JsonOutline::default();
        match (next, layout.rows_key) {
            (b'[', _) => reader.read_list()?,
            (b'{', Some(path)) => outline.envelope = Value::Object(reader.read_envelope(path)?),
            _ => {
                let row = reader.stream.read_object()?;
                outline.likely_rows_key = likely_rows_key(&row).filter(|_| is_first);
                reader.emit_row(row);
                outline.envelope = reader.last_row.clone().unwrap_or_default();
                outline.is_single_row = true;
            }
        }
        is_first = false;
    }
    match reader.missing_rows_error {
        Some(fault) if !layout.keeps_envelope => Err(fault),
        missing_rows => Ok(JsonOutline {
            last_row: reader.last_row,
            missing_rows_error: missing_rows,
            ..outline
        }),
    }
}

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
    /// Whether `each` wants no more rows.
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
        let mut names = Vec::new();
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
            } else if let Some(inner_path) = inner_path.filter(|_| is_object) {
                is_found = true;
                Some(Value::Object(self.read_envelope(inner_path)?))
            } else {
                self.read_envelope_value()?
            };
            if self.is_stopped {
                return Ok(envelope);
            }
            if names.len() < MAX_SUGGESTION_KEYS {
                names.push(key.clone());
            }
            envelope.extend(value.map(|value| (key, value)));
            self.stream.expect_separator(b'}', "`,` or `}` after a value")?;
        }
        if is_found {
            return Ok(envelope);
        }
        let otherwise = "remove `rows` from `defaults.data_source`";
        let hint = unknown_name_hint(path, names.iter().map(String::as_str), otherwise);
        let cause = format!(
            "this object has no list of rows at `{}`",
            self.options.rows_key.unwrap_or(path)
        );
        self.missing_rows_error.get_or_insert(InputReadError::new(line, cause, hint));
        Ok(envelope)
    }

    /// Reads the value that `rows` names.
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

    fn read_envelope_value(&mut self) -> Result<Option<Value>, InputReadError> {
        if !self.options.keeps_envelope {
            return self.stream.skip_value().map(|()| None);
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
