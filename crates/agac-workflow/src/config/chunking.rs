//! Reads the settings that say how an action cuts text files into chunks, each of which becomes a
//! record.

use agac_base::diagnostic::{Code, Finding, SpannedText, closest_name};
use agac_data::input::{ChunkMethod, Chunking, Splitter, Tokenizer};

use super::reader::{ActionReader, SettingLayers};
use super::yaml_node::YamlNode;
use crate::paths::normalize_path;
use crate::plan::PythonFunction;

const BUILTIN_SPLIT_METHODS: [&str; 3] = ["tiktoken", "chars", "spacy"];

impl ActionReader<'_> {
    pub(super) fn read_chunking(&mut self, layers: &SettingLayers) -> Chunking {
        let default = Chunking::default();
        let size = find_chunk_setting(layers, &["chunk_size"]);
        let overlap = find_chunk_setting(layers, &["chunk_overlap", "overlap"]);
        let count = |node: Option<&YamlNode>| Some(node?.number()? as usize);
        let mut chunking = Chunking {
            size: count(size).unwrap_or(default.size).max(1),
            overlap: count(overlap).unwrap_or(default.overlap),
            method: self.read_split_method(layers).unwrap_or_else(|finding| {
                let method = ChunkMethod::Unknown {
                    cause: finding.message.clone(),
                    hint: finding.hint.clone().unwrap_or_default(),
                };
                // This is only a warning: tables are never chunked, so a project that reads only
                // tables still runs.
                self.findings.push(finding.into_warning());
                method
            }),
        };
        if chunking.overlap >= chunking.size
            && let Some(setting) = overlap.or(size)
        {
            let Chunking { size, overlap, .. } = chunking;
            let message = format!("an overlap of {overlap} leaves no room in a chunk of {size}");
            let finding = Code::InvalidValue.error_at(&setting.span, message);
            self.findings.push(finding.with_hint_text("set `chunk_overlap` below `chunk_size`"));
            chunking.overlap = 0;
        }
        chunking
    }

    fn read_split_method(&self, layers: &SettingLayers) -> Result<ChunkMethod, Finding> {
        let model = find_chunk_setting(layers, &["tokenizer_model"]).and_then(YamlNode::text);
        let tokenizer = || model.as_ref().map_or(Ok(Tokenizer::Cl100k), parse_tokenizer);
        let Some(name) = find_chunk_setting(layers, &["split_method"]).and_then(YamlNode::text)
        else {
            return tokenizer().map(ChunkMethod::Tokens);
        };
        match name.value.to_lowercase().as_str() {
            "tiktoken" => tokenizer().map(ChunkMethod::Tokens),
            "spacy" => tokenizer().map(ChunkMethod::Sentences),
            "chars" => Ok(ChunkMethod::Characters),
            _ => {
                let PythonFunction { file, name, digest } = self.find_splitter(&name)?;
                let tokenizer =
                    model.map_or(Tokenizer::DEFAULT_NAME.to_owned(), |model| model.value);
                Ok(ChunkMethod::Custom(Splitter { file, name, digest, tokenizer }))
            }
        }
    }

    /// Finds the Python function that a custom `split_method` names.
    fn find_splitter(&self, name: &SpannedText) -> Result<PythonFunction, Finding> {
        let tools_path = self
            .environment
            .non_empty("TOOLS_PATH")
            .map(|folder| normalize_path(&self.working_dir.join(folder)));
        let found = self.functions.find_by_file(name, tools_path.as_deref());
        found.map_err(|finding| {
            let hint = match closest_name(&name.value, BUILTIN_SPLIT_METHODS) {
                Some(suggestion) => format!("did you mean `{suggestion}`?"),
                None => {
                    let custom = finding.hint.as_deref().unwrap_or_default();
                    format!("set `split_method` to `tiktoken`, `chars` or `spacy`; or {custom}")
                }
            };
            finding.with_hint(hint)
        })
    }
}

fn parse_tokenizer(name: &SpannedText) -> Result<Tokenizer, Finding> {
    Tokenizer::from_name(&name.value).ok_or_else(|| {
        let finding =
            Code::InvalidValue.error_at(&name.span, format!("unknown tokenizer `{}`", name.value));
        finding.with_hint_text(
            "set `tokenizer_model` to `cl100k_base`, `o200k_base`, `p50k_base` or `r50k_base`",
        )
    })
}

/// Finds a setting, under any of its `spellings`, in the action or else in the nearest block of
/// defaults that has it. Within one block, `chunk_config` takes precedence over a bare key.
fn find_chunk_setting<'a>(layers: &SettingLayers<'a>, spellings: &[&str]) -> Option<&'a YamlNode> {
    let within = |block: &'a YamlNode| spellings.iter().find_map(|key| block.get(key));
    // The action's own values are taken from the merged settings, where they have been validated
    // and their templates rendered.
    let own = |key: &str| layers.own.get(key).and(layers.merged.get(key));
    let mut inherited = layers.inherited.iter().rev();
    own("chunk_config").and_then(within).or_else(|| own(spellings[0])).or_else(|| {
        inherited.find_map(|&layer| layer.get("chunk_config").and_then(within).or(within(layer)))
    })
}
