//! Listing and pruning.

use std::fs;
use std::path::PathBuf;

use sheepdog::process::evidence::{self, Request};

use crate::scene::{Folder, Scene, names_in};

fn save(scene: &Scene, agent: Option<&str>, kept: Option<u32>) -> PathBuf {
    Folder::capture(&Request { agent: agent.map(|name| name.parse().unwrap()), kept, ..scene.request() }).path
}

fn listed(scene: &Scene) -> Vec<PathBuf> {
    evidence::list(&scene.out()).into_iter().map(|entry| entry.path).collect()
}

#[test]
fn folders_with_a_dump_and_without_are_counted_apart() {
    let scene = Scene::new();
    let stuck = scene.stuck(&["sleep"]);
    let dumps: Vec<_> = (0..3).map(|_| scene.dump(stuck.pid()).path).collect();
    let plain: Vec<_> = (0..4).map(|_| save(&scene, None, Some(2))).collect();
    assert_eq!(listed(&scene), [&dumps[1..], &plain[2..]].concat());
    assert_eq!(names_in(&scene.out()).len(), 4);
}

#[test]
fn the_newest_are_kept_though_the_clock_has_stepped_back() {
    let scene = Scene::new();
    let first = Folder::capture(&scene.request());
    let mut report = first.report();
    report["time"] = "2999-01-01T00:00:00Z".into();
    fs::write(first.path.join("report.json"), report.to_string()).unwrap();
    let from_the_future = scene.out().join("000001-29990101T000000Z-requested");
    fs::rename(&first.path, &from_the_future).unwrap();
    let second = save(&scene, None, Some(2));
    assert_eq!(listed(&scene), [from_the_future, second.clone()]);
    let third = save(&scene, None, Some(2));
    assert_eq!(listed(&scene), [second, third]);
}

#[test]
fn pruning_touches_nothing_that_is_not_this_agents_evidence() {
    let scene = Scene::new();
    let others = save(&scene, Some("other"), None);
    let (annotated, renamed) = (save(&scene, Some("api"), None), save(&scene, Some("api"), None));
    let kept_by_hand = renamed.with_extension("keep");
    fs::rename(&renamed, &kept_by_hand).unwrap();
    std::os::unix::fs::symlink(&kept_by_hand, &renamed).unwrap();
    let lookalike = scene.out().join("000000-20200101T000000Z-frozen");
    fs::create_dir(&lookalike).unwrap();
    let foreign = [annotated.join("notes.txt"), lookalike.join("summary.txt"), scene.out().join("notes.txt")];
    foreign.iter().for_each(|file| fs::write(file, "mine").unwrap());

    let newest = save(&scene, Some("api"), Some(0));
    assert_eq!(listed(&scene), [others, newest]);
    assert_eq!(names_in(&annotated), ["notes.txt"]);
    assert!(foreign.iter().all(|file| file.exists()));
    assert!(renamed.join("report.json").exists());
}

#[test]
fn captures_at_once_leave_exactly_as_many_as_are_kept() {
    let scene = Scene::new();
    std::thread::scope(|scope| {
        for _ in 0..6 {
            scope.spawn(|| (0..10).for_each(|_| drop(save(&scene, Some("api"), Some(3)))));
        }
    });
    assert_eq!((listed(&scene).len(), names_in(&scene.out()).len()), (3, 3));
}

#[test]
fn a_partial_folder_is_removed_only_once_its_writer_has_gone() {
    let scene = Scene::new();
    let writer = scene.stuck(&["sleep"]);
    let partial =
        scene.out().join(format!(".sheepdog-partial-{}-{}-0", writer.pid(), writer.identity().start));
    fs::create_dir_all(&partial).unwrap();
    save(&scene, None, None);
    assert!(partial.exists());
    drop(writer);
    save(&scene, None, None);
    assert!(!partial.exists());
}

#[test]
fn a_directory_that_cannot_be_made_is_named_in_the_error() {
    let scene = Scene::new();
    let error =
        evidence::capture(&Request { into: scene.path("stuck.c/evidence"), ..scene.request() }).unwrap_err();
    assert!(error.to_string().ends_with("stuck.c/evidence"), "{error}");
}
