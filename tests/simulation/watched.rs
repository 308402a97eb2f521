//! One conversation in a CLI that sheepdog did not start. A person opens it, works, quits or kills it, and opens it
//! again, while hooks are lost, late or doubled and the daemon is replaced.

use std::collections::VecDeque;

use sheepdog::model::{Identity, Kind, Probe, Restart, Settings, Spec};
use sheepdog::policy::watch::{Belonging, UnmarkedHook, Watch};
use sheepdog::policy::{Action, Agent, CliEvent, Now, Observation, Signal, Traits};
use sheepdog::protocol::keeper::{Command, Report};

use crate::fault::Fault;
use crate::judge::Promise;
use crate::world::{HOUR, Ms, SECOND, World};

const SEEDS: u64 = 300;
const ACTS: u32 = 40;

#[derive(Clone)]
struct Hook {
    arrives: Ms,
    signal: Signal,
    process: Identity,
}

struct Story {
    world: World,
    /// The CLI's process, while it lives.
    process: Option<Identity>,
    spool: Vec<Hook>,
    /// What the daemon holds.
    known: Option<(Agent, Watch)>,
}

impl Story {
    fn act(&mut self, number: u32) {
        let Some(process) = self.process.clone() else {
            self.process = Some(Identity { pid: 100 + number, ..Identity::default() });
            return self.hook(Signal::SessionStarted { dir: None, has_history: true, switched: false });
        };
        match self.world.below(8) {
            0 | 1 => {
                let is_clear = self.spool.is_empty();
                self.hook(Signal::TurnStarted { prompt: None });
                if is_clear && self.spool.first().is_some_and(|hook| hook.arrives == self.world.now) {
                    self.serve();
                    let is_followed = self.live().is_some_and(|watch| watch.process() == Some(&process));
                    self.world.require(
                        is_followed,
                        Promise::EverythingSettles,
                        format_args!("it is not listed"),
                    );
                }
            }
            2 => self.hook(Signal::ToolStarted { id: "t".into(), what: "make".into() }),
            3 => self.hook(Signal::ToolEnded { id: "t".into(), backgrounded: None, call: None }),
            4 => self.hook(Signal::TurnCompleted { message: None, background: None }),
            5 => {
                self.hook(Signal::Quit);
                self.process = None;
            }
            6 => self.process = None,
            _ if self.world.befalls(Fault::DaemonKilled, 1) => self.change(|agent, now| {
                *agent = serde_json::from_str(&serde_json::to_string(agent).unwrap()).unwrap();
                agent.rewatch(now)
            }),
            _ => {}
        }
    }

    fn hook(&mut self, signal: Signal) {
        let world = &mut self.world;
        if !world.befalls(Fault::LostHook, 8) {
            let arrives =
                if world.befalls(Fault::LateHook, 4) { world.after(50, 20 * SECOND) } else { world.now };
            let copies = 1 + usize::from(world.befalls(Fault::DoubledHook, 6));
            self.spool.extend(vec![Hook { arrives, signal, process: self.process.clone().unwrap() }; copies]);
            self.spool.sort_by_key(|hook| hook.arrives);
        }
    }

    fn live(&self) -> Option<&Watch> {
        self.known.as_ref().filter(|(agent, _)| !agent.phase().is_final()).map(|(_, watch)| watch)
    }

    fn deadline(&self) -> Option<Ms> {
        Some(self.known.as_ref()?.0.next_deadline(self.world.policy_time().at)?.0)
    }

    fn pass_time(&mut self, until: Ms) {
        while self.world.breach.is_none() {
            self.serve();
            let next = self.spool.first().map(|hook| hook.arrives).into_iter().chain(self.deadline()).min();
            let Some(next) = next.filter(|next| *next <= until) else { break };
            self.world.now = self.world.now.max(next);
        }
        self.world.now = until;
    }

    /// One turn of the daemon's loop: hooks, then exits, then deadlines.
    fn serve(&mut self) {
        while self.spool.first().is_some_and(|hook| hook.arrives <= self.world.now) {
            let hook = self.spool.remove(0);
            self.take_hook(hook);
        }
        if let Some((agent, watch)) = &self.known
            && let Some(exited) =
                watch.awaited(agent).filter(|awaited| Some(*awaited) != self.process.as_ref())
            && let Some(loss) = watch.loss(agent, exited)
        {
            self.change(|agent, now| loss.apply(agent, now));
        }
        if self.deadline().is_some_and(|deadline| deadline <= self.world.now) {
            let mut sleeps = true;
            self.change(|agent, now| {
                let actions = agent.tick(now);
                sleeps = agent.next_deadline(now.at).is_none_or(|deadline| deadline > now.at);
                actions
            });
            self.world.require(sleeps, Promise::DaemonSleeps, format_args!("a deadline is due again"));
        }
        let is_true = self.live().is_none() || self.process.is_some();
        self.world.require(is_true, Promise::EverythingSettles, format_args!("it is listed after its exit"));
    }

    fn take_hook(&mut self, Hook { signal, process, .. }: Hook) {
        self.world.note("hook", format_args!("{signal:?} of {}", process.pid));
        let ends_session = signal == Signal::Quit;
        let hook = UnmarkedHook { signal: &signal, ends_session, process: Some(&process) };
        match hook.belonging(self.known.as_ref().map(|(agent, watch)| (agent, watch))) {
            Belonging::NoRun => return self.world.count("watch", "no run"),
            Belonging::LatestRun => self.world.count("watch", "latest run"),
            Belonging::NewRun => {
                self.world.count("watch", if self.live().is_some() { "replacing run" } else { "new run" });
                let (_, watch) =
                    self.known.get_or_insert_with(|| (new_agent(&mut self.world), Watch::default()));
                watch.follow(Some(process.clone()));
                self.change(|agent, now| agent.watch(Some(process.clone()), now));
            }
        }
        self.change(|agent, now| {
            let run = agent.run_id().unwrap().clone();
            agent.observe(Observation::Hook { run, heard: CliEvent { signal, ..CliEvent::default() } }, now)
        });
        if ends_session {
            self.change(Agent::unwatch);
        }
    }

    fn change(&mut self, change: impl FnOnce(&mut Agent, Now) -> Vec<Action>) {
        let Some((agent, _)) = &mut self.known else { return };
        let now = self.world.policy_time();
        let mut actions = VecDeque::from(change(agent, now));
        while let Some(action) = actions.pop_front() {
            match action {
                Action::Record { fact, .. } => self.world.log(&fact),
                Action::Capture { ticket, .. } => {
                    let report =
                        Report::Captured { ticket, result: Err("the disk is full".into()), traced: false };
                    actions.extend(agent.observe(Observation::Report(report), now));
                }
                // It has no keeper, so these go nowhere.
                Action::Keeper(Command::Close(_) | Command::Notice(_)) => {}
                action => self.world.require(false, Promise::RestraintHolds, format_args!("{action:?}")),
            }
        }
    }
}

fn new_agent(world: &mut World) -> Agent {
    let kind = Kind::named("claude");
    let settings = Settings { kind, probe: Probe::Off, restart: Restart::Never, ..Settings::default() };
    let spec = Spec::new("a".parse().unwrap(), vec![kind.to_string()], "/".into(), settings);
    let traits = Traits { converses: true, ..Traits::default() };
    Agent::new(Spec { watched: true, unnamed: true, ..spec }, traits, world.number(), world.policy_time())
}

#[test]
fn a_watched_agent_is_listed_while_it_lives_and_is_never_touched() {
    let mut reached = Vec::new();
    for seed in 0..SEEDS {
        let mut story =
            Story { world: World::new(seed, true), process: None, spool: Vec::new(), known: None };
        for number in 0..ACTS {
            story.act(number);
            let until = story.world.after(100, 2 * HOUR);
            story.pass_time(until);
        }
        let trace: Vec<_> = story.world.trace.iter().flatten().map(|(_, line)| line).collect();
        assert_eq!(story.world.breach, None, "seed {seed}: {trace:#?}");
        reached.extend(story.world.tally.into_keys());
    }
    for what in ["no run", "latest run", "new run", "replacing run"] {
        assert!(reached.contains(&("watch", what)), "no seed reaches {what}");
    }
    assert!(reached.contains(&("trouble", "stalled")), "no seed stalls");
}
