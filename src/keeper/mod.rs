//! The keeper: one small process that holds an agent's terminal, log, screen and process tree.
//!
//! It outlives the daemon and the agent's restarts. It decides nothing: it reports what happens and
//! does as the daemon says. It has one thread, which waits only in `poll`.
//!
//! This file is the loop, and the table of who may say what. The state is in three parts:
//!
//! - [`Claim`]: the lock and the socket that make this process the agent's only keeper.
//! - [`Peers`]: whoever is connected. It queues what is said to them, and knows nothing of the agent.
//! - [`Agent`]: the console, the present run and the helper processes. It is lent the peers, to tell them
//!   what happens.

mod agent;
pub mod check;
mod claim;
mod console;
pub mod emulator;
pub mod headless_output;
mod helpers;
mod modes;
mod peers;
mod run;
mod scrolled_off;
mod terminal;

use std::io;
use std::time::{Duration, Instant};

use anyhow::Result;

use self::agent::Agent;
use self::claim::Claim;
use self::helpers::Requester;
use self::peers::{ConnectionId, Peers, Role, ViewerKind};
use crate::model::Name;
use crate::process::own_processes::MEND;
use crate::protocol::frame::{Channel, Frame};
use crate::protocol::keeper::{Command, Farewell, FromKeeper, Probed, Report, ToKeeper};
use crate::state::home::Home;
use crate::state::logging;
use crate::sys::process::{self, Signal};
use crate::sys::signals::{self, Signals};
use crate::sys::{self, PollFd, PollFlags, spawn};

/// A keeper that no daemon gives a run within this time was started for nothing.
const WAIT_FOR_FIRST_LAUNCH: Duration = Duration::from_secs(60);

/// The most that is read, or passed on, in one piece.
const CHUNK: usize = 32 << 10;

/// Runs the keeper of `name` to its end. It closes stdout once it can be connected to.
pub fn keep(home: Home, name: Name) -> Result<()> {
    let dir = home.agent(&name);
    logging::run_keeper(&dir, || {
        spawn::become_keeper();
        // The keeper sets up a terminal from the background, and must outlast whatever is typed into it.
        signals::ignore(&[Signal::TTOU, Signal::TSTP, Signal::INT, Signal::QUIT, Signal::HUP]);
        let signals = Signals::catch(&[Signal::CHILD, MEND])?;
        process::adopt_orphans()?;
        let Some(claim) = Claim::take(&dir)? else { return Ok(()) };
        let mut keeper = Keeper {
            stage: Stage::Unused { until: Instant::now() + WAIT_FOR_FIRST_LAUNCH },
            claim,
            signals,
            peers: Peers::new(process::own_identity()?),
            agent: Agent::new(home, name),
        };
        spawn::close_stdout()?;
        tracing::info!("keeper {} started (version {})", std::process::id(), env!("CARGO_PKG_VERSION"));
        while !keeper.is_finished() {
            keeper.step()?;
        }
        keeper.exit();
        Ok(())
    })
}

struct Keeper {
    stage: Stage,
    claim: Claim,
    signals: Signals,
    peers: Peers,
    agent: Agent,
}

enum Stage {
    /// No daemon has asked for a run yet.
    Unused {
        until: Instant,
    },
    Serving,
    /// The keeper exits once nothing is left to do or to report, and gives viewers this farewell.
    Closing(Option<Farewell>),
}

/// What `poll` found readable.
struct Ready {
    listener: bool,
    signals: bool,
    output: bool,
    connections: Vec<ConnectionId>,
}

impl Keeper {
    /// Waits for anything to happen, and deals with it. This is the only place that orders the work.
    fn step(&mut self) -> Result<()> {
        let ready = self.wait()?;

        // 1. Put back deleted files, before anything is written to them.
        if ready.signals && self.signals.take().contains(&MEND) {
            self.mend();
        }
        // 2. The agent's output, 3. then the peers, of whom the daemon comes last. Its request to type is
        // thus checked against the latest screen and the latest keys of a person.
        if ready.output {
            self.agent.read_output(&mut self.peers);
        }
        for id in ready.connections {
            for frame in self.peers.receive(id) {
                self.handle(id, frame);
            }
        }
        // 4. Children that have exited or stopped, new callers, and whatever has come due.
        if ready.signals {
            self.agent.collect_children(&mut self.peers);
        }
        if ready.listener {
            self.peers.accept(self.claim.listener());
        }
        self.run_timers(Instant::now());
        // 5. Write what all that has queued: to the agent, and then to the peers that are still there.
        self.agent.write_input(&mut self.peers);
        if self.peers.drop_closed() {
            self.agent.lose_typist(&mut self.peers);
        }
        self.agent.send_snapshot(&mut self.peers);
        self.peers.flush();
        // 6. A viewer that missed output is repainted only when the flush has emptied its queue.
        self.peers.viewers.repaint_those_caught_up(self.agent.console().emulator());
        Ok(())
    }

    fn wait(&self) -> io::Result<Ready> {
        let callers = if self.peers.callers.are_accepted() { PollFlags::IN } else { PollFlags::empty() };
        let mut fds =
            vec![PollFd::new(self.claim.listener(), callers), PollFd::new(&self.signals, PollFlags::IN)];
        fds.extend(self.peers.poll_fds(self.agent.console().has_room_for_input()));
        let first_output = fds.len();
        // Only a pipe's reader may hold the agent up, as it would without sheepdog.
        let sources = self.agent.output_sources(self.peers.viewers.is_pipe_backed_up());
        fds.extend(sources.map(|fd| PollFd::from_borrowed_fd(fd, PollFlags::IN)));
        let outputs = first_output..fds.len();
        fds.extend(self.agent.blocked_input().map(|sink| PollFd::new(sink, PollFlags::OUT)));

        let timeout = self.next_deadline().map(|deadline| deadline.saturating_duration_since(Instant::now()));
        sys::poll(&mut fds, timeout)?;
        let is_ready = |fd: &PollFd| fd.revents().intersects(PollFlags::IN | PollFlags::HUP | PollFlags::ERR);
        let connections = self.peers.ids().zip(&fds[2..]).filter(|(_, fd)| is_ready(fd));
        Ok(Ready {
            listener: is_ready(&fds[0]),
            signals: is_ready(&fds[1]),
            output: fds[outputs].iter().any(is_ready),
            connections: connections.map(|(id, _)| id).collect(),
        })
    }

    /// Nothing while the agent is idle, so that its keeper never wakes.
    fn next_deadline(&self) -> Option<Instant> {
        let unused = if let Stage::Unused { until } = self.stage { Some(until) } else { None };
        earliest([unused, self.peers.next_deadline(), self.agent.next_deadline()])
    }

    fn run_timers(&mut self, now: Instant) {
        if matches!(self.stage, Stage::Unused { until } if until <= now) {
            tracing::warn!("no daemon has asked for a run");
            self.stage = Stage::Closing(None);
        }
        self.peers.callers.run_timer(now);
        self.agent.run_timers(now, &mut self.peers);
    }

    fn mend(&mut self) {
        match self.claim.mend() {
            Ok(()) => self.agent.console_mut().reopen_log(),
            Err(error) => tracing::warn!("cannot put back the keeper's lock and socket: {error}"),
        }
    }

    /// Acts on one frame, if the sender's role allows it.
    fn handle(&mut self, id: ConnectionId, frame: Frame) {
        const TYPIST: Role = Role::Viewer(ViewerKind::Typist);
        const ONLOOKER: Role = Role::Viewer(ViewerKind::Onlooker);
        const PIPES: Role = Role::Viewer(ViewerKind::Pipes);

        let Self { agent, peers, .. } = self;
        let Some(role) = peers.role(id) else { return };
        match (role, frame.message()) {
            (Role::Caller, Some(ToKeeper::Supervise { .. })) => {
                peers.make_daemon(id, agent.run_and_process())
            }
            (Role::Caller, Some(ToKeeper::Attach { size, read_only, pipes })) => {
                agent.attach(id, ViewerKind::of(read_only, pipes), size, peers);
            }
            (Role::Caller, Some(ToKeeper::Screen)) => {
                panic_if_a_test_asks();
                let screen = agent.screen(peers);
                peers.callers.tell(id, &FromKeeper::Screen(screen));
            }
            (Role::Caller, Some(ToKeeper::Capture(capture))) => {
                agent.capture(capture, Requester::Caller(id), peers);
            }
            (Role::Caller, Some(ToKeeper::Evict)) => peers.evict_terminals(id, agent.console().emulator()),

            (Role::Daemon, Some(ToKeeper::Command { id, command })) => self.obey(id, command),
            (Role::Daemon, Some(ToKeeper::Stored { seq })) => peers.daemon.forget_reports_up_to(seq),
            (Role::Daemon, _) => {
                tracing::warn!("ignored a message from the daemon that this keeper does not know")
            }

            (TYPIST, Some(ToKeeper::Resize(size))) => {
                peers.viewers.note_size(id, size.bounded());
                agent.console_mut().resize(size.bounded(), peers)
            }
            (TYPIST, Some(ToKeeper::Continue)) => {
                peers.viewers.resume(id);
                agent.continue_run();
            }
            (TYPIST | ONLOOKER, Some(ToKeeper::Detach)) => {
                peers.viewers.detach(id, agent.console().emulator())
            }
            (TYPIST, None) => agent.take_typist_input(id, frame, peers),

            (PIPES, Some(ToKeeper::EndOfInput)) => agent.console_mut().end_input(),
            (PIPES, None) if frame.channel == Channel::Keys => {
                agent.console_mut().queue_input(&frame.payload)
            }
            _ => {}
        }
    }

    fn obey(&mut self, id: u64, command: Command) {
        let Self { stage, agent, peers, .. } = self;
        // After `Close`, commands are for the next keeper.
        if matches!(stage, Stage::Closing(_)) || !peers.daemon.admit_command(id) {
            return;
        }
        match command {
            Command::Launch(launch) => {
                *stage = Stage::Serving;
                agent.launch(*launch, peers);
            }
            Command::Configure(settings) => agent.configure(settings, peers),
            Command::End { run } if agent.is_running(&run) => agent.end_run(),
            Command::End { .. } => agent.cancel_launch("it was stopped before it started", peers),
            Command::Continue { run } if agent.is_running(&run) => agent.continue_run(),
            Command::Continue { .. } => {}
            Command::Probe { ticket, run, probe } => {
                if let Err(why) = agent.probe(ticket, &run, &probe) {
                    peers.daemon.report(Report::Probed { ticket, result: Probed::NotSent(why) });
                }
            }
            Command::Write { ticket, input, precondition } => {
                let refused = agent.type_in(input, &precondition, peers).err().map(String::from);
                peers.daemon.report(Report::Written { ticket, refused });
            }
            Command::Capture { ticket, capture } => {
                let traced = agent.is_debugged();
                agent.capture(capture, Requester::Daemon { ticket, traced }, peers);
            }
            Command::Check(order) => {
                *stage = Stage::Serving;
                agent.check(&order, peers);
            }
            Command::CancelCheck => agent.cancel_check(peers),
            Command::Notice(line) => peers.viewers.tell_all(&FromKeeper::Notice(line)),
            Command::Close(farewell) => {
                *stage = Stage::Closing(farewell);
                agent.cancel_check(peers);
                agent.end_run();
            }
        }
        peers.daemon.report(Report::Applied { id });
    }

    fn is_finished(&self) -> bool {
        if self.agent.has_run() {
            return false;
        }
        let has_closed = matches!(self.stage, Stage::Closing(_))
            && !self.agent.awaits_helper()
            && self.peers.daemon.has_stored_all();
        // With no run and no directory, there is nothing that a daemon could come back for.
        has_closed || (!self.peers.daemon.is_connected() && self.claim.has_lost_directory())
    }

    fn exit(self) {
        let Self { stage, claim, mut peers, mut agent, .. } = self;
        let farewell = match stage {
            Stage::Closing(farewell) => farewell,
            Stage::Unused { .. } | Stage::Serving => agent.farewell_of_last_run(),
        };
        agent.save_last_screen();
        tracing::info!("keeper {} is exiting", std::process::id());
        // The next keeper may start as soon as the daemon sees this one go, however slow a viewer is.
        claim.give_up();
        peers.daemon.disconnect();
        peers.viewers.repaint_all_behind(agent.console().emulator());
        if let Some(farewell) = farewell {
            agent.show_held_output(&mut peers);
            peers.viewers.tell_all(&FromKeeper::Closed(farewell));
        }
        peers.finish();
    }
}

fn earliest(deadlines: impl IntoIterator<Item = Option<Instant>>) -> Option<Instant> {
    deadlines.into_iter().flatten().min()
}

/// Clears a timer that has come due. True if it had.
fn take_if_due(timer: &mut Option<Instant>, now: Instant) -> bool {
    timer.take_if(|due| *due <= now).is_some()
}

/// No input is known to make a keeper panic, so the test of what a panic leaves behind has to ask for one.
fn panic_if_a_test_asks() {
    if cfg!(debug_assertions) && std::env::var_os("SHEEPDOG_CRASH_AT").is_some_and(|it| it == "keeper-screen")
    {
        panic!("a test asked for this");
    }
}
