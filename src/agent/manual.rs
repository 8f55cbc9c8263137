//! Notes for coding assistants, in the Agent Skills layout: a short guide, and the manual.

/// Pages of `docs/`, each with its path below that folder.
macro_rules! pages {
    ($($path:literal),* $(,)?) => {
        &[$(($path, include_str!(concat!("../../docs/", $path)))),*]
    };
}

pub(crate) const NAME: &str = "agac";
pub(crate) const GUIDE: &str = include_str!("manual_guide.md");

pub(crate) const MANUAL: &[(&str, &str)] = pages![
    "actions.md",
    "agents.md",
    "assistant-settings.md",
    "assistant.md",
    "batch.md",
    "ci.md",
    "commands.md",
    "documents.md",
    "expectations.md",
    "exports.md",
    "flow.md",
    "guards.md",
    "inputs.md",
    "install.md",
    "limits.md",
    "mcp-server.md",
    "mcp.md",
    "migrating.md",
    "models.md",
    "money.md",
    "nightly.md",
    "performance.md",
    "project.md",
    "prompts.md",
    "results.md",
    "running.md",
    "sandbox.md",
    "schemas.md",
    "security.md",
    "stepping.md",
    "tables.md",
    "temporal.md",
    "tools.md",
    "typescript.md",
    "ui.md",
];

pub(crate) fn description() -> &'static str {
    GUIDE.lines().find_map(|line| line.strip_prefix("description: ")).unwrap_or_default()
}

/// With a link to each page of the manual.
pub(crate) fn guide_with_links() -> String {
    let link = |(name, text): &(&str, &str)| {
        let title = text.lines().next().unwrap_or_default().trim_start_matches("# ");
        format!("- [{title}](references/{name})\n")
    };
    GUIDE.to_owned() + &MANUAL.iter().map(link).collect::<String>()
}

pub(crate) fn manual_page(name: &str) -> Option<&'static str> {
    MANUAL.iter().find(|(known, _)| *known == name).map(|(_, text)| *text)
}
