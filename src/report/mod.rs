//! An account of what happened.
