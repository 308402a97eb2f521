//! What is remembered of the latest run, live or not.

use crate::model::{Exit, Fact, RunId, Topic};
use crate::policy::Action;
use crate::policy::record::stored_as;
use crate::policy::step::Step;
use crate::protocol::keeper::Evidence;

#[derive(Clone, Debug, Default)]
pub struct LastRun {
    was_executed: bool,
    exit: Option<Exit>,
    /// `down` stopped the agent, so `up` may start it again.
    was_downed: bool,
    /// The ticket of the capture that is writing up a crash, and the run that crashed.
    write_up: Option<(u64, RunId)>,
}

stored_as!(struct LastRun => LastRun { was_executed, exit, was_downed, write_up });

impl LastRun {
    pub fn was_executed(&self) -> bool {
        self.was_executed
    }

    pub fn set_executed(&mut self, was_executed: bool) {
        self.was_executed = was_executed;
    }

    /// The exit code as a shell would give it.
    pub fn exit_code(&self) -> Option<i32> {
        self.exit.and_then(Exit::shell_code)
    }

    pub fn set_exit(&mut self, exit: Exit) {
        self.exit = Some(exit);
    }

    pub fn was_downed(&self) -> bool {
        self.was_downed
    }

    pub fn set_downed(&mut self, was_downed: bool) {
        self.was_downed = was_downed;
    }

    /// Asks for the evidence of a crash. Call it after the next launch, which must not wait for the evidence.
    pub fn write_up(&mut self, crashed: RunId, why: String, step: &mut Step) {
        let ticket = step.ticket();
        self.write_up = Some((ticket, crashed));
        step.act_before_close(Action::Capture { ticket, reason: "crashed", why, dump: false });
    }

    /// Logs evidence against the run that it describes, which after a crash is not the latest run.
    pub fn log_evidence(&mut self, ticket: u64, result: Result<Evidence, String>, step: &mut Step) {
        let crashed = self.write_up.take_if(|(awaited, _)| *awaited == ticket).map(|(_, run)| run);
        let fact = match result {
            Ok(Evidence { path, cause, .. }) => Fact::Evidence { path, cause },
            Err(error) => {
                Fact::Alert { on: Topic::Trouble, message: format!("evidence could not be saved: {error}") }
            }
        };
        step.act(Action::Record { run: crashed.or(step.run_id().cloned()), fact });
    }
}
