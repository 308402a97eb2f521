//! The rules in `examples/kinds`, against screens of the real CLI.

use std::fs;

use crate::explain::{describe, verdict};
use crate::fixture;
use crate::support::{Sandbox, files_below};

#[test]
fn kimi_s_rules_read_each_of_its_recorded_screens_as_its_label() {
    let sandbox = Sandbox::new();
    describe(&sandbox, "kimi", include_str!("../../examples/kinds/kimi.toml"));
    let files = files_below(&fixture("kimi/screens"));
    assert!(!files.is_empty());
    for file in files {
        let label = file.parent().unwrap().file_name().unwrap().to_str().unwrap();
        let found = verdict(&sandbox, "kimi", fs::read_to_string(&file).unwrap());
        assert_eq!(found["phase"], label.replace("busy", "working"), "{}: {found}", file.display());
    }
}
