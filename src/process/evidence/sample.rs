//! Looks at a tree of processes twice, to tell a spin from a wait.

use std::collections::{HashMap, HashSet};
use std::sync::mpsc;
use std::time::{Duration, Instant};
use std::{mem, thread};

use serde::Serialize;

use crate::model::Identity;
use crate::model::text::cut;
use crate::process::secrets::Secrets;
use crate::sys::inspect::{self, Descriptor, Object, Refusal, Sockets, State, Thread, Usage, Wait};
use crate::sys::process::{self, Process};

pub const INTERVAL: Duration = Duration::from_millis(250);
/// Beyond this many, the processes furthest from the main one are only counted.
const MOST_PROCESSES: usize = 200;
const LONGEST_COMMAND: usize = 2000;

#[derive(Default)]
pub struct Tree {
    /// Each process is followed by its descendants.
    pub processes: Vec<SampledProcess>,
    pub identities: HashMap<u32, Identity>,
    pub left_out: usize,
    pub secrets: Secrets,
}

/// A process at the second sample, and what it did since the first.
#[derive(Clone, Debug, Default, Serialize)]
pub struct SampledProcess {
    pub pid: u32,
    pub parent: u32,
    pub command: String,
    #[serde(flatten)]
    pub usage: Usage,
    /// CPU use between the samples, as a share of one core.
    pub cpu_share: f64,
    pub threads: Vec<SampledThread>,
    pub descriptors: Vec<Descriptor>,
    /// Why its waits are known only in outline.
    #[serde(skip)]
    pub refusal: Option<Refusal>,
}

#[derive(Clone, Debug, Default, Serialize)]
pub struct SampledThread {
    #[serde(flatten)]
    pub now: Thread,
    /// The thread's state at the first sample, if the thread existed then.
    pub earlier_state: Option<State>,
    pub cpu_share: f64,
    /// How many times it went to sleep between the samples.
    pub new_sleeps: u64,
    /// Whether the stack shows the thread taking a lock.
    #[serde(skip)]
    pub taking_lock: bool,
}

impl SampledProcess {
    pub fn descriptor(&self, number: i32) -> Option<&Descriptor> {
        self.descriptors.iter().find(|descriptor| descriptor.number == number)
    }
}

/// Gives up on `work` after a second or at `deadline`. Even reading about a process can block, when it is
/// stuck in the kernel with a lock held; the thread left behind ends with this process.
fn with_deadline<T: Send + 'static>(
    deadline: Instant,
    work: impl FnOnce() -> T + Send + 'static,
) -> Option<T> {
    let limit = deadline.checked_duration_since(Instant::now())?.min(Duration::from_secs(1));
    let (sender, receiver) = mpsc::channel();
    thread::Builder::new().spawn(move || sender.send(work()).is_ok()).ok()?;
    receiver.recv_timeout(limit).ok()
}

struct Sample {
    at: Instant,
    usage: Usage,
    threads: Vec<Thread>,
}

fn take_sample(pid: u32, waits: bool) -> Sample {
    let threads = inspect::threads(pid, waits);
    Sample { usage: inspect::usage(pid), at: Instant::now(), threads }
}

pub fn take(main: Option<&Identity>, keeper: Option<u32>) -> Tree {
    let after = |seconds| Instant::now() + Duration::from_secs(seconds);
    let (members, total) = members(main.and_then(Process::find), keeper, after(2));
    let deadline = after(2);
    let first = |pid| with_deadline(deadline, move || take_sample(pid, false));
    let firsts: Vec<Option<Sample>> = members.iter().map(Process::pid).map(first).collect();
    if !members.is_empty() {
        thread::sleep(INTERVAL);
    }
    let mut tree = Tree { left_out: total - members.len(), ..Tree::default() };
    let deadline = after(4);
    let mut sockets = Sockets::default();
    for (member, first) in members.into_iter().zip(firsts) {
        if let Some(sampled) = second_sample(&member, first, &mut sockets, &mut tree.secrets, deadline) {
            tree.processes.push(sampled);
            tree.identities.insert(member.pid(), member.identity);
        }
    }
    tree.processes.iter_mut().for_each(|process| clean(process, &tree.secrets));
    tree
}

/// The processes to look at, and how many there are in all.
fn members(main: Option<Process>, keeper: Option<u32>, deadline: Instant) -> (Vec<Process>, usize) {
    let main_pid = main.as_ref().map(Process::pid);
    let own = std::process::id();
    let below_main =
        main_pid.and_then(|pid| with_deadline(deadline, move || process::descendants(pid, |_| true)));
    let adopted = keeper.and_then(|keeper| {
        with_deadline(deadline, move || {
            let is_ours = |found: &Process| found.arguments().first().is_some_and(|name| name == "sheepdog");
            let mut skipped = HashSet::new();
            let mut found = process::descendants(keeper, |found| {
                let skip = Some(found.pid()) == main_pid || is_ours(found);
                skipped.extend(skip.then_some(found.pid()));
                !skip
            });
            found.retain(|found| !skipped.contains(&found.pid()));
            found
        })
    });
    let below_main = below_main.into_iter().flatten().filter(|found| found.pid() != own);
    let all: Vec<Process> = main.into_iter().chain(below_main).chain(adopted.into_iter().flatten()).collect();
    let total = all.len();
    (arrange(all), total)
}

/// Keeps the processes nearest the top, each followed by its children. Parents must come first in `all`.
fn arrange(mut all: Vec<Process>) -> Vec<Process> {
    let mut paths = HashMap::<u32, Vec<usize>>::new();
    for (index, process) in all.iter().enumerate() {
        let above =
            paths.get(&process.parent).map_or(&[][..], |path| &path[..path.len().min(MOST_PROCESSES)]);
        paths.insert(process.pid(), [above, &[index]].concat());
    }
    all.sort_by_key(|process| paths[&process.pid()].len());
    all.truncate(MOST_PROCESSES);
    all.sort_by_key(|process| &paths[&process.pid()]);
    all
}

/// Takes the second sample of a process. `None` if the process has ended meanwhile.
fn second_sample(
    member: &Process,
    first: Option<Sample>,
    sockets: &mut Sockets,
    secrets: &mut Secrets,
    deadline: Instant,
) -> Option<SampledProcess> {
    let pid = member.pid();
    let process = member.clone();
    let mut tables = mem::take(sockets);
    let detailed = with_deadline(deadline, move || {
        let sample = take_sample(pid, true);
        let holders = sample.threads.iter().filter_map(|thread| match &thread.wait {
            Wait::FileLock { holder, .. } => Some(holder.as_ref()?.pid),
            _ => None,
        });
        let environment: Vec<_> = holders.chain([pid]).flat_map(inspect::environment).collect();
        let sampled = SampledProcess {
            command: process.arguments().join(" "),
            descriptors: inspect::descriptors(pid, &mut tables),
            refusal: inspect::refusal(pid),
            ..SampledProcess::default()
        };
        Process::find(&process.identity).map(|_| (sample, sampled, environment, tables))
    });
    let (now, mut sampled) = match detailed {
        Some(found) => {
            let (sample, sampled, environment, tables) = found?;
            secrets.add(environment);
            *sockets = tables;
            (Some(sample), sampled)
        }
        None => {
            let refusal = Some(Refusal::because("the kernel did not answer in time"));
            let sampled =
                SampledProcess { command: member.name.clone(), refusal, ..SampledProcess::default() };
            (with_deadline(deadline, move || take_sample(pid, false)), sampled)
        }
    };
    sampled.pid = pid;
    sampled.parent = member.parent;
    if let Some(now) = now {
        compare(first.as_ref(), now, &mut sampled);
    }
    Some(sampled)
}

fn compare(first: Option<&Sample>, now: Sample, sampled: &mut SampledProcess) {
    let elapsed = first.map_or(INTERVAL, |first| now.at - first.at).as_secs_f64();
    let share = |cpu: f64, earlier: Option<f64>| {
        earlier.map_or(0.0, |earlier| ((cpu - earlier).max(0.0) / elapsed * 1e3).round() / 1e3)
    };
    let watch = |thread: Thread| {
        let earlier = first.and_then(|first| first.threads.iter().find(|earlier| earlier.id == thread.id));
        SampledThread {
            earlier_state: earlier.map(|earlier| earlier.state),
            cpu_share: share(thread.cpu, earlier.map(|earlier| earlier.cpu)),
            new_sleeps: thread.sleeps.saturating_sub(earlier.map_or(0, |earlier| earlier.sleeps)),
            taking_lock: false,
            now: thread,
        }
    };
    sampled.threads = now.threads.into_iter().map(watch).collect();
    sampled.cpu_share = share(now.usage.cpu, first.map(|first| first.usage.cpu));
    sampled.usage = now.usage;
}

/// Masks secrets in every string that the program chose, and cuts each to a limit.
fn clean(process: &mut SampledProcess, secrets: &Secrets) {
    let clean = |text: &mut String| *text = cut(&secrets.clean(text), LONGEST_COMMAND);
    clean(&mut process.command);
    for SampledThread { now, .. } in &mut process.threads {
        clean(&mut now.name);
        if let Wait::FileLock { holder: Some(holder), .. } = &mut now.wait {
            clean(&mut holder.command);
        }
    }
    for descriptor in &mut process.descriptors {
        clean(&mut descriptor.name);
        if let Object::Local { path, peer, .. } = &mut descriptor.object {
            path.iter_mut().chain(peer.iter_mut().flat_map(|peer| &mut peer.path)).for_each(clean);
        }
    }
}
