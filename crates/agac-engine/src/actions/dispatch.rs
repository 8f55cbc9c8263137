//! Completes a record's prompt and schema with what their `dispatch_task` calls return.

use std::sync::Arc;

use serde_json::Value;

use super::llm::LlmTask;
use super::{TaskExit, TaskLog};
use crate::workers::CallConvention;
use agac_base::pyjson;
use agac_lang::schema::{self, Schema};
use agac_lang::template;
use agac_lang::template::dispatch::{self, RenderedSegment};
use agac_store::record::RecordFailure;
use agac_workflow::plan::{ExpectedReply, PythonFunction, ReplySpec, SchemaDispatch};

impl<S> LlmTask<'_, S> {
    /// The record's prompt, and the reply that is wanted.
    pub(super) async fn render_prompt_and_schema(
        &self,
        trail: &mut TaskLog,
    ) -> Result<(String, ExpectedReply), TaskExit> {
        let view = &self.job.view;
        let seeds = view.seeds.iter().map(|(name, seed)| (name.as_str(), seed.template_value()));
        let seed = template::to_template_object(seeds.collect());
        let mut prompt =
            self.llm.prompt.render_with_seed(&view.variables, seed).map_err(|error| {
                RecordFailure::new(format!("the prompt cannot be rendered: {error}"))
                    .hint("guard the field with `{% if %}` or `default()`, or mend the record")
            })?;
        if !self.llm.dispatched_functions.is_empty() {
            prompt = Box::pin(self.expand_prompt_dispatches(&prompt, trail)).await?;
        }
        let reply = match &self.llm.reply {
            ReplySpec::Fixed(reply) => reply.clone(),
            ReplySpec::Dispatched(dispatch) => ExpectedReply::Json {
                schema: Some(Box::pin(self.expand_schema_dispatches(dispatch, trail)).await?),
            },
        };
        Ok((prompt, reply))
    }

    async fn expand_prompt_dispatches(
        &self,
        rendered: &str,
        trail: &mut TaskLog,
    ) -> Result<String, TaskExit> {
        let mut prompt = String::with_capacity(rendered.len());
        for piece in dispatch::split_rendered(rendered) {
            match piece {
                RenderedSegment::Text(text) => prompt += text,
                RenderedSegment::Call { index, arguments } => {
                    let function = self.llm.dispatched_functions.get(index).ok_or_else(|| {
                        RecordFailure::new("the template changes a `dispatch_task` call")
                            .hint("apply no filter to the call")
                    })?;
                    let value = self
                        .call_dispatch_function(function, CallConvention::Text, &arguments, trail)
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
        trail: &mut TaskLog,
    ) -> Result<Arc<Schema>, TaskExit> {
        let mut written = dispatch.raw_schema.clone();
        for call in &dispatch.calls {
            let place = call.path.iter().try_fold(&mut written, |value, step| match value {
                Value::Array(items) => items.get_mut(step.parse::<usize>().ok()?),
                other => other.get_mut(step),
            });
            if let Some(place) = place {
                *place = self
                    .call_dispatch_function(
                        &call.function,
                        CallConvention::Plain,
                        &call.arguments,
                        trail,
                    )
                    .await?;
            }
        }
        if let Value::String(name) = &written {
            return dispatch.candidate_schemas.get(name).cloned().ok_or_else(|| {
                RecordFailure::new(
                    "`dispatch_task` picked a schema that is not in `schema_options`",
                )
                .detail(format!("it picked {name:?}"))
                .hint("list that name under `schema_options`")
                .into()
            });
        }
        let (name, required_by_default) = (dispatch.name.as_deref(), dispatch.required_by_default);
        let options = schema::SchemaOptions { name, required_by_default, for_tool: false };
        Schema::build(&written, &options).map(Arc::new).map_err(|problems| {
            let problems: Vec<_> = problems.into_iter().map(|problem| problem.message).collect();
            RecordFailure::new("`dispatch_task` made an invalid schema")
                .detail(problems.join("; "))
                .into()
        })
    }

    async fn call_dispatch_function(
        &self,
        function: &PythonFunction,
        convention: CallConvention,
        arguments: &[String],
        trail: &mut TaskLog,
    ) -> Result<Value, TaskExit> {
        let value = match self.job.dispatch_results.get(trail.notes.dispatch_results.len()) {
            Some(earlier) => earlier.clone(),
            None => {
                let context = pyjson::to_spaced_json(&self.job.view.context);
                let args: Vec<_> = [&context].into_iter().chain(arguments).collect();
                let limit = self.action.function_timeout();
                self.executor.python.call(function, convention, args, limit).await?
            }
        };
        if value.is_null() {
            let failure = RecordFailure::new(format!("`{}` returned None", function.name));
            return Err(failure.hint("a `dispatch_task` function must return a value").into());
        }
        trail.notes.dispatch_results.push(value.clone());
        Ok(value)
    }
}
