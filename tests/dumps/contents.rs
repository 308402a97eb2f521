//! What a folder holds, and what it must not.

use std::fs;
use std::os::unix::fs::PermissionsExt;

use minidump::{Minidump, MinidumpHandleDataStream, MinidumpMemoryList, MinidumpModuleList};
use minidump::{MinidumpSystemInfo, MinidumpThreadList, Module};
use sheepdog::model::{Event, Exit, Fact, Trouble};
use sheepdog::process::evidence::Request;

use crate::scene::{Folder, Running, Scene, assert_has, names_in};

#[test]
fn the_minidump_has_threads_stacks_descriptors_and_modules_and_no_heap() {
    let scene = Scene::new();
    let stuck = scene.stuck(&["deadlock"]).asleep();
    let folder = scene.dump(stuck.pid());
    assert_eq!(names_in(&folder.path), ["process.dmp", "report.json", "stacks.txt", "summary.txt"]);
    assert_eq!(fs::metadata(&folder.path).unwrap().permissions().mode() & 0o777, 0o700);
    assert_eq!(folder.text("summary.txt").lines().next(), Some(folder.cause.as_str()));

    let dump = Minidump::read_path(folder.path.join("process.dmp")).unwrap();
    let system: MinidumpSystemInfo = dump.get_stream().unwrap();
    let modules: MinidumpModuleList = dump.get_stream().unwrap();
    let program = modules.iter().find(|module| module.code_file().ends_with("/stuck")).unwrap();
    let threads = dump.get_stream::<MinidumpThreadList>().unwrap().threads;
    let memory = dump.get_memory().unwrap();
    assert_eq!(threads.len(), 3);
    for thread in &threads {
        let context = thread.context(&system, None).unwrap();
        assert!(modules.module_at_address(context.get_instruction_pointer()).is_some());
        let stack = thread.stack_memory(&memory).unwrap();
        let mut words =
            (context.get_stack_pointer()..).step_by(8).map_while(|at| stack.get_memory_at_address::<u64>(at));
        assert!(words.any(|word| (program.base_address()..program.base_address() + program.size()).contains(&word)));
    }
    assert_eq!(dump.get_stream::<MinidumpMemoryList>().unwrap().iter().count(), threads.len());
    let handles = dump.get_stream::<MinidumpHandleDataStream>().unwrap();
    assert!(
        handles
            .iter()
            .any(|handle| handle.object_name.as_ref().is_some_and(|name| name.starts_with("pipe:")))
    );
}

#[test]
fn every_thread_has_a_named_stack_however_the_program_was_linked_and_even_once_it_is_deleted() {
    let without_tables = ["-fno-asynchronous-unwind-tables", "-fno-unwind-tables"];
    for flags in [&["-fPIE", "-pie"][..], &["-no-pie"], &["-fomit-frame-pointer"], &without_tables] {
        let scene = Scene::built_with(flags);
        let stuck = scene.stuck(&["deadlock"]).asleep();
        fs::remove_file(scene.path("stuck")).unwrap();
        let stacks = scene.dump(stuck.pid()).text("stacks.txt");
        assert_eq!(stacks.matches("  take_both_locks  ").count(), 2, "{stacks}");
        assert_has(&stacks, "  main  ");
    }
}

#[test]
fn a_canary_in_the_environment_is_in_no_file_though_it_is_on_the_stack_and_the_command_line() {
    const CANARY: &str = "qzjx-CANARY-vwkq-7391-plmz";
    let scene = Scene::new();
    let mut command = scene.command("sh");
    command.args(["-c", r#"./stuck secret "--token=$CANARY" 5>"$CANARY.log"; true"#]).env("CANARY", CANARY);
    let launcher = Running::start(&mut command).asleep();
    let folder = scene.dump(launcher.pid());
    assert_has(&folder.text("stacks.txt"), "hold_secret");
    assert_has(&folder.cause, "--token=$CANARY");
    let wide: Vec<u8> = CANARY.encode_utf16().flat_map(u16::to_le_bytes).collect();
    for name in names_in(&folder.path) {
        let bytes = fs::read(folder.path.join(&name)).unwrap();
        for piece in CANARY.as_bytes().windows(8).chain([&wide[..]]) {
            assert!(!bytes.windows(piece.len()).any(|held| held == piece), "{name}");
        }
    }
}

#[test]
fn control_characters_reach_neither_the_cause_nor_the_summary() {
    let scene = Scene::new();
    let stuck = scene.stuck(&["parent", "\x1b]0;title\x07\r\n\u{9b}2J"]).asleep();
    let why = "it said \x1b[2J\nthis".into();
    let folder = Folder::capture(&Request { process: Some(stuck.identity()), why, ..scene.request() });
    assert_has(&folder.cause, "title");
    assert!(!folder.cause.contains(char::is_control));
    assert!(!folder.text("summary.txt").replace('\n', "").contains(char::is_control));
    assert_eq!(folder.missing("process.dmp")["reason"], "no dump was asked for");
}

#[test]
fn a_crash_is_written_up_from_the_screen_the_output_and_the_events() {
    let scene = Scene::new();
    let fact = Fact::TroubleFound { trouble: Trouble::Crashed, why: "it fell over".into() };
    let folder = Folder::capture(&Request {
        exit: Some(Exit { code: None, signal: Some(libc::SIGSEGV) }),
        dump: true,
        screen: Some("the screen".into()),
        output: Some("the output".into()),
        events: vec![Event::new("1".into(), jiff::Timestamp::now(), None, None, &fact)],
        ..scene.request()
    });
    assert_eq!(folder.cause, "the process was killed by SIGSEGV");
    assert_eq!([folder.text("screen.txt"), folder.text("output.txt")], ["the screen", "the output"]);
    assert_has(&folder.text("summary.txt"), "crashed: it fell over");
    assert_eq!(folder.missing("stacks.txt")["reason"], "the process had ended");
}

#[test]
fn a_process_that_only_has_the_same_pid_is_not_looked_at() {
    let scene = Scene::new();
    let stranger = scene.stuck(&["sleep"]);
    let mut earlier = stranger.identity();
    earlier.start -= 1;
    let folder = Folder::capture(&Request { process: Some(earlier), dump: true, ..scene.request() });
    assert_eq!(folder.cause, "unknown: the process had already ended");
    assert_eq!(folder.report()["processes"], serde_json::json!([]));
}

#[test]
fn the_tree_has_the_keepers_other_children_but_not_sheepdogs_own() {
    use std::os::unix::process::CommandExt;
    let scene = Scene::new();
    let script = "exec 3<&0; ./stuck witness <&3 & ./stuck sleep >/dev/null & ./stuck as sheepdog ./stuck parent >/dev/null & wait";
    let keeper = Running::start(scene.command("sh").arg0("sheepdog").args(["-c", script])).asleep();
    let main = sheepdog::sys::process::child_identity(keeper.detail);
    let folder =
        Folder::capture(&Request { process: Some(main), keeper: Some(keeper.pid()), ..scene.request() });
    let report = folder.report();
    let commands: Vec<_> =
        report["processes"].as_array().unwrap().iter().map(|found| &found["command"]).collect();
    assert_eq!(commands, ["./stuck witness", "./stuck sleep"]);
}

#[test]
fn a_huge_tree_is_cut_short_and_says_so() {
    let scene = Scene::new();
    let stuck = scene.stuck(&["crowd", "249"]).asleep();
    let folder = scene.dump(stuck.pid());
    folder.blames("waiting for a child");
    assert_eq!(folder.missing("50 more processes")["reason"], "the tree is too large");
}

#[test]
fn where_ptrace_is_refused_the_rest_is_saved_with_how_to_allow_it() {
    let scene = Scene::new();
    let stuck = scene.stuck(&["deadlock"]).asleep();
    let folder = Folder::from(&mut scene.dump_command(Some("without-ptrace"), stuck.pid()));
    folder.blames("threads deadlocked on locks");
    assert_eq!(names_in(&folder.path), ["report.json", "summary.txt"]);
    assert_has(folder.missing("process.dmp")["reason"].as_str().unwrap(), "tracing is forbidden");
    assert_has(&folder.text("summary.txt"), "To allow it, ");
}

#[test]
fn a_process_that_forbids_tracing_still_has_its_tree_saved() {
    let scene = Scene::new();
    let stuck = scene.stuck(&["undumpable"]).asleep();
    let folder = Folder::from(&mut scene.dump_command(Some("without-privilege"), stuck.pid()));
    folder.blames("unknown");
    assert_has(&folder.text("summary.txt"), "stuck undumpable");
    assert!(folder.missing("process.dmp")["allow"].is_string());
}

#[test]
fn with_a_debugger_attached_the_rest_is_saved_and_the_debugger_named() {
    let scene = Scene::new();
    let debugger = scene.stuck(&["debugged"]).asleep();
    let folder = scene.dump(debugger.detail);
    folder.blames("reading stdin");
    assert_has(&folder.text("summary.txt"), &format!("a debugger (pid {}) is attached", debugger.pid()));
    assert!(sheepdog::sys::process::Process::of(debugger.detail).unwrap().is_traced());
}
