//! Local sockets, at paths of any length.

use std::path::Path;
use std::{fs, io};

pub use std::os::unix::net::{UnixDatagram as Datagram, UnixListener as Listener, UnixStream as Stream};
pub use tokio::net::{UnixListener as AsyncListener, UnixStream as AsyncStream};

use crate::sys::socket::Address;

/// Listens at `path`, replacing what is there: the caller must hold the lock that goes with it.
pub fn listen(path: &Path) -> io::Result<Listener> {
    let _ = fs::remove_file(path);
    let listener = Listener::bind(&Address::of(path)?.path)?;
    listener.set_nonblocking(true)?;
    Ok(listener)
}

/// Whether a failure to connect means that nobody is listening.
pub fn is_absent(error: &io::Error) -> bool {
    matches!(error.kind(), io::ErrorKind::NotFound | io::ErrorKind::ConnectionRefused)
}
