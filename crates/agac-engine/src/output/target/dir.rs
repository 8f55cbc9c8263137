//! Synchronizes `target/` with the store at the end of a run: it removes the files of records that
//! are gone, and writes the bundles, which each hold the records of one input file. The files of
//! single records are written during the run, by the publisher.

use std::collections::{BTreeSet, HashSet};
use std::path::{Path, PathBuf};
use std::{fs, io};

use agac_store::record::{ActionNode, RowTree, WorkflowGraph};
use agac_store::sqlite::Store;
use agac_workflow::plan::{OutputFormat, StateValues};
use anyhow::{Context, Result};

use super::bundles::{UnfinishedInputs, bundle_names, is_bundled, write_bundles};
use super::files::{
    PARTIAL_FILE, STATE_FILE, for_each_record_file, partial_path, record_file_name,
    remove_if_empty, remove_if_exists, write_error_message, write_json,
};
use super::manifest::TargetManifest;
use crate::output::report::RunReport;

/// A workflow's `target/` folder, with the store that it mirrors.
pub(crate) struct TargetDir<'a> {
    pub(crate) folder: PathBuf,
    store: &'a Store,
    graph: &'a WorkflowGraph,
    /// Whether the run has a limit, and so leaves the files of all other results alone.
    is_limited: bool,
}

impl<'a> TargetDir<'a> {
    /// Opens `target/`, and records in the store which paths this run may write. Call it once the
    /// input has been read into the store, and before anything is written.
    pub(crate) fn open(
        io_dir: &Path,
        store: &'a Store,
        graph: &'a WorkflowGraph,
        is_limited: bool,
    ) -> Result<Self> {
        let target = Self { folder: io_dir.join("target"), store, graph, is_limited };
        let mut written: TargetManifest = store.load_setting()?;
        let expected = target.expected_manifest()?;
        written.folders.extend(expected.folders);
        written.files.extend(expected.files);
        store.save_setting(&written)?;
        target.remove_partials(&written);
        Ok(target)
    }

    /// Removes the half-written files that a killed run has left.
    fn remove_partials(&self, written: &TargetManifest) {
        let in_folders =
            written.folders.iter().map(|name| self.folder.join(name).join(PARTIAL_FILE));
        let files = written.bundle_and_state_files(&self.folder);
        let beside_files = files.iter().map(|file| partial_path(file));
        for file in in_folders.chain(beside_files).collect::<BTreeSet<_>>() {
            // Usually there is no such file. An unwritable folder is reported when the first result
            // is written to it.
            let _ = fs::remove_file(file);
        }
    }

    /// Lists the folders and bundles that the present workflow and input require.
    fn expected_manifest(&self) -> Result<TargetManifest> {
        let inputs = self.store.file_names()?;
        let mut manifest = TargetManifest::default();
        for node in &self.graph.nodes {
            if node.output_format == OutputFormat::Records {
                manifest.folders.insert(node.name.clone());
            }
            manifest.files.extend(bundle_names(node, &inputs));
        }
        Ok(manifest)
    }

    /// Finishes `target/`, and builds the run's report from the same scan of the store.
    pub(crate) fn sync_and_report(&self) -> Result<RunReport> {
        let mut report = RunReport::new(self.graph);
        // Ids are hashes, so equal sums almost certainly mean equal sets. Comparing sums avoids
        // holding every id in memory.
        let mut id_sums = vec![0u128; self.graph.nodes.len()];
        let mut unfinished = UnfinishedInputs::new(self.graph);
        for row_tree in self.store.resolved_row_trees_without_source(self.graph)? {
            let row_tree = row_tree?;
            report.add_row_tree(&row_tree);
            unfinished.add(&row_tree);
            for node in &self.graph.nodes {
                id_sums[node.id] =
                    self.published_ids(&row_tree, node).fold(id_sums[node.id], u128::wrapping_add);
            }
        }
        // Until a redo is over, the files that it has yet to replace must stay.
        if report.is_unfinished() && self.store.has_pending_redo()? {
            return Ok(report);
        }
        let written: TargetManifest = self.store.load_setting()?;
        let expected = self.expected_manifest()?;
        self.remove_stale_records(&written, &expected, &id_sums)?;
        for name in written.files.difference(&expected.files) {
            self.remove_bundle(name)?;
        }
        let failed = report.actions.iter().filter(|action| action.has_failed());
        let is_failed = self.graph.with_descendants(failed.map(|action| action.node.id));
        for node in self.graph.nodes.iter().filter(|node| is_bundled(node)) {
            let is_whole =
                |file_index| !is_failed[node.id] && !unfinished.contains(node, file_index);
            let unwritten = write_bundles(&self.folder, self.store, self.graph, node, is_whole)?;
            for name in unwritten.iter().filter(|_| self.removes_outdated(node)) {
                self.remove_bundle(name)?;
            }
            report.unwritten_files.extend(unwritten);
        }
        self.store.save_setting(&expected)?;
        Ok(report)
    }

    /// Removes only the files that must go once they are outdated, for a run that writes nothing.
    pub(crate) fn remove_outdated_totals(&self) -> Result<()> {
        let nodes = self.graph.nodes.iter().filter(|node| self.removes_outdated(node));
        let mut totals: Vec<_> = nodes.map(|node| (node, HashSet::new())).collect();
        if totals.is_empty() {
            return Ok(());
        }
        let mut unfinished = UnfinishedInputs::new(self.graph);
        for row_tree in self.store.resolved_row_trees_without_source(self.graph)? {
            let row_tree = row_tree?;
            unfinished.add(&row_tree);
            for (node, kept_ids) in &mut totals {
                kept_ids.extend(self.published_ids(&row_tree, node).map(short_id));
            }
        }
        let inputs = self.store.file_names()?;
        for (node, kept_ids) in totals {
            if node.output_format == OutputFormat::Records {
                self.remove_records_except(&node.name, &kept_ids)?;
            }
            for (file_index, name) in (0..).zip(bundle_names(node, &inputs)) {
                if unfinished.contains(node, file_index) {
                    self.remove_bundle(&name)?;
                }
            }
        }
        Ok(())
    }

    pub(crate) fn write_state(&self, state: &StateValues) -> Result<()> {
        let file = self.folder.join(STATE_FILE);
        write_json(&file, state).with_context(|| write_error_message(&file))
    }

    /// Whether the action's files go as soon as they are outdated. A result that is made from many
    /// records does not show which, so an old one would pass for that of the present input.
    fn removes_outdated(&self, node: &ActionNode) -> bool {
        !self.is_limited && (node.is_ordered_by_file_tool || node.row_set.is_some())
    }

    /// Returns the ids of the records from one input row that have a file at `node`.
    fn published_ids<'t>(
        &self,
        row_tree: &'t RowTree,
        node: &ActionNode,
    ) -> impl Iterator<Item = u128> + use<'t> {
        let removes_outdated = self.removes_outdated(node);
        let records = row_tree.records(node).filter(move |record| {
            record.state.continues_downstream()
                && !(removes_outdated && record.outdated_reason().is_some())
        });
        records.map(|record| record.identity.guid.as_u128())
    }

    /// Removes a bundle, and the folders that this leaves empty.
    fn remove_bundle(&self, name: &str) -> Result<()> {
        let file = self.folder.join(name);
        remove_if_exists(&file).with_context(|| write_error_message(&file))?;
        for folder in file.ancestors().skip(1).take_while(|folder| *folder != self.folder) {
            remove_if_empty(folder);
        }
        Ok(())
    }

    /// Removes the files of records that are gone. `id_sums` has the sum of each action's record
    /// ids, and a folder whose files add up to that is assumed to be up to date.
    fn remove_stale_records(
        &self,
        written: &TargetManifest,
        expected: &TargetManifest,
        id_sums: &[u128],
    ) -> Result<()> {
        // Each action whose folder does not match the store is paired with the short ids of the
        // records to keep.
        let mut stale_actions = Vec::new();
        for node in self.graph.nodes.iter().filter(|node| expected.folders.contains(&node.name)) {
            let folder = self.folder.join(&node.name);
            let sum_on_disk = sum_of_ids(&folder).with_context(|| write_error_message(&folder))?;
            if sum_on_disk != id_sums[node.id] {
                stale_actions.push((node, HashSet::new()));
            }
        }
        // One walk through the store serves all the folders.
        if !stale_actions.is_empty() {
            for row_tree in self.store.resolved_row_trees_without_source(self.graph)? {
                let row_tree = row_tree?;
                for (node, kept_ids) in &mut stale_actions {
                    kept_ids.extend(self.published_ids(&row_tree, node).map(short_id));
                }
            }
        }
        for (node, kept_ids) in stale_actions {
            self.remove_records_except(&node.name, &kept_ids)?;
        }
        for name in written.folders.difference(&expected.folders) {
            self.remove_records_except(name, &HashSet::new())?;
        }
        for name in &written.folders {
            remove_if_empty(&self.folder.join(name));
        }
        Ok(())
    }

    fn remove_records_except(&self, action: &str, kept_ids: &HashSet<u64>) -> Result<()> {
        let folder = self.folder.join(action);
        let removed = for_each_record_file(&folder, |guid| {
            if kept_ids.contains(&short_id(guid.as_u128())) {
                return Ok(());
            }
            remove_if_exists(&folder.join(record_file_name(guid)))
        });
        removed.with_context(|| write_error_message(&folder))
    }
}

fn sum_of_ids(folder: &Path) -> io::Result<u128> {
    let mut sum = 0u128;
    for_each_record_file(folder, |guid| {
        sum = sum.wrapping_add(guid.as_u128());
        Ok(())
    })?;
    Ok(sum)
}

/// Returns the low half of an id, so that a set of many takes half the memory.
fn short_id(id: u128) -> u64 {
    id as u64
}
