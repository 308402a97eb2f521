//! A CLI's own cap on turns or spending: reading it from a command line, and writing what is left of it.

use super::flags::{CommandLine, Grammar};
use crate::model::Cap;

/// The cap that a command's flags set. If any of them is not understood, nothing is known of it.
pub fn read(flags: &Grammar, line: &CommandLine) -> Cap {
    let mut cap = Cap::default();
    for part in line.parts.iter().filter(|part| part.is_in(&flags.caps)) {
        let value = part.value.as_deref().unwrap_or_default();
        match (value.parse(), value.parse::<f64>()) {
            (Ok(turns), _) if part.is_in(&flags.caps_turns) => cap.turns = Some(turns),
            (_, Ok(cost)) if part.is_in(&flags.caps_cost) && cost.is_finite() => cap.cost = Some(cost),
            _ => return Cap::default(),
        }
    }
    cap
}

/// Puts that cap in place of the line's own.
pub fn write(flags: &Grammar, line: &mut CommandLine, cap: Cap) {
    for part in &mut line.parts {
        let turns = cap.turns.filter(|_| part.is_in(&flags.caps_turns)).map(|turns| turns.to_string());
        let cost =
            cap.cost.filter(|_| part.is_in(&flags.caps_cost)).map(|cost| format!("{:.6}", cost.max(1e-6)));
        if let Some(value) = turns.or(cost) {
            part.change_values(|_| value.clone());
        }
    }
}
