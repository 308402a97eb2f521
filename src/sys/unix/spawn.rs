//! Starting processes.

use std::ffi::OsStr;
use std::net::TcpListener;
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::{Child, Command, Stdio};
use std::{fs, io};

use rustix::process::{Resource, Rlimit};

use super::process::{Signal, signal_group};
use super::terminal::Pty;
use super::{OwnedFd, Pipe, set_nonblocking, shell, signals};
use crate::model::Attributes;
use crate::sys::cgroup::Cgroup;
pub use crate::sys::portable::process::Started;
use crate::sys::process::child_identity;
use crate::sys::spawn::{close_inherited_on_exec, installed_path, this_program};
use crate::sys::{admit_tracer, attributes};

/// Runs this program's `main`.
pub fn as_main(main: fn() -> std::process::ExitCode) -> std::process::ExitCode {
    main()
}

/// Runs the installed binary, or this one if that has gone.
pub fn newest_program() -> Command {
    let installed = installed_path();
    if !installed.is_file() {
        return this_program();
    }
    let mut command = Command::new(installed);
    command.arg0("sheepdog");
    command
}

/// Cuts a command loose from this process's session, directory, signal settings and descriptors.
pub fn detach(command: &mut Command) -> &mut Command {
    command.current_dir("/").stdin(Stdio::null()).stdout(Stdio::null()).stderr(Stdio::null());
    // SAFETY: the closure makes only async-signal-safe system calls.
    unsafe {
        command.pre_exec(|| {
            rustix::process::setsid()?;
            signals::reset_all();
            close_inherited_on_exec();
            Ok(())
        })
    }
}

/// A warning, if what is detached from this process will still end with whoever started this one.
pub fn why_not_detached() -> Option<&'static str> {
    None
}

/// Gives a run's command `pty`, or else pipes.
pub fn connect(command: &mut Command, pty: Option<&Pty>) -> io::Result<()> {
    let end = || pty.map_or(Ok(Stdio::piped()), |pty| pty.slave().map(Stdio::from));
    command.stdin(end()?).stdout(end()?).stderr(end()?);
    Ok(())
}

/// Starts a run's process, once it has been through [`connect`]. Its end is told by `next_change`.
pub fn start_run(
    mut command: Command,
    attributes: Attributes,
    pty: Option<&Pty>,
    cgroup: Option<&Cgroup>,
) -> io::Result<Started> {
    if let Some(cgroup) = cgroup {
        cgroup.admit(&mut command);
    }
    let child = as_job(&mut command, attributes, pty.is_some()).spawn()?;
    Ok(Started {
        process: child_identity(child.id()),
        stdin: child.stdin.and_then(own_end),
        stdout: child.stdout.and_then(own_end),
        stderr: child.stderr.and_then(own_end),
    })
}

fn own_end(end: impl Into<OwnedFd>) -> Option<Pipe> {
    let end = Pipe::from(end.into());
    set_nonblocking(&end).ok().map(|()| end)
}

/// Makes a command a job of its own, as a shell would: in the foreground if its stdin is our terminal.
///
/// It is not a session leader, because the kernel would then discard its Ctrl-Z.
fn as_job(command: &mut Command, attributes: Attributes, on_terminal: bool) -> &mut Command {
    let keeper = std::process::id();
    // SAFETY: the closure makes only async-signal-safe system calls.
    unsafe {
        command.process_group(0).pre_exec(move || {
            if on_terminal {
                rustix::termios::tcsetpgrp(rustix::stdio::stdin(), rustix::process::getpid())?;
            }
            signals::reset_all();
            attributes::assume(&attributes);
            // Where Yama lets only ancestors trace, this admits the keeper's helper that takes dumps.
            admit_tracer(keeper);
            Ok(())
        })
    }
}

/// Puts a command in a process group of its own, so that all of it can be signalled at once.
pub fn in_own_group(command: &mut Command) -> &mut Command {
    command.process_group(0)
}

/// Replaces this process with `command`. It returns only if that fails.
pub fn replace_with(command: &mut Command) -> io::Error {
    command.exec()
}

/// Runs what `find_program` found for a command's first word, with its other words.
pub fn program(found: &Path, words: &[impl AsRef<OsStr>]) -> Command {
    let mut command = Command::new(found);
    command.arg0(&words[0]).args(&words[1..]);
    command
}

/// Like [`program`], but as a shell would run it, so that a script's `$0` is what was typed.
pub fn as_typed(_found: &Path, words: &[impl AsRef<OsStr>]) -> Command {
    let mut command = Command::new(&words[0]);
    command.args(&words[1..]);
    command
}

/// A socket as one of a child's standard streams.
pub fn socket_as_stdio(listener: TcpListener) -> Stdio {
    OwnedFd::from(listener).into()
}

/// A process group that ends when it is dropped. Its leader waits for the end of a pipe from this
/// process and then kills the group, so that it ends even if this process is killed.
pub struct Group(Child);

impl Group {
    pub fn new() -> io::Result<Self> {
        let mut leader = shell::command("trap '' HUP INT TERM; read -r line; kill -s KILL 0");
        leader.stdin(Stdio::piped()).stdout(Stdio::null()).stderr(Stdio::null());
        in_own_group(&mut leader).spawn().map(Self)
    }

    pub fn spawn(&self, command: &mut Command) -> io::Result<Child> {
        command.process_group(self.0.id() as i32).spawn()
    }
}

impl Drop for Group {
    fn drop(&mut self) {
        signal_group(self.0.id(), Signal::KILL);
        let _ = self.0.wait();
    }
}

/// The limit on open files that this process was given, before it took all that it may.
#[derive(Clone, Copy)]
pub struct FileLimit(Rlimit);

impl FileLimit {
    pub fn raise() -> Self {
        let given = rustix::process::getrlimit(Resource::Nofile);
        let raise = |current| rustix::process::setrlimit(Resource::Nofile, Rlimit { current, ..given });
        // macOS gives no maximum, and before version 11 refuses more than its `OPEN_MAX`.
        let _ = raise(given.maximum).or_else(|_| raise(given.current.max(Some(10_240))));
        Self(given)
    }
}

const FILE_LIMIT_VARIABLE: &str = "SHEEPDOG_FILE_LIMIT";

/// Like [`detach`], but the new process does its share itself, in [`become_keeper`]. With nothing to run
/// between fork and exec, a start need not copy the daemon, which grows with every agent.
pub fn as_keeper(command: &mut Command, file_limit: FileLimit) -> &mut Command {
    close_inherited_on_exec();
    command.envs(file_limit.0.current.map(|limit| (FILE_LIMIT_VARIABLE, limit.to_string())));
    command.current_dir("/").stdin(Stdio::null()).stderr(Stdio::null())
}

/// Starts a new session, and restores the original limit on open files: programs that use `select` break
/// above it.
pub fn become_keeper() {
    // This fails if the process already leads a session.
    let _ = rustix::process::setsid();
    if let Some(limit) = std::env::var(FILE_LIMIT_VARIABLE).ok().and_then(|limit| limit.parse().ok()) {
        let raised = rustix::process::getrlimit(Resource::Nofile);
        let _ = rustix::process::setrlimit(Resource::Nofile, Rlimit { current: Some(limit), ..raised });
    }
}

/// Closes stdout, which tells a parent that reads it to the end that this process is ready.
pub fn close_stdout() -> io::Result<()> {
    Ok(rustix::stdio::dup2_stdout(fs::File::options().write(true).open("/dev/null")?)?)
}

/// Sends all that this process writes to stderr to a file from now on.
pub fn redirect_stderr(file: &fs::File) -> io::Result<()> {
    Ok(rustix::stdio::dup2_stderr(file)?)
}
