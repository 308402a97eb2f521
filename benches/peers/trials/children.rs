//! Starting, listing, keeping and restarting children.

use std::fs;
use std::time::Instant;

use anyhow::{Context, Result, ensure};
use rustix::process::{Pid, Signal, kill_process};

use super::events::Sender;
use crate::arena::{prepare, turn};
use crate::meter::{self, Process, total};
use crate::scene::{Scene, pause, timed};
use crate::supervisor::{self, product};

const CRASHES: usize = 15;

/// As long as the time between two of sheepdog's sweeps, so that exactly one is counted.
const IDLE_SECONDS: f64 = 60.0;

/// From `kill -9` to the first line of the next child. Each crashes once, so no backoff applies.
pub fn restart(contender: &str, scene: &Scene) -> Result<()> {
    let mut started = scene.pipe("started")?;
    let pids = prepare(|| {
        let child = scene.child("echo $$ >/proc/1/cwd/started; exec sleep 1000")?;
        supervisor::start(contender, scene, &child, 0..CRASHES)?;
        (0..CRASHES)
            .map(|_| Pid::from_raw(started.line()?.parse()?).context("pid 0"))
            .collect::<Result<Vec<_>>>()
    })?;
    // Peers slow down for a child that dies young.
    pause(2.5);
    pids.into_iter().try_for_each(|pid| {
        turn(|| {
            let delay =
                timed(|| kill_process(pid, Signal::KILL).map_err(Into::into).and_then(|()| started.line()))?;
            // What a supervisor does after a restart must not fall on the next contender.
            pause(0.2);
            Ok(vec![("restart", delay)])
        })
    })
}

pub fn fleet(contender: &str, scene: &Scene) -> Result<()> {
    let (count, is_sheepdog) =
        (supervisor::size(contender).unwrap_or(1000), product(contender) == "sheepdog");
    let child = scene.child("exec sleep 10000")?;
    fs::create_dir("home")?;
    fs::write("home/config.toml", "[daemon]\nsweep_delay = \"1s\"\n")?;
    turn(|| {
        supervisor::start(contender, scene, &child, 0..count)?;
        supervisor::await_sleepers(count)?;
        // For what a supervisor puts off until after a start.
        pause(3.0);
        let cpu = meter::all_cpu();
        Ok(vec![("start", cpu), ("start each", cpu / count as f64)])
    })?;

    let spent =
        || (total(meter::supervisor(), Process::cpu), total(meter::in_role("keeper"), Process::wake_ups));
    // All idle at the same time, between two turns.
    let (cpu, wake_ups) = prepare(|| Ok(spent()))?;
    pause(IDLE_SECONDS);
    let now = spent();
    turn(|| {
        let memory = total(meter::supervisor(), Process::pss);
        let mut readings = vec![("idle", now.0 - cpu), ("idle memory", memory / count as f64)];
        if is_sheepdog {
            readings.push(("wake-ups", now.1 - wake_ups));
            readings.push(("daemon memory", total(meter::in_role("daemon"), Process::rss)));
        }
        Ok(readings)
    })?;

    let Some(listing) = supervisor::listing(contender, count) else { return Ok(()) };
    for _ in 0..7 {
        turn(|| list(scene, &listing, count))?;
    }
    for _ in 0..if is_sheepdog { 3 } else { 0 } {
        turn(|| Ok(vec![("event", cpu_of_an_event(scene)?)]))?;
    }
    Ok(())
}

/// Client and server together. It lists for a second, because an ended client's CPU is counted in ticks.
fn list(scene: &Scene, listing: &str, count: usize) -> Result<Vec<(&'static str, f64)>> {
    let (before, began, mut times) = (meter::all_cpu(), Instant::now(), 0.0);
    while began.elapsed().as_secs() < 1 {
        ensure!(scene.run(listing)?.lines().count() >= count, "some are not listed");
        times += 1.0;
    }
    let cpu = (meter::all_cpu() - before) / times;
    Ok(vec![("list", cpu), ("list each", cpu / count as f64)])
}

/// The daemon's, for events that come one at a time and so share no commit.
fn cpu_of_an_event(scene: &Scene) -> Result<f64> {
    const EVENTS: usize = 200;
    let spent = || total(meter::in_role("daemon"), Process::cpu);
    let (sender, before) = (Sender::of(scene, "c0")?, spent());
    for number in 0..EVENTS {
        sender.send(scene, number)?;
        pause(0.002);
    }
    Ok((spent() - before) / EVENTS as f64)
}
