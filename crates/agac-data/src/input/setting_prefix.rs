//! How messages name a reader's settings, which stand in different places for input and for seeds.

use std::fmt;

/// Displays as what goes before a setting's name in a message, as in `{prefix}delimiter`.
#[derive(Clone, Copy)]
pub(super) enum SettingPrefix {
    /// The settings of input stand under `defaults.data_source`.
    Input,
    /// The settings of a seed table stand beside its file name, so they have no prefix.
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
