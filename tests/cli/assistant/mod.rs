//! Tests of the `agac assistant` command, which manages the assistant's settings.

mod settings;
