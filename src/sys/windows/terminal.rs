//! A person's console, and the standard streams.

use std::collections::VecDeque;
use std::fs::File;
use std::io::{self, Read, Write};
use std::mem::ManuallyDrop;
use std::os::windows::io::{AsRawHandle, FromRawHandle};
use std::ptr::null_mut;
use std::sync::Mutex;

use windows_sys::Win32::Storage::FileSystem::{FILE_TYPE_PIPE, GetFileType};
use windows_sys::Win32::System::Console::{
    DISABLE_NEWLINE_AUTO_RETURN, ENABLE_ECHO_INPUT, ENABLE_LINE_INPUT, ENABLE_PROCESSED_INPUT,
    ENABLE_PROCESSED_OUTPUT, ENABLE_VIRTUAL_TERMINAL_INPUT, ENABLE_VIRTUAL_TERMINAL_PROCESSING,
    ENABLE_WINDOW_INPUT, GetNumberOfConsoleInputEvents, INPUT_RECORD, KEY_EVENT, ReadConsoleInputW,
    WINDOW_BUFFER_SIZE_EVENT, WriteConsoleW,
};
use windows_sys::Win32::System::Pipes::PeekNamedPipe;

use super::console;
use super::handle::check;
use super::pipe::locked;
use super::poll::{self, PollFlags, Source, Wakers};
pub use super::pty::Pty;
use super::signals::{self, Signal};
use crate::model::Size;

/// With this a pseudo-console asks its terminal for keys in an encoding in which no detach key is seen.
const ASKS_FOR_KEY_RECORDS: &str = "\x1b[?9001h";

/// The number of that key.
const ALT: u16 = 0x12;

pub fn size(terminal: impl AsRawHandle) -> Option<Size> {
    console::window(&terminal).ok().map(|(_, size)| size)
}

/// Keeps the console in raw mode, speaking escape sequences, until it is dropped.
pub struct RawMode {
    input: u32,
    output: Option<u32>,
}

impl RawMode {
    pub fn enter() -> io::Result<Self> {
        let input = console::mode(&io::stdin()).ok_or_else(io::Error::last_os_error)?;
        let before = Self { input, output: console::mode(&io::stdout()) };
        let cooked = ENABLE_LINE_INPUT | ENABLE_ECHO_INPUT | ENABLE_PROCESSED_INPUT;
        console::set_mode(
            &io::stdin(),
            input & !cooked | ENABLE_VIRTUAL_TERMINAL_INPUT | ENABLE_WINDOW_INPUT,
        )?;
        if let Some(output) = before.output {
            let raw =
                ENABLE_PROCESSED_OUTPUT | ENABLE_VIRTUAL_TERMINAL_PROCESSING | DISABLE_NEWLINE_AUTO_RETURN;
            console::set_mode(&io::stdout(), output | raw)?;
        }
        Ok(before)
    }
}

impl Drop for RawMode {
    fn drop(&mut self) {
        let _ = console::set_mode(&io::stdin(), self.input);
        let _ = self.output.map(|output| console::set_mode(&io::stdout(), output));
    }
}

/// What has been taken from the console on stdin.
struct Keyboard {
    unread: VecDeque<u8>,
    /// The first half of a character that takes two.
    half: Option<u16>,
}

static KEYBOARD: Mutex<Keyboard> = Mutex::new(Keyboard { unread: VecDeque::new(), half: None });

impl Keyboard {
    /// Takes what is waiting. A change of size comes among the keys, and is raised as a signal.
    fn absorb(&mut self) -> io::Result<()> {
        let (console, mut records, mut count) =
            (io::stdin().as_raw_handle(), [INPUT_RECORD::default(); 512], 0);
        // SAFETY: the records are as many as they are said to be, and each says which of its forms it has.
        unsafe {
            check(GetNumberOfConsoleInputEvents(console, &mut count))?;
            if count > 0 {
                check(ReadConsoleInputW(console, records.as_mut_ptr(), records.len() as u32, &mut count))?;
            }
            for record in &records[..count as usize] {
                let key = record.Event.KeyEvent;
                match record.EventType.into() {
                    WINDOW_BUFFER_SIZE_EVENT => _ = signals::raise(Signal::WINCH),
                    // A character that is typed by its number comes when Alt is let go.
                    KEY_EVENT
                        if key.uChar.UnicodeChar != 0
                            && (key.bKeyDown != 0 || key.wVirtualKeyCode == ALT) =>
                    {
                        (0..key.wRepeatCount.max(1)).for_each(|_| self.push(key.uChar.UnicodeChar))
                    }
                    KEY_EVENT if key.bKeyDown != 0 => {
                        self.unread.extend(sequence_of(key.wVirtualKeyCode).bytes())
                    }
                    _ => {}
                }
            }
        }
        Ok(())
    }

    fn push(&mut self, unit: u16) {
        let first = self.half.take();
        match unit {
            0xd800..0xdc00 => self.half = Some(unit),
            _ => self
                .unread
                .extend(String::from_utf16_lossy(&Vec::from_iter(first.into_iter().chain([unit]))).bytes()),
        }
    }
}

/// What a terminal sends for a key, where the console gives only its number, as Wine's does.
fn sequence_of(key: u16) -> &'static str {
    match key {
        0x1b => "\x1b",
        0x25 => "\x1b[D",
        0x26 => "\x1b[A",
        0x27 => "\x1b[C",
        0x28 => "\x1b[B",
        _ => "",
    }
}

impl Source for io::Stdin {
    fn is_ready(&self, _: PollFlags, wakers: &mut Wakers) -> bool {
        let (handle, mut waiting) = (self.as_raw_handle(), 0);
        if console::mode(self).is_some() {
            let mut keyboard = locked(&KEYBOARD);
            wakers.add(handle);
            return !keyboard.unread.is_empty() || keyboard.absorb().is_err() || !keyboard.unread.is_empty();
        }
        // A pipe that another program made cannot be waited for. Anything else is always ready.
        wakers.look_again_soon();
        // SAFETY: only the count is asked for.
        unsafe {
            GetFileType(handle) != FILE_TYPE_PIPE
                || PeekNamedPipe(handle, null_mut(), 0, null_mut(), &mut waiting, null_mut()) == 0
                || waiting > 0
        }
    }
}

/// The stream without the standard library's buffer.
fn unbuffered(stream: &impl AsRawHandle) -> io::Result<ManuallyDrop<File>> {
    let handle =
        Some(stream.as_raw_handle()).filter(|handle| !handle.is_null()).ok_or(io::ErrorKind::BrokenPipe)?;
    // SAFETY: the handle is open, and is not closed through this.
    Ok(ManuallyDrop::new(unsafe { File::from_raw_handle(handle) }))
}

/// Reads from stdin without the standard library's buffer, which `poll` cannot see into.
pub fn read_stdin(buffer: &mut [u8]) -> io::Result<usize> {
    if console::mode(&io::stdin()).is_none() {
        return unbuffered(&io::stdin()).map_or(Ok(0), |mut stdin| stdin.read(buffer));
    }
    poll::wait_for(&io::stdin(), PollFlags::IN, None)?;
    locked(&KEYBOARD).unread.read(buffer)
}

/// Writes unbuffered. A console takes text, so a character that is cut short waits for the next call.
pub fn write_all(stream: impl AsRawHandle, bytes: &[u8]) -> io::Result<()> {
    static CUT_SHORT: Mutex<Vec<u8>> = Mutex::new(Vec::new());
    if console::mode(&stream).is_none() {
        return unbuffered(&stream)?.write_all(bytes);
    }
    let mut held = locked(&CUT_SHORT);
    held.extend(bytes);
    let last = held.utf8_chunks().last().map_or(&[][..], |chunk| chunk.invalid());
    let is_unfinished = str::from_utf8(last).is_err_and(|error| error.error_len().is_none());
    let whole = held.len() - if is_unfinished { last.len() } else { 0 };
    let text = String::from_utf8_lossy(held.drain(..whole).as_slice()).replace(ASKS_FOR_KEY_RECORDS, "");
    let units: Vec<u16> = text.encode_utf16().collect();
    // SAFETY: the units are as many as they are said to be.
    check(unsafe {
        WriteConsoleW(stream.as_raw_handle(), units.as_ptr(), units.len() as u32, &mut 0, null_mut())
    })
}

/// Writes `report`, which is sequences that draw nothing, and then makes `rows` the whole screen.
pub fn paint(report: &str, rows: &[String]) -> io::Result<()> {
    match console::takes_sequences() {
        true => {
            write_all(io::stdout(), format!("{report}\x1b[H{}\x1b[J", rows.join("\x1b[K\r\n")).as_bytes())
        }
        false => console::fill(&io::stdout(), rows),
    }
}

/// Whether keys such as Ctrl-C reach this process's children too. A console has no background.
pub fn is_foreground() -> bool {
    console::open(true).is_ok()
}
