pub mod bash_policy;
pub mod checks;
pub mod expr;
pub mod schema;
pub mod template;
