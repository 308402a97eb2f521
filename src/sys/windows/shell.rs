//! Lines of text as commands, for `cmd.exe`.

use std::ffi::{OsStr, OsString};
use std::os::windows::ffi::OsStringExt;
use std::path::{Path, PathBuf};
use std::process::Command;

use windows_sys::Win32::Storage::FileSystem::GetShortPathNameW;
use windows_sys::Win32::System::SystemInformation::GetSystemDirectoryW;

use super::handle::wide;
use super::{parameters, programs};

pub const SHELL: &str = "cmd";

/// Words that begin a command which only the shell has.
pub const BUILT_IN: &[&str] = &[
    "call", "cd", "copy", "del", "dir", "echo", "exit", "for", "if", "md", "mkdir", "move", "pause", "rd",
    "set", "start", "type",
];

/// Outside single quotes, these make a line more than a list of words.
pub const SPECIAL: &str = "|&<>()%^#\n";

/// The path that `call` writes, given room for the longest.
fn path_from(call: impl FnOnce(*mut u16, u32) -> u32) -> Option<PathBuf> {
    let mut path = vec![0; 32 << 10];
    let length = call(path.as_mut_ptr(), path.len() as u32);
    path.get(..length as usize).filter(|path| !path.is_empty()).map(|path| OsString::from_wide(path).into())
}

pub(super) fn system_dir() -> PathBuf {
    // SAFETY: the buffer is as long as it is said to be.
    path_from(|path, room| unsafe { GetSystemDirectoryW(path, room) })
        .unwrap_or(r"C:\Windows\System32".into())
}

pub fn command(line: &str) -> Command {
    programs::program(&system_dir().join("cmd.exe"), &words(line))
}

/// The same shell command, as the words of an agent's command.
pub fn words(line: &str) -> Vec<String> {
    [SHELL, "/d", "/c", line].map(String::from).into()
}

/// A line that runs `program`. A CLI may give it to `cmd.exe`, PowerShell or Git's `bash`, and those
/// agree on little more than bare words.
pub fn hook_line(program: &Path, arguments: &str) -> String {
    format!("{} {arguments}", quoted(program))
}

/// One word for a shell: bare if the path or its short form allows, and else as `cmd.exe` and `bash` take it.
pub fn quoted(path: &Path) -> String {
    let slashed = |path: &Path| dunce::simplified(path).to_string_lossy().replace('\\', "/");
    let is_bare = |word: &String| word.chars().all(|c| c.is_alphanumeric() || "/:._-~".contains(c));
    // SAFETY: the path ends in a NUL, and the buffer is as long as it is said to be.
    let shorten =
        |dir| path_from(|short, room| unsafe { GetShortPathNameW(wide(dir).as_ptr(), short, room) });
    // The file keeps its name, by which its process is known.
    let short = || Some(slashed(&shorten(path.parent()?)?.join(path.file_name()?)));
    let bare = Some(slashed(path)).filter(is_bare).or_else(|| short().filter(is_bare));
    bare.unwrap_or_else(|| format!("\"{}\"", slashed(path)))
}

/// One word of a command that a person may paste into `cmd.exe`, PowerShell or `bash`. Nothing if one of
/// them would act on it even in quotes.
pub fn to_paste(word: &str) -> Option<String> {
    let is_bare = !word.is_empty() && word.chars().all(|c| c.is_ascii_alphanumeric() || "-_".contains(c));
    let is_active = word.contains(|c| "\"“”„$`%!".contains(c)) || word.ends_with('\\');
    (!is_active).then(|| if is_bare { word.into() } else { format!("\"{word}\"") })
}

/// A line that does nothing for a while. `timeout` would need a keyboard.
pub fn sleep(seconds: u32) -> String {
    format!("{} -n {} 127.0.0.1 >nul", system_dir().join("ping.exe").display(), seconds + 1)
}

/// A line that starts another and does not wait for it.
pub fn in_background(line: &str) -> String {
    format!("start /b {line}")
}

/// Whether a line names a program that is not there, which the shell's exit code would not tell.
pub fn hides_missing_program(line: &str, search_path: Option<&OsStr>, dir: &Path) -> bool {
    let Some(first) = parameters::split(line).into_iter().next() else { return false };
    let is_program = !first.contains(|c| SPECIAL.contains(c)) && !BUILT_IN.contains(&&*first.to_lowercase());
    // The shell looks in its directory too.
    let is_in = |places| programs::find_program(&first, places, dir).is_ok();
    is_program && !is_in(search_path) && !is_in(Some(dir.as_os_str()))
}
