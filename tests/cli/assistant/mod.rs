//! The assistant's settings.

mod settings;
