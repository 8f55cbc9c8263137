//! `patch`

use std::fs;
use std::io::{self, Write};
use std::path::Path;
use std::sync::{Mutex, PoisonError};
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use serde::Deserialize;

use super::commands::run_agac;
use crate::confine::{ConfinedPath, confine_path};
use crate::mask::MASK_PLACEHOLDER;
use crate::{ApprovalRequest, Approver, Toolbox};

const MAX_FILE_BYTES: u64 = 10 << 20;
const BOM: &str = "\u{feff}";

/// Held from the last look at a file until it is written, so that no agent undoes another's edit.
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

pub(crate) async fn run(
    toolbox: &Toolbox,
    arguments: PatchToolArgs,
    attendant: &impl Approver,
) -> Result<String> {
    let PatchToolArgs { path, operation, .. } = &arguments;
    ensure!(!path.ends_with('/'), "`{path}` names a folder, which is made with its first file");
    let look = || {
        let file = confine_path(&toolbox.location.root, toolbox.user_settings.base_dir(), path)?;
        let bytes =
            read_if_exists(&file.real_path).with_context(|| format!("cannot change `{path}`"))?;
        anyhow::Ok((file, bytes))
    };
    let seen = look()?;
    let (file, bytes) = &seen;
    let decoded = bytes.as_ref().map(|bytes| encoding_rs::UTF_8.decode(bytes));
    let after = match (operation, &decoded) {
        (PatchOperation::Create, _) => {
            Some(arguments.content.clone().context("give the `content`")?)
        }
        (_, None) => bail!("there is no file `{path}`"),
        (PatchOperation::Delete, _) => None,
        (PatchOperation::Replace, Some((_, _, true))) => bail!("`{path}` is not UTF-8 text"),
        (PatchOperation::Replace, Some((before, ..))) => Some(replace_once(before, &arguments)?),
    };
    let (old, new) =
        (decoded.as_ref().map_or("", |it| &it.0), after.as_deref().unwrap_or_default());
    ensure!(
        new.matches(MASK_PLACEHOLDER).count() <= old.matches(MASK_PLACEHOLDER).count(),
        "`{MASK_PLACEHOLDER}` stands for a key, which writing it would destroy; replace only the text around it"
    );
    if !is_writable_without_approval(toolbox, file)? {
        let reason = match operation {
            PatchOperation::Create if bytes.is_none() => "it creates a file",
            PatchOperation::Create => "it overwrites a file",
            PatchOperation::Replace => "it changes a file",
            PatchOperation::Delete => "it deletes a file",
        };
        let reason = reason.into();
        let path = Some(file.relative_names[1].clone());
        let diff = Some(unified_diff(&file.relative_names[1], old, new));
        let approval =
            ApprovalRequest { tool: "patch", reason, path, diff, ..ApprovalRequest::default() };
        toolbox.require_approval(approval, attendant).await?;
    }
    let done = {
        let _writing = WRITE_LOCK.lock().unwrap_or_else(PoisonError::into_inner);
        ensure!(look()? == seen, "`{path}` has changed meanwhile; read it, and try again");
        let is_marked = bytes.as_deref().and_then(encoding_rs::Encoding::for_bom).is_some();
        let mark = if is_marked && *operation == PatchOperation::Replace { BOM } else { "" };
        match after {
            Some(text) => replace_file(&file.real_path, &format!("{mark}{text}")).map(|()| "Wrote"),
            None => fs::remove_file(&file.entry_path).map(|()| "Deleted"),
        }
    };
    let done = done.with_context(|| format!("cannot change `{path}`"))?;
    Ok(format!("{done} {}.{}", file.relative_names[0], validation_report(toolbox, file).await))
}

fn read_if_exists(file: &Path) -> Result<Option<Vec<u8>>> {
    let Ok(metadata) = file.metadata() else { return Ok(None) };
    ensure!(metadata.is_file(), "it is not a file");
    ensure!(metadata.len() <= MAX_FILE_BYTES, "it is larger than {} MB", MAX_FILE_BYTES >> 20);
    Ok(Some(fs::read(file)?))
}

fn replace_once(
    before: &str,
    PatchToolArgs { old_string, new_string, .. }: &PatchToolArgs,
) -> Result<String> {
    let old = old_string.as_deref().filter(|it| !it.is_empty()).context("give the `old_string`")?;
    let new = new_string.as_deref().context("give the `new_string`")?;
    // `read` shows no line ends, so the model cannot know which the file has.
    let windows = |text: &str| text.replace("\r\n", "\n").replace('\n', "\r\n");
    let (old, new) = match before.contains("\r\n") && before.contains(&windows(old)) {
        true => (windows(old), windows(new)),
        false => (old.into(), new.into()),
    };
    match (before.find(&old), before.rfind(&old)) {
        (None, _) => {
            bail!("the file does not hold `old_string`; read it, and copy the text exactly")
        }
        (first, last) if first == last => Ok(before.replacen(&old, &new, 1)),
        _ => bail!("the file holds `old_string` more than once; give more of the text around it"),
    }
}

/// Whether the user has listed the file, or a folder around it, as one to change without asking.
/// A link in such a folder does not extend that to the file that it leads to.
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
    let diff =
        similar::TextDiff::configure().timeout(Duration::from_secs(2)).diff_lines(before, after);
    diff.unified_diff().header(name, name).to_string()
}

/// In one step, with the permissions that it had.
pub(crate) fn replace_file(file: &Path, text: &str) -> io::Result<()> {
    let folder = file.parent().unwrap_or(file);
    fs::create_dir_all(folder)?;
    let mut draft = tempfile::Builder::new().make_in(folder, |path| fs::File::create_new(path))?;
    if let Ok(metadata) = file.metadata() {
        agac_base::permissions::copy_permissions(&metadata, draft.as_file())?;
    }
    draft.write_all(text.as_bytes())?;
    draft.as_file().sync_all()?;
    draft.persist(file)?;
    Ok(())
}

/// What `agac validate` says now, if a workflow may depend on the file.
async fn validation_report(toolbox: &Toolbox, file: &ConfinedPath) -> String {
    let (name, project) = (file.relative_names[1].to_lowercase(), toolbox.project());
    let is_read = ["yml", "yaml", "md", "json", "py", "j2", "jinja", "jinja2"];
    if name.starts_with("assistant/")
        || !is_read.iter().any(|end| name.ends_with(&format!(".{end}")))
    {
        return String::new();
    }
    // Checking a builder workflow would run its code.
    let checked: Vec<_> = project.workflows().iter().filter(|it| !it.is_builder()).collect();
    let is_own = |dir: &Path| {
        dir.join("agent_config").canonicalize().is_ok_and(|dir| file.real_path.starts_with(dir))
    };
    let own = checked.iter().find(|it| is_own(&it.dir)).map(|it| format!("--agent={}", it.name));
    if checked.is_empty() {
        return String::new();
    }
    let args: Vec<_> = ["validate"].into_iter().chain(own.as_deref()).collect();
    match run_agac(toolbox, &args).await {
        Ok(ran) if ran.exit_code == Some(0) => {
            format!(" The validator finds no error.\n{}", ran.output)
        }
        Ok(ran) => format!(
            " The validator finds errors. You must mend those that your change caused, and mention any others.\n{}",
            ran.output
        ),
        Err(error) => format!(" It could not be validated: {error:#}"),
    }
}
