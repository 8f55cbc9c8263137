//! Works out which fields each action yields, from its schema or its kind, so that later actions'
//! reads can be checked against them. This is also where schemas are compiled.

use std::collections::HashMap;
use std::sync::Arc;

use agac_base::diagnostic::{Code, Findings};
use agac_lang::checks::VERDICT_KEY;
use agac_lang::schema::{self, Schema, SchemaField};
use indexmap::IndexMap;
use serde_json::{Value, json};

use super::graph::DependencyGraph;
use crate::config::{
    ActionConfig, OperatorConfig, RawSchema, ReplyConfig, WorkConfig, WorkflowConfig,
};
use crate::plan::{ExpectedReply, FieldRef, PLAIN_ITEM_FIELD, ReplySpec, Review, SchemaDispatch};

/// What is known of an action's output before the run.
pub(super) struct DeclaredOutput {
    /// The reply that a model action or a tool must give, unless its definition has an error.
    pub(super) reply: Option<ReplySpec>,
    /// The fields that the action declares.
    pub(super) fields: Vec<SchemaField>,
    /// Whether the output may contain other fields too.
    pub(super) allows_extra_fields: bool,
    /// The actions that may have produced this output, such as each input of a join. The `origins`
    /// pass fills the list in.
    pub(super) origins: Vec<OutputOrigin>,
}

/// An action that produces an output, which may appear under another action's name, or under its
/// own.
#[derive(Clone, PartialEq)]
pub(super) struct OutputOrigin {
    pub(super) name: String,
    /// The action's other names, in order: with its branch prefix but no version suffix, with the
    /// suffix but no prefix, and with neither.
    pub(super) other_names: [String; 3],
    /// The ids of the action's rules whose judges (models that test a rule) may see more fields
    /// than the action does.
    pub(super) rules_with_context: Vec<String>,
    /// If the action is an `unnest`, its list, under every name that the list has.
    pub(super) unnested_lists: Vec<FieldRef>,
}

impl OutputOrigin {
    pub(super) fn has_name(&self, name: &str) -> bool {
        self.name == name || self.other_names.iter().any(|other| other == name)
    }
}

impl DeclaredOutput {
    pub(super) fn field(&self, name: &str) -> Option<&SchemaField> {
        self.fields.iter().find(|field| field.name == name)
    }

    pub(super) fn declares(&self, name: &str) -> bool {
        self.field(name).is_some()
    }

    /// Returns the schema of the value at a path of keys, if the output declares one.
    pub(super) fn schema_at(&self, path: &[impl AsRef<str>]) -> Option<&Value> {
        let (field, inner) = path.split_first()?;
        let schema = &self.field(field.as_ref())?.schema;
        inner.iter().try_fold(schema, |schema, key| schema.get("properties")?.get(key.as_ref()))
    }

    /// Describes an output with exactly these required fields.
    fn with_fields<const N: usize>(fields: [(&str, Value); N]) -> Self {
        let to_field =
            |(name, schema): (&str, _)| SchemaField { name: name.into(), required: true, schema };
        Self { fields: fields.map(to_field).into(), allows_extra_fields: false, ..Self::unknown() }
    }

    /// Describes the output of an `unnest` whose list has items of this schema.
    fn for_list_item(item: &Value) -> Self {
        let Some(properties) = item["properties"].as_object() else {
            let is_plain_value = item["type"].as_str().is_some_and(|name| name != "object");
            return if is_plain_value {
                Self::with_fields([(PLAIN_ITEM_FIELD, item.clone())])
            } else {
                Self::unknown()
            };
        };
        let required = item["required"].as_array().map_or(&[][..], Vec::as_slice);
        let fields = properties.iter().map(|(name, schema)| SchemaField {
            name: name.clone(),
            required: required.iter().any(|listed| listed == name),
            schema: schema.clone(),
        });
        Self {
            fields: fields.collect(),
            allows_extra_fields: item["additionalProperties"] == true,
            ..Self::unknown()
        }
    }

    /// Returns an output of which nothing is known, so that any field may be read from it.
    fn unknown() -> Self {
        Self { reply: None, fields: Vec::new(), allows_extra_fields: true, origins: Vec::new() }
    }

    fn text_field(name: &str) -> Self {
        Self::with_fields([(name, json!({"type": "string"}))])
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
        let fields = schema.fields().to_vec();
        let allows_extra_fields = schema.allows_extra_fields();
        let reply = Some(ReplySpec::Fixed(ExpectedReply::Json { schema: Some(schema) }));
        Self { reply, fields, allows_extra_fields, origins: Vec::new() }
    }

    /// Describes an output that is one of `outputs`. A field is required only if all of them
    /// require it.
    fn any_of(outputs: &[&Self]) -> Self {
        let mut merged = Self { allows_extra_fields: outputs.is_empty(), ..Self::unknown() };
        for output in outputs {
            merged.allows_extra_fields |= output.allows_extra_fields;
            for field in output.fields.iter() {
                let counterparts = || outputs.iter().map(|other| other.field(&field.name));
                let required =
                    counterparts().all(|other| other.is_some_and(|other| other.required));
                let has_same_schema =
                    counterparts().flatten().all(|other| other.schema == field.schema);
                // The schema `true` accepts any value.
                let schema = if has_same_schema { field.schema.clone() } else { Value::Bool(true) };
                if !merged.declares(&field.name) {
                    merged.fields.push(SchemaField { name: field.name.clone(), required, schema });
                }
            }
        }
        merged
    }
}

/// Returns the output of each action, in the workflow's order.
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
        // An action with `expect` rules also outputs their verdict.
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
    for index in graph.indexes_by_level() {
        if matches!(graph.action(index).work, WorkConfig::Join) {
            let branches: Vec<_> = graph.needs(index).map(|need| &outputs[need]).collect();
            outputs[index] = DeclaredOutput::any_of(&branches);
        }
        if let WorkConfig::Operator(OperatorConfig::Unnest { list }) = &graph.action(index).work {
            let path: Vec<_> = list.value.trim().split('.').collect();
            let producer = graph.indexes_named(path[0]).first();
            if let Some(schema) = producer.and_then(|&other| outputs[other].schema_at(&path[1..])) {
                outputs[index] = DeclaredOutput::for_list_item(&schema["items"]);
            }
        }
        // A malformed action may have lost fields, so reads of it are not reported.
        outputs[index].allows_extra_fields |= !graph.action(index).is_well_formed;
    }
    outputs
}

/// What a schema describes, which decides how it is compiled.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum SchemaUse {
    PythonTool,
    ModelOrMcp,
}

/// Compiles a schema file once, however many actions share it.
struct SchemaCache<'a> {
    /// The compiled schemas, keyed by the address of the shared raw schema and by its use. A schema
    /// with an error is `None`, so that the error is reported only once.
    compiled: HashMap<(*const RawSchema, SchemaUse), Option<Arc<Schema>>>,
    required_by_default: bool,
    findings: &'a mut Findings,
}

impl SchemaCache<'_> {
    fn declared_output(&mut self, action: &ActionConfig) -> Option<DeclaredOutput> {
        let llm = match &action.work {
            WorkConfig::Llm(llm) => llm,
            WorkConfig::Tool(tool) => {
                return self
                    .get_or_build(tool.schema.as_ref()?, SchemaUse::PythonTool)
                    .map(DeclaredOutput::from_schema);
            }
            WorkConfig::Mcp(mcp) => {
                return self
                    .get_or_build(mcp.schema.as_ref()?, SchemaUse::ModelOrMcp)
                    .map(DeclaredOutput::from_schema);
            }
            WorkConfig::Review(review) => return Some(DeclaredOutput::for_review(review)),
            WorkConfig::Route(_) => return Some(DeclaredOutput::text_field("case")),
            WorkConfig::Operator(OperatorConfig::Dedupe { .. }) => {
                return Some(DeclaredOutput::with_fields([
                    ("count", json!({"type": "integer"})),
                    ("duplicates", json!({"type": "array", "items": {"type": "string"}})),
                ]));
            }
            WorkConfig::Operator(OperatorConfig::Take { .. }) => {
                return Some(DeclaredOutput::with_fields([("rank", json!({"type": "integer"}))]));
            }
            WorkConfig::BuilderNode(_)
            | WorkConfig::Operator(OperatorConfig::Unnest { .. })
            | WorkConfig::Join
            | WorkConfig::Upstream { .. }
            | WorkConfig::Unknown => return None,
        };
        let (reply, output) = match &llm.reply {
            ReplyConfig::Json { schema: Some(raw_schema) } => {
                return self
                    .get_or_build(raw_schema, SchemaUse::ModelOrMcp)
                    .map(DeclaredOutput::from_schema);
            }
            ReplyConfig::Json { schema: None } => {
                (ReplySpec::Fixed(ExpectedReply::Json { schema: None }), DeclaredOutput::unknown())
            }
            ReplyConfig::Text { field } => (
                ReplySpec::Fixed(ExpectedReply::Text { field: field.clone() }),
                DeclaredOutput::text_field(field),
            ),
            ReplyConfig::Dispatched(dispatch) => {
                let mut candidate_schemas = IndexMap::new();
                for raw_schema in &dispatch.options {
                    let schema = self.get_or_build(raw_schema, SchemaUse::ModelOrMcp);
                    if let (Some(name), Some(schema)) = (&raw_schema.name, schema) {
                        candidate_schemas.insert(name.clone(), schema);
                    }
                }
                let dispatch = SchemaDispatch {
                    candidate_schemas,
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

    fn get_or_build(
        &mut self,
        raw_schema: &Arc<RawSchema>,
        usage: SchemaUse,
    ) -> Option<Arc<Schema>> {
        let key = (Arc::as_ptr(raw_schema), usage);
        if let Some(schema) = self.compiled.get(&key) {
            return schema.clone();
        }
        let options = schema::SchemaOptions {
            name: raw_schema.name.as_deref(),
            required_by_default: self.required_by_default,
            for_tool: usage == SchemaUse::PythonTool,
        };
        let schema = match Schema::build(&raw_schema.value, &options) {
            Ok(schema) => Some(Arc::new(schema)),
            Err(errors) => {
                for error in errors {
                    let finding = Code::InvalidSchema
                        .error_at(raw_schema.node.locate(&error.path), error.message);
                    self.findings.push(finding.with_hint(error.hint));
                }
                None
            }
        };
        self.compiled.insert(key, schema.clone());
        schema
    }
}
