//! Whether alerts are arriving. It sends none.

use super::{Finding, Status, or_passed};
use crate::alerts;
use crate::config::Config;
use crate::model::text::count;
use crate::state::home::Home;

pub fn check(home: &Home) -> Vec<Finding> {
    let (Ok(config), Ok(letters)) = (Config::load(home), alerts::letters_of(home)) else {
        return vec![
            Status::Unknown.because("the settings or the store cannot be read", "see to those first"),
        ];
    };
    let failed = letters.iter().filter(|letter| letter.error.is_some());
    let (dead, failing): (Vec<_>, Vec<_>) = failed.partition(|letter| letter.is_dead());
    let mut faults = Vec::new();
    if let Some(last) = dead.last() {
        let dead = count(dead.len(), "alert");
        let why = last.error.as_deref().unwrap_or_default();
        faults.push(Status::Warn.because(
            format!("{dead} given up on, the latest for {} ({why})", last.receiver),
            "`sheepdog alerts ls` lists them; then `sheepdog alerts retry` or `sheepdog alerts clear`",
        ));
    }
    if let Some(first) = failing.first() {
        let pending = count(letters.len() - dead.len(), "alert");
        let why = first.error.as_deref().unwrap_or_default();
        faults.push(Status::Warn.because(
            format!("{pending} pending, and {} is failing ({why})", first.receiver),
            "`sheepdog alerts test` tries each receiver",
        ));
    }
    if config.tells_nobody() {
        let advice = format!("add [[alerts]] to {}", home.config().display());
        faults.push(Status::Warn.because("nobody will be told if an agent needs you", advice));
    }
    or_passed(faults, format!("{}, and no alert has failed", count(config.alerts.len(), "receiver")))
}
