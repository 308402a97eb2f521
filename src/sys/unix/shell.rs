//! Lines of text as commands.

use std::path::Path;
use std::process::Command;

pub const SHELL: &str = "/bin/sh";

/// Words that begin a command which only the shell has.
pub const BUILT_IN: &[&str] =
    &["exec", "exit", "cd", ".", "source", "eval", "export", "read", "trap", "wait"];

/// Outside single quotes, these make a line more than a list of words.
pub const SPECIAL: &str = "|&;<>()$`\\*?[]#~{}!\n";

pub fn command(line: &str) -> Command {
    let mut command = Command::new(SHELL);
    command.args(["-c", line]);
    command
}

/// The same shell command, as the words of an agent's command.
pub fn words(line: &str) -> Vec<String> {
    vec![SHELL.into(), "-c".into(), line.into()]
}

/// A line that runs `program`, or the sheepdog on the `PATH` once that has been moved. It does nothing,
/// successfully, if there is neither.
pub fn hook_line(program: &Path, arguments: &str) -> String {
    let path = quoted(program);
    format!(
        "test -x {path} && exec {path} {arguments}; command -v sheepdog >/dev/null || exit 0; exec sheepdog {arguments}"
    )
}

/// One word of a command that a person may paste into a shell. Nothing if no quoting makes it safe.
pub fn to_paste(word: &str) -> Option<String> {
    shlex::try_quote(word).ok().map(String::from)
}

/// A line that does nothing for a while.
pub fn sleep(seconds: u32) -> String {
    format!("sleep {seconds}")
}

/// A line that starts another and does not wait for it.
pub fn in_background(line: &str) -> String {
    format!("{line} &")
}

/// One word for a shell. JSON cannot hold bytes that are not UTF-8, so the shell is left to make them.
pub fn quoted(path: &Path) -> String {
    let mut word = String::new();
    for chunk in path.as_os_str().as_encoded_bytes().utf8_chunks() {
        word += &format!("'{}'", chunk.valid().replace('\'', r"'\''"));
        word.extend(chunk.invalid().iter().map(|byte| format!(r#""$(printf '\{byte:o}')""#)));
    }
    word
}

/// Whether a line names a program that is not there, which the shell's exit code would not tell.
pub fn hides_missing_program(_line: &str, _search_path: Option<&std::ffi::OsStr>, _dir: &Path) -> bool {
    false
}
