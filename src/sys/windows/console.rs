//! The console that this process is attached to.

use std::fs::File;
use std::io::{self, Write};
use std::os::windows::io::AsRawHandle;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use windows_sys::Win32::System::Console::{
    AttachConsole, CONSOLE_SCREEN_BUFFER_INFO, COORD, CTRL_C_EVENT, ENABLE_PROCESSED_OUTPUT,
    ENABLE_VIRTUAL_TERMINAL_PROCESSING, FreeConsole, GenerateConsoleCtrlEvent, GetConsoleMode,
    GetConsoleProcessList, GetConsoleScreenBufferInfo, SetConsoleCtrlHandler, SetConsoleCursorPosition,
    SetConsoleMode, WriteConsoleOutputCharacterW,
};
use windows_sys::Win32::System::LibraryLoader::{GetModuleHandleW, GetProcAddress};

use super::handle::{Event, check, wide};
use super::pipe::{Reader, locked};
use super::poll::Wakers;
use super::process::{Process, Signal};
use super::signals;
use crate::model::{Identity, Size};

/// One Ctrl-C reaches every process on the console, and many programs take a second to mean "at once".
const BETWEEN_INTERRUPTS: Duration = Duration::from_secs(1);

/// Nothing is on this console but this process and what it has started.
static IS_OWN: AtomicBool = AtomicBool::new(false);

static SHELTERED: Mutex<Vec<Identity>> = Mutex::new(Vec::new());

/// What the console prints, if it is this process's own pseudo-console.
static PRINTED: Mutex<Option<Arc<Mutex<Reader>>>> = Mutex::new(None);

/// Whether it is the system's program behind a console, which goes when the console's own programs do.
pub fn is_host(process: &Process) -> bool {
    process.name.eq_ignore_ascii_case("conhost")
}

/// Wine's console says that it takes escape sequences, and then shows them as text.
pub fn takes_sequences() -> bool {
    // SAFETY: both names end in a NUL, and that library is in every process.
    unsafe { GetProcAddress(GetModuleHandleW(wide("ntdll").as_ptr()), c"wine_get_version".as_ptr().cast()) }
        .is_none()
}

pub fn open(is_input: bool) -> io::Result<File> {
    File::options().read(true).write(true).open(if is_input { "CONIN$" } else { "CONOUT$" })
}

/// Makes a call to the console. A console whose output is not being read answers no calls, so the output is
/// read meanwhile.
pub fn call<T: Send>(call: impl FnOnce() -> T + Send) -> T {
    let printed = locked(&PRINTED).clone();
    let Some((printed, Ok(done))) = printed.map(|printed| (printed, Event::new())) else { return call() };
    std::thread::scope(|scope| {
        let calling = scope.spawn(|| (call(), done.set()).0);
        while !done.0.is_signalled() {
            let mut wakers = Wakers::default();
            wakers.add(done.0.raw());
            if !locked(&printed).absorb(&mut wakers) && wakers.wait(None).is_err() {
                break;
            }
        }
        calling.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))
    })
}

fn attached() -> Vec<u32> {
    let mut pids = vec![0; 4096];
    // SAFETY: the buffer is as long as it is said to be.
    let count = call(|| unsafe { GetConsoleProcessList(pids.as_mut_ptr(), pids.len() as u32) });
    pids.truncate(count as usize);
    pids
}

pub fn claim_if_alone() {
    if attached() == [std::process::id()] {
        claim();
    }
}

fn claim() {
    signals::ignore(&[Signal::INT]);
    // SAFETY: with no handler it only clears the flag, which children inherit, that shuts out Ctrl-C.
    unsafe { SetConsoleCtrlHandler(None, 0) };
    IS_OWN.store(true, Ordering::Relaxed);
}

/// Leaves this process's console for the new one that `pid` is on, which prints to `printed`.
pub fn move_to(pid: u32, printed: &Arc<Mutex<Reader>>) -> io::Result<()> {
    *locked(&PRINTED) = Some(printed.clone());
    // SAFETY: they take only numbers.
    call(|| unsafe { (FreeConsole(), check(AttachConsole(pid))).1 }).map(|()| claim())
}

/// Protects a process, and whatever it has started, from a Ctrl-C that is meant for others.
pub fn shelter(process: &Identity) {
    let mut sheltered = locked(&SHELTERED);
    sheltered.retain(|other| other != process && Process::find(other).is_some());
    sheltered.push(process.clone());
}

fn is_sheltered(pid: u32) -> bool {
    let sheltered = locked(&SHELTERED);
    let line = std::iter::successors(Process::of(pid), |child| Process::of(child.parent));
    line.take_while(|it| it.pid() != std::process::id()).any(|it| sheltered.contains(&it.identity))
}

/// Sends Ctrl-C to the console, if `pid` would get it and no spared process would.
pub fn interrupt(pid: u32) -> bool {
    static LAST: Mutex<Option<(Instant, Vec<u32>)>> = Mutex::new(None);
    let mut last = locked(&LAST);
    if last.as_ref().is_some_and(|(at, told)| at.elapsed() < BETWEEN_INTERRUPTS && told.contains(&pid)) {
        return true;
    }
    let told = if IS_OWN.load(Ordering::Relaxed) { attached() } else { Vec::new() };
    let may_press = told.contains(&pid) && !told.iter().copied().any(is_sheltered);
    // SAFETY: it takes only numbers.
    let is_told = may_press && call(|| unsafe { GenerateConsoleCtrlEvent(CTRL_C_EVENT, 0) }) != 0;
    if is_told {
        *last = Some((Instant::now(), told));
    }
    is_told
}

/// Nothing if it is no console.
pub fn mode(console: &impl AsRawHandle) -> Option<u32> {
    let mut mode = 0;
    // SAFETY: it writes one number.
    (unsafe { GetConsoleMode(console.as_raw_handle(), &mut mode) } != 0).then_some(mode)
}

pub fn set_mode(console: &impl AsRawHandle, mode: u32) -> io::Result<()> {
    // SAFETY: it takes only numbers.
    check(unsafe { SetConsoleMode(console.as_raw_handle(), mode) })
}

/// The first row of the part that is shown, and that part's size.
pub fn window(console: &impl AsRawHandle) -> io::Result<(i16, Size)> {
    let mut about = CONSOLE_SCREEN_BUFFER_INFO::default();
    // SAFETY: `about` is of the type that it fills.
    check(unsafe { GetConsoleScreenBufferInfo(console.as_raw_handle(), &mut about) })?;
    let shown = about.srWindow;
    let [rows, cols] = [shown.Bottom - shown.Top, shown.Right - shown.Left].map(|span| span as u16 + 1);
    Ok((shown.Top, Size { rows, cols }))
}

/// Undoes the alternate screen, margins and colours, which a program that was killed has left set.
pub fn soft_reset(mut console: &File) -> io::Result<()> {
    let Some(before) = mode(console).filter(|_| takes_sequences()) else { return Ok(()) };
    set_mode(console, before | ENABLE_PROCESSED_OUTPUT | ENABLE_VIRTUAL_TERMINAL_PROCESSING)?;
    console.write_all(b"\x1b[?1049l\x1b[!p").and(set_mode(console, before))
}

/// Makes `rows` the whole window without an escape sequence, and puts the cursor on the last.
pub fn fill(console: &impl AsRawHandle, rows: &[String]) -> io::Result<()> {
    let (top, size) = window(console)?;
    let padded = |index: u16| {
        let row = rows.get(usize::from(index)).map_or("", String::as_str);
        row.encode_utf16().chain(std::iter::repeat(b' '.into())).take(size.cols.into())
    };
    let (cells, console): (Vec<u16>, _) =
        ((0..size.rows).flat_map(padded).collect(), console.as_raw_handle());
    let [first, last] = [0, rows.len().saturating_sub(1) as i16].map(|row| COORD { X: 0, Y: top + row });
    // SAFETY: the cells are as many as they are said to be.
    unsafe {
        check(WriteConsoleOutputCharacterW(console, cells.as_ptr(), cells.len() as u32, first, &mut 0))?;
        check(SetConsoleCursorPosition(console, last))
    }
}
