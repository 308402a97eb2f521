//! What a socket is connected to, and how long that has been silent.

use std::collections::HashMap;
use std::path::PathBuf;
use std::{fs, iter};

use procfs::net::{TcpNetEntries, TcpState as Kernel, UnixNetEntries};
use procfs::{FromRead, FromReadSI};
use rustix::net::{AddressFamily, RecvFlags, SendFlags, SocketFlags, SocketType, netlink};

use super::{Object, Peer, Tcp, TcpState};

/// The socket tables of each network namespace, read when first needed.
#[derive(Default)]
pub struct Sockets(HashMap<PathBuf, HashMap<u64, Object>>);

impl Sockets {
    pub(super) fn find(&mut self, pid: u32, id: u64) -> Option<Object> {
        let namespace = fs::read_link(format!("/proc/{pid}/ns/net")).unwrap_or_default();
        let table = self.0.entry(namespace).or_insert_with(|| tcp(pid).chain(local(pid)).collect());
        table.get(&id).cloned()
    }
}

fn word(bytes: &[u8], offset: usize) -> Option<u32> {
    Some(u32::from_ne_bytes(*bytes.get(offset..)?.first_chunk()?))
}

fn tcp(pid: u32) -> impl Iterator<Item = (u64, Object)> {
    // Offsets in the kernel's `tcp_info`, of milliseconds ago and of a total.
    const LAST_SENT: usize = 44;
    const LAST_RECEIVED: usize = 52;
    const BYTES_RECEIVED: std::ops::Range<usize> = 128..136;
    let mut details = diagnose(&Query::tcp(libc::AF_INET));
    details.extend(diagnose(&Query::tcp(libc::AF_INET6)));
    let tables = ["tcp", "tcp6"].map(|name| {
        TcpNetEntries::from_file(format!("/proc/{pid}/net/{name}"), procfs::current_system_info())
    });
    tables.into_iter().flatten().flat_map(|table| table.0).map(move |entry| {
        let state = match entry.state {
            Kernel::Listen => TcpState::Listening,
            Kernel::SynSent => TcpState::Connecting,
            // A client may close its own half and still wait for the reply.
            Kernel::Established | Kernel::FinWait2 => TcpState::Open,
            _ => TcpState::Closing,
        };
        let info =
            details.get(&entry.inode).filter(|_| state == TcpState::Open).map_or(&[][..], Vec::as_slice);
        let sent = word(info, LAST_SENT);
        let received = word(info, LAST_RECEIVED);
        let tcp = Tcp {
            state,
            local: entry.local_address,
            peer: (entry.remote_address.ip().to_canonical(), entry.remote_address.port()).into(),
            unread: entry.rx_queue,
            unsent: entry.tx_queue,
            silence: received.map(|milliseconds| f64::from(milliseconds) / 1e3),
            unanswered: sent < received || info.get(BYTES_RECEIVED) == Some(&[0; 8]),
        };
        (entry.inode, Object::Tcp(tcp))
    })
}

fn local(pid: u32) -> impl Iterator<Item = (u64, Object)> {
    let peers = diagnose(&Query::local());
    let entries =
        UnixNetEntries::from_file(format!("/proc/{pid}/net/unix")).map_or(Vec::new(), |table| table.0);
    let paths: HashMap<u64, String> = entries
        .iter()
        .filter_map(|entry| Some((entry.inode, entry.path.as_ref()?.display().to_string())))
        .collect();
    entries.into_iter().map(move |entry| {
        let peer = peers.get(&entry.inode).and_then(|peer| word(peer, 0)).map(u64::from);
        let peer = peer.map(|id| Peer { id, path: paths.get(&id).cloned() });
        (entry.inode, Object::Local { id: entry.inode, path: paths.get(&entry.inode).cloned(), peer })
    })
}

/// A question for sock_diag(7), and where its answers keep what we want.
struct Query {
    request: Vec<u8>,
    inode_at: usize,
    attributes_at: usize,
}

/// `INET_DIAG_INFO` and `UNIX_DIAG_PEER` happen to have the same number.
const ATTRIBUTE: u32 = 2;
const SOCK_DIAG_BY_FAMILY: u16 = 20;
const HEADER: usize = 16;

impl Query {
    fn tcp(family: i32) -> Self {
        let head = [family as u8, libc::IPPROTO_TCP as u8, 1 << (ATTRIBUTE - 1), 0];
        Self { request: [&head[..], &[0xff; 4], &[0; 48]].concat(), inode_at: 68, attributes_at: 72 }
    }

    fn local() -> Self {
        let head = [libc::AF_UNIX as u8, 0, 0, 0];
        let show_peer = (1u32 << ATTRIBUTE).to_ne_bytes();
        let request = [&head[..], &[0xff; 4], &[0; 4], &show_peer, &[0; 8]].concat();
        Self { request, inode_at: 4, attributes_at: 16 }
    }
}

/// The wanted attribute of each socket in our own network namespace; none where the kernel will not say.
fn diagnose(query: &Query) -> HashMap<u64, Vec<u8>> {
    let mut found = HashMap::new();
    let family = AddressFamily::NETLINK;
    let protocol = Some(netlink::SOCK_DIAG);
    let Ok(socket) = rustix::net::socket_with(family, SocketType::DGRAM, SocketFlags::CLOEXEC, protocol)
    else {
        return found;
    };
    let length = ((HEADER + query.request.len()) as u32).to_ne_bytes();
    let flags = ((libc::NLM_F_REQUEST | libc::NLM_F_DUMP) as u16).to_ne_bytes();
    let message = [&length[..], &SOCK_DIAG_BY_FAMILY.to_ne_bytes(), &flags, &[0; 8], &query.request].concat();
    let _ = rustix::net::send(&socket, &message, SendFlags::empty());
    let mut buffer = vec![0; 1 << 16];
    // The kernel queues each part before the call that asked for it returns, so an empty queue is the end.
    while let Ok((length @ 1.., _)) = rustix::net::recv(&socket, &mut buffer[..], RecvFlags::DONTWAIT) {
        for message in records(&buffer[..length], |rest| word(rest, 0)) {
            let body = message.get(HEADER..).unwrap_or_default();
            let (Some(inode), Some(rest)) = (word(body, query.inode_at), body.get(query.attributes_at..))
            else {
                continue;
            };
            let mut attributes = records(rest, |rest| Some(u16::from_ne_bytes(*rest.first_chunk()?).into()));
            if let Some(wanted) = attributes.find(|one| one[2..4] == (ATTRIBUTE as u16).to_ne_bytes()) {
                found.insert(inode.into(), wanted[4..].to_vec());
            }
        }
    }
    found
}

/// Netlink's messages and attributes both begin with their length and are padded to four bytes.
fn records(mut rest: &[u8], length: fn(&[u8]) -> Option<u32>) -> impl Iterator<Item = &[u8]> {
    iter::from_fn(move || {
        let length = length(rest).filter(|length| *length >= 4)? as usize;
        let record = rest.get(..length)?;
        rest = rest.get(length.next_multiple_of(4)..).unwrap_or_default();
        Some(record)
    })
}
