//! Dumps of large real programs.

use std::path::Path;

use crate::lab::Lab;
use crate::support::eventually;

fn dump(lab: &Lab, name: &str) -> (String, String) {
    let saved = lab.json(&["dump", name]);
    let folder = Path::new(saved["path"].as_str().unwrap());
    let dump = minidump::Minidump::read_path(folder.join("process.dmp")).unwrap();
    assert!(dump.get_stream::<minidump::MinidumpThreadList>().unwrap().threads.len() > 1);
    (saved["cause"].as_str().unwrap().into(), std::fs::read_to_string(folder.join("stacks.txt")).unwrap())
}

#[test]
#[ignore = "needs the real Claude Code: run lab/test"]
fn claude_code_dumps_with_its_tool_named_and_carries_on() {
    let lab = Lab::new();
    lab.claude("api", &[], "@@tool mkfifo go; echo $$ >shell; cat go@@");
    lab.pid_in("shell");

    let (_, stacks) = eventually("the tool to be blamed", || {
        Some(dump(&lab, "api")).filter(|(cause, _)| cause.contains("`cat go`"))
    });

    assert!(stacks.contains("__libc_start_main") && stacks.contains("HTTP Client"), "{stacks}");
    lab.write("go", "now");
    lab.wait_for_turn("api", 1);
    assert_eq!(lab.remedies("api"), [""; 0]);
}

#[test]
#[ignore = "needs node: run lab/test"]
fn a_busy_node_process_dumps_with_named_stacks() {
    let lab = Lab::new();
    lab.start("spin", &[], &["node", "-e", "console.log('spinning'); for (;;) {}"]);
    lab.wait_for_screen("spin", "spinning");
    // The loop first waits for the disk, which brings in the code of node's optimizing compiler.
    let (_, stacks) = eventually("a busy loop to be blamed", || {
        Some(dump(&lab, "spin")).filter(|(cause, _)| cause.starts_with("busy loop"))
    });
    assert!(stacks.contains("v8::internal::Execution::Call"), "{stacks}");
}
