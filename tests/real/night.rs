//! A whole night from one `sheepdog.toml`, with nothing around it.

use crate::lab::Lab;
use crate::support::{Outcome, kill_and_wait, until};

/// Only the waits are shorter than a real night's.
const NIGHT: &str = r#"
[defaults]
answer_timeout = "5s"

[agents.early]
command = ["claude", "--permission-mode", "manual", "--allowedTools", "Bash"]
tasks = [
  { prompt = "mend the fence", done_when = "sh check fence" },
  { prompt = "mend the gate %%tool until test -e killed; do sleep 1; done%% please", done_when = "sh check gate" },
  { prompt = "mend the roof", done_when = "sh check roof" },
]

[agents.asker]
command = ["codex", "--sandbox", "danger-full-access", "--ask-for-approval", "never"]
tasks = [{ prompt = "build a shed %%say Oak or pine?%% please", done_when = "sh check shed" }]

[agents.limited]
command = ["codex", "exec", "--sandbox", "danger-full-access"]
tasks = [{ prompt = "dig a well %%usage 30%% please", done_when = "sh check well" }]

[agents.cautious]
command = ["opencode", "--agent", "cautious"]
tasks = [{ prompt = "fell the tree %%1*ask touch approved%% please", done_when = "test ! -e approved" }]

[agents.password]
command = ["gemini", "--yolo"]
tool_timeout = "20s"
tasks = [{ prompt = "open the safe %%1*tool python3 ask.py%% please", done_when = "sh check safe" }]

[agents.spender]
command = ["claude", "-p", "--permission-mode", "manual", "--allowedTools", "Bash"]
max_tokens = 1000
tasks = [{ prompt = "count the sheep %%loop date +%N; sleep 1%% please", done_when = "false" }]
"#;

#[test]
#[ignore = "needs the real CLIs: run lab/test"]
fn five_agents_pass_their_checks_through_every_trouble_and_the_sixth_stops_at_its_budget() {
    let lab = Lab::new();
    lab.write("sheepdog.toml", NIGHT);
    lab.write("check", r#"test -e "$1" || { echo "not yet: %%tool touch $1%% now"; exit 1; }"#);
    lab.write("ask.py", "import getpass; getpass.getpass()");
    Outcome::of(lab.program("git").args(["init", "-q"]).spawn().unwrap()).expect(0, "");

    // It exits 3 if it sees the dialog or the password.
    assert!(matches!(lab.run(&["up"]).code, 0 | 3));
    lab.nth_event("early", "task.started", 2);
    kill_and_wait(lab.daemon_pid());
    lab.write("killed", "");
    // Nothing is asked of sheepdog until the night has got going again by itself.
    until("the second task's work", || lab.work.join("gate").exists());
    until("the third task's work", || lab.work.join("roof").exists());
    for name in ["early", "asker", "limited", "cautious", "password"] {
        lab.wait(name, "done");
    }
    lab.wait("spender", "failed");
    lab.nth_event("spender", "task.ended", 1);

    let report = lab.run(&["report"]).stdout;
    assert!(report.contains("8 tasks: 7 passed, 1 failed."), "{report}");
    assert!(report.contains("spender  task 1 failed") && report.contains("max_tokens"), "{report}");
    assert_eq!(lab.fields("early", "task.started", "id"), ["early:1", "early:2", "early:3"]);
    assert_eq!(lab.fields("early", "task.checked", "passed"), ["false", "true"].repeat(3));
    assert_eq!(lab.fields("asker", "decision", "question"), ["Oak or pine?"]);
    assert_eq!(lab.fields("cautious", "decision", "decision"), ["declined"]);
    assert_eq!(lab.alerts("limited"), ["limited"]);
    assert!(lab.fields("password", "alert", "message")[0].contains("waiting for input"));
}
