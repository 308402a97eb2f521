//! The results and their targets, in Markdown.

use self::Target::{Above, Times, Under};
use crate::arena::Results;
use crate::trials::TRIALS;

const MIB: f64 = (1 << 20) as f64;

/// A cost that grows less than this, when there is ten times as much, is flat.
const FLAT: f64 = 1.5;

#[derive(Clone, Copy)]
enum Target {
    /// At most this multiple of that contender's figure.
    Times(f64, &'static str),
    Under(f64),
    Above(f64),
}

struct Row {
    trial: &'static str,
    measure: &'static str,
    work: &'static str,
    show: fn(f64) -> String,
    targets: &'static [Target],
}

const fn row(
    (trial, measure): (&'static str, &'static str),
    work: &'static str,
    show: fn(f64) -> String,
    targets: &'static [Target],
) -> Row {
    Row { trial, measure, work, show, targets }
}

#[rustfmt::skip]
const BESIDE_PEERS: [Row; 16] = [
    row(("claude", "turn"), "20 tool calls of the real Claude Code", time, &[Times(1.02, "claude")]),
    row(("hook", "hook"), "One hook event, synced", time, &[Times(3.0, "true")]),
    row(("restart", "restart"), "Crash to restart", time, &[Times(1.0, "pm2"), Times(2.0, "runit")]),
    row(("output", "output"), "100 MB of terminal output: CPU", time, &[Times(0.5, "tmux")]),
    row(("memory", "memory"), "Memory per agent after 10 MB of output", size, &[Times(0.8, "tmux")]),
    row(("typing", "typing"), "A key's echo through `attach`", time, &[Times(1.0, "tmux")]),
    row(("fleet", "start"), "Start 1,000: CPU", time, &[Times(1.0, "pm2")]),
    row(("fleet", "list"), "List 1,000: CPU", time, &[Times(1.0, "tmux")]),
    row(("fleet", "idle"), "1,000 idle for a minute: CPU", time, &[Times(0.1, "pm2")]),
    row(("fleet", "wake-ups"), "1,000 idle for a minute: keepers' wake-ups", count, &[Under(1.0)]),
    row(("fleet", "daemon memory"), "1,000 idle: the daemon's memory", size, &[Under(40.0 * MIB)]),
    row(("fleet", "idle memory"), "1,000 idle: memory per agent", size, &[]),
    row(("store", "intake"), "Events a second, from the spool to the store", count, &[Above(20_000.0)]),
    row(("store", "deletion"), "The same, until their files are deleted too", count, &[]),
    row(("store", "busy list"), "The slowest `ls` meanwhile", time, &[Under(0.05)]),
    row(("replay", "replay"), "`replay` of 100,000 events", time, &[Under(2.0)]),
];

#[rustfmt::skip]
const AT_TWO_SIZES: [Row; 5] = [
    row(("fleet", "start each"), "CPU to start an agent, of 100 and 1,000", time, &[]),
    row(("fleet", "list each"), "CPU to list an agent, of 100 and 1,000", time, &[]),
    row(("fleet", "idle memory"), "Memory per idle agent, of 100 and 1,000", size, &[]),
    row(("fleet", "event"), "The daemon's CPU for a lone event, with 100 and 1,000 agents", time, &[]),
    row(("store", "intake each"), "Its CPU per event of a backlog, with 100,000 and a million stored", time, &[]),
];

pub fn print(results: &Results) {
    let section = |titles: &str, lines: Vec<String>| {
        if !lines.is_empty() {
            println!("| {titles} |\n|---|---|---|---|---|\n| {} |\n", lines.join(" |\n| "));
        }
    };
    let beside_peers = BESIDE_PEERS.iter().filter_map(|row| row.beside_peers(results));
    section("Work | sheepdog | Peers | Target | Met", beside_peers.collect());
    let at_two_sizes = AT_TWO_SIZES.iter().filter_map(|row| row.at_two_sizes(results));
    section("Cost | Small | Ten times that | Ratio | Flat", at_two_sizes.collect());
    for (trial, contender, why) in &results.absent {
        println!("- In `{trial}`, {contender} {why}.");
    }
}

impl Row {
    fn contenders(&self) -> impl Iterator<Item = &'static str> {
        TRIALS.iter().filter(|trial| trial.name == self.trial).flat_map(|trial| trial.contenders).copied()
    }

    fn beside_peers(&self, results: &Results) -> Option<String> {
        let (of, show) = (|contender| results.median(self.measure, contender), self.show);
        let own = of("sheepdog")?;
        let peers = self.contenders().filter(|name| !name.starts_with("sheepdog"));
        let mut peers: Vec<_> = peers.filter_map(|name| Some((name, of(name)?))).collect();
        peers.sort_by(|one, other| one.1.total_cmp(&other.1));
        let peers = list(peers.into_iter().map(|(name, figure)| match figure < own {
            true => format!("**{} {}**", label(name), show(figure)),
            false => format!("{} {}", label(name), show(figure)),
        }));
        let targets = list(self.targets.iter().map(|target| match *target {
            Times(factor, peer) => format!("≤ {factor} × {}", label(peer)),
            Under(limit) => format!("< {}", show(limit)),
            Above(limit) => format!("≥ {}", show(limit)),
        }));
        let verdicts = list(self.targets.iter().map(|target| match *target {
            Times(factor, peer) => of(peer).map_or(format!("{peer} is missing"), |theirs| {
                format!("{} ({:.2})", verdict(own <= factor * theirs), own / theirs)
            }),
            Under(limit) => verdict(own < limit).into(),
            Above(limit) => verdict(own >= limit).into(),
        }));
        Some([self.work.into(), show(own), peers, targets, verdicts].join(" | "))
    }

    fn at_two_sizes(&self, results: &Results) -> Option<String> {
        let small = results.median(self.measure, self.contenders().find(|name| name.contains('/'))?)?;
        let large = results.median(self.measure, "sheepdog")?;
        let (work, ratio, show) = (self.work, large / small, self.show);
        Some(format!("{work} | {} | {} | {ratio:.2} | {}", show(small), show(large), verdict(ratio < FLAT)))
    }
}

fn list(items: impl Iterator<Item = String>) -> String {
    items.collect::<Vec<_>>().join(", ")
}

fn label(contender: &str) -> &str {
    match contender {
        "true" => "`true` with a sync",
        "claude" => "unsupervised",
        _ => contender,
    }
}

fn verdict(is_met: bool) -> &'static str {
    if is_met { "yes" } else { "**no**" }
}

fn time(seconds: f64) -> String {
    match seconds {
        ..1e-3 => format!("{:.0} µs", seconds * 1e6),
        ..0.01 => format!("{:.1} ms", seconds * 1e3),
        ..1.0 => format!("{:.0} ms", seconds * 1e3),
        _ => format!("{seconds:.1} s"),
    }
}

fn size(bytes: f64) -> String {
    if bytes < MIB { format!("{:.0} KiB", bytes / 1024.0) } else { format!("{:.1} MiB", bytes / MIB) }
}

fn count(number: f64) -> String {
    match number.round() as u64 {
        small @ ..1000 => small.to_string(),
        large => format!("{},{:03}", large / 1000, large % 1000),
    }
}
