//! Filling a home with some of everything that it can hold.

use std::fs;

use serde_json::{Value, json};
use sheepdog::kinds::parse;
use sheepdog::model::{HookEvent, Kind};
use sheepdog::state::spool::Spool;

use super::{ANSWERS, answers, each, sandbox, text};
use crate::support::{Outcome, Sandbox, until};

/// The first receiver fails until there is a file for it, and the second for good.
const CONFIG: &str = r#"[defaults]
probe = "off"
start_timeout = "off"

[daemon]
events_kept = "off"

[slots.review]
subagent_types = ["reviewer"]

[[alerts]]
command = 'test -e "$HOME/told" && cat >>"$HOME/told"'

[[alerts]]
command = "exit 127"
"#;

const PROJECT: &str = r#"[agents.server]
command = "echo serving; exec sleep 600"
restart = "always"
keep = ["postgres *"]
max_memory = "4GiB"
env = { PORT = 8080 }
"#;

/// A home whose daemon has stopped while its agents were in every kind of phase.
pub fn busy_night() -> Sandbox {
    let mut sandbox = sandbox();
    sandbox.set("MARK", "an heirloom").configure(CONFIG);
    converse(&sandbox);
    sandbox.write("sheepdog.toml", PROJECT);
    sandbox.ok(&["up"]);
    sandbox.wait_for_screen("server", "serving");
    sandbox.ok(&["pause", "server"]);
    let mut holder = sandbox.command(&["slot", "run", "build", "--", "sleep", "600"]).spawn().unwrap();
    until("the slot to be taken", || sandbox.ok(&["events"]).matches("slot.taken").count() == 2);
    end(&sandbox);

    let mut answers = answers(&sandbox);
    sandbox.ok(&["daemon", "stop"]);
    answers["alerts"] = sandbox.json(&["alerts", "ls"]);
    assert!(each(&answers["alerts"]).any(|letter| letter["state"] == "pending"));
    let busy = each(&answers["agents"]).find(|agent| agent["name"] == "busy").unwrap();
    hook(&sandbox, busy, "PostToolUse", json!({"tool_name": "Bash", "tool_use_id": "t1"}));
    hook(&sandbox, busy, "Stop", json!({"last_assistant_message": "The tests pass"}));
    let spooled = Spool::at(sandbox.home.join("spool")).entries();
    answers["spooled"] = spooled.iter().map(|entry| entry.read().unwrap().id).collect();
    fs::write(sandbox.home.join(ANSWERS), format!("{answers:#}\n")).unwrap();
    holder.kill().and_then(|()| holder.wait()).unwrap();
    sandbox
}

fn converse(sandbox: &Sandbox) {
    let tool = json!({"tool_name": "Bash", "tool_use_id": "t1", "tool_input": {"command": "cargo test"}});
    let subagent = |id, r#type| json!({"agent_id": id, "agent_type": r#type});
    let agents = [
        ("idle", "idle", vec![("Stop", json!({"last_assistant_message": "C'est fait ✓"}))]),
        ("asking", "needs_you", vec![("PreToolUse", tool.clone()), ("PermissionRequest", tool.clone())]),
        (
            "limited",
            "limited",
            vec![("StopFailure", json!({"error": "rate_limit", "last_assistant_message": LIMIT}))],
        ),
        (
            "busy",
            "tool",
            vec![
                ("SubagentStart", subagent("a1", "Explore")),
                ("SubagentStop", subagent("a1", "Explore")),
                ("SubagentStart", subagent("a2", "reviewer")),
                ("PreToolUse", tool),
            ],
        ),
    ];
    for (name, phase, events) in agents {
        sandbox.start(name, &[], &["claude", "--model", "opus"]);
        until("its output", || sandbox.ok(&["logs", name]).contains("heirloom"));
        let agent = sandbox.status(name);
        hook(sandbox, &agent, "SessionStart", json!({"source": "startup", "cwd": sandbox.work}));
        hook(sandbox, &agent, "UserPromptSubmit", json!({"prompt": "Fix the failing tests"}));
        events.into_iter().for_each(|(event, fields)| hook(sandbox, &agent, event, fields));
        sandbox.wait(name, phase);
    }

    // The hook itself would record whichever program is running these tests.
    let payload =
        json!({"hook_event_name": "UserPromptSubmit", "session_id": "watched", "cwd": sandbox.work});
    let (hook, time) =
        (parse::reduce_payload(Kind::named("claude"), &payload).unwrap(), jiff::Timestamp::now());
    let event = HookEvent {
        id: "w1".into(),
        time,
        agent: None,
        run: None,
        kind: Kind::named("claude"),
        process: None,
        hook,
    };
    Spool::at(sandbox.home.join("spool")).put(&event, true).unwrap();
    sandbox.ok(&["hook", "--flush"]);
    until("the watched agent", || sandbox.ok(&["ls"]).contains("claude-watched"));
}

const LIMIT: &str = "You've hit your usage limit. Try again in 5 hours";

fn end(sandbox: &Sandbox) {
    sandbox.start_script("done", &["log_limit=1KiB"], "seq 200");
    sandbox.start_script("failed", &["restart_limit=1"], "echo out of luck; exit 7");
    sandbox.start_script("stopped", &["terminal=false"], "echo on pipes; exec sleep 600");
    until("its output", || sandbox.ok(&["logs", "stopped"]).contains("on pipes"));
    sandbox.ok(&["stop", "stopped"]);
    Outcome::of(sandbox.command(&["run", "--", "echo", "unnamed"]).spawn().unwrap()).expect(0, "");
    sandbox.wait("done", "done");
    sandbox.wait("failed", "failed");
    sandbox.nth_event("failed", "evidence", 1);
    until("the ended to come to rest", || {
        let agents = sandbox.json(&["ls", "--all"]);
        each(&agents).all(|agent| agent["pid"].is_u64() || agent["keeper_pid"].is_null())
    });
    until("an alert to be dead", || sandbox.ok(&["alerts", "ls", "--json"]).contains("dead"));
}

fn hook(sandbox: &Sandbox, agent: &Value, event: &str, mut payload: Value) {
    let name = text(&agent["name"]);
    (payload["hook_event_name"], payload["session_id"]) = (event.into(), format!("of-{name}").into());
    let stdin = fs::File::open(sandbox.write("payload", payload.to_string())).unwrap();
    let mut hook = sandbox.command(&["hook"]);
    hook.env("SHEEPDOG_AGENT", name).env("SHEEPDOG_RUN", text(&agent["run"])).stdin(stdin);
    assert_eq!(Outcome::of(hook.spawn().unwrap()).stderr, "");
}
