//! The checks of sheepdog's own processes.

use std::cmp::Ordering;
use std::io;
use std::process::Stdio;
use std::time::{Duration, Instant};

use super::{Context, Finding, Repair, Status, list_names, or_passed, passed};
use crate::client::Connection;
use crate::guard;
use crate::model::text::count;
use crate::model::units::show_length;
use crate::protocol::api::{DaemonInfo, Request};
use crate::state::logging;
use crate::sys::inspect::{Refusal, Snapshot};
use crate::sys::process::{self, Process};
use crate::sys::{self, socket, spawn};

/// Far longer than a daemon takes to answer on a busy machine, and about as long as a person will wait.
const PING_TIMEOUT: Duration = Duration::from_secs(10);

/// How long a daemon that has just started, or just lost its guard, may be without one.
const GUARD_TIMEOUT: Duration = Duration::from_secs(3);

const POLL_INTERVAL: Duration = Duration::from_millis(50);

const VERSION: &str = env!("CARGO_PKG_VERSION");

/// Whether a process's binary is older or newer than the installed one, by modification time and size.
fn age_of_binary(pid: u32) -> Option<Ordering> {
    Some(sys::executable_of(pid).ok()?.cmp(&sys::Stamp::of(spawn::installed_path()).ok()?))
}

pub fn daemon(cx: &Context) -> Finding {
    let Some(daemon) = &cx.daemon else { return no_daemon(cx) };
    let pid = daemon.pid();
    match (ping(cx, daemon), age_of_binary(pid)) {
        (None, _) if Process::find(&daemon.identity).is_none() => no_daemon(cx),
        (None, _) if daemon.is_traced() => Status::Warn.because(
            format!("pid {pid} is held by a debugger, and supervises nothing meanwhile"),
            "continue it or detach the debugger",
        ),
        (None, _) => Status::Fail.fixable(
            format!("pid {pid} is frozen: it did not answer in {}", show_length(PING_TIMEOUT)),
            Repair::ReplaceFrozen(daemon.identity.clone()),
        ),
        // Replacing it would be a downgrade, which its store might not survive.
        (Some(version), Some(Ordering::Greater)) => Status::Warn.because(
            format!(
                "pid {pid} runs a newer binary (version {version}) than this command (version {VERSION})"
            ),
            "use that binary, or `sheepdog daemon stop` and let this one start its own",
        ),
        (Some(version), age) if version != VERSION || age == Some(Ordering::Less) => Status::Warn.fixable(
            format!("pid {pid} runs an older binary (version {version}; {VERSION} is installed)"),
            Repair::RestartDaemon,
        ),
        (Some(version), _) => passed(format!("running (pid {pid}, version {version})")),
    }
}

/// Returns the daemon's version, or `None` if it does not answer. Retries, because a daemon that has just
/// started has no socket yet.
fn ping(cx: &Context, daemon: &Process) -> Option<String> {
    let deadline = Instant::now() + PING_TIMEOUT;
    while Instant::now() < deadline && Process::find(&daemon.identity).is_some() {
        let answer = Connection::open(&cx.home.socket())
            .and_then(|mut connection| connection.call::<DaemonInfo>(&Request::Ping, Some(deadline)));
        match answer {
            Ok(info) => return Some(info.map_or_else(|_| "unknown".into(), |info| info.version)),
            Err(_) => std::thread::sleep(POLL_INTERVAL),
        }
    }
    None
}

fn no_daemon(cx: &Context) -> Finding {
    // From a container that shares the home, the daemon's process cannot be seen.
    if socket::connect(&cx.home.socket()).is_ok() {
        return Status::Unknown.because(
            "something listens on its socket, but its process cannot be seen from here",
            "run `sheepdog doctor` again, where the daemon runs and as its user",
        );
    }
    let mut waiting = cx.running.clone();
    waiting.extend(cx.agents.iter().filter(|it| !it.phase.is_final()).map(|it| it.name.clone()));
    waiting.sort();
    waiting.dedup();
    let unsupervised = format!("nothing supervises {}", list_names(&waiting));
    match (waiting.is_empty(), cx.home.stop_marker().exists()) {
        (true, _) => passed("not running; it starts when it is needed"),
        (false, true) => {
            Status::Warn.fixable(format!("a person stopped it, so {unsupervised}"), Repair::StartDaemon)
        }
        (false, false) => {
            Status::Fail.fixable(format!("not running, so {unsupervised}"), Repair::StartDaemon)
        }
    }
}

pub fn guard(cx: &Context) -> Finding {
    let deadline = Instant::now() + GUARD_TIMEOUT;
    loop {
        match (guard::guard_of(cx.home), &cx.daemon) {
            (Some(guard), _) if guard.stopped => {
                let what = format!("pid {} is stopped, and guards nothing", guard.pid());
                return Status::Warn.fixable(what, Repair::ContinueGuard(guard.identity));
            }
            (Some(guard), Some(_)) => return passed(format!("running (pid {})", guard.pid())),
            (Some(guard), None) => {
                return Status::Warn.because(
                    format!("pid {} has not managed to start a daemon", guard.pid()),
                    format!("{} says why", cx.home.daemon_log().display()),
                );
            }
            (None, None) => return passed("not needed while there is no daemon"),
            (None, Some(_)) if Instant::now() < deadline => std::thread::sleep(POLL_INTERVAL),
            (None, Some(_)) => {
                return Status::Warn.because(
                    "not running, so a daemon that dies or freezes is not replaced",
                    format!(
                        "a working daemon starts one; {} says what stops it",
                        cx.home.daemon_log().display()
                    ),
                );
            }
        }
    }
}

pub fn keepers(cx: &Context) -> Vec<Finding> {
    let mut names = cx.home.agent_names();
    names.sort();
    // The kernel says who listens, so nothing is sent that could disturb the keeper's link to the daemon.
    let keeper_of =
        |name| Process::of(socket::peer_pid(socket::connect(&cx.home.agent(name).socket()).ok()?)?);
    let keepers: Vec<_> = names.iter().filter_map(|name| Some((name, keeper_of(name)?))).collect();
    let names_where = |predicate: fn(&Process) -> bool| {
        let names: Vec<_> =
            keepers.iter().filter(|(_, it)| predicate(it)).map(|(name, _)| (*name).clone()).collect();
        (!names.is_empty()).then(|| list_names(&names))
    };
    let older = names_where(|keeper| age_of_binary(keeper.pid()) == Some(Ordering::Less)).map(|names| {
        Status::Warn.because(
            format!("on an older binary: {names}"),
            "`sheepdog restart NAME --when-idle` replaces a keeper and resumes its agent",
        )
    });
    let stopped = keepers.iter().filter(|(_, keeper)| keeper.stopped).map(|(name, keeper)| {
        let what = format!("the keeper of `{name}` is stopped, so its terminal is not being read");
        Status::Fail.because(what, format!("`kill -CONT {}` continues it", keeper.pid()))
    });
    let panicked = names.iter().filter_map(|name| {
        let dir = cx.home.agent(name);
        Some(Status::Warn.because(
            format!("a keeper of `{name}` crashed: {}", logging::last_panic(&dir)?),
            format!(
                "this is a bug in sheepdog; report it with {}, then delete that file",
                dir.keeper_panic().display()
            ),
        ))
    });
    let otherwise = match keepers.len() {
        0 => "none running".into(),
        number => format!("{}, none on an older binary", count(number, "keeper")),
    };
    or_passed(stopped.chain(panicked).chain(older).collect(), otherwise)
}

pub fn dumps() -> Finding {
    match dump_a_child() {
        Ok(Ok(())) => passed("allowed"),
        Ok(Err(Refusal { reason, allow: Some(allow) })) => {
            Status::Warn.because(format!("evidence will have no dump or stacks: {reason}"), allow)
        }
        Ok(Err(Refusal { reason, allow: None })) => Status::Unknown
            .because(format!("a trial dump failed: {reason}"), "`sheepdog dump NAME` tries one on an agent"),
        Err(error) => Status::Unknown.because(
            format!("cannot start a process to try a dump on: {error}"),
            "check the limits on processes and memory",
        ),
    }
}

/// Only trying shows what Yama, a seccomp filter and a security policy allow between them.
fn dump_a_child() -> io::Result<Result<(), Refusal>> {
    // The child waits for a request that never comes.
    let mut command = spawn::this_program();
    let mut child =
        command.arg("capture").stdin(Stdio::piped()).stdout(Stdio::null()).stderr(Stdio::null()).spawn()?;
    let taken = Snapshot::take(&process::child_identity(child.id())).map(drop);
    let _ = child.kill();
    let _ = child.wait();
    Ok(taken)
}
