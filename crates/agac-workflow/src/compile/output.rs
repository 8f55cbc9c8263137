//! What each action yields.

use std::collections::HashMap;
use std::sync::Arc;

use serde_json::{Value, json};

use super::graph::DependencyGraph;
use super::origins::OutputOrigin;
use crate::config::{ActionConfig, RawSchema, ReplyConfig, WorkConfig, WorkflowConfig};
use crate::plan::{ExpectedReply, ReplySpec, Review, SchemaDispatch};
use agac_base::diagnostic::{Code, Findings};
use agac_lang::checks::VERDICT_KEY;
use agac_lang::schema::{self, Schema, SchemaField};

pub(super) struct DeclaredOutput {
    /// For a model action or a tool, unless there is an error.
    pub(super) reply: Option<ReplySpec>,
    /// The fields that it declares.
    pub(super) fields: Vec<SchemaField>,
    /// Whether it may hold other fields too.
    pub(super) allows_extra_fields: bool,
    /// The actions whose output it may be, once they have been traced.
    pub(super) origins: Vec<OutputOrigin>,
}

impl DeclaredOutput {
    pub(super) fn field(&self, name: &str) -> Option<&SchemaField> {
        self.fields.iter().find(|field| field.name == name)
    }

    pub(super) fn declares(&self, name: &str) -> bool {
        self.field(name).is_some()
    }

    fn unknown() -> Self {
        Self { reply: None, fields: Vec::new(), allows_extra_fields: true, origins: Vec::new() }
    }

    fn text_field(name: &str) -> Self {
        let field =
            SchemaField { name: name.into(), required: true, schema: json!({"type": "string"}) };
        Self { fields: vec![field], allows_extra_fields: false, ..Self::unknown() }
    }

    fn for_review(review: &Review) -> Self {
        let field =
            |name: &str, required, schema| SchemaField { name: name.into(), required, schema };
        let one_of = |values| json!({"type": "string", "enum": values});
        let mut fields = vec![
            field("hitl_status", true, one_of(json!(["approved", "rejected"]))),
            field("user_comment", true, json!({"type": "string"})),
            field("timestamp", false, json!({"type": "string"})),
        ];
        if !review.rejection_reasons.is_empty() {
            fields.push(field("rejection_reason", false, one_of(json!(review.rejection_reasons))));
        }
        Self { fields, allows_extra_fields: false, ..Self::unknown() }
    }

    fn from_schema(schema: Arc<Schema>) -> Self {
        let (fields, open) = (schema.fields().to_vec(), schema.allows_extra_fields());
        let reply = Some(ReplySpec::Fixed(ExpectedReply::Json { schema: Some(schema) }));
        Self { reply, fields, allows_extra_fields: open, origins: Vec::new() }
    }

    /// What is one of `outputs`. A field is required only if all of them require it.
    fn any_of(outputs: &[&Self]) -> Self {
        let mut any = Self { allows_extra_fields: outputs.is_empty(), ..Self::unknown() };
        for output in outputs {
            any.allows_extra_fields |= output.allows_extra_fields;
            for field in output.fields.iter() {
                let alike = || outputs.iter().map(|other| other.field(&field.name));
                let required = alike().all(|other| other.is_some_and(|other| other.required));
                let same = alike().flatten().all(|other| other.schema == field.schema);
                let schema = if same { field.schema.clone() } else { Value::Bool(true) };
                if !any.declares(&field.name) {
                    any.fields.push(SchemaField { name: field.name.clone(), required, schema });
                }
            }
        }
        any
    }
}

/// One for each action.
pub(super) fn declared_outputs(
    workflow: &WorkflowConfig,
    graph: &DependencyGraph,
    findings: &mut Findings,
) -> Vec<DeclaredOutput> {
    let required_by_default = workflow.required_by_default;
    let mut schemas = SchemaCache { compiled: HashMap::new(), required_by_default, findings };
    let mut outputs: Vec<_> = (workflow.actions.iter())
        .map(|action| schemas.declared_output(action).unwrap_or_else(DeclaredOutput::unknown))
        .collect();
    for (action, output) in workflow.actions.iter().zip(&mut outputs) {
        let Some(expect) = &action.checks.expect else { continue };
        if output.declares(VERDICT_KEY) {
            let message =
                format!("the verdict would replace the field `expect` of `{}`", action.base_name());
            findings.push(
                Code::Incompatible
                    .error_at(&expect.span, message)
                    .with_hint_text("rename that field"),
            );
        }
        let schema = json!({"type": "object"});
        output.fields.push(SchemaField { name: VERDICT_KEY.into(), required: true, schema });
    }
    let levels = graph.levels().unwrap_or_default();
    let mut order: Vec<_> = (0..levels.len()).collect();
    order.sort_by_key(|&index| levels[index]);
    for index in order {
        if matches!(graph.action(index).work, WorkConfig::Pick) {
            let branches: Vec<_> = graph.needs(index).map(|need| &outputs[need]).collect();
            outputs[index] = DeclaredOutput::any_of(&branches);
        }
        outputs[index].allows_extra_fields |= !graph.action(index).is_well_formed;
    }
    outputs
}

/// A schema file that several actions share is compiled once.
struct SchemaCache<'a> {
    compiled: HashMap<(*const RawSchema, bool), Option<Arc<Schema>>>,
    required_by_default: bool,
    findings: &'a mut Findings,
}

impl SchemaCache<'_> {
    fn declared_output(&mut self, action: &ActionConfig) -> Option<DeclaredOutput> {
        let llm = match &action.work {
            WorkConfig::Llm(llm) => llm,
            WorkConfig::Tool(tool) => {
                return self
                    .get_or_build(tool.schema.as_ref()?, true)
                    .map(DeclaredOutput::from_schema);
            }
            WorkConfig::Mcp(mcp) => {
                return self
                    .get_or_build(mcp.schema.as_ref()?, false)
                    .map(DeclaredOutput::from_schema);
            }
            WorkConfig::Review(review) => return Some(DeclaredOutput::for_review(review)),
            WorkConfig::Route(_) => return Some(DeclaredOutput::text_field("case")),
            WorkConfig::BuilderNode(_)
            | WorkConfig::Pick
            | WorkConfig::Upstream { .. }
            | WorkConfig::Unknown => return None,
        };
        let (reply, output) = match &llm.reply {
            ReplyConfig::Json { schema: Some(text) } => {
                return self.get_or_build(text, false).map(DeclaredOutput::from_schema);
            }
            ReplyConfig::Json { schema: None } => {
                (ReplySpec::Fixed(ExpectedReply::Json { schema: None }), DeclaredOutput::unknown())
            }
            ReplyConfig::Text { field } => (
                ReplySpec::Fixed(ExpectedReply::Text { field: field.clone() }),
                DeclaredOutput::text_field(field),
            ),
            ReplyConfig::Dispatched(dispatch) => {
                let options = dispatch.options.iter();
                let options = options
                    .filter_map(|text| text.name.clone().zip(self.get_or_build(text, false)));
                let dispatch = SchemaDispatch {
                    candidate_schemas: options.collect(),
                    name: dispatch.schema.name.clone(),
                    raw_schema: dispatch.schema.value.clone(),
                    required_by_default: self.required_by_default,
                    calls: dispatch.calls.clone(),
                };
                let outputs: Vec<_> = dispatch
                    .candidate_schemas
                    .values()
                    .cloned()
                    .map(DeclaredOutput::from_schema)
                    .collect();
                let output = DeclaredOutput::any_of(&outputs.iter().collect::<Vec<_>>());
                (ReplySpec::Dispatched(dispatch.into()), output)
            }
        };
        Some(DeclaredOutput { reply: Some(reply), ..output })
    }

    fn get_or_build(&mut self, text: &Arc<RawSchema>, for_tool: bool) -> Option<Arc<Schema>> {
        let (name, required_by_default) = (text.name.as_deref(), self.required_by_default);
        let report = |problems: Vec<schema::SchemaDefinitionError>| {
            self.findings.extend(problems.into_iter().map(|problem| {
                let at = text.node.locate(&problem.path);
                Code::InvalidSchema.error_at(at, problem.message).with_hint(problem.hint)
            }));
        };
        let build = || {
            let options = schema::SchemaOptions { name, required_by_default, for_tool };
            Schema::build(&text.value, &options).map(Arc::new).map_err(report).ok()
        };
        self.compiled.entry((Arc::as_ptr(text), for_tool)).or_insert_with(build).clone()
    }
}
