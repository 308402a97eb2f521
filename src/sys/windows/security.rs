//! Who this user is, and objects that nobody else can use.

use std::ffi::c_void;
use std::io;
use std::path::Path;
use std::ptr::{null, null_mut};
use std::sync::LazyLock;

use windows_sys::Win32::Foundation::HANDLE;
use windows_sys::Win32::Security::Authorization::{
    ConvertSidToStringSidW, ConvertStringSecurityDescriptorToSecurityDescriptorW, GetNamedSecurityInfoW,
    SDDL_REVISION_1, SE_FILE_OBJECT, SetNamedSecurityInfoW,
};
use windows_sys::Win32::Security::{
    ACCESS_ALLOWED_ACE, ACL, DACL_SECURITY_INFORMATION, GetAce, GetKernelObjectSecurity,
    GetSecurityDescriptorDacl, GetSecurityDescriptorOwner, GetTokenInformation, OWNER_SECURITY_INFORMATION,
    PROTECTED_DACL_SECURITY_INFORMATION, PSID, SECURITY_ATTRIBUTES, TOKEN_QUERY, TOKEN_USER, TokenUser,
};
use windows_sys::Win32::Storage::FileSystem::CreateDirectoryW;
use windows_sys::Win32::System::Threading::{GetCurrentProcess, OpenProcessToken};

use super::handle::{Handle, Local, check, wide, wide_path};
use crate::sys::Privacy;

/// The system and the administrators, from whom nothing can be kept, and the names for a file's owner.
const TRUSTED: [&str; 4] = ["S-1-5-18", ADMINISTRATORS, "S-1-3-0", "S-1-3-4"];
const ADMINISTRATORS: &str = "S-1-5-32-544";

/// Inherits nothing, admits only this user and the system, and hands that down to whatever is inside.
const RESERVED: &str = "D:P(A;OICI;FA;;;{})(A;OICI;FA;;;SY)";

/// The type of an entry that refuses access. Any other is taken to give some.
const DENYING: u8 = 1;

/// This user's id, as text.
static USER: LazyLock<Option<String>> = LazyLock::new(|| {
    // SAFETY: it takes nothing, and its handle needs no closing.
    user_of(unsafe { GetCurrentProcess() })
});

pub(super) fn runs_as_user(process: HANDLE) -> bool {
    user_of(process).is_some_and(|user| Some(user) == *USER)
}

fn user_of(process: HANDLE) -> Option<String> {
    let (mut token, mut buffer, mut length) = (null_mut(), [0u64; 32], 0);
    // SAFETY: the buffer is as large as it is said to be, and holds a `TOKEN_USER` once the call succeeds.
    unsafe {
        check(OpenProcessToken(process, TOKEN_QUERY, &mut token)).ok()?;
        let (token, size) = (Handle::new(token).ok()?, size_of_val(&buffer) as u32);
        check(GetTokenInformation(token.raw(), TokenUser, buffer.as_mut_ptr().cast(), size, &mut length))
            .ok()?;
        text_of((*buffer.as_ptr().cast::<TOKEN_USER>()).User.Sid)
    }
}

/// # Safety
/// `id` is null, or points to a SID.
unsafe fn text_of(id: PSID) -> Option<String> {
    let mut text = Local(null_mut());
    // SAFETY: on success `text` is a string that ends in a NUL.
    unsafe {
        (!id.is_null() && ConvertSidToStringSidW(id, (&raw mut text.0).cast()) != 0).then(|| text.text())
    }
}

/// The part of this user's id that tells it from the machine's or the domain's other users.
pub fn user_id() -> u32 {
    USER.as_ref().and_then(|user| user.rsplit('-').next()?.parse().ok()).unwrap_or(0)
}

/// A descriptor that gives everything to this user, with `{}` for that user in `form`.
fn describe(form: &str) -> io::Result<Local> {
    let user = USER.as_ref().ok_or_else(|| io::Error::other("cannot tell which user this is"))?;
    let (text, mut descriptor) = (wide(form.replace("{}", user)), null_mut());
    // SAFETY: the text ends in a NUL, and the size is optional.
    check(unsafe {
        ConvertStringSecurityDescriptorToSecurityDescriptorW(
            text.as_ptr(),
            SDDL_REVISION_1,
            &mut descriptor,
            null_mut(),
        )
    })?;
    Ok(Local(descriptor))
}

/// For a pipe, an event or a job. The owner is named because it would be the administrators in an
/// elevated process.
pub fn private() -> io::Result<SECURITY_ATTRIBUTES> {
    static DESCRIPTOR: LazyLock<Option<usize>> = LazyLock::new(|| {
        let descriptor = std::mem::ManuallyDrop::new(describe("O:{}D:P(A;;GA;;;{})").ok()?);
        Some(descriptor.0.expose_provenance())
    });
    let address = DESCRIPTOR.ok_or_else(|| io::Error::other("cannot restrict access to this user"))?;
    Ok(attributes(std::ptr::with_exposed_provenance_mut(address)))
}

fn attributes(descriptor: *mut c_void) -> SECURITY_ATTRIBUTES {
    SECURITY_ATTRIBUTES {
        nLength: size_of::<SECURITY_ATTRIBUTES>() as u32,
        lpSecurityDescriptor: descriptor,
        bInheritHandle: 0,
    }
}

/// Whether this user owns the object. Only an administrator can give one to another user.
pub fn is_own(object: HANDLE) -> bool {
    owns(object).unwrap_or(false)
}

/// The same, or why that cannot be told.
pub fn owns(object: HANDLE) -> io::Result<bool> {
    let (mut buffer, mut length, mut owner, mut defaulted) = ([0u64; 32], 0, null_mut(), 0);
    let (descriptor, size) = (buffer.as_mut_ptr().cast(), size_of_val(&buffer) as u32);
    // SAFETY: the buffer is as large as it is said to be, and `owner` points into it.
    unsafe {
        check(GetKernelObjectSecurity(object, OWNER_SECURITY_INFORMATION, descriptor, size, &mut length))?;
        check(GetSecurityDescriptorOwner(descriptor, &mut owner, &mut defaulted))?;
        Ok(text_of(owner).is_some_and(|owner| Some(owner) == *USER))
    }
}

fn check_status(status: u32) -> io::Result<()> {
    if status == 0 { Ok(()) } else { Err(io::Error::from_raw_os_error(status as i32)) }
}

pub fn privacy(path: &Path) -> io::Result<Privacy> {
    let (path, wanted) = (wide_path(path)?, OWNER_SECURITY_INFORMATION | DACL_SECURITY_INFORMATION);
    let (mut owner, mut list, mut all) = (null_mut(), null_mut::<ACL>(), Local(null_mut()));
    let is_user = |id: &str| Some(id) == USER.as_deref();
    // SAFETY: `owner`, `list` and each entry point into `all`, which lives to the end.
    unsafe {
        let (no_group, no_audit) = (null_mut(), null_mut());
        let (path, file) = (path.as_ptr(), SE_FILE_OBJECT);
        check_status(GetNamedSecurityInfoW(
            path, file, wanted, &mut owner, no_group, &mut list, no_audit, &mut all.0,
        ))?;
        let admits_another = |index| {
            let mut entry = null_mut();
            if GetAce(list, index, &mut entry) == 0 {
                return true;
            }
            let entry = entry.cast::<ACCESS_ALLOWED_ACE>();
            (*entry).Header.AceType != DENYING
                && text_of((&raw mut (*entry).SidStart).cast())
                    .is_none_or(|id| !is_user(&id) && !TRUSTED.contains(&&*id))
        };
        Ok(match text_of(owner) {
            Some(owner) if !is_user(&owner) && owner != ADMINISTRATORS => Privacy::AnotherUsers,
            _ if list.is_null() || (0..(*list).AceCount.into()).any(admits_another) => Privacy::OpenToOthers,
            _ => Privacy::Private,
        })
    }
}

/// Makes a directory that is never open to others, not even for a moment.
pub fn create_dir(path: &Path) -> io::Result<()> {
    let (descriptor, path) = (describe(RESERVED)?, wide_path(path)?);
    // SAFETY: the path ends in a NUL, and the descriptor outlives the call.
    check(unsafe { CreateDirectoryW(path.as_ptr(), &attributes(descriptor.0)) })
}

/// Leaves a file, or a directory and all that is in it, to this user and the system.
pub fn restrict_to_owner(path: &Path) -> io::Result<()> {
    let (descriptor, path) = (describe(RESERVED)?, wide_path(path)?);
    let (mut is_there, mut list, mut defaulted) = (0, null_mut(), 0);
    let what = DACL_SECURITY_INFORMATION | PROTECTED_DACL_SECURITY_INFORMATION;
    // SAFETY: `list` points into `descriptor`, and what is null is not being set.
    unsafe {
        check(GetSecurityDescriptorDacl(descriptor.0, &mut is_there, &mut list, &mut defaulted))?;
        let path = path.as_ptr();
        check_status(SetNamedSecurityInfoW(path, SE_FILE_OBJECT, what, null_mut(), null_mut(), list, null()))
    }
}
