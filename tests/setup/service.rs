//! `service`, as far as it goes with no manager.

use std::fs;
use std::path::PathBuf;

use serde_json::{Value, json};

use crate::support::{SHEEPDOG, Sandbox};
use crate::{files_below, output_of};

/// Its `systemctl` can find only a runtime directory in which nothing listens.
fn without_manager(mut sandbox: Sandbox) -> Sandbox {
    let empty = sandbox.work.clone();
    sandbox.set("XDG_RUNTIME_DIR", empty);
    sandbox
}

fn unit_file(sandbox: &Sandbox) -> PathBuf {
    sandbox.json(&["service", "install", "--print"])["file"].as_str().unwrap().into()
}

#[test]
fn printing_changes_nothing_and_copies_no_secret() {
    let mut sandbox = Sandbox::new();
    sandbox.set("ANTHROPIC_API_KEY", "canary");
    for (manager, proof) in [("systemd", "KillMode=process"), ("launchd", "<key>AbandonProcessGroup</key>")] {
        let text = sandbox.ok(&["service", "install", "--print", "--manager", manager]);
        assert!(text.contains(proof) && !text.contains("canary"), "{text}");
    }
    assert!(!sandbox.home.exists() && files_below(&sandbox.user_home()).is_empty());
}

#[test]
#[cfg_attr(not(target_os = "linux"), ignore = "is about systemd")]
fn each_home_has_a_unit_of_its_own() {
    let (mut usual, one, other) = (Sandbox::new(), Sandbox::new(), Sandbox::new());
    usual.set("SHEEPDOG_HOME", "");
    assert_eq!(unit_file(&usual), usual.user_home().join(".config/systemd/user/sheepdog.service"));
    assert_ne!(unit_file(&one).file_name(), unit_file(&other).file_name());
}

#[test]
#[cfg_attr(not(target_os = "linux"), ignore = "launchd can always be reached")]
fn with_no_manager_to_reach_nothing_is_written() {
    let sandbox = without_manager(Sandbox::new());
    sandbox.run(&["service", "install"]).expect(1, "cannot reach your systemd");
    sandbox.run(&["service", "install", "--manager", "launchd"]).expect(2, "--print");
    assert!(!sandbox.home.exists() && files_below(&sandbox.user_home()).is_empty());
}

#[test]
fn only_a_unit_that_sheepdog_wrote_is_replaced_or_removed() {
    let sandbox = without_manager(Sandbox::new());
    let file = unit_file(&sandbox);
    fs::create_dir_all(file.parent().unwrap()).unwrap();
    fs::write(&file, "[Service]\nExecStart=/bin/mine\n").unwrap();
    for verb in ["install", "remove"] {
        sandbox.run(&["service", verb]).expect(1, "did not write");
    }
    assert!(fs::read_to_string(&file).unwrap().contains("mine"));

    fs::write(&file, sandbox.ok(&["service", "install", "--print"])).unwrap();
    assert_eq!(sandbox.ok(&["service", "remove", "--print"]).trim(), file.to_str().unwrap());
    assert_eq!(sandbox.json(&["service", "remove"])["removed"], true);
    assert!(!file.exists());
    sandbox.run(&["service", "remove"]).expect(0, "there is no");
}

#[test]
fn a_path_cannot_add_a_line_to_the_unit() {
    let sandbox = Sandbox::with_home_named("a\nExecStartPre=false");
    sandbox.run(&["service", "install", "--print"]).expect(1, "the home's path cannot go in a service");
}

#[test]
#[ignore = "needs Python: run .ci/system"]
fn the_launchd_agent_reads_back_with_pythons_plistlib() {
    let sandbox = Sandbox::with_home_named("R&D <\"home\"> é ]]> --");
    let printed = sandbox.json(&["service", "install", "--print", "--manager", "launchd"]);
    sandbox.write("agent.plist", printed["text"].as_str().unwrap());
    let script = "import json, plistlib; print(json.dumps(plistlib.load(open('agent.plist', 'rb'))))";
    let agent: Value =
        serde_json::from_str(&output_of(sandbox.program("/usr/bin/python3").args(["-c", script]))).unwrap();
    let program = fs::canonicalize(SHEEPDOG).unwrap();
    assert_eq!(agent["ProgramArguments"], json!([program, "daemon", "run", "--service"]));
    assert_eq!(agent["EnvironmentVariables"]["SHEEPDOG_HOME"], json!(sandbox.home));
    assert_eq!(
        (&agent["KeepAlive"], &agent["AbandonProcessGroup"]),
        (&json!({"SuccessfulExit": false}), &json!(true))
    );
    let file = format!("Library/LaunchAgents/{}.plist", agent["Label"].as_str().unwrap());
    assert_eq!(printed["file"], json!(sandbox.user_home().join(file)));
}
