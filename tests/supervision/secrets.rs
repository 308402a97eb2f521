//! An agent's environment is kept in one file, and goes nowhere else.

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use crate::support::{Process, Sandbox};

/// Both secrets begin with this.
const MARK: &str = "hunter2-f81d4fae";

fn files_with_a_secret(path: &Path) -> Vec<PathBuf> {
    match fs::read_dir(path) {
        Ok(entries) => entries.flatten().flat_map(|entry| files_with_a_secret(&entry.path())).collect(),
        Err(_) => {
            let has_one =
                memchr::memmem::find(&fs::read(path).unwrap_or_default(), MARK.as_bytes()).is_some();
            has_one.then(|| path.to_owned()).into_iter().collect()
        }
    }
}

#[test]
fn no_environment_value_reaches_an_event_a_reply_the_store_or_evidence() {
    let mut sandbox = Sandbox::new();
    sandbox.set("INHERITED", format!("{MARK}-inherited"));
    let file = format!(
        "[agents.a]\nkind = 'claude'\ncommand = 'sheepdog stand-in claude'\n\
         prompt = 'tool env > seen; crash'\nenv = {{ DECLARED = '{MARK}-declared' }}"
    );
    sandbox.write("sheepdog.toml", file);
    sandbox.ok(&["up"]);
    sandbox.wait_for_hook("a", "Stop", 1);
    sandbox.nth_event("a", "evidence", 1);
    assert_eq!(sandbox.read("seen").matches(MARK).count(), 2);

    for query in ["ls", "status a", "explain a", "events", "up --dry-run", "dump a", "evidence", "restart a"]
    {
        let reply = sandbox.ok(&query.split(' ').chain(["--json"]).collect::<Vec<_>>());
        assert!(!reply.contains(MARK), "{query}: {reply}");
    }
    let kept = sandbox.home.join("agents/a/environment");
    assert_eq!(kept.metadata().unwrap().permissions().mode() & 0o777, 0o600);
    assert_eq!(files_with_a_secret(&sandbox.home), [kept]);
    let daemon = Process::of(sandbox.daemon_pid()).unwrap();
    assert!(!daemon.has_variables(&[format!("INHERITED={MARK}-inherited").into_bytes()]));
}
