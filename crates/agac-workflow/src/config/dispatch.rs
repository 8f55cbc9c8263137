//! Finds the Python functions that `dispatch_task('name')` calls in a prompt or a schema. Such a
//! function computes part of the prompt or the schema for each record.

use agac_base::diagnostic::{Code, Span, SpannedText};
use agac_lang::template::dispatch;

use super::prompts::PromptText;
use super::reader::ActionReader;
use crate::plan::PythonFunction;

impl ActionReader<'_> {
    /// Finds the function of each `dispatch_task` call in a prompt, in order.
    pub(super) fn find_dispatched_functions(&mut self, prompt: &PromptText) -> Vec<PythonFunction> {
        let source = prompt.source();
        let locator = prompt.locator();
        let functions = dispatch::find_calls(&source).filter_map(|call| {
            self.find_dispatch_function(call.function, locator.locate(&call.span)?)
        });
        functions.collect()
    }

    /// Finds the function `name`, which is written at `span`.
    pub(super) fn find_dispatch_function(
        &mut self,
        name: &str,
        span: Span,
    ) -> Option<PythonFunction> {
        // A brace means that the name contains a template tag.
        if name.contains('{') {
            let message = "a record cannot choose which function `dispatch_task` runs";
            let hint = "write each call out, inside `{% if %}` branches";
            self.findings.push(Code::InvalidValue.error_at(&span, message).with_hint_text(hint));
            return None;
        }
        self.findings.ok_or_report(
            self.functions.find_by_file(&SpannedText { value: name.into(), span }, None),
        )
    }
}
