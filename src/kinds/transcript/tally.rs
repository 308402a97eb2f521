//! Counting each request once, and putting a CLI's own figure in place of an estimate.

use std::time::Duration;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::{Prices, Request};
use crate::model::{Tally, text};

/// The latest request of a stream. A CLI writes a request again for each of its parts, with counts that may grow.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct LastRequest {
    id: u64,
    at: Timestamp,
    counted: Tally,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Counter {
    /// Earlier requests were made before the agent began, or have been counted in another conversation.
    floor: Option<Timestamp>,
    latest_at: Option<Timestamp>,
    /// The cost that the CLI last stated for the conversation.
    stated: f64,
    /// What the present run's requests have been estimated at since then.
    estimated: Option<Tally>,
}

impl Counter {
    pub fn begin_run(&mut self, floor: Timestamp) {
        self.floor.get_or_insert(floor);
        // A run that was killed has stated nothing, so its estimate stands.
        self.estimated = None;
    }

    /// A conversation may be a copy of the last one, or one that has been read before.
    pub fn begin_conversation(&mut self) {
        self.floor = self.floor.max(self.latest_at.map(|at| at + Duration::from_millis(1)));
        self.stated = 0.;
        self.estimated = None;
    }

    /// Returns what the request adds to what has been counted.
    pub fn count(
        &mut self,
        request: &Request,
        last: &mut Option<LastRequest>,
        prices: Prices,
    ) -> Option<Tally> {
        let id = text::digest(&request.id);
        let before = match last {
            _ if Some(request.at) < self.floor => return None,
            Some(last) if last.id == id => last.counted,
            Some(last) if request.at < last.at => return None,
            _ => Tally::default(),
        };
        let mut counted = Tally {
            input: before.input.max(request.tokens.input),
            output: before.output.max(request.tokens.output),
            cache_read: before.cache_read.max(request.tokens.cache_read),
            cache_write: before.cache_write.max(request.tokens.cache_write),
            turns: 1,
            ..Tally::default()
        };
        match request.cost.or_else(|| Some(prices.of(&request.model)?.cost_of(&counted))) {
            Some(cost) => counted.cost = cost,
            None => counted.unpriced = 1,
        }
        *last = Some(LastRequest { id, at: request.at, counted });
        self.latest_at = self.latest_at.max(Some(request.at));
        let added = Tally {
            input: counted.input - before.input,
            output: counted.output - before.output,
            cache_read: counted.cache_read - before.cache_read,
            cache_write: counted.cache_write - before.cache_write,
            cost: counted.cost - before.cost,
            unpriced: counted.unpriced - before.unpriced,
            turns: counted.turns - before.turns,
        };
        *self.estimated.get_or_insert_default() += added;
        Some(added)
    }

    /// Returns the correction. A run carries on from the last statement, so its own share is the difference.
    pub fn take_statement(&mut self, total: f64) -> Tally {
        let before = std::mem::replace(&mut self.stated, total);
        let share = if total < before { total } else { total - before };
        let correct = |estimated: Tally| Tally {
            cost: share - estimated.cost,
            unpriced: -estimated.unpriced,
            ..Tally::default()
        };
        self.estimated.take().map(correct).unwrap_or_default()
    }
}
