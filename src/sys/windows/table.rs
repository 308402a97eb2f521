//! The system's table of processes and threads, which any user may read.

use std::io;

use windows_sys::Wdk::System::SystemInformation::{
    NtQuerySystemInformation, SystemProcessInformation, SystemTimeOfDayInformation,
};
use windows_sys::Win32::Foundation::STATUS_INFO_LENGTH_MISMATCH;
use windows_sys::Win32::System::WindowsProgramming::{SYSTEM_PROCESS_INFORMATION, SYSTEM_THREAD_INFORMATION};

pub struct Table(Vec<u64>);

impl Table {
    pub fn read() -> io::Result<Self> {
        let mut needed: u32 = 512 << 10;
        loop {
            // With room for what is started meanwhile.
            let mut buffer = vec![0u64; (needed as usize + (64 << 10)) / 8];
            let (start, size) = (buffer.as_mut_ptr().cast(), size_of_val(&buffer[..]) as u32);
            // SAFETY: the buffer is as large as it is said to be.
            match unsafe { NtQuerySystemInformation(SystemProcessInformation, start, size, &mut needed) } {
                STATUS_INFO_LENGTH_MISMATCH => needed = needed.max(size),
                0.. => return Ok(Self(buffer)),
                status => {
                    return Err(io::Error::other(format!("cannot list processes (status {status:#x})")));
                }
            }
        }
    }

    /// Each process that has not exited. They are a chain of entries, each followed by its threads.
    pub fn rows(&self) -> impl Iterator<Item = Row<'_>> {
        // SAFETY: that is what the system has put at the start, and at the end of each link.
        let entry = |at| unsafe { self.at::<SYSTEM_PROCESS_INFORMATION>(at) };
        let next = move |at: &usize| Some(at + entry(*at).NextEntryOffset as usize).filter(|next| next != at);
        let rows = std::iter::successors(Some(0), next).map(move |at| Row {
            pid: entry(at).UniqueProcessId as usize as u32,
            parent: entry(at).Reserved2 as usize as u32,
            table: self,
            first_thread: at + size_of::<SYSTEM_PROCESS_INFORMATION>(),
            thread_count: entry(at).NumberOfThreads as usize,
        });
        rows.filter(|row| row.pid != 0 && row.thread_count > 0)
    }

    /// # Safety
    /// There is a `T` that many bytes in. Wine does not align it.
    unsafe fn at<T>(&self, offset: usize) -> T {
        // SAFETY: the caller vouches for it.
        unsafe { self.0.as_ptr().byte_add(offset).cast::<T>().read_unaligned() }
    }
}

pub struct Row<'a> {
    pub pid: u32,
    /// It may have exited since, and its pid have passed to a stranger.
    pub parent: u32,
    table: &'a Table,
    first_thread: usize,
    thread_count: usize,
}

impl Row<'_> {
    pub fn threads(&self) -> impl Iterator<Item = SYSTEM_THREAD_INFORMATION> {
        let places = (self.first_thread..).step_by(size_of::<SYSTEM_THREAD_INFORMATION>());
        // SAFETY: the entry says that it is followed by this many.
        places.take(self.thread_count).map(|at| unsafe { self.table.at(at) })
    }
}

/// When the system started, by the clock as it was set then.
pub fn boot_time() -> u64 {
    let mut times = [0u64; 6];
    let (start, size) = (times.as_mut_ptr().cast(), size_of_val(&times) as u32);
    // SAFETY: the buffer is as large as it is said to be.
    unsafe { NtQuerySystemInformation(SystemTimeOfDayInformation, start, size, std::ptr::null_mut()) };
    // Setting the clock moves the time of the boot, and its bias by as much.
    let [boot, _now, _zone, _zone_id, bias, _slept] = times;
    boot.wrapping_sub(bias)
}
