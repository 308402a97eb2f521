//! An agent, a keeper that does as it is told at once, and a clock that jumps from deadline to deadline.

use std::collections::VecDeque;
use std::time::Duration;

use serde_json::{Value, json};
use sheepdog::config::{self, Layer, Placement};
use sheepdog::kinds;
use sheepdog::model::units::parse_length;
use sheepdog::model::{
    Activity, AgentView, Exit, Fact, Identity, Kind, NewTask, Phase, Probe, RunId, Screen, Spec, State,
    Status,
};
use sheepdog::policy::{
    Action, Agent, CliEvent, Failure, FailureKind, Files, InForce, Keystroke, Moment, Now, Observation,
    Opening, Reading, SharedSettings, Signal, Traits, Transcribed,
};
use sheepdog::protocol::keeper::{CheckOutcome, Command, Evidence, NotStarted, Probed, Report, Vitals};

pub const SHARED_SETTINGS: SharedSettings = SharedSettings {
    subagent_stale: Some(Duration::from_hours(6)),
    orphan_age: Some(Duration::from_secs(90)),
    first_sweep: Moment(120_000),
    tells_of_finishing: false,
};

pub const KILLED: Exit = Exit { code: None, signal: Some(9) };

pub fn code(code: i32) -> Exit {
    Exit { code: Some(code), signal: None }
}

pub fn exited(code: i32, output: &str) -> CheckOutcome {
    CheckOutcome::Exited { code, output: output.into() }
}

fn news_of_start(run: RunId) -> [Observation; 2] {
    [
        Observation::Report(Report::Started { run: run.clone(), process: process() }),
        Observation::Snapshot { run, vitals: Box::default(), reading: None },
    ]
}

pub struct World {
    pub agent: Agent,
    pub now: Moment,
    /// How far the wall clock has run ahead.
    pub suspended: Duration,
    pub vitals: Vitals,
    /// What becomes of a probe; nothing if it hangs.
    pub probes: Option<Probed>,
    pub dumps_work: bool,
    pub is_traced: bool,
    /// The keeper says nothing of keystrokes, so that a test can.
    pub holds_writes: bool,
    pub wipes_screen_at_exit: bool,
    /// What a survey finds.
    pub files: Files,
    /// Why launches fail, if they do.
    pub cannot_launch: Option<NotStarted>,
    /// The keeper says nothing of a launch until `report_start`.
    pub holds_launches: bool,
    /// The settings as the latest launch found them.
    pub in_force_at_launch: Option<InForce>,
    /// Everything that the policy has asked for, and when.
    pub actions: Vec<(Moment, Action)>,
    /// The text in the input box, and the lines above it.
    pub draft: String,
    pub above: String,
    inbox: VecDeque<Observation>,
}

impl World {
    pub fn start(command: &str, settings: &[&str]) -> Self {
        Self::start_as("a", command, settings, |_| {})
    }

    /// With a name of its own, and with traits that its kind may not have.
    pub fn start_as(name: &str, command: &str, settings: &[&str], change: impl FnOnce(&mut Traits)) -> Self {
        let (command, mut layer) = (shlex::split(command).unwrap(), Layer::default());
        settings.iter().for_each(|setting| layer.add_assignment(setting).unwrap());
        let settings = config::resolve(&command, Placement::Background, &[&layer]);
        let spec = Spec::new(name.parse().unwrap(), command, "/".into(), settings);
        let (mut traits, now) = (kinds::of(spec.settings.kind).traits(&spec), Moment(0));
        change(&mut traits);
        let mut world = Self {
            agent: Agent::new(spec, traits, 7, at(now)),
            suspended: Duration::ZERO,
            vitals: Vitals::default(),
            probes: Some(Probed::Answered),
            dumps_work: true,
            is_traced: false,
            holds_writes: false,
            wipes_screen_at_exit: false,
            files: Files::default(),
            cannot_launch: None,
            holds_launches: false,
            in_force_at_launch: None,
            actions: Vec::new(),
            draft: String::new(),
            above: String::new(),
            inbox: VecDeque::new(),
            now,
        };
        world.agent.set_shared_settings(SHARED_SETTINGS);
        world.act(|agent, now| agent.start(None, now));
        world
    }

    /// Claude Code at its prompt.
    pub fn idle(settings: &[&str]) -> Self {
        let mut world = Self::start("claude", settings);
        world.come_up();
        world
    }

    /// Claude Code in a turn.
    pub fn thinking(settings: &[&str]) -> Self {
        let mut world = Self::idle(settings);
        world.begin_turn("the task");
        world
    }

    /// Claude Code in the first turn of its first task. Each of the tasks has a check.
    pub fn with_tasks(settings: &[&str], prompts: &[&str]) -> Self {
        let mut world = Self::idle(settings);
        for prompt in prompts {
            let task = NewTask { prompt: prompt.to_string(), done_when: Some("make test".into()) };
            world.act(|agent, now| agent.add_task(task, now));
        }
        world.pass_until("10s", |world| world.openings().len() == 2);
        world.come_up();
        world.begin_turn(prompts[0]);
        world
    }

    /// The ticket of each check that the keeper has been told to run.
    pub fn checks(&self) -> Vec<u64> {
        self.pick(
            |action| {
                if let Action::Keeper(Command::Check(order)) = action { Some(order.ticket) } else { None }
            },
        )
    }

    /// Ends the turn, waits for its check to begin, and ends that so.
    #[track_caller]
    pub fn end_round(&mut self, outcome: CheckOutcome) {
        let before = self.checks().len();
        self.end_turn();
        self.pass_until("5s", |world| world.checks().len() > before);
        self.observe(Observation::Report(Report::Checked { ticket: self.checks()[before], outcome }));
    }

    pub fn task_states(&self) -> Vec<&'static str> {
        self.agent.tasks().map(|task| task.state.word()).collect()
    }

    pub fn wall(&self) -> jiff::Timestamp {
        at(self.now + self.suspended).wall
    }

    pub fn transcribe(&mut self, transcribed: Transcribed) {
        self.observe(Observation::Transcript(Box::new(transcribed)));
    }

    pub fn come_up(&mut self) {
        let source =
            if matches!(self.openings().pop(), Some(Opening::Resume { .. })) { "resume" } else { "startup" };
        self.hook("SessionStart", json!({"source": source}));
        self.show("", Activity::Idle);
    }

    pub fn begin_turn(&mut self, prompt: &str) {
        self.hook("UserPromptSubmit", json!({"prompt": prompt}));
        self.show("✻ Pondering…", Activity::Working);
    }

    pub fn end_turn(&mut self) {
        self.hook("Stop", json!({"background_tasks": []}));
        self.show("● done", Activity::Done);
    }

    pub fn hook(&mut self, event: &str, mut payload: Value) {
        payload["hook_event_name"] = event.into();
        self.hook_of(self.run(), &payload);
    }

    pub fn hook_of(&mut self, run: RunId, payload: &Value) {
        let heard = kinds::parse::hook(
            Kind::named("claude"),
            &kinds::parse::reduce_payload(Kind::named("claude"), payload).unwrap(),
        );
        self.observe(Observation::Hook { run, heard });
    }

    pub fn signal(&mut self, signal: Signal) {
        self.observe(Observation::Hook {
            run: self.run(),
            heard: CliEvent { signal, ..CliEvent::default() },
        });
    }

    /// Ends the turn on an API error, which resets at that second if it says.
    pub fn fail(&mut self, kind: FailureKind, message: &str, reset_at: Option<i64>) {
        let reset_at = reset_at.map(|second| jiff::Timestamp::from_second(second).unwrap());
        self.signal(Signal::TurnFailed(Failure { reset_at, ..Failure::new(kind, message) }));
        if self.agent.spec().settings.terminal {
            self.show("", Activity::Error);
        }
    }

    /// A person's `send`, of whose effect nothing shows but that the text leaves the box.
    pub fn send(&mut self, text: &str) {
        self.act(|agent, now| agent.send(text.into(), now));
        self.draft = text.into();
        self.redraw();
        self.pass_until("5s", |world| world.strokes().last() == Some(&Keystroke::Submit));
        self.draft.clear();
        self.redraw();
        self.pass("3s");
    }

    /// Does what a CLI does with a nudge: stops if it is interrupted, shows the text, and begins a turn at Enter.
    #[track_caller]
    pub fn take_nudge(&mut self, within: &str) -> String {
        let mut taken = self.strokes().len();
        taken -=
            usize::from(matches!(self.strokes().last(), Some(Keystroke::Interrupt | Keystroke::Paste(_))));
        loop {
            self.pass_until(within, |world| world.strokes().len() > taken);
            taken += 1;
            match self.strokes()[taken - 1].clone() {
                Keystroke::Interrupt => {
                    self.hook("Interrupt", json!({}));
                    self.show("", Activity::Idle);
                }
                Keystroke::Paste(text) => {
                    self.draft = text.as_str().into();
                    self.redraw();
                }
                _ => {
                    let text = std::mem::take(&mut self.draft);
                    self.begin_turn(&text);
                    return text;
                }
            }
        }
    }

    /// Does what a CLI does with the interrupt that it has just been sent.
    #[track_caller]
    pub fn heed_interrupt(&mut self) {
        assert_eq!(self.strokes().last(), Some(&Keystroke::Interrupt));
        self.hook("Interrupt", json!({}));
        self.show("", Activity::Idle);
    }

    /// Shows a screen that reads so, whatever the kind's rules are.
    pub fn read(&mut self, reading: Reading) {
        self.vitals.output += 1;
        let vitals = Box::new(self.vitals.clone());
        self.observe(Observation::Snapshot { run: self.run(), vitals, reading: Some(reading) });
    }

    pub fn alerts(&self) -> Vec<String> {
        self.pick(|action| match action {
            Action::Record { fact: fact @ Fact::Alert { .. }, .. } => Some(fact.describe()),
            _ => None,
        })
    }

    /// Draws `above` over the input box, and reports a status.
    pub fn show(&mut self, above: &str, activity: Activity) {
        (self.above, self.vitals.status) = (above.into(), Some(Status { activity, message: None }));
        self.redraw();
    }

    pub fn redraw(&mut self) {
        let snapshot = self.redrawn();
        self.observe(snapshot);
    }

    fn redrawn(&mut self) -> Observation {
        self.vitals.output += 1;
        self.snapshot_of_screen()
    }

    fn snapshot_of_screen(&self) -> Observation {
        let screen = match self.vitals.status.as_ref().map(|status| status.activity) {
            Some(Activity::Blocked) => format!("────\n{}Proceed?\n❯ 1. Yes\nesc to cancel", self.above),
            Some(_) => {
                format!("{}\n\n────\n❯ {}\n────\n", self.above, self.draft.lines().next().unwrap_or_default())
            }
            None => String::new(),
        };
        let reading = kinds::read(self.agent.spec().settings.kind, &Screen::from_text(&screen));
        Observation::Snapshot {
            run: self.run(),
            vitals: Box::new(self.vitals.clone()),
            reading: Some(reading),
        }
    }

    /// Sends the vitals as they are, with no output.
    pub fn snapshot(&mut self) {
        self.observe(Observation::Snapshot {
            run: self.run(),
            vitals: Box::new(self.vitals.clone()),
            reading: None,
        });
    }

    pub fn person_types(&mut self, draft: &str) {
        (self.vitals.keys, self.draft) = (self.vitals.keys + 1, draft.into());
        self.redraw();
    }

    pub fn exit(&mut self, exit: Exit) {
        self.exit_after_keys(exit, None);
    }

    pub fn exit_after_keys(&mut self, exit: Exit, since: Option<&str>) {
        let since_keys = since.map(|since| parse_length(since).unwrap());
        self.report(Report::Exited { run: self.run(), exit, since_keys, fed: false, at: None });
        self.report(Report::Cleared { run: self.run(), leftovers: Vec::new() });
        self.act(|_, _| Vec::new());
    }

    /// Stores the agent and reads it back, as a new daemon does.
    pub fn restart_daemon(&mut self) {
        self.restart_daemon_after(|_| {});
    }

    /// The same, with the hooks and reports that have waited for the new daemon.
    pub fn restart_daemon_after(&mut self, backlog: impl FnOnce(&mut Self)) {
        self.link_new_daemon_after(backlog);
        let snapshot = self.snapshot_of_screen();
        self.observe(snapshot);
    }

    /// The same, up to the first snapshot.
    pub fn link_new_daemon_after(&mut self, backlog: impl FnOnce(&mut Self)) {
        self.agent = serde_json::from_str(&serde_json::to_string(&self.agent).unwrap()).unwrap();
        self.agent.set_shared_settings(SHARED_SETTINGS);
        backlog(self);
        self.observe(Observation::Linked { run: Some((self.run(), process())) });
    }

    pub fn pass(&mut self, length: &str) {
        let end = self.now + parse_length(length).unwrap();
        for _ in 0..100_000 {
            let Some(deadline) = self.agent.next_deadline(self.now).filter(|deadline| *deadline <= end)
            else {
                self.now = end;
                return;
            };
            self.now = self.now.max(deadline);
            self.act(Agent::tick);
        }
        panic!("a deadline keeps firing at {:?}", self.now);
    }

    /// Passes time in small steps until `holds`, which must be within `limit`.
    #[track_caller]
    pub fn pass_until(&mut self, limit: &str, holds: impl Fn(&Self) -> bool) {
        let end = self.now + parse_length(limit).unwrap();
        while !holds(self) {
            assert!(self.now < end, "nothing came of {limit}: {}", self.story());
            self.pass("100ms");
        }
    }

    pub fn observe(&mut self, observation: Observation) {
        self.act(|agent, now| agent.observe(observation, now));
    }

    pub fn act(&mut self, change: impl FnOnce(&mut Agent, Now) -> Vec<Action>) {
        let now = Now { wall: at(self.now + self.suspended).wall, ..at(self.now) };
        let mut actions = change(&mut self.agent, now);
        loop {
            actions.into_iter().for_each(|action| self.obey(action));
            let Some(observation) = self.inbox.pop_front() else { return };
            let is_evidence = matches!(observation, Observation::Report(Report::Captured { .. }));
            actions = self.agent.observe(observation, now);
            if is_evidence {
                actions.extend(self.agent.tick(now));
            }
        }
    }

    pub fn report_start(&mut self) {
        for observation in news_of_start(self.agent.run_id().unwrap().clone()) {
            self.observe(observation);
        }
    }

    fn report(&mut self, report: Report) {
        self.inbox.push_back(Observation::Report(report));
    }

    fn obey(&mut self, action: Action) {
        match action.clone() {
            Action::Launch { run, .. } if let Some(cause) = self.cannot_launch.clone() => {
                self.report(Report::NotStarted { run, cause });
            }
            Action::Launch { run, .. } => {
                (self.vitals, self.draft) = Default::default();
                self.in_force_at_launch = Some(self.agent.in_force_mut().clone());
                self.inbox.push_back(Observation::Linked { run: None });
                if !self.holds_launches {
                    self.inbox.extend(news_of_start(run));
                }
            }
            Action::Keeper(Command::End { run }) => {
                if self.wipes_screen_at_exit {
                    let (vitals, reading) = (Box::new(self.vitals.clone()), Some(Reading::default()));
                    self.inbox.push_back(Observation::Snapshot { run: run.clone(), vitals, reading });
                }
                self.report(Report::Exited {
                    run: run.clone(),
                    exit: code(143),
                    since_keys: None,
                    fed: false,
                    at: None,
                });
                self.report(Report::Cleared { run, leftovers: Vec::new() });
            }
            Action::Survey { ticket, .. } => {
                self.inbox.push_back(Observation::Surveyed { ticket, files: Box::new(self.files.clone()) });
            }
            Action::AskVersion => self.inbox.push_back(Observation::Version("claude 9.9".into())),
            Action::Sweep { run, .. } => self.report(Report::Cleared { run, leftovers: Vec::new() }),
            Action::Keeper(Command::Probe { ticket, probe, .. }) => match (self.probes.clone(), probe) {
                (Some(Probed::Answered), Probe::Redraw) => {
                    let snapshot = self.redrawn();
                    self.inbox.push_back(snapshot);
                }
                (Some(result), _) => self.report(Report::Probed { ticket, result }),
                (None, _) => {}
            },
            Action::Capture { ticket, dump, .. } => {
                let saved =
                    Evidence { path: "/e".into(), cause: "unknown".into(), dumped: dump && self.dumps_work };
                self.report(Report::Captured { ticket, result: Ok(saved), traced: self.is_traced });
            }
            Action::Type { ticket, .. } if !self.holds_writes => {
                self.report(Report::Written { ticket, refused: None })
            }
            _ => {}
        }
        self.actions.push((self.now, action));
    }

    pub fn run(&self) -> RunId {
        self.agent.run_id().unwrap().clone()
    }

    pub fn view(&self) -> AgentView {
        self.agent.view(State::Running, None)
    }

    pub fn phase(&self) -> Phase {
        self.agent.phase()
    }

    pub fn pick<T>(&self, pick: impl Fn(&Action) -> Option<T>) -> Vec<T> {
        self.actions.iter().filter_map(|(_, action)| pick(action)).collect()
    }

    pub fn strokes(&self) -> Vec<Keystroke> {
        self.pick(|action| if let Action::Type { stroke, .. } = action { Some(stroke.clone()) } else { None })
    }

    pub fn key_tickets(&self) -> Vec<u64> {
        self.pick(|action| if let Action::Type { ticket, .. } = action { Some(*ticket) } else { None })
    }

    /// Gives the keeper's report on the latest keystroke, for a test that holds those back.
    pub fn refuse_key(&mut self) {
        let (ticket, refused) = (*self.key_tickets().last().unwrap(), Some("a person has just typed".into()));
        self.observe(Observation::Report(Report::Written { ticket, refused }));
    }

    /// Has a person restart the agent, and says whether the new run is asked to go on.
    #[track_caller]
    pub fn is_prompted_by_restart(&mut self) -> bool {
        self.act(|agent, now| agent.restart(false, now));
        let Some(Opening::Resume { prompt, .. }) = self.openings().pop() else { panic!("no resume") };
        prompt.is_some()
    }

    pub fn openings(&self) -> Vec<Opening> {
        self.pick(
            |action| if let Action::Launch { opening, .. } = action { Some(opening.clone()) } else { None },
        )
    }

    /// Each trouble, capture, remedy and alert, as `WHAT@SECOND`.
    pub fn story(&self) -> String {
        let told = self.actions.iter().filter_map(|(when, action)| {
            let what = match action {
                Action::Capture { dump: true, .. } => "dump",
                Action::Capture { .. } => "evidence",
                Action::Record { fact: Fact::TroubleFound { trouble, .. }, .. } => trouble.word(),
                Action::Record { fact: Fact::Remedy { remedy, .. }, .. } => remedy.word(),
                Action::Record { fact: Fact::Alert { .. }, .. } => "alert",
                _ => return None,
            };
            Some(format!("{what}@{}", when.0 / 1000))
        });
        told.collect::<Vec<_>>().join(" ")
    }

    pub fn remedies(&self) -> Vec<&'static str> {
        self.pick(|action| match action {
            Action::Record { fact: Fact::Remedy { remedy, .. }, .. } => Some(remedy.word()),
            _ => None,
        })
    }
}

fn at(at: Moment) -> Now {
    Now { at, wall: jiff::Timestamp::from_millisecond(at.0 as i64).unwrap() }
}

fn process() -> Identity {
    Identity { pid: 42, start: 1, serial: None, boot: "boot".into() }
}
