//! Getting words past Windows's shell unharmed.

use std::process::Command;

use sheepdog::sys::{self, shell, spawn};

use crate::puppet;
use crate::support::Sandbox;

const SHIM_OPENING: &str = "@ECHO off\r\nGOTO start\r\n:find_dp0\r\nSET dp0=%~dp0\r\nEXIT /b\r\n:start\r\n\
                            SETLOCAL\r\nCALL :find_dp0\r\n";

/// Each would make the file `ran`, or come out changed, if the shell acted on it.
const OPERATORS: [&str; 8] = [
    "a & echo>ran",
    "a|echo>ran",
    ">ran",
    r#"say "a & echo>ran""#,
    r#"" & echo>ran & ""#,
    r"C:\a b\",
    "(é) !PATH!",
    "",
];
const VARIABLES: [&str; 5] = ["%PATH%", "100%", r#"%PATH:a="&echo>ran&"%"#, r"\%%\", "a^b"];

fn command(sandbox: &Sandbox, words: &[&str]) -> Command {
    let found = sys::find_program(words[0], Some(sandbox.work.as_ref()), &sandbox.user_home()).unwrap();
    let mut command = spawn::program(&found, words);
    command.current_dir(&sandbox.work).stdout(std::process::Stdio::null());
    command
}

/// A line that runs a puppet, which writes down the words that follow the line.
fn noting() -> String {
    puppet::line("arguments noted")
}

#[track_caller]
fn assert_arrive(sandbox: &Sandbox, program: &[&str], sent: &[&str], expected: &[&str]) {
    assert!(command(sandbox, &[program, sent].concat()).status().unwrap().success());
    assert_eq!(serde_json::from_str::<Vec<String>>(&sandbox.read("noted")).unwrap(), expected);
    assert!(!sandbox.work.join("ran").exists());
}

#[track_caller]
fn assert_follow_a_line(sent: &[&str], expected: &[&str]) {
    let line = shell::words(&format!("cd . && {}", noting()));
    assert_arrive(&Sandbox::new(), &line.iter().map(String::as_str).collect::<Vec<_>>(), sent, expected);
}

#[test]
fn words_after_a_shell_line_reach_its_last_command_and_none_is_an_operator() {
    assert_follow_a_line(&OPERATORS, &OPERATORS);
    assert_follow_a_line(&["one\r\necho>ran\nthree"], &["one echo>ran three"]);
}

#[test]
fn no_word_after_a_shell_line_is_a_variable() {
    assert_follow_a_line(&VARIABLES, &VARIABLES);
}

#[test]
fn a_script_passes_on_words_that_look_like_commands() {
    let sandbox = Sandbox::new();
    sandbox.write("script.cmd", format!("@{} %*\r\n", noting()));
    assert_arrive(&sandbox, &["script"], &OPERATORS, &OPERATORS);
    assert_arrive(&sandbox, &["script"], &["one\necho>ran"], &["one echo>ran"]);
}

#[test]
fn npm_s_shim_for_a_program_is_passed_over_so_that_every_word_arrives_as_it_is() {
    let sandbox = Sandbox::new();
    let words = puppet::words("arguments noted");
    std::fs::copy(&words[0], sandbox.write(r"node_modules\cli.exe", "")).unwrap();
    sandbox.write("cli", "#!/bin/sh");
    sandbox.write("cli.cmd", format!("{SHIM_OPENING}\"%dp0%\\node_modules\\cli.exe\"   %*\r\n"));
    let program: Vec<_> = ["cli"].into_iter().chain(words[1..].iter().map(String::as_str)).collect();
    let sent = [&OPERATORS[..], &VARIABLES, &["two\r\nlines"]].concat();
    assert_arrive(&sandbox, &program, &sent, &sent);
}

#[test]
fn npm_s_shim_for_a_script_is_passed_over_for_node_with_its_flags() {
    let sandbox = Sandbox::new();
    let script = sandbox.write(r"node_modules\cli.js", "");
    let rest = r#"
IF EXIST "%dp0%\node.exe" (
  SET "_prog=%dp0%\node.exe"
) ELSE (
  SET "_prog=node"
  SET PATHEXT=%PATHEXT:;.JS;=;%
)

endLocal & goto #_undefined_# 2>NUL || title %COMSPEC% & "%_prog%" --no-warnings "%dp0%\node_modules\cli.js" %*
"#;
    sandbox.write("cli.cmd", SHIM_OPENING.to_owned() + &rest.replace('\n', "\r\n"));
    let by_path = command(&sandbox, &["cli", "two\nlines"]);
    assert_eq!(by_path.get_program(), "node");
    assert_eq!(
        by_path.get_args().collect::<Vec<_>>(),
        ["--no-warnings", script.to_str().unwrap(), "two\nlines"]
    );
    let beside = sandbox.write("node.exe", "");
    assert_eq!(command(&sandbox, &["cli"]).get_program(), beside);
}

#[test]
fn a_word_to_paste_is_quoted_for_every_shell_or_refused() {
    assert_eq!(shell::to_paste("--id").unwrap(), "--id");
    assert_eq!(shell::to_paste("Yes, don't ask & go").unwrap(), r#""Yes, don't ask & go""#);
    for word in [r#"a" & b"#, "a” ; b", "$(b)", "%PATH%", "`b`", r"a\"] {
        assert_eq!(shell::to_paste(word), None);
    }
}
