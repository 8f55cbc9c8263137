//! JSON and JSON Lines. Only one row is in memory at a time.

mod lenient;
mod stream;

use std::ops::ControlFlow;

use serde_json::{Map, Value};

pub(crate) use self::lenient::parse as parse_json;
use self::stream::Stream;
use super::decoded::Decoded;
use super::limits::MAX_ROW_BYTES;
use super::{Each, Fault};
use crate::diagnostic::suggest;

/// Keys that APIs and exports commonly put their rows under.
const USUAL_ROWS_KEYS: [&str; 6] = ["data", "items", "rows", "results", "records", "value"];
/// The most keys of one object that a hint chooses among.
const MOST_NAMES: usize = 100;

/// Where the rows of a JSON document are, and what else is wanted of it.
#[derive(Clone, Copy, Default)]
pub(super) struct Layout<'a> {
    /// The dotted path of the list of rows in an object. Without it, an object is one row.
    pub(super) rows_key: Option<&'a str>,
    /// Whether the caller looks at the whole [`Outline`], and not only at its warning.
    pub(super) keeps_envelope: bool,
}

/// What a JSON document holds besides its rows.
#[derive(Default)]
pub(super) struct Outline {
    /// The outermost object without its list of rows, or null if the document is a list.
    pub(super) envelope: Value,
    /// Whether the outermost object was itself read as a row.
    pub(super) is_row: bool,
    pub(super) last_row: Option<Value>,
    /// The fault to report if the object must have its list of rows, and lacks it.
    pub(super) missing_rows: Option<Fault>,
    /// The key that seems to hold the rows of a lone object, which was read as one row.
    likely_rows_key: Option<String>,
}

impl Outline {
    pub(super) fn warning(&self) -> Option<String> {
        let key = self.likely_rows_key.as_ref()?;
        Some(format!(
            "all of it is one record; if the list under `{key}` holds the records, set \
             `rows: {key}` in `defaults.data_source`"
        ))
    }
}

/// Reads a list of objects or an object, or several that follow one another.
pub(super) fn read(text: Decoded, layout: Layout, each: &mut Each<'_>) -> Result<Outline, Fault> {
    let mut reader = Reader {
        stream: Stream::new(text)?,
        layout,
        each,
        envelope_bytes: 0,
        last_row: None,
        missing_rows: None,
        is_stopped: false,
    };
    let mut outline = Outline::default();
    let mut is_first = true;
    while !reader.is_stopped
        && let Some(next) = reader.stream.peek()?
    {
        outline = Outline::default();
        match (next, layout.rows_key) {
            (b'[', _) => reader.list()?,
            (b'{', Some(path)) => outline.envelope = Value::Object(reader.wrapper(path)?),
            _ => {
                let row = reader.stream.object()?;
                outline.likely_rows_key = likely_rows_key(&row).filter(|_| is_first);
                reader.hand_over(row);
                outline.envelope = reader.last_row.clone().unwrap_or_default();
                outline.is_row = true;
            }
        }
        is_first = false;
    }
    match reader.missing_rows {
        Some(fault) if !layout.keeps_envelope => Err(fault),
        missing_rows => Ok(Outline { last_row: reader.last_row, missing_rows, ..outline }),
    }
}

fn likely_rows_key(object: &Map<String, Value>) -> Option<String> {
    let is_likely = |key: &str| object.len() == 1 || USUAL_ROWS_KEYS.contains(&key);
    object.iter().filter(|(key, _)| is_likely(key)).find_map(|(key, value)| match value {
        Value::Array(list) if list.len() > 1 && list[0].is_object() => Some(key.clone()),
        Value::Object(inner) => Some(format!("{key}.{}", likely_rows_key(inner)?)),
        _ => None,
    })
}

struct Reader<'a, 'each> {
    stream: Stream,
    layout: Layout<'a>,
    each: &'a mut Each<'each>,
    envelope_bytes: usize,
    last_row: Option<Value>,
    missing_rows: Option<Fault>,
    /// Whether `each` wants no more rows.
    is_stopped: bool,
}

impl Reader<'_, '_> {
    fn hand_over(&mut self, row: Map<String, Value>) {
        if self.layout.keeps_envelope {
            self.last_row = Some(Value::Object(row.clone()));
        }
        self.is_stopped = (self.each)(row) == ControlFlow::Break(());
    }

    fn list(&mut self) -> Result<(), Fault> {
        self.stream.eat(b'[')?;
        while !self.stream.eat(b']')? {
            let row = self.stream.object()?;
            self.hand_over(row);
            if self.is_stopped {
                break;
            }
            self.stream.separator(b']', "`,` or `]` after a row")?;
        }
        Ok(())
    }

    /// Reads the rows at `path` in the object that comes next, and returns the envelope.
    fn wrapper(&mut self, path: &str) -> Result<Map<String, Value>, Fault> {
        let line = self.stream.line();
        let mut envelope = Map::new();
        let mut names = Vec::new();
        let mut is_found = false;
        self.stream.eat(b'{')?;
        while !self.stream.eat(b'}')? {
            let key = self.stream.key()?;
            let inner_path = path.strip_prefix(&key).and_then(|rest| rest.strip_prefix('.'));
            let is_object = self.stream.peek()? == Some(b'{');
            let value = if key == path {
                if is_found {
                    let cause = format!("this object has `{key}` twice");
                    return Err(Fault::new(line, cause, "join the two lists"));
                }
                is_found = true;
                self.rows(&key)?;
                None
            } else if let Some(inner_path) = inner_path.filter(|_| is_object) {
                is_found = true;
                Some(Value::Object(self.wrapper(inner_path)?))
            } else {
                self.other_value()?
            };
            if self.is_stopped {
                return Ok(envelope);
            }
            if names.len() < MOST_NAMES {
                names.push(key.clone());
            }
            envelope.extend(value.map(|value| (key, value)));
            self.stream.separator(b'}', "`,` or `}` after a value")?;
        }
        if is_found {
            return Ok(envelope);
        }
        let otherwise = "remove `rows` from `defaults.data_source`";
        let hint = suggest(path, names.iter().map(String::as_str), otherwise);
        let cause = format!(
            "this object has no list of rows at `{}`",
            self.layout.rows_key.unwrap_or(path)
        );
        self.missing_rows.get_or_insert(Fault::new(line, cause, hint));
        Ok(envelope)
    }

    /// Reads the value that `rows` names.
    fn rows(&mut self, key: &str) -> Result<(), Fault> {
        match self.stream.peek()? {
            Some(b'[') => self.list()?,
            // Some servers write `null` for an empty list.
            Some(b'n') => self.stream.value::<()>()?,
            _ => {
                let hint = format!(
                    "have `rows` in `defaults.data_source` name a list, as in `{key}.items`"
                );
                return Err(Fault::new(self.stream.line(), format!("`{key}` is no list"), hint));
            }
        }
        Ok(())
    }

    fn other_value(&mut self) -> Result<Option<Value>, Fault> {
        if !self.layout.keeps_envelope {
            return self.stream.skip_value().map(|()| None);
        }
        let value = self.stream.value()?;
        self.envelope_bytes += self.stream.last_size();
        if self.envelope_bytes > MAX_ROW_BYTES {
            let cause = format!("it holds more than {} MiB besides its rows", MAX_ROW_BYTES >> 20);
            return Err(Fault::new(self.stream.line(), cause, "ask for smaller pages"));
        }
        Ok(Some(value))
    }
}
