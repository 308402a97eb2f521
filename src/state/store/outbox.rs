//! The alerts that have yet to arrive.

use std::collections::BTreeMap;
use std::path::Path;

use anyhow::Result;
use rusqlite::{Transaction, params};

use super::Store;
use crate::alerts::Letter;

impl Store {
    /// Each letter that this release can read, by its number.
    pub fn letters(&self) -> Result<BTreeMap<i64, Letter>> {
        let rows: Vec<(i64, String)> = self.noting_damage(|store| {
            let mut query = store.prepare("SELECT number, letter FROM outbox")?;
            query.query_map([], |row| Ok((row.get(0)?, row.get(1)?)))?.collect()
        })?;
        Ok(rows.iter().filter_map(|(number, it)| Some((*number, serde_json::from_str(it).ok()?))).collect())
    }

    /// The same, oldest first, for a reader. Before there is a store there are none.
    pub fn letters_at(path: &Path) -> Result<Vec<Letter>> {
        match path.exists() {
            true => Ok(Self::open_to_read(path)?.letters()?.into_values().collect()),
            false => Ok(Vec::new()),
        }
    }
}

pub(super) fn write(transaction: &Transaction, number: i64, letter: Option<&Letter>) -> Result<()> {
    match letter {
        Some(letter) => transaction
            .prepare_cached("REPLACE INTO outbox VALUES (?,?)")?
            .execute(params![number, serde_json::to_string(letter)?]),
        None => transaction.prepare_cached("DELETE FROM outbox WHERE number = ?")?.execute([number]),
    }?;
    Ok(())
}
