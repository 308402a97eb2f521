//! Local connections, over named pipes that only this user can open.
//!
//! A pipe's name is random and is kept in a file at the socket's path, so no other user can take it first.

use std::cell::RefCell;
use std::ffi::OsStr;
use std::fs::File;
use std::io::{self, Read, Write};
use std::os::windows::fs::OpenOptionsExt;
use std::os::windows::io::{AsRawHandle, IntoRawHandle, RawHandle};
use std::path::{Path, PathBuf};
use std::pin::Pin;
use std::sync::{Arc, Mutex};
use std::task::{Context, Poll};
use std::time::{Duration, Instant};

use tokio::io::{AsyncRead, AsyncWrite, ReadBuf, ReadHalf, WriteHalf};
use tokio::net::windows::named_pipe::NamedPipeClient;
use windows_sys::Win32::Foundation::{ERROR_NO_DATA, ERROR_PIPE_BUSY, ERROR_PIPE_CONNECTED};
use windows_sys::Win32::Storage::FileSystem::{FILE_FLAG_OVERLAPPED, SECURITY_IDENTIFICATION};
use windows_sys::Win32::System::Pipes::GetNamedPipeServerProcessId;

use super::handle::{Event, Handle, check, code};
use super::pipe::{self, Operation, Pipe, locked};
use super::poll::{self, PollFlags, Source, Wakers};
use super::security;
use crate::sys::Feature;

/// This many can connect before the listener has accepted any.
const BACKLOG: usize = 16;

/// How long a listener with a full backlog is given to make room.
const BUSY_TIMEOUT: Duration = Duration::from_millis(200);

pub struct Listener {
    name: String,
    arrival: Arc<Event>,
    waiting: RefCell<Vec<(Operation, Arc<Handle>)>>,
}

/// Listens at `path`, replacing what is there: the caller must hold the lock that goes with it.
pub fn listen(path: &Path) -> io::Result<Listener> {
    let listener =
        Listener { name: pipe::new_name(), arrival: Event::new()?.into(), waiting: RefCell::default() };
    listener.add(true)?;
    listener.fill()?;
    let mut staged = tempfile::NamedTempFile::new_in(path.parent().unwrap_or(Path::new(".")))?;
    staged.write_all(listener.name.as_bytes())?;
    super::replace(staged, path).map(|()| listener)
}

impl Listener {
    fn add(&self, is_first: bool) -> io::Result<()> {
        let end = Arc::new(pipe::create(&self.name, is_first)?);
        let mut accepting = Operation::new(end.clone(), self.arrival.clone());
        match accepting.begin_accepting() {
            // Those two say that a client has been quicker.
            Err(error) if !matches!(code(&error), ERROR_PIPE_CONNECTED | ERROR_NO_DATA) => return Err(error),
            _ => self.waiting.borrow_mut().push((accepting, end)),
        }
        Ok(())
    }

    fn fill(&self) -> io::Result<()> {
        let missing = BACKLOG - self.waiting.borrow().len();
        (0..missing).try_for_each(|_| self.add(false))
    }

    fn first_connected(&self) -> Option<usize> {
        self.arrival.reset();
        self.waiting.borrow_mut().iter_mut().position(|(accepting, _)| accepting.outcome(false).is_some())
    }

    /// It never waits.
    pub fn accept(&self) -> io::Result<(Stream, ())> {
        let connected = self.first_connected().map(|index| self.waiting.borrow_mut().remove(index).1);
        let refilled = self.fill();
        match connected {
            Some(end) => Ok((Stream::new(end)?, ())),
            None => refilled.and(Err(io::ErrorKind::WouldBlock.into())),
        }
    }
}

impl Source for Listener {
    fn is_ready(&self, _: PollFlags, wakers: &mut Wakers) -> bool {
        wakers.add(self.arrival.0.raw());
        self.first_connected().is_some()
    }
}

/// How long a read and a write may wait.
#[derive(Clone, Copy, Default)]
struct Timeouts {
    is_blocking: bool,
    read: Option<Duration>,
    write: Option<Duration>,
}

pub struct Stream {
    pipe: Pipe,
    end: Arc<Handle>,
    timeouts: Mutex<Timeouts>,
}

pub(super) fn pipe_name(path: &Path) -> io::Result<String> {
    let mut name = Vec::new();
    File::open(path)?.take(256).read_to_end(&mut name)?;
    let name = String::from_utf8_lossy(&name).into_owned();
    let is_ours = name.strip_prefix(pipe::PREFIX).is_some_and(|id| u128::from_str_radix(id, 16).is_ok());
    if is_ours { Ok(name) } else { Err(io::ErrorKind::ConnectionRefused.into()) }
}

/// Connects without waiting for long, even for a frozen listener. The stream is non-blocking.
pub fn connect(path: &Path) -> io::Result<Stream> {
    let (name, began, mut options) = (pipe_name(path)?, Instant::now(), File::options());
    options
        .read(true)
        .write(true)
        .custom_flags(FILE_FLAG_OVERLAPPED)
        .security_qos_flags(SECURITY_IDENTIFICATION);
    let end = loop {
        match options.open(&name) {
            Err(error) if code(&error) != ERROR_PIPE_BUSY => return Err(error),
            Err(_) if began.elapsed() > BUSY_TIMEOUT => return Err(io::ErrorKind::WouldBlock.into()),
            Err(_) => std::thread::sleep(Duration::from_millis(2)),
            Ok(end) => break Handle(end.into()),
        }
    };
    // Once its listener has gone, anybody can make a pipe of that name.
    Stream::new(end.into()).and_then(|stream| match security::owns(stream.end.raw())? {
        true => Ok(stream),
        false => Err(io::ErrorKind::ConnectionRefused.into()),
    })
}

impl Stream {
    fn new(end: Arc<Handle>) -> io::Result<Self> {
        Ok(Self { pipe: Pipe::new(end.clone(), end.clone())?, end, timeouts: Mutex::default() })
    }

    pub fn try_clone(&self) -> io::Result<Self> {
        Ok(Self { timeouts: Mutex::new(*locked(&self.timeouts)), ..Self::new(self.end.clone())? })
    }

    pub fn set_nonblocking(&self, nonblocking: bool) -> io::Result<()> {
        locked(&self.timeouts).is_blocking = !nonblocking;
        Ok(())
    }

    pub fn set_read_timeout(&self, timeout: Option<Duration>) -> io::Result<()> {
        locked(&self.timeouts).read = timeout;
        Ok(())
    }

    pub fn set_write_timeout(&self, timeout: Option<Duration>) -> io::Result<()> {
        locked(&self.timeouts).write = timeout;
        Ok(())
    }

    fn wait(&self, direction: PollFlags) -> io::Result<()> {
        let Timeouts { is_blocking, read, write } = *locked(&self.timeouts);
        let timeout = if direction == PollFlags::IN { read } else { write };
        if is_blocking { poll::wait_for(self, direction, timeout) } else { Ok(()) }
    }
}

impl Source for Stream {
    fn is_ready(&self, direction: PollFlags, wakers: &mut Wakers) -> bool {
        self.pipe.is_ready(direction, wakers)
    }
}

impl Read for Stream {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        self.wait(PollFlags::IN)?;
        self.pipe.read(buffer)
    }
}

impl Write for Stream {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.wait(PollFlags::OUT)?;
        let count = (&self.pipe).write(bytes)?;
        self.flush().map(|()| count)
    }

    /// What is still on its way is lost if this thread ends.
    fn flush(&mut self) -> io::Result<()> {
        self.wait(PollFlags::OUT)
    }
}

impl AsRawHandle for Stream {
    fn as_raw_handle(&self) -> RawHandle {
        self.end.raw()
    }
}

pub struct AsyncListener(Mutex<Listener>);

impl AsyncListener {
    pub fn from_std(listener: Listener) -> io::Result<Self> {
        Ok(Self(Mutex::new(listener)))
    }

    pub async fn accept(&self) -> io::Result<(AsyncStream, ())> {
        let arrival = locked(&self.0).arrival.clone();
        loop {
            let accepted = locked(&self.0).accept();
            match accepted {
                Err(error) if error.kind() == io::ErrorKind::WouldBlock => arrival.0.signalled().await?,
                accepted => return Ok((AsyncStream::from_std(accepted?.0)?, ())),
            }
        }
    }
}

/// Either end: once they are connected, the two are alike.
pub struct AsyncStream(NamedPipeClient);

impl AsyncStream {
    /// For a stream that has not been used yet.
    pub fn from_std(Stream { pipe, end, .. }: Stream) -> io::Result<Self> {
        drop(pipe);
        let end = Arc::into_inner(end).ok_or_else(|| io::Error::other("the stream is in use"))?;
        // SAFETY: it is an overlapped pipe with no call pending, and nothing else owns it.
        unsafe { NamedPipeClient::from_raw_handle(end.0.into_raw_handle()) }.map(Self)
    }

    pub fn split(&mut self) -> (ReadHalf<&mut Self>, WriteHalf<&mut Self>) {
        tokio::io::split(self)
    }
}

impl AsyncRead for AsyncStream {
    fn poll_read(mut self: Pin<&mut Self>, cx: &mut Context, buffer: &mut ReadBuf) -> Poll<io::Result<()>> {
        Pin::new(&mut self.0).poll_read(cx, buffer)
    }
}

impl AsyncWrite for AsyncStream {
    fn poll_write(mut self: Pin<&mut Self>, cx: &mut Context, bytes: &[u8]) -> Poll<io::Result<usize>> {
        Pin::new(&mut self.0).poll_write(cx, bytes)
    }

    fn poll_flush(mut self: Pin<&mut Self>, cx: &mut Context) -> Poll<io::Result<()>> {
        Pin::new(&mut self.0).poll_flush(cx)
    }

    fn poll_shutdown(mut self: Pin<&mut Self>, cx: &mut Context) -> Poll<io::Result<()>> {
        Pin::new(&mut self.0).poll_shutdown(cx)
    }
}

impl AsRawHandle for AsyncStream {
    fn as_raw_handle(&self) -> RawHandle {
        self.0.as_raw_handle()
    }
}

/// Whether a failure to connect means that nobody is listening.
pub fn is_absent(error: &io::Error) -> bool {
    matches!(error.kind(), io::ErrorKind::NotFound | io::ErrorKind::ConnectionRefused)
}

/// Whether the other end belongs to this user. A pipe of this user's admits no other.
pub fn is_own_user(stream: &impl AsRawHandle) -> bool {
    security::is_own(stream.as_raw_handle())
}

/// The process that listens at the other end.
pub fn peer_pid(stream: Stream) -> Option<u32> {
    let mut pid = 0;
    // SAFETY: the handle is a pipe's.
    check(unsafe { GetNamedPipeServerProcessId(stream.end.raw(), &mut pid) }).ok().map(|()| pid)
}

fn no_datagrams() -> io::Error {
    Feature::Watchdog.require().err().unwrap_or_else(|| io::ErrorKind::Unsupported.into())
}

/// Only `sd_notify` needs datagrams, and none of its clients speaks it here.
pub enum Datagram {}

impl Datagram {
    pub fn bind(_path: &Path) -> io::Result<Self> {
        Err(no_datagrams())
    }

    pub fn set_nonblocking(&self, _: bool) -> io::Result<()> {
        match *self {}
    }

    pub fn recv(&self, _: &mut [u8]) -> io::Result<usize> {
        match *self {}
    }
}

impl Source for Datagram {
    fn is_ready(&self, _: PollFlags, _: &mut Wakers) -> bool {
        match *self {}
    }
}

pub fn send_datagram(_address: &OsStr, _message: &[u8]) -> io::Result<()> {
    Err(no_datagrams())
}

pub struct Address {
    pub path: PathBuf,
}

impl Address {
    pub fn of(path: &Path) -> io::Result<Self> {
        Ok(Self { path: path.into() })
    }
}
