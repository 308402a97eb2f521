//! Pipes that never wait. The system reads into and writes from buffers of ours in the background.

use std::cell::UnsafeCell;
use std::collections::VecDeque;
use std::fs::File;
use std::io::{self, PipeWriter, Read, Write};
use std::os::windows::io::OwnedHandle;
use std::ptr::null_mut;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use windows_sys::Win32::Foundation::{
    ERROR_BROKEN_PIPE, ERROR_IO_INCOMPLETE, ERROR_IO_PENDING, ERROR_NO_DATA, ERROR_OPERATION_ABORTED,
    ERROR_PIPE_NOT_CONNECTED,
};
use windows_sys::Win32::Storage::FileSystem::{
    FILE_FLAG_FIRST_PIPE_INSTANCE, FILE_FLAG_OVERLAPPED, PIPE_ACCESS_DUPLEX, ReadFile, WriteFile,
};
use windows_sys::Win32::System::IO::{CancelIoEx, GetOverlappedResult, OVERLAPPED};
use windows_sys::Win32::System::Pipes::{
    ConnectNamedPipe, CreateNamedPipeW, PIPE_REJECT_REMOTE_CLIENTS, PIPE_UNLIMITED_INSTANCES,
};

use super::handle::{Event, Handle, check, code, wide};
use super::poll::{PollFlags, Source, Wakers};
use super::security;

pub const PREFIX: &str = r"\\.\pipe\sheepdog-";

/// What a pipe holds, and the most that one read or write moves.
const PIPEFUL: usize = 64 * 1024;

/// A name that nobody can have taken first.
pub fn new_name() -> String {
    format!("{PREFIX}{:032x}", u128::from_ne_bytes(super::random()))
}

/// One more end for a client of this user's, on this machine, to connect to.
pub fn create(name: &str, is_first: bool) -> io::Result<Handle> {
    let (name, private, size) = (wide(name), security::private()?, PIPEFUL as u32);
    let mode =
        PIPE_ACCESS_DUPLEX | FILE_FLAG_OVERLAPPED | if is_first { FILE_FLAG_FIRST_PIPE_INSTANCE } else { 0 };
    let (local, many) = (PIPE_REJECT_REMOTE_CLIENTS, PIPE_UNLIMITED_INSTANCES);
    // SAFETY: both pointers are to what they should be.
    unsafe { Handle::new(CreateNamedPipeW(name.as_ptr(), mode, local, many, size, size, 0, &private)) }
}

/// Our end of a new pipe, and an ordinary one for another program.
pub fn pair() -> io::Result<(Arc<Handle>, OwnedHandle)> {
    let name = new_name();
    let ours = create(&name, true)?;
    Ok((ours.into(), File::options().read(true).write(true).open(name)?.into()))
}

/// A pipe to read from, with the end for whoever writes.
pub fn pipe() -> io::Result<(Pipe, PipeWriter)> {
    let (ours, theirs) = pair()?;
    Ok((Pipe::new(ours.clone(), ours)?, theirs.into()))
}

/// One call at a time that the system carries out in the background. Dropping it cancels that call.
pub struct Operation {
    pipe: Arc<Handle>,
    done: Arc<Event>,
    /// The system uses these two while the call is pending, so they stay where they are.
    state: Box<UnsafeCell<OVERLAPPED>>,
    buffer: Vec<u8>,
    is_pending: bool,
}

// SAFETY: the one pointer in it is the handle of `done`.
unsafe impl Send for Operation {}

impl Operation {
    pub fn new(pipe: Arc<Handle>, done: Arc<Event>) -> Self {
        Self { pipe, done, state: Box::default(), buffer: Vec::new(), is_pending: false }
    }

    fn begin(&mut self, call: impl FnOnce(&Handle, &mut [u8], *mut OVERLAPPED) -> i32) -> io::Result<()> {
        assert!(!self.is_pending);
        *self.state.get_mut() = OVERLAPPED { hEvent: self.done.0.raw(), ..OVERLAPPED::default() };
        match check(call(&self.pipe, &mut self.buffer, self.state.get())) {
            Err(error) if code(&error) != ERROR_IO_PENDING => return Err(error),
            _ => self.is_pending = true,
        }
        Ok(())
    }

    pub fn begin_accepting(&mut self) -> io::Result<()> {
        // SAFETY: `state` is left alone until the call is over.
        self.begin(|pipe, _, state| unsafe { ConnectNamedPipe(pipe.raw(), state) })
    }

    /// How many bytes the pending call moved, or nothing while it goes on.
    pub fn outcome(&mut self, wait: bool) -> Option<io::Result<usize>> {
        let mut count = 0;
        if !self.is_pending {
            return Some(Ok(0));
        }
        // SAFETY: `state` is that of a call on this pipe.
        match check(unsafe {
            GetOverlappedResult(self.pipe.raw(), self.state.get(), &mut count, wait.into())
        }) {
            Err(error) if code(&error) == ERROR_IO_INCOMPLETE => None,
            over => {
                self.is_pending = false;
                Some(over.map(|()| count as usize))
            }
        }
    }
}

impl Drop for Operation {
    fn drop(&mut self) {
        if self.is_pending {
            // SAFETY: `state` is that of a call on this pipe.
            unsafe { CancelIoEx(self.pipe.raw(), self.state.get()) };
        }
        // Its event may be shared, and then says nothing of this call.
        while self.outcome(false).is_none() {
            self.done.0.wait(1);
        }
    }
}

pub struct Reader {
    operation: Operation,
    unread: VecDeque<u8>,
    /// Why nothing more will come.
    end: Option<io::Result<()>>,
}

impl Reader {
    /// Takes in what has come, and asks for more. False if there was nothing.
    pub fn absorb(&mut self, wakers: &mut Wakers) -> bool {
        if self.end.is_some() {
            return false;
        }
        let operation = &mut self.operation;
        let begun = if operation.is_pending {
            Ok(())
        } else {
            operation.buffer.resize(PIPEFUL, 0);
            // SAFETY: `buffer` and `state` are left alone until the call is over.
            operation.begin(|pipe, buffer, state| unsafe {
                ReadFile(pipe.raw(), buffer.as_mut_ptr(), buffer.len() as u32, null_mut(), state)
            })
        };
        // Asking the event lets the system finish a read that is all but done.
        match begun.map(|()| operation.done.0.is_signalled()).and_then(|is| operation.outcome(is).transpose())
        {
            Ok(Some(count)) => self.unread.extend(&operation.buffer[..count]),
            Ok(None) => {
                wakers.add(operation.done.0.raw());
                return false;
            }
            // The thread that asked has ended, which cancels what it left pending.
            Err(error) if code(&error) == ERROR_OPERATION_ABORTED => {}
            Err(error) => self.end = Some(if is_hang_up(&error) { Ok(()) } else { Err(error) }),
        }
        true
    }

    fn is_ready(&mut self, wakers: &mut Wakers) -> bool {
        while self.unread.is_empty() && self.absorb(wakers) {}
        !self.unread.is_empty() || self.end.is_some()
    }
}

pub fn is_hang_up(error: &io::Error) -> bool {
    matches!(code(error), ERROR_BROKEN_PIPE | ERROR_NO_DATA | ERROR_PIPE_NOT_CONNECTED)
}

/// This process's end of a pipe or a terminal. It never waits.
pub struct Pipe {
    pub(super) reader: Arc<Mutex<Reader>>,
    /// Missing only while it is being dropped.
    writer: Mutex<Option<Operation>>,
}

pub fn locked<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

impl Pipe {
    pub(super) fn new(from: Arc<Handle>, to: Arc<Handle>) -> io::Result<Self> {
        let operation = Operation::new(from, Event::new()?.into());
        Ok(Self {
            reader: Arc::new(Mutex::new(Reader { operation, unread: VecDeque::new(), end: None })),
            writer: Mutex::new(Some(Operation::new(to, Event::new()?.into()))),
        })
    }

    /// How the last write ended, or `WouldBlock`.
    fn settle(writer: &mut Operation) -> io::Result<()> {
        match writer.outcome(false) {
            None => Err(io::ErrorKind::WouldBlock.into()),
            Some(outcome) => outcome.map(drop),
        }
    }
}

impl Source for Pipe {
    fn is_ready(&self, direction: PollFlags, wakers: &mut Wakers) -> bool {
        if direction == PollFlags::IN {
            return locked(&self.reader).is_ready(wakers);
        }
        locked(&self.writer)
            .as_ref()
            .is_none_or(|writer| !writer.is_pending || writer.done.0.is_ready(direction, wakers))
    }
}

impl Read for &Pipe {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let mut reader = locked(&self.reader);
        match (reader.is_ready(&mut Wakers::default()), &reader.end) {
            (false, _) => Err(io::ErrorKind::WouldBlock.into()),
            (true, Some(Err(error))) if reader.unread.is_empty() => Err(error.kind().into()),
            (true, _) => reader.unread.read(buffer),
        }
    }
}

impl Write for &Pipe {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let mut writer = locked(&self.writer);
        let writer = writer.as_mut().ok_or(io::ErrorKind::BrokenPipe)?;
        let written = Pipe::settle(writer).and_then(|()| {
            writer.buffer = bytes[..bytes.len().min(PIPEFUL)].to_vec();
            // SAFETY: `buffer` and `state` are left alone until the call is over.
            writer.begin(|pipe, buffer, state| unsafe {
                WriteFile(pipe.raw(), buffer.as_ptr(), buffer.len() as u32, null_mut(), state)
            })
        });
        let named = |error| if is_hang_up(&error) { io::ErrorKind::BrokenPipe.into() } else { error };
        written.map(|()| writer.buffer.len()).map_err(named)
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

impl Read for Pipe {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        (&*self).read(buffer)
    }
}

impl Drop for Pipe {
    /// What was taken for writing is still delivered, and the pipe closed after it.
    fn drop(&mut self) {
        if let Some(mut writer) = locked(&self.writer).take()
            && writer.outcome(false).is_none()
        {
            let _ = std::thread::Builder::new().spawn(move || drop(writer.outcome(true)));
        }
    }
}
