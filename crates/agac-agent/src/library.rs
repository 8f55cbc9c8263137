//! Souls, skills and memory: Markdown below the project's `assistant/`.

use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::confine::confine_path;
use super::tools::patch::replace_file;
use crate::manual;
use crate::user_settings::is_valid_id;
use agac_base::error::UserError;
use agac_workflow::config::{is_valid_folder_name, parse_front_matter};

const DEFAULT_SOUL: &str = include_str!("soul.md");
const MAX_MEMORY_LINES: usize = 200;
const MAX_FILE_BYTES: usize = 256 << 10;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum LibraryKind {
    Soul,
    Skill,
    /// Its ids are `global` and `workflows/NAME`.
    Memory,
}

#[derive(Clone, Debug, Default, Serialize)]
pub struct LibraryEntry {
    pub id: String,
    pub name: String,
    pub description: String,
    pub(crate) tags: Vec<String>,
    pub is_built_in: bool,
    /// Why it cannot be used.
    #[serde(rename = "problem")]
    pub error: Option<String>,
}

pub struct AgentLibrary(PathBuf);

impl LibraryKind {
    pub(super) fn relative_path(self, id: &str) -> Result<String> {
        Ok(match (self, id.strip_prefix("workflows/")) {
            (Self::Soul, _) if is_valid_id(id) => format!("assistant/souls/{id}.md"),
            (Self::Skill, _) if is_valid_id(id) => format!("assistant/skills/{id}/SKILL.md"),
            (Self::Memory, None) if id == "global" => "assistant/memory/MEMORY.md".into(),
            (Self::Memory, Some(name))
                if is_valid_folder_name(&name.replace('.', "_")) && !name.starts_with('.') =>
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
    fn parse_entry<'a>(self, id: &str, text: &'a str) -> Result<(LibraryEntry, &'a str)> {
        let entry = LibraryEntry { id: id.into(), name: id.into(), ..LibraryEntry::default() };
        if self == Self::Memory {
            return Ok((entry, text));
        }
        let file = self.relative_path(id)?;
        let (head, body) = parse_front_matter(&file, text)?;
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
        Ok((LibraryEntry { name, description, tags, ..entry }, body.trim()))
    }
}

impl AgentLibrary {
    pub fn new(root: &Path) -> Self {
        Self(root.to_owned())
    }

    pub fn list(&self, kind: LibraryKind) -> Vec<LibraryEntry> {
        let names = |folder: &str| {
            let entries = fs::read_dir(self.0.join("assistant").join(folder)).into_iter().flatten();
            let names = entries.flatten().filter_map(|entry| entry.file_name().into_string().ok());
            names.filter(|name| !name.starts_with('.'))
        };
        let mut ids: Vec<String> = match kind {
            LibraryKind::Soul => {
                names("souls").filter_map(|it| Some(it.strip_suffix(".md")?.into())).collect()
            }
            LibraryKind::Skill => names("skills")
                .filter(|it| self.0.join("assistant/skills").join(it).is_dir())
                .collect(),
            LibraryKind::Memory => {
                names("memory/workflows").map(|it| format!("workflows/{it}")).collect()
            }
        };
        let built_in = kind.built_in().0;
        ids.retain(|id| id != built_in);
        ids.sort();
        ids.insert(0, built_in.into());
        let entry = |id: String| {
            let is_built_in = id == built_in && self.path(kind, &id).is_ok_and(|it| !it.exists());
            match self.read_text(kind, &id).and_then(|text| Ok(kind.parse_entry(&id, &text)?.0)) {
                Ok(entry) => LibraryEntry { is_built_in, ..entry },
                Err(error) => {
                    let problem = Some(format!("{error:#}"));
                    LibraryEntry { name: id.clone(), id, error: problem, ..LibraryEntry::default() }
                }
            }
        };
        ids.into_iter().map(entry).collect()
    }

    fn path(&self, kind: LibraryKind, id: &str) -> Result<PathBuf> {
        Ok(confine_path(&self.0, None, &kind.relative_path(id)?)?.real_path)
    }

    /// The whole file. A memory that has none is empty.
    pub fn read_text(&self, kind: LibraryKind, id: &str) -> Result<String> {
        let (file, path) = (kind.relative_path(id)?, self.path(kind, id)?);
        if !path.is_file() {
            let (known, text) = kind.built_in();
            ensure!(id == known || kind == LibraryKind::Memory, "there is no {file}");
            return Ok(text.into());
        }
        check_size(&file, path.metadata()?.len() as usize)?;
        let text = agac_base::text::read_text_file(&path)
            .with_context(|| format!("cannot read {file}"))?;
        Ok(text.replace("\r\n", "\n").replace('\r', "\n"))
    }

    pub fn write(&self, kind: LibraryKind, id: &str, text: &str) -> Result<()> {
        let (file, text) = (kind.relative_path(id)?, text.replace("\r\n", "\n"));
        check_size(&file, text.len())?;
        kind.parse_entry(id, &text)?;
        replace_file(&self.path(kind, id)?, &text).with_context(|| format!("cannot write {file}"))
    }

    pub fn remove(&self, kind: LibraryKind, id: &str) -> Result<()> {
        let file = kind.relative_path(id)?;
        let path = confine_path(&self.0, None, &file)?.entry_path;
        fs::remove_file(&path).with_context(|| format!("cannot remove {file}"))?;
        // Its folder stays if anything else is in it.
        let _ = path.parent().map(fs::remove_dir);
        Ok(())
    }

    /// Without the front matter.
    pub fn read_body(&self, kind: LibraryKind, id: &str) -> Result<String> {
        Ok(kind.parse_entry(id, &self.read_text(kind, id)?)?.1.to_owned())
    }

    /// With no id, the default.
    pub fn read_soul(&self, id: Option<&str>) -> Result<String> {
        self.read_body(LibraryKind::Soul, id.unwrap_or("default"))
    }

    /// Whether the project has a file for it.
    pub fn has_file(&self, kind: LibraryKind, id: &str) -> bool {
        self.path(kind, id).is_ok_and(|path| path.is_file())
    }

    /// The file of a workflow's own memory, from the project's root.
    pub fn memory_file(workflow: &str) -> Option<String> {
        LibraryKind::Memory.relative_path(&format!("workflows/{workflow}")).ok()
    }

    /// The global memory and that of each workflow, as a part of a prompt.
    pub fn memory_prompt(&self, workflows: &[String]) -> String {
        let ids = workflows.iter().map(|name| format!("workflows/{name}"));
        let part = |id: String| {
            let file = LibraryKind::Memory.relative_path(&id).ok()?;
            let text = self
                .read_text(LibraryKind::Memory, &id)
                .unwrap_or_else(|error| format!("[{error:#}]"));
            let lines: Vec<_> = text.trim_end().lines().collect();
            let mut shown = lines[..lines.len().min(MAX_MEMORY_LINES)].join("\n");
            if lines.len() > MAX_MEMORY_LINES {
                shown +=
                    &format!("\n[For the rest, `read` {file} from line {}.]", MAX_MEMORY_LINES + 1);
            }
            (!lines.is_empty()).then(|| format!("<memory file=\"{file}\">\n{shown}\n</memory>\n"))
        };
        ["global".to_owned()].into_iter().chain(ids).filter_map(part).collect()
    }
}

fn check_size(file: &str, bytes: usize) -> Result<()> {
    ensure!(
        bytes <= MAX_FILE_BYTES,
        UserError::limit(format!("{file} is larger than {} KB", MAX_FILE_BYTES >> 10))
            .with_hint("shorten it")
    );
    Ok(())
}
