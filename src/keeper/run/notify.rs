//! The listening end of systemd's `sd_notify` protocol.

use std::io;
use std::path::Path;

use crate::model::text;
use crate::protocol::keeper::Notified;
use crate::sys::socket::{Address, Datagram};
use crate::sys::{AsFd, BorrowedFd};

pub struct NotifySocket {
    socket: Datagram,
    address: Address,
}

impl NotifySocket {
    pub fn bind(path: &Path) -> io::Result<Self> {
        let _ = std::fs::remove_file(path);
        let address = Address::of(path)?;
        let socket = Datagram::bind(&address.path)?;
        socket.set_nonblocking(true)?;
        Ok(Self { socket, address })
    }

    /// What a run is given in `NOTIFY_SOCKET`.
    pub fn path(&self) -> &Path {
        &self.address.path
    }

    pub fn fd(&self) -> BorrowedFd<'_> {
        self.socket.as_fd()
    }

    /// Reads what is waiting. The kernel closes any descriptor sent along, which is all that `BARRIER=1` asks.
    pub fn read_into(&self, notified: &mut Notified) {
        let mut buffer = [0; 4096];
        for _ in 0..64 {
            let Ok(count) = self.socket.recv(&mut buffer) else { break };
            apply(&String::from_utf8_lossy(&buffer[..count]), notified);
        }
    }
}

fn apply(message: &str, notified: &mut Notified) {
    for assignment in message.lines().filter_map(|line| line.split_once('=')) {
        match (assignment, assignment.1.parse().ok()) {
            (("WATCHDOG", "1"), _) => notified.pings += 1,
            (("WATCHDOG", "trigger"), _) => notified.triggers += 1,
            (("READY", "1"), _) => {
                notified.ready = true;
                notified.pings += 1;
            }
            (("STOPPING", "1"), _) => notified.stopping = true,
            (("STATUS", status), _) => {
                notified.status = Some(text::cut(&text::one_line(status), 300)).filter(|it| !it.is_empty());
            }
            (("WATCHDOG_USEC", _), Some(micros)) => {
                notified.timeout_micros = Some(micros);
                notified.pings += 1;
            }
            (("EXTEND_TIMEOUT_USEC", _), Some(micros)) => {
                notified.extension_micros = micros;
                notified.extensions += 1;
            }
            _ => {}
        }
    }
}
