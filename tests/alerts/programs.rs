//! Commands, and the desktop's notifiers.

use serde_json::Value;

use crate::support::{Outcome, Sandbox, eventually, is_alive, kill_and_wait, until};

/// A sandbox whose one receiver runs `script` in the working directory.
fn commanding(script: &str, more: &str) -> Sandbox {
    let sandbox = Sandbox::new();
    sandbox.configure(&format!("[[alerts]]\ncommand = '''cd ../work; {script}\n'''\n{more}"));
    sandbox
}

/// The arguments that a stand-in for `notifier`, alone on the daemon's `PATH`, is given for a dialog.
fn notified(notifier: &str, question: &str) -> Vec<String> {
    let sandbox = Sandbox::with_config("[[alerts]]\ndesktop = true");
    let script = format!("#!/bin/sh\nprintf '%s\\0' \"$@\" done > '{}/arguments'", sandbox.work.display());
    sandbox.write("source", script);
    // Copied by another process, so that no child of this one holds it open for writing.
    let install = format!("mkdir bin && cp source bin/{notifier} && chmod +x bin/{notifier}");
    Outcome::of(sandbox.program("sh").args(["-c", &install]).spawn().unwrap()).expect(0, "");
    let daemon = sandbox.command(&["daemon", "start"]).env("PATH", sandbox.work.join("bin")).spawn();
    Outcome::of(daemon.unwrap()).expect(0, "");
    sandbox.ask("a", question);
    eventually("the notifier", || Some(sandbox.read("arguments").strip_suffix("\0done\0")?.to_owned()))
        .split('\0')
        .map(String::from)
        .collect()
}

#[test]
fn a_command_gets_the_alert_as_one_line_on_stdin_and_nowhere_else() {
    let sandbox = commanding("env > environment; echo \"$@\" >> environment; cat > alert", "");
    let question = "run $(touch made) `touch made` \"now\"";
    sandbox.ask("a", question);
    let line = eventually("the alert", || Some(sandbox.read("alert").strip_suffix('\n')?.to_owned()));
    let alert: Value = serde_json::from_str(&line).unwrap();
    assert!(!line.contains('\n') && alert["question"]["text"].as_str().unwrap().contains(question), "{line}");
    assert!(!sandbox.read("environment").contains("touch"));
    assert!(!sandbox.work.join("made").exists() && !sandbox.home.join("made").exists());
}

#[test]
fn a_command_that_fails_is_tried_again_with_the_same_alert() {
    let sandbox =
        commanding("cat >> alerts; [ -e up ] || { echo first >&2; echo it is down >&2; exit 1; }", "");
    sandbox.fail("a");
    sandbox.letter_where("error", "it exited with code 1: it is down");
    sandbox.write("up", "");
    sandbox.await_empty_outbox();
    let alerts = sandbox.read("alerts");
    assert!(alerts.lines().count() >= 2 && alerts.lines().all(|line| Some(line) == alerts.lines().next()));
}

#[test]
fn a_command_that_cannot_be_run_is_a_dead_letter_at_once() {
    let sandbox = commanding("./no-such-program", "");
    sandbox.fail("a");
    let letter = sandbox.letter_where("state", "dead");
    assert!(letter["attempts"] == 1 && letter["error"].to_string().contains("no-such-program"), "{letter}");
}

#[test]
fn nothing_of_a_command_is_left_when_it_exits_or_runs_out_of_time() {
    for (rest, code) in [("true", 0), ("trap '' TERM; yes >&2", 1)] {
        let sandbox = commanding(&format!("sleep 600 & echo $! > child; {rest}"), "timeout = '3s'");
        let outcome = sandbox.run(&["alerts", "test"]);
        assert_eq!(
            (outcome.code, outcome.stdout.contains("killed after 3s")),
            (code, code == 1),
            "{outcome:?}"
        );
        let child = sandbox.pid_in("child");
        until("its processes to go", || !is_alive(child) && sandbox.processes().is_empty());
    }
}

#[test]
fn a_command_dies_with_the_daemon_and_the_next_one_runs_it_again() {
    let script = "[ -e child ] && exec cat > alert; sleep 600 & echo $! > child; wait";
    let sandbox = commanding(script, "timeout = '10m'");
    sandbox.fail("a");
    let child = sandbox.pid_in("child");
    kill_and_wait(sandbox.daemon_pid());
    until("the command to go", || !is_alive(child));
    sandbox.ok(&["daemon", "start"]);
    sandbox.await_empty_outbox();
    assert!(sandbox.read("alert").contains(r#""agent":"a""#));
}

#[test]
fn a_trial_lends_a_command_nothing_that_the_daemon_would_lack() {
    let mut sandbox = commanding(r#"[ -z "$API_KEY" ] && [ -d "$SHEEPDOG_HOME" ]"#, "");
    sandbox.set("API_KEY", "made-up").ok(&["alerts", "test"]);
}

#[test]
fn notify_send_is_given_text_that_is_no_option_markup_or_escape() {
    let arguments = notified("notify-send", r"--urgency <b>x</b> \074");
    assert_eq!(arguments[..3], ["--app-name=sheepdog", "--", "sheepdog: a needs you"]);
    assert!(
        arguments.len() == 4 && arguments[3].contains(r"--urgency &lt;b&gt;x&lt;/b&gt; \\074"),
        "{arguments:?}"
    );
}

#[test]
fn osascript_is_given_text_as_arguments_and_not_as_script() {
    let arguments = notified("osascript", r#"" & beep & ""#);
    let (script, data) = arguments.split_at(arguments.iter().position(|it| it == "--").unwrap());
    assert!(!script.concat().contains("beep") && data[2].contains(r#"" & beep & ""#), "{arguments:?}");
}

#[test]
fn a_desktop_with_no_notifier_says_what_to_install() {
    let mut sandbox = Sandbox::with_config("[[alerts]]\ndesktop = true");
    let empty = sandbox.work.clone();
    let outcome = sandbox.set("PATH", empty).run(&["alerts", "test"]);
    assert!(outcome.code == 1 && outcome.stdout.contains("install libnotify"), "{outcome:?}");
}
