//! Starting processes.

use std::os::unix::process::CommandExt;
use std::process::{Command, Stdio};
use std::{fs, io};

use rustix::process::{Resource, Rlimit};

use super::{attributes, signals};
use crate::model::Attributes;
use crate::sys::admit_tracer;
use crate::sys::spawn::{close_inherited_on_exec, installed_path, this_program};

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

/// Makes a command a job of its own, as a shell would: in the foreground if its stdin is our terminal.
///
/// It is not a session leader, because the kernel would then discard its Ctrl-Z.
pub fn as_job(command: &mut Command, attributes: Attributes, on_terminal: bool) -> &mut Command {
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

/// Makes a program see `name` as what it was called by.
pub fn called<'a>(command: &'a mut Command, name: &str) -> &'a mut Command {
    command.arg0(name)
}

/// The limit on open files that this process was given, before it took all that it may.
#[derive(Clone, Copy)]
pub struct FileLimit(Rlimit);

impl FileLimit {
    pub fn raise() -> Self {
        let given = rustix::process::getrlimit(Resource::Nofile);
        let _ = rustix::process::setrlimit(Resource::Nofile, Rlimit { current: given.maximum, ..given });
        Self(given)
    }

    /// Gives a child the original limit: programs that use `select` break above it.
    pub fn restore_in(self, command: &mut Command) -> &mut Command {
        // SAFETY: the closure makes one async-signal-safe system call.
        unsafe { command.pre_exec(move || Ok(rustix::process::setrlimit(Resource::Nofile, self.0)?)) }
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
