//! The checks of what is on disk.

use std::io::{self, Write};
use std::path::Path;
use std::time::Duration;

use bytesize::ByteSize;

use super::{Context, Finding, Repair, Status, list_names, or_passed, passed};
use crate::config::Config;
use crate::model::State;
use crate::model::text::{count, one_line};
use crate::model::units::show_length;
use crate::state::home::Home;
use crate::state::lock;
use crate::state::spool::{self, Spool};
use crate::state::store::{Store, TooNew, aside};
use crate::sys::{self, Privacy, socket};

/// A running daemon takes an event within moments, so one this old is stuck.
const OVERDUE: Duration = Duration::from_secs(30);

/// Less space than this will not hold one evidence folder and the store's journal.
const NO_ROOM: ByteSize = ByteSize::mib(8);
/// Less space than this will not hold the logs of a few agents.
const LITTLE_ROOM: ByteSize = ByteSize::mib(256);
const FEWEST_FILES: u64 = 100;

pub fn settings(home: &Home) -> Finding {
    let path = home.config();
    match Config::load(home) {
        Ok(_) if path.exists() => passed(format!("{} is valid", path.display())),
        Ok(_) => passed("no config.toml, so the defaults apply"),
        Err(error) => Status::Fail
            .because(one_line(&format!("{error:#}")), "correct the file; until then no agent starts"),
    }
}

pub fn store(home: &Home) -> Vec<Finding> {
    let aside = aside::list(&home.store());
    let aside = aside.last().map(|latest| {
        Status::Warn.because(
            format!("{} set aside, the latest as {}", count(aside.len(), "damaged store"), latest.display()),
            "delete the `store.db.damaged-*` files once you no longer want the events in them",
        )
    });
    [integrity(&home.store())].into_iter().chain(aside).collect()
}

fn integrity(path: &Path) -> Finding {
    if !path.exists() {
        return passed("none yet");
    }
    let damaged = |fault: &str| {
        let fault = one_line(fault);
        Status::Fail.fixable(format!("{} is damaged ({fault})", path.display()), Repair::ReplaceStore)
    };
    match Store::open_to_read(path).and_then(|store| store.first_fault()) {
        Ok(None) if !sys::is_writable(path) => Status::Fail
            .fixable(format!("{} cannot be written", path.display()), Repair::MakePrivate(path.into())),
        Ok(None) => passed("intact"),
        Ok(Some(fault)) => damaged(&fault),
        Err(error) if Store::is_damage(&error) => {
            damaged(&error.chain().nth(1).unwrap_or(error.root_cause()).to_string())
        }
        Err(error) if Store::is_busy(&error) => Status::Unknown.because(
            "it is locked, as it is by a daemon that started on a full disk",
            "once there is room, `sheepdog daemon stop` lets go of it and leaves agents running",
        ),
        Err(error) if error.is::<TooNew>() => Status::Fail
            .because(format!("{error:#}"), "or set SHEEPDOG_HOME to give this one a home of its own"),
        Err(error) => Status::Fail.because(
            format!("{error:#}"),
            "check that the file is yours and that its disk has room and can be written",
        ),
    }
}

pub fn spool(cx: &Context) -> Vec<Finding> {
    let dir = cx.home.spool();
    let spool = Spool::at(cx.home.spool());
    let mut faults = Vec::new();
    if let Err(error) = try_writing(&dir) {
        let what = format!("events are being lost: cannot write to {}: {error}", dir.display());
        faults.push(match error.kind() {
            io::ErrorKind::PermissionDenied if dir.is_dir() => {
                Status::Fail.fixable(what, Repair::MakePrivate(dir))
            }
            _ => Status::Fail.because(what, "it must be a directory of yours, on a disk that has room"),
        });
    }
    let entries = spool.entries();
    let waiting = format!("{} waiting", count(entries.len(), "event"));
    let age =
        entries.first().and_then(|oldest| oldest.path().metadata().ok()?.modified().ok()?.elapsed().ok());
    let trouble = match (entries.len(), age) {
        (spool::CAPACITY.., _) => Some((Status::Fail, format!("full, with {waiting}: new ones are lost"))),
        (spool::ADVISORY_CAPACITY.., _) => {
            Some((Status::Fail, format!("full, with {waiting}: all but starts and stops are lost")))
        }
        (1.., _) if cx.daemon.is_none() => Some((Status::Warn, format!("{waiting} for a daemon"))),
        (_, Some(age)) if age > OVERDUE => {
            let age = show_length(Duration::from_secs(age.as_secs()));
            Some((Status::Warn, format!("{waiting}, the oldest for {age}")))
        }
        _ => None,
    };
    faults.extend(trouble.map(|(status, what)| status.fixable(what, Repair::DrainSpool)));
    let aside = spool.aside_dir().read_dir().map_or(0, Iterator::count);
    if aside > 0 {
        faults.push(Status::Warn.because(
            format!("{} set aside as unreadable or refused", count(aside, "event")),
            format!("look at what is in {}, then delete it", spool.aside_dir().display()),
        ));
    }
    or_passed(faults, if entries.is_empty() { "empty".into() } else { waiting })
}

/// If there is no spool yet, tries the home, where the first hook will create it.
fn try_writing(spool: &Path) -> io::Result<()> {
    let existing = spool.ancestors().take(2).find(|dir| dir.symlink_metadata().is_ok());
    existing.map_or(Ok(()), |dir| tempfile::tempfile_in(dir)?.write_all(b"{}"))
}

pub fn locks(home: &Home) -> Vec<Finding> {
    let mut stale = home.agent_names();
    // A lock whose keeper still runs is not stale: the keeper is ending the run's tree, and removes the lock
    // last.
    stale.retain(|name| {
        let dir = home.agent(name);
        lock::classify(&dir.running_lock()).state == State::Stale
            && socket::connect(&dir.socket()).is_err_and(|error| socket::is_absent(&error))
    });
    stale.sort();
    let fault = (!stale.is_empty()).then(|| {
        Status::Warn.fixable(
            format!("stale, naming no live process: {}", list_names(&stale)),
            Repair::RemoveLocks(stale),
        )
    });
    or_passed(fault.into_iter().collect(), "none stale")
}

pub fn disk(home: &Home) -> Finding {
    let dir = home.root().ancestors().find(|dir| dir.exists()).unwrap_or(home.root());
    let advice =
        format!("make room on the disk of {}, or lower `log_limit` and `events_kept`", dir.display());
    match sys::free_space(dir).map(|space| (ByteSize(space.bytes), space.files)) {
        Ok((room, _)) if room < NO_ROOM => Status::Fail.because(format!("only {room} free"), advice),
        Ok((_, Some(files @ ..FEWEST_FILES))) => {
            Status::Fail.because(format!("room for only {}", count(files as usize, "more file")), advice)
        }
        Ok((room, _)) if room < LITTLE_ROOM => Status::Warn.because(format!("only {room} free"), advice),
        Ok((room, _)) => passed(format!("{room} free")),
        Err(error) => Status::Unknown.because(format!("cannot measure it: {error}"), "look with `df`"),
    }
}

pub fn permissions(home: &Home) -> Vec<Finding> {
    if !home.root().exists() {
        return vec![passed(format!("{} will be made when it is needed", home.root().display()))];
    }
    if !home.root().is_dir() {
        return vec![Status::Fail.because(
            format!("{} is not a directory", home.root().display()),
            "move it, or set SHEEPDOG_HOME",
        )];
    }
    let environments = home.agent_names().into_iter().map(|name| home.agent(&name).environment());
    let fault = |path: std::path::PathBuf| {
        let shown = path.display().to_string();
        match sys::privacy(&path).ok()? {
            Privacy::AnotherUsers => Some(Status::Fail.because(
                format!("{shown} belongs to another user"),
                "run sheepdog as that user, `chown` it, or set SHEEPDOG_HOME",
            )),
            Privacy::OpenToOthers => Some(
                Status::Fail.fixable(format!("{shown} is open to other users"), Repair::MakePrivate(path)),
            ),
            Privacy::Private if path.is_dir() && !sys::is_writable(&path) => {
                Some(Status::Fail.fixable(format!("{shown} cannot be written"), Repair::MakePrivate(path)))
            }
            Privacy::Private => None,
        }
    };
    let faults = [home.root().to_owned()].into_iter().chain(environments).filter_map(fault);
    or_passed(faults.collect(), format!("{} is yours alone", home.root().display()))
}
