//! A launchd agent.

use super::manager::{ToolCommand, Verb};
use super::{Launch, MARK};
use crate::sys;

pub fn property_list(label: &str, Launch { program, variables }: &Launch) -> String {
    let program = escaped(program);
    let environment: String = variables
        .iter()
        .map(|(key, value)| format!("    <key>{key}</key>\n    <string>{}</string>\n", escaped(value)))
        .collect();
    format!(
        r#"<?xml version="1.0" encoding="UTF-8"?>
<!DOCTYPE plist PUBLIC "-//Apple//DTD PLIST 1.0//EN" "http://www.apple.com/DTDs/PropertyList-1.0.dtd">
<!-- {MARK}, which replaces it. -->
<plist version="1.0">
<dict>
  <key>Label</key>
  <string>{label}</string>
  <key>ProgramArguments</key>
  <array>
    <string>{program}</string>
    <string>daemon</string>
    <string>run</string>
    <string>--service</string>
  </array>
  <key>EnvironmentVariables</key>
  <dict>
{environment}  </dict>
  <key>RunAtLoad</key>
  <true/>
  <!-- Again after a crash, but not after `sheepdog daemon stop`. -->
  <key>KeepAlive</key>
  <dict>
    <key>SuccessfulExit</key>
    <false/>
  </dict>
  <key>ThrottleInterval</key>
  <integer>1</integer>
  <!-- Agents outlive the daemon. -->
  <key>AbandonProcessGroup</key>
  <true/>
  <!-- Any other type is throttled, and the agents with it. -->
  <key>ProcessType</key>
  <string>Interactive</string>
</dict>
</plist>
"#
    )
}

fn escaped(text: &str) -> String {
    text.replace('&', "&amp;").replace('<', "&lt;").replace('>', "&gt;")
}

pub fn commands(verb: Verb, label: &str, file: &str) -> Vec<ToolCommand> {
    let call = |words: &[&str]| ToolCommand::new(&[&["launchctl"], words].concat());
    let domain = format!("gui/{}", sys::user_id());
    let job = format!("{domain}/{label}");
    let load = call(&["bootstrap", &domain, file]);
    let unload = call(&["bootout", &job]);
    match verb {
        Verb::Ping => vec![call(&["print", &domain])],
        // launchd goes on unloading after `bootout` has returned, and until then refuses to load.
        Verb::Install => {
            vec![unload.ignoring_failure(), call(&["enable", &job]).ignoring_failure(), load.with_retries()]
        }
        Verb::Start => vec![load.ignoring_failure(), call(&["kickstart", &job])],
        // Only unloading calls off a restart. The next start or login loads it again.
        Verb::Stop => vec![unload.ignoring_failure()],
        Verb::Disable => vec![unload],
        Verb::Forget => Vec::new(),
    }
}
