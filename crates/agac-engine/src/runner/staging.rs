//! Reads the input files into the store, before anything is spent.

use std::fs::File;
use std::ops::ControlFlow;
use std::time::SystemTime;

use anyhow::{Context, Result, anyhow, bail};
use serde_json::Value;

use super::limits::InputExtent;
use super::listing::{ApiCachePolicy, RunInput};
use super::{WorkflowRunner, fitness, upstream};
use crate::event::Event;
use crate::output::{failed_inputs, format};
use crate::scheduler::EngineSettings;
use crate::workers::{CallConvention, FunctionCallError};
use agac_base::digest::{Digest, DigestBuilder};
use agac_base::error::UserError;
use agac_base::text::{escape_controls, truncate_chars};
use agac_data::input::{
    self, ChunkMethod, Chunking, InputColumnKind, InputFile, InputListing, Splitter, chunk_row,
};
use agac_store::record::{FailedInput, OutdatedReason};
use agac_store::sqlite::StagingTransaction;
use agac_store::watch::WatchOwner;
use agac_workflow::plan::{Action, InputSource, Plan, PythonFunction};

/// More faulty files than this are counted, and not described.
const MAX_LISTED_ERRORS: usize = 20;
/// More warnings about the input than this are counted, and not shown.
const MAX_LISTED_WARNINGS: usize = 10;

/// Why a file was not staged.
enum StageFileError {
    /// Other files can still be read, so that all such faults are shown at once.
    File(UserError),
    Run(anyhow::Error),
}

impl From<agac_data::input::InputFileError> for StageFileError {
    fn from(error: agac_data::input::InputFileError) -> Self {
        Self::File(UserError::from(&error))
    }
}

impl WorkflowRunner<'_> {
    /// Reads the input, and checks that the workflow can work on it. False if it was interrupted.
    /// On that or an error, the store keeps the input that it had.
    pub(super) fn stage_input(
        &self,
        settings: &EngineSettings,
        saved: ApiCachePolicy,
    ) -> Result<bool> {
        let Plan { source, input_sources: feeds, .. } = self.plan;
        let reads_files = self.chunkings().next().is_some();
        if reads_files
            && !self.plan.needs_input()
            && source.api.is_none()
            && source.list_files().is_err()
        {
            let mut staging = self.store.begin_staging(Digest::default())?;
            staging.begin_file("run");
            staging.add_row(&Value::Object(Default::default()), self.file_source_mask())?;
            upstream::stage(self.context, self.plan, settings, &mut staging, &self.events)?;
            return self.commit_staging(staging, InputExtent::default()).map(|()| true);
        }
        let mut input = if reads_files { self.list_input(saved)? } else { RunInput::default() };
        if self.interrupt.is_cancelled() {
            return Ok(false);
        }
        let extent = self.input_extent(settings)?;
        let most_rows = extent.max_rows_per_file;
        input.listing.files.truncate(usize::try_from(extent.max_files).unwrap_or(usize::MAX));
        let listing = &input.listing;
        let stamps: Vec<_> = listing.files.iter().map(size_and_mtime).collect();
        let signature =
            input_signature(listing, &format!("{}{feeds:?}", source.settings_key()), most_rows);
        let only_files = feeds.iter().all(|feed| matches!(feed, InputSource::Files(_)));
        if only_files && self.store.is_staged(signature)? && !self.splitter_files_changed()? {
            fitness::check(self.plan, &self.graph, &self.store)?;
            self.store.save_setting(&extent)?;
            return Ok(true);
        }

        let mut staging = self.store.begin_staging(signature)?;
        if reads_files {
            self.stage_files(&mut staging, listing, most_rows)?;
        }
        if self.interrupt.is_cancelled() {
            return Ok(false);
        }
        // Otherwise the signature would stand for other rows than were read.
        if let Some((file, _)) =
            listing.files.iter().zip(stamps).find(|(file, was)| size_and_mtime(file) != *was)
        {
            bail!(
                UserError::conflict(format!(
                    "{} changed while the input was being read",
                    escape_controls(&file.name)
                ))
                .with_hint("run again once it is written")
            );
        }
        upstream::stage(self.context, self.plan, settings, &mut staging, &self.events)?;
        self.commit_staging(staging, extent).map(|()| true)
    }

    fn commit_staging(&self, staging: StagingTransaction, extent: InputExtent) -> Result<()> {
        let Self { plan, graph, store, .. } = self;
        staging.commit(|| {
            fitness::check(plan, graph, store)?;
            store.forget_reads(&WatchOwner::for_splitters())?;
            self.store_observations()?;
            for action in plan.actions.iter().filter(|action| action.depends_on_many_records()) {
                store.mark_unchecked(
                    &action.name,
                    OutdatedReason::Input,
                    store.next_invocation_id()?,
                )?;
            }
            store.save_setting(&extent)
        })
    }

    fn stage_files(
        &self,
        staging: &mut StagingTransaction,
        listing: &InputListing,
        most_rows: u64,
    ) -> Result<()> {
        let mut problems = Vec::new();
        let mut warnings = Vec::new();
        let mut empty = Vec::new();
        for file in &listing.files {
            staging.begin_file(&file.name);
            let before = staging.row_count();
            match self.stage_file(staging, file, most_rows, &mut warnings) {
                _ if self.interrupt.is_cancelled() => return Ok(()),
                Err(StageFileError::Run(error)) => return Err(error),
                Err(StageFileError::File(problem)) => problems.push(problem),
                Ok(unread) if !unread.is_empty() => {
                    let failed = FailedInput::new(file.name.clone(), unread);
                    staging
                        .mark_file_failed(failed, self.file_source_mask())
                        .context("cannot store the input")?;
                }
                Ok(_) if staging.row_count() == before => empty.push(file.name.as_str()),
                Ok(_) => {}
            }
        }
        // A run that cannot start names the failed inputs among its errors.
        if !problems.is_empty() || staging.row_count() == 0 {
            for FailedInput { file, errors: faults, .. } in staging.failed_inputs() {
                problems.extend(
                    faults.iter().map(|fault| UserError::from(&fault.clone().with_file(file))),
                );
            }
        }
        for file in &listing.unsupported_files {
            let faults = vec![input::InputReadError::unknown_file_type()];
            staging.add_failed_input(FailedInput::new(file.name.clone(), faults));
        }
        self.report_input_warnings(warnings);
        if problems.len() > MAX_LISTED_ERRORS {
            let rest = problems.split_off(MAX_LISTED_ERRORS).len() as u64;
            problems.push(UserError::invalid(format!(
                "{} cannot be read either",
                format::pluralize(rest, "more file")
            )));
        }
        if let Some(error) = UserError::combine(problems) {
            bail!(error);
        }
        // An export that came out empty must not wipe yesterday's results from `target/`.
        if staging.row_count() == 0 {
            bail!(
                UserError::invalid(format!(
                    "there are no rows in {}",
                    escape_controls(&truncate_chars(&empty.join(", "), 500))
                ))
                .with_hint(format!(
                    "put the input in {}",
                    format::display_path(&self.plan.source.folder)
                ))
            );
        }
        self.report_input_warnings(
            empty.iter().map(|name| format!("{name} has no rows")).collect(),
        );
        Ok(())
    }

    /// A file is read once. Its rows go to every feed; a document is cut once for each.
    /// It returns what could not be read of the file.
    fn stage_file(
        &self,
        staging: &mut StagingTransaction,
        file: &InputFile,
        most_rows: u64,
        warnings: &mut Vec<String>,
    ) -> Result<Vec<input::InputReadError>, StageFileError> {
        let unstored =
            |error: anyhow::Error| StageFileError::Run(error.context("cannot store the input"));
        let all = self.file_source_mask();
        let (mut rows, mut added) = (0, Ok(()));
        let reading = self.plan.source.read_file(file, &mut |row| {
            added = staging.add_row(&Value::Object(row), all);
            rows += 1;
            if rows >= most_rows || self.interrupt.is_cancelled() || added.is_err() {
                ControlFlow::Break(())
            } else {
                ControlFlow::Continue(())
            }
        });
        added.map_err(unstored)?;
        let reading = match reading {
            Err(error) if file.column_kind() == InputColumnKind::DocumentChunk => {
                return Ok(vec![error.error]);
            }
            reading => reading?,
        };
        warnings.extend(reading.warnings);
        let Some(text) = reading.text.filter(|text| !text.trim().is_empty()) else {
            return Ok(reading.unread_parts);
        };
        for (feed, chunking) in self.chunkings() {
            let custom = match &chunking.method {
                ChunkMethod::Custom(splitter) => {
                    self.run_splitter(splitter, chunking, &text, file)?
                }
                _ => Vec::new(),
            };
            chunking.check_custom_chunks(&text, &custom, file)?;
            let chunks = chunking.split_text(&text, file)?.chain(custom.iter().map(String::as_str));
            let wanted = chunks.take(usize::try_from(most_rows).unwrap_or(usize::MAX));
            for chunk in wanted.take_while(|_| !self.interrupt.is_cancelled()) {
                staging.add_row(&chunk_row(chunk, file)?, feed).map_err(unstored)?;
            }
        }
        Ok(reading.unread_parts)
    }

    fn run_splitter(
        &self,
        splitter: &Splitter,
        chunking: &Chunking,
        text: &str,
        file: &InputFile,
    ) -> Result<Vec<String>, StageFileError> {
        let Splitter { name, digest, tokenizer, .. } = splitter;
        let function =
            PythonFunction { file: splitter.file.clone(), name: name.clone(), digest: *digest };
        let arguments = (text, chunking.size, chunking.overlap, tokenizer);
        let limit = self.root_actions().map(Action::function_timeout).max().unwrap_or_default();
        let call = self.python.call(&function, CallConvention::Plain, arguments, limit);
        let refusal = |cause: &str, hint: &str| {
            StageFileError::File(
                UserError::invalid(format!("{}: {cause}", escape_controls(&file.name)))
                    .with_hint(hint),
            )
        };
        match self.runtime.block_on(call) {
            Ok(chunks) => serde_json::from_value(chunks).map_err(|_| {
                refusal(
                    &format!("`{name}` returned no list of strings"),
                    "return one for each chunk",
                )
            }),
            Err(FunctionCallError::Failed(failure)) => {
                let cause = [Some(failure.cause), failure.detail].into_iter().flatten();
                let hint = "it is called as `f(text, chunk_size, overlap, tokenizer_model)`";
                let cause = cause.collect::<Vec<_>>().join("\n");
                Err(refusal(&cause, failure.hint.as_deref().unwrap_or(hint)))
            }
            Err(FunctionCallError::Unavailable(error)) => Err(StageFileError::Run(error)),
            Err(FunctionCallError::Stopped | FunctionCallError::DryRun) => {
                Err(StageFileError::Run(anyhow!("the run was stopped")))
            }
        }
    }

    /// The feeds that read files, each as its bit.
    fn chunkings(&self) -> impl Iterator<Item = (u64, &Chunking)> {
        self.plan.input_sources.iter().enumerate().filter_map(|(index, feed)| match feed {
            InputSource::Files(chunking) => Some((1 << index, chunking)),
            InputSource::Upstream { .. } => None,
        })
    }

    /// The bits of all feeds that read files.
    fn file_source_mask(&self) -> u64 {
        self.chunkings().fold(0, |all, (feed, _)| all | feed)
    }

    pub(super) fn root_actions(&self) -> impl Iterator<Item = &Action> {
        self.plan.actions.iter().filter(|action| action.needs.is_empty())
    }

    pub(super) fn report_input_warnings(&self, mut warnings: Vec<String>) {
        if warnings.len() > MAX_LISTED_WARNINGS {
            let rest = warnings.split_off(MAX_LISTED_WARNINGS).len() as u64;
            warnings
                .push(format!("and {} about the input", format::pluralize(rest, "more warning")));
        }
        for text in warnings {
            (self.events)(Event::Warning(escape_controls(&text).into_owned()));
        }
    }

    /// Names the failed inputs, for a command that prints no summary of a run.
    pub(super) fn warn_of_failed_inputs(&self) -> Result<()> {
        let text = failed_inputs::describe(&self.store.failed_inputs()?);
        if !text.is_empty() {
            (self.events)(Event::Warning(text.trim_end().to_owned()));
        }
        Ok(())
    }
}

/// A file's size, and when it was last written.
fn size_and_mtime(file: &InputFile) -> Option<(u64, SystemTime)> {
    let metadata = file.path.metadata().ok()?;
    Some((metadata.len(), metadata.modified().ok()?))
}

/// Covers the files' bytes, since sizes and times can stay the same across an edit.
fn input_signature(listing: &InputListing, settings: &str, most_rows: u64) -> Digest {
    let mut hasher = DigestBuilder::new();
    hasher.add_part(env!("CARGO_PKG_VERSION")).add_part(input::READERS_VERSION.to_le_bytes());
    hasher.add_part(settings).add_part(most_rows.to_le_bytes());
    for file in &listing.files {
        let content = File::open(&file.path)
            .and_then(|opened| Ok(blake3::Hasher::new().update_reader(opened)?.finalize()));
        // The file's reader meets the same error, and reports it.
        let content = content.map_or_else(|error| error.to_string(), |hash| hash.to_string());
        hasher.add_part(&file.name).add_part(content);
    }
    for file in &listing.unsupported_files {
        hasher.add_part(&file.name);
    }
    hasher.finish()
}
