//! A minidump, written by the system's own library from outside the process.

use std::fs::File;
use std::io::{self, Read, Seek};
use std::os::windows::io::AsRawHandle;
use std::ptr::null;
use std::sync::Mutex;
use std::time::{Duration, Instant};

use windows_sys::Win32::Foundation::HANDLE;
use windows_sys::Win32::System::Diagnostics::Debug::{
    MiniDumpWithHandleData, MiniDumpWithThreadInfo, MiniDumpWithUnloadedModules,
};
use windows_sys::Win32::System::Threading::{PROCESS_DUP_HANDLE, PROCESS_QUERY_INFORMATION, PROCESS_VM_READ};

use super::minidump::Minidump;
use super::{Refusal, Stack, forbidden, stacks};
use crate::model::Identity;
use crate::sys::windows::handle::check;
use crate::sys::windows::library;
use crate::sys::windows::pipe::locked;
use crate::sys::windows::process::{self, Opened, Signal};

/// The process whose threads this one has suspended. They would stay so if this one ended.
static HELD: Mutex<Option<Identity>> = Mutex::new(None);

/// The registers and stacks of a process that has been let go again.
pub struct Snapshot {
    dump: Minidump,
    pause: Duration,
}

impl Snapshot {
    pub fn take(identity: &Identity) -> Result<Self, Refusal> {
        let failed = |error: io::Error| Refusal::because(format!("the system could not dump it: {error}"));
        // Without the right to copy handles, they are left out without a word.
        let process =
            Opened::exactly(identity, PROCESS_QUERY_INFORMATION | PROCESS_VM_READ | PROCESS_DUP_HANDLE)
                .map_err(|_| forbidden())?
                .ok_or_else(|| Refusal::because("the process ended before it could be dumped"))?;
        let (mut file, mut bytes) = (crate::sys::memory_file().map_err(failed)?, Vec::new());
        *locked(&HELD) = Some(identity.clone());
        let written = write(&process, identity.pid, &file);
        *locked(&HELD) = None;
        let pause = written.map_err(failed)?;
        file.rewind().and_then(|()| file.read_to_end(&mut bytes)).map_err(failed)?;
        Ok(Self { dump: Minidump(bytes), pause })
    }

    /// The longest that any thread can have been kept from running.
    pub fn pause(&self) -> Duration {
        self.pause
    }

    /// `clean` is given every name that goes into it.
    pub fn minidump(&self, clean: &dyn Fn(&str) -> String) -> Vec<u8> {
        self.dump.scrubbed(clean)
    }

    pub fn stacks(&self) -> Vec<Stack> {
        stacks::of(&self.dump)
    }
}

fn write(process: &Opened, pid: u32, file: &File) -> io::Result<Duration> {
    type Initialize = unsafe extern "system" fn(HANDLE, *const u16, i32) -> i32;
    type WriteDump =
        unsafe extern "system" fn(HANDLE, u32, HANDLE, i32, *const (), *const (), *const ()) -> i32;
    // Not the process's own data, which is where its environment is.
    let contents = MiniDumpWithHandleData | MiniDumpWithThreadInfo | MiniDumpWithUnloadedModules;
    // SAFETY: each function is given the type that the system's headers declare, and null for what is optional.
    unsafe {
        // With no module's symbols. Wine would otherwise load them all, and copy each function's unwind codes.
        library::function::<Initialize>("dbghelp.dll", c"SymInitializeW")?(process.0.raw(), null(), 0);
        let write: WriteDump = library::function("dbghelp.dll", c"MiniDumpWriteDump")?;
        let began = Instant::now();
        check(write(process.0.raw(), pid, file.as_raw_handle(), contents, null(), null(), null()))?;
        Ok(began.elapsed())
    }
}

/// Ends this process after `limit`, whatever it is blocked in, and leaves no other suspended.
pub fn limit_own_life(limit: Duration) {
    std::thread::spawn(move || {
        std::thread::sleep(limit);
        locked(&HELD).as_ref().map(release);
        process::signal(&process::child_identity(std::process::id()), Signal::KILL)
    });
}

/// Lets a process run again, in case its dumper was ended while that had it suspended.
pub fn release(identity: &Identity) {
    let _ = process::signal(identity, Signal::CONT);
}
