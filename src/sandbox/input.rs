//! The input of a sandbox run: the scenario's, or else the workflow's, but never from a network.

use std::path::{Path, PathBuf};
use std::{fs, io};

use serde_json::Value;

use crate::config::sandbox::Rows;
use crate::config::show;
use crate::diagnostic::{Code, Findings};
use crate::environment::Environment;
use crate::input::Source;
use crate::plan::{Feed, Plan};
use crate::scratch::ScratchDir;

/// Returns the folder that holds listed rows.
pub(super) fn replace(
    plan: &mut Plan,
    rows: Option<&Rows>,
    findings: &mut Findings,
) -> Option<ScratchDir> {
    let reads_files = plan.feeds.iter().any(|feed| matches!(feed, Feed::Files(_)));
    let api = plan.source.api.take().filter(|_| reads_files);
    if rows.is_some() && !reads_files {
        let message =
            format!("`{}` reads only other workflows, so `input` has no effect", plan.name);
        let hint = "put it in the scenario of the workflow that reads the files";
        findings.push(Code::Incompatible.unplaced(message).fix(hint).warning());
    }
    match (rows, api) {
        (None, None) => {}
        (Some(Rows::Path(path)), _) => {
            plan.source.folder = plan.root.join(&path.value);
            if !plan.source.folder.exists() {
                let message = format!("there is no file or folder {}", path.value);
                let hint = "give its path from the project's root";
                findings.push(Code::UnreadableFile.at(&path.span, message).fix(hint));
            }
        }
        (Some(Rows::Listed(rows)), _) => {
            let folder = findings.keep(write(rows, &plan.environment).map_err(|error| {
                Code::Environment.unplaced(format!("cannot write to a temporary folder: {error}"))
            }))?;
            plan.source = Source::folder(folder.path().to_owned());
            return Some(folder);
        }
        (None, Some(api)) => {
            let hint = format!("list sample rows under `input` in sandbox.{}.yml", plan.name);
            let finding = match latest(&plan.source.folder) {
                Some(file) => {
                    let shown = show(&plan.root, &file);
                    plan.source = Source::folder(file);
                    let message =
                        format!("the input is {shown}, the last answer of {}", api.shown());
                    Code::NoInput.unplaced(message).warning()
                }
                None => Code::NoInput.unplaced(format!(
                    "a sandbox run does not fetch its input from {}",
                    api.shown()
                )),
            };
            findings.push(finding.hint(hint));
        }
    }
    None
}

fn write(rows: &Value, environment: &Environment) -> io::Result<ScratchDir> {
    let folder = ScratchDir::new_in(&environment.temp_dir())?;
    fs::write(folder.path().join("input.json"), rows.to_string())?;
    Ok(folder)
}

fn latest(cache: &Path) -> Option<PathBuf> {
    let files = fs::read_dir(cache).ok()?.flatten().map(|entry| entry.path());
    let files = files.filter(|file| file.extension().is_some_and(|end| end == "json"));
    files.max_by_key(|file| file.metadata().and_then(|found| found.modified()).ok())
}
