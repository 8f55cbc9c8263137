//! What the API's answers have in common.

use serde::Serialize;

/// An answer that a front can show to a program, as JSON, or to a person, as text.
pub trait Report: Serialize {
    /// The answer as text, with control characters escaped.
    fn text(&self) -> String;

    /// A remark that goes with the text but is no part of the data, such as why it is empty.
    fn note(&self) -> Option<String> {
        None
    }
}
