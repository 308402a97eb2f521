//! Libraries that are loaded only when they are needed, because every hook would otherwise wait for them.

use std::ffi::CStr;
use std::io;
use std::ptr::null_mut;

use windows_sys::Win32::System::LibraryLoader::{
    GetProcAddress, LOAD_LIBRARY_SEARCH_SYSTEM32, LoadLibraryExW,
};

use super::handle::{check, wide};

/// A function from one of the system's own libraries, which stays loaded.
///
/// # Safety
/// `F` is a pointer to a function of the type that the system's headers declare.
pub unsafe fn function<F: Copy>(library: &str, name: &CStr) -> io::Result<F> {
    // SAFETY: both names end in a NUL, and the caller vouches for the type.
    unsafe {
        let library = LoadLibraryExW(wide(library).as_ptr(), null_mut(), LOAD_LIBRARY_SEARCH_SYSTEM32);
        check((!library.is_null()).into())?;
        let found = GetProcAddress(library, name.as_ptr().cast()).ok_or_else(io::Error::last_os_error)?;
        Ok(std::mem::transmute_copy(&found))
    }
}
