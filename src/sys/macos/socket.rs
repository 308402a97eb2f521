//! Local sockets: long paths, and who is at the other end.

use std::ffi::{CStr, OsStr};
use std::io;
use std::os::fd::{AsFd, AsRawFd};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use rustix::io::Errno;
use rustix::net::{AddressFamily, SocketAddrUnix, SocketType};

pub use super::logic::address::Address;
pub use crate::sys::unix::socket::*;

impl Address {
    /// Other processes of this user can use it too, for as long as it is kept.
    pub fn of(path: &Path) -> io::Result<Self> {
        Self::within(path, users_folder)
    }
}

/// A folder of this user's own that has a short path. Unlike the temporary folder beside it, the system never
/// cleans it out.
fn users_folder() -> io::Result<PathBuf> {
    let mut path = [0u8; 1024];
    // SAFETY: the buffer has that size.
    if unsafe { libc::confstr(libc::_CS_DARWIN_USER_DIR, path.as_mut_ptr().cast(), path.len()) } == 0 {
        return Err(io::Error::other("a socket's path is too long, and this user has no folder for a link"));
    }
    Ok(OsStr::from_bytes(CStr::from_bytes_until_nul(&path).map_err(io::Error::other)?.to_bytes()).into())
}

/// Connects without ever waiting, even for a frozen listener. The stream is non-blocking.
pub fn connect(path: &Path) -> io::Result<Stream> {
    let socket = rustix::net::socket(AddressFamily::UNIX, SocketType::STREAM, None)?;
    rustix::io::ioctl_fioclex(&socket)?;
    crate::sys::set_nonblocking(&socket)?;
    let address = Address::of(path)?;
    match rustix::net::connect(&socket, &SocketAddrUnix::new(&address.path)?) {
        Ok(()) => Ok(socket.into()),
        // Nobody listens at a plain file either.
        Err(Errno::NOTSOCK) => Err(Errno::CONNREFUSED.into()),
        Err(error) => Err(error.into()),
    }
}

/// Sends to a path. It never waits.
pub fn send_datagram(address: &OsStr, message: &[u8]) -> io::Result<()> {
    let socket = Datagram::unbound()?;
    socket.set_nonblocking(true)?;
    socket.send_to(message, address).map(drop)
}

/// Whether the other end belongs to this user.
pub fn is_own_user(stream: impl AsFd) -> bool {
    let (mut user, mut group) = (0, 0);
    // SAFETY: both integers are writable.
    let status = unsafe { libc::getpeereid(stream.as_fd().as_raw_fd(), &mut user, &mut group) };
    status == 0 && user == crate::sys::user_id()
}

/// The process that last used the other end, unless that has been closed.
pub fn peer_pid(stream: impl AsFd) -> Option<u32> {
    let (mut pid, mut size) = (0u32, size_of::<libc::pid_t>() as libc::socklen_t);
    let (fd, out) = (stream.as_fd().as_raw_fd(), (&raw mut pid).cast());
    // SAFETY: `out` points to `size` writable bytes.
    let status = unsafe { libc::getsockopt(fd, libc::SOL_LOCAL, libc::LOCAL_PEERPID, out, &mut size) };
    (status == 0 && pid != 0).then_some(pid)
}
