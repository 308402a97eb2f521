//! Handles, events, and the calling conventions of the Windows API.

use std::ffi::{OsStr, c_void};
use std::io;
use std::os::windows::ffi::OsStrExt;
use std::os::windows::io::{AsRawHandle, FromRawHandle, OwnedHandle};
use std::path::{Component, Path, Prefix};
use std::ptr::{null, null_mut};

use tokio::sync::Notify;
use windows_sys::Win32::Foundation::{HANDLE, INVALID_HANDLE_VALUE, LocalFree, WAIT_OBJECT_0};
use windows_sys::Win32::Storage::FileSystem::READ_CONTROL;
use windows_sys::Win32::System::Threading::{
    CreateEventW, EVENT_MODIFY_STATE, INFINITE, OpenEventW, RegisterWaitForSingleObject, ResetEvent,
    SetEvent, UnregisterWaitEx, WT_EXECUTEONLYONCE, WaitForSingleObject,
};

use super::security;

/// Turns the result of a call that returns 0 when it fails into an error.
pub fn check(succeeded: i32) -> io::Result<()> {
    if succeeded == 0 { Err(io::Error::last_os_error()) } else { Ok(()) }
}

pub fn code(error: &io::Error) -> u32 {
    error.raw_os_error().unwrap_or(0) as u32
}

/// Text as the system takes it.
pub fn wide(text: impl AsRef<OsStr>) -> Vec<u16> {
    text.as_ref().encode_wide().chain([0]).collect()
}

/// A path as the system takes it, in the form that lifts the limit on its length if it is near that.
pub fn wide_path(path: &Path) -> io::Result<Vec<u16>> {
    const LONGEST_PLAIN: usize = 247;
    let whole = std::path::absolute(path)?;
    let is_on_drive = matches!(whole.components().next(), Some(Component::Prefix(it)) if matches!(it.kind(), Prefix::Disk(_)));
    let prefix = if is_on_drive && whole.as_os_str().len() > LONGEST_PLAIN { r"\\?\" } else { "" };
    Ok(prefix.encode_utf16().chain(wide(whole)).collect())
}

/// The name of an object that every logon session can find: a person may come back over SSH.
pub fn object_name(name: &str) -> Vec<u16> {
    wide(format!(r"Global\sheepdog-{name}"))
}

/// Memory that the system has allocated for an answer.
pub struct Local(pub *mut c_void);

impl Local {
    /// # Safety
    /// It holds text that ends in a NUL.
    pub unsafe fn text(&self) -> String {
        let start = self.0.cast::<u16>();
        // SAFETY: nothing is read past that NUL.
        unsafe {
            let length = (0..).take_while(|index| *start.add(*index) != 0).count();
            String::from_utf16_lossy(std::slice::from_raw_parts(start, length))
        }
    }
}

impl Drop for Local {
    fn drop(&mut self) {
        // SAFETY: it is null, or from `LocalAlloc`.
        unsafe { LocalFree(self.0) };
    }
}

/// Any object of the kernel's. It is closed when it is dropped.
#[derive(Debug)]
pub struct Handle(pub(super) OwnedHandle);

impl Handle {
    /// # Safety
    /// `returned` is what a call that opens something has just returned.
    pub(super) unsafe fn new(returned: HANDLE) -> io::Result<Self> {
        if returned.is_null() || returned == INVALID_HANDLE_VALUE {
            return Err(io::Error::last_os_error());
        }
        // SAFETY: it is open, and nothing else owns it.
        Ok(Self(unsafe { OwnedHandle::from_raw_handle(returned) }))
    }

    pub(super) fn raw(&self) -> HANDLE {
        self.0.as_raw_handle()
    }

    /// Refuses a named object that another user made first.
    pub(super) fn if_own(self) -> io::Result<Self> {
        if security::is_own(self.raw()) { Ok(self) } else { Err(io::ErrorKind::PermissionDenied.into()) }
    }

    /// Whether an event is set, or a process has exited.
    pub(super) fn is_signalled(&self) -> bool {
        self.wait(0)
    }

    pub(super) fn wait(&self, milliseconds: u32) -> bool {
        // SAFETY: the handle is open.
        unsafe { WaitForSingleObject(self.raw(), milliseconds) == WAIT_OBJECT_0 }
    }

    /// Waits in the system's thread pool.
    pub(super) async fn signalled(&self) -> io::Result<()> {
        unsafe extern "system" fn wake(notify: *mut c_void, _timed_out: bool) {
            // SAFETY: the `Wait` that owns it does not let go of it before this call is over.
            unsafe { &*notify.cast::<Notify>() }.notify_one();
        }
        struct Wait(usize, Box<Notify>);
        impl Drop for Wait {
            fn drop(&mut self) {
                // SAFETY: it is registered. With this argument the call waits for a callback that is running.
                unsafe { UnregisterWaitEx(self.0 as HANDLE, INVALID_HANDLE_VALUE) };
            }
        }
        let wait = {
            let (mut registered, notify) = (null_mut(), Box::new(Notify::new()));
            let (context, once) = ((&raw const *notify).cast(), WT_EXECUTEONLYONCE);
            // SAFETY: the handle and `notify` both outlive the registration.
            check(unsafe {
                RegisterWaitForSingleObject(&mut registered, self.raw(), Some(wake), context, INFINITE, once)
            })?;
            Wait(registered as usize, notify)
        };
        wait.1.notified().await;
        Ok(())
    }
}

/// A flag that can be waited for. It stays set until it is reset.
pub struct Event(pub Handle);

impl Event {
    pub fn new() -> io::Result<Self> {
        // SAFETY: it takes null for no attributes and no name.
        unsafe { Handle::new(CreateEventW(null(), 1, 0, null())) }.map(Self)
    }

    /// One that this user's other processes can open, for as long as anybody holds it.
    pub fn named(name: &str) -> io::Result<Self> {
        let (private, name) = (security::private()?, object_name(name));
        // SAFETY: both pointers are to what they should be.
        unsafe { Handle::new(CreateEventW(&private, 1, 0, name.as_ptr())) }?.if_own().map(Self)
    }

    pub fn open(name: &str) -> io::Result<Self> {
        let name = object_name(name);
        // SAFETY: the name ends in a NUL.
        let event = unsafe { Handle::new(OpenEventW(EVENT_MODIFY_STATE | READ_CONTROL, 0, name.as_ptr())) };
        event?.if_own().map(Self)
    }

    pub fn set(&self) {
        // SAFETY: the handle is an event's.
        unsafe { SetEvent(self.0.raw()) };
    }

    pub fn reset(&self) {
        // SAFETY: the handle is an event's.
        unsafe { ResetEvent(self.0.raw()) };
    }
}
