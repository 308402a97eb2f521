//! Output, history and typing.

use std::fs::{self, File};
use std::io::{Read, Write};
use std::os::unix::ffi::OsStrExt;

use anyhow::Result;
use rustix::pty::{self, OpenptFlags};
use rustix::termios::{Winsize, tcsetwinsize};

use crate::arena::{prepare, turn};
use crate::meter::{self, Process, total};
use crate::scene::{Scene, await_input, pause, timed, until};
use crate::supervisor::{self, product};

/// The CPU that the supervisor's own processes spend on 100 MB, with nobody attached.
pub fn output(contender: &str, scene: &Scene) -> Result<()> {
    let (mut go, mut done) = (scene.pipe("go")?, scene.pipe("done")?);
    prepare(|| {
        fs::write("text", coloured_text(100_000_000))?;
        let child =
            scene.child("while read -r _ </proc/1/cwd/go; do cat text; echo >/proc/1/cwd/done; done")?;
        supervisor::start(contender, scene, &child, 0..1)
    })?;
    (0..3).try_for_each(|_| {
        turn(|| {
            let before = total(meter::supervisor(), Process::cpu);
            writeln!(go.0.get_mut())?;
            done.line()?;
            pause(0.2);
            Ok(vec![("output", total(meter::supervisor(), Process::cpu) - before)])
        })
    })
}

/// What each further child adds, once it has printed 10 MB.
pub fn memory(contender: &str, scene: &Scene) -> Result<()> {
    const FIRST: usize = 2;
    const FURTHER: usize = 20;
    turn(|| {
        fs::write("text", coloured_text(10_000_000))?;
        let child = scene.child("cat text; exec sleep 1000")?;
        let memory_with = |numbers: std::ops::Range<usize>| -> Result<f64> {
            supervisor::start(contender, scene, &child, numbers.clone())?;
            supervisor::await_sleepers(numbers.end)?;
            pause(2.5);
            Ok(total(meter::supervisor(), Process::pss))
        };
        let (before, after) = (memory_with(0..FIRST)?, memory_with(FIRST..FIRST + FURTHER)?);
        Ok(vec![("memory", (after - before) / FURTHER as f64)])
    })
}

/// From a key on the attached terminal to the child's echo of it there.
pub fn typing(contender: &str, scene: &Scene) -> Result<()> {
    let mut terminal = prepare(|| {
        supervisor::start(contender, scene, &scene.child("stty raw -echo; printf '~'; exec cat")?, 0..1)?;
        until("the child", || meter::everything().iter().any(|found| found.name == "cat"))?;
        let attach =
            if product(contender) == "tmux" { "tmux -S socket attach" } else { "sheepdog attach c0" };
        let mut terminal = on_a_terminal(scene, attach)?;
        await_byte(&mut terminal, b'~').map(|()| terminal)
    })?;
    (0..500).try_for_each(|_| {
        turn(|| {
            pause(0.005);
            let delay = timed(|| {
                terminal.write_all(b"&").map_err(Into::into).and_then(|()| await_byte(&mut terminal, b'&'))
            })?;
            Ok(vec![("typing", delay)])
        })
    })
}

/// Runs a command in a new terminal, and returns the person's end of that.
fn on_a_terminal(scene: &Scene, line: &str) -> Result<File> {
    let master = pty::openpt(OpenptFlags::RDWR | OpenptFlags::NOCTTY)?;
    pty::unlockpt(&master)?;
    tcsetwinsize(&master, Winsize { ws_row: 40, ws_col: 120, ws_xpixel: 0, ws_ypixel: 0 })?;
    let path = pty::ptsname(&master, Vec::new())?;
    let slave = File::options().read(true).write(true).open(std::ffi::OsStr::from_bytes(path.as_bytes()))?;
    let (client, mut session) = (scene.command(line), scene.command("setsid --ctty"));
    session.arg(client.get_program()).args(client.get_args());
    session.stdin(slave.try_clone()?).stdout(slave.try_clone()?).stderr(slave).spawn().map(drop)?;
    Ok(master.into())
}

fn await_byte(terminal: &mut File, wanted: u8) -> Result<()> {
    let mut buffer = [0; 16 << 10];
    loop {
        await_input(terminal)?;
        let count = terminal.read(&mut buffer)?;
        if buffer[..count].contains(&wanted) {
            return Ok(());
        }
    }
}

/// Lines of about 100 columns, like a build's, with a colour on every third word.
fn coloured_text(bytes: usize) -> Vec<u8> {
    const WORDS: [&str; 8] =
        ["compiling", "src/lib.rs:42", "ok", "warning", "the", "test", "passed", "0.37s"];
    let (mut random, mut text) = (fastrand::Rng::with_seed(1), Vec::new());
    while text.len() < bytes {
        for place in 0..15 {
            let word = WORDS[random.usize(..WORDS.len())];
            let _ = match place % 3 {
                0 => write!(text, "\x1b[{}m{word}\x1b[0m ", random.u8(31..37)),
                _ => write!(text, "{word} "),
            };
        }
        text.push(b'\n');
    }
    text
}
