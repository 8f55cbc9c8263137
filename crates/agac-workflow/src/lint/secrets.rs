//! Warns of API keys that are written where no model reads them: in a comment, in a default that
//! every action replaces, or beside tools alone. A key that a model would read is an error, which
//! `config` reports.

use std::collections::BTreeMap;

use agac_base::diagnostic::{Code, Findings, Span};
use agac_base::secret;

use crate::config::{Project, WorkflowConfig};

pub(super) fn check(project: &Project, workflow: &WorkflowConfig, findings: &mut Findings) {
    let action_files = workflow.actions.iter().map(|action| action.name.span.file.clone());
    let files = project.settings_files(&workflow.name).into_iter().chain(action_files);
    let files: BTreeMap<_, _> = files.map(|file| (file.path.clone(), file)).collect();
    for file in files.values() {
        let candidates = secret::find_literal_keys(&file.text).into_iter();
        for range in candidates.filter(|range| secret::looks_like_secret(&file.text[range.clone()]))
        {
            let finding =
                Code::LiteralSecret.error_at(&Span::new(file, range), "this looks like a key");
            let hint = "move it to .env, and write the name of its variable here; replace the key \
                        if this file has been shared";
            findings.push(finding.with_hint_text(hint).without_excerpt().into_warning());
        }
    }
}
