//! sheepdog beside the installed peers, as the table of `docs/contributing/speed.md`.
//!
//! `cargo bench --bench peers [-- TRIAL...]`, on Linux. `SHEEPDOG=PATH` measures another binary.

#![cfg_attr(not(unix), no_main)]
#![cfg(unix)]

mod arena;
mod meter;
mod scene;
mod supervisor;
mod table;
mod trials;

use anyhow::{Context, Result};

use self::arena::Results;
use self::trials::{TRIALS, Trial};

fn main() -> Result<()> {
    let words: Vec<String> = std::env::args().skip(1).filter(|word| word != "--bench").collect();
    if let [flag, trial, contender, dir] = &words[..]
        && flag == arena::INSIDE
    {
        return (find(trial)?.play)(contender, &scene::Scene::enter(dir)?);
    }
    let chosen: Vec<_> = match words.is_empty() {
        true => TRIALS.iter().collect(),
        false => words.iter().map(|word| find(word)).collect::<Result<_>>()?,
    };
    let mut results = Results::default();
    for trial in chosen {
        eprintln!("{}...", trial.name);
        results.hold(trial)?;
    }
    table::print(&results);
    Ok(())
}

fn find(name: &str) -> Result<&'static Trial> {
    TRIALS.iter().find(|trial| trial.name == name).with_context(|| {
        format!("there is no trial `{name}`; use {}", TRIALS.each_ref().map(|trial| trial.name).join(", "))
    })
}
