//! `top`: the fleet, live.
//!
//! [`state`] and [`keys`] decide, with no I/O. [`draw`] turns the state into a frame. [`feed`] and [`orders`]
//! talk to the daemon and the keepers on threads of their own. This loop only joins them, so nothing but the
//! terminal can hold it up.

mod answering;
mod console;
mod draw;
mod feed;
mod hosts;
mod input;
mod keys;
mod orders;
mod state;

use std::io::{self, IsTerminal};
use std::time::Duration;

use anyhow::{Result, bail};
use jiff::Timestamp;

use self::console::Console;
use self::feed::Feed;
use self::input::Keyboard;
use self::keys::Effect;
use self::state::{Mode, Top};
use super::attach::{self, Disconnect};
use super::{Context, print};
use crate::fleet::Watch;
use crate::model::AgentView;
use crate::protocol::api::Code;
use crate::sys::process::Signal;
use crate::sys::signals::{self, Signals};
use crate::sys::{self, PollFd, PollFlags, terminal};

const SIGNALS: [Signal; 5] = [Signal::WINCH, Signal::HUP, Signal::TERM, Signal::INT, Signal::QUIT];

/// How often the times on the screen are brought up to date.
const TICK: Duration = Duration::from_secs(1);

#[derive(clap::Args)]
pub struct Options {
    /// Include unnamed runs that have ended
    #[arg(long)]
    all: bool,
    /// Show every host of the fleet, read-only
    #[arg(long, conflicts_with = "all")]
    fleet: bool,
}

struct Session<'a> {
    cx: &'a Context,
    top: Top,
    feed: Feed,
    console: Console,
    keyboard: Keyboard,
    signals: Signals,
}

pub fn top(cx: &mut Context, Options { all, fleet }: Options) -> Result<u8> {
    let is_dumb = std::env::var_os("TERM").is_some_and(|it| it == "dumb");
    if cx.out.json || is_dumb || !io::stdin().is_terminal() || !io::stdout().is_terminal() {
        bail!(
            Code::Usage.because(
                "`top` needs a terminal; `sheepdog ls` prints the same table once, and takes --json"
            )
        );
    }
    let watch = fleet.then(|| Watch::new(&cx.home)).transpose()?;
    let mut session = Session {
        signals: Signals::catch(&SIGNALS)?,
        feed: Feed::start(&cx.home, all, watch)?,
        console: Console::open()?,
        keyboard: Keyboard::default(),
        top: Top { hosts: fleet.then(Vec::new), ..Top::default() },
        cx,
    };
    loop {
        if let Some(code) = session.step()? {
            return Ok(code);
        }
    }
}

fn code_for(signal: Signal) -> Option<u8> {
    Some(128 + signal.as_raw() as u8)
}

impl Session<'_> {
    /// Draws, waits, and handles what came. Returns the exit code once there is one.
    fn step(&mut self) -> Result<Option<u8>> {
        self.feed.look_at(self.top.focus());
        self.console.show(|frame| draw::draw(&mut self.top, frame, Timestamp::now()));

        let stdin = io::stdin();
        let wait_left = self.keyboard.wait_left();
        let mut fds = [
            PollFd::new(&stdin, PollFlags::IN),
            PollFd::new(&self.signals, PollFlags::IN),
            PollFd::new(&self.feed, PollFlags::IN),
        ];
        sys::poll(&mut fds, wait_left.or(Some(TICK)))?;
        let has_typed = !fds[0].revents().is_empty();

        for signal in self.signals.take() {
            match signal {
                Signal::WINCH => self.console.forget(),
                signal => return Ok(code_for(signal)),
            }
        }
        let mut buffer = [0; 16 * 1024];
        let keys = match has_typed.then(|| terminal::read_stdin(&mut buffer)) {
            Some(Ok(count @ 1..)) => self.keyboard.read(&buffer[..count]),
            Some(Err(error)) if error.kind() == io::ErrorKind::WouldBlock => Vec::new(),
            Some(_) => return Ok(code_for(Signal::HUP)),
            None if wait_left == Some(Duration::ZERO) => self.keyboard.flush(),
            None => Vec::new(),
        };
        // Keys are handled before updates, so that they act on what the person was looking at.
        for key in keys {
            match self.top.press(key) {
                None => {}
                Some(Effect::Quit) => return Ok(Some(0)),
                Some(Effect::Redraw) => self.console.forget(),
                Some(Effect::Suspend) => self.console.lend(signals::suspend_job)?,
                Some(Effect::Order(order)) => self.feed.carry_out(order),
                // Keys that were typed ahead were meant for the agent, and must not act here.
                Some(Effect::Attach(agent)) => return self.attach_once(&agent),
            }
        }
        self.feed.take().for_each(|update| self.top.apply(update));
        Ok(None)
    }

    fn attach_once(&mut self, agent: &AgentView) -> Result<Option<u8>> {
        let name = &agent.name;
        let disconnect = match attach::connect(&self.cx.home, agent) {
            Ok(keeper) => {
                self.console.lend(|| attach::attach_once(self.cx, name, keeper, &mut self.signals))?
            }
            Err(error) => Err(error),
        };
        self.keyboard = Keyboard::default();
        match disconnect {
            Ok(Disconnect::Signalled(signal)) => return Ok(code_for(signal)),
            Ok(Disconnect::Detached) => {
                self.top.message = Some((print::PLAIN, format!("detached from {name}")))
            }
            Ok(Disconnect::Closed(_)) => self.top.mode = Mode::AttachEnded(format!("{name} has ended")),
            Ok(Disconnect::Lost) => {
                self.top.mode = Mode::AttachEnded(format!("the keeper of {name} has gone"))
            }
            Err(error) => self.top.message = Some((print::BAD, format!("{error:#}"))),
        }
        Ok(None)
    }
}
