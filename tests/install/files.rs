//! What happens to the file: its place, its links, its mode, and others who write it.

use std::fs::{self, Permissions};
use std::io::Read;
use std::os::unix::fs::{MetadataExt, PermissionsExt, chown, symlink};

use sheepdog::hook::install::file;
use sheepdog::sys::inspect;

use crate::support::{Outcome, until};
use crate::user::{SETTINGS, User};

#[test]
fn a_file_that_install_made_is_private_and_goes_with_remove() {
    let user = User::new();
    assert_eq!(user.ok("remove"), "not_installed");
    assert!(!user.file.parent().unwrap().exists());
    user.ok("install");
    assert_eq!(fs::metadata(&user.file).unwrap().mode() & 0o777, 0o600);
    user.ok("remove");
    assert_eq!(fs::read_dir(user.file.parent().unwrap()).unwrap().count(), 0);
}

#[test]
fn the_clis_variable_chooses_the_folder() {
    let mut user = User::new();
    user.sandbox.set("CLAUDE_CONFIG_DIR", "else/where");
    user.ok("install");
    assert!(user.sandbox.read("else/where/settings.json").contains("sheepdog") && !user.file.exists());
}

#[test]
fn the_mode_and_the_owner_stay() {
    let user = User::with(SETTINGS);
    fs::set_permissions(&user.file, Permissions::from_mode(0o664)).unwrap();
    // Only root can give a file away.
    let _ = chown(&user.file, Some(4321), Some(4321));
    let look = || fs::metadata(&user.file).map(|it| (it.mode(), it.uid(), it.gid())).unwrap();
    let before = look();
    for verb in ["install", "remove"] {
        user.ok(verb);
        assert_eq!(look(), before);
    }
}

#[test]
fn links_to_the_file_or_its_folder_stay_links_even_if_they_dangle() {
    let links = [(".claude/settings.json", "../../work/dots/settings.json"), (".claude", "../work/dots")];
    for ((link, target), exists) in links.into_iter().flat_map(|link| [(link, true), (link, false)]) {
        let user = User::new();
        let link = user.sandbox.user_home().join(link);
        fs::create_dir_all(link.parent().unwrap()).unwrap();
        symlink(target, &link).unwrap();
        if exists {
            user.sandbox.write("dots/settings.json", SETTINGS);
        }
        user.ok("install");
        assert!(link.is_symlink() && user.sandbox.read("dots/settings.json").contains("sheepdog"));
        user.ok("remove");
        assert!(link.is_symlink());
        assert_eq!(fs::read_to_string(&user.file).ok().as_deref(), exists.then_some(SETTINGS));
    }
}

#[test]
fn a_reader_that_has_the_file_open_sees_the_old_one_whole() {
    let user = User::with(SETTINGS);
    let (mut reader, mut seen) = (fs::File::open(&user.file).unwrap(), String::new());
    user.ok("install");
    reader.read_to_string(&mut seen).unwrap();
    assert_eq!(seen, SETTINGS);
}

#[test]
fn a_second_install_does_not_write() {
    let user = User::with(SETTINGS);
    user.ok("install");
    let look = || fs::metadata(&user.file).map(|it| (it.ino(), it.modified().unwrap())).unwrap();
    let before = look();
    assert_eq!(user.ok("install"), "already_installed");
    assert_eq!(look(), before);
}

#[test]
fn of_several_installs_at_once_one_adds_the_hooks() {
    let user = User::with(SETTINGS);
    let start = |_| user.sandbox.command(&["hooks", "install", "--json"]).spawn().unwrap();
    let outcomes = [(); 6].map(start).map(|child| Outcome::of(child).json()[0]["outcome"].clone());
    assert_eq!(outcomes.iter().filter(|it| **it != "already_installed").collect::<Vec<_>>(), ["installed"]);
    user.ok("remove");
    assert_eq!(user.text(), SETTINGS);
}

#[test]
fn a_change_made_after_install_has_read_the_file_is_kept() {
    let user = User::with(SETTINGS);
    let folder = user.file.parent().unwrap();
    let lock = fs::File::open(folder).unwrap();
    lock.lock().unwrap();
    let child = user.sandbox.command(&["hooks", "install"]).spawn().unwrap();
    until("the install to reach the lock", || {
        inspect::descriptors(child.id(), &mut Default::default()).iter().any(|open| *folder == *open.name)
    });
    let changed = SETTINGS.replace("opus", "haiku");
    user.write(&changed);
    lock.unlock().unwrap();
    Outcome::of(child).expect(0, "added");
    user.ok("remove");
    assert_eq!(user.text(), changed);
}

#[test]
fn a_file_that_never_holds_still_is_given_up_on() {
    let (user, mut writes) = (User::new(), 0);
    let updated = file::update(&user.file, |_| {
        writes += 1;
        user.write(writes.to_string());
        Ok(Some("ours".into()))
    });
    assert!(updated.unwrap_err().to_string().contains("keeps changing"));
    assert_eq!(user.text(), writes.to_string());
    assert_eq!(fs::read_dir(user.file.parent().unwrap()).unwrap().count(), 1);
}
