//! Keeps API keys and other secrets out of the errors and the printed lines of a project's
//! functions and MCP servers.

use std::sync::{Arc, OnceLock};

use agac_workflow::config::ProjectLocation;
use serde_json::Value;

use crate::secret_mask::SecretMask;

/// A [`SecretMask`] that looks for the project's keys only at its first use, since most workers
/// neither fail nor print.
#[derive(Clone)]
pub struct ErrorMask {
    location: ProjectLocation,
    mask: Arc<OnceLock<SecretMask>>,
}

impl ErrorMask {
    pub fn new(location: &ProjectLocation) -> Self {
        Self { location: location.clone(), mask: Arc::default() }
    }

    fn mask(&self) -> &SecretMask {
        self.mask.get_or_init(|| SecretMask::for_errors(&self.location))
    }

    pub fn apply(&self, text: &str) -> String {
        self.mask().apply(text)
    }

    /// Masks the `raised` and `detail` fields of a worker's reply that reports an error as its
    /// value, as a validation or a check does.
    pub fn apply_to_report(&self, report: &mut Value) {
        for name in ["raised", "detail"] {
            if let Some(part) = report.get_mut(name)
                && *part != ""
            {
                self.mask().apply_to_json(part);
            }
        }
    }
}
