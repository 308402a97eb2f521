//! What an agent has spent.

use std::ops::AddAssign;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

/// Tokens and their cost, subagents included. No token is in two of the counts.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Usage {
    pub input_tokens: u64,
    /// With the model's reasoning.
    pub output_tokens: u64,
    pub cache_read_tokens: u64,
    pub cache_write_tokens: u64,
    /// In US dollars. Null if the price of any request is unknown.
    pub cost: Option<f64>,
}

impl Usage {
    /// The tokens that count against `max_tokens`: all but cache reads.
    pub fn tokens(&self) -> u64 {
        self.input_tokens.saturating_add(self.output_tokens).saturating_add(self.cache_write_tokens)
    }

    /// Such as `1.2M tokens, $3.40`.
    pub fn describe(&self) -> String {
        let cost = self.cost.map_or("cost unknown".into(), show_cost);
        format!("{} tokens, {cost}", show_tokens(self.tokens()))
    }
}

pub fn show_tokens(tokens: u64) -> String {
    let (number, unit) = match tokens {
        0..10_000 => return tokens.to_string(),
        10_000..1_000_000 => (tokens as f64 / 1e3, 'k'),
        _ => (tokens as f64 / 1e6, 'M'),
    };
    format!("{}{unit}", format!("{number:.1}").trim_end_matches(".0"))
}

pub fn show_cost(dollars: f64) -> String {
    if dollars > 0. && dollars < 0.01 { format!("${dollars:.4}") } else { format!("${dollars:.2}") }
}

/// A sum of requests, or what one look at a transcript adds to such a sum. It is stored.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Tally {
    pub input: u64,
    pub output: u64,
    pub cache_read: u64,
    pub cache_write: u64,
    /// The cost of the requests that have a price. A CLI's own figure may correct it downwards.
    pub cost: f64,
    /// How many requests have none. A CLI's own figure takes them off again.
    pub unpriced: i64,
    /// The requests of the conversation itself, without its subagents'. A CLI's cap on turns counts these.
    pub turns: u32,
}

impl Tally {
    pub fn usage(&self) -> Usage {
        Usage {
            input_tokens: self.input,
            output_tokens: self.output,
            cache_read_tokens: self.cache_read,
            cache_write_tokens: self.cache_write,
            // Sums of floats gather noise in their last digits.
            cost: (self.unpriced <= 0).then(|| (self.cost.max(0.) * 1e9).round() / 1e9),
        }
    }
}

impl AddAssign for Tally {
    fn add_assign(&mut self, more: Self) {
        self.input = self.input.saturating_add(more.input);
        self.output = self.output.saturating_add(more.output);
        self.cache_read = self.cache_read.saturating_add(more.cache_read);
        self.cache_write = self.cache_write.saturating_add(more.cache_write);
        self.cost += more.cost;
        self.unpriced += more.unpriced;
        self.turns = self.turns.saturating_add(more.turns);
    }
}

// The comment on each field is its description in `sheepdog schema config`.
/// What a model costs, in US dollars for a million tokens.
#[derive(Clone, Copy, Debug, PartialEq, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Price {
    /// Tokens that the model reads.
    #[schemars(range(min = 0))]
    pub input: f64,
    /// Tokens that the model writes.
    #[schemars(range(min = 0))]
    pub output: f64,
    /// Tokens that are read from its cache. Unless set, the same as input.
    #[schemars(range(min = 0))]
    pub cache_read: Option<f64>,
    /// Tokens that are written to its cache. Unless set, the same as input.
    #[schemars(range(min = 0))]
    pub cache_write: Option<f64>,
}

impl Price {
    pub fn is_sound(&self) -> bool {
        let all = [Some(self.input), Some(self.output), self.cache_read, self.cache_write];
        all.into_iter().flatten().all(|price| (0.0..=1e6).contains(&price))
    }

    pub fn cost_of(&self, tokens: &Tally) -> f64 {
        let parts = [
            (tokens.input, self.input),
            (tokens.output, self.output),
            (tokens.cache_read, self.cache_read.unwrap_or(self.input)),
            (tokens.cache_write, self.cache_write.unwrap_or(self.input)),
        ];
        parts.into_iter().map(|(count, price)| count as f64 * price / 1e6).sum()
    }
}

/// A CLI's own limit on one run, such as `--max-turns` sets.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Cap {
    pub turns: Option<u32>,
    pub cost: Option<f64>,
    /// The cap is in the CLI's settings, so no flag can give a run less of it.
    pub is_fixed: bool,
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn one_request_without_a_price_makes_the_cost_unknown_until_the_cli_states_it() {
        let mut sum = Tally { input: 12_340, cost: 0.25, ..Tally::default() };
        sum += Tally { output: 60, cache_read: 900, unpriced: 1, ..Tally::default() };
        assert_eq!(sum.usage().describe(), "12.4k tokens, cost unknown");
        sum += Tally { cost: 0.05, unpriced: -1, ..Tally::default() };
        assert_eq!(sum.usage().cost, Some(0.3));
    }
}
