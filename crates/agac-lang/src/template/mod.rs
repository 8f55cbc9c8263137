//! Jinja templates that render as they do in Python. See `docs/reference/prompts.md`.
//!
//! The engine is minijinja. The modules here add the Jinja2 and Python features that it lacks,
//! bound the work that a template can cause, and find the data that a template reads.
//! [`PromptTemplate`] puts them together for prompts.

mod appendable_list;
pub mod cache_point;
pub mod dispatch;
mod dotted_keys;
mod environment;
mod errors;
mod filters;
mod format_limits;
mod fuel;
mod instrumented;
mod limits;
mod methods;
mod nesting;
mod operators;
mod prompt;
mod quoted_tags;
mod reads;
mod render_error;
mod size;
mod syntax_tree;
#[cfg(test)]
mod tests;
mod value;

pub use agac_base::text::SyntaxError;

pub use self::dotted_keys::to_template_object;
pub use self::environment::new_environment;
pub use self::fuel::MAX_FUEL_TEXT;
pub use self::instrumented::InstrumentedTemplate;
pub use self::nesting::check_nesting;
pub use self::prompt::{PromptTemplate, QuotedRead};
pub use self::reads::TemplateRead;
pub use self::value::to_template_value;
