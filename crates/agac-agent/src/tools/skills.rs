//! `search_skills` and `use_skill`

use anyhow::{Context, Result, ensure};
use serde::Deserialize;
use serde_json::{Value, json};

use crate::library::LibraryEntry;
use crate::{AgentLibrary, LibraryKind, Toolbox, manual};

/// With any skill enabled, the manual is too.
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

/// Those with all of the tags and any of the words.
pub(crate) fn search(
    toolbox: &Toolbox,
    SearchSkillsToolArgs { query, tags }: SearchSkillsToolArgs,
) -> Result<String> {
    let query = query.to_lowercase();
    let found = available_skills(toolbox)?.into_iter().filter_map(|skill| {
        let LibraryEntry { id, name, description, tags: own, error: problem, .. } = skill;
        let text = format!("{id} {name} {description} {}", own.join(" ")).to_lowercase();
        let has_word =
            query.trim().is_empty() || query.split_whitespace().any(|it| text.contains(it));
        let has_tags = tags.iter().all(|tag| own.iter().any(|it| it.eq_ignore_ascii_case(tag)));
        let description = problem.unwrap_or(description);
        (has_word && has_tags)
            .then(|| json!({"id": id, "name": name, "description": description, "tags": own}))
    });
    Ok(found.collect::<Value>().to_string())
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct UseSkillToolArgs {
    id: String,
    page: Option<String>,
}

pub(crate) fn load_skill(
    toolbox: &Toolbox,
    UseSkillToolArgs { id, page }: UseSkillToolArgs,
) -> Result<String> {
    let found = available_skills(toolbox)?.into_iter().find(|skill| skill.id == id);
    let found =
        found.with_context(|| format!("no skill `{id}` is enabled; try `search_skills`"))?;
    let page = page.filter(|page| !page.is_empty());
    if found.is_built_in {
        let Some(page) = page else { return Ok(manual::guide_with_links()) };
        let text = manual::manual_page(page.trim_start_matches("references/"));
        return text.with_context(|| format!("the manual has no page `{page}`"));
    }
    ensure!(page.is_none(), "`read` that skill's other files, in assistant/skills/{id}/");
    AgentLibrary::new(&toolbox.location.root).read_body(LibraryKind::Skill, &id)
}
