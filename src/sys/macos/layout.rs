//! The kernel's structures that `libc` lacks, with the fields that are read and gaps for the rest.
//!
//! The numbers asserted here, but for those of private headers, are asserted against Apple's headers by `cross/apple-layout.c`.

use std::ffi::{c_char, c_int};
use std::mem::offset_of;

/// `kinfo_proc`.
#[repr(C)]
pub struct Entry {
    pub started: libc::timeval,
    _memory: [u8; 16],
    pub flags: c_int,
    pub state: u8,
    _pid: libc::pid_t,
    /// Its parent until a debugger attached, or 0.
    former_parent: libc::pid_t,
    _scheduling: [u8; 195],
    pub name: [c_char; 17],
    _credentials: [u8; 300],
    parent: libc::pid_t,
    _terminal: [u8; 84],
}

const P_TRACED: c_int = 0x800;
pub const P_WEXIT: c_int = 0x2000;

impl Entry {
    /// A debugger stands in as the parent of what it has attached to.
    pub fn debugger(&self) -> Option<u32> {
        (self.flags & P_TRACED != 0).then_some(self.parent as u32)
    }

    pub fn true_parent(&self) -> u32 {
        let is_borrowed = self.debugger().is_some() && self.former_parent != 0;
        (if is_borrowed { self.former_parent } else { self.parent }) as u32
    }
}

/// `proc_uniqidentifierinfo`, in the kernel's `sys/proc_info_private.h`.
#[repr(C)]
pub struct Serials {
    _program: [u8; 16],
    pub own: u64,
    pub parent: u64,
    _versions: [u8; 24],
}

/// `proc_fileinfo`.
#[repr(C)]
pub struct Opening {
    pub flags: u32,
    _position: [u32; 5],
}

pub const FWRITE: u32 = 0x2;
/// `flock` has succeeded on it. The name is in the kernel's own copy of `sys/fcntl.h`.
pub const FWASLOCKED: u32 = 0x4000;

/// `vnode_fdinfo`.
#[repr(C)]
pub struct OpenFile {
    pub opening: Opening,
    pub file: libc::vnode_info,
}

/// `vnode_fdinfowithpath`.
#[repr(C)]
pub struct NamedFile {
    _file: OpenFile,
    pub path: [c_char; 1024],
}

/// `pipe_fdinfo`.
#[repr(C)]
pub struct Pipe {
    pub opening: Opening,
    _stat: libc::vinfo_stat,
    pub id: u64,
    pub peer: u64,
    _status: [c_int; 2],
}

/// `socket_fdinfo`.
#[repr(C)]
pub struct Socket {
    _opening: Opening,
    _stat: libc::vinfo_stat,
    pub id: u64,
    _options: [u8; 40],
    pub unread: u32,
    _receiving: [u8; 20],
    pub unsent: u32,
    _sending: [u8; 20],
    pub kind: c_int,
    pub protocol: Protocol,
}

pub const SOCKINFO_TCP: c_int = 2;
pub const SOCKINFO_UN: c_int = 3;

#[repr(C)]
pub union Protocol {
    pub tcp: Tcp,
    pub local: Local,
}

/// The start of `tcp_sockinfo`. Ports are in network order, and an IPv4 address takes the last four bytes.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct Tcp {
    pub peer_port: c_int,
    pub port: c_int,
    _flow: [u8; 16],
    pub version: u8,
    _hops: [u8; 7],
    pub peer_address: [u8; 16],
    pub address: [u8; 16],
    _service: [u8; 16],
    pub state: c_int,
}

pub const INI_IPV4: u8 = 0x1;
pub const TSI_S_LISTEN: c_int = 1;
pub const TSI_S_SYN_SENT: c_int = 2;
pub const TSI_S_ESTABLISHED: c_int = 4;
pub const TSI_S_FIN_WAIT_2: c_int = 9;

/// `un_sockinfo`.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct Local {
    pub peer: u64,
    _control: u64,
    _family: [u8; 2],
    pub path: [c_char; 253],
    _peer_family: [u8; 2],
    pub peer_path: [c_char; 253],
}

pub const PROC_ALL_PIDS: u32 = 1;
pub const PROC_PPID_ONLY: u32 = 6;
pub const PROC_PIDTHREADID64INFO: c_int = 15;
/// This and the next are in the kernel's `sys/proc_info_private.h`.
pub const PROC_PIDUNIQIDENTIFIERINFO: c_int = 17;
/// The public list gives handles, which `sample` does not show.
pub const PROC_PIDLISTTHREADIDS: c_int = 28;
pub const PROC_PIDFDVNODEINFO: c_int = 1;
pub const PROC_PIDFDVNODEPATHINFO: c_int = 2;
pub const PROC_PIDFDSOCKETINFO: c_int = 3;
pub const PROC_PIDFDPIPEINFO: c_int = 6;

const _: () = {
    assert!(size_of::<Entry>() == 648);
    assert!(offset_of!(Entry, flags) == 32 && offset_of!(Entry, state) == 36);
    assert!(offset_of!(Entry, name) == 243 && offset_of!(Entry, parent) == 560);
    assert!(offset_of!(Entry, former_parent) == 44);
    assert!(size_of::<Serials>() == 56);
    assert!(size_of::<OpenFile>() == 176 && offset_of!(OpenFile, file) == 24);
    assert!(size_of::<NamedFile>() == 1200 && offset_of!(NamedFile, path) == 176);
    assert!(size_of::<Pipe>() == 184 && offset_of!(Pipe, id) == 160 && offset_of!(Pipe, peer) == 168);
    assert!(size_of::<Socket>() == 792 && offset_of!(Socket, id) == 160);
    assert!(offset_of!(Socket, unread) == 208 && offset_of!(Socket, unsent) == 232);
    assert!(offset_of!(Socket, kind) == 256 && offset_of!(Socket, protocol) == 264);
    assert!(offset_of!(Tcp, port) == 4 && offset_of!(Tcp, version) == 24 && offset_of!(Tcp, state) == 80);
    assert!(offset_of!(Tcp, peer_address) == 32 && offset_of!(Tcp, address) == 48);
    assert!(offset_of!(Local, path) == 18 && offset_of!(Local, peer_path) == 273);
    assert!(size_of::<libc::proc_taskinfo>() == 96 && size_of::<libc::proc_threadinfo>() == 112);
    assert!(size_of::<libc::proc_regionwithpathinfo>() == 1272 && size_of::<libc::proc_fdinfo>() == 8);
    assert!(size_of::<libc::rusage_info_v0>() == 96);
};
