//! Files that are built into the program and written into a user's folders: the starter project,
//! the examples, and the skill for coding assistants.

pub(crate) mod examples;
mod files;
pub(crate) mod skill;
pub(crate) mod starter;

pub(crate) use self::files::Bundle;
