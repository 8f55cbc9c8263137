//! `context_scope` as it is written, with its seed files read.

use std::path::PathBuf;
use std::sync::Arc;

use indexmap::IndexMap;
use serde_json::Value;

use super::action::ActionReader;
use super::node::YamlNode;
use super::versions::ActionVersion;
use super::{data_source, merge};
use crate::plan::{PerRecordSeed, Seed};
use agac_base::diagnostic::{Code, SpannedText};
use agac_data::input::DataSource;

#[derive(Default)]
pub struct ScopeConfig {
    /// False if neither `observe` nor `passthrough` is written, so that the prompt decides.
    pub(crate) is_explicit: bool,
    /// Each with what stands in for a missing field.
    pub observe: Vec<(SpannedText, Option<Value>)>,
    pub passthrough: Vec<SpannedText>,
    pub drop: Vec<SpannedText>,
    /// The list under `drops`, which merging extends with each `drop` of a replaced scope.
    pub(crate) extra_drops: Vec<SpannedText>,
    /// Those of both lists that the project file writes, for all its workflows.
    pub(crate) project_drops: Vec<String>,
    /// `None` for a file that could not be read, or that each record chooses.
    pub seed: IndexMap<String, Option<Arc<Seed>>>,
    pub(crate) chosen_seeds: Vec<PerRecordSeed>,
    /// Each seed's name, with each file that it may come from.
    pub seed_files: Vec<(String, PathBuf)>,
}

impl ScopeConfig {
    /// A run-level action is given no record, so the fields that the defaults show other actions
    /// are not for it. `own` is the action as it is written.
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
    /// `action` is an action with its defaults merged in.
    pub(super) fn read_scope(&mut self, action: &YamlNode) -> ScopeConfig {
        let empty = YamlNode::empty_map(&action.span);
        let scope = action.get("context_scope").unwrap_or(&empty);
        let mut observe = Vec::new();
        for item in scope.get("observe").map_or(&[][..], YamlNode::items) {
            let Some(mut field) = item.text().or_else(|| item.text_at("field")) else {
                if item.is_map() {
                    let finding = Code::MissingKey.error_at(&item.span, "this item has no `field`");
                    self.findings.push(
                        finding.with_hint_text("write `{field: source.note, optional: true}`"),
                    );
                }
                continue;
            };
            let marked = field.value.ends_with('?') && field.value.pop().is_some();
            let optional = marked || item.flag_at("optional") == Some(true);
            let default = item.get("default").map(YamlNode::to_json);
            observe.push((field, default.or(optional.then_some(Value::Null))));
        }
        let (mut seed, mut chosen_seeds) = (IndexMap::new(), Vec::new());
        let mut seed_files = Vec::new();
        for (name, entry) in scope.get("seed").into_iter().flat_map(YamlNode::non_null_entries) {
            let single = entry.value.get("file").unwrap_or(&entry.value);
            let choices = entry.value.get("files").into_iter().flat_map(YamlNode::non_null_entries);
            let files = choices.map(|(_, choice)| &choice.value).chain([single]);
            for file in files.filter_map(YamlNode::text) {
                seed_files.extend(self.assets.find_seed(&file).map(|path| (name.to_owned(), path)));
            }
            let settings = self.read_seed_settings(&entry.value);
            if single.is_map() {
                chosen_seeds.extend(self.read_chosen_seed(name, &entry.value, &settings));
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
            chosen_seeds,
            seed_files,
        }
    }

    /// How the tables of the seed `block` are read.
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

    fn read_chosen_seed(
        &mut self,
        name: &str,
        block: &YamlNode,
        settings: &DataSource,
    ) -> Option<PerRecordSeed> {
        let files = block.get("files").filter(|files| files.non_null_entries().next().is_some());
        let Some((field, files)) = block.text_at("select_by").zip(files) else {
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
