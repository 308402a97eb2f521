//! The open descriptors of a process, and what its sockets are connected to.

use std::ffi::c_char;
use std::net::{IpAddr, SocketAddr};

use super::{Descriptor, Object, Peer, Tcp, TcpState};
use crate::sys::macos::kernel;
use crate::sys::macos::layout::{self, NamedFile, Pipe, Socket};

/// There are no tables to keep: the kernel describes each socket by itself.
#[derive(Default)]
pub struct Sockets(());

pub fn descriptors(pid: u32, _sockets: &mut Sockets) -> Vec<Descriptor> {
    let describe = |open: libc::proc_fdinfo| {
        let number = open.proc_fd;
        let (name, object) = match open.proc_fdtype as i32 {
            libc::PROX_FDTYPE_VNODE => file(&kernel::about_descriptor(pid, number).ok()?),
            libc::PROX_FDTYPE_PIPE => ("pipe".into(), pipe(&kernel::about_descriptor(pid, number).ok()?)),
            libc::PROX_FDTYPE_SOCKET => {
                ("socket".into(), socket(&kernel::about_descriptor(pid, number).ok()?))
            }
            libc::PROX_FDTYPE_KQUEUE => ("kqueue".into(), Object::Other),
            other => (format!("type {other}"), Object::Other),
        };
        Some(Descriptor { number, name, object })
    };
    kernel::descriptors(pid).into_iter().filter_map(describe).collect()
}

fn file(file: &NamedFile) -> (String, Object) {
    let path = kernel::text(&file.path);
    let object = if path.starts_with("/dev/tty") { Object::Terminal } else { Object::Other };
    (path, object)
}

/// Each end has an id of its own, and the reading end's stands for both.
fn pipe(pipe: &Pipe) -> Object {
    let writes = pipe.opening.flags & layout::FWRITE != 0;
    Object::Pipe { id: if writes { pipe.peer } else { pipe.id }, writes }
}

fn socket(socket: &Socket) -> Object {
    // SAFETY: both are made of integers alone, so either may be read.
    let (inet, local) = unsafe { (&socket.protocol.tcp, &socket.protocol.local) };
    let path = |field: &[c_char]| Some(kernel::text(field)).filter(|path| !path.is_empty());
    match socket.kind {
        layout::SOCKINFO_TCP => Object::Tcp(tcp(socket, inet)),
        layout::SOCKINFO_UN => Object::Local {
            id: socket.id,
            path: path(&local.path),
            peer: (local.peer != 0).then(|| Peer { id: local.peer, path: path(&local.peer_path) }),
        },
        _ => Object::Other,
    }
}

fn tcp(socket: &Socket, inet: &layout::Tcp) -> Tcp {
    let end = |address: [u8; 16], port: i32| {
        let [.., a, b, c, d] = address;
        let address = match inet.version & layout::INI_IPV4 {
            0 => IpAddr::from(address),
            _ => IpAddr::from([a, b, c, d]),
        };
        SocketAddr::new(address, u16::from_be(port as u16))
    };
    Tcp {
        state: match inet.state {
            layout::TSI_S_LISTEN => TcpState::Listening,
            layout::TSI_S_SYN_SENT => TcpState::Connecting,
            // A client may close its own half and still wait for the reply.
            layout::TSI_S_ESTABLISHED | layout::TSI_S_FIN_WAIT_2 => TcpState::Open,
            _ => TcpState::Closing,
        },
        local: end(inet.address, inet.port),
        peer: end(inet.peer_address, inet.peer_port),
        unread: socket.unread,
        unsent: socket.unsent,
        silence: None,
        unanswered: false,
    }
}
