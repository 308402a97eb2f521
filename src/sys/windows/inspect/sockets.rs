//! The machine's TCP connections, and whose they are.

use std::ffi::c_void;
use std::net::{IpAddr, SocketAddr};

use windows_sys::Win32::Foundation::ERROR_INSUFFICIENT_BUFFER;
use windows_sys::Win32::NetworkManagement::IpHelper::{
    MIB_TCP_STATE_ESTAB, MIB_TCP_STATE_LISTEN, MIB_TCP_STATE_SYN_RCVD, MIB_TCP_STATE_SYN_SENT,
    MIB_TCP6ROW_OWNER_PID, MIB_TCPROW_OWNER_PID, TCP_TABLE_OWNER_PID_ALL,
};
use windows_sys::Win32::Networking::WinSock::{AF_INET, AF_INET6};

use super::{Descriptor, Object, Tcp, TcpState};
use crate::sys::windows::library;

/// Each with its owner's pid. They are read once, when they are first needed.
#[derive(Default)]
pub struct Sockets(Option<Vec<(u32, Tcp)>>);

/// Only a process's TCP sockets, each numbered by its port. Its other handles are in its minidump.
pub fn descriptors(pid: u32, sockets: &mut Sockets) -> Vec<Descriptor> {
    let own = sockets.0.get_or_insert_with(read).iter().filter(|(owner, _)| *owner == pid);
    let describe = |(_, tcp): &(u32, Tcp)| Descriptor {
        number: tcp.local.port().into(),
        name: "socket".into(),
        object: Object::Tcp(tcp.clone()),
    };
    own.map(describe).collect()
}

fn read() -> Vec<(u32, Tcp)> {
    // SAFETY: each family's table has rows of that type.
    let (old, new) =
        unsafe { (table::<MIB_TCPROW_OWNER_PID>(AF_INET), table::<MIB_TCP6ROW_OWNER_PID>(AF_INET6)) };
    let old = old.into_iter().map(|row| {
        let local = end(row.dwLocalAddr.to_ne_bytes(), row.dwLocalPort);
        (row.dwOwningPid, tcp(row.dwState, local, end(row.dwRemoteAddr.to_ne_bytes(), row.dwRemotePort)))
    });
    let new = new.into_iter().map(|row| {
        let local = end(row.ucLocalAddr, row.dwLocalPort);
        (row.dwOwningPid, tcp(row.dwState, local, end(row.ucRemoteAddr, row.dwRemotePort)))
    });
    old.chain(new).collect()
}

fn end(address: impl Into<IpAddr>, port: u32) -> SocketAddr {
    SocketAddr::new(address.into(), u16::from_be(port as u16))
}

fn tcp(state: u32, local: SocketAddr, peer: SocketAddr) -> Tcp {
    let state = match state as i32 {
        MIB_TCP_STATE_LISTEN => TcpState::Listening,
        MIB_TCP_STATE_SYN_SENT | MIB_TCP_STATE_SYN_RCVD => TcpState::Connecting,
        MIB_TCP_STATE_ESTAB => TcpState::Open,
        _ => TcpState::Closing,
    };
    Tcp { state, local, peer, unread: 0, unsent: 0, silence: None, unanswered: false }
}

/// # Safety
/// `Row` is what the system lists for `family`.
unsafe fn table<Row: Copy>(family: u16) -> Vec<Row> {
    type GetTable = unsafe extern "system" fn(*mut c_void, *mut u32, i32, u32, i32, u32) -> u32;
    // SAFETY: the buffer is as large as it is said to be. Once filled, it is a count and then that many rows.
    unsafe {
        let Ok(get) = library::function::<GetTable>("iphlpapi.dll", c"GetExtendedTcpTable") else {
            return Vec::new();
        };
        let mut size = 16 << 10;
        loop {
            // With room for what is opened meanwhile.
            let mut buffer = vec![0u32; size as usize / 2];
            size = size_of_val(&buffer[..]) as u32;
            match get(buffer.as_mut_ptr().cast(), &mut size, 0, family.into(), TCP_TABLE_OWNER_PID_ALL, 0) {
                ERROR_INSUFFICIENT_BUFFER => {}
                0 => {
                    return std::slice::from_raw_parts(buffer[1..].as_ptr().cast(), buffer[0] as usize)
                        .into();
                }
                _ => return Vec::new(),
            }
        }
    }
}
