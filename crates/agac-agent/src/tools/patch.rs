//! The `patch` tool: it creates a project's file, replaces one piece of it, or deletes it. A person
//! approves the diff unless the path is listed as writable, and the model is then given the output
//! of `agac validate`.

use std::fs;
use std::path::Path;
use std::sync::{Mutex, PoisonError};
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use serde::Deserialize;

use super::commands;
use crate::confined_path::{ConfinedPath, confine_path};
use crate::file_replacement::{replace_file, to_crlf, with_line_endings_of};
use crate::project_commands::ProjectQuery;
use crate::secret_mask::MASK_PLACEHOLDER;
use crate::{ApprovalRequest, Approver, Toolbox};

const MAX_FILE_BYTES: u64 = 10 << 20;
const BOM: &str = "\u{feff}";
/// If computing the diff takes longer than this, a coarser diff is shown.
const DIFF_TIMEOUT: Duration = Duration::from_secs(2);
/// A workflow may depend on a file with one of these endings.
const VALIDATED_SUFFIXES: [&str; 8] =
    [".yml", ".yaml", ".md", ".json", ".py", ".j2", ".jinja", ".jinja2"];
/// A workflow that is built in TypeScript or JavaScript may import a file with one of these.
const SCRIPT_SUFFIXES: [&str; 4] = [".ts", ".mts", ".js", ".mjs"];

/// Held from the last read of a file until it is written, so that agents in this process cannot
/// undo each other's edits.
static WRITE_LOCK: Mutex<()> = Mutex::new(());

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct PatchToolArgs {
    path: String,
    operation: PatchOperation,
    content: Option<String>,
    old_string: Option<String>,
    new_string: Option<String>,
}

#[derive(Clone, Copy, PartialEq, Deserialize)]
#[serde(rename_all = "snake_case")]
enum PatchOperation {
    Create,
    Replace,
    Delete,
}

/// The file that a call names, as it was at one moment.
#[derive(PartialEq)]
struct PatchTarget {
    path: ConfinedPath,
    /// The file's content, or `None` if it does not exist.
    bytes: Option<Vec<u8>>,
}

impl PatchTarget {
    fn read(toolbox: &Toolbox, written: &str) -> Result<Self> {
        let path = confine_path(&toolbox.location.root, toolbox.user_settings.base_dir(), written)?;
        let bytes = read_if_exists(&path.real_path)
            .with_context(|| format!("cannot change `{written}`"))?;
        Ok(Self { path, bytes })
    }
}

pub(crate) async fn run(
    toolbox: &Toolbox,
    arguments: PatchToolArgs,
    approver: &impl Approver,
) -> Result<String> {
    let PatchToolArgs { path, operation, .. } = &arguments;
    ensure!(!path.ends_with('/'), "`{path}` names a folder, which is made with its first file");
    let target = PatchTarget::read(toolbox, path)?;
    let (old_text, _, is_malformed) =
        encoding_rs::UTF_8.decode(target.bytes.as_deref().unwrap_or_default());
    let new_text = match operation {
        PatchOperation::Create => {
            let content = arguments.content.as_deref().context("give the `content`")?;
            with_line_endings_of(old_text.as_bytes(), content)
        }
        _ if target.bytes.is_none() => bail!("there is no file `{path}`"),
        PatchOperation::Delete => String::new(),
        PatchOperation::Replace if is_malformed => bail!("`{path}` is not UTF-8 text"),
        PatchOperation::Replace => replace_once(&old_text, &arguments)?,
    };
    ensure!(
        new_text.matches(MASK_PLACEHOLDER).count() <= old_text.matches(MASK_PLACEHOLDER).count(),
        "`{MASK_PLACEHOLDER}` stands for a key, which writing it would destroy; replace only the \
         text around it"
    );
    let needs_approval = !is_writable_without_approval(toolbox, &target.path)?;
    if needs_approval {
        let reason = match operation {
            PatchOperation::Create if target.bytes.is_none() => "it creates a file",
            PatchOperation::Create => "it overwrites a file",
            PatchOperation::Replace => "it changes a file",
            PatchOperation::Delete => "it deletes a file",
        };
        let check = match is_script(&target.path) {
            true => ", and then checks any TypeScript workflow, which runs its code",
            false => "",
        };
        let approval = ApprovalRequest {
            tool: "patch",
            reason: format!("{reason}{check}"),
            path: Some(target.path.real_name.clone()),
            diff: Some(unified_diff(&target.path.real_name, &old_text, &new_text)),
            ..ApprovalRequest::default()
        };
        toolbox.require_approval(approval, approver).await?;
    }
    apply_if_unchanged(toolbox, &arguments, &target, &new_text)?;
    let verb = if *operation == PatchOperation::Delete { "Deleted" } else { "Wrote" };
    let may_run_code = needs_approval || !toolbox.safe_mode;
    let report = validation_report(toolbox, &target.path, may_run_code).await;
    Ok(format!("{verb} {}.{report}", target.path.requested_name))
}

/// Writes or deletes the file, unless it has changed since `target` was read.
fn apply_if_unchanged(
    toolbox: &Toolbox,
    arguments: &PatchToolArgs,
    target: &PatchTarget,
    new_text: &str,
) -> Result<()> {
    let path = &arguments.path;
    let _lock = WRITE_LOCK.lock().unwrap_or_else(PoisonError::into_inner);
    ensure!(
        PatchTarget::read(toolbox, path)? == *target,
        "`{path}` has changed meanwhile; read it, and try again"
    );
    let has_bom = target.bytes.as_deref().and_then(encoding_rs::Encoding::for_bom).is_some();
    let result = match arguments.operation {
        PatchOperation::Delete => fs::remove_file(&target.path.entry_path),
        PatchOperation::Replace if has_bom => {
            replace_file(&target.path.real_path, &format!("{BOM}{new_text}"))
        }
        PatchOperation::Create | PatchOperation::Replace => {
            replace_file(&target.path.real_path, new_text)
        }
    };
    result.with_context(|| format!("cannot change `{path}`"))
}

fn read_if_exists(file: &Path) -> Result<Option<Vec<u8>>> {
    let Ok(metadata) = file.metadata() else { return Ok(None) };
    ensure!(metadata.is_file(), "it is not a file");
    ensure!(metadata.len() <= MAX_FILE_BYTES, "it is larger than {} MB", MAX_FILE_BYTES >> 20);
    Ok(Some(fs::read(file)?))
}

/// Replaces `old_string` with `new_string` in `before`, which must hold it exactly once.
fn replace_once(
    before: &str,
    PatchToolArgs { old_string, new_string, .. }: &PatchToolArgs,
) -> Result<String> {
    let old =
        old_string.as_deref().filter(|old| !old.is_empty()).context("give the `old_string`")?;
    let new = new_string.as_deref().context("give the `new_string`")?;
    // The `read` tool strips line endings, so the model cannot know whether the file uses CRLF.
    let uses_crlf = before.contains("\r\n") && before.contains(&to_crlf(old));
    let with_line_ends = |text: &str| if uses_crlf { to_crlf(text) } else { text.to_owned() };
    let old = with_line_ends(old);
    let new = with_line_ends(new);
    match (before.find(&old), before.rfind(&old)) {
        (None, _) => {
            bail!("the file does not hold `old_string`; read it, and copy the text exactly")
        }
        (first, last) if first == last => Ok(before.replacen(&old, &new, 1)),
        _ => bail!("the file holds `old_string` more than once; give more of the text around it"),
    }
}

/// Whether the user has listed the file, or a parent folder, as one to change without asking. A
/// link in such a folder does not extend that permission to its target.
fn is_writable_without_approval(toolbox: &Toolbox, file: &ConfinedPath) -> Result<bool> {
    let in_settings = toolbox.user_settings.config()?.tool_policy.write_paths;
    let root = toolbox.location.root.canonicalize()?;
    let is_listed = |path: &Path| {
        let mut listed = in_settings.iter().chain(&toolbox.write_paths);
        listed.any(|listed| path.starts_with(root.join(listed)))
    };
    Ok(is_listed(&file.real_path) && is_listed(&file.entry_path))
}

fn unified_diff(name: &str, before: &str, after: &str) -> String {
    let diff = similar::TextDiff::configure().timeout(DIFF_TIMEOUT).diff_lines(before, after);
    diff.unified_diff().header(name, name).to_string()
}

fn is_script(file: &ConfinedPath) -> bool {
    let name = file.real_name.to_lowercase();
    SCRIPT_SUFFIXES.iter().any(|suffix| name.ends_with(suffix))
}

/// Returns what `agac validate` says now, or nothing if no workflow can depend on the file. Checking
/// a workflow that is built in TypeScript or JavaScript runs its code.
async fn validation_report(toolbox: &Toolbox, file: &ConfinedPath, may_run_code: bool) -> String {
    let name = file.real_name.to_lowercase();
    let is_script = is_script(file);
    let is_validated = is_script || VALIDATED_SUFFIXES.iter().any(|suffix| name.ends_with(suffix));
    if name.starts_with("assistant/") || !is_validated {
        return String::new();
    }
    let project = toolbox.project();
    let workflows: Vec<_> =
        project.workflows().iter().filter(|workflow| workflow.is_builder() == is_script).collect();
    if workflows.is_empty() {
        return String::new();
    }
    if is_script && !may_run_code {
        return " It was not validated, as that would run code that nobody has approved.".into();
    }
    // A file among one workflow's definitions concerns only that workflow.
    let owner = workflows.iter().find(|workflow| {
        let folder =
            if is_script { workflow.dir.clone() } else { workflow.dir.join("agent_config") };
        folder.canonicalize().is_ok_and(|folder| file.real_path.starts_with(folder))
    });
    if owner.is_some() || !is_script {
        return validate(toolbox, owner.map(|workflow| workflow.name.clone())).await;
    }
    let mut report = String::new();
    for workflow in workflows {
        report += &validate(toolbox, Some(workflow.name.clone())).await;
    }
    report
}

/// Checks one workflow, or with `None` all that are written in YAML.
async fn validate(toolbox: &Toolbox, workflow: Option<String>) -> String {
    match commands::query(toolbox, ProjectQuery::Validation { workflow }).await {
        Ok(result) if result.is_success => {
            format!(" The validator finds no error.\n{}", result.text)
        }
        Ok(result) => format!(
            " The validator finds errors. You must mend those that your change caused, and \
             mention any others.\n{}",
            result.text
        ),
        Err(error) => format!(" It could not be validated: {error:#}"),
    }
}
