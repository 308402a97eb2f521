//! Formats that outlive a release: what an older sheepdog wrote, a newer one must read.

#[cfg(unix)]
#[path = "../support/mod.rs"]
mod support;

mod agents;
mod docs;
#[cfg(unix)]
mod homes;
mod layers;

use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::Value;
use sheepdog::protocol::keeper::{FromKeeper, ToKeeper};

/// Whether `new` says all that `old` does. It may say more.
fn covers(new: &Value, old: &Value) -> bool {
    match (new, old) {
        (Value::Object(new), Value::Object(old)) => {
            old.iter().all(|(key, old)| new.get(key).is_some_and(|new| covers(new, old)))
        }
        (Value::Array(new), Value::Array(old)) => {
            new.len() == old.len() && new.iter().zip(old).all(|(new, old)| covers(new, old))
        }
        _ => new == old,
    }
}

fn assert_read_and_written_alike<T: Serialize + DeserializeOwned>(lines: &str) {
    for line in lines.lines() {
        let message: T = serde_json::from_str(line).unwrap_or_else(|error| panic!("{error}: {line}"));
        let written = serde_json::to_value(message).unwrap();
        assert!(covers(&written, &serde_json::from_str(line).unwrap()), "{line} is now written as {written}");
    }
}

#[test]
fn a_keeper_of_version_1_is_understood() {
    assert_read_and_written_alike::<FromKeeper>(include_str!("../fixtures/protocol/v1-from-keeper.jsonl"));
    assert_read_and_written_alike::<FromKeeper>(include_str!(
        "../fixtures/protocol/v1-headless-from-keeper.jsonl"
    ));
}

#[test]
fn a_keeper_of_version_1_is_spoken_to_in_its_own_words() {
    assert_read_and_written_alike::<ToKeeper>(include_str!("../fixtures/protocol/v1-to-keeper.jsonl"));
    assert_read_and_written_alike::<ToKeeper>(include_str!(
        "../fixtures/protocol/v1-headless-to-keeper.jsonl"
    ));
}
