//! What each action yields.

use std::collections::HashMap;
use std::sync::Arc;

use serde_json::{Value, json};

use super::graph::Graph;
use super::origins::Origin;
use crate::checks::VERDICT_KEY;
use crate::config::{ActionConfig, ReplyConfig, SchemaText, WorkConfig, Workflow};
use crate::diagnostic::{Code, Findings};
use crate::plan::{Reply, Review, SchemaDispatch, Wanted};
use crate::schema::{self, Field, Schema};

pub(super) struct Output {
    /// For a model action or a tool, unless there is an error.
    pub(super) reply: Option<Wanted>,
    /// The fields that it declares.
    pub(super) fields: Vec<Field>,
    /// Whether it may hold other fields too.
    pub(super) open: bool,
    /// The actions whose output it may be, once they have been traced.
    pub(super) origins: Vec<Origin>,
}

impl Output {
    pub(super) fn field(&self, name: &str) -> Option<&Field> {
        self.fields.iter().find(|field| field.name == name)
    }

    pub(super) fn declares(&self, name: &str) -> bool {
        self.field(name).is_some()
    }

    fn unknown() -> Self {
        Self { reply: None, fields: Vec::new(), open: true, origins: Vec::new() }
    }

    fn text(name: &str) -> Self {
        let field = Field { name: name.into(), required: true, schema: json!({"type": "string"}) };
        Self { fields: vec![field], open: false, ..Self::unknown() }
    }

    fn review(review: &Review) -> Self {
        let field = |name: &str, required, schema| Field { name: name.into(), required, schema };
        let one_of = |values| json!({"type": "string", "enum": values});
        let mut fields = vec![
            field("hitl_status", true, one_of(json!(["approved", "rejected"]))),
            field("user_comment", true, json!({"type": "string"})),
            field("timestamp", false, json!({"type": "string"})),
        ];
        if !review.rejection_reasons.is_empty() {
            fields.push(field("rejection_reason", false, one_of(json!(review.rejection_reasons))));
        }
        Self { fields, open: false, ..Self::unknown() }
    }

    fn json(schema: Arc<Schema>) -> Self {
        let (fields, open) = (schema.fields().to_vec(), schema.is_open());
        let reply = Some(Wanted::Fixed(Reply::Json { schema: Some(schema) }));
        Self { reply, fields, open, origins: Vec::new() }
    }

    /// What is one of `outputs`. A field is required only if all of them require it.
    fn any_of(outputs: &[&Self]) -> Self {
        let mut any = Self { open: outputs.is_empty(), ..Self::unknown() };
        for output in outputs {
            any.open |= output.open;
            for field in output.fields.iter() {
                let alike = || outputs.iter().map(|other| other.field(&field.name));
                let required = alike().all(|other| other.is_some_and(|other| other.required));
                let same = alike().flatten().all(|other| other.schema == field.schema);
                let schema = if same { field.schema.clone() } else { Value::Bool(true) };
                if !any.declares(&field.name) {
                    any.fields.push(Field { name: field.name.clone(), required, schema });
                }
            }
        }
        any
    }
}

/// One for each action.
pub(super) fn all(workflow: &Workflow, graph: &Graph, findings: &mut Findings) -> Vec<Output> {
    let required_by_default = workflow.required_by_default;
    let mut schemas = Schemas { built: HashMap::new(), required_by_default, findings };
    let mut outputs: Vec<_> = (workflow.actions.iter())
        .map(|action| schemas.output(action).unwrap_or_else(Output::unknown))
        .collect();
    for (action, output) in workflow.actions.iter().zip(&mut outputs) {
        let Some(expect) = &action.checks.expect else { continue };
        if output.declares(VERDICT_KEY) {
            let message =
                format!("the verdict would replace the field `expect` of `{}`", action.label());
            findings.push(Code::Incompatible.at(&expect.place, message).fix("rename that field"));
        }
        let schema = json!({"type": "object"});
        output.fields.push(Field { name: VERDICT_KEY.into(), required: true, schema });
    }
    let levels = graph.levels().unwrap_or_default();
    let mut order: Vec<_> = (0..levels.len()).collect();
    order.sort_by_key(|&index| levels[index]);
    for index in order {
        if matches!(graph.action(index).work, WorkConfig::Pick) {
            let branches: Vec<_> = graph.needs(index).map(|need| &outputs[need]).collect();
            outputs[index] = Output::any_of(&branches);
        }
        outputs[index].open |= !graph.action(index).sound;
    }
    outputs
}

/// A schema file that several actions share is compiled once.
struct Schemas<'a> {
    built: HashMap<(*const SchemaText, bool), Option<Arc<Schema>>>,
    required_by_default: bool,
    findings: &'a mut Findings,
}

impl Schemas<'_> {
    fn output(&mut self, action: &ActionConfig) -> Option<Output> {
        let llm = match &action.work {
            WorkConfig::Llm(llm) => llm,
            WorkConfig::Tool(tool) => {
                return self.build(tool.schema.as_ref()?, true).map(Output::json);
            }
            WorkConfig::Mcp(mcp) => {
                return self.build(mcp.schema.as_ref()?, false).map(Output::json);
            }
            WorkConfig::Review(review) => return Some(Output::review(review)),
            WorkConfig::Route(_) => return Some(Output::text("case")),
            WorkConfig::Node(_)
            | WorkConfig::Pick
            | WorkConfig::Upstream { .. }
            | WorkConfig::Unknown => return None,
        };
        let (reply, output) = match &llm.reply {
            ReplyConfig::Json { schema: Some(text) } => {
                return self.build(text, false).map(Output::json);
            }
            ReplyConfig::Json { schema: None } => {
                (Wanted::Fixed(Reply::Json { schema: None }), Output::unknown())
            }
            ReplyConfig::Text { field } => {
                (Wanted::Fixed(Reply::Text { field: field.clone() }), Output::text(field))
            }
            ReplyConfig::Dispatched(dispatch) => {
                let options = dispatch.options.iter();
                let options =
                    options.filter_map(|text| text.name.clone().zip(self.build(text, false)));
                let dispatch = SchemaDispatch {
                    options: options.collect(),
                    name: dispatch.written.name.clone(),
                    written: dispatch.written.value.clone(),
                    required_by_default: self.required_by_default,
                    calls: dispatch.calls.clone(),
                };
                let outputs: Vec<_> =
                    dispatch.options.values().cloned().map(Output::json).collect();
                let output = Output::any_of(&outputs.iter().collect::<Vec<_>>());
                (Wanted::Dispatched(dispatch.into()), output)
            }
        };
        Some(Output { reply: Some(reply), ..output })
    }

    fn build(&mut self, text: &Arc<SchemaText>, for_tool: bool) -> Option<Arc<Schema>> {
        let (name, required_by_default) = (text.name.as_deref(), self.required_by_default);
        let report = |problems: Vec<schema::Problem>| {
            self.findings.extend(problems.into_iter().map(|problem| {
                let at = text.node.locate(&problem.path);
                Code::InvalidSchema.at(at, problem.message).hint(problem.hint)
            }));
        };
        let build = || {
            let options = schema::Options { name, required_by_default, for_tool };
            Schema::build(&text.value, &options).map(Arc::new).map_err(report).ok()
        };
        self.built.entry((Arc::as_ptr(text), for_tool)).or_insert_with(build).clone()
    }
}
