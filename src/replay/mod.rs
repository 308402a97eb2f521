//! The policy over a recording.
