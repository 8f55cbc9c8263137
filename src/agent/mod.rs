//! The one tool loop and its tools, behind `kind: agent`, the page's chat and `agac chat`.
//! See `docs/assistant.md`.

mod confine;
pub(crate) mod delegation;
mod dialogue;
mod library;
mod mask;
mod read_scope;
mod toolbox;
mod tools;
mod window;

pub(crate) use dialogue::{Brief, Ending, Front, converse};
pub(crate) use library::{Kind, Library};
pub(crate) use mask::{HIDDEN, Mask};
pub(crate) use read_scope::ReadScope;
pub(crate) use toolbox::{Approval, Attendant, Toolbox, Unattended, arguments, spec};
