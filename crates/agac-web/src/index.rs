//! A run's records in a form that can be filtered and searched at once. Rows of the table are then
//! read from the store.

use std::ops::Range;

use anyhow::Result;
use serde_json::Value;
use uuid::Uuid;

use agac_engine::output::RunReport;
use agac_store::record::{ActionNode, Disposition, Outcome, RecordStep, RowTree, WorkflowGraph};
use agac_store::sqlite::{ReviewSubject, Store};

/// Past this much text, further records are listed and filtered, but not searched.
const MAX_SEARCH_TEXT_BYTES: usize = 512 << 20;

pub(super) struct RecordIndex {
    pub(super) graph: WorkflowGraph,
    pub(super) report: RunReport,
    /// By action.
    pub(super) entries: Vec<Vec<RecordIndexEntry>>,
    /// In lower case: each row, and what each action made of each record.
    search_text: String,
    pub(super) is_searchable: bool,
}

/// One record at one action.
pub(super) struct RecordIndexEntry {
    /// Of its row, in the input.
    pub(super) row_position: u64,
    pub(super) guid: Uuid,
    pub(super) disposition: Disposition,
    /// Its place among the causes of its action's report.
    pub(super) cause_index: Option<u8>,
    /// If it waits for a review.
    pub(super) review_subject: Option<Box<ReviewSubject>>,
    row_text: Range<u32>,
    output_text: Range<u32>,
}

impl RecordIndex {
    pub(super) fn build(store: &Store) -> Result<Self> {
        let graph: WorkflowGraph = store.load_setting()?;
        let (report, entries) =
            (RunReport::new(&graph), graph.nodes.iter().map(|_| Vec::new()).collect());
        let mut index = Self {
            graph: graph.clone(),
            report,
            entries,
            search_text: String::new(),
            is_searchable: true,
        };
        for family in store.resolved_row_trees(&graph)? {
            let family = family?;
            index.report.add_row_tree(&family);
            let row_text = index.append_searchable([family.row.data.value()], &family.row.file);
            for node in &graph.nodes {
                family
                    .steps(node)
                    .iter()
                    .for_each(|step| index.add_step(&family, node, step, &row_text));
            }
        }
        Ok(index)
    }

    fn add_step(
        &mut self,
        family: &RowTree,
        node: &ActionNode,
        step: &RecordStep,
        row_text: &Range<u32>,
    ) {
        let Some(disposition) = step.disposition() else { return };
        let (input, task) = (step.join_result.input(), step.task.as_deref());
        let guid = input.map_or(family.row.guid, |input| input.identity.guid);
        let outputs = match task.map(|task| &task.outcome) {
            Some(Outcome::Done(outputs)) => &outputs[..],
            _ => &[],
        };
        let reason = step.reason().unwrap_or_default();
        let own_text = self.append_searchable(outputs.iter().map(|it| it.data.value()), &reason);
        let causes = &self.report.actions[node.id].causes;
        let cause = step.failure().and_then(|it| causes.get_index_of(&it.cause)?.try_into().ok());
        let shown = task.and_then(|task| task.notes.review_fields.as_ref());
        let subject = input.zip(shown).filter(|_| disposition == Disposition::Deferred).map(
            |(input, shown)| {
                let (row, path) = (family.row.id, input.identity.path.clone());
                Box::new(ReviewSubject { row, path, key: ReviewSubject::compute_key(guid, shown) })
            },
        );
        let (position, row_text) = (family.row.position, row_text.clone());
        self.entries[node.id].push(RecordIndexEntry {
            row_position: position,
            guid,
            disposition,
            cause_index: cause,
            review_subject: subject,
            row_text,
            output_text: own_text,
        });
    }

    fn append_searchable<'a>(
        &mut self,
        values: impl IntoIterator<Item = &'a Value>,
        also: &str,
    ) -> Range<u32> {
        let start = self.search_text.len();
        values.into_iter().for_each(|value| self.append_value(value));
        self.append_text(also);
        start as u32..self.search_text.len() as u32
    }

    /// Without the keys, which every record would match.
    fn append_value(&mut self, value: &Value) {
        match value {
            Value::Null => {}
            Value::Bool(flag) => self.append_text(if *flag { "true" } else { "false" }),
            Value::Number(number) => self.append_text(number.as_str()),
            Value::String(text) => self.append_text(text),
            Value::Array(items) => items.iter().for_each(|item| self.append_value(item)),
            Value::Object(fields) => fields.values().for_each(|field| self.append_value(field)),
        }
    }

    fn append_text(&mut self, text: &str) {
        self.is_searchable &= self.search_text.len() + text.len() <= MAX_SEARCH_TEXT_BYTES;
        if self.is_searchable {
            self.search_text += &text.to_lowercase();
            self.search_text.push('\n');
        }
    }

    /// Tests whether an entry has every word: in its row, its output or its reason, or as the start
    /// of its id.
    pub(super) fn matcher(&self, words: &str) -> impl Fn(&RecordIndexEntry) -> bool {
        let words = words.to_lowercase();
        let words = words.split_whitespace().map(|word| {
            let may_be_id =
                word.len() >= 6 && word.chars().all(|c| c.is_ascii_hexdigit() || c == '-');
            (word.to_owned(), may_be_id)
        });
        let words: Vec<_> = words.collect();
        move |entry| {
            let texts = [&entry.output_text, &entry.row_text]
                .map(|it| &self.search_text[it.start as usize..it.end as usize]);
            let has = |word: &str| texts.iter().any(|text| text.contains(word));
            words.iter().all(|(word, may_be_id)| {
                has(word)
                    || *may_be_id
                        && entry
                            .guid
                            .hyphenated()
                            .encode_lower(&mut Uuid::encode_buffer())
                            .starts_with(word)
            })
        }
    }
}

impl RecordIndexEntry {
    /// `None` if the run has moved on since the entry was made.
    pub(super) fn find_step<'a>(
        &self,
        family: &'a RowTree,
        node: &ActionNode,
    ) -> Option<&'a RecordStep> {
        let guid = |step: &RecordStep| {
            step.join_result.input().map_or(family.row.guid, |it| it.identity.guid)
        };
        family
            .steps(node)
            .iter()
            .find(|step| guid(step) == self.guid && step.disposition().is_some())
    }
}
