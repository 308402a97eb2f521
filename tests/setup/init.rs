//! `init`.

use std::os::unix::fs::symlink;

use serde_json::json;

use crate::support::Sandbox;

/// With only these programs on its PATH.
fn with_programs(names: &[&str]) -> Sandbox {
    let mut sandbox = Sandbox::new();
    let bin = sandbox.user_home();
    names.iter().for_each(|name| symlink("/bin/sh", bin.join(name)).unwrap());
    sandbox.set("PATH", bin);
    sandbox
}

#[test]
fn up_accepts_the_file_with_whichever_cli_is_installed_or_none() {
    for programs in [&["gemini", "claude"][..], &["codex"], &["sh"]] {
        let sandbox = with_programs(programs);
        sandbox.ok(&["init"]);
        let plan = &sandbox.json(&["up", "--dry-run"])[0];
        assert_eq!((&plan["command"][0], &plan["name"]), (&json!(programs.last()), &json!("main")));
    }
}

#[test]
fn every_line_that_is_commented_out_works_when_it_is_not() {
    let sandbox = with_programs(&["claude", "python3"]);
    sandbox.ok(&["init"]);
    let text = sandbox.read("sheepdog.toml");
    let is_setting = |line: &&str| line.contains(" = ") || line.starts_with(['[', ']']);
    let lines: Vec<_> =
        text.lines().map(|line| line.strip_prefix("# ").filter(is_setting).unwrap_or(line)).collect();
    sandbox.write("sheepdog.toml", lines.join("\n"));
    let plans = sandbox.json(&["up", "--dry-run"]);
    assert_eq!((&plans[0]["name"], &plans[1]["name"]), (&json!("shop-main"), &json!("shop-server")));
    assert_eq!(plans[0]["settings"]["done_when"], "make test");
}

#[test]
fn nothing_is_overwritten_even_through_a_link() {
    let sandbox = Sandbox::new();
    symlink("elsewhere", sandbox.work.join("sheepdog.toml")).unwrap();
    sandbox.run(&["init"]).expect(1, "already");
    assert!(!sandbox.work.join("elsewhere").exists());
    sandbox.write("elsewhere", "mine");
    sandbox.run(&["init"]).expect(1, "already");
    assert_eq!(sandbox.read("sheepdog.toml"), "mine");
}
