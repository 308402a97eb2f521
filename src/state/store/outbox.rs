//! The alerts that have yet to arrive. To the store, each is a number and some JSON.

use anyhow::Result;
use rusqlite::{Transaction, params};

use super::Store;

impl Store {
    /// Each letter with its number, oldest first.
    pub fn letters(&self) -> Result<Vec<(i64, String)>> {
        self.noting_damage(|store| {
            let mut query = store.prepare("SELECT number, letter FROM outbox ORDER BY number")?;
            query.query_map([], |row| Ok((row.get(0)?, row.get(1)?)))?.collect()
        })
    }
}

pub(super) fn write(transaction: &Transaction, number: i64, letter: Option<&str>) -> Result<()> {
    match letter {
        Some(letter) => {
            transaction.prepare_cached("REPLACE INTO outbox VALUES (?,?)")?.execute(params![number, letter])
        }
        None => transaction.prepare_cached("DELETE FROM outbox WHERE number = ?")?.execute([number]),
    }?;
    Ok(())
}
