//! The one tool loop and its tools, behind `kind: agent`, the page's chat and `agac chat`.
//! See `docs/assistant.md`.

mod confine;
pub(crate) mod delegation;
mod dialogue;
mod error_mask;
mod library;
pub(crate) mod manual;
mod mask;
mod read_scope;
mod toolbox;
mod tools;
mod window;

pub(crate) use self::dialogue::{Brief, Ending, Front, converse};
pub(crate) use self::error_mask::ErrorMask;
pub(crate) use self::library::{Kind, Library};
pub(crate) use self::mask::{HIDDEN, Mask};
pub(crate) use self::read_scope::ReadScope;
pub(crate) use self::toolbox::{
    Approval, Attendant, ProjectCommands, Toolbox, Unattended, arguments, spec,
};
