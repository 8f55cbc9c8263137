//! `patch`

use std::fs;
use std::io::{self, Write};
use std::path::Path;
use std::sync::{Mutex, PoisonError};
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use serde::Deserialize;

use super::commands::agac;
use crate::agent::confine::{Confined, confine};
use crate::agent::mask::HIDDEN;
use crate::agent::{Approval, Attendant, Toolbox};

const MOST_BYTES: u64 = 10 << 20;
const BOM: &str = "\u{feff}";

/// Held from the last look at a file until it is written, so that no agent undoes another's edit.
static WRITING: Mutex<()> = Mutex::new(());

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(in crate::agent) struct Arguments {
    path: String,
    operation: Operation,
    content: Option<String>,
    old_string: Option<String>,
    new_string: Option<String>,
}

#[derive(Clone, Copy, PartialEq, Deserialize)]
#[serde(rename_all = "snake_case")]
enum Operation {
    Create,
    Replace,
    Delete,
}

pub(in crate::agent) async fn run(
    toolbox: &Toolbox,
    arguments: Arguments,
    attendant: &impl Attendant,
) -> Result<String> {
    let Arguments { path, operation, .. } = &arguments;
    ensure!(!path.ends_with('/'), "`{path}` names a folder, which is made with its first file");
    let look = || {
        let file = confine(&toolbox.location.root, toolbox.home.base(), path)?;
        let bytes = contents(&file.real).with_context(|| format!("cannot change `{path}`"))?;
        anyhow::Ok((file, bytes))
    };
    let seen = look()?;
    let (file, bytes) = &seen;
    let decoded = bytes.as_ref().map(|bytes| encoding_rs::UTF_8.decode(bytes));
    let after = match (operation, &decoded) {
        (Operation::Create, _) => Some(arguments.content.clone().context("give the `content`")?),
        (_, None) => bail!("there is no file `{path}`"),
        (Operation::Delete, _) => None,
        (Operation::Replace, Some((_, _, true))) => bail!("`{path}` is not UTF-8 text"),
        (Operation::Replace, Some((before, ..))) => Some(replaced(before, &arguments)?),
    };
    let (old, new) =
        (decoded.as_ref().map_or("", |it| &it.0), after.as_deref().unwrap_or_default());
    ensure!(
        new.matches(HIDDEN).count() <= old.matches(HIDDEN).count(),
        "`{HIDDEN}` stands for a key, which writing it would destroy; replace only the text around it"
    );
    if !is_writable(toolbox, file)? {
        let reason = match operation {
            Operation::Create if bytes.is_none() => "it creates a file",
            Operation::Create => "it overwrites a file",
            Operation::Replace => "it changes a file",
            Operation::Delete => "it deletes a file",
        };
        let reason = reason.into();
        let path = Some(file.names[1].clone());
        let diff = Some(diff(&file.names[1], old, new));
        let approval = Approval { tool: "patch", reason, path, diff, ..Approval::default() };
        toolbox.clear(approval, attendant).await?;
    }
    let done = {
        let _writing = WRITING.lock().unwrap_or_else(PoisonError::into_inner);
        ensure!(look()? == seen, "`{path}` has changed meanwhile; read it, and try again");
        let is_marked = bytes.as_deref().and_then(encoding_rs::Encoding::for_bom).is_some();
        let mark = if is_marked && *operation == Operation::Replace { BOM } else { "" };
        match after {
            Some(text) => replace_file(&file.real, &format!("{mark}{text}")).map(|()| "Wrote"),
            None => fs::remove_file(&file.entry).map(|()| "Deleted"),
        }
    };
    let done = done.with_context(|| format!("cannot change `{path}`"))?;
    Ok(format!("{done} {}.{}", file.names[0], findings(toolbox, file).await))
}

fn contents(file: &Path) -> Result<Option<Vec<u8>>> {
    let Ok(metadata) = file.metadata() else { return Ok(None) };
    ensure!(metadata.is_file(), "it is not a file");
    ensure!(metadata.len() <= MOST_BYTES, "it is larger than {} MB", MOST_BYTES >> 20);
    Ok(Some(fs::read(file)?))
}

fn replaced(before: &str, Arguments { old_string, new_string, .. }: &Arguments) -> Result<String> {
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
fn is_writable(toolbox: &Toolbox, file: &Confined) -> Result<bool> {
    let in_settings = toolbox.home.config()?.tool_policy.write_paths;
    let root = toolbox.location.root.canonicalize()?;
    let is_listed = |path: &Path| {
        let mut listed = in_settings.iter().chain(&toolbox.write_paths);
        listed.any(|listed| path.starts_with(root.join(listed)))
    };
    Ok(is_listed(&file.real) && is_listed(&file.entry))
}

fn diff(name: &str, before: &str, after: &str) -> String {
    let diff =
        similar::TextDiff::configure().timeout(Duration::from_secs(2)).diff_lines(before, after);
    diff.unified_diff().header(name, name).to_string()
}

/// In one step, with the permissions that it had.
pub(in crate::agent) fn replace_file(file: &Path, text: &str) -> io::Result<()> {
    let folder = file.parent().unwrap_or(file);
    fs::create_dir_all(folder)?;
    let mut draft = tempfile::Builder::new().make_in(folder, |path| fs::File::create_new(path))?;
    if let Ok(metadata) = file.metadata() {
        crate::permissions::copy_permissions(&metadata, draft.as_file())?;
    }
    draft.write_all(text.as_bytes())?;
    draft.as_file().sync_all()?;
    draft.persist(file)?;
    Ok(())
}

/// What `agac validate` says now, if a workflow may depend on the file.
async fn findings(toolbox: &Toolbox, file: &Confined) -> String {
    let (name, project) = (file.names[1].to_lowercase(), toolbox.project());
    let is_read = ["yml", "yaml", "md", "json", "py", "j2", "jinja", "jinja2"];
    if name.starts_with("assistant/")
        || !is_read.iter().any(|end| name.ends_with(&format!(".{end}")))
    {
        return String::new();
    }
    // Checking a builder workflow would run its code.
    let checked: Vec<_> = project.workflows().iter().filter(|it| !it.is_builder()).collect();
    let is_own = |dir: &Path| {
        dir.join("agent_config").canonicalize().is_ok_and(|dir| file.real.starts_with(dir))
    };
    let own = checked.iter().find(|it| is_own(&it.dir)).map(|it| format!("--agent={}", it.name));
    if checked.is_empty() {
        return String::new();
    }
    let args: Vec<_> = ["validate"].into_iter().chain(own.as_deref()).collect();
    match agac(toolbox, &args).await {
        Ok(ran) if ran.code == Some(0) => format!(" The validator finds no error.\n{}", ran.output),
        Ok(ran) => format!(
            " The validator finds errors. You must mend those that your change caused, and mention any others.\n{}",
            ran.output
        ),
        Err(error) => format!(" It could not be validated: {error:#}"),
    }
}
