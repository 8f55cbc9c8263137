//! Reads `context_scope`, which says what an action may see: the fields that are sent to the model
//! (`observe`), that only its prompt may read (`passthrough`) or that are hidden (`drop`), and its
//! files of reference data (`seed`).

use std::path::PathBuf;
use std::sync::Arc;

use agac_base::diagnostic::{Code, SpannedText};
use agac_data::input::DataSource;
use indexmap::IndexMap;
use serde_json::Value;

use super::reader::ActionReader;
use super::versions::ActionVersion;
use super::yaml_node::YamlNode;
use super::{data_source, merge};
use crate::plan::{PerRecordSeed, Seed};

#[derive(Default)]
pub struct ScopeConfig {
    /// False if neither `observe` nor `passthrough` is written, so that the prompt decides.
    pub(crate) is_explicit: bool,
    /// The observed fields, each with the value that stands in if a record lacks it.
    pub observe: Vec<(SpannedText, Option<Value>)>,
    pub passthrough: Vec<SpannedText>,
    pub drop: Vec<SpannedText>,
    /// The list under `drops`, which merging extends with each `drop` of a replaced scope.
    pub(crate) extra_drops: Vec<SpannedText>,
    /// The fields in `drop` and `drops` that the project file drops for all its workflows.
    pub(crate) project_drops: Vec<String>,
    /// The data of each seed. It is `None` if the file could not be read, or if each record chooses
    /// it.
    pub seed: IndexMap<String, Option<Arc<Seed>>>,
    /// The seeds whose file is chosen by a field of each record.
    pub(crate) per_record_seeds: Vec<PerRecordSeed>,
    /// Each seed's name, with each file that it may come from.
    pub seed_files: Vec<(String, PathBuf)>,
}

impl ScopeConfig {
    /// Removes the inherited fields from a run-level action, which is given no record to take them
    /// from. `own` is the action as it is written.
    pub(super) fn remove_inherited_fields(
        &mut self,
        own: &YamlNode,
        version: Option<&ActionVersion>,
    ) {
        let lists = ["observe", "passthrough"].map(|key| own.get("context_scope")?.get(key));
        let items = lists.into_iter().flatten().flat_map(YamlNode::items);
        let fields = items.filter_map(|item| item.string().or_else(|| item.string_at("field")));
        let fields: Vec<_> = fields
            .map(|field| {
                version.map_or_else(|| field.clone(), |version| version.substitute(&field))
            })
            .collect();
        let is_own = |text: &SpannedText| {
            text.value.starts_with("state.")
                || fields.iter().any(|field| field.trim_end_matches('?') == text.value)
        };
        self.observe.retain(|(text, _)| is_own(text));
        self.passthrough.retain(is_own);
    }
}

impl ActionReader<'_> {
    /// Reads the scope of an action whose defaults are merged in, and loads its seed files.
    pub(super) fn read_scope(&mut self, action: &YamlNode) -> ScopeConfig {
        let empty = YamlNode::empty_map(&action.span);
        let scope = action.get("context_scope").unwrap_or(&empty);
        let observe = scope
            .items_at("observe")
            .iter()
            .filter_map(|item| self.read_observed_field(item))
            .collect();
        let mut seed = IndexMap::new();
        let mut per_record_seeds = Vec::new();
        let mut seed_files = Vec::new();
        for (name, entry) in scope.non_null_entries_at("seed") {
            let single = entry.value.get("file").unwrap_or(&entry.value);
            let choices = entry.value.non_null_entries_at("files");
            let files = choices.map(|(_, choice)| &choice.value).chain([single]);
            for file in files.filter_map(YamlNode::text) {
                // A file that is missing is reported when it is loaded, below.
                if let Ok(path) = self.assets.find_seed(&file) {
                    seed_files.push((name.to_owned(), path));
                }
            }
            let settings = self.read_seed_settings(&entry.value);
            if single.is_map() {
                per_record_seeds.extend(self.read_per_record_seed(name, &entry.value, &settings));
            }
            let data = single
                .text()
                .and_then(|file| self.assets.load_seed(&file, &settings, self.findings));
            seed.insert(name.to_owned(), data);
        }
        let project_drops =
            self.project_yaml.get("default_agent_config").map(merge::dropped_fields);
        let project_drops = project_drops.iter().flatten().filter_map(YamlNode::string).collect();
        ScopeConfig {
            is_explicit: scope.get("observe").or(scope.get("passthrough")).is_some(),
            observe,
            passthrough: scope.texts_at("passthrough"),
            drop: scope.texts_at("drop"),
            extra_drops: action.texts_at("drops"),
            project_drops,
            seed,
            per_record_seeds,
            seed_files,
        }
    }

    /// Reads an item of `observe`, and returns the field with the default for a missing value.
    fn read_observed_field(&mut self, item: &YamlNode) -> Option<(SpannedText, Option<Value>)> {
        let Some(mut field) = item.text().or_else(|| item.text_at("field")) else {
            if item.is_map() {
                let finding = Code::MissingKey.error_at(&item.span, "this item has no `field`");
                self.findings
                    .push(finding.with_hint_text("write `{field: source.note, optional: true}`"));
            }
            return None;
        };
        let mut is_optional = item.flag_at("optional") == Some(true);
        if field.value.ends_with('?') {
            field.value.pop();
            is_optional = true;
        }
        let default = item.get("default").map(YamlNode::to_json);
        Some((field, default.or(is_optional.then_some(Value::Null))))
    }

    /// Reads the settings that say how the tables of a seed are parsed.
    fn read_seed_settings(&mut self, block: &YamlNode) -> DataSource {
        if block.get("file").is_some() && block.get("select_by").or(block.get("files")).is_some() {
            let finding =
                Code::InvalidValue.error_at(&block.span, "this seed names its file in two ways");
            self.findings
                .push(finding.with_hint_text("keep `file`, or else `select_by` and `files`"));
        }
        let mut settings = DataSource::from_folder(PathBuf::new());
        data_source::read_file_settings(block, &mut settings, self.findings);
        settings
    }

    /// Reads a seed with `select_by` and `files`, whose file each record chooses.
    fn read_per_record_seed(
        &mut self,
        name: &str,
        block: &YamlNode,
        settings: &DataSource,
    ) -> Option<PerRecordSeed> {
        let files = block.get("files").filter(|files| files.non_null_entries().next().is_some());
        let (Some(field), Some(files)) = (block.text_at("select_by"), files) else {
            let message =
                "a seed needs a `file`, or `select_by` and `files` for each record to choose one";
            let hint = "write `{select_by: source.country, files: {fr: $file:fr.json}}`";
            self.findings
                .push(Code::MissingKey.error_at(&block.span, message).with_hint_text(hint));
            return None;
        };
        let files = files.non_null_entries().filter_map(|(value, entry)| {
            Some((
                value.to_owned(),
                self.assets.load_seed(&entry.value.text()?, settings, self.findings)?,
            ))
        });
        let files = files.collect();
        match field.value.trim().strip_prefix("source.").filter(|name| !name.contains(['.', '*'])) {
            Some(field) => Some(PerRecordSeed { name: name.into(), field: field.into(), files }),
            None => {
                let message = "`select_by` takes one top-level field of the input";
                let finding = Code::InvalidValue.error_at(&field.span, message);
                self.findings.push(finding.with_hint_text("write one such as `source.country`"));
                None
            }
        }
    }
}
