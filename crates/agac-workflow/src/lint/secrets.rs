//! Keys that are written where no model reads them: in a comment, in a default that every action
//! replaces, or beside tools alone. One that a model would read is an error of `config`.

use std::collections::BTreeMap;

use crate::config::{Project, WorkflowConfig};
use agac_base::diagnostic::{Code, Findings, Span};
use agac_base::secret;

pub(super) fn check(project: &Project, workflow: &WorkflowConfig, findings: &mut Findings) {
    let of_actions = workflow.actions.iter().map(|action| action.name.span.file.clone());
    let files = project.settings_files(&workflow.name).into_iter().chain(of_actions);
    let files: BTreeMap<_, _> = files.map(|file| (file.path.clone(), file)).collect();
    for file in files.values() {
        let pasted = secret::find_literal_keys(&file.text).into_iter();
        for range in pasted.filter(|range| secret::looks_like_secret(&file.text[range.clone()])) {
            let finding =
                Code::LiteralSecret.error_at(&Span::new(file, range), "this looks like a key");
            let hint = "move it to .env, and write the name of its variable here; replace the key \
                        if this file has been shared";
            findings.push(finding.with_hint_text(hint).without_excerpt().into_warning());
        }
    }
}
