//! Souls, skills and memory: Markdown below the project's `assistant/`.

use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::confine::confine;
use super::tools::patch::replace_file;
use crate::agent::manual;
use crate::config::{front_matter, is_fit_for_a_folder};
use crate::error::UserError;
use crate::home::is_id;

const DEFAULT_SOUL: &str = include_str!("soul.md");
const MEMORY_LINES: usize = 200;
const MOST_BYTES: usize = 256 << 10;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Kind {
    Soul,
    Skill,
    /// Its ids are `global` and `workflows/NAME`.
    Memory,
}

#[derive(Clone, Debug, Default, Serialize)]
pub(crate) struct Entry {
    pub(crate) id: String,
    pub(crate) name: String,
    pub(crate) description: String,
    pub(crate) tags: Vec<String>,
    pub(crate) is_built_in: bool,
    /// Why it cannot be used.
    pub(crate) problem: Option<String>,
}

pub(crate) struct Library(PathBuf);

impl Kind {
    pub(super) fn file(self, id: &str) -> Result<String> {
        Ok(match (self, id.strip_prefix("workflows/")) {
            (Self::Soul, _) if is_id(id) => format!("assistant/souls/{id}.md"),
            (Self::Skill, _) if is_id(id) => format!("assistant/skills/{id}/SKILL.md"),
            (Self::Memory, None) if id == "global" => "assistant/memory/MEMORY.md".into(),
            (Self::Memory, Some(name))
                if is_fit_for_a_folder(&name.replace('.', "_")) && !name.starts_with('.') =>
            {
                format!("assistant/memory/{id}/MEMORY.md")
            }
            (Self::Memory, _) => bail!("a memory is `global` or `workflows/NAME`, not `{id}`"),
            _ => bail!(
                UserError::invalid(format!("`{id}` cannot be an id"))
                    .with_hint("use up to 128 lowercase letters, digits and hyphens")
            ),
        })
    }

    /// The id and the text of the one that needs no file.
    fn built_in(self) -> (&'static str, &'static str) {
        match self {
            Self::Soul => ("default", DEFAULT_SOUL),
            Self::Skill => (manual::NAME, manual::GUIDE),
            Self::Memory => ("global", ""),
        }
    }

    /// Its front matter, and its body.
    fn read<'a>(self, id: &str, text: &'a str) -> Result<(Entry, &'a str)> {
        let entry = Entry { id: id.into(), name: id.into(), ..Entry::default() };
        if self == Self::Memory {
            return Ok((entry, text));
        }
        let file = self.file(id)?;
        let (head, body) = front_matter(&file, text)?;
        let plain = |value: &Value| value.as_str().map_or_else(|| value.to_string(), Into::into);
        let field = |key: &str| head.get(key).filter(|it| !it.is_null()).map(plain);
        let lacks = |key| {
            UserError::invalid(format!("{file} has no `{key}`"))
                .with_hint(format!("add `{key}: ...` between its `---` lines"))
        };
        let name = field("name").with_context(|| lacks("name"))?;
        let description = field("description").or((self == Self::Soul).then(String::new));
        let description = description.with_context(|| lacks("description"))?;
        let tags = match &head["tags"] {
            Value::Array(tags) => tags.iter().map(plain).collect(),
            Value::String(tags) => tags.split(',').map(|tag| tag.trim().into()).collect(),
            _ => Vec::new(),
        };
        Ok((Entry { name, description, tags, ..entry }, body.trim()))
    }
}

impl Library {
    pub(crate) fn new(root: &Path) -> Self {
        Self(root.to_owned())
    }

    pub(crate) fn list(&self, kind: Kind) -> Vec<Entry> {
        let names = |folder: &str| {
            let entries = fs::read_dir(self.0.join("assistant").join(folder)).into_iter().flatten();
            let names = entries.flatten().filter_map(|entry| entry.file_name().into_string().ok());
            names.filter(|name| !name.starts_with('.'))
        };
        let mut ids: Vec<String> = match kind {
            Kind::Soul => {
                names("souls").filter_map(|it| Some(it.strip_suffix(".md")?.into())).collect()
            }
            Kind::Skill => names("skills")
                .filter(|it| self.0.join("assistant/skills").join(it).is_dir())
                .collect(),
            Kind::Memory => names("memory/workflows").map(|it| format!("workflows/{it}")).collect(),
        };
        let built_in = kind.built_in().0;
        ids.retain(|id| id != built_in);
        ids.sort();
        ids.insert(0, built_in.into());
        let entry = |id: String| {
            let is_built_in = id == built_in && self.path(kind, &id).is_ok_and(|it| !it.exists());
            match self.text(kind, &id).and_then(|text| Ok(kind.read(&id, &text)?.0)) {
                Ok(entry) => Entry { is_built_in, ..entry },
                Err(error) => {
                    let problem = Some(format!("{error:#}"));
                    Entry { name: id.clone(), id, problem, ..Entry::default() }
                }
            }
        };
        ids.into_iter().map(entry).collect()
    }

    fn path(&self, kind: Kind, id: &str) -> Result<PathBuf> {
        Ok(confine(&self.0, None, &kind.file(id)?)?.real)
    }

    /// The whole file. A memory that has none is empty.
    pub(crate) fn text(&self, kind: Kind, id: &str) -> Result<String> {
        let (file, path) = (kind.file(id)?, self.path(kind, id)?);
        if !path.is_file() {
            let (known, text) = kind.built_in();
            ensure!(id == known || kind == Kind::Memory, "there is no {file}");
            return Ok(text.into());
        }
        check_size(&file, path.metadata()?.len() as usize)?;
        let text = crate::text::read(&path).with_context(|| format!("cannot read {file}"))?;
        Ok(text.replace("\r\n", "\n").replace('\r', "\n"))
    }

    pub(crate) fn write(&self, kind: Kind, id: &str, text: &str) -> Result<()> {
        let (file, text) = (kind.file(id)?, text.replace("\r\n", "\n"));
        check_size(&file, text.len())?;
        kind.read(id, &text)?;
        replace_file(&self.path(kind, id)?, &text).with_context(|| format!("cannot write {file}"))
    }

    pub(crate) fn remove(&self, kind: Kind, id: &str) -> Result<()> {
        let file = kind.file(id)?;
        let path = confine(&self.0, None, &file)?.entry;
        fs::remove_file(&path).with_context(|| format!("cannot remove {file}"))?;
        // Its folder stays if anything else is in it.
        let _ = path.parent().map(fs::remove_dir);
        Ok(())
    }

    /// Without the front matter.
    pub(crate) fn body(&self, kind: Kind, id: &str) -> Result<String> {
        Ok(kind.read(id, &self.text(kind, id)?)?.1.to_owned())
    }

    /// With no id, the default.
    pub(crate) fn soul(&self, id: Option<&str>) -> Result<String> {
        self.body(Kind::Soul, id.unwrap_or("default"))
    }

    /// Whether the project has a file for it.
    pub(crate) fn has(&self, kind: Kind, id: &str) -> bool {
        self.path(kind, id).is_ok_and(|path| path.is_file())
    }

    /// The file of a workflow's own memory, from the project's root.
    pub(crate) fn memory_file(workflow: &str) -> Option<String> {
        Kind::Memory.file(&format!("workflows/{workflow}")).ok()
    }

    /// The global memory and that of each workflow, as a part of a prompt.
    pub(crate) fn memory(&self, workflows: &[String]) -> String {
        let ids = workflows.iter().map(|name| format!("workflows/{name}"));
        let part = |id: String| {
            let file = Kind::Memory.file(&id).ok()?;
            let text = self.text(Kind::Memory, &id).unwrap_or_else(|error| format!("[{error:#}]"));
            let lines: Vec<_> = text.trim_end().lines().collect();
            let mut shown = lines[..lines.len().min(MEMORY_LINES)].join("\n");
            if lines.len() > MEMORY_LINES {
                shown +=
                    &format!("\n[For the rest, `read` {file} from line {}.]", MEMORY_LINES + 1);
            }
            (!lines.is_empty()).then(|| format!("<memory file=\"{file}\">\n{shown}\n</memory>\n"))
        };
        ["global".to_owned()].into_iter().chain(ids).filter_map(part).collect()
    }
}

fn check_size(file: &str, bytes: usize) -> Result<()> {
    ensure!(
        bytes <= MOST_BYTES,
        UserError::limit(format!("{file} is larger than {} KB", MOST_BYTES >> 10))
            .with_hint("shorten it")
    );
    Ok(())
}
