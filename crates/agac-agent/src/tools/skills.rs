//! The `search_skills` and `use_skill` tools, with which a model finds and loads skills. A skill is
//! a Markdown guide in the project's `assistant/skills/`, or agac's own manual.

use anyhow::{Context, Result, ensure};
use serde::Deserialize;
use serde_json::{Value, json};

use crate::library::LibraryEntry;
use crate::{AgentLibrary, LibraryKind, Toolbox, manual};

/// Lists the skills that the agent may load. If any skill is enabled, the manual is too.
pub(crate) fn available_skills(toolbox: &Toolbox) -> Result<Vec<LibraryEntry>> {
    let enabled = match &toolbox.skills {
        Some(skills) => skills.clone(),
        None => toolbox.user_settings.config()?.enabled_skills,
    };
    if enabled.is_empty() {
        return Ok(Vec::new());
    }
    let mut skills = AgentLibrary::new(&toolbox.location.root).list(LibraryKind::Skill);
    skills.retain(|skill| skill.is_built_in || enabled.contains(&skill.id));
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
    let page = page.filter(|page| !page.is_empty());
    if skill.is_built_in {
        let Some(page) = page else { return Ok(manual::guide_with_links()) };
        let text = manual::manual_page(page.trim_start_matches("references/"));
        return text.with_context(|| format!("the manual has no page `{page}`"));
    }
    ensure!(page.is_none(), "`read` that skill's other files, in assistant/skills/{id}/");
    AgentLibrary::new(&toolbox.location.root).read_body(LibraryKind::Skill, &id)
}
