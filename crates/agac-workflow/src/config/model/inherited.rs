//! Which inherited settings reach an action's model. One that was written for another vendor does
//! not, so that no key or record goes to the wrong server.

use super::parse_key_variable;
use crate::config::action::SettingLayers;
use crate::config::node::{YamlEntry, YamlNode};
use agac_base::diagnostic::{Code, Findings, Span};
use agac_llm::Vendor;

/// The settings that suit only the server that they were written for.
pub(crate) const SERVER_SETTINGS: [&str; 3] = ["base_url", "api_key", "vendor_params"];

const NAME_VENDOR_HINT: &str = "write `model_vendor` beside it, to say which vendor gets the key";

/// An action's settings, without those that do not suit its vendor.
pub(super) struct ResolvedModelSettings {
    pub(super) node: YamlNode,
    /// The place of its `api_key`, if nothing says which vendor that is for.
    pub(super) unassigned_key_span: Option<Span>,
}

struct ModelInheritance<'a> {
    layers: &'a SettingLayers<'a>,
    /// The action's `model_vendor`.
    vendor: String,
    is_endpoint: bool,
}

/// `project` is the project file. `vendor_params` are merged by key.
pub(super) fn resolve_settings(
    layers: &SettingLayers,
    project: &YamlNode,
    findings: &mut Findings,
) -> ResolvedModelSettings {
    let vendor = layers.merged.lowercase_at("model_vendor").unwrap_or_default();
    let is_endpoint = project.get("endpoints").is_some_and(|all| all.get(&vendor).is_some());
    let inheritance = ModelInheritance { layers, vendor, is_endpoint };
    inheritance.check_base_url(findings);
    inheritance.check_inherited_key(findings);
    inheritance.check_own_key(findings);
    let mut node = layers.merged.clone();
    for key in SERVER_SETTINGS {
        let Some(entries) = node.entries_mut() else { break };
        match inheritance.effective_entry(key) {
            Some(entry) => entries.insert(key.to_owned(), entry),
            None => entries.shift_remove(key),
        };
    }
    let unassigned_key =
        inheritance.unassigned_key_span().or_else(|| inheritance.versioned_key_span());
    ResolvedModelSettings { node, unassigned_key_span: unassigned_key }
}

impl ModelInheritance<'_> {
    /// The indexes of the blocks of defaults that write `key`, weakest first.
    fn layers_with_key(&self, key: &str) -> impl DoubleEndedIterator<Item = usize> {
        let blocks = self.layers.inherited;
        (0..blocks.len()).filter(move |&index| blocks[index].entry(key).is_some())
    }

    /// The block from which the action takes `key`, unless it has its own.
    fn source_layer(&self, key: &str) -> Option<usize> {
        let suitable = self.layers_with_key(key).rfind(|&index| self.is_applicable(key, index));
        suitable.filter(|_| self.layers.own.entry(key).is_none())
    }

    fn effective_entry(&self, key: &str) -> Option<YamlEntry> {
        let mut writers: Vec<_> = self.layers_with_key(key).collect();
        // The strongest is taken from the merged action, where its version is filled in.
        let takes_strongest = self.layers.own.entry(key).is_some()
            || writers.pop().is_none_or(|index| self.is_applicable(key, index));
        let weaker = writers.into_iter().filter(|&index| self.is_applicable(key, index));
        let weaker = weaker.filter_map(|index| self.layers.inherited[index].entry(key));
        let strongest = self.layers.merged.entry(key).filter(|_| takes_strongest);
        weaker.chain(strongest).cloned().reduce(merge_entries)
    }

    fn is_applicable(&self, key: &str, index: usize) -> bool {
        match key {
            "base_url" | "api_key" if self.is_endpoint => false,
            "api_key" => self.is_api_key_applicable(index) && !self.is_base_url_replaced(index),
            _ => {
                let theirs = self.layers.inherited[index].lowercase_at("model_vendor");
                theirs.is_none_or(|theirs| self.is_compatible_vendor(&theirs))
            }
        }
    }

    fn is_api_key_applicable(&self, index: usize) -> bool {
        let ours = Vendor::parse(&self.vendor);
        let variable = self.key_variable_at(index);
        if ours.is_some_and(|ours| ours.is_key_variable(&variable)) {
            return true;
        }
        // A key that is written beside an address belongs to that server.
        let goes_with_address = self.source_layer("base_url") == Some(index);
        let mut stronger = self.layers.inherited[index..].iter();
        let written_for = self.vendor_at(index).or_else(|| stronger.find_map(declared_vendor));
        match written_for {
            Some(theirs) if self.is_same_vendor(&theirs) => true,
            Some(_) => goes_with_address,
            None => {
                // With an address, `openai` stands for any server that speaks its protocol.
                let is_any_server =
                    ours == Some(Vendor::OpenAi) && self.effective_entry("base_url").is_some();
                goes_with_address || is_any_server || !names_other_vendor(&variable, ours)
            }
        }
    }

    /// The action's `base_url`.
    fn base_url(&self) -> Option<String> {
        self.effective_entry("base_url")?.value.string()
    }

    /// The block whose `base_url` holds where the block `index` is written.
    fn base_url_layer(&self, index: usize) -> Option<usize> {
        self.layers_with_key("base_url")
            .rfind(|&writer| writer <= index && self.is_applicable("base_url", writer))
    }

    /// Whether the key of a block is for a `base_url` which the action replaces with another server.
    fn is_base_url_replaced(&self, index: usize) -> bool {
        let writer = self.base_url_layer(index);
        let replaced = writer.filter(|_| writer != self.source_layer("base_url"));
        let theirs =
            replaced.and_then(|writer| self.layers.inherited[writer].string_at("base_url"));
        match (Vendor::parse(&self.vendor), theirs, self.base_url()) {
            (Some(vendor), Some(theirs), Some(ours)) => !vendor.is_same_server(&theirs, &ours),
            _ => false,
        }
    }

    /// Refuses a third party's `base_url` below a key that was written for another server. To pass
    /// over that key would only send the vendor's usual one in its place.
    fn check_inherited_key(&self, findings: &mut Findings) {
        let Some((vendor, address)) =
            Vendor::parse(&self.vendor).zip(self.effective_entry("base_url"))
        else {
            return;
        };
        let is_third_party = address.value.string().is_some_and(|url| vendor.is_third_party(&url));
        if !is_third_party || !vendor.is_hosted() || self.layers.own.entry("api_key").is_some() {
            return;
        }
        let Some(index) =
            self.layers_with_key("api_key").rfind(|&index| self.is_api_key_applicable(index))
        else {
            return;
        };
        let is_for_another_server = if self.base_url_layer(index).is_some() {
            self.is_base_url_replaced(index)
        } else {
            // Azure has no address but each user's own.
            vendor != Vendor::Azure
                && (self.vendor_at(index).is_some()
                    || !vendors_of_variable(&self.key_variable_at(index)).is_empty())
        };
        if is_for_another_server {
            let message = "the inherited `api_key` was not written for this `base_url`";
            let hint = "write `api_key` beside it, to say which key that server gets";
            findings.push(
                Code::Incompatible
                    .error_at(&address.key_span, message)
                    .with_hint_text(hint)
                    .without_excerpt(),
            );
        }
    }

    /// Refuses the action's own key if it is named for another vendor than the inherited one.
    fn check_own_key(&self, findings: &mut Findings) {
        let SettingLayers { merged, own, .. } = self.layers;
        let Some(vendor) = Vendor::parse(&self.vendor).filter(|vendor| vendor.is_hosted()) else {
            return;
        };
        let Some(key) = own.entry("api_key") else { return };
        if own.entry("model_vendor").is_some() || self.base_url().is_some() {
            return;
        }
        let mut named = vendors_of_variable(&api_key_variable(merged));
        named.retain(|other| other.is_hosted());
        let is_ours = |other: &Vendor| {
            *other == vendor || vendor == Vendor::Azure && *other == Vendor::OpenAi
        };
        if let Some(other) = named.first().filter(|_| !named.iter().any(is_ours)) {
            let message = format!(
                "this `api_key` is named for `{}`, but the action inherits the vendor `{}`",
                other.name(),
                self.vendor
            );
            findings.push(
                Code::Incompatible
                    .error_at(&key.key_span, message)
                    .with_hint_text(NAME_VENDOR_HINT),
            );
        }
    }

    /// The place of the action's own key, if each version chooses the server that gets it.
    fn versioned_key_span(&self) -> Option<Span> {
        let SettingLayers { merged, own, inherited } = self.layers;
        let varies = |key: &str| {
            let mut layers = inherited.iter().chain([own]).rev();
            layers.find_map(|layer| layer.string_at(key)) != merged.string_at(key)
        };
        let is_open = varies("model_vendor") && (self.base_url().is_none() || varies("base_url"));
        let key = own.entry("api_key").filter(|_| is_open && has_server(&self.vendor))?;
        Some(key.key_span.clone())
    }

    /// The variable that a block's `api_key` names. Empty if it names none.
    fn key_variable_at(&self, index: usize) -> String {
        api_key_variable(self.layers.inherited[index])
    }

    /// The vendor that a block names, or inherits from a weaker one.
    fn vendor_at(&self, index: usize) -> Option<String> {
        let blocks = &self.layers.inherited[..=index];
        let vendor = blocks.iter().rev().find_map(|block| block.lowercase_at("model_vendor"));
        vendor.filter(|vendor| has_server(vendor))
    }

    fn is_same_vendor(&self, theirs: &str) -> bool {
        theirs == self.vendor
            || Vendor::parse(theirs)
                .is_some_and(|theirs| Some(theirs) == Vendor::parse(&self.vendor))
    }

    fn is_compatible_vendor(&self, theirs: &str) -> bool {
        let vendors = Vendor::parse(theirs).zip(Vendor::parse(&self.vendor));
        theirs == self.vendor
            || vendors.is_some_and(|(theirs, ours)| theirs.is_compatible_with(ours))
    }

    fn unassigned_key_span(&self) -> Option<Span> {
        let index = self.source_layer("api_key").filter(|_| has_server(&self.vendor))?;
        let is_usual = Vendor::parse(&self.vendor)
            .is_some_and(|ours| ours.is_key_variable(&self.key_variable_at(index)));
        let is_assigned = is_usual
            || self.vendor_at(index).is_some()
            || self.source_layer("base_url") == Some(index);
        let entry = self.layers.inherited[index].entry("api_key").filter(|_| !is_assigned)?;
        Some(entry.key_span.clone())
    }

    /// Refuses an address that could neither be used nor passed over safely.
    fn check_base_url(&self, findings: &mut Findings) {
        let SettingLayers { merged, own, inherited } = self.layers;
        let is_agent = merged.lowercase_at("kind").as_deref() == Some("agent");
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
            findings.push(
                Code::Incompatible
                    .error_at(&entry.key_span, message)
                    .with_hint_text(hint)
                    .without_excerpt(),
            );
        }

        let Some(index) = self.source_layer("base_url").filter(|_| has_server(&self.vendor)) else {
            return;
        };
        if let Some(theirs) =
            self.vendor_at(index).filter(|theirs| !self.is_compatible_vendor(theirs))
            && let Some(entry) = inherited[index].entry("base_url")
        {
            let ours = &self.vendor;
            let message = format!(
                "this `base_url` is written where the vendor is `{theirs}`, but an action on \
                 `{ours}` inherits it"
            );
            let hint =
                "write `model_vendor` beside it, to say whose `base_url` and `api_key` these are";
            findings.push(
                Code::Incompatible
                    .error_at(&entry.key_span, message)
                    .with_hint_text(hint)
                    .without_excerpt(),
            );
        }
    }
}

/// Refuses the key of a branch's action if the `defaults` of an `include` give that action another
/// vendor. `outer` are the defaults around the `include`, and `block` its own.
pub(in crate::config) fn check_branch_key(
    action: &YamlNode,
    outer: &YamlNode,
    block: &YamlNode,
    findings: &mut Findings,
) {
    let is_settled = action.get("model_vendor").or(action.get("base_url")).is_some();
    let Some(key) = action.entry("api_key").filter(|_| !is_settled) else { return };
    let Some((before, after)) = declared_vendor(&outer).zip(declared_vendor(&block)) else {
        return;
    };
    let Some(vendor) = Vendor::parse(&after) else { return };
    if Vendor::parse(&before) != Some(vendor)
        && !vendors_of_variable(&api_key_variable(action)).contains(&vendor)
    {
        let message = format!(
            "this `api_key` would go to `{after}`, because an `include` changes the vendor from \
             `{before}`"
        );
        findings.push(
            Code::Incompatible
                .error_at(&key.key_span, message)
                .with_hint_text(NAME_VENDOR_HINT)
                .without_excerpt(),
        );
    }
}

fn api_key_variable(block: &YamlNode) -> String {
    let written = block.text_at("api_key");
    written.and_then(|text| parse_key_variable("api_key", &text).ok()).unwrap_or_default()
}

fn declared_vendor(block: &&YamlNode) -> Option<String> {
    block.lowercase_at("model_vendor").filter(|vendor| has_server(vendor))
}

/// A vendor that runs in this process takes no address and no key.
fn has_server(vendor: &str) -> bool {
    !matches!(Vendor::parse(vendor), Some(Vendor::Embedded | Vendor::Fake))
}

/// The vendors whose usual variable this is, or whose name it has in its own.
fn vendors_of_variable(variable: &str) -> Vec<Vendor> {
    let mut named: Vec<_> = variable.split('_').filter_map(Vendor::parse).collect();
    named.extend(
        Vendor::names().filter_map(Vendor::parse).filter(|vendor| vendor.is_key_variable(variable)),
    );
    named
}

fn names_other_vendor(variable: &str, ours: Option<Vendor>) -> bool {
    let named = vendors_of_variable(variable);
    !named.is_empty() && ours.is_none_or(|ours| !named.contains(&ours))
}

fn merge_entries(mut weaker: YamlEntry, mut stronger: YamlEntry) -> YamlEntry {
    if let (Some(earlier), Some(later)) = (weaker.value.entries_mut(), stronger.value.entries_mut())
    {
        earlier.extend(std::mem::take(later));
        std::mem::swap(earlier, later);
    }
    stronger
}
