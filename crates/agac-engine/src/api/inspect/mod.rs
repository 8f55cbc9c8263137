//! Views of a compiled workflow: its levels, its links, and what each action sees and yields.

mod action;
mod context;
mod fields;
mod graph;
mod levels;
mod view;

pub use self::action::action_view;
pub use self::context::context_view;
pub use self::fields::{field_details, fields_view};
pub use self::graph::dependencies_view;
pub use self::levels::levels_view;
pub use self::view::PlanView;
