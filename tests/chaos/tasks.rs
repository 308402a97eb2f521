//! Queues of tasks, while their daemon and keepers are killed at random.

use std::fmt::Write;
use std::time::Duration;

use serde_json::json;

use crate::support::{Process, SHEEPDOG, Sandbox, Signal, as_pid, process};

const AGENTS: usize = 8;
const TASKS: usize = 4;

/// A new daemon waits anew for an agent to rest, so the kills have to end for the tasks to.
const MOST_MOVES: usize = 200;

/// After more restarts with no turn completed, sheepdog is right to give up on a task.
const MOST_BLOWS: usize = 2;

#[test]
#[ignore = "takes a minute; .ci/chaos runs it"]
fn each_task_and_each_round_happens_once() {
    let seed =
        std::env::var("CHAOS_SEED").map_or_else(|_| fastrand::u64(..1 << 32), |it| it.parse().unwrap());
    println!("CHAOS_SEED={seed}");
    let (sandbox, mut random) = (Sandbox::new(), fastrand::Rng::with_seed(seed));
    sandbox.write("sheepdog.toml", project());
    sandbox.ok(&["up"]);

    let mut blows = [[0; TASKS + 1]; AGENTS];
    for _ in 0..MOST_MOVES {
        std::thread::sleep(Duration::from_millis(random.u64(..400)));
        let (listed, chosen) = (sandbox.json(&["ls", "--json"]), random.usize(..AGENTS));
        if listed.as_array().unwrap().iter().all(|it| it["phase"] == "done" || it["phase"] == "failed") {
            break;
        }
        let agent = &listed[chosen];
        let blows = &mut blows[chosen][agent["tasks"]["passed"].as_u64().unwrap() as usize];
        let target = if random.usize(..8) == 0 {
            sandbox.daemon_pid()
        } else if *blows < MOST_BLOWS && agent["keeper_pid"].is_u64() {
            *blows += 1;
            as_pid(&agent["keeper_pid"])
        } else {
            continue;
        };
        if let Some(found) = sandbox.processes().into_iter().find(|found: &Process| found.pid() == target) {
            process::signal(&found.identity, Signal::KILL).unwrap();
        }
    }

    for name in (0..AGENTS).map(|number| format!("a{number}")) {
        let ids: Vec<_> = (1..=TASKS).map(|number| format!("{name}:{number}")).collect();
        sandbox.wait(&name, "done");
        assert_eq!(sandbox.fields(&name, "task.started", "id"), ids);
        assert_eq!(sandbox.fields(&name, "task.ended", "state"), ["passed"; TASKS]);
        assert_eq!(sandbox.fields(&name, "task.checked", "round"), ["1", "2"].repeat(TASKS));
    }
}

/// Each task says that it is done before it is, and so takes two rounds.
fn project() -> String {
    let mut file = "[defaults]\nkind = 'claude'\nrestart_limit = 'off'\nbackoff = '100ms'\n".to_owned();
    for agent in 0..AGENTS {
        writeln!(file, "[agents.a{agent}]\ncommand = {}", json!([SHEEPDOG, "stand-in", "claude"])).unwrap();
        for task in 0..TASKS {
            let prompt = format!("think 300ms; reply Done.; tool touch {agent}-{task}");
            let check = format!("sleep 0.3; test -e {agent}-{task}");
            writeln!(file, "[[agents.a{agent}.tasks]]\nprompt = {prompt:?}\ndone_when = {check:?}").unwrap();
        }
    }
    file
}
