//! One recorded agent, with a keeper that does at once whatever it is told.

use std::collections::VecDeque;
use std::path::PathBuf;

use jiff::tz::TimeZone;

use super::recording::{Cue, Part};
use crate::config::{self, Config, Layer, Placement};
use crate::kinds::{self, Cli, parse};
use crate::model::{Exit, Fact, Hook, Identity, Probe, QuestionKind, RunId, Settings, Spec, text};
use crate::policy::{
    Action, Agent, CliEvent, Dialog, Failure, InputBox, Keystroke, Moment, Now, Observation, Reading, Scene,
    Sight, Signal, Traits,
};
use crate::protocol::api::Stopper;
use crate::protocol::keeper::{Command, Evidence, Report, Vitals};

const TERMINATED: Exit = Exit { code: None, signal: Some(15) };

pub struct Actor {
    pub agent: Agent,
    cli: &'static Cli,
    pub deadline: Option<Moment>,
    /// What the policy has logged, until it is taken.
    pub facts: Vec<(Option<RunId>, Fact)>,
    display: Display,
    /// The reading that the policy was last given.
    last_reading: Option<Reading>,
    inbox: VecDeque<Observation>,
    has_left: bool,
}

/// What its screen would show.
#[derive(Default)]
struct Display {
    /// As it was recorded. Otherwise it follows the hooks.
    scene: Option<Scene>,
    question: String,
    failure: Option<Failure>,
    /// An interrupt has left it idle, until the recording has it do something.
    is_interrupted: bool,
    draft: Option<u64>,
    outputs: u64,
}

impl Actor {
    pub fn new(Part { name, manner }: Part, config: &Config, flags: &Layer, seed: u64, now: Now) -> Self {
        let cli = kinds::of(manner.kind);
        let command = vec![cli.program().to_owned()];
        let settings = config::resolve(&command, Placement::Background, &[&config.defaults, flags]);
        // No probe at all comes to the same as one that is always answered.
        let settings = Settings { kind: manner.kind, probe: Probe::Off, ..settings };
        let spec = Spec { watched: manner.watched, ..Spec::new(name, command, PathBuf::new(), settings) };
        let traits = Traits { headless: manner.headless, ..cli.traits(&spec) };
        let mut agent = Agent::new(spec, traits, seed, now);
        agent.set_shared_settings(config.shared_settings(Moment(0)));
        let (facts, display, inbox) = Default::default();
        Self { agent, cli, deadline: None, facts, display, last_reading: None, inbox, has_left: false }
    }

    pub fn has_left(&self) -> bool {
        self.has_left
    }

    pub fn perform(&mut self, cue: Cue, now: Now) {
        self.display.is_interrupted = false;
        match cue {
            Cue::Start => return self.step(now, |agent, now| agent.start(None, now)),
            Cue::Stop => return self.step(now, |agent, now| agent.stop(Stopper::Person, now)),
            Cue::Leave => self.has_left = true,
            Cue::Hook { hook, opens_run } => self.hook(&hook, opens_run),
            Cue::Progress => self.display.outputs += 1,
            Cue::Show { scene, text } => {
                self.display.scene = scene;
                self.display.question = text;
                self.display.failure = None;
            }
            Cue::Fail(failure) => {
                self.display.scene = Some(Scene::Idle);
                self.display.failure = Some(failure);
            }
            Cue::Exit { exit, last_words } => {
                let Some(run) = self.agent.run_id().cloned() else { return };
                self.inbox
                    .extend(last_words.map(|failure| Observation::LastWords { run: run.clone(), failure }));
                self.exit(run, exit);
            }
        }
        self.step(now, |_, _| Vec::new());
    }

    /// Makes a change, and plays out all that follows from it at this moment.
    pub fn step(&mut self, now: Now, change: impl FnOnce(&mut Agent, Now) -> Vec<Action>) {
        let mut actions = change(&mut self.agent, now);
        loop {
            actions.into_iter().for_each(|action| self.obey(action));
            let Some(mut observation) = self.inbox.pop_front().or_else(|| self.snapshot()) else { break };
            if let Some(limit) = observation.undated_limit() {
                limit.reset_at =
                    kinds::reset::time(&limit.message, &now.wall.to_zoned_datetime(TimeZone::system()));
            }
            actions = self.agent.observe(observation, now);
        }
        self.deadline = self.agent.next_deadline(now.at).filter(|_| !self.has_left);
    }

    fn hook(&mut self, hook: &Hook, opens_run: bool) {
        // Recorded runs and replayed ones need not line up, so only the session can tell a nested CLI.
        let mut heard = CliEvent { sender: None, ..parse::hook(self.cli.dialect(), hook) };
        if let Signal::SessionStarted { switched, .. } = &mut heard.signal {
            *switched |= opens_run;
        }
        self.inbox.extend(self.agent.run_id().cloned().map(|run| Observation::Hook { run, heard }));
    }

    fn exit(&mut self, run: RunId, exit: Exit) {
        self.report(Report::Exited { run: run.clone(), exit, since_keys: None, fed: false, at: None });
        self.report(Report::Cleared { run, leftovers: Vec::new() });
    }

    fn report(&mut self, report: Report) {
        self.inbox.push_back(Observation::Report(report));
    }

    fn obey(&mut self, action: Action) {
        match action {
            Action::Record { run, fact } => self.facts.push((run, fact)),
            Action::Launch { run, .. } => {
                self.display = Default::default();
                self.last_reading = None;
                self.inbox.push_back(Observation::Linked { run: None });
                self.report(Report::Started { run, process: Identity { pid: 1, ..Identity::default() } });
            }
            Action::Keeper(Command::End { run }) => self.exit(run, TERMINATED),
            Action::Capture { ticket, why, .. } => {
                let evidence = Evidence { path: "not saved".into(), cause: why, dumped: false };
                self.report(Report::Captured { ticket, result: Ok(evidence), traced: false });
            }
            Action::Type { ticket, stroke, .. } => {
                match stroke {
                    Keystroke::Interrupt => self.display.is_interrupted = true,
                    Keystroke::Paste(text) => self.display.draft = Some(text::digest(text.as_str())),
                    Keystroke::Submit => self.display.draft = None,
                    _ => {}
                }
                self.report(Report::Written { ticket, refused: None });
            }
            _ => {}
        }
    }

    /// How it stands, if that has changed.
    fn snapshot(&mut self) -> Option<Observation> {
        let run = self.agent.run_id().filter(|_| self.agent.has_process())?.clone();
        let reading = self.display.read(self.agent.is_engaged());
        if self.last_reading.as_ref() == Some(&reading) {
            return None;
        }
        self.last_reading = Some(reading.clone());
        let vitals = Box::new(Vitals { output: self.display.outputs, ..Vitals::default() });
        Some(Observation::Snapshot { run, vitals, reading: self.cli.converses().then_some(reading) })
    }
}

impl Display {
    fn read(&self, is_engaged: bool) -> Reading {
        let scene = match self.scene {
            _ if self.is_interrupted => Scene::Idle,
            Some(scene) => scene,
            None if is_engaged => Scene::Busy,
            None => Scene::Idle,
        };
        let dialog = (scene == Scene::Dialog).then(|| Dialog {
            kind: QuestionKind::Other,
            text: self.question.clone(),
            sight: Sight::Whole,
            options: Vec::new(),
            selected: None,
            way_on: None,
            rows: Vec::new(),
            form: Default::default(),
        });
        let input = matches!(scene, Scene::Busy | Scene::Idle)
            .then(|| InputBox { rows: Vec::new(), draft: self.draft });
        Reading {
            scene,
            dialog,
            input,
            failure: self.failure.clone(),
            output: Some(self.outputs),
            ..Reading::default()
        }
    }
}
