//! `run` in a pipeline, and headless agents.

use std::io::{BufRead, BufReader, Read, Write};
use std::process::Stdio;

use crate::person::Person;
use crate::support::{Outcome, Sandbox, Signal, is_alive, signal};

#[test]
fn run_passes_a_byte_through_and_adds_nothing() {
    let sandbox = Sandbox::new();
    let outcome = Sandbox::feed(&mut sandbox.command(&["run", "--", "cat"]), "x");
    assert_eq!((outcome.code, &*outcome.stdout, &*outcome.stderr), (0, "x", ""));
    assert_eq!(sandbox.json(&["ls"]), serde_json::json!([]));
}

#[test]
fn megabytes_of_binary_data_pass_through_unchanged() {
    let sandbox = Sandbox::new();
    let mut random = fastrand::Rng::with_seed(1);
    let data: Vec<u8> = std::iter::repeat_with(|| random.u8(..)).take(6 << 20).collect();
    let mut run = sandbox.command(&["run", "--", "cat"]).stdin(Stdio::piped()).spawn().unwrap();
    let (mut stdin, input) = (run.stdin.take().unwrap(), &data);
    let output = std::thread::scope(|scope| {
        scope.spawn(move || stdin.write_all(input));
        run.wait_with_output().unwrap()
    });
    assert!(output.status.success() && output.stdout == data, "{} bytes came back", output.stdout.len());
}

#[test]
fn a_failing_command_runs_once_and_run_returns_its_code() {
    let sandbox = Sandbox::new();
    let outcome =
        sandbox.run(&["run", "--", "sh", "-c", "echo ran >> runs; echo out; echo err >&2; exit 42"]);
    outcome.expect(42, "err\n");
    assert_eq!((&*outcome.stdout, &*sandbox.read("runs")), ("out\n", "ran\n"));
    assert_eq!(sandbox.run(&["run", "--", "sh", "-c", "kill -9 $$"]).code, 137);
}

#[test]
fn run_returns_124_at_its_time_limit() {
    let sandbox = Sandbox::new();
    sandbox.run(&["run", "--set", "max_runtime=200ms", "--", "sleep", "600"]).expect(124, "max_runtime");
}

#[test]
fn term_to_a_piped_run_stops_the_whole_tree() {
    let sandbox = Sandbox::new();
    let script = "sleep 600 & echo $! > child; echo $$ > main; wait";
    let run = sandbox.command(&["run", "--", "sh", "-c", script]).spawn().unwrap();
    let tree = [sandbox.pid_in("main"), sandbox.pid_in("child")];
    signal(run.id(), Signal::TERM);
    assert_eq!((Outcome::of(run).code, tree.map(is_alive)), (143, [false; 2]));
}

#[test]
fn a_reader_that_has_had_enough_ends_the_command() {
    let sandbox = Sandbox::new();
    let mut run = sandbox.command(&["run", "--", "sh", "-c", "echo $$ > main; exec yes"]).spawn().unwrap();
    assert_eq!(BufReader::new(run.stdout.take().unwrap()).lines().next().unwrap().unwrap(), "y");
    let outcome = Outcome::of(run);
    assert_eq!((outcome.code, &*outcome.stderr), (141, ""));
    assert!(!is_alive(sandbox.pid_in("main")));
}

#[test]
fn a_slow_reader_loses_nothing_of_a_command_that_has_ended() {
    let sandbox = Sandbox::new();
    let script = "head -c 200000 /dev/zero; echo $$ > main";
    let mut run = sandbox.command(&["run", "--name", "a", "--", "sh", "-c", script]).spawn().unwrap();
    sandbox.pid_in("main");
    sandbox.wait("a", "done");
    let mut output = Vec::new();
    run.stdout.take().unwrap().read_to_end(&mut output).unwrap();
    assert_eq!((Outcome::of(run).code, output.len()), (0, 200_000));
}

#[test]
fn a_headless_agent_that_reads_stdin_to_its_end_gets_that_end_at_once() {
    let sandbox = Sandbox::new();
    let headless = ["sh", "-c", "echo read $(wc -c) bytes", "claude", "-p"];
    sandbox.start("background", &["kind=claude"], &headless);
    sandbox.wait("background", "done");
    assert_eq!(sandbox.ok(&["logs", "background"]), "read 0 bytes\n");

    let run = [&["run", "--kind", "claude", "--"], &headless[..]].concat();
    let mut person = Person::runs(&sandbox, &run);
    person.sees("read 0 bytes");
    assert_eq!(person.exit_code(), 0);
    assert_eq!(Sandbox::feed(&mut sandbox.command(&run), "piped").stdout, "read 5 bytes\n");
}

#[test]
fn a_management_command_is_executed_without_a_daemon() {
    let sandbox = Sandbox::new();
    let outcome = sandbox.run(&["run", "--kind", "claude", "--", "echo", "claude", "--version"]);
    assert_eq!((outcome.code, &*outcome.stdout, sandbox.home.exists()), (0, "claude --version\n", false));
}

#[test]
#[cfg_attr(not(target_os = "linux"), ignore = "needs /proc")]
fn a_command_inherits_the_caller_s_limits_substitutions_and_order_of_output() {
    let sandbox = Sandbox::new();
    sandbox.ok(&["daemon", "start"]);
    let script = "ulimit -Sn 333; for i in 1 2 3; do echo o$i; echo e$i >&2; done >expected 2>&1
        sheepdog run -- sh -c 'for i in 1 2 3; do echo o$i; echo e$i >&2; done' 2>&1 | cmp - expected &&
        echo substituted | sheepdog run -- sh -c 'ulimit -Sn; cat $0' /dev/fd/7 7<&0 </dev/null";
    let outcome = Outcome::of(sandbox.program("sh").args(["-c", script]).spawn().unwrap());
    assert_eq!(outcome.expect(0, "").stdout, "333\nsubstituted\n");
    sandbox.run(&["start", "a", "--", "cat", "/dev/fd/7"]).expect(2, "name a file instead");
}
