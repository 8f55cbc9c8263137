//! The input of a sandbox run: the scenario's, or else the workflow's, but never from a network.

use std::path::{Path, PathBuf};
use std::{fs, io};

use serde_json::Value;

use crate::config::display_path;
use crate::config::sandbox::ScenarioInput;
use crate::plan::{InputSource, Plan};
use agac_base::diagnostic::{Code, Findings};
use agac_base::environment::Environment;
use agac_base::scratch::ScratchDir;
use agac_data::input::DataSource;

/// Returns the folder that holds listed rows.
pub(super) fn replace_input(
    plan: &mut Plan,
    rows: Option<&ScenarioInput>,
    findings: &mut Findings,
) -> Option<ScratchDir> {
    let reads_files = plan.input_sources.iter().any(|feed| matches!(feed, InputSource::Files(_)));
    let api = plan.source.api.take().filter(|_| reads_files);
    if rows.is_some() && !reads_files {
        let message =
            format!("`{}` reads only other workflows, so `input` has no effect", plan.name);
        let hint = "put it in the scenario of the workflow that reads the files";
        findings.push(
            Code::Incompatible.error_without_span(message).with_hint_text(hint).into_warning(),
        );
    }
    match (rows, api) {
        (None, None) => {}
        (Some(ScenarioInput::Path(path)), _) => {
            plan.source.folder = plan.root.join(&path.value);
            if !plan.source.folder.exists() {
                let message = format!("there is no file or folder {}", path.value);
                let hint = "give its path from the project's root";
                findings
                    .push(Code::UnreadableFile.error_at(&path.span, message).with_hint_text(hint));
            }
        }
        (Some(ScenarioInput::Inline(rows)), _) => {
            let folder =
                findings.ok_or_report(write_rows(rows, &plan.environment).map_err(|error| {
                    Code::Environment
                        .error_without_span(format!("cannot write to a temporary folder: {error}"))
                }))?;
            plan.source = DataSource::from_folder(folder.path().to_owned());
            return Some(folder);
        }
        (None, Some(api)) => {
            let hint = format!("list sample rows under `input` in sandbox.{}.yml", plan.name);
            let finding = match latest_cached_response(&plan.source.folder) {
                Some(file) => {
                    let shown = display_path(&plan.root, &file);
                    plan.source = DataSource::from_folder(file);
                    let message =
                        format!("the input is {shown}, the last answer of {}", api.display_url());
                    Code::NoInput.error_without_span(message).into_warning()
                }
                None => Code::NoInput.error_without_span(format!(
                    "a sandbox run does not fetch its input from {}",
                    api.display_url()
                )),
            };
            findings.push(finding.with_hint(hint));
        }
    }
    None
}

fn write_rows(rows: &Value, environment: &Environment) -> io::Result<ScratchDir> {
    let folder = ScratchDir::new_in(&environment.temp_dir())?;
    fs::write(folder.path().join("input.json"), rows.to_string())?;
    Ok(folder)
}

fn latest_cached_response(cache: &Path) -> Option<PathBuf> {
    let files = fs::read_dir(cache).ok()?.flatten().map(|entry| entry.path());
    let files = files.filter(|file| file.extension().is_some_and(|end| end == "json"));
    files.max_by_key(|file| file.metadata().and_then(|found| found.modified()).ok())
}
