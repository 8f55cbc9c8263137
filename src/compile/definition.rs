//! The digest of all that shapes an action's results.
//!
//! Each type is taken apart without `..`, so a new field forces a decision.

use serde_json::{Value, json};

use crate::digest::{Digest, Hasher};
use crate::plan::{
    Action, Argument, Callback, Condition, Function, Guard, Llm, Mcp, OnEmpty, Patcher, Reference,
    Reply, Route, SchemaCall, SchemaDispatch, Scope, Tool, Wanted, Work, seed_texts,
};
use crate::schema::Schema;

/// `needs` are the names of the action's dependencies.
pub(super) fn digest(action: &Action, needs: &[&str]) -> Digest {
    let Action {
        id: _,
        name: _,
        intent: _,
        level: _,
        needs: _,
        feed: _,
        gathers: _,
        choosers: _,
        choice: _,
        once,
        guard,
        until: _,
        required_verdicts: _,
        scope,
        work,
        yields: _,
        checks,
        on_empty,
        record_limit: _,
        file_limit: _,
        max_failed,
        record_concurrency: _,
        queue: _,
        is_spread: _,
        timeout: _,
        output_format: _,
        definition: _,
        script: _,
    } = action;
    let on_empty = match on_empty {
        OnEmpty::Warn => "warn",
        OnEmpty::Error => "error",
        OnEmpty::Skip => "skip",
    };
    // The chosen seed data and the state count among what each record observes.
    let Scope {
        observe,
        // Finished records are not redone for how their fields reached the model.
        sends_context: _,
        judge_only,
        prompt_and_judge: _,
        probed: _,
        passthrough,
        drop,
        unresolved_drops: _,
        withheld: _,
        attachments,
        seed,
        version,
        chosen_seeds,
        state: _,
        aliases,
    } = scope;
    let chosen: Vec<_> = chosen_seeds.iter().map(|seed| [&seed.name, &seed.field]).collect();
    let lists = [observe, passthrough, drop, attachments]
        .map(|list| list.iter().map(reference).collect::<Value>());
    let parts = (
        needs,
        guard.as_ref().map(self::guard),
        lists,
        seed_texts(seed),
        chosen,
        version,
        aliases,
        on_empty,
        once,
        self::work(work),
        super::checks::definition(checks),
    );
    let mut hasher = Hasher::new();
    hasher.part(serde_json::to_vec(&parts).expect("the parts fit JSON"));
    if action.llm().is_some() && !judge_only.is_empty() {
        hasher.part(judge_only.iter().map(reference).collect::<Value>().to_string());
    }
    if let Some(max_failed) = max_failed {
        hasher.part(format!("max_failed {max_failed}"));
    }
    hasher.finish()
}

fn reference(Reference { namespace, path, default }: &Reference) -> Value {
    json!([namespace, path, default.as_slice()])
}

fn function(Function { file: _, name: _, digest }: &Function) -> String {
    digest.to_string()
}

fn guard(guard: &Guard) -> Value {
    let Guard { condition, inverted, text, on_false } = guard;
    let condition = match condition {
        // The same bare field may come to mean another action's.
        Condition::Expr(_) => json!(guard.fields()),
        Condition::Function { function, passthrough_on_error } => {
            // The default hashes as `true`, so that stored tasks keep their definition.
            json!([self::function(function), passthrough_on_error.unwrap_or(true)])
        }
    };
    json!([text, condition, inverted, on_false.name()])
}

fn work(work: &Work) -> Value {
    match work {
        Work::Llm(llm) => self::llm(llm),
        Work::Tool(Tool { function, schema, per_file, workers: _ }) => {
            json!(["tool", self::function(function), schema.whole(), per_file])
        }
        Work::Mcp(mcp) => self::mcp(mcp),
        Work::Patch(Patcher::Python { function, schema }) => {
            json!(["patch", self::function(function), schema.as_ref().map(|it| it.whole())])
        }
        Work::Patch(Patcher::Node(Callback { file: _, name, digest })) => {
            json!(["node", name, digest.to_string()])
        }
        Work::Route(Route { on, cases, filters }) => json!(["route", on, cases, filters]),
        Work::Review(_) => json!("review"),
        Work::Pick => json!("pick"),
        Work::Upstream => json!("upstream"),
    }
}

fn mcp(Mcp { tool, arguments, schema }: &Mcp) -> Value {
    let arguments = arguments.iter().map(|(name, argument)| match argument {
        Argument::Field(field) => json!([name, "field", reference(field)]),
        Argument::Constant(value) => json!([name, "constant", value]),
    });
    json!([
        "mcp",
        tool.server.definition(),
        tool.name,
        arguments.collect::<Value>(),
        schema.whole()
    ])
}

fn llm(Llm { model, prompt, dispatched, reply, prompt_debug: _, agent }: &Llm) -> Value {
    let reply = match reply {
        Wanted::Fixed(Reply::Text { field }) => json!(field),
        Wanted::Fixed(Reply::Json { schema }) => json!(schema.as_deref().map(self::schema)),
        Wanted::Dispatched(dispatch) => self::dispatch(dispatch),
    };
    let dispatched: Vec<_> = dispatched.iter().map(function).collect();
    let parts = json!([model.definition(), prompt.source(), dispatched, reply]);
    let Some(agent) = agent else { return parts };
    json!([parts, agent.definition(), agent.max_iterations, agent.max_cost.map(|most| most.0)])
}

fn schema(schema: &Schema) -> Value {
    json!([schema.name(), schema.whole(), schema.sent()])
}

fn dispatch(dispatch: &SchemaDispatch) -> Value {
    let SchemaDispatch { name, written, required_by_default, calls, options } = dispatch;
    let calls: Vec<_> =
        calls.iter().map(|SchemaCall { function, .. }| self::function(function)).collect();
    let options: Vec<_> = options.values().map(|option| schema(option)).collect();
    json!([name, written, required_by_default, calls, options])
}
