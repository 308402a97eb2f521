//! The CPU that one sweep takes on a machine with 5,000 more processes: `cargo bench --bench sweep`.

#![cfg_attr(not(unix), no_main)]
#![cfg(unix)]

use std::collections::BTreeMap;
use std::process::{Child, Command, Stdio};
use std::time::Duration;

use rustix::time::{ClockId, clock_gettime};
use sheepdog::model::RunId;
use sheepdog::policy::{AgentStatus, Moment, ScanPurpose, Sweep};
use sheepdog::process::scan::{self, Wanted};
use sheepdog::state::home::Home;

const PROCESSES: usize = 5000;
const OF_LIVE_RUNS: usize = 1000;
const LEFTOVERS: usize = 50;
const ROUNDS: usize = 15;

fn main() -> anyhow::Result<()> {
    let home = Home::at("/nonexistent/sheepdog-benchmark")?;
    // Each `cat` ends when this pipe closes, however the benchmark does.
    let (input, held_open) = std::io::pipe()?;
    let spawn = |index| -> std::io::Result<Child> {
        let mut command = Command::new("cat");
        command.stdin(input.try_clone()?).stdout(Stdio::null()).env("PADDING", "x".repeat(3000));
        if index < LEFTOVERS + OF_LIVE_RUNS {
            let run = if index < LEFTOVERS { "ended" } else { "live" };
            command.env("SHEEPDOG_HOME", home.root()).env("SHEEPDOG_AGENT", "a").env("SHEEPDOG_RUN", run);
        }
        command.spawn()
    };
    let children = (0..PROCESSES).map(spawn).collect::<Result<Vec<_>, _>>()?;

    let wanted = Wanted { live_runs: [RunId("live".into())].into(), ..Wanted::default() };
    let agents = BTreeMap::from([("a".parse().map_err(anyhow::Error::msg)?, AgentStatus::default())]);
    let (mut sweep, mut costs) = (Sweep::default(), Vec::new());
    for _ in 0..ROUNDS {
        let before = cpu_time();
        let findings = sweep.judge(&scan::take(&home, &wanted)?, Some(&agents), ScanPurpose::Look, Moment(0));
        costs.push(cpu_time() - before);
        assert_eq!(findings.orphans.len(), LEFTOVERS);
    }
    costs.sort();
    let (median, worst) = (costs[ROUNDS / 2], costs[ROUNDS - 1]);
    println!("{PROCESSES} processes, {LEFTOVERS} leftovers: median {median:.1?} of CPU, worst {worst:.1?}");

    drop(held_open);
    children.into_iter().try_for_each(|mut child| child.wait().map(drop))?;
    Ok(())
}

/// In the kernel as well as outside it.
fn cpu_time() -> Duration {
    clock_gettime(ClockId::ProcessCPUTime).try_into().unwrap_or_default()
}
