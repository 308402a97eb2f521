//! Who a process is, and signalling it without hitting another.

use std::ffi::OsString;
use std::io;
use std::os::windows::ffi::OsStringExt;
use std::path::{Path, PathBuf};
use std::sync::LazyLock;

use windows_sys::Wdk::System::Threading::{NtQueryInformationProcess, ProcessBasicInformation};
use windows_sys::Win32::Foundation::{ERROR_INVALID_PARAMETER, FILETIME, HANDLE};
use windows_sys::Win32::Storage::FileSystem::SYNCHRONIZE;
use windows_sys::Win32::System::Diagnostics::Debug::CheckRemoteDebuggerPresent;
use windows_sys::Win32::System::ProcessStatus::{K32GetProcessMemoryInfo, PROCESS_MEMORY_COUNTERS};
use windows_sys::Win32::System::Threading::{
    GetExitCodeProcess, GetProcessTimes, OpenProcess, PROCESS_BASIC_INFORMATION, PROCESS_QUERY_INFORMATION,
    PROCESS_QUERY_LIMITED_INFORMATION, PROCESS_SUSPEND_RESUME, PROCESS_TERMINATE, QueryFullProcessImageNameW,
    TerminateProcess,
};

pub use super::children::*;
pub use super::console::shelter;
use super::handle::{Handle, check, code};
use super::parameters::Parameters;
pub use super::signals::Signal;
use super::table::{self, Table};
use super::{console, programs, security, signals};
use crate::model::{Exit, Identity, text};
pub use crate::sys::portable::process::*;

/// From 1601, where Windows counts from, to 1970, in its unit of 100 ns.
const UNIX_EPOCH: i128 = 116_444_736_000_000_000;

// The only way to stop and continue a whole process. They are not in the system's headers.
#[link(name = "ntdll", kind = "raw-dylib")]
unsafe extern "system" {
    fn NtSuspendProcess(process: HANDLE) -> i32;
    fn NtResumeProcess(process: HANDLE) -> i32;
}

/// A process, whose pid passes to no other while this is held. It may have exited.
pub(super) struct Opened(pub Handle);

impl Opened {
    pub fn new(pid: u32, access: u32) -> io::Result<Self> {
        let access = access | PROCESS_QUERY_LIMITED_INFORMATION | SYNCHRONIZE;
        // The system ignores the low bits of a pid, and would open a neighbour.
        if pid == 0 || !pid.is_multiple_of(4) {
            return Err(io::Error::from_raw_os_error(ERROR_INVALID_PARAMETER as i32));
        }
        // SAFETY: it takes only numbers.
        unsafe { Handle::new(OpenProcess(access, 0, pid)) }.map(Self)
    }

    pub fn to_look(pid: u32) -> io::Result<Self> {
        Self::new(pid, 0)
    }

    /// That very process, or nothing if it is gone.
    pub fn exactly(identity: &Identity, access: u32) -> io::Result<Option<Self>> {
        let is_it = |found: &Self| found.times().is_ok_and(|times| times.start == identity.start);
        match Self::new(identity.pid, access) {
            _ if identity.boot != boot_id() => Ok(None),
            Ok(found) => Ok(Some(found).filter(|found| is_it(found) && !found.0.is_signalled())),
            Err(error) => match lookup(identity.pid) {
                Lookup::Alive(found) if found.is(identity) => Err(error),
                Lookup::Hidden => Err(error),
                _ => Ok(None),
            },
        }
    }

    pub fn basics(&self) -> io::Result<PROCESS_BASIC_INFORMATION> {
        let mut basics = PROCESS_BASIC_INFORMATION::default();
        let (into, size) = ((&raw mut basics).cast(), size_of_val(&basics) as u32);
        // SAFETY: `basics` is of the type that it fills.
        match unsafe { NtQueryInformationProcess(self.0.raw(), ProcessBasicInformation, into, size, &mut 0) }
        {
            0.. => Ok(basics),
            _ => Err(io::ErrorKind::PermissionDenied.into()),
        }
    }

    pub fn times(&self) -> io::Result<Times> {
        let [mut start, mut end, mut kernel, mut user] = [FILETIME::default(); 4];
        // SAFETY: it writes one time to each.
        check(unsafe { GetProcessTimes(self.0.raw(), &mut start, &mut end, &mut kernel, &mut user) })?;
        let count = |time: FILETIME| u64::from(time.dwHighDateTime) << 32 | u64::from(time.dwLowDateTime);
        Ok(Times { start: count(start), cpu: count(kernel) + count(user) })
    }

    pub fn image(&self) -> io::Result<PathBuf> {
        let mut path = vec![0; 32 << 10];
        let mut length = path.len() as u32;
        // SAFETY: the buffer is as long as it is said to be.
        check(unsafe { QueryFullProcessImageNameW(self.0.raw(), 0, path.as_mut_ptr(), &mut length) })?;
        Ok(OsString::from_wide(&path[..length as usize]).into())
    }

    fn memory(&self) -> PROCESS_MEMORY_COUNTERS {
        let mut counters = PROCESS_MEMORY_COUNTERS::default();
        // SAFETY: `counters` is of the type that it fills.
        unsafe { K32GetProcessMemoryInfo(self.0.raw(), &mut counters, size_of_val(&counters) as u32) };
        counters
    }

    /// For one that has exited.
    pub fn exit(&self) -> Exit {
        let mut code = 0;
        // SAFETY: it writes one number.
        let is_known = unsafe { GetExitCodeProcess(self.0.raw(), &mut code) } != 0;
        if is_known { signals::exit_of_code(code) } else { Exit::default() }
    }

    pub fn kill(&self, signal: Signal) -> io::Result<()> {
        // SAFETY: it takes only numbers.
        let killed = check(unsafe { TerminateProcess(self.0.raw(), signal.exit_code()) });
        // One that is exiting already refuses.
        killed.or_else(|error| if self.0.wait(100) { Ok(()) } else { Err(error) })
    }

    pub fn set_running(&self, is_running: bool) -> io::Result<()> {
        let call = if is_running { NtResumeProcess } else { NtSuspendProcess };
        // SAFETY: the handle is a process's.
        match unsafe { call(self.0.raw()) } {
            0.. => Ok(()),
            _ => Err(io::ErrorKind::PermissionDenied.into()),
        }
    }
}

/// In units of 100 ns.
pub(super) struct Times {
    pub start: u64,
    pub cpu: u64,
}

/// Stands for one process in the names of objects.
pub(super) fn tag(identity: &Identity) -> String {
    format!("{}-{:x}", identity.pid, identity.start)
}

pub fn boot_id() -> &'static str {
    static BOOT: LazyLock<String> =
        LazyLock::new(|| format!("{:016x}", text::digest(table::boot_time().to_le_bytes())));
    &BOOT
}

pub use boot_id as kernel_boot_id;

/// A process can be opened for as long as anybody holds a handle to it, and may have exited with the
/// code that means "still active". So only waiting for it tells whether it is alive.
pub fn lookup(pid: u32) -> Lookup {
    let described = Opened::to_look(pid).and_then(|found| match found.0.is_signalled() {
        true => Ok(Lookup::Gone),
        false => describe(pid, &found).map(Lookup::Alive),
    });
    described.unwrap_or_else(|error| {
        let is_unlisted = || Table::read().is_ok_and(|table| table.rows().all(|row| row.pid != pid));
        if code(&error) == ERROR_INVALID_PARAMETER || is_unlisted() { Lookup::Gone } else { Lookup::Hidden }
    })
}

fn describe(pid: u32, found: &Opened) -> io::Result<Process> {
    let (start, parent) = (found.times()?.start, found.basics()?.InheritedFromUniqueProcessId as u32);
    // A process keeps its parent's pid even after that pid has been reused.
    let is_older = Opened::to_look(parent).and_then(|it| it.times()).is_ok_and(|it| it.start <= start);
    Ok(Process {
        identity: Identity { pid, start, serial: None, boot: boot_id().to_owned() },
        parent: if is_older { parent } else { 0 },
        name: programs::program_name(&found.image().unwrap_or_default().to_string_lossy()).to_owned(),
        stopped: false,
        memory: found.memory().WorkingSetSize as u64,
    })
}

impl Process {
    /// Its command line, or its name if it has none. The program is without its `.exe`, as it is typed.
    pub fn arguments(&self) -> Vec<String> {
        let mut words = Parameters::of(self.pid()).and_then(|it| it.arguments()).unwrap_or_default();
        match words.first_mut() {
            None => words.push(self.name.clone()),
            // As sheepdog calls its own processes elsewhere.
            Some(first) if self.name == "sheepdog" => first.clone_from(&self.name),
            Some(first) => first.truncate(programs::without_extension(first).len()),
        }
        words
    }

    /// Whether it is this user's, and so finds at a path what this process does.
    pub fn shares_path(&self, _: &Path) -> bool {
        Opened::to_look(self.pid()).is_ok_and(|found| security::runs_as_user(found.0.raw()))
    }

    /// The bytes that are its alone, so that a tree's can be added up.
    pub fn share_of_memory(&self) -> u64 {
        let counters = Opened::to_look(self.pid()).map(|found| found.memory()).unwrap_or_default();
        counters.PagefileUsage.min(counters.WorkingSetSize) as u64
    }

    /// Whether a debugger is attached.
    pub fn is_traced(&self) -> bool {
        let mut is_traced = 0;
        if let Ok(found) = Opened::new(self.pid(), PROCESS_QUERY_INFORMATION) {
            // SAFETY: it writes one flag.
            unsafe { CheckRemoteDebuggerPresent(found.0.raw(), &mut is_traced) };
        }
        is_traced != 0
    }

    /// When it started, by the wall clock as it was set then.
    pub fn started_at(&self) -> Option<jiff::Timestamp> {
        jiff::Timestamp::from_nanosecond((i128::from(self.identity.start) - UNIX_EPOCH) * 100).ok()
    }
}

/// Signals that very process. `Ok(false)` means that it is gone.
///
/// A signal that asks a process to end is delivered as an event if the process catches signals, or else as
/// Ctrl-C if it is on this keeper's console. Any other process is killed, as one without a handler would be
/// on Unix.
pub fn signal(identity: &Identity, signal: Signal) -> io::Result<bool> {
    let holds = matches!(signal, Signal::STOP | Signal::CONT);
    let access = if holds { PROCESS_SUSPEND_RESUME } else { PROCESS_TERMINATE };
    let Some(found) = Opened::exactly(identity, access)? else { return Ok(false) };
    match signal {
        Signal::KILL => found.kill(signal)?,
        _ if holds => found.set_running(signal == Signal::CONT)?,
        _ if signals::send(identity, signal) => {}
        Signal::CHILD | Signal::WINCH | Signal::TSTP | Signal::TTOU | Signal::URG => {}
        Signal::TERM | Signal::INT | Signal::HUP if console::interrupt(identity.pid) => {}
        _ => found.kill(signal)?,
    }
    Ok(true)
}

/// Something that can be polled for that very process's exit. `Ok(None)` means that it has exited.
pub fn exit_watch(identity: &Identity) -> io::Result<Option<Handle>> {
    Ok(Opened::exactly(identity, 0)?.map(|found| found.0))
}

/// Returns when that very process is gone.
pub async fn exit_of(identity: &Identity) {
    if let Ok(Some(watch)) = exit_watch(identity) {
        let _ = watch.signalled().await;
    }
    while Process::find(identity).is_some() {
        tokio::time::sleep(std::time::Duration::from_millis(100)).await;
    }
}

pub fn pids() -> io::Result<Vec<u32>> {
    Ok(Table::read()?.rows().map(|row| row.pid).collect())
}

/// Fills `buffer` with a process's `KEY=VALUE` entries, each ending in a NUL.
pub fn read_environment(pid: u32, buffer: &mut Vec<u8>) -> io::Result<()> {
    *buffer = Parameters::of(pid)?.environment()?.into_bytes();
    Ok(())
}

/// Pids do not count upwards on Windows. The job object catches the processes that Linux finds by following
/// new pids.
pub fn newest_pid() -> u32 {
    0
}

/// A thread's id never opens a process.
pub fn is_thread(_pid: u32) -> bool {
    false
}

/// Windows has no such sessions, so every process counts.
pub fn leads_session(_pid: u32) -> bool {
    true
}
