//! Whether the fleet's servers can be reached, and have this machine's events. It publishes nothing.

use std::time::Duration;

use jiff::Timestamp;

use super::{Context, Finding, Status, or_passed, passed};
use crate::config::Config;
use crate::fleet::bus::PermanentError;
use crate::fleet::layout::STATUS;
use crate::fleet::{Checkpoint, Viewer};
use crate::model::text::count;
use crate::model::units::show_length;

/// A younger event may still be in transit, and is no sign of a backlog.
const IN_TRANSIT: Duration = Duration::from_secs(30);

const MEANWHILE: &str = "supervision goes on meanwhile, and events wait for up to `events_kept`";

/// `None` without a `[fleet]` section.
pub fn check(cx: &Context) -> Option<Vec<Finding>> {
    let settings = Config::load(cx.home).ok()?.fleet?;
    let fault = |why: String, is_lasting| {
        (if is_lasting { Status::Fail } else { Status::Warn }).because(why, MEANWHILE)
    };
    let reached = Viewer::new(cx.home, Duration::ZERO)
        .and_then(|mut viewer| viewer.ask(async |bus| bus.describe(STATUS, None).await));
    let mut faults =
        Vec::from_iter(reached.err().map(|error| fault(format!("{error:#}"), PermanentError::is(&error))));
    let servers = settings.servers.join(", ");
    let Some(host) = settings.host else {
        return Some(or_passed(
            faults,
            format!("{servers} answers; with no `host`, this machine only looks"),
        ));
    };

    let checkpoint = Checkpoint::read(cx.home);
    let trouble = checkpoint.trouble.clone().filter(|_| faults.is_empty() && cx.daemon.is_some());
    faults.extend(trouble.map(|trouble| fault(trouble.why, trouble.is_lasting)));
    let Some((waiting, oldest)) = checkpoint.backlog(cx.home).unwrap_or_default() else {
        return Some(or_passed(faults, format!("{servers} answers, and has every event of `{host}`")));
    };
    let age = Duration::from_secs(Timestamp::now().duration_since(oldest).as_secs().max(0).unsigned_abs());
    let backlog = format!(
        "{} of `{host}` to publish, the oldest from {} ago",
        count(waiting as usize, "event"),
        show_length(age)
    );
    faults.push(match (faults.is_empty(), &cx.daemon) {
        (true, Some(_)) if age < IN_TRANSIT => passed(format!("{servers} answers; {backlog}")),
        (true, Some(_)) => Status::Warn.because(
            backlog,
            "if [fleet] is newer than the daemon, `sheepdog daemon stop` and `sheepdog daemon start` take it up",
        ),
        (true, None) => Status::Warn.because(backlog, "`sheepdog daemon start` publishes them"),
        (false, _) => Status::Warn.because(backlog, "they are published once that is put right"),
    });
    Some(faults)
}
