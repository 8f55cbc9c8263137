//! `prices` in the project file.

use std::collections::HashMap;
use std::sync::Arc;

use super::discovery::WorkflowDir;
use super::node::YamlNode;
use super::project::Project;
use super::prompts::PromptStore;
use super::{jinja, keys, shape};
use agac_base::diagnostic::{Code, Findings, quoted_list};
use agac_llm::TokenPrices;

/// By `model_name`.
pub(super) type ProjectPrices = HashMap<String, TokenPrices>;

const PRICE_KEYS: [&str; 5] = ["input", "output", "cache_read", "cache_write", "batch_discount"];

/// Half a price is refused, because the table would stand in for it in silence.
pub(super) fn check(project: &YamlNode, findings: &mut Findings) {
    for (model, entry) in project.get("prices").into_iter().flat_map(YamlNode::entries) {
        let needed = PRICE_KEYS[..2].iter().copied();
        let missing: Vec<_> = needed.filter(|key| entry.value.get(key).is_none()).collect();
        // A value of the wrong kind has been reported, and is null by now.
        let written = |key: &&str| entry.value.entries().any(|(name, _)| name == *key);
        let reported = !entry.value.is_map() || missing.iter().all(written);
        if !(missing.is_empty() || reported && findings.has_errors()) {
            let message = format!("the price of `{model}` lacks {}", quoted_list(missing));
            let hint = "write it as `{input: 0.5, output: 2}`, in dollars for a million tokens";
            findings.push(Code::MissingKey.error_at(&entry.key_span, message).with_hint_text(hint));
        }
    }
}

pub(super) fn read(project: &YamlNode) -> ProjectPrices {
    let entries = project.get("prices").into_iter().flat_map(YamlNode::entries);
    entries
        .filter_map(|(model, entry)| Some((model.to_owned(), read_rates(&entry.value)?)))
        .collect()
}

fn read_rates(entry: &YamlNode) -> Option<TokenPrices> {
    let [input, output, cache_read, cache_write, discount] =
        PRICE_KEYS.map(|key| entry.number_at(key));
    Some(TokenPrices {
        input: input?,
        output: output?,
        cache_read: cache_read.or(input)?,
        cache_write: cache_write.or(input)?,
        batch_discount: discount.unwrap_or(0.0),
    })
}

/// Those that can be read, for commands that must work while the project's files are broken.
pub fn load_prices(project: &Project, home: &WorkflowDir) -> ProjectPrices {
    let load = || {
        let (file, mut findings) =
            (project.read_file(&project.config_file()?).ok()?, Findings::default());
        let prompts = Arc::new(PromptStore::new(project, home));
        let mut node = jinja::load(project, &file, &prompts, &mut findings).ok()?;
        shape::check(&mut node, &keys::PROJECT_SHAPE, "the project file", &mut findings);
        Some(read(&node))
    };
    load().unwrap_or_default()
}
