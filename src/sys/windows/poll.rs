//! Waiting for several things at once, in the terms of `poll`.

use std::io;
use std::net::TcpStream;
use std::ops::BitOr;
use std::os::windows::io::AsRawSocket;
use std::time::{Duration, Instant};

use windows_sys::Win32::Foundation::{HANDLE, WAIT_FAILED};
use windows_sys::Win32::Networking::WinSock::{POLLRDNORM, POLLWRNORM, WSAPOLLFD, WSAPoll};
use windows_sys::Win32::System::Threading::{INFINITE, WaitForMultipleObjects};

use super::handle::Handle;

/// The system waits for no more than this at once.
const MOST_HANDLES: usize = 64;

/// How soon to look again at what cannot be waited for.
const POLL_INTERVAL: Duration = Duration::from_millis(5);

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct PollFlags(u8);

impl PollFlags {
    /// A stream that has ended or failed counts as readable, so only these two are ever reported.
    pub const IN: Self = Self(1);
    pub const OUT: Self = Self(2);
    pub const HUP: Self = Self(4);
    pub const ERR: Self = Self(8);

    pub fn empty() -> Self {
        Self(0)
    }

    pub fn is_empty(self) -> bool {
        self.0 == 0
    }

    pub fn contains(self, other: Self) -> bool {
        self.0 & other.0 == other.0
    }

    pub fn intersects(self, other: Self) -> bool {
        self.0 & other.0 != 0
    }
}

impl BitOr for PollFlags {
    type Output = Self;

    fn bitor(self, other: Self) -> Self {
        Self(self.0 | other.0)
    }
}

/// What says that it is worth looking again.
#[derive(Default)]
pub struct Wakers {
    handles: Vec<HANDLE>,
    is_incomplete: bool,
}

impl Wakers {
    /// The handle has to stay open for as long as its source is borrowed.
    pub(super) fn add(&mut self, handle: HANDLE) {
        self.is_incomplete |= self.handles.len() == MOST_HANDLES;
        if self.handles.len() < MOST_HANDLES && !self.handles.contains(&handle) {
            self.handles.push(handle);
        }
    }

    /// For a source that has no way to tell.
    pub(super) fn look_again_soon(&mut self) {
        self.is_incomplete = true;
    }

    pub(super) fn wait(&self, timeout: Option<Duration>) -> io::Result<()> {
        let timeout = timeout.into_iter().chain(self.is_incomplete.then_some(POLL_INTERVAL)).min();
        if self.handles.is_empty() {
            std::thread::sleep(timeout.unwrap_or(Duration::MAX));
            return Ok(());
        }
        let rounded_up = |timeout: Duration| timeout.as_micros().div_ceil(1000).min(u128::from(INFINITE - 1));
        let milliseconds = timeout.map_or(INFINITE, |timeout| rounded_up(timeout) as u32);
        // SAFETY: the handles are open, and are as many as they are said to be.
        match unsafe {
            WaitForMultipleObjects(self.handles.len() as u32, self.handles.as_ptr(), 0, milliseconds)
        } {
            WAIT_FAILED => Err(io::Error::last_os_error()),
            _ => Ok(()),
        }
    }
}

/// Something that can be polled.
pub trait Source {
    /// Whether it is ready in one direction, `IN` or `OUT`. If not, it adds to `wakers`.
    fn is_ready(&self, direction: PollFlags, wakers: &mut Wakers) -> bool;
}

#[derive(Clone, Copy)]
pub struct BorrowedFd<'a>(&'a dyn Source);

pub trait AsFd {
    fn as_fd(&self) -> BorrowedFd<'_>;
}

impl<T: Source> AsFd for T {
    fn as_fd(&self) -> BorrowedFd<'_> {
        BorrowedFd(self)
    }
}

pub struct PollFd<'a> {
    source: BorrowedFd<'a>,
    wanted: PollFlags,
    ready: PollFlags,
}

impl<'a> PollFd<'a> {
    pub fn new(source: &'a impl AsFd, wanted: PollFlags) -> Self {
        Self::from_borrowed_fd(source.as_fd(), wanted)
    }

    pub fn from_borrowed_fd(source: BorrowedFd<'a>, wanted: PollFlags) -> Self {
        Self { source, wanted, ready: PollFlags::empty() }
    }

    pub fn revents(&self) -> PollFlags {
        self.ready
    }
}

/// Waits until one of `fds` is ready, or `timeout` passes.
pub fn poll(fds: &mut [PollFd], timeout: Option<Duration>) -> io::Result<()> {
    let began = Instant::now();
    loop {
        let mut wakers = Wakers::default();
        for fd in fds.iter_mut() {
            let wanted = [PollFlags::IN, PollFlags::OUT].into_iter().filter(|way| fd.wanted.contains(*way));
            let ready = wanted.filter(|way| fd.source.0.is_ready(*way, &mut wakers));
            fd.ready = ready.fold(PollFlags::empty(), BitOr::bitor);
        }
        let left = timeout.map(|timeout| timeout.saturating_sub(began.elapsed()));
        if left == Some(Duration::ZERO) || fds.iter().any(|fd| !fd.ready.is_empty()) {
            return Ok(());
        }
        wakers.wait(left)?;
    }
}

/// Waits for one source. The error at the end of `timeout` is `WouldBlock`, as it is for a socket.
pub(super) fn wait_for(
    source: &impl Source,
    direction: PollFlags,
    timeout: Option<Duration>,
) -> io::Result<()> {
    let mut fds = [PollFd::new(source, direction)];
    poll(&mut fds, timeout)?;
    if fds[0].ready.is_empty() { Err(io::ErrorKind::WouldBlock.into()) } else { Ok(()) }
}

impl Source for Handle {
    fn is_ready(&self, _: PollFlags, wakers: &mut Wakers) -> bool {
        wakers.add(self.raw());
        self.is_signalled()
    }
}

impl Source for TcpStream {
    fn is_ready(&self, direction: PollFlags, wakers: &mut Wakers) -> bool {
        let events = if direction == PollFlags::IN { POLLRDNORM } else { POLLWRNORM };
        let mut asked = WSAPOLLFD { fd: self.as_raw_socket() as usize, events, revents: 0 };
        wakers.look_again_soon();
        // SAFETY: it is given one entry, for a socket that is open.
        unsafe { WSAPoll(&mut asked, 1, 0) != 0 }
    }
}

/// Windows does not say whether a pipe that another program made has room.
impl Source for io::Stderr {
    fn is_ready(&self, direction: PollFlags, _: &mut Wakers) -> bool {
        direction == PollFlags::OUT
    }
}
