pub mod compile;
pub mod config;
pub mod lint;
pub mod locator;
pub mod plan;
