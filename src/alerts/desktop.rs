//! A notification on the user's desktop, through whichever notifier is installed.

use std::path::Path;
use std::process::Command;

use super::wording::escape_markup;
use super::{Alert, Failure, Retryability};
use crate::sys;

/// The longest body, in bytes. A notification shows far less.
const BODY_LIMIT: usize = 1000;

const BUS_VARIABLE: &str = "DBUS_SESSION_BUS_ADDRESS";

/// The text comes in as arguments, so none of it is ever read as AppleScript.
const APPLE_SCRIPT: [&str; 3] =
    ["on run argv", "display notification (item 2 of argv) with title (item 1 of argv)", "end run"];

/// The text comes in as variables, so none of it is ever read as PowerShell or as XML. Only a registered
/// program's toast is shown, so this one is in PowerShell's own name.
const POWERSHELL: [&str; 7] = [
    "$ErrorActionPreference = 'Stop'",
    "$toasts = [Windows.UI.Notifications.ToastNotificationManager, Windows.UI.Notifications, \
     ContentType = WindowsRuntime]",
    "$xml = $toasts::GetTemplateContent([Windows.UI.Notifications.ToastTemplateType]::ToastText02)",
    "$xml.GetElementsByTagName('text').Item(0).AppendChild($xml.CreateTextNode($env:SHEEPDOG_TITLE))",
    "$xml.GetElementsByTagName('text').Item(1).AppendChild($xml.CreateTextNode($env:SHEEPDOG_BODY))",
    r"$app = '{1AC14E77-02E7-4E5D-B744-2EB1AE5198B7}\WindowsPowerShell\v1.0\powershell.exe'",
    "$toasts::CreateToastNotifier($app).Show([Windows.UI.Notifications.ToastNotification]::new($xml))",
];

fn installed(name: &str) -> Option<Command> {
    sys::find_program(name, std::env::var_os("PATH").as_deref(), Path::new("/")).ok().map(Command::new)
}

/// A server may have `notify-send` too, with no display to show anything on.
pub fn is_there() -> bool {
    let has_display = ["DISPLAY", "WAYLAND_DISPLAY"]
        .iter()
        .any(|key| std::env::var_os(key).is_some_and(|it| !it.is_empty()));
    let notifier = if sys::HAS_TOASTS {
        "powershell"
    } else if has_display {
        "notify-send"
    } else {
        "osascript"
    };
    installed(notifier).or_else(|| installed("osascript")).is_some()
}

pub fn notifier(alert: &Alert) -> Result<Command, Failure> {
    if sys::HAS_TOASTS {
        let mut command = installed("powershell")
            .ok_or_else(|| Retryability::Final.because("`powershell` is not on the PATH"))?;
        command.args(["-NoProfile", "-NonInteractive", "-Command", &POWERSHELL.join("; ")]);
        command
            .env("SHEEPDOG_TITLE", alert.title())
            .env("SHEEPDOG_BODY", alert.body(BODY_LIMIT, str::to_owned));
        return Ok(command);
    }
    if let Some(mut command) = installed("osascript") {
        command.args(APPLE_SCRIPT.into_iter().flat_map(|line| ["-e", line]));
        command.args(["--", &alert.title(), &alert.body(BODY_LIMIT, str::to_owned)]);
        return Ok(command);
    }
    let mut command = installed("notify-send").ok_or_else(|| {
        Retryability::Final.because("neither `notify-send` nor `osascript` is on the PATH; install libnotify")
    })?;
    // `notify-send` expands backslash escapes in the body, and `\074` would become markup.
    let body = alert.body(BODY_LIMIT, |words| escape_markup(words).replace('\\', "\\\\"));
    command.args(["--app-name=sheepdog", "--", &alert.title(), &body]);
    command.envs(session_bus().map(|bus| (BUS_VARIABLE, bus)));
    Ok(command)
}

/// The daemon belongs to no desktop session, so it may have to look where systemd puts the bus.
fn session_bus() -> Option<String> {
    let usual = format!("/run/user/{}/bus", sys::user_id());
    std::env::var(BUS_VARIABLE)
        .ok()
        .or_else(|| Path::new(&usual).exists().then(|| format!("unix:path={usual}")))
}
