//! Starting processes.

use std::fs::{self, File};
use std::io::{self, Write};
use std::net::TcpListener;
use std::os::windows::fs::MetadataExt;
use std::os::windows::io::{AsRawHandle, FromRawHandle, IntoRawHandle, IntoRawSocket, OwnedHandle};
use std::os::windows::process::CommandExt;
use std::path::PathBuf;
use std::process::{Child, Command, ExitCode, Stdio};
use std::sync::LazyLock;
use std::time::Duration;

use windows_sys::Win32::Foundation::{CloseHandle, HANDLE, HANDLE_FLAG_INHERIT, SetHandleInformation};
use windows_sys::Win32::System::Console::{STD_ERROR_HANDLE, STD_OUTPUT_HANDLE, SetStdHandle};
use windows_sys::Win32::System::JobObjects::JOB_OBJECT_LIMIT_SILENT_BREAKAWAY_OK;
use windows_sys::Win32::System::Threading::{
    CREATE_BREAKAWAY_FROM_JOB, CREATE_NO_WINDOW, CREATE_SUSPENDED, PROCESS_SUSPEND_RESUME,
};

use super::cgroup::Cgroup;
use super::handle::check;
use super::job::Job;
use super::pipe::{self, Pipe};
use super::process::{self, Opened, Signal, Started};
pub use super::programs::{program, program as as_typed};
use super::terminal::Pty;
use super::{children, shell, signals};
use crate::model::Attributes;

/// A console draws a little after its program has written, so an exit is told this much later.
const LAST_FRAME: Duration = Duration::from_millis(60);

/// The main thread's stack size on Unix. Windows gives an eighth of that.
const STACK: usize = 8 << 20;

/// Runs this program's `main`.
pub fn as_main(main: fn() -> ExitCode) -> ExitCode {
    keep_handles_from_children();
    match std::thread::Builder::new().name("main".into()).stack_size(STACK).spawn(main) {
        Ok(thread) => thread.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic)),
        Err(_) => main(),
    }
}

/// Every child inherits every handle that this process inherited. A pipe that reached the daemon like that
/// would keep its reader waiting for as long as the daemon lives.
fn keep_handles_from_children() {
    let standard = [io::stdin().as_raw_handle(), io::stdout().as_raw_handle(), io::stderr().as_raw_handle()];
    // Handles are small multiples of four, and an inherited one has the value that it had in the parent.
    for handle in (1..=1024).map(|index| std::ptr::without_provenance_mut(index * 4)).chain(standard) {
        // SAFETY: it only clears a flag, whether or not the handle is open.
        unsafe { SetHandleInformation(handle, HANDLE_FLAG_INHERIT, 0) };
    }
}

/// Where sheepdog is installed. A running program can be moved aside, but not replaced.
pub fn installed_path() -> PathBuf {
    dunce::simplified(&std::env::current_exe().unwrap_or_else(|_| "sheepdog.exe".into())).into()
}

/// Tells this binary from the one that it replaced.
pub fn build_id() -> String {
    static AT_FIRST: LazyLock<String> = LazyLock::new(|| {
        let file = fs::metadata(installed_path());
        file.map_or_else(|_| String::new(), |file| format!("{}-{}", file.len(), file.last_write_time()))
    });
    AT_FIRST.clone()
}

/// Runs the binary at this one's path.
pub fn this_program() -> Command {
    Command::new(installed_path())
}

pub fn newest_program() -> Command {
    this_program()
}

/// Cuts a command loose from this process's console and directory, and from its job if it may.
///
/// It gets a console with no window. With none at all, each of its children would open a window.
pub fn detach(command: &mut Command) -> &mut Command {
    command.current_dir(shell::system_dir()).stdin(Stdio::null()).stdout(Stdio::null()).stderr(Stdio::null());
    command.creation_flags(CREATE_NO_WINDOW | if Job::can_be_left() { CREATE_BREAKAWAY_FROM_JOB } else { 0 })
}

/// A warning, if what is detached from this process will still end with whoever started this one.
pub fn why_not_detached() -> Option<&'static str> {
    Job::kills_children_on_close().then_some(
        "warning: the daemon is started inside a job that it cannot leave, so it and its agents will end with the \
         program that ran this command; start it from another terminal, or from the Task Scheduler",
    )
}

/// Starts a command, and lets `prepare` have it before it can run or start anything.
fn spawn_held(command: &mut Command, flags: u32, prepare: impl FnOnce(&Child)) -> io::Result<Child> {
    let mut child = command.creation_flags(flags | CREATE_SUSPENDED).spawn()?;
    prepare(&child);
    match Opened::new(child.id(), PROCESS_SUSPEND_RESUME).and_then(|held| held.set_running(true)) {
        Ok(()) => Ok(child),
        Err(error) => child.kill().and(Err(error)),
    }
}

/// Gives a run's command `pty`. Pipes are made by [`start_run`], which has to return their other ends.
pub fn connect(command: &mut Command, pty: Option<&Pty>) -> io::Result<()> {
    if let Some(pty) = pty {
        command.stdin(pty.slave(true)?).stdout(pty.slave(false)?).stderr(pty.slave(false)?);
        pty.turn_page();
    }
    Ok(())
}

/// Starts a run's process, once it has been through [`connect`]. Its end is told by `next_change`.
pub fn start_run(
    mut command: Command,
    _: Attributes,
    pty: Option<&Pty>,
    cgroup: Option<&Cgroup>,
) -> io::Result<Started> {
    let mut pipe_for = |give: fn(&mut Command, OwnedHandle) -> &mut Command| {
        let (ours, theirs) = pipe::pair()?;
        give(&mut command, theirs);
        Pipe::new(ours.clone(), ours).map(Some)
    };
    let [stdin, stdout, stderr] = match pty {
        Some(_) => [None, None, None],
        None => [pipe_for(Command::stdin)?, pipe_for(Command::stdout)?, pipe_for(Command::stderr)?],
    };
    let mut identity = Default::default();
    let child = spawn_held(&mut command, 0, |child| {
        identity = process::child_identity(child.id());
        cgroup.inspect(|cgroup| cgroup.admit(child.as_raw_handle()));
    })?;
    children::track_with_delay(child, if pty.is_some() { LAST_FRAME } else { Duration::ZERO });
    Ok(Started { process: identity, stdin, stdout, stderr })
}

/// Gives a command a console of its own, out of reach of this one's Ctrl-C.
pub fn in_own_group(command: &mut Command) -> &mut Command {
    command.creation_flags(CREATE_NO_WINDOW)
}

/// Runs `command` and exits as it does, taking it along if this process is killed. It returns only if the
/// command cannot be started.
pub fn replace_with(command: &mut Command) -> io::Error {
    // The command gets these from the console itself.
    signals::ignore(&[Signal::INT, Signal::QUIT]);
    let status = Job::kill_on_close(JOB_OBJECT_LIMIT_SILENT_BREAKAWAY_OK)
        .and_then(|job| spawn_held(command, 0, |child| _ = job.add(child.as_raw_handle()))?.wait());
    status.map_or_else(|error| error, |status| std::process::exit(status.code().unwrap_or(1)))
}

/// A socket as one of a child's standard streams.
pub fn socket_as_stdio(listener: TcpListener) -> Stdio {
    // SAFETY: a socket is a file's handle too, and nothing else owns this one.
    unsafe { Stdio::from_raw_handle(listener.into_raw_socket() as HANDLE) }
}

/// Processes that end when it is dropped, even if this process is killed.
pub struct Group(Job);

impl Group {
    pub fn new() -> io::Result<Self> {
        Job::kill_on_close(0).map(Self)
    }

    pub fn spawn(&self, command: &mut Command) -> io::Result<Child> {
        spawn_held(command, CREATE_NO_WINDOW, |child| _ = self.0.add(child.as_raw_handle()))
    }
}

/// Windows has no limit on open files to raise.
#[derive(Clone, Copy)]
pub struct FileLimit(());

impl FileLimit {
    pub fn raise() -> Self {
        Self(())
    }
}

pub fn as_keeper(command: &mut Command, _: FileLimit) -> &mut Command {
    detach(command)
}

/// [`as_keeper`] has left it nothing to do.
pub fn become_keeper() {}

/// Tells a parent that reads stdout that this process is ready. An empty line comes before the end, which
/// is put off if another process has the pipe too, as the host of a console has under Wine.
pub fn close_stdout() -> io::Result<()> {
    let _ = writeln!(io::stdout());
    let (old, nothing) = (io::stdout().as_raw_handle(), File::options().write(true).open("NUL")?);
    // SAFETY: the standard library asks for the handle at each write, so nothing holds on to the old one.
    unsafe { check(SetStdHandle(STD_OUTPUT_HANDLE, nothing.into_raw_handle())).and(check(CloseHandle(old))) }
}

/// Sends all that this process writes to stderr to a file from now on.
pub fn redirect_stderr(file: &File) -> io::Result<()> {
    // SAFETY: the handle is open, and is never closed.
    check(unsafe { SetStdHandle(STD_ERROR_HANDLE, file.try_clone()?.into_raw_handle()) })
}
