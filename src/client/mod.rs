//! Talking to the daemon and to keepers from a short-lived process, and starting the daemon.

pub mod http;
pub mod permission;

use std::fs::{self, File};
use std::io::{self, Read, Write};
use std::path::Path;
use std::process::{Child, Command};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, anyhow, bail};
use serde::Serialize;
use serde::de::{DeserializeOwned, IgnoredAny};

use crate::model::{Name, Screen};
use crate::process::own_processes::{self, MENDING, RunningKeeper};
use crate::protocol::api::{Code, Refusal, Request};
use crate::protocol::frame::{self, Channel, Decoder, Frame};
use crate::protocol::keeper::{FromKeeper, ToKeeper};
use crate::state::home::{self, HOME_VARIABLE, Home};
use crate::state::lock::Lock;
use crate::sys::process::Process;
use crate::sys::socket::{self, Stream};
use crate::sys::spawn;

/// The timeout for a request that the daemon or a keeper answers at once.
pub const PATIENCE: Duration = Duration::from_secs(15);

/// A daemon that has its lock usually has its socket within this time.
const START_UP: Duration = Duration::from_millis(200);

const POLL_INTERVAL: Duration = Duration::from_millis(5);

/// The only variables that the daemon inherits, apart from those for webhooks. The daemon outlives the
/// command that started it, and should hold none of that command's secrets.
const PASSED_ON: [&str; 12] = [
    "DISPLAY",
    "WAYLAND_DISPLAY",
    "HOME",
    "PATH",
    "TMPDIR",
    "TZ",
    "XDG_CONFIG_HOME",
    "XDG_STATE_HOME",
    "RUST_BACKTRACE",
    crate::state::logging::LEVEL_VARIABLE,
    "SHEEPDOG_CRASH_AT",
    "SHEEPDOG_GUARD_PING",
];

/// A larger daemon log is emptied when a daemon is started.
const LARGEST_LOG: u64 = 1 << 20;

/// How often an order that no daemon has read is sent again.
const MOST_REPEATS: usize = 3;

const WENT_AWAY: &str = "the daemon went away before it answered; `sheepdog ls` shows what was done";

/// A blocking connection that speaks in frames.
pub struct Connection {
    pub stream: Stream,
    decoder: Decoder,
    buffer: Vec<u8>,
}

impl Connection {
    pub fn open(path: &Path) -> io::Result<Self> {
        let stream = socket::connect(path)?;
        stream.set_nonblocking(false)?;
        Ok(Self { stream, decoder: Decoder::unbounded(), buffer: vec![0; 64 << 10] })
    }

    /// The same connection, for another thread to send on.
    pub fn for_sending(&self) -> io::Result<Self> {
        Ok(Self { stream: self.stream.try_clone()?, decoder: Decoder::default(), buffer: Vec::new() })
    }

    pub fn send(&mut self, message: &impl Serialize) -> io::Result<()> {
        self.stream.write_all(&frame::encode_message(message))
    }

    pub fn send_bytes(&mut self, channel: Channel, bytes: &[u8]) -> io::Result<()> {
        self.stream.write_all(&frame::encode(channel, bytes))
    }

    /// Reads once. The end of the stream is an error.
    pub fn fill(&mut self) -> io::Result<()> {
        match self.stream.read(&mut self.buffer) {
            Ok(0) => return Err(io::ErrorKind::UnexpectedEof.into()),
            Ok(count) => self.decoder.push(&self.buffer[..count]),
            Err(error) if error.kind() == io::ErrorKind::Interrupted => {}
            Err(error) => return Err(error),
        }
        Ok(())
    }

    /// A frame that has been read already.
    pub fn buffered(&mut self) -> io::Result<Option<Frame>> {
        self.decoder.pop()
    }

    /// Waits for a frame. At `deadline` the error is `TimedOut`.
    pub fn receive(&mut self, deadline: Option<Instant>) -> io::Result<Frame> {
        loop {
            if let Some(frame) = self.buffered()? {
                return Ok(frame);
            }
            let left = deadline.map(|deadline| deadline.saturating_duration_since(Instant::now()));
            match self.stream.set_read_timeout(left.map(|left| left.max(Duration::from_millis(1)))) {
                // macOS gives this error once the other end has closed. What that end sent last can be read
                // without waiting.
                Err(error) if error.kind() == io::ErrorKind::InvalidInput => {}
                set => set?,
            }
            self.fill().map_err(|error| match error.kind() {
                io::ErrorKind::WouldBlock => io::ErrorKind::TimedOut.into(),
                _ => error,
            })?;
        }
    }

    /// Sends a request to the daemon. The outer error is the connection's, the inner the daemon's answer.
    pub fn call<T: DeserializeOwned>(
        &mut self,
        request: &Request,
        deadline: Option<Instant>,
    ) -> io::Result<Result<T, Refusal>> {
        self.send(request)?;
        self.answer(deadline)
    }

    fn answer<T: DeserializeOwned>(&mut self, deadline: Option<Instant>) -> io::Result<Result<T, Refusal>> {
        let frame = self.receive(deadline)?;
        Ok(serde_json::from_slice(&frame.payload).unwrap_or_else(|error| {
            let advice =
                "if it is from another release, `sheepdog daemon stop` replaces it and leaves agents running";
            Err(Code::Error.because(format!("the daemon's answer cannot be read ({error}); {advice}")))
        }))
    }
}

/// A connection to the daemon on behalf of a person's command. It starts the daemon if there is none.
pub struct Client {
    pub home: Home,
    connection: Option<Connection>,
}

impl Client {
    pub fn new(home: Home) -> Self {
        Self { home, connection: None }
    }

    /// Sends a request that is answered at once, and is safe to repeat.
    pub fn ask<T: DeserializeOwned>(&mut self, request: &Request) -> Result<T> {
        self.wait_for(request, Some(Instant::now() + PATIENCE)).map_err(|error| match error.downcast_ref() {
            Some(Refusal { code: Code::TimedOut, .. }) => {
                anyhow!("the daemon does not answer; see {}", self.home.daemon_log().display())
            }
            _ => error,
        })
    }

    /// Sends a request that may take any time. If the daemon goes away, the request is repeated to the next
    /// one.
    pub fn wait_for<T: DeserializeOwned>(
        &mut self,
        request: &Request,
        deadline: Option<Instant>,
    ) -> Result<T> {
        let timed_out = || Code::TimedOut.because("timed out").into();
        loop {
            match self.connected()?.call(request, deadline) {
                Ok(answer) => return Ok(answer?),
                Err(error) if error.kind() == io::ErrorKind::TimedOut => return Err(timed_out()),
                Err(error) if error.kind() == io::ErrorKind::InvalidData => return Err(error.into()),
                Err(_) => self.connection = None,
            }
            // Retrying is not a new command from the person, so it must not undo a `daemon stop`.
            while self.home.stop_marker().exists() {
                if deadline.is_some_and(|deadline| Instant::now() >= deadline) {
                    return Err(timed_out());
                }
                std::thread::sleep(Duration::from_millis(200));
            }
        }
    }

    /// Sends a request that must not be carried out twice.
    pub fn order<T: DeserializeOwned>(&mut self, request: &Request) -> Result<T> {
        if request.spec().is_some_and(|spec| spec.settings.may_answer) {
            crate::client::permission::require_permission(
                &self.home,
                "start an agent that has `may_answer`",
            )?;
        }
        let mut repeats = 0..MOST_REPEATS;
        loop {
            let answer = self.connected()?.call(request, None).inspect_err(|_| self.connection = None);
            // A daemon that is dying has its socket for a moment more.
            if !answer.as_ref().is_err_and(crate::sys::proves_unread) || repeats.next().is_none() {
                return Ok(answer.context(WENT_AWAY)??);
            }
        }
    }

    /// Sends several orders at once, so that they share the daemon's commits. Returns the first error.
    pub fn order_together(&mut self, requests: &[Request]) -> Result<()> {
        let send = |request| {
            let mut connection = Connection::open(&self.home.socket())?;
            connection.send(request).map(|()| connection)
        };
        let sent: Vec<_> = requests.iter().map(|request| (request, send(request))).collect();
        let mut answers = Vec::new();
        let mut unsent = Vec::new();
        // Every answer is waited for, since a request may be dropped with its connection.
        for (request, connection) in sent {
            match connection.map(|mut connection| connection.answer::<IgnoredAny>(None)) {
                Ok(answer) if !answer.as_ref().is_err_and(crate::sys::proves_unread) => answers.push(answer),
                _ => unsent.push(request),
            }
        }
        for answer in answers {
            answer.context(WENT_AWAY)??;
        }
        // The daemon was busy or has gone. Sending the rest on this client's own connection handles both
        // cases.
        unsent.into_iter().try_for_each(|request| self.order::<IgnoredAny>(request).map(drop))
    }

    fn connected(&mut self) -> Result<&mut Connection> {
        let connection = match self.connection.take() {
            Some(connection) => connection,
            None => connect_or_start(&self.home)?,
        };
        Ok(self.connection.insert(connection))
    }
}

/// Connects to the daemon, starting it even if a person had stopped it.
pub fn connect_or_start(home: &Home) -> Result<Connection> {
    let began = Instant::now();
    let mut child: Option<Child> = None;
    let mut starts = Backoff::from(began);
    let mut repairs = Backoff::from(began + START_UP);
    loop {
        match Connection::open(&home.socket()) {
            Ok(connection) => {
                // Wait for the daemon on a thread, so that it leaves no zombie under a long-lived `run`.
                child.map(|mut child| std::thread::spawn(move || child.wait()));
                return Ok(connection);
            }
            Err(error) if began.elapsed() >= PATIENCE => {
                bail!("cannot reach the daemon at {}: {error}{}", home.socket().display(), lock_advice(home))
            }
            Err(error) if error.kind() == io::ErrorKind::WouldBlock => {}
            Err(_) => match child.as_mut().map(Child::try_wait).transpose()? {
                Some(None) => {}
                Some(Some(status)) if status.code() == Some(1) => {
                    bail!("the daemon cannot start: {}", last_log_line(home))
                }
                // There is a daemon. It is starting, stopping or busy, or its socket has been removed.
                _ if home::is_locked(&home.daemon_lock()) => {
                    if repairs.take_attempt()
                        && let Some(daemon) = own_processes::daemon_of(home)
                    {
                        own_processes::ask_to_mend(&daemon.identity);
                    }
                }
                _ if !starts.take_attempt() => {}
                // No daemon has been started yet, or ours exited because another was still shutting down.
                _ => {
                    home.prepare()?;
                    let _ = fs::remove_file(home.stop_marker());
                    if let Some(warning) = spawn::why_not_detached().filter(|_| child.is_none()) {
                        let _ = writeln!(io::stderr(), "sheepdog: {warning}");
                    }
                    child = Some(spawn_daemon(home).context("cannot start the daemon")?);
                }
            },
        }
        std::thread::sleep(POLL_INTERVAL);
    }
}

/// Spaces out attempts, doubling the gap each time.
struct Backoff {
    next: Instant,
    gap: Duration,
}

impl From<Instant> for Backoff {
    fn from(first: Instant) -> Self {
        Self { next: first, gap: POLL_INTERVAL }
    }
}

impl Backoff {
    fn take_attempt(&mut self) -> bool {
        let is_due = Instant::now() >= self.next;
        if is_due {
            self.next = Instant::now() + self.gap;
            self.gap *= 2;
        }
        is_due
    }
}

/// Advice to append to the error for a daemon that cannot be reached.
fn lock_advice(home: &Home) -> String {
    match own_processes::daemon_of(home) {
        Some(daemon) => {
            format!("; it is pid {}, which `sheepdog daemon stop` ends, leaving agents running", daemon.pid())
        }
        None if home::is_locked(&home.daemon_lock()) => format!(
            "; a process that cannot be seen from here holds its lock. If another machine or container \
             shares this home, set {HOME_VARIABLE} to give each its own"
        ),
        None => String::new(),
    }
}

fn last_log_line(home: &Home) -> String {
    let log = fs::read_to_string(home.daemon_log()).unwrap_or_default();
    let last = log.lines().last().map(|line| line.trim_start_matches("sheepdog: ").to_owned());
    last.unwrap_or_else(|| "run `sheepdog daemon run` to see why".into())
}

/// Starts a daemon without waiting for it. If there is one already, the new one exits.
pub fn spawn_daemon(home: &Home) -> io::Result<Child> {
    in_background(spawn::newest_program().args(["daemon", "run", "--on-demand"]), home).spawn()
}

/// Detaches the daemon or its guard from the process that starts it, and sends its stderr to the daemon's
/// log.
pub fn in_background<'a>(command: &'a mut Command, home: &Home) -> &'a mut Command {
    spawn::detach(command)
        .env_clear()
        .envs(crate::sys::essential_variables())
        .envs(crate::client::http::variables())
        .env(HOME_VARIABLE, home.root());
    command.envs(PASSED_ON.iter().filter_map(|key| Some((key, std::env::var_os(key)?))));
    if let Ok(log) = File::options().create(true).append(true).open(home.daemon_log()) {
        if log.metadata().is_ok_and(|log| log.len() > LARGEST_LOG) {
            let _ = File::create(home.daemon_log());
        }
        command.stderr(log);
    }
    command
}

/// Tells the daemon to look at the spool, or starts one unless a person stopped it. It never waits.
pub fn wake_daemon(home: &Home) -> io::Result<()> {
    let woken = socket::connect(&home.socket())
        .and_then(|mut it| it.write_all(&frame::encode_message(&Request::Wake)));
    match woken {
        Ok(()) => Ok(()),
        // A daemon whose connection queue is full is about to wake anyway.
        Err(error) if error.kind() == io::ErrorKind::WouldBlock => Ok(()),
        // On macOS a full queue refuses a caller as a dead daemon's socket does, so the lock decides.
        Err(_) if home.stop_marker().exists() || home::is_locked(&home.daemon_lock()) => Ok(()),
        Err(_) => spawn_daemon(home).map(drop),
    }
}

/// Connects to an agent's keeper, and asks the keeper to recreate its socket if that has been removed. The
/// error is `NotConnected` if the keeper runs and still has no socket.
pub fn connect_to_keeper(home: &Home, name: &Name) -> io::Result<Connection> {
    let dir = home.agent(name);
    let began = Instant::now();
    let mut repairs = Backoff::from(began);
    loop {
        let error = match Connection::open(&dir.socket()) {
            Err(error) if socket::is_absent(&error) => error,
            other => return other,
        };
        let agent = Lock::read(&dir.running_lock()).and_then(|lock| Process::find(&lock.process));
        let keeper = agent.and_then(|agent| RunningKeeper::of(&Process::of(agent.parent)?));
        let Some(keeper) = keeper.filter(|keeper| keeper.serves(home)) else { return Err(error) };
        if began.elapsed() >= MENDING {
            let why = format!(
                "the keeper of `{name}` has lost its socket; `sheepdog restart {name}` replaces the keeper"
            );
            return Err(io::Error::new(io::ErrorKind::NotConnected, why));
        }
        if repairs.take_attempt() {
            own_processes::ask_to_mend(&keeper.identity);
        }
        std::thread::sleep(POLL_INTERVAL);
    }
}

/// Sends one request to an agent's keeper. `None` if the agent has no keeper.
pub fn ask_keeper(
    home: &Home,
    name: &Name,
    question: &ToKeeper,
    timeout: Duration,
) -> Result<Option<FromKeeper>> {
    let answer = connect_to_keeper(home, name).and_then(|mut keeper| {
        keeper.send(question)?;
        keeper.receive(Some(Instant::now() + timeout))
    });
    match answer {
        Ok(frame) => Ok(frame.message()),
        Err(error) if error.kind() == io::ErrorKind::TimedOut => {
            bail!("the keeper of `{name}` does not answer")
        }
        Err(error) if error.kind() == io::ErrorKind::NotConnected => Err(error.into()),
        Err(_) => Ok(None),
    }
}

/// An agent's screen: the live one, or as its last run left it.
pub fn screen(home: &Home, name: &Name) -> Result<Screen> {
    screen_within(home, name, PATIENCE)
}

pub fn screen_within(home: &Home, name: &Name, timeout: Duration) -> Result<Screen> {
    if !home.agent(name).path().exists() {
        bail!(Refusal::no_such_agent(name));
    }
    Ok(match ask_keeper(home, name, &ToKeeper::Screen, timeout)? {
        Some(FromKeeper::Screen(screen)) => screen,
        _ => Screen::from_text(&fs::read_to_string(home.agent(name).last_screen()).unwrap_or_default()),
    })
}
