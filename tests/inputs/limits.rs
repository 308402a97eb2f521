//! Input past each limit of `docs/reference/limits.md`, given to a binary that has little memory to take it in.

use std::fs::{self, File};
use std::io::{Read, Write};
use std::path::Path;
use std::process::Command;

use serde_json::json;
use sheepdog::client::Connection;
use sheepdog::keeper::headless_output::HeadlessOutput;
use sheepdog::kinds::parse::parse_payload;
use sheepdog::model::Kind;
use sheepdog::protocol::frame::Channel;
use sheepdog::protocol::keeper::{Headless, ToKeeper};
use sheepdog::sys::socket;

use crate::spellings::hooked;
use crate::support::{Outcome, SHEEPDOG, Sandbox, eventually, until};

/// The cap on the heap, in MiB.
const CAP: usize = 48;

/// The binary under the cap, which a daemon that it starts and that daemon's keepers inherit.
fn capped(sandbox: &Sandbox, arguments: &[&str]) -> Command {
    let mut command = sandbox.program("sh");
    // macOS refuses so low a cap, which leaves the answers to be checked.
    let cap = if cfg!(target_os = "linux") { format!("ulimit -d {}", CAP << 10) } else { "true".into() };
    let script = format!(r#"{cap} && exec "$0" "$@""#);
    command.args(["-c", &script, SHEEPDOG]).args(arguments);
    command
}

fn run(sandbox: &Sandbox, arguments: &[&str]) -> Outcome {
    Outcome::of(capped(sandbox, arguments).spawn().unwrap())
}

/// A file of 1 GiB that takes no room.
fn huge(sandbox: &Sandbox, name: &str) {
    File::create(sandbox.write(name, "")).unwrap().set_len(1 << 30).unwrap();
}

/// Where each kind of file that a person writes goes, and a command that reads it.
const WRITTEN: [(&str, &[&str]); 3] = [
    ("sheepdog.toml", &["up", "--dry-run"]),
    ("../home/config.toml", &["start", "a", "--", "true"]),
    ("../home/kinds/mine.toml", &["explain", "--kind", "mine", "--screen", "/dev/null"]),
];

#[test]
fn a_settings_file_that_is_huge_or_endless_is_refused() {
    for (name, command) in WRITTEN {
        let sandbox = Sandbox::new();
        let assert_refused = || _ = run(&sandbox, command).expect(1, "a file of at most 1 MiB");
        huge(&sandbox, name);
        assert_refused();
        for make in [r#"ln -s /dev/zero "$0""#, r#"mkfifo "$0""#] {
            fs::remove_file(sandbox.work.join(name)).unwrap();
            assert!(sandbox.program("sh").args(["-c", make, name]).status().unwrap().success());
            assert_refused();
        }
    }
}

#[test]
fn settings_that_are_nested_too_deep_are_refused() {
    let deep = 10_000;
    let texts = [
        format!("a = {}{}", "[".repeat(deep), "]".repeat(deep)),
        format!("a = {}1{}", "{a=".repeat(deep), "}".repeat(deep)),
        format!("a{} = 1", ".a".repeat(deep)),
        format!("[a{}]", ".a".repeat(deep)),
    ];
    for (name, command) in WRITTEN {
        let sandbox = Sandbox::new();
        for text in &texts {
            sandbox.write(name, text);
            run(&sandbox, command).expect(1, "line 1").expect(1, "recurs");
        }
    }
}

#[test]
fn a_settings_file_at_the_limit_is_read() {
    let sandbox = Sandbox::new();
    let agent = "[agents.a]\ncommand = 'true'\n#";
    sandbox.write("sheepdog.toml", agent.to_owned() + &"x".repeat((1 << 20) - agent.len()));
    run(&sandbox, &["up", "--dry-run"]).expect(0, "");
}

#[test]
fn a_value_past_its_limit_is_refused() {
    let sandbox = Sandbox::new();
    let agent = |line: String| format!("[agents.a]\ncommand = 'true'\n{line}");
    let cases = [
        (agent(format!("prompt = '{}'", "x".repeat(100_001))), "over 100,000 bytes"),
        (agent(format!("nudge = '{}'", "x".repeat(10_001))), "over 10,000 bytes"),
        (agent("tool_timeout = '3651d'".into()), "more than ten years"),
        (agent("probe_interval = '9ms'".into()), "at least 10ms"),
        (agent("log_limit = 1023".into()), "1KiB or more"),
        (agent("loop_repeats = 101".into()), "2 to 100"),
        (agent(format!("kind = '{}'", "x".repeat(25))), "1 to 24"),
        (format!("[agents.{}]", "x".repeat(65)), "1 to 64"),
    ];
    for (text, cause) in cases {
        sandbox.write("sheepdog.toml", text);
        run(&sandbox, &["up", "--dry-run"]).expect(1, cause);
    }
    sandbox.configure(&"[[alerts]]\ncommand = 'true'\n".repeat(33));
    run(&sandbox, &["alerts", "test"]).expect(1, "line 65: there may be at most 32");
}

#[test]
fn a_pattern_that_would_be_huge_or_is_nested_too_deep_is_refused() {
    let (sandbox, (name, command)) = (Sandbox::new(), WRITTEN[2]);
    for pattern in ["((a{1000}){1000}){1000}".into(), "(".repeat(1000) + &")".repeat(1000)] {
        sandbox.write(name, format!("[[screen.rules]]\nscene = 'busy'\npattern = '{pattern}'"));
        run(&sandbox, command).expect(1, "line 3").expect(1, "is not a valid pattern");
    }
}

#[test]
fn a_huge_lock_screen_or_file_of_a_cli_s_settings_is_refused() {
    let sandbox = Sandbox::new();
    huge(&sandbox, "huge");
    for file in ["huge", "/dev/zero"] {
        assert_eq!(run(&sandbox, &["lock", file, "--json"]).json()["state"], "stale");
        run(&sandbox, &["explain", "--kind", "claude", "--screen", file]).expect(1, "over 1 MiB");
    }
    let (settings, install) = ("../user/.claude/settings.json", ["hooks", "install", "--kind", "claude"]);
    huge(&sandbox, settings);
    run(&sandbox, &install).expect(1, "over 1 MiB");
    sandbox.write(settings, "[".repeat(100_000));
    run(&sandbox, &install).expect(1, "nesting");
}

#[test]
fn a_payload_that_is_too_long_wide_or_deep_in_one_field_is_cut_and_its_event_kept() {
    let sandbox = Sandbox::new();
    let responses = [
        format!(r#""{}""#, "x".repeat(900_000)),
        format!("[{}0]", r#"{"":0},"#.repeat(140_000)),
        format!("[{}0]", r#"["]",{"}":"\"["}],"#.repeat(50_000)),
        r#"{"a":["#.repeat(100_000) + &"]}".repeat(100_000),
    ];
    for response in responses {
        let payload = format!(r#"{{"tool_response": {response}, "hook_event_name": "PostToolUse"}}"#);
        let event = hooked(&sandbox, &mut capped(&sandbox, &["hook"]), payload.as_bytes());
        assert_eq!(event.unwrap()["event"], "PostToolUse");
    }
}

#[test]
fn a_payload_that_is_too_large_even_when_cut_is_refused() {
    let sandbox = Sandbox::new();
    let hook = |payload: &str| hooked(&sandbox, &mut capped(&sandbox, &["hook"]), payload.as_bytes());
    assert!(hook(&format!("[{}0]", r#"{"":0},"#.repeat(140_000))).unwrap_err().contains("100,000 values"));

    let long = format!("[{}0]", format!(r#""{}","#, "x".repeat(60_000)).repeat(1000));
    let complaint = hook(&long).unwrap_err();
    // A busy machine may run out of time first.
    assert!(complaint.contains("over 8 MiB") || complaint.contains("within 500 ms"), "{complaint}");
    assert!(parse_payload(&long.as_bytes()[..9 << 20]).unwrap_err().to_string().contains("over 8 MiB"));
}

#[test]
fn a_recording_that_is_too_large_deep_or_long_in_time_is_refused() {
    let sandbox = Sandbox::new();
    huge(&sandbox, "night");
    run(&sandbox, &["replay", "night"]).expect(1, "longer than 512 MiB");
    let event =
        |data: String| format!(r#"{{"time": "2026-12-25T05:00:00Z", "type": "hook", "data": {data}}}"#);
    let hook = |t: u32| format!("{}\n", json!({"t": t, "payload": {"hook_event_name": "Stop"}}));
    let tiny_objects = format!("[{}0]", r#"{"":0},"#.repeat(400_000));
    let cases = [
        (format!(r#"{{"t": 0, "payload": {tiny_objects}}}"#), "line 1: the payload has over 100,000 values"),
        (event(tiny_objects), "line 1: its `data` is over 2 MiB"),
        (event("[".repeat(100_000) + &"]".repeat(100_000)), "recursion limit"),
        (hook(0) + &hook(367 * 86_400), "it spans 367 days"),
    ];
    for (recording, cause) in cases {
        sandbox.write("night", recording);
        run(&sandbox, &["replay", "night"]).expect(1, cause);
    }
}

#[test]
fn a_spool_entry_that_is_huge_or_deep_is_set_aside() {
    let sandbox = Sandbox::new();
    huge(&sandbox, "../home/spool/huge.json");
    sandbox.write("../home/spool/deep.json", r#"{"a":"#.repeat(100_000));
    run(&sandbox, &["daemon", "start"]).expect(0, "");
    until("both to be set aside", || {
        fs::read_dir(sandbox.home.join("spool.aside")).map_or(0, Iterator::count) == 2
    });
}

fn assert_hangs_up_on_a_huge_message(path: &Path) {
    let mut stream = socket::connect(path).unwrap();
    stream.set_nonblocking(false).unwrap();
    stream.write_all(&[&((16 << 20) + 1_u32).to_be_bytes()[..], &[0]].concat()).unwrap();
    assert_eq!(stream.read(&mut [0]).unwrap(), 0);
}

#[test]
fn a_huge_message_costs_only_its_connection() {
    let sandbox = Sandbox::new();
    run(&sandbox, &["start", "a", "--", "sleep", "600"]).expect(0, "");
    let pids = || (sandbox.daemon_pid(), sandbox.status("a")["keeper_pid"].clone());
    let before = pids();
    assert_hangs_up_on_a_huge_message(&sandbox.home.join("daemon.sock"));
    assert_hangs_up_on_a_huge_message(&sandbox.home.join("agents/a/keeper.sock"));
    assert_eq!(pids(), before);
}

#[test]
fn a_keeper_turns_away_connections_past_its_limit_and_keeps_its_agent() {
    let sandbox = Sandbox::new();
    run(&sandbox, &["start", "a", "--", "sh", "-c", "echo here; sleep 600"]).expect(0, "");
    let (pid, path) = (sandbox.pid("a"), sandbox.home.join("agents/a/keeper.sock"));
    let served = || {
        let mut keeper = Connection::open(&path).unwrap();
        keeper.send(&ToKeeper::Screen).and_then(|()| keeper.receive(None)).ok().map(|_| keeper)
    };
    let held: Vec<_> = std::iter::from_fn(served).take(100).collect();
    assert_eq!(held.len(), 63, "the daemon has the 64th");
    drop(held);
    sandbox.wait_for_screen("a", "here");
    assert_eq!(sandbox.pid("a"), pid);
}

#[test]
fn a_document_that_is_too_long_to_hold_is_passed_on_whole_from_then_on() {
    let mut transcript = HeadlessOutput::new(Headless { kind: Kind::named("claude"), is_one_document: true });
    let mebibyte = vec![b'x'; 1 << 20];
    let passed_on: Vec<_> =
        (0..66).map(|_| transcript.take(Channel::Stdout, &mebibyte).len() >> 20).collect();
    assert_eq!(passed_on, [&[0; 64][..], &[65, 1]].concat());
    assert!(transcript.into_document().is_empty());
}

#[test]
fn an_answer_may_be_larger_than_a_request() {
    let sandbox = Sandbox::new();
    for number in 0..400 {
        let hook = json!({"event": "UserPromptSubmit", "prompt": "\u{1}".repeat(8000)});
        let event =
            json!({"id": number.to_string(), "time": jiff::Timestamp::now(), "kind": "claude", "hook": hook});
        sandbox.write(&format!("../home/spool/{number}.json"), event.to_string());
    }
    sandbox.ok(&["daemon", "start"]);
    until("the spool to empty", || fs::read_dir(sandbox.home.join("spool")).unwrap().next().is_none());
    assert_eq!(sandbox.ok(&["events"]).matches("UserPromptSubmit").count(), 400);
}

#[test]
fn a_body_that_is_huge_or_made_of_tiny_objects_leaves_the_daemon_running() {
    let sandbox = Sandbox::new();
    sandbox.configure("[daemon]\nlisten = '127.0.0.1:0'");
    run(&sandbox, &["daemon", "start"]).expect(0, "");
    let (daemon, token) = (sandbox.json(&["daemon", "status"]), sandbox.ok(&["daemon", "token"]));
    let address = daemon["listen"].as_str().unwrap();
    let post = |length: usize, body: &str| {
        let mut stream = std::net::TcpStream::connect(address).unwrap();
        let head = format!("Host: {address}\r\nAuthorization: Bearer {}", token.trim());
        write!(stream, "POST /hooks HTTP/1.1\r\n{head}\r\nContent-Length: {length}\r\n\r\n{body}").unwrap();
        std::io::read_to_string(stream).unwrap()
    };
    assert!(post(1 << 30, "").starts_with("HTTP/1.1 413"));
    let body = format!(r#"{{"a": [{}0], "hook_event_name": "Stop"}}"#, r#"{"":0},"#.repeat(590_000));
    assert!(post(body.len(), &body).starts_with("HTTP/1.1 200"));
    assert_eq!(sandbox.daemon_pid(), daemon["pid"]);
}

#[test]
fn a_headless_line_that_never_ends_is_passed_on_whole() {
    let sandbox = Sandbox::new();
    let script = format!("head -c {} /dev/zero", (CAP + 1) << 20);
    let outcome = run(&sandbox, &["run", "--kind", "claude", "--", "sh", "-c", &script, "claude", "-p"]);
    assert_eq!((outcome.code, outcome.stdout.len()), (0, (CAP + 1) << 20), "{}", outcome.stderr);
}

#[test]
#[cfg_attr(not(target_os = "linux"), ignore = "only Linux has prlimit")]
fn an_escape_sequence_that_never_ends_is_cut() {
    let sandbox = Sandbox::new();
    let script = format!(
        r"printf '\033]0;'; head -c {} /dev/zero | tr '\0' x; printf '\007after'; sleep 600",
        9 << 20
    );
    // The keeper alone is capped, and tightly: a debug build reads output slowly.
    sandbox.start_script("a", &[], &format!("until [ -e go ]; do sleep 0.05; done; {script}"));
    let keeper = eventually("the keeper", || sandbox.status("a")["keeper_pid"].as_u64());
    let cap =
        sandbox.program("prlimit").args([format!("--pid={keeper}"), format!("--data={}", 8 << 20)]).status();
    assert!(cap.unwrap().success());
    sandbox.write("go", "");
    sandbox.wait_for_screen("a", "after");
    assert_eq!(sandbox.status("a")["keeper_pid"], keeper);
}
