//! Keys and records go nowhere that they should not, and a sandbox run changes no real file.

mod isolation;
mod permissions;
mod terminal;
mod tool_errors;

/// A workflow whose only action calls the Python function `work`.
const TOOL_FLOW: &str = "
actions:
  - {name: work, kind: tool, impl: work, schema: {v: string!}, context_scope: {observe: [source.*]}}
";

/// The file of the function `work`, whose body is `lines`.
fn tool(lines: &[&str]) -> String {
    let head = "import os, pathlib, sqlite3, subprocess, tempfile, urllib.parse\n\
                from agent_actions import udf_tool\n@udf_tool\ndef work(data):";
    format!("{head}\n    {}\n", lines.join("\n    "))
}

/// A builder workflow that runs `prelude` when it is imported, and `body` as its only node.
fn builder(prelude: &str, body: &str) -> String {
    format!(
        "import {{ node, workflow }} from 'agac/api';\nimport * as fs from 'node:fs';\n{prelude}\n\
         export default workflow('flow', {{ state: {{}} }}).add('work', node(() => {{ {body} }})).build();\n"
    )
}

const BUILDER_FILE: &str = "agent_workflow/flow/index.ts";
