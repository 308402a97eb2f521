//! The keeper's pseudo-terminal, and a person's real one.

use std::fs::File;
use std::io;
use std::os::fd::{AsFd, OwnedFd};

use rustix::fs::{Mode, OFlags};
use rustix::io::Errno;
use rustix::pty::{self, OpenptFlags};
use rustix::termios::{self, InputModes, LocalModes, OptionalActions, QueueSelector, Termios, Winsize};

use crate::model::Size;
use crate::sys::{PollFd, PollFlags};

/// A pseudo-terminal that lasts through many runs.
pub struct Pty {
    /// Non-blocking.
    pub master: File,
    slave: OwnedFd,
    /// The line settings that each run starts with.
    fresh: Termios,
}

impl Pty {
    pub fn open(size: Size) -> io::Result<Self> {
        let flags = OFlags::RDWR | OFlags::NOCTTY | OFlags::CLOEXEC;
        let master = pty::openpt(OpenptFlags::from_bits_retain(flags.bits()))?;
        pty::grantpt(&master)?;
        pty::unlockpt(&master)?;
        let slave = rustix::fs::open(pty::ptsname(&master, Vec::new())?, flags, Mode::empty())?;
        // macOS refuses this until the other end is open.
        super::set_nonblocking(&master)?;
        let mut fresh = termios::tcgetattr(&slave)?;
        fresh.input_modes |= InputModes::IUTF8;
        let pty = Self { master: master.into(), slave, fresh };
        pty.resize(size)?;
        Ok(pty)
    }

    /// Makes it this process's controlling terminal. The process must lead its session.
    pub fn control(&self) -> io::Result<()> {
        Ok(rustix::process::ioctl_tiocsctty(&self.slave)?)
    }

    /// Takes the terminal back from an ended run, and discards what that run never read.
    pub fn reset(&self) -> io::Result<()> {
        let _ = termios::tcsetpgrp(&self.slave, rustix::process::getpgrp());
        termios::tcflush(&self.slave, QueueSelector::IFlush)?;
        termios::tcflow(&self.slave, termios::Action::OOn)?;
        rustix::io::ioctl_fionbio(&self.slave, false)?;
        Ok(termios::tcsetattr(&self.slave, OptionalActions::Now, &self.fresh)?)
    }

    /// The program's end.
    pub fn slave(&self) -> io::Result<OwnedFd> {
        self.slave.try_clone()
    }

    pub fn resize(&self, size: Size) -> io::Result<()> {
        let size = Winsize { ws_row: size.rows, ws_col: size.cols, ws_xpixel: 0, ws_ypixel: 0 };
        Ok(termios::tcsetwinsize(&self.master, size)?)
    }

    /// Whether the program takes keys one by one, as a full-screen one does.
    pub fn is_raw(&self) -> bool {
        termios::tcgetattr(&self.master).is_ok_and(|line| !line.local_modes.contains(LocalModes::ICANON))
    }
}

pub fn size(terminal: impl AsFd) -> Option<Size> {
    termios::tcgetwinsize(terminal).ok().map(|size| Size { rows: size.ws_row, cols: size.ws_col })
}

/// Keeps the terminal on stdin in raw mode until it is dropped.
pub struct RawMode(Termios);

impl RawMode {
    pub fn enter() -> io::Result<Self> {
        let before = termios::tcgetattr(io::stdin())?;
        let mut raw = before.clone();
        raw.make_raw();
        termios::tcsetattr(io::stdin(), OptionalActions::Drain, &raw)?;
        Ok(Self(before))
    }
}

impl Drop for RawMode {
    fn drop(&mut self) {
        let _ = termios::tcsetattr(io::stdin(), OptionalActions::Drain, &self.0);
    }
}

/// Reads from stdin without the standard library's buffer, which `poll` cannot see into.
pub fn read_stdin(buffer: &mut [u8]) -> io::Result<usize> {
    Ok(rustix::io::retry_on_intr(|| rustix::io::read(io::stdin(), &mut *buffer))?)
}

/// Writes unbuffered, and waits for room even if another program has made the stream non-blocking.
pub fn write_all(stream: impl AsFd, mut bytes: &[u8]) -> io::Result<()> {
    while !bytes.is_empty() {
        match rustix::io::write(&stream, bytes) {
            Ok(count) => bytes = &bytes[count..],
            Err(Errno::AGAIN | Errno::INTR) => {
                crate::sys::poll(&mut [PollFd::new(&stream, PollFlags::OUT)], None)?
            }
            Err(error) => return Err(error.into()),
        }
    }
    Ok(())
}

/// Whether keys such as Ctrl-C signal this process's group.
pub fn is_foreground() -> bool {
    let owner = File::open("/dev/tty").ok().and_then(|terminal| termios::tcgetpgrp(terminal).ok());
    owner == Some(rustix::process::getpgrp())
}

/// Writes `report`, which is sequences that draw nothing, and then makes `rows` the whole screen.
pub fn paint(report: &str, rows: &[String]) -> io::Result<()> {
    write_all(io::stdout(), format!("{report}\x1b[H{}\x1b[J", rows.join("\x1b[K\r\n")).as_bytes())
}
