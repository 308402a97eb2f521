//! What `sys` promises, in the same words on every platform.

#[path = "../support/host.rs"]
mod host;
#[path = "../support/puppet.rs"]
mod puppet;
#[path = "../support/mod.rs"]
mod support;

#[cfg(windows)]
mod cmd;
mod files;
mod processes;
mod runs;
mod sockets;
#[cfg(windows)]
mod windows;

use runs::take_own_step;
