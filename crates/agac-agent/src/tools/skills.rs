//! The `search_skills` and `use_skill` tools, with which a model finds and loads skills. A skill is
//! a Markdown guide in the project's `assistant/skills/`, or agac's own manual.

use anyhow::{Context, Result, ensure};
use serde::Deserialize;
use serde_json::{Value, json};

use crate::library::LibraryEntry;
use crate::{AgentLibrary, LibraryKind, Toolbox, manual};

/// Lists the skills that the agent may load. An agent action that names any skill has the manual
/// too.
pub(crate) fn available_skills(toolbox: &Toolbox) -> Result<Vec<LibraryEntry>> {
    let enabled = match &toolbox.skills {
        Some(skills) => skills.clone(),
        None => toolbox.user_settings.config()?.enabled_skills,
    };
    if enabled.is_empty() {
        return Ok(Vec::new());
    }
    let has_manual = toolbox.skills.is_some();
    let mut skills = AgentLibrary::new(&toolbox.location.root).list(LibraryKind::Skill);
    skills.retain(|skill| (has_manual && skill.is_built_in) || enabled.contains(&skill.id));
    Ok(skills)
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct SearchSkillsToolArgs {
    #[serde(default)]
    query: String,
    #[serde(default)]
    tags: Vec<String>,
}

/// Lists, as JSON, the skills that have all of the tags and any of the query's words.
pub(crate) fn search(
    toolbox: &Toolbox,
    SearchSkillsToolArgs { query, tags }: SearchSkillsToolArgs,
) -> Result<String> {
    let query = query.to_lowercase();
    let mut matches = Vec::new();
    for skill in available_skills(toolbox)? {
        let LibraryEntry { id, name, description, tags: skill_tags, error, .. } = skill;
        let text = format!("{id} {name} {description} {}", skill_tags.join(" ")).to_lowercase();
        let has_word =
            query.trim().is_empty() || query.split_whitespace().any(|word| text.contains(word));
        let has_tags =
            tags.iter().all(|wanted| skill_tags.iter().any(|tag| tag.eq_ignore_ascii_case(wanted)));
        if has_word && has_tags {
            let description = error.unwrap_or(description);
            matches.push(
                json!({"id": id, "name": name, "description": description, "tags": skill_tags}),
            );
        }
    }
    Ok(Value::Array(matches).to_string())
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct UseSkillToolArgs {
    id: String,
    page: Option<String>,
}

/// Returns a skill's text. Only the manual has further pages.
pub(crate) fn load_skill(
    toolbox: &Toolbox,
    UseSkillToolArgs { id, page }: UseSkillToolArgs,
) -> Result<String> {
    let skill = available_skills(toolbox)?.into_iter().find(|skill| skill.id == id);
    let skill =
        skill.with_context(|| format!("no skill `{id}` is enabled; try `search_skills`"))?;
    let read_body = || AgentLibrary::new(&toolbox.location.root).read_body(LibraryKind::Skill, &id);
    let page = page.filter(|page| !page.is_empty());
    if id != manual::NAME {
        ensure!(page.is_none(), "`read` that skill's other files, in assistant/skills/{id}/");
        return read_body();
    }
    match page {
        Some(page) => manual::manual_page(page.trim_start_matches("references/"))
            .with_context(|| format!("the manual has no page `{page}`")),
        None if skill.is_built_in => Ok(manual::guide_with_links()),
        // The project's own copy of the guide leads to the same pages.
        None => Ok(format!("{}\n\n{}", read_body()?, manual::page_links())),
    }
}
