//! How an action cuts text files.

use super::action::{Layers, Reader};
use super::library::normal;
use super::node::Node;
use crate::diagnostic::{Code, Finding, Text, nearest};
use crate::input::{Chunking, Method, Splitter, Tokenizer};
use crate::plan::Function;

const METHODS: [&str; 3] = ["tiktoken", "chars", "spacy"];

impl Reader<'_> {
    pub(super) fn chunking(&mut self, layers: &Layers) -> Chunking {
        let usual = Chunking::default();
        let size = setting(layers, &["chunk_size"]);
        let overlap = setting(layers, &["chunk_overlap", "overlap"]);
        let count = |node: Option<&Node>| Some(node?.number()? as usize);
        let mut chunking = Chunking {
            size: count(size).unwrap_or(usual.size).max(1),
            overlap: count(overlap).unwrap_or(usual.overlap),
            method: self.method(layers).unwrap_or_else(|finding| {
                let method = Method::Unknown {
                    cause: finding.message.clone(),
                    hint: finding.hint.clone().unwrap_or_default(),
                };
                // Tables are never cut, so a project that reads only those still runs.
                self.findings.push(finding.warning());
                method
            }),
        };
        if let Some(place) = overlap.or(size).filter(|_| chunking.overlap >= chunking.size) {
            let Chunking { size, overlap, .. } = chunking;
            let message = format!("an overlap of {overlap} leaves no room in a chunk of {size}");
            let finding = Code::InvalidValue.at(&place.span, message);
            self.findings.push(finding.fix("set `chunk_overlap` below `chunk_size`"));
            chunking.overlap = 0;
        }
        chunking
    }

    fn method(&self, layers: &Layers) -> Result<Method, Finding> {
        let model = setting(layers, &["tokenizer_model"]).and_then(Node::text);
        let tokenizer = || model.as_ref().map_or(Ok(Tokenizer::Cl100k), tokenizer);
        let Some(name) = setting(layers, &["split_method"]).and_then(Node::text) else {
            return tokenizer().map(Method::Tokens);
        };
        match name.value.to_lowercase().as_str() {
            "tiktoken" => tokenizer().map(Method::Tokens),
            "spacy" => tokenizer().map(Method::Sentences),
            "chars" => Ok(Method::Characters),
            _ => {
                let Function { file, name, digest } = self.splitter(&name)?;
                let tokenizer = model.map_or(Tokenizer::USUAL.to_owned(), |model| model.value);
                Ok(Method::Custom(Splitter { file, name, digest, tokenizer }))
            }
        }
    }

    fn splitter(&self, name: &Text) -> Result<Function, Finding> {
        let named = self.environment.non_empty("TOOLS_PATH");
        let folder = named.and_then(|folder| std::path::absolute(folder).ok());
        let found = self.functions.find_by_file(name, folder.map(|it| normal(&it)).as_deref());
        found.map_err(|finding| {
            let hint = match nearest(&name.value, METHODS) {
                Some(near) => format!("did you mean `{near}`?"),
                None => {
                    let custom = finding.hint.as_deref().unwrap_or_default();
                    format!("set `split_method` to `tiktoken`, `chars` or `spacy`; or {custom}")
                }
            };
            finding.hint(hint)
        })
    }
}

fn tokenizer(name: &Text) -> Result<Tokenizer, Finding> {
    Tokenizer::named(&name.value).ok_or_else(|| {
        let finding =
            Code::InvalidValue.at(&name.span, format!("unknown tokenizer `{}`", name.value));
        finding
            .fix("set `tokenizer_model` to `cl100k_base`, `o200k_base`, `p50k_base` or `r50k_base`")
    })
}

/// From the strongest layer that has it. Within a layer, `chunk_config` beats a bare key.
fn setting<'a>(layers: &Layers<'a>, spellings: &[&str]) -> Option<&'a Node> {
    let within = |block: &'a Node| spellings.iter().find_map(|key| block.get(key));
    // The action's own values are taken from the merged ones, which are checked and filled in.
    let own = |key: &str| layers.own.get(key).and(layers.merged.get(key));
    let mut inherited = layers.inherited.iter().rev();
    own("chunk_config").and_then(within).or_else(|| own(spellings[0])).or_else(|| {
        inherited.find_map(|&layer| layer.get("chunk_config").and_then(within).or(within(layer)))
    })
}
