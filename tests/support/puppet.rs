//! A child that does as it is told on every platform, where there is no `sh` or `sleep` to count on.
//!
//! It is the test program itself, asked for one test and given a script: steps separated by `,`.
#![allow(dead_code, reason = "each test program uses a part of it")]

use std::io::{self, Write};
use std::process::{Child, Command, Stdio};
use std::sync::Barrier;
use std::{env, fs, thread};

use sheepdog::model::Identity;
use sheepdog::sys::process::{self, Signal};
use sheepdog::sys::signals::{self, Signals};
use sheepdog::sys::{self, DumpVisibleMutex as Mutex, PollFd, PollFlags, spawn, terminal};

const CUE: &str = "script:";

/// The command line of a puppet.
pub fn words(script: &str) -> Vec<String> {
    let program = env::current_exe().unwrap().to_str().unwrap().to_owned();
    let test = "puppet::a_child_s_exit_code_is_read";
    [&program, "--exact", test, "--nocapture", &format!("{CUE}{script}")].map(String::from).into()
}

/// The same for a shell.
pub fn line(script: &str) -> String {
    words(script).iter().map(|word| format!("\"{word}\"")).collect::<Vec<_>>().join(" ")
}

pub fn command(script: &str) -> Command {
    let words = words(script);
    let mut command = Command::new(&words[0]);
    command.args(&words[1..]).stdin(Stdio::null()).stdout(Stdio::null());
    command
}

/// A puppet that is killed when it is dropped.
pub struct Puppet {
    pub child: Child,
    pub identity: Identity,
}

impl Puppet {
    pub fn start(command: &mut Command) -> Self {
        let child = command.spawn().unwrap();
        Self { identity: process::child_identity(child.id()), child }
    }

    pub fn pid(&self) -> u32 {
        self.child.id()
    }

    pub fn exit(&mut self) -> sheepdog::model::Exit {
        sys::exit_of_status(self.child.wait().unwrap())
    }
}

impl Drop for Puppet {
    fn drop(&mut self) {
        let _ = self.child.kill().and_then(|()| self.child.wait());
    }
}

#[test]
fn a_child_s_exit_code_is_read() {
    if let Some(script) = env::args().find_map(|word| word.strip_prefix(CUE).map(String::from)) {
        script.split(',').for_each(|step| take(step.trim()));
        std::process::exit(0);
    }
    assert_eq!(Puppet::start(&mut command("exit 7")).exit().code, Some(7));
}

fn take(step: &str) {
    match step.split_once(' ').unwrap_or((step, "")) {
        ("exit", code) => std::process::exit(code.parse().unwrap()),
        ("wait", "") => loop {
            thread::park();
        },
        ("until", file) => crate::support::until(file, || fs::exists(file).unwrap()),
        ("pid", file) => fs::write(file, format!("{}\n", std::process::id())).unwrap(),
        ("echo", "") => _ = io::copy(&mut io::stdin(), &mut io::stderr()).unwrap(),
        ("answer", "") => println!("got {}", io::stdin().lines().next().unwrap().unwrap()),
        ("arguments", file) => {
            let after_script: Vec<_> =
                env::args().skip_while(|word| !word.starts_with(CUE)).skip(1).collect();
            sheepdog::state::home::write_atomically(
                &env::current_dir().unwrap().join(file),
                &serde_json::to_vec(&after_script).unwrap(),
            )
            .unwrap()
        }
        ("narrower", than) => crate::support::until("a resize", || {
            terminal::size(io::stdout()).unwrap().cols < than.parse().unwrap()
        }),
        ("size", "") => println!("columns: {}", terminal::size(io::stdout()).unwrap().cols),
        ("lock", file) => std::mem::forget(sheepdog::state::home::try_lock(file.as_ref()).unwrap().unwrap()),
        ("deaf", "") => signals::ignore(&[Signal::TERM, Signal::INT, Signal::HUP]),
        // On Windows an ordinary program knows only Ctrl-C.
        ("polite", file) => leave_when(if cfg!(windows) { Signal::INT } else { Signal::TERM }, file),
        ("catch", file) => leave_when(Signal::TERM, file),
        ("deadlock", file) => deadlock(file),
        // The script of a child has `+` between its steps.
        ("child", script) => _ = process::track(command(&script.replace('+', ",")).spawn().unwrap()),
        ("server", script) => {
            let mut server = command(&script.replace('+', ","));
            spawn::detach(&mut server).current_dir(env::current_dir().unwrap());
            process::track(server.env_clear().envs(sys::essential_variables()).spawn().unwrap());
        }
        _ => crate::take_own_step(step),
    }
    io::stdout().flush().unwrap();
}

/// Writes its pid to `file` once it is listening, and `asked` when it has been.
fn leave_when(signal: Signal, file: &str) {
    let mut signals = Signals::catch(&[signal]).unwrap();
    take(&format!("pid {file}"));
    while signals.take().is_empty() {
        sys::poll(&mut [PollFd::new(&signals, PollFlags::IN)], None).unwrap();
    }
    fs::write(file, "asked").unwrap();
}

/// Each of two threads has the variable `CANARY` on its stack.
fn deadlock(file: &str) {
    let (locks, both_hold_one) = ([Mutex::new(()), Mutex::new(())], Barrier::new(2));
    thread::scope(|scope| {
        scope.spawn(|| take_both_locks(&locks[0], &both_hold_one, &locks[1]));
        take(&format!("pid {file}"));
        take_both_locks(&locks[1], &both_hold_one, &locks[0]);
    });
}

#[inline(never)]
fn take_both_locks(first: &Mutex<()>, both_hold_one: &Barrier, second: &Mutex<()>) {
    let (canary, mut copy) = (env::var("CANARY").unwrap_or_default(), [0; 256]);
    copy[..canary.len()].copy_from_slice(canary.as_bytes());
    drop((first.lock(), both_hold_one.wait(), second.lock()));
    std::hint::black_box(&copy);
}
