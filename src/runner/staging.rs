//! Reads the input files into the store, before anything is spent.

use std::fs::File;
use std::ops::ControlFlow;
use std::time::SystemTime;

use anyhow::{Context, Result, anyhow, bail};
use serde_json::Value;

use super::limits::Extent;
use super::listing::{RunInput, SavedAnswer};
use super::{Runner, fitness, upstream};
use crate::digest::{Digest, Hasher};
use crate::engine::Settings;
use crate::error::UserError;
use crate::event::Event;
use crate::input::{self, Chunking, Columns, InputFile, Listing, Method, Splitter, chunk_row};
use crate::output::{failed_inputs, format};
use crate::plan::{Action, Feed, Function, Plan};
use crate::record::{FailedInput, Outdated};
use crate::store::Staging;
use crate::text::{clipped, printable};
use crate::watch::Owner;
use crate::workers::{Convention, Fault};

/// More faulty files than this are counted, and not described.
const MOST_PROBLEMS: usize = 20;
/// More warnings about the input than this are counted, and not shown.
const MOST_WARNINGS: usize = 10;

/// Why a file was not staged.
enum Refusal {
    /// Other files can still be read, so that all such faults are shown at once.
    File(UserError),
    Run(anyhow::Error),
}

impl From<crate::input::Error> for Refusal {
    fn from(error: crate::input::Error) -> Self {
        Self::File(UserError::from(&error))
    }
}

impl Runner<'_> {
    /// Reads the input, and checks that the workflow can work on it. False if it was interrupted.
    /// On that or an error, the store keeps the input that it had.
    pub(super) fn stage(&self, settings: &Settings, saved: SavedAnswer) -> Result<bool> {
        let Plan { source, feeds, .. } = self.plan;
        let reads_files = self.chunkings().next().is_some();
        if reads_files && !self.plan.needs_input() && source.api.is_none() && source.list().is_err()
        {
            let mut staging = self.store.begin_staging(Digest::default())?;
            staging.begin_file("run");
            staging.add(&Value::Object(Default::default()), self.file_feeds())?;
            upstream::stage(self.context, self.plan, settings, &mut staging, &self.events)?;
            return self.commit(staging, Extent::default()).map(|()| true);
        }
        let mut input = if reads_files { self.list_input(saved)? } else { RunInput::default() };
        if self.interrupt.is_cancelled() {
            return Ok(false);
        }
        let extent = self.extent(settings)?;
        let most_rows = extent.rows;
        input.listing.files.truncate(usize::try_from(extent.files).unwrap_or(usize::MAX));
        let listing = &input.listing;
        let stamps: Vec<_> = listing.files.iter().map(stamp).collect();
        let signature =
            signature(listing, &format!("{}{feeds:?}", source.settings_key()), most_rows);
        let only_files = feeds.iter().all(|feed| matches!(feed, Feed::Files(_)));
        if only_files && self.store.is_staged(signature)? && !self.splitter_files_changed()? {
            fitness::check(self.plan, &self.graph, &self.store)?;
            self.store.set(&extent)?;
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
            listing.files.iter().zip(stamps).find(|(file, was)| stamp(file) != *was)
        {
            bail!(
                UserError::conflict(format!(
                    "{} changed while the input was being read",
                    printable(&file.name)
                ))
                .with_hint("run again once it is written")
            );
        }
        upstream::stage(self.context, self.plan, settings, &mut staging, &self.events)?;
        self.commit(staging, extent).map(|()| true)
    }

    fn commit(&self, staging: Staging, extent: Extent) -> Result<()> {
        let Self { plan, graph, store, .. } = self;
        staging.commit(|| {
            fitness::check(plan, graph, store)?;
            store.forget_reads(&Owner::splitters())?;
            self.store_observations()?;
            for action in plan.actions.iter().filter(|action| action.rests_on_many_records()) {
                store.mark_unchecked(&action.name, Outdated::Input, store.next_invocation()?)?;
            }
            store.set(&extent)
        })
    }

    fn stage_files(&self, staging: &mut Staging, listing: &Listing, most_rows: u64) -> Result<()> {
        let mut problems = Vec::new();
        let mut warnings = Vec::new();
        let mut empty = Vec::new();
        for file in &listing.files {
            staging.begin_file(&file.name);
            let before = staging.rows();
            match self.stage_file(staging, file, most_rows, &mut warnings) {
                _ if self.interrupt.is_cancelled() => return Ok(()),
                Err(Refusal::Run(error)) => return Err(error),
                Err(Refusal::File(problem)) => problems.push(problem),
                Ok(unread) if !unread.is_empty() => {
                    let failed = FailedInput::new(file.name.clone(), unread);
                    staging
                        .fail_file(failed, self.file_feeds())
                        .context("cannot store the input")?;
                }
                Ok(_) if staging.rows() == before => empty.push(file.name.as_str()),
                Ok(_) => {}
            }
        }
        // A run that cannot start names the failed inputs among its errors.
        if !problems.is_empty() || staging.rows() == 0 {
            for FailedInput { file, faults, .. } in staging.failed() {
                problems
                    .extend(faults.iter().map(|fault| UserError::from(&fault.clone().of(file))));
            }
        }
        for file in &listing.unknown {
            let faults = vec![input::Fault::unknown_type()];
            staging.note_failed(FailedInput::new(file.name.clone(), faults));
        }
        self.warn(warnings);
        if problems.len() > MOST_PROBLEMS {
            let rest = problems.split_off(MOST_PROBLEMS).len() as u64;
            problems.push(UserError::invalid(format!(
                "{} cannot be read either",
                format::count(rest, "more file")
            )));
        }
        if let Some(error) = UserError::combine(problems) {
            bail!(error);
        }
        // An export that came out empty must not wipe yesterday's results from `target/`.
        if staging.rows() == 0 {
            bail!(
                UserError::invalid(format!(
                    "there are no rows in {}",
                    printable(&clipped(&empty.join(", "), 500))
                ))
                .with_hint(format!("put the input in {}", format::path(&self.plan.source.folder)))
            );
        }
        self.warn(empty.iter().map(|name| format!("{name} has no rows")).collect());
        Ok(())
    }

    /// A file is read once. Its rows go to every feed; a document is cut once for each.
    /// It returns what could not be read of the file.
    fn stage_file(
        &self,
        staging: &mut Staging,
        file: &InputFile,
        most_rows: u64,
        warnings: &mut Vec<String>,
    ) -> Result<Vec<input::Fault>, Refusal> {
        let unstored = |error: anyhow::Error| Refusal::Run(error.context("cannot store the input"));
        let all = self.file_feeds();
        let (mut rows, mut added) = (0, Ok(()));
        let reading = self.plan.source.read(file, &mut |row| {
            added = staging.add(&Value::Object(row), all);
            rows += 1;
            if rows >= most_rows || self.interrupt.is_cancelled() || added.is_err() {
                ControlFlow::Break(())
            } else {
                ControlFlow::Continue(())
            }
        });
        added.map_err(unstored)?;
        let reading = match reading {
            Err(error) if file.columns() == Columns::Content => return Ok(vec![error.fault]),
            reading => reading?,
        };
        warnings.extend(reading.warnings);
        let Some(text) = reading.text.filter(|text| !text.trim().is_empty()) else {
            return Ok(reading.unread);
        };
        for (feed, chunking) in self.chunkings() {
            let custom = match &chunking.method {
                Method::Custom(splitter) => self.split(splitter, chunking, &text, file)?,
                _ => Vec::new(),
            };
            chunking.check_custom(&text, &custom, file)?;
            let chunks = chunking.cut(&text, file)?.chain(custom.iter().map(String::as_str));
            let wanted = chunks.take(usize::try_from(most_rows).unwrap_or(usize::MAX));
            for chunk in wanted.take_while(|_| !self.interrupt.is_cancelled()) {
                staging.add(&chunk_row(chunk, file)?, feed).map_err(unstored)?;
            }
        }
        Ok(reading.unread)
    }

    fn split(
        &self,
        splitter: &Splitter,
        chunking: &Chunking,
        text: &str,
        file: &InputFile,
    ) -> Result<Vec<String>, Refusal> {
        let Splitter { name, digest, tokenizer, .. } = splitter;
        let function =
            Function { file: splitter.file.clone(), name: name.clone(), digest: *digest };
        let arguments = (text, chunking.size, chunking.overlap, tokenizer);
        let limit = self.first_actions().map(Action::function_limit).max().unwrap_or_default();
        let call = self.python.call(&function, Convention::Plain, arguments, limit);
        let refusal = |cause: &str, hint: &str| {
            Refusal::File(
                UserError::invalid(format!("{}: {cause}", printable(&file.name))).with_hint(hint),
            )
        };
        match self.runtime.block_on(call) {
            Ok(chunks) => serde_json::from_value(chunks).map_err(|_| {
                refusal(
                    &format!("`{name}` returned no list of strings"),
                    "return one for each chunk",
                )
            }),
            Err(Fault::Failed(failure)) => {
                let cause = [Some(failure.cause), failure.detail].into_iter().flatten();
                let hint = "it is called as `f(text, chunk_size, overlap, tokenizer_model)`";
                let cause = cause.collect::<Vec<_>>().join("\n");
                Err(refusal(&cause, failure.hint.as_deref().unwrap_or(hint)))
            }
            Err(Fault::Unavailable(error)) => Err(Refusal::Run(error)),
            Err(Fault::Stopped | Fault::Withheld) => {
                Err(Refusal::Run(anyhow!("the run was stopped")))
            }
        }
    }

    /// The feeds that read files, each as its bit.
    fn chunkings(&self) -> impl Iterator<Item = (u64, &Chunking)> {
        self.plan.feeds.iter().enumerate().filter_map(|(index, feed)| match feed {
            Feed::Files(chunking) => Some((1 << index, chunking)),
            Feed::Upstream { .. } => None,
        })
    }

    /// The bits of all feeds that read files.
    fn file_feeds(&self) -> u64 {
        self.chunkings().fold(0, |all, (feed, _)| all | feed)
    }

    pub(super) fn first_actions(&self) -> impl Iterator<Item = &Action> {
        self.plan.actions.iter().filter(|action| action.needs.is_empty())
    }

    pub(super) fn warn(&self, mut warnings: Vec<String>) {
        if warnings.len() > MOST_WARNINGS {
            let rest = warnings.split_off(MOST_WARNINGS).len() as u64;
            warnings.push(format!("and {} about the input", format::count(rest, "more warning")));
        }
        for text in warnings {
            (self.events)(Event::Warning(printable(&text).into_owned()));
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
fn stamp(file: &InputFile) -> Option<(u64, SystemTime)> {
    let metadata = file.path.metadata().ok()?;
    Some((metadata.len(), metadata.modified().ok()?))
}

/// Covers the files' bytes, since sizes and times can stay the same across an edit.
fn signature(listing: &Listing, settings: &str, most_rows: u64) -> Digest {
    let mut hasher = Hasher::new();
    hasher.part(env!("CARGO_PKG_VERSION")).part(input::READERS_VERSION.to_le_bytes());
    hasher.part(settings).part(most_rows.to_le_bytes());
    for file in &listing.files {
        let content = File::open(&file.path)
            .and_then(|opened| Ok(blake3::Hasher::new().update_reader(opened)?.finalize()));
        // The file's reader meets the same error, and reports it.
        let content = content.map_or_else(|error| error.to_string(), |hash| hash.to_string());
        hasher.part(&file.name).part(content);
    }
    for file in &listing.unknown {
        hasher.part(&file.name);
    }
    hasher.finish()
}
