//! What only Windows has.
#![allow(unsafe_code, reason = "sheepdog itself never shuts a process to its own user")]

use std::ffi::c_void;
use std::os::windows::ffi::OsStrExt;
use std::os::windows::io::AsRawHandle;
use std::ptr::{null, null_mut};

use sheepdog::model::State;
use sheepdog::state::lock;
use sheepdog::sys::process::{self, Lookup, Signal};
use sheepdog::sys::{self, socket};
use windows_sys::Win32::Security::{
    ACCESS_ALLOWED_ACE, ACL, ACL_REVISION, DACL_SECURITY_INFORMATION, EqualSid, GetAce,
    GetKernelObjectSecurity, GetSecurityDescriptorDacl, GetSecurityDescriptorOwner, InitializeAcl,
    InitializeSecurityDescriptor, OWNER_SECURITY_INFORMATION, SECURITY_DESCRIPTOR, SetFileSecurityW,
    SetKernelObjectSecurity, SetSecurityDescriptorDacl,
};

use crate::puppet::{self, Puppet};
use crate::support::Sandbox;

/// Has `set` apply a descriptor. With no list it admits everybody.
fn with_list(list: Option<&ACL>, set: impl FnOnce(*mut c_void) -> i32) {
    let mut descriptor = SECURITY_DESCRIPTOR::default();
    let descriptor = (&raw mut descriptor).cast();
    // SAFETY: both structures outlive the calls.
    unsafe {
        InitializeSecurityDescriptor(descriptor, 1);
        SetSecurityDescriptorDacl(descriptor, 1, list.map_or(null(), std::ptr::from_ref), 0);
    }
    assert_ne!(set(descriptor), 0);
}

/// Leaves nobody the right to open it.
fn shut(puppet: &Puppet) {
    let (mut empty, process) = (ACL::default(), puppet.child.as_raw_handle());
    // SAFETY: the list is as large as it is said to be, and the handle is open.
    unsafe {
        InitializeAcl(&mut empty, size_of::<ACL>() as u32, ACL_REVISION);
        with_list(Some(&empty), |shut| SetKernelObjectSecurity(process, DACL_SECURITY_INFORMATION, shut));
    }
}

#[test]
fn a_process_that_cannot_be_opened_is_running_until_it_exits_and_then_stale() {
    let (sandbox, mut child) = (Sandbox::new(), Puppet::start(&mut puppet::command("wait")));
    let path = sandbox.write("lock", serde_json::to_vec(&child.identity).unwrap());
    shut(&child);
    // Whoever has switched on the privilege to debug can open it all the same.
    if matches!(process::lookup(child.pid()), Lookup::Hidden) {
        assert!(process::signal(&child.identity, Signal::KILL).is_err());
    } else {
        assert!(std::env::var_os("WINEPREFIX").is_none(), "Wine has let it be opened");
    }
    assert_eq!(lock::classify(&path).state, State::Running);
    child.child.kill().unwrap();
    child.exit();
    assert_eq!(lock::classify(&path).state, State::Stale);
}

#[test]
fn a_number_next_to_a_pid_is_not_that_process() {
    assert!(matches!(process::lookup(std::process::id() + 1), Lookup::Gone));
}

#[test]
fn an_exception_s_code_reads_as_a_fault_and_ctrl_c_s_does_not() {
    let exit_with = |code: u32| Puppet::start(&mut puppet::command(&format!("exit {}", code as i32))).exit();
    let [fault, interrupt] = [0xC000_0005, 0xC000_013A].map(exit_with);
    assert_eq!((fault.is_violent(), fault.to_string()), (true, "was killed by SIGSEGV".into()));
    assert_eq!((interrupt.is_violent(), interrupt.shell_code()), (false, Some(130)));
}

#[test]
fn a_directory_that_admits_everybody_is_noticed_and_shut() {
    let sandbox = Sandbox::new();
    let path: Vec<u16> = sandbox.work.as_os_str().encode_wide().chain([0]).collect();
    // SAFETY: the path ends in a NUL, and the descriptor is one.
    with_list(None, |open| unsafe { SetFileSecurityW(path.as_ptr(), DACL_SECURITY_INFORMATION, open) });
    assert_eq!(sys::privacy(&sandbox.work).unwrap(), sys::Privacy::OpenToOthers);
    sys::make_private(&sandbox.work).unwrap();
    assert_eq!(sys::privacy(&sandbox.work).unwrap(), sys::Privacy::Private);
}

#[test]
fn a_socket_s_pipe_belongs_to_this_user_and_admits_nobody_else() {
    let sandbox = Sandbox::new();
    let path = sandbox.work.join("test.sock");
    let _listener = socket::listen(&path).unwrap();
    let (stream, mut buffer) = (socket::connect(&path).unwrap(), [0u64; 128]);
    let (descriptor, wanted) =
        (buffer.as_mut_ptr().cast(), OWNER_SECURITY_INFORMATION | DACL_SECURITY_INFORMATION);
    let (mut owner, mut list, mut entry) = (null_mut(), null_mut(), null_mut());
    // SAFETY: the buffer is as large as it is said to be, and the three pointers lead into it.
    unsafe {
        assert_ne!(GetKernelObjectSecurity(stream.as_raw_handle(), wanted, descriptor, 1024, &mut 0), 0);
        GetSecurityDescriptorOwner(descriptor, &mut owner, &mut 0);
        GetSecurityDescriptorDacl(descriptor, &mut 0, &mut list, &mut 0);
        assert!(!list.is_null() && (*list).AceCount == 1 && GetAce(list, 0, &mut entry) != 0);
        assert_ne!(EqualSid(owner, (&raw mut (*entry.cast::<ACCESS_ALLOWED_ACE>()).SidStart).cast()), 0);
    }
    assert!(socket::is_own_user(&stream));
}
