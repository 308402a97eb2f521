//! The keeper's pseudo-console.
//!
//! The keeper attaches to it, as it would to a controlling terminal. Its runs then inherit it, and it can
//! read the console's modes and press Ctrl-C there.

use std::cell::Cell;
use std::fs::File;
use std::io;
use std::os::windows::io::AsRawHandle;
use std::ptr::{null, null_mut};
use std::sync::OnceLock;
use std::time::{Duration, Instant};

use windows_sys::Win32::Foundation::E_NOTIMPL;
use windows_sys::Win32::System::Console::{
    COORD, CreatePseudoConsole, ENABLE_LINE_INPUT, FlushConsoleInputBuffer, HPCON, INPUT_RECORD,
    ResizePseudoConsole, WINDOW_BUFFER_SIZE_EVENT, WriteConsoleInputW,
};
use windows_sys::Win32::System::Threading::{
    CreateProcessW, DeleteProcThreadAttributeList, EXTENDED_STARTUPINFO_PRESENT,
    InitializeProcThreadAttributeList, PROC_THREAD_ATTRIBUTE_PSEUDOCONSOLE, PROCESS_INFORMATION,
    STARTF_USESTDHANDLES, STARTUPINFOEXW, UpdateProcThreadAttribute,
};

use super::handle::{Handle, check, wide};
use super::pipe::{self, Pipe};
use super::process::{Opened, Signal};
use super::{console, shell};
use crate::model::Size;

/// Keeps the console from repainting by itself when it is resized, which would answer a redraw probe for a
/// frozen agent. It is in the console's source but not in its manual, and older ones ignore it.
const NO_REPAINT_ON_RESIZE: u32 = 2;

/// How long the first process may take to reach the console.
const ATTACH_TIMEOUT: Duration = Duration::from_secs(20);

/// A pseudo-console that lasts through many runs, and ends with this process.
pub struct Pty {
    pub master: Pipe,
    console: HPCON,
    ends: OnceLock<Ends>,
    has_had_a_run: Cell<bool>,
}

/// The console's input and output, each with the mode that a run starts with.
struct Ends([(File, u32); 2]);

fn coordinates(size: Size) -> COORD {
    COORD { X: size.cols as i16, Y: size.rows as i16 }
}

fn check_result(result: i32) -> io::Result<()> {
    if result < 0 { Err(io::Error::from_raw_os_error(result)) } else { Ok(()) }
}

impl Pty {
    pub fn open(size: Size) -> io::Result<Self> {
        let ((keys, input), (screen, output), mut console) = (pipe::pair()?, pipe::pair()?, 0);
        let (from, to) = (input.as_raw_handle(), output.as_raw_handle());
        // SAFETY: both handles are open, and the console takes copies of them.
        check_result(unsafe {
            CreatePseudoConsole(coordinates(size), from, to, NO_REPAINT_ON_RESIZE, &mut console)
        })?;
        Ok(Self {
            master: Pipe::new(screen, keys)?,
            console,
            ends: OnceLock::new(),
            has_had_a_run: false.into(),
        })
    }

    /// Makes it this process's console. Only a new process can be put on one, so a shell that waits is
    /// started there and joined.
    pub fn control(&self) -> io::Result<()> {
        let name = pipe::new_name();
        let _silent = pipe::create(&name, true)?;
        let ((pid, placeholder), began) = (self.start_placeholder(&name)?, Instant::now());
        let moved = loop {
            match console::move_to(pid, &self.master.reader) {
                Err(_) if began.elapsed() < ATTACH_TIMEOUT && !placeholder.0.wait(5) => {}
                moved => break moved,
            }
        };
        let _ = placeholder.kill(Signal::KILL);
        placeholder.0.wait(1000);
        moved?;
        let end = |is_input| console::open(is_input).map(|end| (console::mode(&end), end));
        let [input, output] = console::call(|| [true, false].map(end));
        let _ = self.ends.set(Ends([input?, output?].map(|(mode, end)| (end, mode.unwrap_or_default()))));
        Ok(())
    }

    /// Starts a shell on the new console. It reads from a pipe that nobody writes to, so that it neither
    /// prints nor touches the modes.
    fn start_placeholder(&self, silent_pipe: &str) -> io::Result<(u32, Opened)> {
        let program = wide(shell::system_dir().join("cmd.exe"));
        let mut line = wide(format!("cmd /d /c set /p line=<{silent_pipe}"));
        let (mut attributes, mut started) = ([0u64; 16], PROCESS_INFORMATION::default());
        let (list, mut room) = (attributes.as_mut_ptr().cast(), size_of_val(&attributes));
        let mut startup = STARTUPINFOEXW { lpAttributeList: list, ..Default::default() };
        startup.StartupInfo.cb = size_of_val(&startup) as u32;
        startup.StartupInfo.dwFlags = STARTF_USESTDHANDLES;
        let (which, console) = (PROC_THREAD_ATTRIBUTE_PSEUDOCONSOLE as usize, self.console as *const _);
        // SAFETY: every pointer is to a local that outlives the calls, and the handles that come back are new.
        unsafe {
            check(InitializeProcThreadAttributeList(list, 1, 0, &mut room))?;
            check(UpdateProcThreadAttribute(
                list,
                0,
                which,
                console,
                size_of::<HPCON>(),
                null_mut(),
                null(),
            ))?;
            let created = check(CreateProcessW(
                program.as_ptr(),
                line.as_mut_ptr(),
                null(),
                null(),
                0,
                EXTENDED_STARTUPINFO_PRESENT,
                null(),
                null(),
                &startup.StartupInfo,
                &mut started,
            ));
            DeleteProcThreadAttributeList(list);
            created?;
            drop(Handle::new(started.hThread));
            Ok((started.dwProcessId, Opened(Handle::new(started.hProcess)?)))
        }
    }

    fn ends(&self) -> io::Result<&[(File, u32); 2]> {
        self.ends
            .get()
            .map(|ends| &ends.0)
            .ok_or_else(|| io::Error::other("it is not this process's console"))
    }

    /// Takes the terminal back from an ended run, and discards what that run never read.
    pub fn reset(&self) -> io::Result<()> {
        let ends = self.ends()?;
        console::call(|| {
            // SAFETY: the handle is a console's input.
            check(unsafe { FlushConsoleInputBuffer(ends[0].0.as_raw_handle()) })?;
            ends.iter().try_for_each(|(end, fresh)| console::set_mode(end, *fresh))
        })
    }

    /// Blanks the console for a further run, since it keeps a screen of its own and draws from that.
    pub(super) fn turn_page(&self) {
        if let (true, Ok([_, (output, _)])) = (self.has_had_a_run.replace(true), self.ends()) {
            let _ = console::call(|| console::soft_reset(output).and_then(|()| console::fill(output, &[])));
        }
    }

    /// The program's input, or its output.
    pub(super) fn slave(&self, is_input: bool) -> io::Result<File> {
        self.ends()?[usize::from(!is_input)].0.try_clone()
    }

    pub fn resize(&self, size: Size) -> io::Result<()> {
        // SAFETY: the console is never closed.
        match unsafe { ResizePseudoConsole(self.console, coordinates(size)) } {
            E_NOTIMPL => self.announce(size),
            result => check_result(result),
        }
    }

    /// Wine cannot resize a console, but a program can still be told to look at its size.
    fn announce(&self, size: Size) -> io::Result<()> {
        let input = &self.ends()?[0].0;
        let mut record = INPUT_RECORD { EventType: WINDOW_BUFFER_SIZE_EVENT as u16, ..Default::default() };
        record.Event.WindowBufferSizeEvent.dwSize = coordinates(size);
        // SAFETY: it is given one record.
        console::call(|| check(unsafe { WriteConsoleInputW(input.as_raw_handle(), &record, 1, &mut 0) }))
    }

    /// Whether the program takes keys one by one, as a full-screen one does.
    pub fn is_raw(&self) -> bool {
        let mode = self.ends().ok().and_then(|[(input, _), _]| console::call(|| console::mode(input)));
        mode.is_some_and(|mode| mode & ENABLE_LINE_INPUT == 0)
    }
}
