//! libproc and sysctl, as safe functions. Most answer only for this user's processes.

use std::ffi::{c_char, c_int, c_void};
use std::time::Duration;
use std::{io, mem, ptr};

use super::layout::{self, Entry, NamedFile, OpenFile, Pipe, Serials, Socket};

/// A structure that one kind of question fills in.
///
/// # Safety
/// Any bytes must make a valid value.
pub unsafe trait Answer {
    const FLAVOR: c_int;
}

macro_rules! answers {
    ($($structure:ty = $flavor:expr,)*) => {$(
        // SAFETY: each is made of integers alone.
        unsafe impl Answer for $structure {
            const FLAVOR: c_int = $flavor;
        }
    )*};
}

answers! {
    libc::proc_bsdinfo = libc::PROC_PIDTBSDINFO,
    libc::proc_taskinfo = libc::PROC_PIDTASKINFO,
    libc::proc_threadinfo = layout::PROC_PIDTHREADID64INFO,
    libc::proc_regionwithpathinfo = libc::PROC_PIDREGIONPATHINFO,
    libc::proc_fdinfo = libc::PROC_PIDLISTFDS,
    u64 = layout::PROC_PIDLISTTHREADIDS,
    Serials = layout::PROC_PIDUNIQIDENTIFIERINFO,
    OpenFile = layout::PROC_PIDFDVNODEINFO,
    NamedFile = layout::PROC_PIDFDVNODEPATHINFO,
    Pipe = layout::PROC_PIDFDPIPEINFO,
    Socket = layout::PROC_PIDFDSOCKETINFO,
}

/// `call` is given a buffer and its size, and returns how many bytes it wrote.
fn ask<T: Answer>(call: impl FnOnce(*mut c_void, c_int) -> c_int) -> io::Result<T> {
    // SAFETY: any bytes make a valid `Answer`.
    let mut answer: T = unsafe { mem::zeroed() };
    let size = size_of::<T>() as c_int;
    if call((&raw mut answer).cast(), size) == size { Ok(answer) } else { Err(io::Error::last_os_error()) }
}

/// `which` is a thread's id or an address, for the questions that take one.
pub fn about<T: Answer>(pid: u32, which: u64) -> io::Result<T> {
    // SAFETY: `ask` passes a buffer of that size.
    ask(|buffer, size| unsafe { libc::proc_pidinfo(pid as c_int, T::FLAVOR, which, buffer, size) })
}

pub fn about_descriptor<T: Answer>(pid: u32, number: c_int) -> io::Result<T> {
    // SAFETY: `ask` passes a buffer of that size.
    ask(|buffer, size| unsafe { libc::proc_pidfdinfo(pid as c_int, number, T::FLAVOR, buffer, size) })
}

/// This answers for zombies and other users' processes too.
pub fn serials(pid: u32) -> io::Result<Serials> {
    const EVEN_IF_DEAD: u64 = 1;
    about(pid, EVEN_IF_DEAD)
}

/// As many of a process's descriptors or thread ids as fit. It is safe to call between fork and exec.
pub fn list<T: Answer>(pid: u32, room: &mut [T]) -> &[T] {
    let (buffer, size) = (room.as_mut_ptr().cast(), size_of_val(room) as c_int);
    // SAFETY: the buffer has that size, and any bytes make a valid `Answer`.
    let written = unsafe { libc::proc_pidinfo(pid as c_int, T::FLAVOR, 0, buffer, size) };
    &room[..written.max(0) as usize / size_of::<T>()]
}

pub const NO_DESCRIPTOR: libc::proc_fdinfo = libc::proc_fdinfo { proc_fd: -1, proc_fdtype: 0 };

/// Descriptors beyond this many are left out.
const MOST_DESCRIPTORS: usize = 4096;

pub fn descriptors(pid: u32) -> Vec<libc::proc_fdinfo> {
    list(pid, &mut vec![NO_DESCRIPTOR; MOST_DESCRIPTORS]).to_vec()
}

/// Every user's processes, or the children of one, zombies included. Empty if the kernel will not say.
pub fn pids(parent: Option<u32>) -> Vec<u32> {
    let kind = if parent.is_some() { layout::PROC_PPID_ONLY } else { layout::PROC_ALL_PIDS };
    let mut pids = vec![0u32; 1024];
    loop {
        let (buffer, size) = (pids.as_mut_ptr().cast(), size_of_val(&pids[..]) as c_int);
        // SAFETY: the buffer has that size.
        let written = unsafe { libc::proc_listpids(kind, parent.unwrap_or(0), buffer, size) };
        if written < size {
            pids.truncate(written.max(0) as usize / size_of::<u32>());
            pids.retain(|pid| *pid != 0);
            return pids;
        }
        pids.resize(pids.len() * 4, 0);
    }
}

/// Returns how many bytes the answer has. With no buffer, it is how many to make room for.
fn sysctl<T>(name: &mut [c_int], buffer: Option<&mut [T]>) -> io::Result<usize> {
    let (out, mut size) = buffer.map_or((ptr::null_mut(), 0), |it| (it.as_mut_ptr().cast(), size_of_val(it)));
    // SAFETY: both buffers have the sizes given, and callers pass types that are made of integers alone.
    match unsafe { libc::sysctl(name.as_mut_ptr(), name.len() as u32, out, &mut size, ptr::null_mut(), 0) } {
        0 => Ok(size),
        _ => Err(io::Error::last_os_error()),
    }
}

/// A line of the table of processes. Unlike libproc, this answers for other users' processes too.
pub fn entry(pid: u32) -> io::Result<Option<Entry>> {
    // SAFETY: it is made of integers alone.
    let mut found: [Entry; 1] = unsafe { mem::zeroed() };
    let mut name = [libc::CTL_KERN, libc::KERN_PROC, libc::KERN_PROC_PID, pid as c_int];
    let size = sysctl(&mut name, Some(&mut found))?;
    Ok(found.into_iter().next().filter(|_| size == size_of::<Entry>()))
}

/// The strings that a process was started with, in the form that `logic::startup` reads.
pub fn startup_block(pid: u32) -> io::Result<Vec<u8>> {
    let mut name = [libc::CTL_KERN, libc::KERN_PROCARGS2, pid as c_int];
    // With too small a buffer, the kernel returns the block's end and no error. So a buffer that comes back
    // full is not trusted.
    let mut block = vec![0u8; sysctl::<u8>(&mut name, None)? + 64];
    match sysctl(&mut name, Some(&mut block))? {
        size if size < block.len() => block.truncate(size),
        _ => return Err(io::Error::other("it has executed another program meanwhile")),
    }
    Ok(block)
}

/// Differs for each boot.
pub fn boot_session() -> Option<String> {
    let mut id = [0 as c_char; 64];
    let (name, mut size) = (c"kern.bootsessionuuid".as_ptr(), id.len());
    // SAFETY: the name ends in a NUL, and the buffer has that size.
    let status = unsafe { libc::sysctlbyname(name, id.as_mut_ptr().cast(), &mut size, ptr::null_mut(), 0) };
    (status == 0).then(|| text(&id))
}

/// The memory that is a process's own, compressed or not: what Activity Monitor shows.
pub fn footprint(pid: u32) -> Option<u64> {
    // SAFETY: it is made of integers alone, and is the structure that this flavor fills in.
    unsafe {
        let mut usage: libc::rusage_info_v0 = mem::zeroed();
        let status = libc::proc_pid_rusage(pid as c_int, libc::RUSAGE_INFO_V0, (&raw mut usage).cast());
        (status == 0).then_some(usage.ri_phys_footprint)
    }
}

/// A process's CPU time comes in ticks, which are nanoseconds only on Intel.
pub fn length_of(ticks: u64) -> Duration {
    unsafe extern "C" {
        fn mach_timebase_info(numerator_and_denominator: &mut [u32; 2]) -> c_int;
    }
    let mut ratio = [1, 1];
    // SAFETY: the structure is two such integers.
    unsafe { mach_timebase_info(&mut ratio) };
    Duration::from_nanos(ticks.saturating_mul(ratio[0].into()) / u64::from(ratio[1].max(1)))
}

/// A name in a field of fixed size, which need not end in a NUL.
pub fn text(field: &[c_char]) -> String {
    let bytes: Vec<u8> = field.iter().map(|byte| *byte as u8).take_while(|byte| *byte != 0).collect();
    String::from_utf8_lossy(&bytes).into_owned()
}
