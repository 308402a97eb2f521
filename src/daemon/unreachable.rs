//! A keeper that runs and has no socket. It is asked to make another. If it cannot, its run is left alone
//! until that ends or is to be ended.

use std::time::{Duration, Instant};

use tokio::sync::oneshot;

use super::core::Core;
use super::rousing::rouse;
use super::{Handle, Input};
use crate::model::{Identity, Name};
use crate::policy::{Agent, Observation};
use crate::process::own_processes::{self, ApparentRun, MENDING, RunningKeeper};
use crate::process::tree::{self, Ending, Marker};
use crate::protocol::keeper::{KeeperSettings, Report};
use crate::sys::process::{self, Process, Signal};

/// A keeper that has just been killed is gone this soon after its socket.
const FIRST_PAUSE: Duration = Duration::from_millis(1);
const LONGEST_PAUSE: Duration = Duration::from_secs(1);

/// Enough for a keeper to tell another home's daemon, if it has one, how its run ended.
const LAST_WORDS: Duration = Duration::from_secs(1);

/// A link's question to the core. An answer has the keeper and its run ended.
pub struct Unreachable {
    keeper: Identity,
    is_news: bool,
    answer: oneshot::Sender<Ending>,
}

/// One stretch of time for which a keeper has had no socket.
pub struct Absence {
    began: Instant,
    pause: Duration,
    is_reported: bool,
}

impl Absence {
    pub fn begin() -> Self {
        Self { began: Instant::now(), pause: FIRST_PAUSE, is_reported: false }
    }

    /// Returns when it is time to try the socket again.
    pub async fn wait(&mut self, name: &Name, keeper: &Identity, core: &Handle) {
        if self.began.elapsed() >= MENDING {
            let (answer, answered) = oneshot::channel();
            let is_news = !std::mem::replace(&mut self.is_reported, true);
            let question = Unreachable { keeper: keeper.clone(), is_news, answer };
            core.tell(Input::Unreachable(name.clone(), question)).await;
            if let Ok(ending) = answered.await {
                end(keeper.clone(), ending).await;
            }
        }
        rouse(keeper);
        own_processes::ask_to_mend(keeper);
        let _ = tokio::time::timeout(self.pause, tree::seen_gone(keeper)).await;
        self.pause = LONGEST_PAUSE.min(self.pause * 2);
    }
}

/// Ends the run with its usual grace, which the loss of its terminal would cut short, and then the keeper.
async fn end(keeper: Identity, mut ending: Ending) {
    let found = RunningKeeper::find(&keeper);
    let _ = tokio::task::spawn_blocking(move || {
        let children = found.iter().flat_map(RunningKeeper::children);
        let listed: Vec<_> = children.map(|child| child.identity).collect();
        while !ending.step_listed(&listed) {
            std::thread::sleep(tree::STEP);
        }
    })
    .await;
    let _ = tokio::time::timeout(LAST_WORDS, tree::seen_gone(&keeper)).await;
    let _ = process::signal(&keeper, Signal::KILL);
}

pub fn is_alive(process: &Identity) -> bool {
    Process::find(process).is_some() || !tree::can_see()
}

impl Core {
    pub fn judge_unreachable(&mut self, name: &Name, Unreachable { keeper, is_news, answer }: Unreachable) {
        let found = RunningKeeper::find(&keeper);
        if is_news {
            self.change(name, Agent::lose_touch);
            if let Some(found) = &found {
                self.follow_unheard_run(found);
            }
        }
        let Some(agent) = self.agents.get(name).map(|entry| entry.agent()) else { return };
        if !(agent.has_process() && agent.process().is_some_and(is_alive)) {
            let (main, keeper_settings) =
                (agent.process().cloned(), KeeperSettings::from(&agent.spec().settings));
            let _ = answer.send(match found.zip(agent.run_id()) {
                Some((found, run)) => {
                    Ending::of_run(main, &keeper_settings, Marker::new(&found.home, name, run))
                }
                None => Ending::new(main, &keeper_settings),
            });
        } else if is_news {
            let message = format!(
                "its keeper (pid {}) cannot be reached, so it runs on unsupervised; `sheepdog stop {name}` \
                 and `sheepdog restart {name}` still work",
                keeper.pid
            );
            self.alert_about(name, message);
        }
    }

    /// The keeper may have started a run that it had no way to report.
    fn follow_unheard_run(&mut self, keeper: &RunningKeeper) {
        let name = &keeper.name;
        let Some(agent) = self.agents.get(name).map(|entry| entry.agent()) else { return };
        if !agent.process().is_some_and(is_alive)
            && let Some(ApparentRun { id: Some(run), process }) =
                keeper.apparent_run(&agent.spec().settings.keep)
        {
            self.follow_keeper(name, &run, &process.identity);
            self.observe(name, Observation::Report(Report::Started { run, process: process.identity }));
        }
    }
}
