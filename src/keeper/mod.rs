//! The keeper: one small process that holds an agent's terminal, log, screen and process tree.
//!
//! It outlives the daemon and the agent's restarts. It decides nothing: it reports what happens and
//! does as the daemon says. This file is its loop; the others in this folder each add one concern.

mod census;
mod claim;
mod commands;
pub mod emulator;
mod errand;
mod flood;
mod gauges;
mod lifecycle;
mod modes;
mod notify;
mod peer;
mod run;
mod traffic;
pub mod transcript;
mod uplink;
mod viewers;

use std::collections::VecDeque;
use std::time::{Duration, Instant};

use anyhow::Result;

use self::census::Census;
use self::claim::Claim;
use self::emulator::Emulator;
use self::errand::Errand;
use self::gauges::Gauges;
use self::peer::{Peer, Role};
use self::run::Run;
use self::uplink::Uplink;
use crate::model::{Exit, Name, RunId, Screen, Settings, Size};
use crate::process::own_processes::MEND;
use crate::protocol::keeper::{Farewell, KeeperSettings, Launch};
use crate::state::home::{self, AgentDir, Home};
use crate::state::output::Log;
use crate::sys::process::{self, Signal};
use crate::sys::signals::{self, Signals};
use crate::sys::socket::{self, Listener};
use crate::sys::terminal::Pty;
use crate::sys::{self, AsFd, BorrowedFd, PollFd, PollFlags, spawn};

/// Further connections are refused.
const MOST_PEERS: usize = 64;

/// A keeper that no daemon gives a run within this time was started for nothing.
const UNCLAIMED: Duration = Duration::from_secs(60);

/// How long callers are left waiting when there is no descriptor to take one with.
const DEAFNESS: Duration = Duration::from_millis(100);

struct Keeper {
    home: Home,
    name: Name,
    dir: AgentDir,
    keeper_settings: KeeperSettings,
    log: Log,
    pty: Option<Pty>,
    emulator: Emulator,
    /// For reading into. A new one for each read would cost more to clear than a key costs to pass on.
    buffer: Vec<u8>,
    /// Input that the agent has not taken yet.
    input: VecDeque<u8>,
    /// Piped input has ended, or there is none.
    input_ended: bool,
    run: Option<Run>,
    /// There for as long as `run` is.
    census: Option<Census>,
    /// The last run to end, for a crash to be written up after the next has started.
    ended: Option<(RunId, Exit, Screen)>,
    gauges: Gauges,
    /// What the last run printed, if that is to be passed on only when no other follows.
    document: Vec<u8>,
    /// A launch that waits for `run` to attach.
    awaited: Option<Launch>,
    errands: Vec<Errand>,
    /// The terminal that typed or attached last is the last.
    peers: Vec<Peer>,
    next_peer: u64,
    /// A person has detached on purpose.
    released: bool,
    /// What viewers were last told undoes the terminal's modes.
    undo: String,
    uplink: Uplink,
    timers: Timers,
    /// Set once it has been told to exit, with what to tell viewers.
    closing: Option<Option<Farewell>>,
}

#[derive(Default)]
struct Timers {
    unclaimed: Option<Instant>,
    await_viewer: Option<Instant>,
    listen_again: Option<Instant>,
    /// When to undo the redraw probe's resize.
    restore_size: Option<Instant>,
    /// When to ask whether a stopped run has gone on.
    glance: Option<Instant>,
    /// When to look at a tree that is being ended, and whether the last look found it gone.
    step: Option<(Instant, bool)>,
}

/// Runs the keeper of `name` to its end. It closes stdout once it can be connected to.
pub fn keep(home: Home, name: Name) -> Result<()> {
    spawn::become_keeper();
    let dir = home.agent(&name);
    // The keeper sets up a terminal from the background, and must outlast whatever is typed into it.
    signals::ignore(&[Signal::TTOU, Signal::TSTP, Signal::INT, Signal::QUIT, Signal::HUP]);
    let mut signals = Signals::catch(&[Signal::CHILD, MEND])?;
    process::adopt_orphans()?;
    let Some(mut claim) = Claim::take(&dir)? else { return Ok(()) };
    let mut keeper = Keeper {
        keeper_settings: KeeperSettings::from(&Settings::default()),
        log: Log::new(&dir),
        pty: None,
        emulator: Emulator::new(Size { rows: 2, cols: 4 }),
        buffer: vec![0; traffic::CHUNK],
        input: VecDeque::new(),
        input_ended: false,
        run: None,
        census: None,
        ended: None,
        gauges: Gauges::default(),
        document: Vec::new(),
        awaited: None,
        errands: Vec::new(),
        peers: Vec::new(),
        next_peer: 0,
        released: false,
        undo: String::new(),
        uplink: Uplink::new(process::own_identity()?),
        timers: Timers { unclaimed: Some(Instant::now() + UNCLAIMED), ..Timers::default() },
        closing: None,
        home,
        name,
        dir,
    };
    spawn::close_stdout()?;
    while !keeper.may_exit() && !keeper.is_forsaken(&claim) {
        keeper.turn(&mut claim, &mut signals)?;
    }
    keeper.exit(claim);
    Ok(())
}

impl Keeper {
    /// Waits for anything to happen, and deals with it.
    fn turn(&mut self, claim: &mut Claim, signals: &mut Signals) -> Result<()> {
        let readable = self.wait(claim.listener(), signals)?;
        if readable.signals && signals.take().contains(&MEND) && claim.mend().is_ok() {
            // The log may have been deleted too.
            self.log = Log::new(&self.dir);
            self.log.limit = self.keeper_settings.log_limit;
        }
        if readable.output {
            self.read_output();
        }
        // A person's keys before the daemon's commands, so that a write is judged on the latest.
        for daemon in [false, true] {
            for &id in &readable.peers {
                if self.peer(id).is_some_and(|peer| (peer.role == Role::Daemon) == daemon) {
                    self.hear(id);
                }
            }
        }
        if readable.signals {
            self.collect_children();
        }
        if readable.listener {
            self.accept(claim.listener());
        }
        self.run_timers();
        self.write_input();
        self.drop_gone_peers();
        self.send_snapshot();
        self.flush_peers();
        self.repaint_those_behind();
        Ok(())
    }

    fn wait(&self, listener: &Listener, signals: &Signals) -> Result<Readable> {
        let when = |wanted: bool, flag: PollFlags| if wanted { flag } else { PollFlags::empty() };
        let callers = when(self.timers.listen_again.is_none(), PollFlags::IN);
        let mut fds = vec![PollFd::new(listener, callers), PollFd::new(signals, PollFlags::IN)];
        fds.extend(self.peers.iter().map(|peer| {
            let heard = !peer.is_viewer() || self.has_room_for_input();
            PollFd::new(&peer.stream, when(heard, PollFlags::IN) | when(peer.has_unsent(), PollFlags::OUT))
        }));
        let first_output = fds.len();
        fds.extend(self.output_sources().map(|fd| PollFd::from_borrowed_fd(fd, PollFlags::IN)));
        let outputs = first_output..fds.len();
        let sink = self.input_sink().filter(|_| !self.input.is_empty());
        fds.extend(sink.map(|sink| PollFd::new(sink, PollFlags::OUT)));

        let timeout = self.next_deadline().map(|deadline| deadline.saturating_duration_since(Instant::now()));
        sys::poll(&mut fds, timeout)?;
        let ready = |fd: &PollFd| fd.revents().intersects(PollFlags::IN | PollFlags::HUP | PollFlags::ERR);
        Ok(Readable {
            listener: ready(&fds[0]),
            signals: ready(&fds[1]),
            output: fds[outputs].iter().any(ready),
            peers: self
                .peers
                .iter()
                .zip(&fds[2..])
                .filter(|(_, fd)| ready(fd))
                .map(|(peer, _)| peer.id)
                .collect(),
        })
    }

    fn output_sources(&self) -> impl Iterator<Item = BorrowedFd<'_>> {
        // Only a pipe's reader may hold the agent up, as it would without sheepdog.
        let held_up = self.peers.iter().any(|peer| peer.role == Role::Pipes && peer.is_backed_up());
        let pipes = self.run.iter().flat_map(|run| &run.outputs).map(|(_, pipe)| pipe);
        let outputs = self.pty.iter().map(|pty| &pty.master).chain(pipes).filter(move |_| !held_up);
        let notify = self.run.iter().flat_map(|run| &run.notify).map(|notify| notify.socket.as_fd());
        outputs.map(AsFd::as_fd).chain(notify)
    }

    fn next_deadline(&self) -> Option<Instant> {
        let Timers { unclaimed, await_viewer, listen_again, restore_size, glance, step } = self.timers;
        let can_snapshot = self.peers.iter().any(|peer| peer.role == Role::Daemon && !peer.has_unsent());
        let snapshot = self.uplink.snapshot_due().filter(|_| can_snapshot);
        let census = self.census.as_ref().and_then(|census| census.due);
        let step = step.map(|(at, _)| at);
        let own = [
            census,
            unclaimed,
            await_viewer,
            listen_again,
            restore_size,
            glance,
            self.gauges.due,
            step,
            snapshot,
        ];
        own.into_iter().chain(self.errands.iter().map(|errand| errand.deadline)).flatten().min()
    }

    fn run_timers(&mut self) {
        let now = Instant::now();
        let is_due = |at: &mut Instant| *at <= now;
        if self.timers.unclaimed.take_if(is_due).is_some() {
            self.closing = Some(None);
        }
        if self.timers.await_viewer.take_if(is_due).is_some() {
            self.abandon_launch("the command that asked for it never attached");
        }
        self.timers.listen_again.take_if(is_due);
        if self.timers.restore_size.take_if(is_due).is_some() {
            self.resize(self.emulator.size());
        }
        if self.timers.glance.take_if(is_due).is_some() {
            self.collect_children();
            self.plan_glance();
        }
        if let Some((_, was_gone)) = self.timers.step.take_if(|(at, _)| is_due(at)) {
            self.step_ending(was_gone);
        }
        if self.gauges.due.take_if(is_due).is_some() {
            self.read_gauges(now);
        }
        self.take_census(now);
        self.abandon_overdue_errands(now);
    }

    fn accept(&mut self, listener: &Listener) {
        loop {
            match listener.accept() {
                Ok((stream, _)) if socket::is_own_user(&stream) && self.peers.len() < MOST_PEERS => {
                    self.next_peer += 1;
                    self.peers.extend(Peer::new(self.next_peer, stream));
                }
                Ok(_) => {}
                Err(error) if peer::is_transient(&error) => return,
                Err(_) => return self.timers.listen_again = Some(Instant::now() + DEAFNESS),
            }
        }
    }

    fn peer(&mut self, id: u64) -> Option<&mut Peer> {
        self.peers.iter_mut().find(|peer| peer.id == id)
    }

    fn flush_peers(&mut self) {
        self.peers.iter_mut().for_each(Peer::flush);
    }

    fn may_exit(&self) -> bool {
        let is_working = self.errands.iter().any(|errand| errand.purpose != errand::Purpose::Abandoned);
        self.closing.is_some() && self.run.is_none() && !is_working && self.uplink.all_stored()
    }

    /// With no run and no directory, it has nothing that a daemon could come back for.
    fn is_forsaken(&self, claim: &Claim) -> bool {
        self.run.is_none()
            && self.peers.iter().all(|peer| peer.role != Role::Daemon)
            && claim.has_lost_directory()
    }

    fn exit(mut self, claim: Claim) {
        if let (None, Some((_, exit, _))) = (&self.closing, &self.ended) {
            self.closing = Some(exit.shell_code().map(|code| Farewell { code, message: None }));
        }
        if let Some((_, _, screen)) = &self.ended {
            let _ = home::write_atomically(&self.dir.last_screen(), screen.text().as_bytes());
        }
        // The next keeper may start as soon as the daemon sees this one go, however slow a viewer is.
        claim.give_up();
        self.peers.retain(|peer| peer.role != Role::Daemon);
        self.say_farewell();
        self.peers.into_iter().for_each(Peer::finish);
    }
}

struct Readable {
    listener: bool,
    signals: bool,
    output: bool,
    peers: Vec<u64>,
}
