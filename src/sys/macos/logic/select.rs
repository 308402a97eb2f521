//! `poll`, done with `select`: on macOS the real one does not work on devices, terminals among them.

use std::ffi::c_int;
use std::os::fd::{AsFd, AsRawFd, BorrowedFd};
use std::time::Duration;
use std::{io, ptr};

use crate::sys::PollFlags;

unsafe extern "C" {
    /// The variant that takes sets of any size, and not only of 1,024 descriptors.
    #[cfg_attr(target_os = "macos", link_name = "select$DARWIN_EXTSN")]
    fn select(
        count: c_int,
        read: *mut u64,
        write: *mut u64,
        odd: *mut u64,
        limit: *mut libc::timeval,
    ) -> c_int;
}

/// `select` refuses a timeout of more than about three years.
const LONGEST_WAIT: Duration = Duration::from_secs(100_000_000);

/// A descriptor, and what to wait for on it. A hang-up or an error shows as what was waited for.
pub struct PollFd<'fd> {
    fd: BorrowedFd<'fd>,
    wanted: PollFlags,
    ready: PollFlags,
}

impl<'fd> PollFd<'fd> {
    pub fn new(fd: &'fd impl AsFd, wanted: PollFlags) -> Self {
        Self::from_borrowed_fd(fd.as_fd(), wanted)
    }

    pub fn from_borrowed_fd(fd: BorrowedFd<'fd>, wanted: PollFlags) -> Self {
        Self { fd, wanted, ready: PollFlags::empty() }
    }

    pub fn revents(&self) -> PollFlags {
        self.ready
    }

    /// Its word and bit in a set. On a little-endian machine, the size of a word makes no difference.
    fn place(&self) -> (usize, u64) {
        let number = self.fd.as_raw_fd() as usize;
        (number / 64, 1 << (number % 64))
    }
}

/// Waits until one of `fds` is ready, `timeout` passes or a signal arrives.
pub fn poll(fds: &mut [PollFd], timeout: Option<Duration>) -> io::Result<()> {
    let count = fds.iter().map(|fd| fd.fd.as_raw_fd() + 1).max().unwrap_or(0);
    let [mut read, mut write] = [PollFlags::IN, PollFlags::OUT].map(|flag| {
        let mut set = vec![0u64; count as usize / 64 + 1];
        let members = fds.iter().filter(|fd| fd.wanted.contains(flag));
        members.map(PollFd::place).for_each(|(word, bit)| set[word] |= bit);
        set
    });
    // Rounded up, so that a caller does not wake just short of its deadline and spin.
    let mut limit = timeout.map(|timeout| {
        let micros = timeout.min(LONGEST_WAIT).as_nanos().div_ceil(1000);
        libc::timeval { tv_sec: (micros / 1_000_000) as _, tv_usec: (micros % 1_000_000) as _ }
    });
    let limit = limit.as_mut().map_or(ptr::null_mut(), ptr::from_mut);
    // SAFETY: each set has at least `count` bits, and `limit` is null or points to a live value.
    let outcome =
        match unsafe { select(count, read.as_mut_ptr(), write.as_mut_ptr(), ptr::null_mut(), limit) } {
            -1 => Err(io::Error::last_os_error()),
            _ => Ok(()),
        };
    for fd in fds {
        let (word, bit) = fd.place();
        fd.ready.set(PollFlags::IN, read[word] & bit != 0);
        fd.ready.set(PollFlags::OUT, write[word] & bit != 0);
        // A call that fails leaves the sets as they were.
        fd.ready &= if outcome.is_ok() { fd.wanted } else { PollFlags::empty() };
    }
    outcome.or_else(|error| if error.kind() == io::ErrorKind::Interrupted { Ok(()) } else { Err(error) })
}

#[cfg(test)]
mod tests {
    use std::fs::File;
    use std::io::Write;
    use std::os::unix::net::UnixStream;
    use std::time::Instant;

    use super::*;
    use crate::model::Size;
    use crate::sys::terminal::Pty;

    fn ready(fd: &impl AsFd, wanted: PollFlags, timeout: Duration) -> PollFlags {
        let mut fds = [PollFd::new(fd, wanted)];
        poll(&mut fds, Some(timeout)).unwrap();
        fds[0].revents()
    }

    #[test]
    fn a_terminal_is_readable_once_its_program_has_printed() {
        let pty = Pty::open(Size::DETACHED).unwrap();
        assert_eq!(ready(&pty.master, PollFlags::IN, Duration::ZERO), PollFlags::empty());
        File::from(pty.slave().unwrap()).write_all(b"hello").unwrap();
        assert_eq!(ready(&pty.master, PollFlags::IN, Duration::MAX), PollFlags::IN);
    }

    #[test]
    fn a_descriptor_that_is_listed_twice_gives_each_entry_its_own_answer() {
        let (near, mut far) = UnixStream::pair().unwrap();
        far.write_all(b"x").unwrap();
        let wanted = [PollFlags::IN, PollFlags::OUT, PollFlags::empty()];
        let mut fds = wanted.map(|flags| PollFd::new(&near, flags));
        poll(&mut fds, None).unwrap();
        assert_eq!(fds.map(|fd| fd.revents()), wanted);
    }

    #[test]
    fn a_hang_up_is_readable_on_a_descriptor_beyond_the_first_word() {
        let (near, far) = UnixStream::pair().unwrap();
        let high = rustix::io::fcntl_dupfd_cloexec(near, 200).unwrap();
        assert_eq!(ready(&high, PollFlags::IN, Duration::ZERO), PollFlags::empty());
        drop(far);
        assert_eq!(ready(&high, PollFlags::IN, Duration::MAX), PollFlags::IN);
    }

    #[test]
    fn a_wait_for_nothing_does_not_end_early() {
        let (began, length) = (Instant::now(), Duration::from_nanos(2_000_500));
        poll(&mut [], Some(length)).unwrap();
        assert!(began.elapsed() >= length);
    }
}
