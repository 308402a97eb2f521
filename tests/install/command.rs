//! What the registered command does when a CLI runs it.

use std::ffi::OsStr;
use std::fs;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::symlink;
use std::process::Command;

use serde_json::Value;
use sheepdog::kinds;
use sheepdog::model::{Kind, Settings, Spec};
use sheepdog::policy::Opening;

use crate::support::{Outcome, SHEEPDOG, Sandbox, until};
use crate::user::{SETTINGS, User};

/// Runs the Stop hook as a CLI would that has no home in its environment.
fn fire(user: &User, prepare: impl FnOnce(&mut Command) -> &mut Command) {
    let mut shell = user.sandbox.program("sh");
    shell.args(["-c", &user.command("Stop")]).env_remove("SHEEPDOG_HOME");
    let outcome = Sandbox::feed(prepare(&mut shell), r#"{"hook_event_name": "Stop", "session_id": "plain"}"#);
    assert_eq!((outcome.code, outcome.stdout.as_str(), outcome.stderr.as_str()), (0, "", ""));
}

#[test]
fn the_events_and_the_timeout_are_those_of_a_supervised_run() {
    let user = User::new();
    user.ok("install");
    let (cli, opening) = (kinds::of(Kind::named("claude")), Opening::AsAsked { session: "S".into() });
    let spec = Spec::new("a".parse().unwrap(), vec!["claude".into()], "/".into(), Settings::default());
    let commands = sheepdog::hook::install::hook_commands(cli, false);
    sheepdog::kinds::Invocation::new(cli, &spec, &opening, &commands, &user.sandbox.work);
    let injected = user.sandbox.read("hooks/hooks.json");
    let as_text = |command: &str| Value::from(command).to_string();
    let installed = user.text().replace(&as_text(&user.command("Stop")), &as_text(&commands.event));
    assert_eq!(installed.parse::<Value>().unwrap(), injected.parse::<Value>().unwrap());
}

#[test]
fn an_event_reaches_the_home_of_the_install_whatever_is_in_the_paths() {
    let awkward = "it's \"$(touch hit)\" `touch hit` \\ é\n # added by sheepdog";
    let user = User::of(Sandbox::with_home_named(awkward));
    user.install_from(&user.copy_binary(awkward)).expect(0, "added");
    fire(&user, |shell| shell);
    wait_for_event(&user);
    assert!(!user.sandbox.work.join("hit").exists());
    assert_eq!(user.ok("remove"), "removed");
}

#[test]
#[cfg_attr(not(target_os = "linux"), ignore = "needs a disk that takes any bytes as a name")]
fn the_shell_becomes_the_hook_even_at_a_path_that_is_not_utf8() {
    let user = User::new();
    let binary = user.copy_binary(OsStr::from_bytes(b"caf\xe9 \xff"));
    user.install_from(&binary).expect(0, "added");
    let stand_in = "rm \"$0\"; printf '#!/bin/sh\\necho $PPID $* >called' >\"$0\"; chmod +x \"$0\"";
    Outcome::of(user.sandbox.program("sh").args(["-c", stand_in]).arg(binary).spawn().unwrap()).expect(0, "");
    fire(&user, |shell| shell);
    assert_eq!(user.sandbox.read("called"), format!("{} hook --kind claude\n", std::process::id()));
}

#[test]
fn it_does_nothing_in_a_supervised_run() {
    let user = User::new();
    user.ok("install");
    fire(&user, |shell| shell.env("SHEEPDOG_RUN", "0193f0c1"));
    assert!(!user.sandbox.home.exists());
}

#[test]
fn it_does_nothing_once_the_binary_has_gone() {
    let user = User::new();
    let binary = user.copy_binary("old");
    user.install_from(&binary).expect(0, "added");
    fs::remove_file(binary).unwrap();
    fire(&user, |shell| shell.env("PATH", "/usr/bin:/bin"));
    assert!(!user.sandbox.home.exists());
}

fn wait_for_event(user: &User) {
    until("the event", || user.sandbox.all_events().iter().any(|it| it["data"]["session_id"] == "plain"));
}

#[test]
fn it_finds_a_binary_that_has_been_moved_to_the_path() {
    let user = User::new();
    let binary = user.copy_binary("old");
    user.install_from(&binary).expect(0, "added");
    fs::remove_file(binary).unwrap();
    fire(&user, |shell| shell);
    wait_for_event(&user);
}

#[test]
fn it_outlasts_an_upgrade_behind_a_link_even_under_a_cli_with_another_path() {
    let mut user = User::new();
    let (old, link) = (user.copy_binary("old"), user.sandbox.work.join("sheepdog"));
    symlink(&old, &link).unwrap();
    user.sandbox.set("PATH", format!("{}:/usr/bin:/bin", user.sandbox.work.display()));
    user.install_from(&link).expect(0, "added");
    fs::remove_file(old).unwrap();
    fs::remove_file(&link).unwrap();
    symlink(SHEEPDOG, &link).unwrap();
    fire(&user, |shell| shell.env("PATH", "/usr/bin:/bin"));
    wait_for_event(&user);
    assert_eq!(user.ok("install"), "already_installed");
}

#[test]
fn the_default_home_is_named_only_if_a_variable_has_moved_it() {
    let mut user = User::new();
    user.sandbox.set("SHEEPDOG_HOME", "");
    user.ok("install");
    assert!(!user.text().contains("SHEEPDOG_HOME"));
    user.sandbox.set("XDG_STATE_HOME", user.sandbox.work.clone());
    assert_eq!(user.ok("install"), "updated");
    assert!(user.command("Stop").contains("/work/sheepdog'"));
}

#[test]
fn an_install_from_a_moved_binary_replaces_the_old_entries() {
    let user = User::with(SETTINGS);
    user.ok("install");
    let direct = user.text();
    user.ok("remove");
    user.install_from(&user.copy_binary("old")).expect(0, "added");
    assert_ne!(user.text(), direct);
    user.hooks("install").expect(0, "updated");
    assert_eq!(user.text(), direct);
}
