//! The MCP tools whose answers are built into the program, so that they need no project.

use agac_agent::manual;
use agac_base::error::UserError;
use agac_base::text::truncate_chars;
use agac_workflow::config::ConfigFileKind;

use super::arguments::ToolArguments;
use crate::cli::flag_values::FlagValue;

/// The most characters of an unknown page's name that an error quotes.
const MAX_QUOTED_CHARS: usize = 80;

/// A page of the manual, or the guide that lists them.
pub(super) fn manual(arguments: &ToolArguments) -> Result<String, UserError> {
    let Some(page) = arguments.text("page") else { return Ok(manual::guide_with_links()) };
    let name = page.trim_start_matches("references/").trim_end_matches(".md");
    manual::manual_page(&format!("{name}.md")).ok_or_else(|| {
        let page = truncate_chars(page, MAX_QUOTED_CHARS);
        UserError::not_found(format!("the manual has no page `{page}`"))
            .with_hint("without `page`, it lists them")
    })
}

/// The JSON Schema of a kind of settings file.
pub(super) fn config_schema(arguments: &ToolArguments) -> Result<String, UserError> {
    let name = arguments.required("kind");
    let variant = ConfigFileKind::VARIANTS.iter().find(|(_, known, _)| *known == name);
    variant
        .map(|(kind, ..)| kind.json_schema())
        .ok_or_else(|| UserError::not_found(format!("there is no kind of file `{name}`")))
}
