//! Gemini CLI.

pub mod transcript;
