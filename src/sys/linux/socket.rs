//! Local sockets: long paths, abstract names and who is at the other end.

use std::ffi::OsStr;
use std::os::fd::{AsFd, AsRawFd};
use std::os::linux::net::SocketAddrExt;
use std::os::unix::net::SocketAddr;
use std::path::{Path, PathBuf};
use std::{fs, io};

use rustix::net::{AddressFamily, SocketAddrUnix, SocketFlags, SocketType};

pub use crate::sys::unix::socket::*;

/// A name for a socket that fits an address, which ends at 107 bytes.
pub struct Address {
    pub path: PathBuf,
    /// A long path is reached through this process's descriptor for its directory.
    _dir: Option<fs::File>,
}

impl Address {
    /// Other processes of this user can use it too, for as long as it is kept.
    pub fn of(path: &Path) -> io::Result<Self> {
        match (path.parent(), path.file_name()) {
            (Some(dir), Some(name)) if path.as_os_str().len() > 100 => {
                let dir = fs::File::open(dir)?;
                let path =
                    Path::new(&format!("/proc/{}/fd/{}", std::process::id(), dir.as_raw_fd())).join(name);
                Ok(Self { path, _dir: Some(dir) })
            }
            _ => Ok(Self { path: path.to_owned(), _dir: None }),
        }
    }
}

/// Connects without ever waiting, even for a frozen listener. The stream is non-blocking.
pub fn connect(path: &Path) -> io::Result<Stream> {
    let flags = SocketFlags::CLOEXEC | SocketFlags::NONBLOCK;
    let socket = rustix::net::socket_with(AddressFamily::UNIX, SocketType::STREAM, flags, None)?;
    let address = Address::of(path)?;
    rustix::net::connect(&socket, &SocketAddrUnix::new(&address.path)?)?;
    Ok(socket.into())
}

/// Sends to a path, or to an abstract name if the address begins with `@`. It never waits.
pub fn send_datagram(address: &OsStr, message: &[u8]) -> io::Result<()> {
    let address = match address.as_encoded_bytes().strip_prefix(b"@") {
        Some(name) => SocketAddr::from_abstract_name(name)?,
        None => SocketAddr::from_pathname(address)?,
    };
    let socket = Datagram::unbound()?;
    socket.set_nonblocking(true)?;
    socket.send_to_addr(message, &address).map(drop)
}

/// Whether the other end belongs to this user.
pub fn is_own_user(stream: impl AsFd) -> bool {
    credentials(stream).is_some_and(|peer| peer.uid == rustix::process::geteuid().as_raw())
}

/// The process at the other end, unless it is in another pid namespace.
pub fn peer_pid(stream: impl AsFd) -> Option<u32> {
    credentials(stream)?.pid.try_into().ok().filter(|pid| *pid != 0)
}

/// Not through rustix, which cannot represent the pid 0 of a peer in another namespace.
fn credentials(stream: impl AsFd) -> Option<libc::ucred> {
    let mut peer = libc::ucred { pid: 0, uid: 0, gid: 0 };
    let mut size = size_of::<libc::ucred>() as libc::socklen_t;
    let fd = stream.as_fd().as_raw_fd();
    let out = (&raw mut peer).cast();
    // SAFETY: `out` points to `size` writable bytes.
    (unsafe { libc::getsockopt(fd, libc::SOL_SOCKET, libc::SO_PEERCRED, out, &mut size) } == 0)
        .then_some(peer)
}
