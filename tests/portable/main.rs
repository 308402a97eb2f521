//! Supervision through the real binary, with no shell script in it, so that it runs on every platform.

#[path = "../support/host.rs"]
mod host;
#[path = "../support/puppet.rs"]
mod puppet;
#[path = "../support/mod.rs"]
mod support;

mod evidence;
mod hooks;
mod leftovers;
mod lives;
mod terminals;

use support::Sandbox;
use terminals::take_own_step;

impl Sandbox {
    #[track_caller]
    fn start_puppet(&self, name: &str, settings: &[&str], script: &str) {
        self.start(name, settings, &puppet::words(script).iter().map(String::as_str).collect::<Vec<_>>());
    }
}
