//! The guide and the manual as files for a coding assistant, in the Agent Skills layout.

use super::Bundle;
use crate::agent::manual::{MANUAL, guide_with_links};

pub(crate) fn bundle() -> Bundle {
    let mut bundle = Bundle::default();
    for (name, text) in MANUAL {
        bundle.add(format!("references/{name}"), *text);
    }
    bundle.add("SKILL.md", guide_with_links());
    bundle
}
