//! Probes and dumps.

use std::fs;
use std::path::PathBuf;

use crate::puppet::{self, Puppet};
use crate::support::{Sandbox, eventually, is_alive, until};

#[test]
fn a_probe_that_stops_being_answered_leads_to_evidence_a_kill_and_a_restart() {
    let (sandbox, listener) = (Sandbox::new(), std::net::TcpListener::bind("127.0.0.1:0").unwrap());
    let well = sandbox.work.join("well");
    fs::create_dir(&well).unwrap();
    let tcp = format!("probe=tcp:{}", listener.local_addr().unwrap());
    for (name, probe) in [("asked", "probe=exec:cd well"), ("called", &tcp)] {
        sandbox.start_puppet(name, &[probe, "probe_interval=1s"], "wait");
        until("a first answer", || sandbox.status(name)["last_reply"].is_string());
    }
    drop(listener);
    until("the directory to be let go", || fs::remove_dir(&well).is_ok());
    for name in ["asked", "called"] {
        sandbox.nth_event(name, "run.started", 2);
        assert_eq!(sandbox.remedies(name), ["kill", "restart"]);
        assert!(PathBuf::from(&sandbox.fields(name, "evidence", "path")[0]).join("summary.txt").exists());
    }
}

#[test]
fn a_dump_names_a_deadlock_holds_no_environment_and_leaves_the_process_alive() {
    const CANARY: &str = "qzjx-CANARY-vwkq-7391-plmz";
    let (sandbox, mut command) = (Sandbox::new(), puppet::command("deadlock ready"));
    let stuck = Puppet::start(command.arg(CANARY).env("CANARY", CANARY).current_dir(&sandbox.work));
    let pid = sandbox.pid_in("ready").to_string();
    let saved = eventually("the deadlock", || {
        Some(sandbox.json(&["dump", "--pid", &pid]))
            .filter(|saved| saved["cause"].to_string().contains("deadlock"))
    });
    let folder = PathBuf::from(saved["path"].as_str().unwrap());
    let stacks = fs::read_to_string(folder.join("stacks.txt")).unwrap();
    // Microsoft's linker keeps the names of a program's own functions in another file.
    let waiting_in = if cfg!(target_env = "msvc") { "RtlAcquireSRWLockExclusive" } else { "take_both_locks" };
    assert_eq!(stacks.matches(waiting_in).count(), 2, "{stacks}");
    assert!(is_alive(stuck.pid()));

    let wide: Vec<u8> = CANARY.encode_utf16().flat_map(u16::to_le_bytes).collect();
    for file in fs::read_dir(&folder).unwrap().map(|file| file.unwrap().path()) {
        let bytes = fs::read(&file).unwrap();
        // Any eight bytes of it could be one word of a stack.
        let mut pieces = CANARY.as_bytes().windows(8).chain([&wide[..]]);
        assert!(pieces.all(|piece| memchr::memmem::find(&bytes, piece).is_none()), "{}", file.display());
    }
    if sheepdog::sys::inspect::NO_MINIDUMP.is_none() {
        assert_can_be_unwound(folder.join("process.dmp"));
    }
}

/// By an independent reader: each thread has its place in the code, and a stack with a caller on it.
fn assert_can_be_unwound(path: PathBuf) {
    use minidump::{Minidump, MinidumpModuleList, MinidumpSystemInfo, MinidumpThreadList};
    let dump = Minidump::read_path(path).unwrap();
    let (system, memory) = (dump.get_stream::<MinidumpSystemInfo>().unwrap(), dump.get_memory().unwrap());
    let (modules, threads) = (
        dump.get_stream::<MinidumpModuleList>().unwrap(),
        dump.get_stream::<MinidumpThreadList>().unwrap().threads,
    );
    assert!(threads.len() >= 2);
    for thread in &threads {
        let (context, stack) =
            (thread.context(&system, None).unwrap(), thread.stack_memory(&memory).unwrap());
        assert!(modules.module_at_address(context.get_instruction_pointer()).is_some());
        let mut words =
            (context.get_stack_pointer()..).step_by(8).map_while(|at| stack.get_memory_at_address(at));
        assert!(words.any(|word| modules.module_at_address(word).is_some()));
    }
}

#[test]
#[cfg_attr(
    all(windows, target_env = "gnu"),
    ignore = "Wine, which runs this build, leaves handles out of a dump"
)]
#[cfg_attr(target_os = "macos", ignore = "macOS allows no minidump")]
fn a_dump_lists_what_the_process_has_open() {
    let sandbox = Sandbox::new();
    let _holder = Puppet::start(puppet::command("lock held, pid ready, wait").current_dir(&sandbox.work));
    let saved = sandbox.json(&["dump", "--pid", &sandbox.pid_in("ready").to_string()]);
    let dump =
        minidump::Minidump::read_path(PathBuf::from(saved["path"].as_str().unwrap()).join("process.dmp"))
            .unwrap();
    let handles = dump.get_stream::<minidump::MinidumpHandleDataStream>().unwrap().handles;
    // Windows gives a file's type, and not always its name.
    let is_the_file = |handle: &minidump::MinidumpHandleDescriptor| {
        handle.type_name.as_deref() == Some("File")
            || handle.object_name.as_ref().is_some_and(|name| name.ends_with("held"))
    };
    assert!(handles.iter().any(is_the_file), "{handles:?}");
}

#[test]
fn a_probe_whose_program_is_missing_counts_as_no_miss() {
    let sandbox = Sandbox::new();
    sandbox.start_puppet("app", &["probe=exec:no-such-probe --now"], "wait");
    let check = sandbox.json(&["check", "app"]).to_string();
    assert!(check.contains("cannot be run") && check.contains(r#""consecutive_failures":0"#), "{check}");
}

#[test]
fn a_cli_is_probed_by_a_resize_only_where_that_is_known_to_reach_it() {
    let sandbox = Sandbox::new();
    sandbox.start("app", &["kind=claude"], &["sheepdog", "stand-in", "claude"]);
    sandbox.wait("app", "idle");
    assert_eq!(sandbox.run(&["check", "app"]).stderr.contains("has no probe"), cfg!(windows));
}
