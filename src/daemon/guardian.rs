//! Keeps a guard running.

use crate::home::Home;

pub(super) async fn keep_guard(_home: Home) {}
