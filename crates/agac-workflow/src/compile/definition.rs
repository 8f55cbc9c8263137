//! The digest of all that shapes an action's results.
//!
//! Each type is taken apart without `..`, so a new field forces a decision.

use serde_json::{Value, json};

use crate::plan::{
    Action, ActionWork, BuilderCallback, ContextScope, ExpectedReply, FieldRef, Granularity, Guard,
    GuardCondition, LlmAction, McpAction, McpArgument, OnEmpty, PythonFunction, ReplySpec,
    RouteAction, SchemaCall, SchemaDispatch, StatePatcher, ToolAction, seeds_as_json,
};
use agac_base::digest::{Digest, DigestBuilder};
use agac_lang::schema::Schema;

/// `needs` are the names of the action's dependencies.
pub(super) fn definition_digest(action: &Action, needs: &[&str]) -> Digest {
    let Action {
        id: _,
        name: _,
        intent: _,
        level: _,
        needs: _,
        input_source: _,
        merges_branches: _,
        cond_edge_sources: _,
        cond_edge: _,
        granularity,
        guard,
        until: _,
        required_verdicts: _,
        scope,
        work,
        output_fields: _,
        checks,
        on_empty,
        record_limit: _,
        file_limit: _,
        max_failed,
        record_concurrency: _,
        queue: _,
        is_remote: _,
        timeout: _,
        output_format: _,
        definition: _,
        mock_script: _,
    } = action;
    let once = *granularity == Granularity::Run;
    let on_empty = match on_empty {
        OnEmpty::Warn => "warn",
        OnEmpty::Error => "error",
        OnEmpty::Skip => "skip",
    };
    // The chosen seed data and the state count among what each record observes.
    let ContextScope {
        observe,
        // Finished records are not redone for how their fields reached the model.
        sends_context: _,
        judge_only,
        prompt_and_judge: _,
        optional_fields: _,
        passthrough,
        drop,
        unresolved_drops: _,
        withheld: _,
        attachments,
        seed,
        version,
        per_record_seeds: chosen_seeds,
        state_keys: _,
        aliases,
    } = scope;
    let chosen: Vec<_> = chosen_seeds.iter().map(|seed| [&seed.name, &seed.field]).collect();
    let lists = [observe, passthrough, drop, attachments]
        .map(|list| list.iter().map(reference_definition).collect::<Value>());
    let parts = (
        needs,
        guard.as_ref().map(self::guard_definition),
        lists,
        seeds_as_json(seed),
        chosen,
        version,
        aliases,
        on_empty,
        once,
        self::work_definition(work, *granularity),
        super::checks::checks_definition(checks),
    );
    let mut hasher = DigestBuilder::new();
    hasher.add_part(serde_json::to_vec(&parts).expect("the parts fit JSON"));
    if action.llm().is_some() && !judge_only.is_empty() {
        hasher.add_part(judge_only.iter().map(reference_definition).collect::<Value>().to_string());
    }
    if let Some(max_failed) = max_failed {
        hasher.add_part(format!("max_failed {max_failed}"));
    }
    hasher.finish()
}

fn reference_definition(FieldRef { namespace, path, default }: &FieldRef) -> Value {
    json!([namespace, path, default.as_slice()])
}

fn function_digest(PythonFunction { file: _, name: _, digest }: &PythonFunction) -> String {
    digest.to_string()
}

fn guard_definition(guard: &Guard) -> Value {
    let Guard { condition, is_inverted: inverted, text, on_false } = guard;
    let condition = match condition {
        // The same bare field may come to mean another action's.
        GuardCondition::Expr(_) => json!(guard.field_paths()),
        GuardCondition::Function { function, passthrough_on_error } => {
            // The default hashes as `true`, so that stored tasks keep their definition.
            json!([self::function_digest(function), passthrough_on_error.unwrap_or(true)])
        }
    };
    json!([text, condition, inverted, on_false.name()])
}

fn work_definition(work: &ActionWork, granularity: Granularity) -> Value {
    match work {
        ActionWork::Llm(llm) => self::llm_definition(llm),
        ActionWork::Tool(ToolAction { function, schema, workers: _ }) => {
            let per_file = granularity == Granularity::File;
            json!(["tool", self::function_digest(function), schema.json_schema(), per_file])
        }
        ActionWork::Mcp(mcp) => self::mcp_definition(mcp),
        ActionWork::StatePatch(StatePatcher::Python { function, schema }) => {
            json!([
                "patch",
                self::function_digest(function),
                schema.as_ref().map(|it| it.json_schema())
            ])
        }
        ActionWork::StatePatch(StatePatcher::Node(BuilderCallback { file: _, name, digest })) => {
            json!(["node", name, digest.to_string()])
        }
        ActionWork::Route(RouteAction { field_path: on, cases, filters_unmatched: filters }) => {
            json!(["route", on, cases, filters])
        }
        ActionWork::Review(_) => json!("review"),
        ActionWork::Join => json!("pick"),
        ActionWork::Upstream => json!("upstream"),
    }
}

fn mcp_definition(McpAction { tool, arguments, schema }: &McpAction) -> Value {
    let arguments = arguments.iter().map(|(name, argument)| match argument {
        McpArgument::Field(field) => json!([name, "field", reference_definition(field)]),
        McpArgument::Constant(value) => json!([name, "constant", value]),
    });
    json!([
        "mcp",
        tool.server.definition(),
        tool.name,
        arguments.collect::<Value>(),
        schema.json_schema()
    ])
}

fn llm_definition(
    LlmAction { model, prompt, dispatched_functions: dispatched, reply, prompt_debug: _, agent }: &LlmAction,
) -> Value {
    let reply = match reply {
        ReplySpec::Fixed(ExpectedReply::Text { field }) => json!(field),
        ReplySpec::Fixed(ExpectedReply::Json { schema }) => {
            json!(schema.as_deref().map(self::schema_definition))
        }
        ReplySpec::Dispatched(dispatch) => self::dispatch_definition(dispatch),
    };
    let dispatched: Vec<_> = dispatched.iter().map(function_digest).collect();
    let parts = json!([model.definition(), prompt.source(), dispatched, reply]);
    let Some(agent) = agent else { return parts };
    json!([parts, agent.definition(), agent.max_iterations, agent.max_cost.map(|most| most.0)])
}

fn schema_definition(schema: &Schema) -> Value {
    json!([schema.name(), schema.json_schema(), schema.vendor_schema()])
}

fn dispatch_definition(dispatch: &SchemaDispatch) -> Value {
    let SchemaDispatch {
        name,
        raw_schema: written,
        required_by_default,
        calls,
        candidate_schemas: options,
    } = dispatch;
    let calls: Vec<_> =
        calls.iter().map(|SchemaCall { function, .. }| self::function_digest(function)).collect();
    let options: Vec<_> = options.values().map(|option| schema_definition(option)).collect();
    json!([name, written, required_by_default, calls, options])
}
