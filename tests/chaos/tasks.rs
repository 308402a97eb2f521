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

    let mut second_rounds = 0;
    for name in (0..AGENTS).map(|number| format!("a{number}")) {
        let ids: Vec<_> = (1..=TASKS).map(|number| format!("{name}:{number}")).collect();
        sandbox.wait(&name, "done");
        assert_eq!(sandbox.fields(&name, "task.started", "id"), ids);
        assert_eq!(sandbox.fields(&name, "task.ended", "state"), ["passed"; TASKS]);
        let checks = sandbox.events(&name, "task.checked");
        for id in ids {
            let checks = checks.iter().map(|check| &check["data"]).filter(|check| check["id"] == id);
            let rounds: Vec<_> = checks.map(|check| json!([check["round"], check["passed"]])).collect();
            // A stand-in that is killed while it says that it is done does the work when it is resumed.
            if rounds != [json!([1, true])] {
                assert_eq!(rounds, [json!([1, false]), json!([2, true])], "{id}");
                second_rounds += 1;
            }
        }
    }
    assert!(second_rounds > AGENTS * TASKS / 2, "only {second_rounds} tasks had a second round");
}

/// Each task says that it is done before it is, and so takes two rounds.
fn project() -> String {
    let mut file = "[defaults]\nkind = 'claude'\nrestart_limit = 'off'\nbackoff = '100ms'\n".to_owned();
    for agent in 0..AGENTS {
        writeln!(file, "[agents.a{agent}]\ncommand = {}", json!([SHEEPDOG, "stand-in", "claude"])).unwrap();
        for task in 0..TASKS {
            // Each blow may cost the stand-in one step.
            let work = format!("; tool touch {agent}-{task}").repeat(MOST_BLOWS + 1);
            let prompt = format!("think 300ms; reply Done.{work}");
            let check = format!("sleep 0.3; test -e {agent}-{task}");
            writeln!(file, "[[agents.a{agent}.tasks]]\nprompt = {prompt:?}\ndone_when = {check:?}").unwrap();
        }
    }
    file
}
