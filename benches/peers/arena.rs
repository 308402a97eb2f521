//! Where contenders take turns, so that whatever else the machine does falls on all alike.
//!
//! Each is a copy of this program, as process 1 of its own pid and network namespaces: all that it
//! starts can be counted, and ends with it. A line on its stdin begins a turn, and it answers with readings.

use std::collections::BTreeMap;
use std::io::{BufRead, BufReader, Lines, Write};
use std::process::{Child, ChildStdout, Command, Stdio};

use anyhow::{Context, Result, ensure};
use tempfile::TempDir;

use crate::trials::Trial;

pub const INSIDE: &str = "--inside";

/// Seconds, bytes or a count, by what was measured.
pub type Readings = Vec<(&'static str, f64)>;

/// Waits for this contender's turn, and reports what it reads in it.
pub fn turn(play: impl FnOnce() -> Result<Readings>) -> Result<()> {
    ensure!(std::io::stdin().read_line(&mut String::new())? > 0, "the benchmark has ended");
    println!("{}", serde_json::to_string(&play()?)?);
    Ok(())
}

/// Takes a turn for work that is not measured, so that it disturbs no other contender.
pub fn prepare<T>(work: impl FnOnce() -> Result<T>) -> Result<T> {
    let mut made = None;
    turn(|| work().map(|it| made = Some(it)).map(|()| Readings::new()))?;
    made.context("the turn did not come")
}

#[derive(Default)]
pub struct Results {
    /// By measure and contender.
    samples: BTreeMap<(String, &'static str), Vec<f64>>,
    /// The trials that were held, each with a contender that has no readings, and why.
    pub absent: Vec<(&'static str, &'static str, &'static str)>,
}

impl Results {
    pub fn hold(&mut self, trial: &Trial) -> Result<()> {
        let mut playing = Vec::new();
        for &name in trial.contenders {
            match crate::scene::is_installed(name) {
                true => playing.push(Contender::enter(trial, name)?),
                false => self.absent.push((trial.name, name, "is missing")),
            }
        }
        while !playing.is_empty() {
            playing.retain_mut(|contender| self.give_turn(trial, contender));
        }
        Ok(())
    }

    /// False once it has no more to do.
    fn give_turn(&mut self, trial: &Trial, contender: &mut Contender) -> bool {
        let Some(readings) = contender.play() else {
            if !contender.process.wait().is_ok_and(|status| status.success()) {
                self.absent.push((trial.name, contender.name, "failed"));
            }
            return false;
        };
        for (measure, value) in readings {
            self.samples.entry((measure, contender.name)).or_default().push(value);
        }
        true
    }

    pub fn median(&self, measure: &str, contender: &'static str) -> Option<f64> {
        let mut samples = self.samples.get(&(measure.into(), contender))?.clone();
        samples.sort_by(f64::total_cmp);
        Some(samples[samples.len() / 2])
    }
}

struct Contender {
    name: &'static str,
    process: Child,
    answers: Lines<BufReader<ChildStdout>>,
    _dir: TempDir,
}

impl Contender {
    fn enter(trial: &Trial, name: &'static str) -> Result<Self> {
        // Not in /tmp, which is often memory, where a sync costs nothing.
        let dir = TempDir::with_prefix_in("", env!("CARGO_TARGET_TMPDIR"))?;
        let mut unshare = Command::new("unshare");
        unshare.args(["--pid", "--net", "--fork", "--kill-child", "--mount-proc"]);
        unshare.args((!rustix::process::geteuid().is_root()).then_some("--map-root-user"));
        unshare.arg(std::env::current_exe()?).args([INSIDE, trial.name, name]).arg(dir.path());
        let mut process =
            unshare.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().context("cannot run `unshare`")?;
        let answers = BufReader::new(process.stdout.take().context("it has no stdout")?).lines();
        Ok(Self { name, process, answers, _dir: dir })
    }

    fn play(&mut self) -> Option<Vec<(String, f64)>> {
        writeln!(self.process.stdin.as_mut()?).ok()?;
        serde_json::from_str(&self.answers.next()?.ok()?).ok()
    }
}
