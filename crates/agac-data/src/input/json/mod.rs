//! Reads JSON and JSON Lines. `stream` cuts the text into values, `lenient` parses each, and `rows`
//! picks out those that are rows.

mod lenient;
mod rows;
mod stream;

pub use self::lenient::parse as parse_json;
pub(super) use self::rows::{JsonOutline, JsonReadOptions, read_rows};
