//! Telling a person.
