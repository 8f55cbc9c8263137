//! The key of an input row: the values of the columns that `data_source.key` names.

use agac_base::field_path::value_at_dotted;
use serde_json::Value;
use uuid::Uuid;

use super::Key;

/// Why a row has no key.
#[derive(Debug, PartialEq, Eq)]
pub enum RowKeyError<'a> {
    /// The row lacks this column, or it is null or blank there.
    Missing(&'a str),
    /// This column holds a list or an object.
    NotPlain(&'a str),
}

/// Returns the `source_guid` of a row that is identified by these columns.
pub fn keyed_row_guid<'a>(row: &Value, columns: &'a [String]) -> Result<Uuid, RowKeyError<'a>> {
    let mut key = Key::default();
    for column in columns {
        match value_at_dotted(row, column) {
            None | Some(Value::Null) => return Err(RowKeyError::Missing(column)),
            Some(Value::String(text)) if text.trim().is_empty() => {
                return Err(RowKeyError::Missing(column));
            }
            Some(Value::Array(_) | Value::Object(_)) => return Err(RowKeyError::NotPlain(column)),
            // Spaces around a cell cannot be seen, so they do not make another key.
            Some(Value::String(text)) => key.push(&text.trim().into()),
            Some(value) => key.push(value),
        }
    }
    Ok(Uuid::new_v5(&Uuid::NAMESPACE_URL, &[b"agac:key:", key.as_bytes()].concat()))
}
