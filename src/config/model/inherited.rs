//! Which inherited settings reach an action's model. One that was written for another vendor does
//! not, so that no key or record goes to the wrong server.

use super::key_variable;
use crate::config::action::Layers;
use crate::config::node::{Entry, Node};
use crate::diagnostic::{Code, Findings, Span};
use crate::vendors::Vendor;

/// An action's settings, without those that do not suit its vendor.
pub(super) struct Settled {
    pub(super) node: Node,
    /// The place of its `api_key`, if that is inherited and nothing says which vendor it is for.
    pub(super) unassigned_key: Option<Span>,
}

struct Inheritance<'a> {
    layers: &'a Layers<'a>,
    /// The action's `model_vendor`.
    vendor: String,
    is_endpoint: bool,
}

/// `project` is the project file. `vendor_params` are merged by key.
pub(super) fn settle(layers: &Layers, project: &Node, findings: &mut Findings) -> Settled {
    let vendor = layers.merged.word_at("model_vendor").unwrap_or_default();
    let is_endpoint = project.get("endpoints").is_some_and(|all| all.get(&vendor).is_some());
    let inheritance = Inheritance { layers, vendor, is_endpoint };
    inheritance.check_base_url(findings);
    let mut node = layers.merged.clone();
    for key in ["base_url", "api_key", "vendor_params"] {
        let Some(entries) = node.entries_mut() else { break };
        match inheritance.entry(key) {
            Some(entry) => entries.insert(key.to_owned(), entry),
            None => entries.shift_remove(key),
        };
    }
    Settled { node, unassigned_key: inheritance.unassigned_key() }
}

impl Inheritance<'_> {
    /// The indexes of the blocks of defaults that write `key`, weakest first.
    fn writers(&self, key: &str) -> impl DoubleEndedIterator<Item = usize> {
        let blocks = self.layers.inherited;
        (0..blocks.len()).filter(move |&index| blocks[index].entry(key).is_some())
    }

    /// The block from which the action takes `key`, unless it has its own.
    fn source(&self, key: &str) -> Option<usize> {
        let suitable = self.writers(key).rfind(|&index| self.suits(key, index));
        suitable.filter(|_| self.layers.own.entry(key).is_none())
    }

    fn entry(&self, key: &str) -> Option<Entry> {
        let mut writers: Vec<_> = self.writers(key).collect();
        // The strongest is taken from the merged action, where its version is filled in.
        let takes_strongest = self.layers.own.entry(key).is_some()
            || writers.pop().is_none_or(|index| self.suits(key, index));
        let weaker = writers.into_iter().filter(|&index| self.suits(key, index));
        let weaker = weaker.filter_map(|index| self.layers.inherited[index].entry(key));
        let strongest = self.layers.merged.entry(key).filter(|_| takes_strongest);
        weaker.chain(strongest).cloned().reduce(joined)
    }

    fn suits(&self, key: &str, index: usize) -> bool {
        match key {
            "base_url" | "api_key" if self.is_endpoint => false,
            "api_key" => self.key_suits(index),
            _ => {
                let theirs = self.layers.inherited[index].word_at("model_vendor");
                theirs.is_none_or(|theirs| self.is_akin_to(&theirs))
            }
        }
    }

    fn key_suits(&self, index: usize) -> bool {
        let ours = Vendor::parse(&self.vendor);
        let variable = self.variable(index);
        if ours.is_some_and(|ours| ours.owns_variable(&variable)) {
            return true;
        }
        // A key that is written beside an address belongs to that server.
        let goes_with_address = self.source("base_url") == Some(index);
        let mut stronger = self.layers.inherited[index..].iter();
        let written_for = self.vendor_at(index).or_else(|| stronger.find_map(named_vendor));
        match written_for {
            Some(theirs) if self.is_same_as(&theirs) => true,
            Some(_) => goes_with_address,
            None => {
                // With an address, `openai` stands for any server that speaks its protocol.
                let is_any_server =
                    ours == Some(Vendor::OpenAi) && self.entry("base_url").is_some();
                goes_with_address || is_any_server || !names_other_vendor(&variable, ours)
            }
        }
    }

    /// The variable that a block's `api_key` names. Empty if it names none.
    fn variable(&self, index: usize) -> String {
        let written = self.layers.inherited[index].text_at("api_key");
        written.and_then(|text| key_variable("api_key", &text).ok()).unwrap_or_default()
    }

    /// The vendor that a block names, or inherits from a weaker one.
    fn vendor_at(&self, index: usize) -> Option<String> {
        let blocks = &self.layers.inherited[..=index];
        let vendor = blocks.iter().rev().find_map(|block| block.word_at("model_vendor"));
        vendor.filter(|vendor| has_server(vendor))
    }

    fn is_same_as(&self, theirs: &str) -> bool {
        theirs == self.vendor
            || Vendor::parse(theirs)
                .is_some_and(|theirs| Some(theirs) == Vendor::parse(&self.vendor))
    }

    fn is_akin_to(&self, theirs: &str) -> bool {
        let vendors = Vendor::parse(theirs).zip(Vendor::parse(&self.vendor));
        theirs == self.vendor || vendors.is_some_and(|(theirs, ours)| theirs.is_akin_to(ours))
    }

    fn unassigned_key(&self) -> Option<Span> {
        let index = self.source("api_key").filter(|_| has_server(&self.vendor))?;
        let is_usual = Vendor::parse(&self.vendor)
            .is_some_and(|ours| ours.owns_variable(&self.variable(index)));
        let is_assigned =
            is_usual || self.vendor_at(index).is_some() || self.source("base_url") == Some(index);
        let entry = self.layers.inherited[index].entry("api_key").filter(|_| !is_assigned)?;
        Some(entry.key.clone())
    }

    /// Refuses an address that could neither be used nor passed over safely.
    fn check_base_url(&self, findings: &mut Findings) {
        let Layers { merged, own, inherited } = self.layers;
        let is_agent = merged.word_at("kind").as_deref() == Some("agent");
        let names_entry = merged.get("agent").is_some_and(|agent| agent.get("model").is_some());
        let ignored = if self.vendor.is_empty() {
            merged.entry("base_url")
        } else {
            own.entry("base_url").filter(|_| names_entry)
        };
        if let Some(entry) = ignored.filter(|_| is_agent) {
            let message = "`base_url` does not apply to an agent on one of the assistant's models";
            let hint =
                "remove it, or give the agent `model_vendor` and `model_name` and no `agent.model`";
            findings.push(Code::Incompatible.at(&entry.key, message).fix(hint).without_excerpt());
        }

        let Some(index) = self.source("base_url").filter(|_| has_server(&self.vendor)) else {
            return;
        };
        if let Some(theirs) = self.vendor_at(index).filter(|theirs| !self.is_akin_to(theirs))
            && let Some(entry) = inherited[index].entry("base_url")
        {
            let ours = &self.vendor;
            let message = format!(
                "this `base_url` is written where the vendor is `{theirs}`, but an action on \
                 `{ours}` inherits it"
            );
            let hint =
                "write `model_vendor` beside it, to say whose `base_url` and `api_key` these are";
            findings.push(Code::Incompatible.at(&entry.key, message).fix(hint).without_excerpt());
        }
    }
}

fn named_vendor(block: &&Node) -> Option<String> {
    block.word_at("model_vendor").filter(|vendor| has_server(vendor))
}

/// A vendor that runs in this process takes no address and no key.
fn has_server(vendor: &str) -> bool {
    !matches!(Vendor::parse(vendor), Some(Vendor::Embedded | Vendor::Fake))
}

/// Whether a variable is another vendor's usual one, or has that vendor's name in its own.
fn names_other_vendor(variable: &str, ours: Option<Vendor>) -> bool {
    let mut named: Vec<_> = variable.split('_').filter_map(Vendor::parse).collect();
    named.extend(
        Vendor::names().filter_map(Vendor::parse).filter(|vendor| vendor.owns_variable(variable)),
    );
    !named.is_empty() && ours.is_none_or(|ours| !named.contains(&ours))
}

fn joined(mut weaker: Entry, mut stronger: Entry) -> Entry {
    if let (Some(earlier), Some(later)) = (weaker.value.entries_mut(), stronger.value.entries_mut())
    {
        earlier.extend(std::mem::take(later));
        std::mem::swap(earlier, later);
    }
    stronger
}
