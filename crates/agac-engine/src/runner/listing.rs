//! Decides which files a run reads: those of its input folder, or a downloaded response of its API.
//! Files that rows name as attachments are not input themselves.

use std::collections::HashSet;
use std::ops::ControlFlow;
use std::path::PathBuf;
use std::time::Duration;

use agac_base::scratch::ScratchDir;
use agac_data::input::{
    ApiSource, DownloadReuse, InputColumnKind, InputFile, InputListing, SavedDownload,
};
use agac_workflow::plan::FieldRef;
use anyhow::{Context, Result};
use serde_json::Value;

use super::{RunStatus, WorkflowRunner};
use crate::actions::attached_files;
use crate::event::Event;
use crate::output::format;

/// The maximum age of a saved API response that an unfinished run reuses. It is under a day, so
/// that a nightly run downloads a new one.
const MAX_RESUMABLE_AGE: Duration = Duration::from_hours(12);
const IMAGE_EXTENSIONS: [&str; 5] = ["png", "jpg", "jpeg", "gif", "webp"];

/// What a command may do with the API response that is saved in the project.
#[derive(Clone, Copy)]
pub(super) struct ApiCachePolicy {
    /// Whether the command may reuse the response that an unfinished run read.
    pub(super) may_resume: bool,
    /// Whether a new response replaces the saved one. With `cache: true`, a stepped run saves its
    /// response even if this is false.
    pub(super) may_replace: bool,
}

/// The files that a run reads.
#[derive(Default)]
pub(super) struct RunInput {
    pub(super) listing: InputListing,
    /// The temporary folder of a response that is not saved in the project.
    _scratch: Option<ScratchDir>,
}

impl WorkflowRunner<'_> {
    /// Lists the input, downloading it first if need be. The list is empty if the run was
    /// interrupted.
    pub(super) fn list_input(&self, cache_policy: ApiCachePolicy) -> Result<RunInput> {
        let source = &self.plan.source;
        if let Some(api) = &source.api {
            return self.api_input(api, cache_policy);
        }
        let listing = source.list_files()?;
        let unused = listing.unused_exclusions.iter();
        self.report_input_warnings(
            unused.map(|entry| format!("`{entry}` in `exclude_files` matches no file")).collect(),
        );
        Ok(RunInput { listing: self.without_attachments(listing), _scratch: None })
    }

    fn api_input(&self, api: &ApiSource, cache_policy: ApiCachePolicy) -> Result<RunInput> {
        let single_file = |file| InputListing { files: vec![file], ..InputListing::default() };
        if let Some(response) = self.reusable_response(api, cache_policy)? {
            return Ok(RunInput { listing: single_file(response.file), _scratch: None });
        }
        let is_saved =
            cache_policy.may_replace || self.plan.is_stepped && api.reuse == DownloadReuse::Always;
        let scratch = if is_saved {
            None
        } else {
            let scratch = ScratchDir::new_in(&self.plan.environment.temp_dir());
            Some(scratch.context("cannot make a temporary folder")?)
        };
        let folder = scratch.as_ref().map_or(self.plan.source.folder.as_path(), ScratchDir::path);
        let fetch = self.interrupt.run_until_cancelled(api.fetch(folder));
        let Some(fetched) = self.runtime.block_on(fetch) else { return Ok(RunInput::default()) };
        let SavedDownload { file, warnings, .. } = fetched?;
        self.report_input_warnings(warnings);
        Ok(RunInput { listing: single_file(file), _scratch: scratch })
    }

    /// Returns the saved response if this run is to read it again, and warns that it does.
    fn reusable_response(
        &self,
        api: &ApiSource,
        cache_policy: ApiCachePolicy,
    ) -> Result<Option<SavedDownload>> {
        let Some(response) = api.saved_download(&self.plan.source.folder) else { return Ok(None) };
        let reason = match api.reuse {
            DownloadReuse::Always => {
                "as `cache` is true; to ask again, delete agent_io/_remote_cache/"
            }
            DownloadReuse::WhenResuming
                if cache_policy.may_resume && self.is_resuming(response.age)? =>
            {
                "to finish the run that read it; with `cache: false`, every run asks again"
            }
            DownloadReuse::WhenResuming | DownloadReuse::Never => return Ok(None),
        };
        (self.events)(Event::Warning(format!(
            "the input is the answer that {} gave {} ago, {reason}",
            api.display_url(),
            format::duration(response.age)
        )));
        Ok(Some(response))
    }

    /// Whether the last run is unfinished. New rows could make it pay again for what it has done.
    fn is_resuming(&self, response_age: Duration) -> Result<bool> {
        let Some(last) = self.store.last_invocation()? else { return Ok(false) };
        if last.command == "batch retrieve" || !self.store.open_batches()?.is_empty() {
            return Ok(true);
        }
        let unfinished = [RunStatus::Interrupted, RunStatus::OutOfQuota, RunStatus::Waiting]
            .map(RunStatus::name);
        let is_unfinished = last.status.is_none_or(|status| unfinished.contains(&status.as_str()));
        Ok(is_unfinished && response_age < MAX_RESUMABLE_AGE)
    }

    /// Leaves out the files that are sent to a model as attachments.
    fn without_attachments(&self, mut listing: InputListing) -> InputListing {
        let references = self.plan.actions.iter().flat_map(|action| &action.scope.attachments);
        let (from_rows, from_actions): (Vec<_>, Vec<_>) =
            references.partition(|reference| reference.namespace == "source");
        // The files that an action's output will name are not known yet. Images cannot be read as
        // input, so they are all assumed to be attachments.
        if !from_actions.is_empty() {
            listing.unsupported_files.retain(|file| {
                !IMAGE_EXTENSIONS.iter().any(|extension| file.has_extension(extension))
            });
        }
        let has_documents =
            listing.files.iter().any(|file| file.column_kind() == InputColumnKind::DocumentChunk);
        if from_rows.is_empty() || listing.unsupported_files.is_empty() && !has_documents {
            return listing;
        }
        let attached = self.files_attached_by_rows(&listing.files, &from_rows);
        let is_input =
            |file: &InputFile| !file.path.canonicalize().is_ok_and(|real| attached.contains(&real));
        listing
            .files
            .retain(|file| file.column_kind() != InputColumnKind::DocumentChunk || is_input(file));
        listing.unsupported_files.retain(is_input);
        listing
    }

    /// Returns the real paths of the files that rows name in these fields.
    fn files_attached_by_rows(
        &self,
        files: &[InputFile],
        fields: &[&FieldRef],
    ) -> HashSet<PathBuf> {
        let mut attached = HashSet::new();
        for file in files.iter().filter(|file| file.column_kind() != InputColumnKind::DocumentChunk)
        {
            // An error is reported when the file is staged.
            let _ = self.plan.source.read_file(file, &mut |row| {
                let row = Value::Object(row);
                for field in fields {
                    attached.extend(attached_files(&self.plan.root, &row, &field.path));
                }
                if self.interrupt.is_cancelled() {
                    ControlFlow::Break(())
                } else {
                    ControlFlow::Continue(())
                }
            });
        }
        attached
    }
}
