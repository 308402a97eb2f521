//! The youngest command that a run's CLI has started: whether it works, and whether it waits for input.
//!
//! The CLIs start each tool and each hook in a session of its own, which tells them from their servers.

use std::time::Duration;

use jiff::Timestamp;

use crate::model::Identity;
use crate::protocol::keeper::RunningCommand;
use crate::sys::inspect::{self, Object, Sockets};
use crate::sys::process::{self, Process};

/// Younger commands are left out, since a status line or a quick hook comes and goes all the time.
const LEAST_AGE: Duration = Duration::from_secs(3);

/// Seconds of CPU between two looks that count as work. A program that only ticks uses less.
const LEAST_WORK: f64 = 0.03;

/// So many looks in a row have to find the command waiting for input.
const LOOKS_AT_INPUT: u32 = 3;

/// These wait for a person in an event loop, which looks like any other.
const INTERACTIVE: [&str; 6] = ["nano", "nvim", "pico", "pinentry", "vi", "vim"];

#[derive(Default)]
pub struct YoungestCommand {
    seen: Option<Seen>,
}

struct Seen {
    leader: Identity,
    started_at: Timestamp,
    pids: Vec<u32>,
    cpu: f64,
    work: u64,
    looks_at_input: u32,
}

impl YoungestCommand {
    /// `tree` has the parents before their children.
    pub fn look(&mut self, main: u32, tree: &[Process]) -> Option<RunningCommand> {
        let earlier = self.seen.take();
        let (members, started_at) = youngest(main, tree)?;
        let pids: Vec<_> = members.iter().map(|member| member.pid()).collect();
        let cpu = pids.iter().map(|pid| inspect::usage(*pid).cpu).sum();
        let first =
            Seen { leader: members[0].identity.clone(), started_at, pids, cpu, work: 0, looks_at_input: 0 };
        let (mut seen, has_worked) = match earlier.filter(|earlier| earlier.leader == first.leader) {
            Some(earlier) => {
                let has_worked = first.pids != earlier.pids || cpu - earlier.cpu >= LEAST_WORK;
                (Seen { pids: first.pids, cpu, ..earlier }, has_worked)
            }
            None => (first, false),
        };
        // Once a wait has been reported, a little work elsewhere in the command does not end it.
        let may_wait = !has_worked || seen.looks_at_input >= LOOKS_AT_INPUT;
        let reader = members.iter().find(|member| may_wait && awaits_input(member, members[0]));
        seen.work += u64::from(has_worked);
        seen.looks_at_input = if reader.is_some() { seen.looks_at_input + 1 } else { 0 };
        let reader = reader.filter(|_| seen.looks_at_input >= LOOKS_AT_INPUT).map(|it| it.name.clone());
        let seen = self.seen.insert(seen);
        Some(RunningCommand { started_at: seen.started_at, work: seen.work, reader })
    }
}

/// The processes of the youngest command, its leader first, and when it began.
fn youngest(main: u32, tree: &[Process]) -> Option<(Vec<&Process>, Timestamp)> {
    let mut of_cli = vec![main];
    let mut commands: Vec<Vec<&Process>> = Vec::new();
    for found in tree {
        if let Some(command) = commands.iter_mut().find(|all| all.iter().any(|it| it.pid() == found.parent)) {
            command.push(found);
        } else if of_cli.contains(&found.parent) && process::leads_session(found.pid()) {
            commands.push(vec![found]);
        } else if of_cli.contains(&found.parent) {
            of_cli.push(found.pid());
        }
    }
    let latest = Timestamp::now() - LEAST_AGE;
    let dated = commands.into_iter().filter_map(|members| members[0].started_at().map(|at| (members, at)));
    dated.filter(|(_, at)| *at <= latest).max_by_key(|(_, at)| *at)
}

/// Whether the process is blocked reading a terminal, or the socket that the CLI gave its command for stdin.
fn awaits_input(process: &Process, leader: &Process) -> bool {
    // Debian's `vi` is `vim.basic`, and GnuPG's prompt is `pinentry-curses`.
    if process.name.split(['.', '-']).next().is_some_and(|name| INTERACTIVE.contains(&name)) {
        return !process.arguments().iter().any(|word| word == "--headless");
    }
    let Some(number) = inspect::blocked_read(process.pid()) else { return false };
    let object = |of: &Process, number| {
        let descriptors = inspect::descriptors(of.pid(), &mut Sockets::default());
        descriptors.into_iter().find(|it| it.number == number).map(|it| it.object)
    };
    match object(process, number) {
        Some(Object::Terminal) => true,
        // Any other socket leads to another of the command's own processes.
        stdin @ Some(Object::Local { .. }) => number == 0 && stdin == object(leader, 0),
        _ => false,
    }
}
