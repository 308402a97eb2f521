//! What the processes of this pid namespace have cost, from `/proc`.

use std::fs;

/// The unit of the times in `/proc/PID/stat`, in seconds.
const TICK: f64 = 0.01;

/// What the supervised children are called, as scripts and as what those run.
const CHILDREN: [&str; 3] = ["child", "sleep", "cat"];

pub struct Process {
    pid: u32,
    pub name: String,
    own_ticks: f64,
    reaped_ticks: f64,
}

/// Every process but this one.
pub fn everything() -> Vec<Process> {
    let entries = fs::read_dir("/proc").into_iter().flatten().flatten();
    let pids = entries.filter_map(|entry| entry.file_name().to_str()?.parse().ok());
    pids.filter(|pid| *pid != 1).filter_map(Process::read).collect()
}

/// The supervisor's own processes.
pub fn supervisor() -> Vec<Process> {
    everything().into_iter().filter(|process| !CHILDREN.contains(&process.name.as_str())).collect()
}

/// sheepdog's processes of one kind, such as `keeper`.
pub fn in_role(role: &str) -> Vec<Process> {
    supervisor()
        .into_iter()
        .filter(|process| process.file("cmdline").split('\0').nth(1) == Some(role))
        .collect()
}

pub fn total(processes: Vec<Process>, gauge: fn(&Process) -> f64) -> f64 {
    processes.iter().map(gauge).sum()
}

/// The CPU of all that this process has started, ended or not.
pub fn all_cpu() -> f64 {
    total(everything(), Process::cpu) + Process::read(1).map_or(0.0, |own| own.reaped_ticks * TICK)
}

impl Process {
    fn read(pid: u32) -> Option<Self> {
        let stat = fs::read_to_string(format!("/proc/{pid}/stat")).ok()?;
        let (name, fields) = stat.split_once('(')?.1.rsplit_once(')')?;
        let ticks = |first| fields.split_whitespace().skip(first).take(2).map(number).sum();
        Some(Self { pid, name: name.into(), own_ticks: ticks(11), reaped_ticks: ticks(13) })
    }

    /// Seconds, in the kernel and outside it, with those of the children that it has waited for.
    pub fn cpu(&self) -> f64 {
        // The scheduler counts nanoseconds, but forgets a thread that has ended.
        (self.scheduled(0) / 1e9).max(self.own_ticks * TICK) + self.reaped_ticks * TICK
    }

    /// How many times it has been given a core.
    pub fn wake_ups(&self) -> f64 {
        self.scheduled(2)
    }

    /// Resident bytes, with each shared page split among its users.
    pub fn pss(&self) -> f64 {
        self.memory("Pss:")
    }

    pub fn rss(&self) -> f64 {
        self.memory("Rss:")
    }

    fn memory(&self, label: &str) -> f64 {
        let totals = self.file("smaps_rollup");
        totals.split_whitespace().skip_while(|word| *word != label).nth(1).map_or(0.0, number) * 1024.0
    }

    fn scheduled(&self, field: usize) -> f64 {
        let threads = fs::read_dir(format!("/proc/{}/task", self.pid)).into_iter().flatten().flatten();
        let lines = threads.filter_map(|thread| fs::read_to_string(thread.path().join("schedstat")).ok());
        lines.filter_map(|line| line.split_whitespace().nth(field).map(number)).sum()
    }

    fn file(&self, name: &str) -> String {
        fs::read_to_string(format!("/proc/{}/{name}", self.pid)).unwrap_or_default()
    }
}

fn number(word: &str) -> f64 {
    word.parse().unwrap_or(0.0)
}
