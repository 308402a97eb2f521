//! Passing what a keeper says to its link, and the link's news to the agent.

use std::fs;

use crate::daemon::crash_point::crash_point;
use crate::daemon::observations;
use crate::daemon::supervisor::Supervisor;
use crate::model::Name;
use crate::policy::Observation;
use crate::policy::link::{News, Withheld};
use crate::protocol::keeper::{FromKeeper, Report};
use crate::sys::spawn;

pub fn take(supervisor: &mut Supervisor, name: &Name, message: FromKeeper) {
    let Some(entry) = supervisor.entry_mut(name) else { return };
    match message {
        FromKeeper::Hello(hello) => {
            tracing::debug!("{name}: keeper {} speaks protocol {}", hello.keeper.pid, hello.version);
            entry.link_mut().greet(hello, &spawn::build_id());
        }
        FromKeeper::Report(report) => entry.link_mut().receive(report),
        FromKeeper::Snapshot(snapshot) => return observations::take_snapshot(supervisor, name, snapshot),
        // The rest are for viewers.
        _ => return,
    }
    pass_on_news(supervisor, name);
}

pub fn take_loss(supervisor: &mut Supervisor, name: &Name, failure: Option<String>) {
    let Some(entry) = supervisor.entry_mut(name) else { return };
    if let Some(why) = &failure {
        tracing::error!("{name}: {why}");
    }
    let (link, agent) = entry.link_with_agent();
    link.lose(failure, agent);
    pass_on_news(supervisor, name);
    // Even with no news the link has changed, and a `stop` may be waiting for just that.
    supervisor.change(name, |_, _| Vec::new());
}

pub fn take_withheld(supervisor: &mut Supervisor, name: &Name, withheld: Withheld) {
    match withheld {
        Withheld::Report(report) => observations::observe(supervisor, name, Observation::Report(report)),
        Withheld::Alert(message) => {
            supervisor.mark_changed(name);
            supervisor.alert_about(name, message);
        }
    }
}

/// Must follow whatever is told to a link.
pub fn pass_on_news(supervisor: &mut Supervisor, name: &Name) {
    while let Some(news) = next_news(supervisor, name) {
        supervisor.mark_changed(name);
        match news {
            News::Observation(observation) => {
                if matches!(observation, Observation::Report(Report::Applied { .. })) {
                    // The keeper has acted, and the store does not know yet.
                    crash_point("applied");
                }
                observations::observe(supervisor, name, observation);
            }
            News::Correction(correction) => {
                supervisor.change(name, |agent, now| correction.apply(agent, now))
            }
            News::LastWords { run, exit, lines, stdout, stderr } => {
                observations::take_lines(supervisor, name, &run, lines);
                observations::take_last_words(supervisor, name, run, exit, [&stdout, &stderr]);
            }
            News::MovedKeeperRetired => _ = fs::remove_file(supervisor.home().agent(name).running_lock()),
        }
    }
}

fn next_news(supervisor: &mut Supervisor, name: &Name) -> Option<News> {
    let (link, agent) = supervisor.entry_mut(name)?.link_with_agent();
    link.next_news(agent)
}
