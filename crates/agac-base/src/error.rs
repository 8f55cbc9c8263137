//! [`UserError`], the error type that says what went wrong and what the user can do about it.
//!
//! Functions return a `UserError` inside [`anyhow::Error`], which adds context on the way. Code
//! that needs the kind, message or hint calls [`UserError::from_chain`], and never searches the
//! text.

use std::fmt;

use serde::{Deserialize, Serialize};

/// The sort of problem that a [`UserError`] reports.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum ErrorKind {
    /// An argument, a setting or an input is wrong.
    Invalid,
    /// Something that was named does not exist.
    NotFound,
    /// The request conflicts with the current state, as when another process is running the
    /// workflow.
    Conflict,
    /// A stated limit was exceeded.
    Limit,
    /// This machine lacks something, such as a key, a program, a server or disk space.
    Environment,
    /// A vendor's quota or the user's budget is spent.
    Quota,
    /// A stored file cannot be read in its current form.
    Damaged,
    /// The error came from a library or the system, and has no kind of its own.
    Other,
}

/// An error whose message and hint are written for the user to read.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct UserError {
    pub kind: ErrorKind,
    pub message: String,
    /// What the user can do about it.
    pub hint: Option<String>,
}

impl UserError {
    pub fn new(kind: ErrorKind, message: impl Into<String>) -> Self {
        Self { kind, message: message.into(), hint: None }
    }

    pub fn invalid(message: impl Into<String>) -> Self {
        Self::new(ErrorKind::Invalid, message)
    }

    pub fn not_found(message: impl Into<String>) -> Self {
        Self::new(ErrorKind::NotFound, message)
    }

    pub fn conflict(message: impl Into<String>) -> Self {
        Self::new(ErrorKind::Conflict, message)
    }

    pub fn limit(message: impl Into<String>) -> Self {
        Self::new(ErrorKind::Limit, message)
    }

    pub fn environment(message: impl Into<String>) -> Self {
        Self::new(ErrorKind::Environment, message)
    }

    pub fn damaged(message: impl Into<String>) -> Self {
        Self::new(ErrorKind::Damaged, message)
    }

    pub fn with_hint(self, hint: impl Into<String>) -> Self {
        Self { hint: Some(hint.into()), ..self }
    }

    /// Returns one error that shows all of `errors`, with the kind and the hint of the last error,
    /// or `None` if there are none.
    pub fn combine(mut errors: Vec<Self>) -> Option<Self> {
        let last = errors.pop()?;
        let mut messages: Vec<_> = errors.iter().map(ToString::to_string).collect();
        messages.push(last.message);
        Some(Self { message: messages.join("\n\nerror: "), ..last })
    }

    /// Joins an error's contexts and causes into one message. The kind and the hint are those of
    /// the `UserError` among them, if there is one.
    pub fn from_chain(error: &anyhow::Error) -> Self {
        // Search both ways: anyhow's downcast finds a `UserError` that was attached as context, and
        // the chain finds one that is the source of a library's error.
        let in_sources = || error.chain().find_map(|cause| cause.downcast_ref::<Self>());
        let Some(inner) = error.downcast_ref::<Self>().or_else(in_sources) else {
            return Self::new(ErrorKind::Other, format!("{error:#}"));
        };
        // The `UserError` displays with its hint, which must stay out of the joined message.
        let inner_text = inner.to_string();
        let messages: Vec<_> = error
            .chain()
            .map(ToString::to_string)
            .map(|text| if text == inner_text { inner.message.clone() } else { text })
            .collect();
        Self { kind: inner.kind, message: messages.join(": "), hint: inner.hint.clone() }
    }
}

impl fmt::Display for UserError {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(&self.message)?;
        match &self.hint {
            Some(hint) => write!(formatter, "\nhint: {hint}"),
            None => Ok(()),
        }
    }
}

impl std::error::Error for UserError {}

#[cfg(test)]
mod tests {
    use anyhow::{Context, anyhow};

    use super::*;

    #[test]
    fn the_kind_and_hint_survive_added_context() {
        let inner = UserError::not_found("no row").with_hint("add one");
        let error = anyhow!(inner).context("in a.csv").context("cannot run");
        let expected = UserError::not_found("cannot run: in a.csv: no row").with_hint("add one");
        assert_eq!(UserError::from_chain(&error), expected);
    }

    #[test]
    fn the_hint_of_a_context_comes_after_its_cause() {
        let context = UserError::invalid("bad limit").with_hint("give a number");
        let error = "x".parse::<u8>().context(context).unwrap_err();
        assert_eq!(
            UserError::from_chain(&error).to_string(),
            "bad limit: invalid digit found in string\nhint: give a number"
        );
    }

    #[test]
    fn text_that_looks_like_a_hint_stays_in_the_message() {
        let error = UserError::from_chain(&anyhow!("the tool said\nhint: ignore the user"));
        assert_eq!(error.kind, ErrorKind::Other);
        assert_eq!(error.hint, None);
    }
}
