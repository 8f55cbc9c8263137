//! Reads the settings of a `kind: tool` action, which calls a Python function.

use std::sync::Arc;

use agac_base::diagnostic::Code;

use super::asset_loader::RawSchema;
use super::reader::{ActionHeader, ActionReader, SettingLayers, written_schema};
use super::yaml_node::YamlNode;
use crate::plan::PythonFunction;

const MAX_TOOL_WORKERS: usize = 64;

pub struct ToolConfig {
    /// The function that `impl` names. It is `None` after an error.
    pub function: Option<PythonFunction>,
    /// The output schema. It is `None` after an error, and a run-level tool need not have one.
    pub schema: Option<Arc<RawSchema>>,
    /// Whether the function is given all the records of a file at once.
    pub(crate) is_per_file: bool,
    /// How many Python processes run the function.
    pub workers: usize,
}

impl ActionReader<'_> {
    pub(super) fn read_tool(
        &mut self,
        layers: &SettingLayers,
        action: &ActionHeader,
    ) -> ToolConfig {
        let node = layers.merged;
        let schema = written_schema(node);
        let mut require = |key: &str, value: Option<&YamlNode>, hint: &str| {
            if value.is_none() && action.is_well_formed {
                let message = format!("the tool `{}` has no `{key}`", action.base_name());
                self.findings.push(
                    Code::MissingKey.error_at(&action.name.span, message).with_hint_text(hint),
                );
            }
        };
        require("impl", node.get("impl"), "name a function that has `@udf_tool`");
        if !action.is_run_level {
            let hint = "list the fields that it returns, as in `schema: {size: integer}`";
            require("schema", schema, hint);
        }
        if let Some(mode) = layers.own.text_at("run_mode")
            && mode.value.eq_ignore_ascii_case("batch")
        {
            let finding =
                Code::InvalidValue.error_at(&mode.span, "a tool runs here, not in a batch");
            self.findings.push(finding.with_hint_text("remove `run_mode`").into_warning());
        }
        // A tool may keep state, so an inherited setting must not spread it over several workers.
        let mut workers = 1;
        if let Some(written) = layers.own.get("record_concurrency") {
            workers = node.number_at("record_concurrency").map_or(1, |count| count as usize);
            if workers > MAX_TOOL_WORKERS {
                let message = format!("a tool can have at most {MAX_TOOL_WORKERS} workers");
                let finding = Code::Limit.error_at(&written.span, message);
                self.findings
                    .push(finding.with_hint_text("each is a Python process; ask for fewer"));
            }
        }
        ToolConfig {
            function: (node.text_at("impl")).and_then(|name| {
                self.findings.ok_or_report(self.functions.find("udf_tool", &name))
            }),
            schema: schema.and_then(|schema| self.assets.load_schema(schema, self.findings)),
            is_per_file: node.lowercase_at("granularity").as_deref() == Some("file"),
            workers,
        }
    }
}
