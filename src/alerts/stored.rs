//! Reading letters back from the store.

use std::collections::BTreeMap;

use anyhow::Result;

use super::Letter;
use crate::state::home::Home;
use crate::state::store::Store;

/// Each letter that this release can read, by its number.
pub fn letters_in(store: &Store) -> Result<BTreeMap<i64, Letter>> {
    let rows = store.letters()?;
    Ok(rows.iter().filter_map(|(number, json)| Some((*number, serde_json::from_str(json).ok()?))).collect())
}

/// The same, oldest first, for a process other than the daemon. Before there is a store there are none.
pub fn letters_of(home: &Home) -> Result<Vec<Letter>> {
    match home.store().exists() {
        true => Ok(letters_in(&Store::open_to_read(&home.store())?)?.into_values().collect()),
        false => Ok(Vec::new()),
    }
}
