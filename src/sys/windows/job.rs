//! Job objects: sets of processes that their members' children are born into, and cannot leave.

use std::collections::HashSet;
use std::io;
use std::ptr::{null, null_mut};

use windows_sys::Win32::Foundation::{ERROR_MORE_DATA, GENERIC_ALL, HANDLE};
use windows_sys::Win32::System::JobObjects::{
    AssignProcessToJobObject, CreateJobObjectW, JOB_OBJECT_LIMIT_BREAKAWAY_OK,
    JOB_OBJECT_LIMIT_KILL_ON_JOB_CLOSE, JOB_OBJECT_LIMIT_SILENT_BREAKAWAY_OK,
    JOBOBJECT_EXTENDED_LIMIT_INFORMATION, JobObjectBasicProcessIdList, JobObjectExtendedLimitInformation,
    OpenJobObjectW, QueryInformationJobObject, SetInformationJobObject, TerminateJobObject,
};

use super::handle::{Handle, check, code, object_name};
use super::process::{self, Process, Signal};
use super::{console, security};
use crate::model::Identity;

#[derive(Debug)]
pub struct Job(pub Handle);

impl Job {
    /// The name lasts for as long as anybody holds the job. No member may break away, since Git's `bash`
    /// has all of its children do so wherever they may.
    pub fn named(name: &str) -> io::Result<Self> {
        let (private, name) = (security::private()?, object_name(name));
        // SAFETY: both pointers are to what they should be.
        unsafe { Handle::new(CreateJobObjectW(&private, name.as_ptr())) }?.if_own().map(Self)
    }

    pub fn open(name: &str) -> io::Result<Self> {
        let name = object_name(name);
        // SAFETY: the name ends in a NUL.
        unsafe { Handle::new(OpenJobObjectW(GENERIC_ALL, 0, name.as_ptr())) }?.if_own().map(Self)
    }

    /// The name of the job that holds all that a keeper has started.
    pub fn name_below(keeper: &Identity) -> String {
        format!("{}-below", process::tag(keeper))
    }

    /// A job whose members are killed when it is dropped, or when this process dies. `flags` are further
    /// limits.
    pub fn kill_on_close(flags: u32) -> io::Result<Self> {
        let mut limits = JOBOBJECT_EXTENDED_LIMIT_INFORMATION::default();
        limits.BasicLimitInformation.LimitFlags = JOB_OBJECT_LIMIT_KILL_ON_JOB_CLOSE | flags;
        let (from, size) = ((&raw const limits).cast(), size_of_val(&limits) as u32);
        // SAFETY: it takes null for no attributes and no name, and `limits` is of the type that is named.
        unsafe {
            let job = Handle::new(CreateJobObjectW(null(), null()))?;
            check(SetInformationJobObject(job.raw(), JobObjectExtendedLimitInformation, from, size))?;
            Ok(Self(job))
        }
    }

    /// Whether this process is in a job that lets its children out if they ask.
    pub fn can_be_left() -> bool {
        Self::own_limits() & JOB_OBJECT_LIMIT_BREAKAWAY_OK != 0
    }

    /// Whether this process is in a job that holds on to its children, and kills them when its maker ends.
    pub fn kills_children_on_close() -> bool {
        let ways_out = JOB_OBJECT_LIMIT_BREAKAWAY_OK | JOB_OBJECT_LIMIT_SILENT_BREAKAWAY_OK;
        Self::own_limits() & (JOB_OBJECT_LIMIT_KILL_ON_JOB_CLOSE | ways_out)
            == JOB_OBJECT_LIMIT_KILL_ON_JOB_CLOSE
    }

    fn own_limits() -> u32 {
        let mut limits = JOBOBJECT_EXTENDED_LIMIT_INFORMATION::default();
        let (into, size) = ((&raw mut limits).cast(), size_of_val(&limits) as u32);
        // SAFETY: null means this process's own job, and `limits` is of the type that is named.
        unsafe {
            QueryInformationJobObject(null_mut(), JobObjectExtendedLimitInformation, into, size, null_mut())
        };
        limits.BasicLimitInformation.LimitFlags
    }

    pub fn add(&self, process: HANDLE) -> io::Result<()> {
        // SAFETY: it takes only handles, and refuses a wrong one.
        check(unsafe { AssignProcessToJobObject(self.0.raw(), process) })
    }

    pub fn kill(&self) -> io::Result<()> {
        // SAFETY: the handle is a job's.
        check(unsafe { TerminateJobObject(self.0.raw(), Signal::KILL.exit_code()) })
    }

    fn pids(&self) -> HashSet<u32> {
        // Two counts, of the members and of those listed, and then the list.
        let mut list = vec![0u64; 256];
        loop {
            let (into, size) = (list.as_mut_ptr().cast(), size_of_val(&list[..]) as u32);
            // SAFETY: the buffer is as large as it is said to be.
            match check(unsafe {
                QueryInformationJobObject(self.0.raw(), JobObjectBasicProcessIdList, into, size, null_mut())
            }) {
                Err(error) if code(&error) == ERROR_MORE_DATA => list.resize(list.len() * 4, 0),
                Err(_) => return HashSet::new(),
                Ok(()) => {
                    return list[1..].iter().take((list[0] >> 32) as usize).map(|pid| *pid as u32).collect();
                }
            }
        }
    }

    /// The live members, less `keeper` and the hosts of consoles, which go when their programs do.
    ///
    /// A daemon that a hook starts cannot leave its run's job, so other keepers and their runs may be
    /// inside. Those keepers are listed, and what they have started is not.
    pub fn members(&self, keeper: u32) -> Vec<Process> {
        let mut found: Vec<_> =
            self.pids().into_iter().filter(|pid| *pid != keeper).filter_map(Process::of).collect();
        // A pid may have been reused by another process since the list was read.
        let mut still = self.pids();
        for (other, job) in found.iter().filter_map(|member| Some((member.pid(), Self::below(member)?))) {
            job.pids().iter().filter(|pid| **pid != other).for_each(|pid| _ = still.remove(pid));
        }
        found.retain(|member| still.contains(&member.pid()) && !console::is_host(member));
        found
    }

    /// The job that holds all that a keeper has started. `None` if the process is not a keeper.
    pub fn below(process: &Process) -> Option<Self> {
        Self::open(&Self::name_below(&process.identity)).ok()
    }
}
