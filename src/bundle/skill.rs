//! The guide and the manual as files for a coding assistant, in the Agent Skills layout.

use agac_agent::manual::{PAGES, guide_with_links};

use super::files::Bundle;

pub(crate) fn bundle() -> Bundle {
    let mut bundle = Bundle::default();
    for page in PAGES {
        bundle.add(format!("references/{}", page.file_name()), page.text());
    }
    bundle.add("SKILL.md", guide_with_links());
    bundle
}
