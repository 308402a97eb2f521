//! Whatever it is given, the hook exits 0 and prints nothing on stdout.

use std::ffi::OsStr;
use std::io::Write;
use std::os::fd::OwnedFd;
use std::os::unix::ffi::OsStrExt;
use std::process::Stdio;
use std::time::Instant;

use sheepdog::hook::STDIN_PATIENCE;

use crate::mock::Mock;
use crate::scene::{VITAL, feed, harmless, hook, payload, unshared, waiting, without_daemon};
use crate::support::{Outcome, Process, SHEEPDOG, Sandbox, Signal, process, until};

#[test]
fn bad_flags_are_reported_and_the_event_is_kept() {
    let sandbox = without_daemon();
    let mistakes =
        [&["--frob"][..], &["--kind"], &["--kind=no such"], &["-x", "y"], &[""], &["--kind", "claude", "-h"]];
    for arguments in mistakes {
        assert!(hook(&sandbox, arguments, payload(VITAL, "a")).starts_with("sheepdog hook: "));
    }
    feed(sandbox.command(&["hook"]).arg(OsStr::from_bytes(b"\xff")), payload(VITAL, "a"));
    assert_eq!(waiting(&sandbox).len(), mistakes.len() + 1);
}

#[test]
fn input_that_is_no_payload_is_reported_and_nothing_is_kept() {
    let (sandbox, deep) = (without_daemon(), "[".repeat(100_000));
    for input in
        [&b""[..], b" \n", b"{\"hook_event_name\":", b"}", b"[]", b"{}", b"\xff\xfe\0", deep.as_bytes()]
    {
        assert!(hook(&sandbox, &[], input).contains("payload"));
    }
    assert!(waiting(&sandbox).is_empty());
}

#[test]
fn a_hundred_megabytes_of_input_are_survived() {
    let (sandbox, filler) = (without_daemon(), "x".repeat(100 << 20));
    assert!(!hook(&sandbox, &[], &filler).is_empty());
    let huge = format!(r#"{{"tool_response": "{filler}", "hook_event_name": "Stop", "tool_use_id": "a"}}"#);
    // A loaded machine may not pass that much in the time allowed, and then the hook says so.
    let stderr = hook(&sandbox, &[], huge);
    assert!(waiting(&sandbox) == ["a"] || stderr.contains("within 500 ms"), "{stderr}");
}

#[test]
fn a_stdin_that_never_closes_is_not_waited_for() {
    let sandbox = without_daemon();
    for (input, said) in
        [(String::new(), "within 500 ms"), ("{\"a\":".into(), "within"), (payload(VITAL, "a"), "")]
    {
        let (reader, mut writer) = std::io::pipe().unwrap();
        writer.write_all(input.as_bytes()).unwrap();
        assert!(
            harmless(Outcome::of(sandbox.command(&["hook"]).stdin(reader).spawn().unwrap())).contains(said)
        );
    }
    assert_eq!(waiting(&sandbox), ["a"]);
}

#[test]
#[cfg_attr(not(target_os = "linux"), ignore = "needs a socket that holds 100 kB")]
fn a_hook_that_was_kept_from_running_still_takes_the_payload_that_came_meanwhile() {
    let sandbox = without_daemon();
    let (reader, mut writer) = std::os::unix::net::UnixStream::pair().unwrap();
    // More than one read, and less than a socket holds.
    let input = " ".repeat(100_000) + &payload(VITAL, "a");
    writer.write_all(b" ").unwrap();
    let unread = reader.try_clone().unwrap();
    let child = sandbox.command(&["hook"]).stdin(OwnedFd::from(reader)).spawn().unwrap();
    until("the hook to begin reading", || rustix::io::ioctl_fionread(&unread) == Ok(0));
    let began = Instant::now();
    let _ = Process::of(child.id()).map(|hook| process::signal(&hook.identity, Signal::STOP));
    writer.write_all(input.as_bytes()).unwrap();
    until("its time to be up", || began.elapsed() > STDIN_PATIENCE);
    let is_held = Process::of(child.id()).map(|hook| process::signal(&hook.identity, Signal::CONT)).is_some();
    let stderr = harmless(Outcome::of(child));
    match is_held {
        true => assert_eq!(waiting(&sandbox), ["a"], "{stderr}"),
        false => eprintln!("skipped: the hook gave up before it could be stopped"),
    }
}

#[test]
fn a_stdin_that_never_runs_dry_is_given_up_on() {
    let (sandbox, script) = (without_daemon(), "{ printf '{\"a\": \"'; yes; } 2> /dev/null | \"$0\" hook");
    assert!(feed(sandbox.program("sh").args(["-c", script, SHEEPDOG]), "").contains("within 500 ms"));
}

#[test]
#[cfg_attr(not(target_os = "linux"), ignore = "needs /dev/full")]
fn closed_or_full_streams_cost_no_event() {
    let (posting, local, mock) = (Sandbox::new(), without_daemon(), Mock::status(200));
    for streams in [">&-", "2>&-", ">&- 2>&-", "2>/dev/full", "<&-"] {
        for (sandbox, flag) in [(&posting, format!("--url {}", mock.url)), (&local, "--frob".into())] {
            let script = format!("exec \"$0\" hook {flag} {streams}");
            feed(sandbox.program("sh").args(["-c", &script, SHEEPDOG]), payload(VITAL, "a"));
        }
    }
    assert_eq!(mock.taken().len(), 4);
    assert_eq!(waiting(&local), ["a"; 4]);
}

#[test]
fn a_stderr_that_nobody_reads_costs_no_event() {
    let sandbox = without_daemon();
    let (gone, full) = (std::io::pipe().unwrap().1, std::io::pipe().unwrap());
    for stderr in [Stdio::from(gone), Stdio::from(full.1)] {
        // More complaints than a pipe holds.
        feed(sandbox.command(&["hook"]).args(["--frob"; 3000]).stderr(stderr), payload(VITAL, "a"));
    }
    assert_eq!(waiting(&sandbox), ["a"; 2]);
}

#[test]
fn without_a_home_directory_the_home_variable_is_enough() {
    let sandbox = without_daemon();
    assert_eq!(feed(sandbox.command(&["hook"]).env_remove("HOME"), payload(VITAL, "a")), "");
    assert_eq!(waiting(&sandbox), ["a"]);
}

#[test]
#[cfg_attr(not(target_os = "linux"), ignore = "needs namespaces")]
fn with_no_home_at_all_the_hook_says_so_and_still_posts() {
    let (sandbox, mock) = (Sandbox::new(), Mock::status(200));
    // A user with no account has no home directory to fall back on.
    let (flags, setup) = (["--map-user=54321"], "! id -un");
    let script = format!("unset HOME SHEEPDOG_HOME; \"$0\" hook < p && \"$0\" hook --url {} < p", mock.url);
    let Some(mut command) = unshared(&sandbox, &flags, &format!("{setup} > /dev/null"), &script) else {
        return;
    };
    sandbox.write("p", payload(VITAL, "a"));
    assert_eq!(feed(&mut command, "").matches("set SHEEPDOG_HOME").count(), 2);
    assert_eq!(mock.taken(), ["a"]);
}
