//! Keeps the restrictions of the command that started the daemon from binding the agents of later commands.
//!
//! A run takes on the attributes of the command that started its agent, but it descends from the daemon, and
//! some confinements cannot be undone: niceness, hard limits, no-new-privileges. Replacing the daemon costs
//! no agent, so a command that is less confined than the daemon does that before it starts one.

use std::fs::File;
use std::time::Instant;

use anyhow::{Context as _, Result};

use super::Context;
use crate::client::{self, Connection, PATIENCE};
use crate::guard;
use crate::model::Attributes;
use crate::protocol::api::Request;
use crate::service::Service;
use crate::state::home::Home;
use crate::sys::attributes;

/// Another command, as confined as the first, may start the next daemon before this one does.
const MOST_REPLACEMENTS: usize = 3;

/// Makes sure that the daemon can give an agent this command's attributes, or prints a note that it cannot.
pub fn prepare_daemon(cx: &Context) -> Result<()> {
    // Concurrent commands take turns, so that none stops the daemon that another has just started.
    let _lock = File::open(cx.home.root()).and_then(|home| home.lock().map(|()| home));
    let own = attributes::own();
    let mut replacements = 0;
    while let Some(daemon) = attributes_of_daemon(&cx.home) {
        let is_more_confined = !daemon.confinements_beyond(&own).is_empty();
        if !is_more_confined || replacements == MOST_REPLACEMENTS || !is_on_demand(&cx.home) {
            warn_of_differences(cx, &daemon, &own);
            break;
        }
        replace_daemon(&cx.home)
            .context("cannot replace the daemon, which is more confined than this command")?;
        replacements += 1;
    }
    Ok(())
}

fn warn_of_differences(cx: &Context, daemon: &Attributes, own: &Attributes) {
    let confinements = daemon.confinements_beyond(own).join(", ");
    // A service's limits are the user's own setting, and differ from every terminal's in some way.
    if !confinements.is_empty() && Service::installed(&cx.home).is_none() {
        cx.out.note(format_args!(
            "unlike this command the daemon has {confinements}, which agents inherit; \
             after `sheepdog daemon stop`, the next command starts a daemon like itself"
        ));
    }
    if own.seccomp_filters() > daemon.seccomp_filters() {
        cx.out.note("agents do not inherit this command's seccomp filter, since the daemon starts them");
    }
}

/// Whether the daemon was started on demand. Any other belongs to whoever ran it: a person, a service manager
/// or a container.
fn is_on_demand(home: &Home) -> bool {
    guard::daemon_of(home).is_some_and(|daemon| daemon.arguments().iter().any(|word| word == "--on-demand"))
}

/// `None` if there is no daemon, or it is frozen or too old to answer.
fn attributes_of_daemon(home: &Home) -> Option<Attributes> {
    let mut daemon = Connection::open(&home.socket()).ok()?;
    daemon.call(&Request::Attributes, Some(Instant::now() + PATIENCE)).ok()?.ok()
}

fn replace_daemon(home: &Home) -> Result<()> {
    let stopped = guard::stop(home);
    // Even if that failed, so that agents are not left unsupervised.
    let _ = std::fs::remove_file(home.stop_marker());
    client::connect_or_start(home)?;
    stopped
}
