//! Copying a home to where it names no machine, and back.
//!
//! Besides its paths, it loses its boot and its pids. A process is known by both, so nothing in a kept
//! home can be taken for a live one.

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::Path;

use regex_lite::Regex;
use rusqlite::Connection;

use crate::support::{SHEEPDOG, Sandbox, files_below, process};

const NO_ROOT: &str = "/fixture/root";
const NO_PROGRAM: &str = "/fixture/sheepdog";
const NO_BOOT: &str = "00000000-0000-0000-0000-000000000000";
const NO_PID: &str = "2147483647";

fn root(sandbox: &Sandbox) -> &str {
    sandbox.home.parent().unwrap().to_str().unwrap()
}

pub fn pack(sandbox: &Sandbox, kept: &Path) {
    let pid = Regex::new(r#"("(?:\w*pid|sender)": ?)\d+"#).unwrap();
    let cgroup = Regex::new(r#""cgroup":"[^"]*""#).unwrap();
    copy(&sandbox.home, kept, &|text| {
        let text = text.replace(root(sandbox), NO_ROOT).replace(SHEEPDOG, NO_PROGRAM);
        // The spool's names begin with a part of the boot.
        let text = text.replace(process::boot_id(), NO_BOOT).replace(&process::boot_id()[..8], &NO_BOOT[..8]);
        cgroup.replace_all(&pid.replace_all(&text, format!("${{1}}{NO_PID}")), r#""cgroup":null"#).into()
    });
    for file in files_below(kept) {
        let text = String::from_utf8_lossy(&fs::read(&file).unwrap()).into_owned();
        for own in [root(sandbox), SHEEPDOG, env!("CARGO_MANIFEST_DIR"), process::boot_id()] {
            assert!(!text.contains(own), "{} still names {own}", file.display());
        }
    }
}

pub fn unpack(kept: &Path, sandbox: &Sandbox, pid: u32) {
    let is_pid = Regex::new(&format!(r#"((?:pid|sender)": ?){NO_PID}"#)).unwrap();
    copy(kept, &sandbox.home, &|text| {
        let text = text.replace(NO_ROOT, root(sandbox)).replace(NO_PROGRAM, SHEEPDOG);
        is_pid.replace_all(&text, format!("${{1}}{pid}")).into()
    });
}

/// Changes every name and text on the way. Git keeps no modes, so they are set anew.
fn copy(from: &Path, to: &Path, change: &dyn Fn(&str) -> String) {
    let files = files_below(from);
    for file in &files {
        let copy = to.join(change(file.strip_prefix(from).unwrap().to_str().unwrap()));
        sheepdog::sys::create_private_dir(copy.parent().unwrap()).unwrap();
        let bytes = fs::read(file).unwrap();
        let is_store = file.to_str().unwrap().contains("store.db");
        let text = str::from_utf8(&bytes).ok().filter(|_| !is_store).map(change);
        fs::write(&copy, text.map_or(bytes, String::into_bytes)).unwrap();
        fs::set_permissions(&copy, fs::Permissions::from_mode(0o600)).unwrap();
    }
    change_store(&Connection::open(to.join("store.db")).unwrap(), change).unwrap();
}

/// It goes by the store's own schema, which may be that of any release.
fn change_store(store: &Connection, change: &dyn Fn(&str) -> String) -> rusqlite::Result<()> {
    let pairs = |sql: &str| -> rusqlite::Result<Vec<(String, String)>> {
        store.prepare(sql)?.query_map([], |row| Ok((row.get(0)?, row.get(1)?)))?.collect()
    };
    let columns = "SELECT t.name, c.name FROM sqlite_schema t, pragma_table_info(t.name) c
                   WHERE t.type = 'table' AND c.type = 'TEXT'";
    store.execute_batch("BEGIN")?;
    for (table, column) in pairs(columns)? {
        let update = format!("UPDATE {table} SET {column} = ? WHERE {column} = ?");
        for (_, text) in pairs(&format!("SELECT DISTINCT '', {column} FROM {table} WHERE {column} NOTNULL"))?
        {
            store.execute(&update, [change(&text), text])?;
        }
    }
    // The old text would otherwise stay in its free pages.
    store.execute_batch("COMMIT; VACUUM")
}
