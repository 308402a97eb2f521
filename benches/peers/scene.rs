//! A contender's surroundings: an empty directory, a bare environment, and the child to supervise.

use std::fs::{self, File};
use std::io::{BufRead, BufReader};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};

/// A contender that takes longer than this over anything has failed.
pub const PATIENCE: Duration = Duration::from_secs(300);

pub struct Scene {
    pub dir: PathBuf,
}

impl Scene {
    pub fn enter(dir: &str) -> Result<Self> {
        std::env::set_current_dir(dir)?;
        Ok(Self { dir: dir.into() })
    }

    /// A command line of words, with no shell.
    pub fn command(&self, line: &str) -> Command {
        let mut words = line.split(' ');
        let program = words.next().unwrap_or_default();
        let mut command = Command::new(locate(program).unwrap_or(program.into()));
        command.args(words).env_clear().envs(std::env::var_os("PATH").map(|path| ("PATH", path)));
        command.env("HOME", &self.dir).env("SHEEPDOG_HOME", self.dir.join("home"));
        // It holds sockets, whose paths must be short.
        command.env("PM2_HOME", "/proc/1/cwd/pm2");
        command.env("TERM", "xterm-256color").env("LANG", "C.UTF-8");
        command.stdin(Stdio::null()).stdout(Stdio::null()).stderr(Stdio::null());
        command
    }

    /// Runs it to its end, and returns what it printed.
    pub fn run(&self, line: &str) -> Result<String> {
        let output = self.command(line).stdout(Stdio::piped()).stderr(Stdio::piped()).output()?;
        ensure!(output.status.success(), "`{line}` failed: {}", String::from_utf8_lossy(&output.stderr));
        Ok(String::from_utf8(output.stdout)?)
    }

    /// Leaves it running until the namespace ends.
    pub fn leave_running(&self, line: &str) -> Result<()> {
        self.command(line).spawn().map(drop).with_context(|| format!("cannot run `{line}`"))
    }

    /// Writes the shell script that every contender supervises.
    pub fn child(&self, script: &str) -> Result<PathBuf> {
        let path = self.dir.join("child");
        fs::write(&path, format!("#!/bin/sh\n{script}\n"))?;
        fs::set_permissions(&path, fs::Permissions::from_mode(0o755))?;
        Ok(path)
    }

    /// A named pipe, by which children speak without anyone having to poll.
    pub fn pipe(&self, name: &str) -> Result<Pipe> {
        self.run(&format!("mkfifo {name}"))?;
        Ok(Pipe(BufReader::new(File::options().read(true).write(true).open(name)?)))
    }
}

pub struct Pipe(pub BufReader<File>);

impl Pipe {
    pub fn line(&mut self) -> Result<String> {
        if self.0.buffer().is_empty() {
            await_input(self.0.get_ref())?;
        }
        Ok((&mut self.0).lines().next().context("the pipe has closed")??)
    }
}

pub fn await_input(file: &File) -> Result<()> {
    use rustix::event::{PollFd, PollFlags, poll};
    ensure!(poll(&mut [PollFd::new(file, PollFlags::IN)], Some(&PATIENCE.try_into()?))? > 0, "nothing came");
    Ok(())
}

pub fn until(what: &str, mut is_so: impl FnMut() -> bool) -> Result<()> {
    let began = Instant::now();
    while !is_so() {
        ensure!(began.elapsed() < PATIENCE, "gave up waiting for {what}");
        pause(0.2);
    }
    Ok(())
}

pub fn pause(seconds: f64) {
    std::thread::sleep(Duration::from_secs_f64(seconds.max(0.0)));
}

/// The seconds of wall time that `work` takes.
pub fn timed<T>(work: impl FnOnce() -> Result<T>) -> Result<f64> {
    let began = Instant::now();
    work().map(|_| began.elapsed().as_secs_f64())
}

pub fn is_installed(contender: &str) -> bool {
    locate(match crate::supervisor::product(contender) {
        "runit" => "runsvdir",
        "s6" => "s6-svscan",
        // The lab brings its own, and says so if that has not been installed.
        "claude" => return true,
        program => program,
    })
    .is_some()
}

pub fn locate(program: &str) -> Option<PathBuf> {
    if program == "sheepdog" {
        return Some(std::env::var_os("SHEEPDOG").unwrap_or(env!("CARGO_BIN_EXE_sheepdog").into()).into());
    }
    let search_path = std::env::var_os("PATH")?;
    std::env::split_paths(&search_path).map(|dir| dir.join(program)).find(|path| Path::is_file(path))
}
