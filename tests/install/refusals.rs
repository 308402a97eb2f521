//! What is left untouched, and what the user is told.

use std::fs::{self, Permissions};
use std::os::unix::fs::{PermissionsExt, symlink};

use crate::user::{SETTINGS, User};

#[test]
fn a_broken_file_is_refused_with_its_line_and_the_cause() {
    let cases: [(&[u8], &str); 14] = [
        (b"{\n\"a\": 1\n\"b\": 2}", "line 2: expected comma"),
        (b"{\n\"a\": [1,\n", "line 2: unterminated array"),
        (b"{\n'a': 1}", "line 2: single-quoted"),
        (b"{}\n{}", "line 2: text cannot contain more than one"),
        (b"{\n\"a\": \"caf\xe9\"}", "line 2: the text is not UTF-8"),
        (b"\xff\xfe{\0}\0", "line 1: the text is not UTF-8"),
        (b"\n[]", "line 2: the settings must be an object"),
        (b"{\n\"hooks\": []}", "line 2: `hooks` must be an object"),
        (b"{\"hooks\": {},\n\"hooks\": {}}", "line 2: `hooks` is given twice"),
        (b"{\"hooks\": {\"Stop\": [],\n\"Stop\": []}}", "line 2: `Stop` is given twice"),
        (b"{\"hooks\": {\n\n\"Stop\": {}}}", "line 3: `hooks.Stop` must be a list"),
        (b"{\"hooks\": {\"Stop\": [\n\"ls\"]}}", "line 2: each item of `hooks.Stop` must be an object"),
        (
            b"{\"hooks\": {\"Stop\": [\n{\"command\": \"ls\"}]}}",
            "line 2: each item of `hooks.Stop` must have",
        ),
        (b"{\"hooks\": {\"Stop\": [{\"hooks\": [\n1]}]}}", "line 2: each hook of `hooks.Stop` must be"),
    ];
    let user = User::new();
    for (settings, cause) in cases {
        user.write(settings);
        for verb in ["install", "remove"] {
            user.hooks(verb).expect(1, &format!("{}: {cause}", user.file.display()));
            assert_eq!(fs::read(&user.file).unwrap(), settings);
        }
    }
}

#[test]
fn a_read_only_file_is_refused_unless_there_is_nothing_to_change() {
    let user = User::with(SETTINGS);
    let set_mode = |mode| fs::set_permissions(&user.file, Permissions::from_mode(mode)).unwrap();
    set_mode(0o444);
    user.hooks("install").expect(1, "read-only");
    assert_eq!(user.text(), SETTINGS);
    set_mode(0o644);
    user.ok("install");
    set_mode(0o444);
    user.hooks("remove").expect(1, "read-only");
    assert_eq!(user.ok("install"), "already_installed");
}

#[test]
fn a_pipe_or_a_loop_of_links_is_refused() {
    let user = User::new();
    fs::create_dir(user.file.parent().unwrap()).unwrap();
    assert!(user.sandbox.program("mkfifo").arg(&user.file).status().unwrap().success());
    user.hooks("install").expect(1, "not a regular file");
    fs::remove_file(&user.file).unwrap();
    symlink("settings.json", &user.file).unwrap();
    user.hooks("install").expect(1, "cannot edit");
    assert!(user.file.is_symlink());
}

#[test]
fn the_generic_kind_has_no_settings() {
    let user = User::new();
    for verb in ["install", "remove"] {
        let outcome = user.sandbox.run(&["hooks", verb, "--kind", "generic", "--json"]);
        outcome.expect(1, r#"{"error":"#).expect(1, "use --kind claude");
    }
    assert!(!user.file.exists());
}
