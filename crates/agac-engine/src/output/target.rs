//! Brings `target/` into line with the store: stale files go, and whole-file formats are written.

use std::collections::{BTreeSet, HashSet};
use std::ffi::OsStr;
use std::fs::{self, File};
use std::io::{self, BufWriter, Write};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::{Context, Result};
use serde::{Deserialize, Serialize};
use uuid::Uuid;

use super::format::write_json_array;
use super::publisher::write_error_message;
use super::{ActionStatus, RunReport};
use agac_store::record::{
    ActionNode, Disposition, RecordStep, RowTree, TargetEnvelope, WorkflowGraph,
};
use agac_store::sqlite::{Store, StoredSetting};
use agac_workflow::plan::{OutputFormat, StateValues};

const STATE_FILE: &str = "state.json";
const PARTIAL_FILE: &str = ".agac-partial";

/// What agac has written below `target/`, noted before it is written. Nothing else is removed.
#[derive(Default, Serialize, Deserialize)]
struct TargetManifest {
    /// Folders of per-record files.
    folders: BTreeSet<String>,
    /// Files that hold all of one input file's records.
    files: BTreeSet<String>,
}

impl StoredSetting for TargetManifest {
    const NAME: &str = "target";
}

pub struct TargetDir<'a> {
    pub folder: PathBuf,
    store: &'a Store,
    graph: &'a WorkflowGraph,
}

pub(super) fn record_file_name(guid: Uuid) -> String {
    format!("{guid}.json")
}

/// Where a file is written before it is renamed into place. Globs such as `*.json` miss it.
pub fn partial_path(file: &Path) -> PathBuf {
    file.with_file_name(PARTIAL_FILE)
}

/// The files that agac may have written below `folder`, besides those of single records.
pub fn bundle_and_state_files(folder: &Path, store: &Store) -> Result<HashSet<PathBuf>> {
    let ours: TargetManifest = store.load_setting()?;
    let names = ours.files.iter().map(String::as_str).chain([STATE_FILE]);
    Ok(names.map(|name| folder.join(name)).collect())
}

impl<'a> TargetDir<'a> {
    /// Call it once the input is staged, and before anything is written.
    pub fn open(io_dir: &Path, store: &'a Store, graph: &'a WorkflowGraph) -> Result<Self> {
        let target = Self { folder: io_dir.join("target"), store, graph };
        let (mut ours, now): (TargetManifest, _) =
            (store.load_setting()?, target.expected_manifest()?);
        ours.folders.extend(now.folders);
        ours.files.extend(now.files);
        store.save_setting(&ours)?;
        target.remove_partials(&ours);
        Ok(target)
    }

    /// Removes the half-written files that a killed run has left.
    fn remove_partials(&self, ours: &TargetManifest) {
        let in_folders = ours.folders.iter().map(|name| self.folder.join(name).join(PARTIAL_FILE));
        let names = ours.files.iter().map(String::as_str).chain([STATE_FILE]);
        let beside_files = names.map(|name| partial_path(&self.folder.join(name)));
        for file in in_folders.chain(beside_files).collect::<BTreeSet<_>>() {
            // If the folder cannot be written to, the first result that goes there says so.
            let _ = fs::remove_file(file);
        }
    }

    fn expected_manifest(&self) -> Result<TargetManifest> {
        let (mut ours, inputs) = (TargetManifest::default(), self.store.file_names()?);
        for node in &self.graph.nodes {
            if node.output_format == OutputFormat::Records {
                ours.folders.insert(node.name.clone());
            }
            ours.files.extend(bundle_names(node, &inputs));
        }
        Ok(ours)
    }

    /// Finishes `target/`, and accounts for the run on the same walk through the store.
    pub(crate) fn sync_and_report(&self) -> Result<RunReport> {
        let mut report = RunReport::new(self.graph);
        // Equal sums of ids mean equal sets, so the usual run needs no list of them.
        let mut sums = vec![0u128; self.graph.nodes.len()];
        let mut unfinished = UnfinishedInputs::new(self.graph);
        for family in self.store.resolved_row_trees_without_source(self.graph)? {
            let family = family?;
            report.add_row_tree(&family);
            unfinished.add(&family);
            for node in &self.graph.nodes {
                sums[node.id] =
                    published_ids(&family, node).fold(sums[node.id], u128::wrapping_add);
            }
        }
        // Until a redo is over, the files that it has yet to replace must stay.
        if report.is_unfinished() && self.store.has_pending_redo()? {
            return Ok(report);
        }
        let (ours, wanted): (TargetManifest, _) =
            (self.store.load_setting()?, self.expected_manifest()?);
        self.remove_stale_records(&ours, &wanted, &sums)?;
        for name in ours.files.difference(&wanted.files) {
            let file = self.folder.join(name);
            remove_if_exists(&file).with_context(|| write_error_message(&file))?;
            let folders = file.ancestors().skip(1).take_while(|folder| *folder != self.folder);
            folders.for_each(remove_if_empty);
        }
        let failed =
            report.actions.iter().filter(|action| action.status(false) == ActionStatus::Failed);
        let is_failed = self.graph.with_descendants(failed.map(|action| action.node.id));
        for node in self.graph.nodes.iter().filter(|node| is_bundled(node)) {
            let is_whole =
                |file| !is_failed[node.id] && !unfinished.by_action[node.id].contains(&file);
            report.unwritten_files.extend(self.write_bundles(node, is_whole)?);
        }
        self.store.save_setting(&wanted)?;
        Ok(report)
    }

    pub(crate) fn write_state(&self, state: &StateValues) -> Result<()> {
        let file = self.folder.join(STATE_FILE);
        write_json(&file, state).with_context(|| write_error_message(&file))
    }

    /// Removes the files of records that are gone. `sums` are those of each action's ids.
    fn remove_stale_records(
        &self,
        ours: &TargetManifest,
        wanted: &TargetManifest,
        sums: &[u128],
    ) -> Result<()> {
        let nodes = self.graph.nodes.iter().filter(|node| wanted.folders.contains(&node.name));
        let mut stale = Vec::new();
        for node in nodes {
            let folder = self.folder.join(&node.name);
            if sum_of_ids(&folder).with_context(|| write_error_message(&folder))? != sums[node.id] {
                stale.push((node, HashSet::new()));
            }
        }
        // One walk through the store serves all the folders.
        if !stale.is_empty() {
            for family in self.store.resolved_row_trees_without_source(self.graph)? {
                let family = family?;
                for (node, live) in &mut stale {
                    live.extend(published_ids(&family, node).map(|guid| guid as u64));
                }
            }
        }
        let unwanted = ours.folders.difference(&wanted.folders).map(|name| (name, HashSet::new()));
        for (name, live) in stale.into_iter().map(|(node, live)| (&node.name, live)).chain(unwanted)
        {
            let folder = self.folder.join(name);
            let swept = for_each_record_file(&folder, |guid| {
                match live.contains(&(guid.as_u128() as u64)) {
                    true => Ok(()),
                    false => remove_if_exists(&folder.join(record_file_name(guid))),
                }
            });
            swept.with_context(|| write_error_message(&folder))?;
        }
        for name in &ours.folders {
            remove_if_empty(&self.folder.join(name));
        }
        Ok(())
    }

    /// A file that would not be whole stays as it is, since a reader cannot tell a part of it from
    /// the whole. It returns the names of those files.
    fn write_bundles(
        &self,
        node: &ActionNode,
        is_whole: impl Fn(u64) -> bool,
    ) -> Result<Vec<String>> {
        let names = bundle_names(node, &self.store.file_names()?);
        let mut unwritten = Vec::new();
        let mut records = self.store.records(self.graph, node)?.peekable();
        for (index, name) in names.iter().enumerate() {
            let of_file = std::iter::from_fn(|| {
                records.next_if(
                    |next| !matches!(next, Ok(r) if r.input.row.file_index != index as u64),
                )
            });
            if !is_whole(index as u64) {
                unwritten.push(name.clone());
                for record in of_file {
                    record?;
                }
                continue;
            }
            let of_file =
                of_file.filter(|next| !matches!(next, Ok(r) if !r.state.continues_downstream()));
            let file = self.folder.join(name);
            let written = replace_if_changed(&file, |out| match node.output_format {
                OutputFormat::Jsonl => {
                    of_file.map(|record| record.map(TargetEnvelope)).try_for_each(|record| {
                        serde_json::to_writer(&mut *out, &record?)?;
                        Ok(writeln!(out)?)
                    })
                }
                _ => write_json_array(out, of_file.map(|record| record.map(TargetEnvelope))),
            });
            written.with_context(|| write_error_message(&file))?;
        }
        Ok(unwritten)
    }
}

fn is_bundled(node: &ActionNode) -> bool {
    matches!(node.output_format, OutputFormat::Json | OutputFormat::Jsonl)
}

/// The input files of which a record is waiting at an action, or may yet reach it from above.
struct UnfinishedInputs<'a> {
    /// Empty if no action writes a file for each input file.
    nodes: &'a [Arc<ActionNode>],
    by_action: Vec<HashSet<u64>>,
}

impl<'a> UnfinishedInputs<'a> {
    fn new(graph: &'a WorkflowGraph) -> Self {
        let has_bundles = graph.nodes.iter().any(|node| is_bundled(node));
        let nodes = if has_bundles { &graph.nodes[..] } else { &[] };
        Self { nodes, by_action: vec![HashSet::new(); nodes.len()] }
    }

    fn add(&mut self, family: &RowTree) {
        let file = family.row.file_index;
        for node in self.nodes {
            let mut dispositions = family.steps(node).iter().filter_map(RecordStep::disposition);
            if dispositions.any(Disposition::is_waiting)
                || node.branches.iter().any(|&above| self.by_action[above].contains(&file))
            {
                self.by_action[node.id].insert(file);
            }
        }
    }
}

fn published_ids<'a>(
    family: &'a RowTree,
    node: &ActionNode,
) -> impl Iterator<Item = u128> + use<'a> {
    let records = family.records(node).filter(|record| record.state.continues_downstream());
    records.map(|record| record.identity.guid.as_u128())
}

/// One name below `target/` for each input file, in order. `a.csv` gives `a.json`, or `a.csv.json`
/// when another input would give that name too.
fn bundle_names(node: &ActionNode, inputs: &[String]) -> Vec<String> {
    let extension = match node.output_format {
        OutputFormat::Json => "json",
        OutputFormat::Jsonl => "jsonl",
        OutputFormat::Records | OutputFormat::None => return Vec::new(),
    };
    let stem = |input: &'_ String| {
        input.rsplit_once('.').map_or(input.as_str(), |(stem, _)| stem).to_owned()
    };
    let distinct = inputs.iter().map(|input| stem(input).to_lowercase()).collect::<HashSet<_>>();
    let name = |input| if distinct.len() == inputs.len() { stem(input) } else { input.clone() };
    inputs.iter().map(|input| format!("{}/{}.{extension}", node.name, name(input))).collect()
}

pub fn write_json(file: &Path, value: &impl Serialize) -> Result<()> {
    let text = serde_json::to_string_pretty(value)? + "\n";
    if fs::read(file).is_ok_and(|old| old == text.as_bytes()) {
        return Ok(());
    }
    let partial = partial_path(file);
    fs::create_dir_all(file.parent().unwrap_or(file))?;
    Ok(agac_base::permissions::replace_atomically(file, &partial, text.as_bytes())?)
}

/// Replaces `file` in one step, unless it already holds what `write` gives.
fn replace_if_changed(
    file: &Path,
    write: impl FnOnce(&mut BufWriter<File>) -> Result<()>,
) -> Result<()> {
    let hash = |path: &Path| -> io::Result<_> {
        Ok(blake3::Hasher::new().update_reader(File::open(path)?)?.finalize())
    };
    let partial = partial_path(file);
    fs::create_dir_all(file.parent().unwrap_or(file))?;
    let write_and_rename = || -> Result<()> {
        let mut out = BufWriter::new(agac_base::permissions::create_replacement(&partial, file)?);
        write(&mut out)?;
        out.flush()?;
        if hash(file).ok() == Some(hash(&partial)?) {
            return Ok(fs::remove_file(&partial)?);
        }
        // Otherwise a power cut could take the earlier file, and leave only a part of this one.
        if file.exists() {
            out.get_ref().sync_data()?;
        }
        Ok(fs::rename(&partial, file)?)
    };
    write_and_rename().inspect_err(|_| drop(fs::remove_file(&partial)))
}

fn for_each_record_file(
    folder: &Path,
    mut each: impl FnMut(Uuid) -> io::Result<()>,
) -> io::Result<()> {
    let entries = match fs::read_dir(folder) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(()),
        entries => entries?,
    };
    for entry in entries {
        parse_record_file_name(&entry?.file_name()).map_or(Ok(()), &mut each)?;
    }
    Ok(())
}

fn sum_of_ids(folder: &Path) -> io::Result<u128> {
    let mut sum = 0u128;
    for_each_record_file(folder, |guid| {
        sum = sum.wrapping_add(guid.as_u128());
        Ok(())
    })?;
    Ok(sum)
}

/// The id of the record whose file has this name.
pub fn parse_record_file_name(name: &OsStr) -> Option<Uuid> {
    let guid: uuid::fmt::Hyphenated = name.to_str()?.strip_suffix(".json")?.parse().ok()?;
    let guid = guid.into_uuid();
    (guid.get_version_num() == 5 && *name == *record_file_name(guid)).then_some(guid)
}

fn remove_if_exists(file: &Path) -> io::Result<()> {
    match fs::remove_file(file) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(()),
        result => result,
    }
}

fn remove_if_empty(folder: &Path) {
    // It fails, as it should, on a folder that holds anything.
    let _ = fs::remove_dir(folder);
}
