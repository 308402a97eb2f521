//! The HTTP API.

use super::Handle;
use crate::config::DaemonSettings;
use crate::home::Home;

/// Serves the API if `listen` is set, and returns the address.
pub(super) async fn start(_home: &Home, _settings: &DaemonSettings, _handle: Handle) -> Option<String> {
    None
}
