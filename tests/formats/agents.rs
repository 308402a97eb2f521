//! The policy's record of an agent, in each format.

use serde_json::{Value, json};
use sheepdog::model::State;
use sheepdog::policy::Agent;

use crate::covers;

const FORMAT_1: &str = include_str!("../fixtures/agents/format-1.jsonl");
const FORMAT_2: &str = include_str!("../fixtures/agents/format-2.jsonl");

fn lines(text: &str) -> Vec<Value> {
    let lines: Vec<_> = text.lines().map(|line| serde_json::from_str(line).unwrap()).collect();
    assert!(lines.len() > 30);
    lines
}

fn load(stored: &Value) -> Agent {
    serde_json::from_value(stored.clone()).unwrap()
}

#[test]
fn an_agent_of_format_1_is_shown_as_its_own_release_showed_it() {
    for old in lines(FORMAT_1) {
        let view = json!(load(&old["agent"]).view(State::Running, None));
        assert!(covers(&view, &old["view"]), "{view}\nwas {}", old["view"]);
    }
}

#[test]
fn an_agent_of_format_1_becomes_the_kept_one_of_format_2() {
    for (old, new) in lines(FORMAT_1).iter().zip(lines(FORMAT_2)) {
        assert_eq!(json!(load(&old["agent"])), json!(load(&new)));
    }
}

#[test]
fn an_agent_of_format_2_is_written_back_with_all_that_it_had() {
    for stored in lines(FORMAT_2) {
        assert!(covers(&json!(load(&stored)), &stored), "{stored}");
    }
}

#[test]
fn a_later_format_and_a_damaged_record_are_refused() {
    let error = |stored: Value| serde_json::from_value::<Agent>(stored).unwrap_err().to_string();
    let mut later = lines(FORMAT_2).remove(0);
    later["format"] = 3.into();
    assert_eq!(error(later), "format 3 is a later release's");

    let mut damaged = lines(FORMAT_1).remove(0)["agent"].take();
    damaged["life"].as_object_mut().unwrap().remove("conversation");
    assert!(error(damaged).contains("Conversation"));
}
