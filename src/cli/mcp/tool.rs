//! Describes one MCP tool: its parameters, their JSON Schema, and how a call is served.

use agac_base::error::UserError;
use agac_base::text::truncate_chars;
use agac_engine::api::CommandLine;
use agac_engine::stepping::SteppedRuns;
use rmcp::model::{JsonObject, ToolAnnotations};
use serde_json::{Value, json};

use super::arguments::ToolArguments;
use super::queries::Query;

/// The most schema errors that are reported for one call, and the most characters of each.
const MAX_ERRORS: usize = 10;
const MAX_ERROR_CHARS: usize = 200;

pub(super) struct ServedTool {
    pub(super) name: &'static str,
    pub(super) description: &'static str,
    pub(super) handler: ToolHandler,
    pub(super) effect: ToolEffect,
    pub(super) parameters: &'static [ToolParameter],
}

#[derive(Clone, Copy)]
pub(super) enum ToolHandler {
    /// The answer is text that is built into the program, and is never truncated.
    BuiltIn(fn(&ToolArguments) -> Result<String, UserError>),
    /// The answer comes from the engine's API, in this process.
    Query(Query),
    /// The work may take long, so it is done by an `agac` command that starts with these words.
    Process(&'static [&'static str]),
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum ToolEffect {
    ReadOnly,
    /// The tool runs workflows only in the sandbox, where the models' answers are fake.
    SandboxRun,
    /// The tool runs in the sandbox or, where that is allowed, for real.
    Run,
    /// The tool acts on a stepped run (from `agac start`), which never uses the sandbox.
    SteppedRun,
}

#[derive(Clone, Copy)]
pub(super) struct ToolParameter {
    pub(super) name: &'static str,
    /// The flag that gives it to a process, or `None` for a positional argument.
    pub(super) flag: Option<&'static str>,
    pub(super) kind: ParameterKind,
    pub(super) description: &'static str,
    pub(super) is_required: bool,
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum ParameterKind {
    Text,
    TextList,
    Choice(&'static [&'static str]),
    /// A whole number of at least this size.
    Count(u32),
    Dollars,
    Switch,
    /// A switch that is on by default, unless real runs are allowed.
    Sandbox,
    /// An object, which a process gets as `KEY=JSON` for each key.
    State,
}

impl ServedTool {
    pub(super) fn is_offered(&self, allows_real_runs: bool) -> bool {
        allows_real_runs || self.effect != ToolEffect::SteppedRun
    }

    pub(super) fn to_mcp_tool(&self, allows_real_runs: bool) -> rmcp::model::Tool {
        let only_reads = self.effect == ToolEffect::ReadOnly;
        let may_run_for_real =
            allows_real_runs && matches!(self.effect, ToolEffect::Run | ToolEffect::SteppedRun);
        // Even in the sandbox, the project's own functions run, and may reach anything.
        let hints = ToolAnnotations::new()
            .read_only(only_reads)
            .destructive(may_run_for_real)
            .idempotent(only_reads)
            .open_world(!only_reads);
        rmcp::model::Tool::new(self.name, self.description, self.schema(allows_real_runs))
            .annotate(hints)
    }

    fn schema(&self, allows_real_runs: bool) -> JsonObject {
        let mut properties = JsonObject::new();
        let mut required = Vec::new();
        for parameter in self.parameters {
            properties.insert(parameter.name.into(), parameter.schema(allows_real_runs));
            if parameter.is_required {
                required.push(parameter.name);
            }
        }
        JsonObject::from_iter([
            ("type".into(), "object".into()),
            ("properties".into(), properties.into()),
            ("required".into(), required.into()),
            ("additionalProperties".into(), false.into()),
        ])
    }

    /// Checks a call's arguments, and fills in `sandbox`. A null counts as absent, since some
    /// models send null for an argument that they mean to omit.
    pub(super) fn check_arguments(
        &self,
        mut given: JsonObject,
        allows_real_runs: bool,
    ) -> Result<ToolArguments, UserError> {
        given.retain(|_, value| !value.is_null());
        let mut given = Value::Object(given);
        let wants_real_run = self.effect == ToolEffect::Run && given["sandbox"] == false;
        if !self.is_offered(allows_real_runs) || (wants_real_run && !allows_real_runs) {
            let hint = "the user can start it as `agac mcp --allow-real-runs`";
            return Err(UserError::invalid("this server makes only sandbox runs").with_hint(hint));
        }
        self.check_schema(&given, allows_real_runs)?;

        let takes_sandbox =
            self.parameters.iter().any(|parameter| parameter.kind == ParameterKind::Sandbox);
        if takes_sandbox && given["sandbox"].is_null() {
            // The results of a stepped run are never those of the sandbox.
            let reads_stepped_run = self.effect == ToolEffect::ReadOnly
                && given["workflow"].as_str().is_some_and(SteppedRuns::is_run_id);
            given["sandbox"] = (!allows_real_runs && !reads_stepped_run).into();
        }
        Ok(ToolArguments(given))
    }

    fn check_schema(&self, given: &Value, allows_real_runs: bool) -> Result<(), UserError> {
        let schema = Value::Object(self.schema(allows_real_runs));
        let validator = jsonschema::validator_for(&schema)
            .map_err(|error| UserError::invalid(error.to_string()))?;
        let mut lines = Vec::new();
        for error in validator.iter_errors(given).take(MAX_ERRORS) {
            let message = error.to_string();
            let message = truncate_chars(&message, MAX_ERROR_CHARS);
            lines.push(format!("arguments{}: {message}", error.instance_path()));
        }
        if lines.is_empty() {
            return Ok(());
        }
        let names: Vec<_> = self.parameters.iter().map(|parameter| parameter.name).collect();
        let names = if names.is_empty() { "no arguments".into() } else { names.join(", ") };
        Err(UserError::invalid(lines.join("\n"))
            .with_hint(format!("`{}` takes {names}", self.name)))
    }

    /// The command line that starts with `words` and gives a process these arguments.
    pub(super) fn command_line(
        &self,
        words: &[&'static str],
        arguments: &ToolArguments,
    ) -> CommandLine {
        let mut line = CommandLine::new(words);
        for parameter in self.parameters {
            let value = arguments.value(parameter.name);
            if let (Some(flag), Value::Bool(true)) = (parameter.flag, value) {
                line = line.flag(flag);
            }
            for text in argument_texts(value) {
                line = match parameter.flag {
                    Some(flag) => line.option(flag, text),
                    None => line.positional(text),
                };
            }
        }
        line
    }
}

/// The values that an argument puts on a command line. A switch has none.
fn argument_texts(value: &Value) -> Vec<String> {
    match value {
        Value::Null | Value::Bool(_) => Vec::new(),
        Value::String(text) => vec![text.clone()],
        // This writes a count that was given as `5.0` without its fraction.
        Value::Number(number) => vec![number.as_f64().unwrap_or_default().to_string()],
        Value::Array(items) => items.iter().flat_map(argument_texts).collect(),
        Value::Object(state) => state.iter().map(|(key, value)| format!("{key}={value}")).collect(),
    }
}

impl ToolParameter {
    fn schema(&self, allows_real_runs: bool) -> Value {
        let text = json!({"type": "string", "minLength": 1, "maxLength": 4096});
        let mut schema = match self.kind {
            ParameterKind::Text => text,
            ParameterKind::TextList => json!({"type": "array", "items": text, "maxItems": 100}),
            ParameterKind::Choice(values) => json!({"type": "string", "enum": values}),
            ParameterKind::Count(minimum) => {
                json!({"type": "integer", "minimum": minimum, "maximum": i32::MAX})
            }
            ParameterKind::Dollars => json!({"type": "number", "minimum": 0}),
            ParameterKind::Switch => json!({"type": "boolean"}),
            ParameterKind::Sandbox => json!({"type": "boolean", "default": !allows_real_runs}),
            ParameterKind::State => {
                json!({"type": "object", "propertyNames": {"pattern": "^[^=]+$"}})
            }
        };
        schema["description"] = self.description.into();
        schema
    }
}
