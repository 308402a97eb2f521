//! What a process passes on to its children, apart from its environment variables.

use serde::{Deserialize, Serialize};

#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Attributes {
    pub umask: u32,
    pub niceness: i32,
    /// Each soft resource limit, in the system's own order.
    pub limits: Vec<u64>,
    /// Each hard resource limit, in the same order.
    pub hard_limits: Vec<u64>,
    /// The process's stdout and stderr are one file, so the order between them matters.
    pub has_one_output: bool,
    pub linux: Option<LinuxAttributes>,
}

#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct LinuxAttributes {
    pub no_new_privileges: bool,
    pub oom_score_adj: i32,
    /// The CPUs that the process may run on. `None` means all of them, however many there are after a reboot.
    pub cpus: Option<Vec<usize>>,
    /// The class and level, as `ioprio_get` returns them.
    pub io_priority: i32,
    pub scheduling_policy: i32,
    /// `groups` and `seccomp_filters` cannot be passed on. They are kept to compare the daemon with a
    /// command.
    pub groups: Vec<u32>,
    pub seccomp_filters: u32,
}

impl LinuxAttributes {
    /// `SCHED_IDLE`, which takes a privilege to leave.
    pub const IDLE_POLICY: i32 = 5;
}

impl Attributes {
    /// The ways in which a process with these attributes is more confined than `wanted`, and which neither it
    /// nor a child can undo. Each phrase completes "it has ...".
    pub fn confinements_beyond(&self, wanted: &Self) -> Vec<&'static str> {
        let has_lower_limit = self.hard_limits.iter().zip(&wanted.hard_limits).any(|(own, it)| own < it);
        let mut checks = vec![
            (self.niceness > wanted.niceness, "a higher niceness"),
            (has_lower_limit, "lower hard limits"),
        ];
        if let (Some(own), Some(wanted)) = (&self.linux, &wanted.linux) {
            let is_idle = |it: &LinuxAttributes| it.scheduling_policy == LinuxAttributes::IDLE_POLICY;
            checks.extend([
                (own.no_new_privileges && !wanted.no_new_privileges, "no-new-privileges set"),
                (own.oom_score_adj > wanted.oom_score_adj, "a higher oom_score_adj"),
                (is_idle(own) && !is_idle(wanted), "idle scheduling"),
                (wanted.groups.iter().any(|group| !own.groups.contains(group)), "fewer groups"),
                (own.seccomp_filters > wanted.seccomp_filters, "a seccomp filter"),
            ]);
        }
        checks.into_iter().filter_map(|(holds, what)| holds.then_some(what)).collect()
    }

    pub fn seccomp_filters(&self) -> u32 {
        self.linux.as_ref().map_or(0, |linux| linux.seccomp_filters)
    }
}
