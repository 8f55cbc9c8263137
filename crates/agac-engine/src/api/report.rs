//! What the API's answers have in common.

use serde::Serialize;

/// An answer that a caller can show to a program, as JSON, or to a person, as text.
pub trait Report: Serialize {
    /// The answer as text, with control characters escaped.
    fn text(&self) -> String;

    /// A remark that goes with the text but is not part of the data, such as why the answer is
    /// empty.
    fn note(&self) -> Option<String> {
        None
    }
}
