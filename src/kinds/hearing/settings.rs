//! What a hook's payload states of the settings that a restart keeps, by their names in `[kept]`.

use std::collections::BTreeMap;

use serde_json::Value;

use super::keep;
use crate::model::Kind;

pub fn in_payload(kind: Kind, payload: &Value) -> BTreeMap<String, String> {
    let chosen = &payload["properties"]["chosen"];
    let stated = match kind {
        Kind::Claude | Kind::Described(_) => {
            vec![("mode", keep::name(&payload["permission_mode"])), ("model", switched_to(payload))]
        }
        Kind::Opencode => {
            vec![("agent", keep::name(&chosen["agent"])), ("model", keep::name(&chosen["model"]))]
        }
        _ => Vec::new(),
    };
    let is_a_word = |value: &String| !value.contains(char::is_control);
    stated.into_iter().filter_map(|(name, value)| Some((name.into(), value.filter(is_a_word)?))).collect()
}

/// The model as it was asked for, since an alias such as `opusplan` says more than the model that it leads to.
fn switched_to(payload: &Value) -> Option<String> {
    let is_asked_for = matches!(payload["source"].as_str(), Some("command" | "picker" | "sdk"));
    (payload["hook_event_name"] == "PostModelSwitch" && is_asked_for)
        .then(|| keep::name(&payload["requested_model"]).unwrap_or_else(|| "default".into()))
}
