//! `search_skills` and `use_skill`

use anyhow::{Context, Result, ensure};
use serde::Deserialize;
use serde_json::{Value, json};

use crate::agent::library::Entry;
use crate::agent::{Kind, Library, Toolbox, manual};

/// With any skill enabled, the manual is too.
pub(in crate::agent) fn available(toolbox: &Toolbox) -> Result<Vec<Entry>> {
    let enabled = match &toolbox.skills {
        Some(skills) => skills.clone(),
        None => toolbox.home.config()?.enabled_skills,
    };
    if enabled.is_empty() {
        return Ok(Vec::new());
    }
    let mut skills = Library::new(&toolbox.location.root).list(Kind::Skill);
    skills.retain(|skill| skill.is_built_in || enabled.contains(&skill.id));
    Ok(skills)
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(in crate::agent) struct Search {
    #[serde(default)]
    query: String,
    #[serde(default)]
    tags: Vec<String>,
}

/// Those with all of the tags and any of the words.
pub(in crate::agent) fn search(
    toolbox: &Toolbox,
    Search { query, tags }: Search,
) -> Result<String> {
    let query = query.to_lowercase();
    let found = available(toolbox)?.into_iter().filter_map(|skill| {
        let Entry { id, name, description, tags: own, problem, .. } = skill;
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
pub(in crate::agent) struct Wanted {
    id: String,
    page: Option<String>,
}

pub(in crate::agent) fn open(toolbox: &Toolbox, Wanted { id, page }: Wanted) -> Result<String> {
    let found = available(toolbox)?.into_iter().find(|skill| skill.id == id);
    let found =
        found.with_context(|| format!("no skill `{id}` is enabled; try `search_skills`"))?;
    let page = page.filter(|page| !page.is_empty());
    if found.is_built_in {
        let Some(page) = page else { return Ok(manual::guide()) };
        let text = manual::page(page.trim_start_matches("references/"));
        return Ok(text.with_context(|| format!("the manual has no page `{page}`"))?.into());
    }
    ensure!(page.is_none(), "`read` that skill's other files, in assistant/skills/{id}/");
    Library::new(&toolbox.location.root).body(Kind::Skill, &id)
}
