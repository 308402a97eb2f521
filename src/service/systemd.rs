//! A systemd user unit.

use std::path::Path;

use super::manager::{ToolCommand, Verb};
use super::{Launch, MARK};

pub fn unit(Launch { program, variables }: &Launch) -> String {
    let sheepdog = invocation(program);
    let environment: String = variables
        .iter()
        .map(|(key, value)| format!("Environment={}\n", quoted(&format!("{key}={value}"))))
        .collect();
    format!(
        "\
# {MARK}, which replaces it. Make changes with `systemctl --user edit`.
# The daemon writes to daemon.log in its home, not to the journal.

[Unit]
Description=sheepdog, which keeps AI coding agents working
StartLimitIntervalSec=60
StartLimitBurst=30

[Service]
Type=notify
ExecStart={sheepdog} daemon run --service --divide
ExecStop={sheepdog} daemon stop --service
ExecStopPost={sheepdog} daemon rejoin
Restart=on-failure
RestartSec=500ms
{environment}\
# Agents are in this unit too, and outlive its daemon.
KillMode=process
# One process that is killed for memory is no reason to stop the rest.
OOMPolicy=continue
# Each run gets a control group with the memory controller, so systemd-oomd can kill it alone.
Delegate=yes
# The usual limit is meant for one program, and would be shared by every agent.
TasksMax=infinity

[Install]
WantedBy=default.target
"
    )
}

/// The start of a command line that runs `program`.
fn invocation(program: &str) -> String {
    match program.contains(['\'', '"', '\\']) {
        // systemd refuses these in a program's path, but not in an argument.
        true => format!(r#"/bin/sh -c 'exec "$$0" "$$@"' {}"#, quoted(&program.replace('$', "$$"))),
        // `$` is plain in the path yet special in the first argument, so `@` gives the two apart.
        false => format!("{} sheepdog", quoted(&format!("@{program}"))),
    }
}

fn quoted(word: &str) -> String {
    format!("\"{}\"", word.replace('\\', r"\\").replace('"', r#"\""#).replace('%', "%%"))
}

pub fn commands(verb: Verb, unit: &str, file: &str) -> Vec<ToolCommand> {
    let call = |words: &[&str]| ToolCommand::new(&[&["systemctl", "--user"], words].concat());
    match verb {
        Verb::Ping => vec![call(&["show", "--property=Version"])],
        Verb::Install => vec![
            // By its path, in case the manager was started with another XDG_CONFIG_HOME.
            call(&["enable", file]),
            call(&["daemon-reload"]),
            call(&["reset-failed", unit]).ignoring_failure(),
            call(&["restart", unit]),
        ],
        Verb::Start => vec![call(&["start", unit])],
        Verb::Stop => vec![call(&["stop", unit])],
        Verb::Disable => vec![call(&["stop", unit]).ignoring_failure(), call(&["disable", unit])],
        Verb::Forget => vec![call(&["daemon-reload"]), call(&["reset-failed", unit]).ignoring_failure()],
    }
}

/// Whether the user's manager runs from boot to shutdown. False when that cannot be told.
pub fn lingers() -> bool {
    std::env::var_os("USER").is_some_and(|user| Path::new("/var/lib/systemd/linger").join(user).is_file())
}
