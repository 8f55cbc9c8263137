//! Reads the settings of a review: a `kind: hitl` action, in which a person approves or rejects
//! records.

use agac_base::diagnostic::Code;

use super::reader::{ActionHeader, ActionReader, SettingLayers};
use crate::plan::Review;

const MAX_REJECTION_REASONS: usize = 20;
const DEFAULT_PORT: u16 = 3001;
const DEFAULT_TIMEOUT_SECONDS: u64 = 300;

impl ActionReader<'_> {
    pub(super) fn read_review(&mut self, layers: &SettingLayers, action: &ActionHeader) -> Review {
        let block = layers.merged.get("hitl");
        let instructions = block.and_then(|block| block.string_at("instructions"));
        let instructions = instructions.unwrap_or_default();
        if instructions.trim().is_empty() && action.is_well_formed {
            let message = format!("the review `{}` has no `hitl.instructions`", action.base_name());
            let hint = "tell the reviewer what to look for: `hitl: {instructions: ...}`";
            self.findings
                .push(Code::MissingKey.error_at(&action.name.span, message).with_hint_text(hint));
        }
        let reasons = block.map(|block| block.texts_at("rejection_reasons")).unwrap_or_default();
        if let Some(extra) = reasons.get(MAX_REJECTION_REASONS) {
            let message =
                format!("a review can have at most {MAX_REJECTION_REASONS} rejection reasons");
            self.findings.push(
                Code::Limit.error_at(&extra.span, message).with_hint_text("merge some of them"),
            );
        }
        self.reject_non_review_keys(layers);
        let number = |key| block.and_then(|block| block.number_at(key));
        let timeout = number("timeout").or(layers.merged.number_at("hitl_timeout"));
        let needs_comment = block.and_then(|block| block.flag_at("require_comment_on_reject"));
        Review {
            instructions,
            require_comment_on_reject: needs_comment != Some(false),
            rejection_reasons: reasons.into_iter().map(|reason| reason.value).collect(),
            port: number("port").map_or(DEFAULT_PORT, |port| port as u16),
            timeout: timeout.map_or(DEFAULT_TIMEOUT_SECONDS, |seconds| seconds as u64),
            auto_approves: self
                .environment
                .get_os(Review::AUTO_APPROVE_ENV_VAR)
                .is_some_and(|value| value.eq_ignore_ascii_case("true")),
        }
    }

    /// Refuses keys that make no sense on a review. They are ignored where it only inherits them.
    fn reject_non_review_keys(&mut self, layers: &SettingLayers) {
        if let Some(granularity) = layers.own.text_at("granularity")
            && !granularity.value.eq_ignore_ascii_case("file")
        {
            let message = "a review is shown all its records at once";
            let finding = Code::InvalidValue.error_at(&granularity.span, message);
            self.findings.push(finding.with_hint_text("remove `granularity`"));
        }
        for key in ["record_concurrency", "expect"] {
            if let Some(entry) =
                layers.own.entry(key).filter(|entry| entry.value.flag() != Some(false))
            {
                let message = format!("a review takes no `{key}`");
                self.findings.push(
                    Code::Incompatible
                        .error_at(&entry.key_span, message)
                        .with_hint_text("remove it"),
                );
            }
        }
    }
}
