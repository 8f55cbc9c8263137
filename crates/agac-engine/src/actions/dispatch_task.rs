//! Renders a record's prompt and schema. Either may hold calls of `dispatch_task`, each of which is
//! replaced by what one of the project's Python functions returns for the record.

use std::sync::Arc;

use agac_base::pyjson;
use agac_lang::schema::{self, Schema};
use agac_lang::template;
use agac_lang::template::dispatch::{self, RenderedSegment};
use agac_store::record::RecordFailure;
use agac_workflow::plan::{ExpectedReply, PythonFunction, ReplySpec, SchemaDispatch};
use serde_json::Value;

use super::llm_task::LlmTask;
use super::task::{TaskExit, TaskLog};
use crate::workers::CallConvention;

impl<S> LlmTask<'_, S> {
    /// Returns the record's prompt, and the form that the reply must have.
    pub(super) async fn render_prompt_and_schema(
        &self,
        log: &mut TaskLog,
    ) -> Result<(String, ExpectedReply), TaskExit> {
        let view = &self.request.view;
        let seeds = view.seeds.iter().map(|(name, seed)| (name.as_str(), seed.template_value()));
        let seed = template::to_template_object(seeds.collect());
        let mut prompt =
            self.prompt().render_with_seed(&view.variables, seed).map_err(|error| {
                RecordFailure::new(format!("the prompt cannot be rendered: {error}"))
                    .hint("guard the field with `{% if %}` or `default()`, or fix the record")
            })?;
        if !self.llm.dispatched_functions.is_empty() {
            prompt = Box::pin(self.expand_prompt_dispatches(&prompt, log)).await?;
        }
        let reply = match &self.llm.reply {
            ReplySpec::Fixed(reply) => reply.clone(),
            ReplySpec::Dispatched(dispatch) => ExpectedReply::Json {
                schema: Some(Box::pin(self.expand_schema_dispatches(dispatch, log)).await?),
            },
        };
        Ok((prompt, reply))
    }

    async fn expand_prompt_dispatches(
        &self,
        rendered: &str,
        log: &mut TaskLog,
    ) -> Result<String, TaskExit> {
        let mut prompt = String::with_capacity(rendered.len());
        for segment in dispatch::split_rendered(rendered) {
            match segment {
                RenderedSegment::Text(text) => prompt += text,
                RenderedSegment::Call { index, arguments } => {
                    let function = self.llm.dispatched_functions.get(index).ok_or_else(|| {
                        RecordFailure::new("the template changes a `dispatch_task` call")
                            .hint("apply no filter to the call")
                    })?;
                    let value = self
                        .call_dispatch_function(function, CallConvention::Text, &arguments, log)
                        .await?;
                    prompt += value.as_str().unwrap_or_default();
                }
            }
        }
        Ok(prompt)
    }

    async fn expand_schema_dispatches(
        &self,
        dispatch: &SchemaDispatch,
        log: &mut TaskLog,
    ) -> Result<Arc<Schema>, TaskExit> {
        let mut raw_schema = dispatch.raw_schema.clone();
        for call in &dispatch.calls {
            if let Some(placeholder) = value_at_mut(&mut raw_schema, &call.path) {
                let convention = CallConvention::Plain;
                *placeholder = self
                    .call_dispatch_function(&call.function, convention, &call.arguments, log)
                    .await?;
            }
        }
        // If the whole schema is one `dispatch_task` call, that call may return a schema's name.
        if let Value::String(name) = &raw_schema {
            return dispatch.candidate_schemas.get(name).cloned().ok_or_else(|| {
                let cause = "`dispatch_task` picked a schema that is not in `schema_options`";
                RecordFailure::new(cause)
                    .detail(format!("it picked {name:?}"))
                    .hint("list that name under `schema_options`")
                    .into()
            });
        }
        let options = schema::SchemaOptions {
            name: dispatch.name.as_deref(),
            required_by_default: dispatch.required_by_default,
            for_tool: false,
        };
        Schema::build(&raw_schema, &options).map(Arc::new).map_err(|problems| {
            let problems: Vec<_> = problems.into_iter().map(|problem| problem.message).collect();
            RecordFailure::new("`dispatch_task` made an invalid schema")
                .detail(problems.join("; "))
                .into()
        })
    }

    /// Calls a function with the observed fields, as JSON, and `arguments`. A task that starts over
    /// after waiting for a batch reuses its earlier results, so that it builds the same request.
    async fn call_dispatch_function(
        &self,
        function: &PythonFunction,
        convention: CallConvention,
        arguments: &[String],
        log: &mut TaskLog,
    ) -> Result<Value, TaskExit> {
        let call_index = log.notes.dispatch_results.len();
        let value = match self.request.dispatch_results.get(call_index) {
            Some(earlier) => earlier.clone(),
            None => {
                let context = pyjson::to_spaced_json(&self.request.view.context);
                let args: Vec<_> = [&context].into_iter().chain(arguments).collect();
                let timeout = self.action.function_timeout();
                self.executor.python.call(function, convention, args, timeout).await?
            }
        };
        if value.is_null() {
            let failure = RecordFailure::new(format!("`{}` returned None", function.name));
            return Err(failure.hint("a `dispatch_task` function must return a value").into());
        }
        log.notes.dispatch_results.push(value.clone());
        Ok(value)
    }
}

/// Follows a path of object keys and array indexes.
fn value_at_mut<'a>(root: &'a mut Value, path: &[String]) -> Option<&'a mut Value> {
    path.iter().try_fold(root, |value, step| match value {
        Value::Array(items) => items.get_mut(step.parse::<usize>().ok()?),
        other => other.get_mut(step),
    })
}
