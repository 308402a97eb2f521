//! A keeper that runs and has no socket. It is asked to make another. If it cannot, its run is left alone
//! until that ends or is to be ended.

use std::time::{Duration, Instant};

use tokio::sync::oneshot;

use super::messages;
use super::stopped::continue_if_stopped;
use crate::daemon::input::{Handle, News};
use crate::daemon::supervisor::Supervisor;
use crate::model::{Identity, Name};
use crate::policy::link::Unreachable;
use crate::process::own_processes::{self, ApparentRun, MENDING, RunningKeeper};
use crate::process::tree::{self, Ending, Marker};
use crate::protocol::keeper::KeeperSettings;
use crate::sys::process::{self, Process, Signal};

/// A keeper that has just been killed is gone this soon after its socket.
const FIRST_PAUSE: Duration = Duration::from_millis(1);
const LONGEST_PAUSE: Duration = Duration::from_secs(1);

/// Long enough for a keeper that serves another home to tell that home's daemon how the run ended.
const EXIT_WAIT: Duration = Duration::from_secs(1);

/// A connection's task asks the loop whether to end the keeper and its run. No answer means no.
pub struct Question {
    keeper: Identity,
    /// This is the first such question since the keeper lost its socket.
    is_first: bool,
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
    pub async fn wait(&mut self, name: &Name, keeper: &Identity, handle: &Handle) {
        if self.began.elapsed() >= MENDING {
            let (answer, answered) = oneshot::channel();
            let is_first = !std::mem::replace(&mut self.is_reported, true);
            let question = Question { keeper: keeper.clone(), is_first, answer };
            handle.tell(News::Unreachable(name.clone(), question)).await;
            if let Ok(ending) = answered.await {
                end(keeper.clone(), ending).await;
            }
        }
        continue_if_stopped(keeper);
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
    let _ = tokio::time::timeout(EXIT_WAIT, tree::seen_gone(&keeper)).await;
    let _ = process::signal(&keeper, Signal::KILL);
}

/// A process that cannot be looked for, for want of a descriptor, counts as alive.
pub fn is_alive(process: &Identity) -> bool {
    Process::find(process).is_some() || !tree::can_see()
}

impl Question {
    pub fn answer(self, supervisor: &mut Supervisor, name: &Name) {
        let Self { keeper, is_first, answer } = self;
        let found = RunningKeeper::find(&keeper);
        if is_first && let Some(entry) = supervisor.entry_mut(name) {
            let (link, agent) = entry.link_with_agent();
            let may_have_new_run = !agent.process().is_some_and(is_alive);
            let unreported = found.as_ref().filter(|_| may_have_new_run).and_then(|found| {
                let ApparentRun { id, process } = found.apparent_run(&agent.spec().settings.keep)?;
                Some((id?, process.identity))
            });
            link.lose_socket(unreported);
            messages::pass_on_news(supervisor, name);
        }
        let Some(agent) = supervisor.agents().agent(name) else { return };
        match Unreachable::judge(agent, agent.process().is_some_and(is_alive)) {
            Unreachable::EndRunAndKeeper => {
                let main = agent.process().cloned();
                let settings = KeeperSettings::from(&agent.spec().settings);
                let _ = answer.send(match found.zip(agent.run_id()) {
                    Some((found, run)) => {
                        Ending::of_run(main, &settings, Marker::new(&found.home, name, run))
                    }
                    None => Ending::new(main, &settings),
                });
            }
            Unreachable::LeaveRunAlone if is_first => {
                let message = format!(
                    "its keeper (pid {}) cannot be reached, so it runs on unsupervised; `sheepdog stop {name}` \
                     and `sheepdog restart {name}` still work",
                    keeper.pid
                );
                supervisor.alert_about(name, message);
            }
            Unreachable::LeaveRunAlone => {}
        }
    }
}
