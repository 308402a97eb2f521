//! What a model's tokens cost, for CLIs that do not say.

use std::collections::BTreeMap;
use std::sync::LazyLock;

use crate::model::Price;

static BUILT_IN: LazyLock<BTreeMap<String, Price>> =
    LazyLock::new(|| toml::from_str(include_str!("prices.toml")).expect("the built-in prices are valid"));

/// The user's own prices, over the built-in ones.
#[derive(Clone, Copy)]
pub struct Prices<'a>(pub &'a BTreeMap<String, Price>);

impl Prices<'_> {
    /// A name may have a provider before it and a date after it. No other likeness counts: a model whose name
    /// begins as another's does may cost ten times as much.
    pub fn of(self, model: &str) -> Option<Price> {
        let bare = model.rsplit('/').next().unwrap_or(model);
        let is_date = |ending: &str| {
            ending.starts_with("-20") && ending.chars().all(|c| c.is_ascii_digit() || c == '-')
        };
        let undated = ["-20250101", "-2025-01-01"].into_iter().find_map(|example| {
            let (name, ending) = bare.split_at_checked(bare.len().checked_sub(example.len())?)?;
            is_date(ending).then_some(name)
        });
        let names = [model, bare, undated.unwrap_or(bare)];
        [self.0, &BUILT_IN]
            .into_iter()
            .find_map(|table| names.iter().find_map(|name| table.get(*name)))
            .copied()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_price_is_found_by_its_whole_name_and_the_users_comes_first() {
        let own = Price { input: 7., output: 7., cache_read: None, cache_write: None };
        let table = BTreeMap::from([("gpt-5".to_owned(), own)]);
        let input = |model| Prices(&table).of(model).map(|price| price.input);
        assert_eq!(input("openai/gpt-5-2025-08-07"), Some(7.));
        assert_eq!(input("claude-haiku-4-5-20251001"), Some(1.));
        assert_eq!(input("claude-haiku-4-5-turbo"), None);
    }
}
