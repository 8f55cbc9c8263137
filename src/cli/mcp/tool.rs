//! A command as a tool: its JSON Schema, and the command line that a call stands for.

use rmcp::model::{JsonObject, ToolAnnotations};
use serde_json::{Value, json};

use agac_base::text::truncate_chars;
use agac_engine::stepping::SteppedRuns;

const SANDBOX_ONLY_MESSAGE: &str = "this server makes only sandbox runs\n\
                            hint: the user can start it as `agac mcp --allow-real-runs`";

pub(super) struct CommandTool {
    pub(super) name: &'static str,
    pub(super) description: &'static str,
    /// The words that the command line starts with.
    pub(super) command: &'static str,
    pub(super) effect: CommandEffect,
    pub(super) parameters: &'static [CommandParameter],
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum CommandEffect {
    ReadOnly,
    /// Runs in the sandbox only.
    SandboxRun,
    /// Runs in the sandbox, or where that is allowed for real.
    Run,
    /// Acts on a stepped run, which is always real.
    SteppedRun,
}

#[derive(Clone, Copy)]
pub(super) struct CommandParameter {
    pub(super) name: &'static str,
    /// Empty for a positional argument.
    pub(super) flag: &'static str,
    pub(super) kind: ParameterKind,
    pub(super) description: &'static str,
    pub(super) is_required: bool,
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum ParameterKind {
    Text,
    TextList,
    Choice(&'static [&'static str]),
    /// From this number on.
    Count(u32),
    Dollars,
    Switch,
    /// A switch that is on by default, unless real runs are allowed.
    Sandbox,
    /// An object, given as `KEY=JSON` for each key.
    State,
}

impl CommandTool {
    pub(super) fn is_offered(&self, allows_real: bool) -> bool {
        allows_real || self.effect != CommandEffect::SteppedRun
    }

    pub(super) fn to_mcp_tool(&self, allows_real: bool) -> rmcp::model::Tool {
        let only_reads = self.effect == CommandEffect::ReadOnly;
        let is_real =
            allows_real && matches!(self.effect, CommandEffect::Run | CommandEffect::SteppedRun);
        // Even in the sandbox, the project's own functions run, and may reach anything.
        let hints = ToolAnnotations::new()
            .read_only(only_reads)
            .destructive(is_real)
            .idempotent(only_reads)
            .open_world(!only_reads);
        rmcp::model::Tool::new(self.name, self.description, self.schema(allows_real))
            .annotate(hints)
    }

    fn schema(&self, allows_real: bool) -> JsonObject {
        let property = |it: &CommandParameter| (it.name.to_owned(), it.schema(allows_real));
        let required = self.parameters.iter().filter(|it| it.is_required).map(|it| it.name);
        let keywords = [
            ("type", "object".into()),
            ("properties", Value::Object(self.parameters.iter().map(property).collect())),
            ("required", required.collect()),
            ("additionalProperties", false.into()),
        ];
        keywords.into_iter().map(|(keyword, value)| (keyword.to_owned(), value)).collect()
    }

    /// The arguments without their nulls, which some models write for what they leave out.
    pub(super) fn validate_arguments(
        &self,
        mut given: JsonObject,
        allows_real: bool,
    ) -> Result<Value, String> {
        given.retain(|_, value| !value.is_null());
        let given = Value::Object(given);
        let wants_real = self.effect == CommandEffect::Run && given["sandbox"] == false;
        if !self.is_offered(allows_real) || wants_real && !allows_real {
            return Err(SANDBOX_ONLY_MESSAGE.into());
        }
        let schema = Value::Object(self.schema(allows_real));
        let validator = jsonschema::validator_for(&schema).map_err(|error| error.to_string())?;
        let faults = validator.iter_errors(&given).take(10).map(|error| {
            format!(
                "arguments{}: {}\n",
                error.instance_path(),
                truncate_chars(&error.to_string(), 200)
            )
        });
        let faults: String = faults.collect();
        if faults.is_empty() {
            return Ok(given);
        }
        let names: Vec<_> = self.parameters.iter().map(|it| it.name).collect();
        let names = if names.is_empty() { "no arguments".into() } else { names.join(", ") };
        Err(format!("{faults}hint: `{}` takes {names}", self.name))
    }

    /// A value is joined to its flag by `=`, or follows `--`, so that none can be read as a flag.
    pub(super) fn argv(&self, given: &Value, allows_real: bool) -> Vec<String> {
        let mut line: Vec<_> = self.command.split(' ').map(str::to_owned).collect();
        let mut positional = Vec::new();
        let text = |value: &Value| match value {
            Value::String(text) => text.clone(),
            // Also spells a count that was written as `5.0` without its fraction.
            number => number.as_f64().unwrap_or_default().to_string(),
        };
        for CommandParameter { name, flag, kind, .. } in self.parameters {
            let values = match (kind, &given[name]) {
                (ParameterKind::Switch | ParameterKind::Sandbox, value) => {
                    // The results of a stepped run are never those of the sandbox.
                    let is_stepped = self.effect == CommandEffect::ReadOnly
                        && given["workflow"].as_str().is_some_and(SteppedRuns::is_run_id);
                    let usual = *kind == ParameterKind::Sandbox && !allows_real && !is_stepped;
                    line.extend(value.as_bool().unwrap_or(usual).then(|| format!("--{flag}")));
                    continue;
                }
                (_, Value::Null) => continue,
                (_, Value::Array(items)) => items.iter().map(text).collect(),
                (_, Value::Object(state)) => {
                    state.iter().map(|(key, value)| format!("{key}={value}")).collect()
                }
                (_, value) => vec![text(value)],
            };
            match *flag {
                "" => positional.extend(values),
                flag => line.extend(values.iter().map(|value| format!("--{flag}={value}"))),
            }
        }
        if !positional.is_empty() {
            line.push("--".into());
        }
        line.extend(positional);
        line
    }
}

impl CommandParameter {
    fn schema(&self, allows_real: bool) -> Value {
        let text = json!({"type": "string", "minLength": 1, "maxLength": 4096});
        let mut schema = match self.kind {
            ParameterKind::Text => text,
            ParameterKind::TextList => json!({"type": "array", "items": text, "maxItems": 100}),
            ParameterKind::Choice(values) => json!({"type": "string", "enum": values}),
            ParameterKind::Count(least) => {
                json!({"type": "integer", "minimum": least, "maximum": i32::MAX})
            }
            ParameterKind::Dollars => json!({"type": "number", "minimum": 0}),
            ParameterKind::Switch => json!({"type": "boolean"}),
            ParameterKind::Sandbox => json!({"type": "boolean", "default": !allows_real}),
            ParameterKind::State => {
                json!({"type": "object", "propertyNames": {"pattern": "^[^=]+$"}})
            }
        };
        schema["description"] = self.description.into();
        schema
    }
}
