//! What an agent has spent, and what is left of `max_tokens`, `max_cost` and the CLI's own cap.

use crate::model::{Cap, Settings, Tally, Usage, show_cost, show_tokens};
use crate::policy::record::stored_as;

#[derive(Clone, Debug, Default)]
pub struct Spending {
    /// Nothing until a transcript has been read.
    total: Option<Tally>,
    /// What counts against the CLI's own cap: all since the task began, or since a person started the agent.
    capped: Tally,
    /// A person has been told that a limit cannot be enforced.
    has_warned: bool,
}

stored_as!(struct Spending => Spending { total, capped, has_warned });

impl Spending {
    pub fn usage(&self) -> Option<Usage> {
        self.total.as_ref().map(Tally::usage)
    }

    pub(super) fn add(&mut self, spent: Tally) {
        *self.total.get_or_insert_default() += spent;
        self.capped += spent;
    }

    pub fn renew_cap(&mut self) {
        self.capped = Tally::default();
    }

    /// Which limit has been reached, if one has. A cost that is partly unknown is at least what is known.
    pub fn excess(&self, settings: &Settings) -> Option<String> {
        let total = self.total?;
        let tokens = total.usage().tokens();
        if let Some(most) = settings.max_tokens.filter(|most| tokens >= *most) {
            return Some(format!(
                "it has used {} tokens, and max_tokens is {}",
                show_tokens(tokens),
                show_tokens(most)
            ));
        }
        let most = settings.max_cost.filter(|most| total.cost >= *most)?;
        Some(format!("it has cost {}, and max_cost is {}", show_cost(total.cost), show_cost(most)))
    }

    /// What a run may still be given of the CLI's own cap. The error completes "and ...".
    pub fn rest_of(&self, cap: Cap, has_spent: bool) -> Result<Cap, &'static str> {
        let is_known = (cap.turns.is_some() || cap.cost.is_some())
            && (self.capped.turns > 0 || !has_spent)
            && (cap.cost.is_none() || self.capped.unpriced <= 0);
        let rest = Cap {
            turns: cap.turns.map(|turns| turns.saturating_sub(self.capped.turns)),
            cost: cap.cost.map(|cost| cost - self.capped.cost),
            ..cap
        };
        if !is_known && has_spent {
            Err("another run would renew its cap on turns or spending")
        } else if rest.turns == Some(0) || rest.cost.is_some_and(|cost| cost <= 0.) {
            Err("nothing is left of its cap on turns or spending")
        } else {
            Ok(rest)
        }
    }

    /// True the first time that it is called.
    pub fn take_warning(&mut self) -> bool {
        !std::mem::replace(&mut self.has_warned, true)
    }
}
