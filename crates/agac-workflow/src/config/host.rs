//! What loading a workflow needs from outside the project's text files.
//!
//! The caller supplies a [`LoadHost`], and so decides whether any of the project's code runs.

use std::ops::Range;
use std::path::{Path, PathBuf};

use agac_base::diagnostic::{Code, Finding};
use agac_base::digest::Digest;
use agac_base::error::UserError;
use agac_lang::bash_policy::BashPolicy;
use agac_llm::Model;
use anyhow::Result;
use serde_json::Value;

/// The services that loading needs for TypeScript workflows and for agent actions.
pub trait LoadHost: Send + Sync {
    /// Runs the top-level code of a TypeScript workflow, but none of its nodes.
    fn import_typescript(&self, file: &Path) -> Result<TypeScriptImport, TypeScriptError>;

    /// Maps a path that the imported code reported to the corresponding path in the project.
    fn project_path(&self, reported: &Path) -> PathBuf;

    /// Returns what an agent may do, according to the user's settings for the assistant, agac's
    /// built-in chat agent.
    fn agent_rights(&self) -> Result<AgentRights>;

    /// Returns one of the models in the user's assistant settings, or the default one if there is
    /// no `id`.
    fn assistant_model(&self, id: Option<&str>) -> Result<AssistantModel>;

    /// Returns the text of a soul (persona) or a skill, without its front matter.
    fn agent_document(&self, kind: AgentDocumentKind, id: &str) -> Result<AgentDocument>;

    /// Returns the ids of all the souls or all the skills.
    fn agent_document_ids(&self, kind: AgentDocumentKind) -> Vec<String>;
}

pub struct TypeScriptImport {
    /// The Node worker's description of the workflow, or of the reason why there is none.
    pub description: Value,
    /// The path by which the Node worker knows the workflow's file.
    pub entry_file: PathBuf,
    /// The digest of that file and of everything that it imports by relative paths.
    pub code_digest: Digest,
}

pub enum TypeScriptError {
    /// A source file cannot be read or parsed.
    Syntax { path: PathBuf, range: Range<usize>, message: String, hint: Option<String> },
    /// Node cannot be started, or it ended early.
    Node { cause: String, hint: &'static str },
    /// The import was not attempted, for the reason in the finding.
    Other(Finding),
}

pub struct AgentRights {
    /// The built-in tools that an admin has switched off.
    pub disabled_tools: Vec<String>,
    pub bash_policy: BashPolicy,
    /// The paths that the `patch` tool may change without approval.
    pub write_paths: Vec<String>,
}

pub struct AssistantModel {
    pub model: Model,
    pub supports_thinking: bool,
    pub context_window: Option<u32>,
}

/// A kind of Markdown document that goes into an agent's system prompt.
#[derive(Clone, Copy)]
pub enum AgentDocumentKind {
    /// The agent's persona, which is the base of its system prompt.
    Soul,
    /// Instructions for one kind of task.
    Skill,
}

pub struct AgentDocument {
    pub body: String,
    /// Whether it comes with agac, and not from a file of the project.
    pub is_built_in: bool,
}

/// The host of a caller that only reads the project's files.
pub(super) struct FilesOnlyHost;

impl FilesOnlyHost {
    fn no_assistant<T>() -> Result<T> {
        Err(UserError::environment("the assistant's settings are not read here").into())
    }
}

impl LoadHost for FilesOnlyHost {
    fn import_typescript(&self, _file: &Path) -> Result<TypeScriptImport, TypeScriptError> {
        Err(TypeScriptError::Other(
            Code::Unsupported.error_without_span("TypeScript is not run here"),
        ))
    }

    fn project_path(&self, reported: &Path) -> PathBuf {
        reported.to_owned()
    }

    fn agent_rights(&self) -> Result<AgentRights> {
        Self::no_assistant()
    }

    fn assistant_model(&self, _id: Option<&str>) -> Result<AssistantModel> {
        Self::no_assistant()
    }

    fn agent_document(&self, _kind: AgentDocumentKind, _id: &str) -> Result<AgentDocument> {
        Self::no_assistant()
    }

    fn agent_document_ids(&self, _kind: AgentDocumentKind) -> Vec<String> {
        Vec::new()
    }
}
