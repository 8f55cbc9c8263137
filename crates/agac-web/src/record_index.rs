//! An in-memory index of a run's records, which the page can filter and search quickly. An entry
//! holds only what filters need, and the records that are shown are then read from the store.
//!
//! The store gives its records as row trees. A row tree is one input row with all that was made
//! from it, and a step in it is one record at one action.

use std::ops::Range;

use agac_engine::output::RunReport;
use agac_store::record::{ActionNode, Disposition, Outcome, RecordStep, RowTree, WorkflowGraph};
use agac_store::sqlite::{ReviewSubject, Store};
use anyhow::Result;
use memchr::memmem::Finder;
use serde_json::Value;
use uuid::Uuid;

/// Once this much text is indexed, further records can be listed and filtered, but their text
/// cannot be searched.
const MAX_SEARCH_TEXT_BYTES: usize = 512 << 20;
/// A search word needs this many characters to be matched against the start of a record's id.
const MIN_ID_PREFIX_LENGTH: usize = 6;

pub(crate) struct RecordIndex {
    pub(crate) graph: WorkflowGraph,
    pub(crate) report: RunReport,
    /// The entries of each action, indexed by the action's id.
    pub(crate) entries: Vec<Vec<RecordIndexEntry>>,
    /// The text of all input rows and outputs, in lower case. Entries refer to ranges of it.
    search_text: String,
    /// Whether all text fitted into `search_text`.
    pub(crate) is_fully_searchable: bool,
}

/// One record at one action.
pub(crate) struct RecordIndexEntry {
    /// The position in the input of the row that the record comes from.
    pub(crate) row_position: u64,
    pub(crate) guid: Uuid,
    pub(crate) disposition: Disposition,
    /// For a failed record, the position of its cause among those in the action's report.
    pub(crate) cause_index: Option<u8>,
    /// For a record that waits for a review, the identity under which its decision is stored.
    pub(crate) review_subject: Option<Box<ReviewSubject>>,
    row_text: Range<u32>,
    output_text: Range<u32>,
}

impl RecordIndex {
    pub(crate) fn build(store: &Store) -> Result<Self> {
        let graph: WorkflowGraph = store.load_setting()?;
        let mut index = Self {
            graph: graph.clone(),
            report: RunReport::new(&graph),
            entries: graph.nodes.iter().map(|_| Vec::new()).collect(),
            search_text: String::new(),
            is_fully_searchable: true,
        };
        for tree in store.resolved_row_trees(&graph)? {
            let tree = tree?;
            index.report.add_row_tree(&tree);
            let row_text = index.append_searchable([tree.row.data.value()], &tree.row.file);
            for node in &graph.nodes {
                for step in tree.steps(node).iter() {
                    index.add_step(&tree, node, step, &row_text);
                }
            }
        }
        Ok(index)
    }

    fn add_step(
        &mut self,
        tree: &RowTree,
        node: &ActionNode,
        step: &RecordStep,
        row_text: &Range<u32>,
    ) {
        let Some(disposition) = step.disposition() else { return };
        let reason = step.reason().unwrap_or_default();
        let output_text = self.append_searchable(step_outputs(step), &reason);
        let causes = &self.report.actions[node.id].causes;
        let cause_index = step.failure().and_then(|failure| causes.get_index_of(&failure.cause));
        let is_waiting = disposition == Disposition::Deferred;
        self.entries[node.id].push(RecordIndexEntry {
            row_position: tree.row.position,
            guid: record_guid(tree, step),
            disposition,
            cause_index: cause_index.and_then(|index| index.try_into().ok()),
            review_subject: if is_waiting { review_subject(tree, step) } else { None },
            row_text: row_text.clone(),
            output_text,
        });
    }

    /// Adds `values` and `extra_text` to the search text, and returns the range that they take.
    fn append_searchable<'a>(
        &mut self,
        values: impl IntoIterator<Item = &'a Value>,
        extra_text: &str,
    ) -> Range<u32> {
        let start = self.search_text.len();
        for value in values {
            self.append_value(value);
        }
        self.append_text(extra_text);
        start as u32..self.search_text.len() as u32
    }

    /// Adds a value without its keys, which every record would match.
    fn append_value(&mut self, value: &Value) {
        match value {
            Value::Null => {}
            Value::Bool(flag) => self.append_text(if *flag { "true" } else { "false" }),
            Value::Number(number) => self.append_text(number.as_str()),
            Value::String(text) => self.append_text(text),
            Value::Array(items) => {
                for item in items {
                    self.append_value(item);
                }
            }
            Value::Object(fields) => {
                for field in fields.values() {
                    self.append_value(field);
                }
            }
        }
    }

    fn append_text(&mut self, text: &str) {
        if self.search_text.len() + text.len() > MAX_SEARCH_TEXT_BYTES {
            self.is_fully_searchable = false;
        }
        if self.is_fully_searchable {
            self.search_text += &text.to_lowercase();
            self.search_text.push('\n');
        }
    }

    /// Returns a test of whether an entry has every word of `search`: in its row, its output or its
    /// reason, or as the start of its id.
    pub(crate) fn matcher(&self, search: &str) -> impl Fn(&RecordIndexEntry) -> bool {
        let words: Vec<_> = search.to_lowercase().split_whitespace().map(SearchWord::new).collect();
        move |entry| words.iter().all(|word| self.has_word(entry, word))
    }

    fn has_word(&self, entry: &RecordIndexEntry, word: &SearchWord) -> bool {
        let is_in = |range: &Range<u32>| {
            let text = &self.search_text.as_bytes()[range.start as usize..range.end as usize];
            word.finder.find(text).is_some()
        };
        is_in(&entry.output_text) || is_in(&entry.row_text) || word.is_prefix_of(entry.guid)
    }
}

impl RecordIndexEntry {
    /// Finds the entry's step, which may be gone if the run has moved on since the index was built.
    pub(crate) fn find_step<'a>(
        &self,
        tree: &'a RowTree,
        node: &ActionNode,
    ) -> Option<&'a RecordStep> {
        tree.steps(node)
            .iter()
            .find(|step| record_guid(tree, step) == self.guid && step.disposition().is_some())
    }
}

struct SearchWord {
    finder: Finder<'static>,
    looks_like_id: bool,
}

impl SearchWord {
    fn new(text: &str) -> Self {
        let has_id_characters = text.chars().all(|c| c.is_ascii_hexdigit() || c == '-');
        let looks_like_id = text.len() >= MIN_ID_PREFIX_LENGTH && has_id_characters;
        Self { finder: Finder::new(text).into_owned(), looks_like_id }
    }

    fn is_prefix_of(&self, id: Uuid) -> bool {
        if !self.looks_like_id {
            return false;
        }
        let mut buffer = Uuid::encode_buffer();
        let id_text = id.hyphenated().encode_lower(&mut buffer);
        id_text.as_bytes().starts_with(self.finder.needle())
    }
}

/// Returns the outputs of a step, which has none unless it succeeded.
pub(crate) fn step_outputs(step: &RecordStep) -> impl ExactSizeIterator<Item = &Value> {
    let outputs = match step.task.as_ref().map(|task| &task.outcome) {
        Some(Outcome::Done(outputs)) => &outputs[..],
        _ => &[],
    };
    outputs.iter().map(|output| output.data.value())
}

/// Returns the id of a step's record, or that of its row if no record reached the action.
fn record_guid(tree: &RowTree, step: &RecordStep) -> Uuid {
    step.join_result.input().map_or(tree.row.guid, |input| input.identity.guid)
}

pub(crate) fn review_subject(tree: &RowTree, step: &RecordStep) -> Option<Box<ReviewSubject>> {
    let input = step.join_result.input()?;
    let fields = step.task.as_ref()?.notes.review_fields.as_ref()?;
    Some(Box::new(ReviewSubject {
        row: tree.row.id,
        path: input.identity.path.clone(),
        key: ReviewSubject::compute_key(input.storage_guid(), fields),
    }))
}
