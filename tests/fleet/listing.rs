//! `ls`, `status` and `orphans`.

use serde_json::json;
use vt100::Color;

use crate::agents::IDLE;
use crate::person::Person;
use crate::support::{Sandbox, eventually, until};

fn finished(sandbox: &Sandbox, arguments: &[&str]) -> Person {
    let mut person = Person::runs(sandbox, arguments);
    assert_eq!(person.exit_code(), 0);
    person
}

#[test]
fn those_who_need_a_person_come_first_and_those_that_have_ended_last() {
    let sandbox = Sandbox::new();
    sandbox.start_script("a-done", &[], "true");
    sandbox.start_script("b-busy", &[], IDLE);
    sandbox.start_script("c-failed", &["restart=never"], "exit 1");
    sandbox.stand_in("d-asks", &[], &[], "ask Delete the branch?");
    for (name, phase) in [("a-done", "done"), ("c-failed", "failed"), ("d-asks", "needs_you")] {
        sandbox.wait(name, phase);
    }
    let table = eventually("the question", || {
        Some(sandbox.ok(&["ls"])).filter(|it| it.contains("Delete the branch?"))
    });
    let names: Vec<_> = table.lines().filter_map(|line| line.split(' ').next()).collect();
    assert_eq!(names, ["NAME", "d-asks", "c-failed", "b-busy", "a-done"]);
}

#[test]
fn a_terminal_gets_one_row_an_agent_and_a_pipe_gets_everything_without_colour() {
    let (sandbox, name) = (Sandbox::new(), format!("{}-17", "long".repeat(15)));
    sandbox.start_script(&name, &[], &format!("{IDLE} # {} the end", "日本語".repeat(30)));
    let rows = finished(&sandbox, &["ls"]).rows();
    assert!(
        rows[1].contains("-17  🟢  working") && rows[1].ends_with('…') && rows[2].is_empty(),
        "{rows:#?}"
    );
    let piped = sandbox.ok(&["ls"]);
    assert!(piped.contains(&name) && piped.contains("the end") && !piped.contains('\x1b'), "{piped}");
}

#[test]
fn memory_is_shown_once_it_has_been_measured() {
    let sandbox = Sandbox::new();
    sandbox.start_script("a", &["max_memory=1GiB"], IDLE);
    until("a measurement", || !sandbox.status("a")["memory"].is_null());
    for (command, label) in [(&["ls"][..], "MEMORY"), (&["status", "a"], "memory")] {
        let shown = sandbox.ok(command);
        assert!(shown.contains(label) && shown.contains("iB"), "{shown}");
    }
}

#[test]
fn no_color_takes_the_colour_out_of_ls_and_top() {
    let mut sandbox = Sandbox::new();
    sandbox.start_script("a", &[], IDLE);
    sandbox.start_script("b", &[], IDLE);
    let is_coloured = |sandbox: &Sandbox, verb| {
        let mut person = Person::runs(sandbox, &[verb]);
        until("both rows", || person.screen().contents().matches("working").count() >= 2);
        let screen = person.screen();
        (0..24).any(|row| (0..80).any(|col| screen.cell(row, col).unwrap().fgcolor() != Color::Default))
    };
    assert!(is_coloured(&sandbox, "ls") && is_coloured(&sandbox, "top"));
    sandbox.set("NO_COLOR", "1");
    assert!(!is_coloured(&sandbox, "ls") && !is_coloured(&sandbox, "top"));
}

#[test]
fn status_cuts_a_long_command_to_one_row() {
    let sandbox = Sandbox::new();
    sandbox.start_script("a", &[], &format!("{IDLE} # {}", "word ".repeat(500)));
    let rows = finished(&sandbox, &["status", "a"]).rows();
    assert_eq!(rows.iter().filter(|row| row.contains("word")).count(), 1, "{rows:#?}");
    assert!(sandbox.ok(&["status", "a"]).matches("word").count() < 50);
}

#[test]
fn status_has_no_row_for_a_directory_that_is_not_known() {
    let sandbox = Sandbox::new();
    let payload = json!({"hook_event_name": "SessionStart", "session_id": "45d7ebc3"});
    Sandbox::feed(&mut sandbox.command(&["hook", "--kind", "claude"]), payload.to_string());
    let status = eventually("the watched agent", || {
        Some(sandbox.run(&["status", "claude-45d7ebc3"]).stdout).filter(|it| it.contains("watched"))
    });
    assert!(!status.contains("directory"), "{status}");
}

#[test]
fn the_command_that_status_prints_answers_the_dialog() {
    let sandbox = Sandbox::new();
    sandbox.stand_in("a", &[], &[], "ask Delete the branch?");
    let command = eventually("a command to answer with", || {
        let status = sandbox.ok(&["status", "a"]);
        status.lines().find(|line| line.starts_with("  sheepdog answer a --id ")).map(String::from)
    });
    assert!(sandbox.program("sh").args(["-c", &command]).status().unwrap().success());
    sandbox.wait_for_screen("a", "Approved");
}

#[test]
fn the_counts_of_orphans_include_an_unreachable_agent_as_the_rows_do() {
    let sandbox = Sandbox::new();
    let mut owner = sandbox.program("sleep").arg("600").spawn().unwrap();
    sandbox.ok(&["start", "a", "--owner", &owner.id().to_string(), "--", "sleep", "600"]);
    sandbox.ok(&["pause", "a"]);
    owner.kill().unwrap();
    owner.wait().unwrap();
    let shown = eventually("its row", || Some(sandbox.ok(&["orphans"])).filter(|it| it.contains("pid")));
    assert!(shown.contains("1 candidate, 0 being watched"), "{shown}");
}
