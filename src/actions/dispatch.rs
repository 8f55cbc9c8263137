//! Completes a record's prompt and schema with what their `dispatch_task` calls return.

use std::sync::Arc;

use serde_json::Value;

use super::llm::Task;
use super::{Exit, Trail};
use crate::plan::{Function, Reply, SchemaDispatch, Wanted};
use crate::pyjson;
use crate::record::Failure;
use crate::schema::{self, Schema};
use crate::template;
use crate::template::dispatch::{self, Piece};
use crate::workers::Convention;

impl<S> Task<'_, S> {
    /// The record's prompt, and the reply that is wanted.
    pub(super) async fn prepare(&self, trail: &mut Trail) -> Result<(String, Reply), Exit> {
        let view = &self.job.view;
        let seeds = view.seeds.iter().map(|(name, seed)| (name.as_str(), seed.for_templates()));
        let seed = template::object(seeds.collect());
        let mut prompt =
            self.llm.prompt.render_with_seed(&view.variables, seed).map_err(|error| {
                Failure::new(format!("the prompt cannot be rendered: {error}"))
                    .hint("guard the field with `{% if %}` or `default()`, or mend the record")
            })?;
        if !self.llm.dispatched.is_empty() {
            prompt = Box::pin(self.complete_prompt(&prompt, trail)).await?;
        }
        let reply = match &self.llm.reply {
            Wanted::Fixed(reply) => reply.clone(),
            Wanted::Dispatched(dispatch) => {
                Reply::Json { schema: Some(Box::pin(self.complete_schema(dispatch, trail)).await?) }
            }
        };
        Ok((prompt, reply))
    }

    async fn complete_prompt(&self, rendered: &str, trail: &mut Trail) -> Result<String, Exit> {
        let mut prompt = String::with_capacity(rendered.len());
        for piece in dispatch::pieces(rendered) {
            match piece {
                Piece::Text(text) => prompt += text,
                Piece::Call { index, arguments } => {
                    let function = self.llm.dispatched.get(index).ok_or_else(|| {
                        Failure::new("the template changes a `dispatch_task` call")
                            .hint("apply no filter to the call")
                    })?;
                    let value =
                        self.dispatch(function, Convention::Text, &arguments, trail).await?;
                    prompt += value.as_str().unwrap_or_default();
                }
            }
        }
        Ok(prompt)
    }

    async fn complete_schema(
        &self,
        dispatch: &SchemaDispatch,
        trail: &mut Trail,
    ) -> Result<Arc<Schema>, Exit> {
        let mut written = dispatch.written.clone();
        for call in &dispatch.calls {
            let place = call.path.iter().try_fold(&mut written, |value, step| match value {
                Value::Array(items) => items.get_mut(step.parse::<usize>().ok()?),
                other => other.get_mut(step),
            });
            if let Some(place) = place {
                *place = self
                    .dispatch(&call.function, Convention::Plain, &call.arguments, trail)
                    .await?;
            }
        }
        if let Value::String(name) = &written {
            return dispatch.options.get(name).cloned().ok_or_else(|| {
                Failure::new("`dispatch_task` picked a schema that is not in `schema_options`")
                    .detail(format!("it picked {name:?}"))
                    .hint("list that name under `schema_options`")
                    .into()
            });
        }
        let (name, required_by_default) = (dispatch.name.as_deref(), dispatch.required_by_default);
        let options = schema::Options { name, required_by_default, for_tool: false };
        Schema::build(&written, &options).map(Arc::new).map_err(|problems| {
            let problems: Vec<_> = problems.into_iter().map(|problem| problem.message).collect();
            Failure::new("`dispatch_task` made an invalid schema")
                .detail(problems.join("; "))
                .into()
        })
    }

    async fn dispatch(
        &self,
        function: &Function,
        convention: Convention,
        arguments: &[String],
        trail: &mut Trail,
    ) -> Result<Value, Exit> {
        let value = match self.job.dispatched.get(trail.notes.dispatched.len()) {
            Some(earlier) => earlier.clone(),
            None => {
                let context = pyjson::spaced(&self.job.view.context);
                let args: Vec<_> = [&context].into_iter().chain(arguments).collect();
                let limit = self.action.function_limit();
                self.performer.python.call(function, convention, args, limit).await?
            }
        };
        if value.is_null() {
            let failure = Failure::new(format!("`{}` returned None", function.name));
            return Err(failure.hint("a `dispatch_task` function must return a value").into());
        }
        trail.notes.dispatched.push(value.clone());
        Ok(value)
    }
}
