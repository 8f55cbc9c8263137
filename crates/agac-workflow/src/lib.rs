pub mod compile;
pub mod config;
pub mod lint;
pub mod locator;
mod paths;
pub mod plan;
