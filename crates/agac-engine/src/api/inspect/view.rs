//! The result type of the views of a plan (a compiled workflow).

use agac_base::text::escape_controls;
use serde::Serialize;
use serde_json::Value;

use crate::api::report::Report;

/// One view of a plan, as text and as JSON.
#[derive(Serialize)]
#[serde(transparent)]
pub struct PlanView {
    #[serde(skip)]
    pub(super) text: String,
    pub(super) json: Value,
}

impl Report for PlanView {
    fn text(&self) -> String {
        escape_controls(&self.text).into_owned()
    }
}
