//! How messages name a reader's settings, which are in different places for input and for seed
//! tables (reference data for prompts).

use std::fmt;

/// Displays as what goes before a setting's name in a message, as in `{prefix}delimiter`.
#[derive(Clone, Copy)]
pub(super) enum SettingPrefix {
    /// The settings of input are under `defaults.data_source`.
    Input,
    /// The settings of a seed table are next to its file name, so they have no prefix.
    Seed,
}

impl fmt::Display for SettingPrefix {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(match self {
            Self::Input => "defaults.data_source.",
            Self::Seed => "",
        })
    }
}
