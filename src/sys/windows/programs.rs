//! Finding a program by its name, and getting arguments to it unharmed.

use std::ffi::OsStr;
use std::io;
use std::os::windows::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::Command;

use super::shell;

/// What can be executed, in the order in which the shell tries them.
const EXTENSIONS: [&str; 4] = ["com", "exe", "bat", "cmd"];

pub(super) fn without_extension(word: &str) -> &str {
    let is_known = |extension: &str| EXTENSIONS.iter().any(|known| known.eq_ignore_ascii_case(extension));
    word.rsplit_once('.').filter(|(_, extension)| is_known(extension)).map_or(word, |(stem, _)| stem)
}

/// What a program is called, going by the first word of a command.
pub fn program_name(word: &str) -> &str {
    without_extension(word.rsplit(['/', '\\']).next().unwrap_or(word))
}

/// Finds a program as PowerShell in `dir` would: a bare name is never taken from `dir` itself, which may
/// be a stranger's repository. The error is `NotFound` or `PermissionDenied`.
pub fn find_program(program: &str, search_path: Option<&OsStr>, dir: &Path) -> io::Result<PathBuf> {
    let is_path = program.contains(['/', '\\']);
    let places: Vec<PathBuf> = match is_path {
        true => vec![dir.into()],
        false => std::env::split_paths(search_path.unwrap_or_default())
            .filter(|entry| !entry.as_os_str().is_empty())
            .map(|entry| dir.join(entry))
            .chain([shell::system_dir()])
            .collect(),
    };
    let names: Vec<String> = match without_extension(program) == program {
        true => EXTENSIONS.iter().map(|extension| format!("{program}.{extension}")).collect(),
        false => vec![program.into()],
    };
    let mut candidates = places.iter().flat_map(|place| names.iter().map(|name| place.join(name)));
    // The alias of a program from the Store is a file that cannot be opened.
    match candidates.find(|path| path.symlink_metadata().is_ok() && !path.is_dir()) {
        Some(found) => std::path::absolute(found),
        None if is_path && dir.join(program).exists() => Err(io::ErrorKind::PermissionDenied.into()),
        None => Err(io::ErrorKind::NotFound.into()),
    }
}

/// Runs what `find_program` found for a command's first word, with its other words. Each stays one word
/// and is never read as a command, but where `cmd.exe` stands in between, a line break becomes a space.
pub fn program(found: &Path, words: &[impl AsRef<OsStr>]) -> Command {
    let arguments: Vec<&OsStr> = words[1..].iter().map(AsRef::as_ref).collect();
    let is_shell = found.file_name().is_some_and(|name| name.eq_ignore_ascii_case("cmd.exe"));
    let begins_line = |word: &&OsStr| ["/c", "/k"].iter().any(|flag| word.eq_ignore_ascii_case(flag));
    let mut command = behind_shim(found).unwrap_or_else(|| Command::new(found));
    match arguments.iter().position(begins_line).map(|index| arguments.split_at(index)) {
        Some((flags, [begin, line, rest @ ..])) if is_shell => {
            // The first word is the user's own line, unless it is only the path of a program.
            let line = if Path::new(line).is_file() { for_cmd(line) } else { line.to_string_lossy().into() };
            let line = rest.iter().fold(line, |line, word| format!("{line} {}", for_cmd(word)));
            command.args(["/e:on", "/v:off"]).args(flags).arg("/s").arg(begin).raw_arg(format!("\"{line}\""))
        }
        // The standard library quotes for a script, and refuses only a line break.
        _ if is_script(command.get_program().as_ref()) => command.args(arguments.into_iter().map(one_line)),
        _ => command.args(arguments),
    };
    command
}

fn is_script(path: &Path) -> bool {
    path.extension().is_some_and(|own| ["bat", "cmd"].iter().any(|script| own.eq_ignore_ascii_case(script)))
}

fn one_line(word: &OsStr) -> String {
    word.to_string_lossy().replace("\r\n", " ").replace(['\r', '\n'], " ")
}

/// Quotes a word so that `cmd.exe` acts on none of it, and the C runtime reads it back.
fn for_cmd(word: &OsStr) -> String {
    let word = one_line(word);
    if !word.is_empty() && word.chars().all(|c| c.is_alphanumeric() || r"\/:._-".contains(c)) {
        return word;
    }
    let (mut quoted, mut backslashes) = (String::from('"'), 0);
    for character in word.chars() {
        match character {
            // Doubled, so that the shell never thinks that the quotes have ended.
            '"' => quoted += &("\\".repeat(backslashes) + "\"\""),
            // Quotes do not keep a variable from being expanded, so each name is cut short by an empty expansion.
            '%' => quoted += "%%cd:~,%",
            other => quoted.push(other),
        }
        backslashes = if character == '\\' { backslashes + 1 } else { 0 };
    }
    quoted + &"\\".repeat(backslashes) + "\""
}

/// What one of npm's `.cmd` files would run. Through the shell, a prompt could not hold a line break, and
/// Ctrl-C would be answered with a question.
fn behind_shim(shim: &Path) -> Option<Command> {
    let text = std::fs::read_to_string(Some(shim).filter(|shim| is_script(shim))?).ok()?;
    // One that sets variables for its program is left to do that.
    (text.contains(":find_dp0") && !text.contains("@SET ")).then_some(())?;
    let last_line = text.trim_end().lines().last()?.strip_suffix("%*")?.trim_end().strip_suffix('"')?;
    let ((before, target), dir) = (last_line.rsplit_once(r#""%dp0%\"#)?, shim.parent()?);
    let target = Some(dir.join(target)).filter(|target| target.is_file())?;
    if before.trim().is_empty() {
        return Some(Command::new(target));
    }
    let flags = before.rsplit_once(r#""%_prog%""#)?.1;
    (text.contains(r#"SET "_prog=node""#) && !flags.contains(['"', '%'])).then_some(())?;
    let own_node = Some(dir.join("node.exe")).filter(|own| own.is_file());
    let mut node = Command::new(own_node.unwrap_or("node".into()));
    node.args(flags.split_whitespace()).arg(target);
    Some(node)
}
