//! What a user feels: a turn of the real Claude Code, in the lab.

use std::io::{BufRead, BufReader, Write};
use std::process::{Command, Stdio};

use anyhow::{Context, Result, ensure};

use crate::arena::{prepare, turn};
use crate::scene::{Scene, locate, timed};

/// One turn differs from the next by more than the target allows.
const TURNS: usize = 15;

/// Runs the command for each line of its input, and prints how many tool calls were made. The mock counts
/// requests by tag, so each turn has a tag of its own.
const SHELL_LOOP: &str = r#"while read -r _; do
    : >calls
    ANTHROPIC_BASE_URL=$LAB_MODEL_URL/t/turn$((turn += 1)) "$@" </dev/null >/dev/null
    wc -l <calls
done"#;

const CALLS: usize = 20;

pub fn turn_with_tools(contender: &str, scene: &Scene) -> Result<()> {
    let program = locate("sheepdog").context("there is no sheepdog")?;
    // Each call has another result, or sheepdog would find a loop.
    let prompt = format!("%%{CALLS}*loop echo again >>calls; cat calls%%");
    let mut lab = Command::new(concat!(env!("CARGO_MANIFEST_DIR"), "/lab/run"));
    lab.env("LAB", &scene.dir).env("LAB_PATH", program.parent().context("sheepdog has no folder")?);
    lab.args(["sh", "-c", SHELL_LOOP, "sh"]);
    lab.args(if contender == "sheepdog" { &["sheepdog", "run", "--"][..] } else { &[] });
    lab.args(["claude", "-p", "--permission-mode", "manual", "--allowedTools", "Bash", "--", &prompt]);
    let mut lab = lab.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn()?;
    let (mut orders, counts) = lab.stdin.take().zip(lab.stdout.take()).context("the lab has no pipes")?;
    let mut counts = BufReader::new(counts).lines();
    let mut play = || {
        writeln!(orders)?;
        let calls = counts.next().context("the lab has ended")??;
        ensure!(calls.trim().parse() == Ok(CALLS), "it made {calls} tool calls");
        Ok(())
    };
    // The first turn starts the daemon and fills the caches.
    prepare(&mut play)?;
    (0..TURNS).try_for_each(|_| turn(|| Ok(vec![("turn", timed(&mut play)?)])))
}
