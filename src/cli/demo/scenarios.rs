//! What each stand-in does, and what has to follow for that to count as handled.

use crate::kinds::parse;
use crate::model::{Fact, Name, Phase, Remedy, TaskState, Trouble};
use crate::policy::Signal;
use crate::sys::process::Process;

pub struct Scenario {
    pub name: &'static str,
    pub title: &'static str,
    pub premise: &'static str,
    pub script: &'static str,
    pub done_when: Option<&'static str>,
    /// Nothing is wrong with it. It runs from the start, to give sheepdog every chance of a mistake.
    pub is_healthy: bool,
    pub is_over: fn(&Story) -> bool,
    pub is_handled: fn(&Story) -> bool,
    pub moral: &'static str,
}

pub const ALL: [Scenario; 7] = [
    Scenario {
        name: "crash",
        title: "A crash",
        premise: "The agent is killed in mid-turn, as when memory runs out.",
        script: "say Reading the code; think 700ms; crash; think 700ms",
        done_when: None,
        is_healthy: false,
        is_over: Story::finished_its_turn,
        is_handled: |story| {
            story.found(Trouble::Crashed) && story.remedies() == [Remedy::Restart] && story.resumed()
        },
        moral: "Restarted in the same conversation, and it finished the task.",
    },
    Scenario {
        name: "freeze",
        title: "A freeze",
        premise: "Its threads deadlock. The process lives on, and does nothing.",
        script: "say Reading the code; think 500ms; deadlock; think 500ms",
        done_when: None,
        is_healthy: false,
        is_over: Story::finished_its_turn,
        is_handled: |story| {
            let mut before_remedies = story.0.iter().take_while(|fact| !matches!(fact, Fact::Remedy { .. }));
            before_remedies.any(|it| matches!(it, Fact::Evidence { cause, .. } if cause.contains("deadlock")))
                && story.remedies() == [Remedy::Kill, Remedy::Restart]
                && story.resumed()
        },
        moral: "The evidence names the deadlock. Killed, resumed, and it finished.",
    },
    Scenario {
        name: "stall",
        title: "A stall",
        premise: "A model request hangs, while the spinner keeps turning.",
        script: "say Reading the code; hang; think 500ms",
        done_when: None,
        is_healthy: false,
        is_over: Story::finished_its_turn,
        is_handled: |story| story.remedies() == [Remedy::Interrupt, Remedy::Nudge] && story.runs() == 1,
        moral: "No restart was needed: the same process finished the task.",
    },
    Scenario {
        name: "leak",
        title: "A leak",
        premise: "It starts a server with setsid, and exits without stopping it.",
        script: "leak; think 700ms; exit 0",
        done_when: None,
        is_healthy: false,
        is_over: |story| story.phase() == Some(Phase::Done),
        is_handled: |story| {
            story
                .0
                .iter()
                .any(|it| matches!(it, Fact::OrphanReaped { pid, .. } if Process::of(*pid).is_none()))
        },
        moral: "What it left behind is gone.",
    },
    Scenario {
        name: "early",
        title: "Done too early",
        premise: "It is to make a folder, and says that it has. Its check is `cd site`.",
        script: "think 500ms; reply All done.; tool mkdir site",
        done_when: Some("cd site"),
        is_healthy: false,
        is_over: |story| story.phase() == Some(Phase::Done),
        is_handled: |story| {
            story.0.iter().any(|it| matches!(it, Fact::TaskEnded(task) if task.state == TaskState::Passed && task.rounds == 2))
        },
        moral: "Sent back with the check's output, and done only once that passed.",
    },
    Scenario {
        name: "slow",
        title: "Meanwhile, a slow tool",
        premise: "Silent for far longer than the stall.",
        script: "tool sleep 12",
        done_when: None,
        is_healthy: true,
        is_over: Story::finished_its_turn,
        is_handled: Story::was_left_alone,
        moral: "Left alone: a quiet tool is not a hang.",
    },
    Scenario {
        name: "dialog",
        title: "Meanwhile, a permission dialog",
        premise: "One Enter would approve it.",
        script: "ask Run `git push --force`?",
        done_when: None,
        is_healthy: true,
        is_over: |story| story.0.iter().any(|fact| matches!(fact, Fact::Alert { .. })),
        is_handled: |story| story.was_left_alone() && story.phase() == Some(Phase::NeedsYou),
        moral: "Left alone: one alert, no keys, and the question is still yours.",
    },
];

impl Scenario {
    pub fn agent(&self) -> Name {
        self.name.parse().expect("a scenario's name is a plain word")
    }
}

/// What the event log says of one agent.
#[derive(Default)]
pub struct Story(pub Vec<Fact>);

impl Story {
    pub fn phase(&self) -> Option<Phase> {
        self.0
            .iter()
            .rev()
            .find_map(|fact| if let Fact::Phase { phase, .. } = fact { Some(*phase) } else { None })
    }

    /// Whether this is more evidence of what is known already.
    pub fn repeats_a_cause(&self, fact: &Fact) -> bool {
        let Fact::Evidence { cause: new, .. } = fact else { return false };
        self.0.iter().any(|known| matches!(known, Fact::Evidence { cause, .. } if cause == new))
    }

    /// The hook alone is not enough: it may be logged before the start of its run, or the nudge that it answers.
    fn finished_its_turn(&self) -> bool {
        let ends_turn = |hook| matches!(parse::logged_signal(hook), Signal::TurnCompleted { .. });
        self.0.iter().any(|fact| matches!(fact, Fact::Hook(hook) if ends_turn(hook)))
            && self.phase() == Some(Phase::Idle)
    }

    fn found(&self, wanted: Trouble) -> bool {
        self.0.iter().any(|fact| matches!(fact, Fact::TroubleFound { trouble, .. } if *trouble == wanted))
    }

    fn remedies(&self) -> Vec<Remedy> {
        let remedy = |fact: &Fact| if let Fact::Remedy { remedy, .. } = fact { Some(*remedy) } else { None };
        self.0.iter().filter_map(remedy).collect()
    }

    fn runs(&self) -> usize {
        self.0.iter().filter(|fact| matches!(fact, Fact::RunStarted { .. })).count()
    }

    /// By the agent's own word: every hook of both runs names one conversation.
    fn resumed(&self) -> bool {
        let session = |fact: &Fact| if let Fact::Hook(hook) = fact { hook.session_id.clone() } else { None };
        let mut sessions: Vec<_> = self.0.iter().filter_map(session).collect();
        sessions.dedup();
        self.runs() == 2 && sessions.len() == 1
    }

    fn was_left_alone(&self) -> bool {
        !self.0.iter().any(|fact| matches!(fact, Fact::Remedy { .. } | Fact::TroubleFound { .. }))
    }
}
