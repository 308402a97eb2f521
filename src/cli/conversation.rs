//! `conversation`.

use anyhow::{Context as _, Result};

use super::Context;
use super::print::{BAD, BOLD, FAINT};
use crate::kinds::transcript::Reader;
use crate::model::{Name, Said, Speaker, text};
use crate::protocol::api::{Code, Request, TranscriptPlace};

#[derive(clap::Args)]
pub struct Options {
    name: Name,
    /// Only the latest this many prompts, answers and calls
    #[arg(long, value_name = "N")]
    last: Option<usize>,
    /// The conversation of the task with this number, rather than the present one
    #[arg(long, value_name = "N")]
    task: Option<u32>,
}

pub fn print(cx: &mut Context, Options { name, last, task }: Options) -> Result<u8> {
    let place: Option<TranscriptPlace> = cx.daemon.ask(&Request::Transcript { name: name.clone(), task })?;
    let reader = place.and_then(Reader::at).ok_or_else(|| {
        Code::NotFound
            .because(format!("no conversation of `{name}` is saved; `sheepdog logs {name}` has its output"))
    })?;
    let read = |end| reader.page(end).with_context(|| format!("cannot read the conversation of `{name}`"));
    // The pages are found from the end, and read again from the start, so that memory holds one at a time.
    let (mut ends, mut count) = (vec![None], 0);
    let mut later: Vec<String> = Vec::new();
    let mut repeats = Vec::new();
    loop {
        let page = read(ends[ends.len() - 1])?;
        let ids: Vec<_> = page.entries.into_iter().map(|said| said.id).collect();
        repeats.extend(ids.iter().filter(|id| later.contains(id)).cloned());
        count += ids.len();
        later = ids;
        match page.before.filter(|_| last.is_none_or(|last| count - repeats.len() < last)) {
            Some(before) => ends.push(Some(before)),
            None => break,
        }
    }
    let mut skipped = last.map_or(0, |last| (count - repeats.len()).saturating_sub(last));
    for end in ends.into_iter().rev() {
        for said in read(end)?.entries {
            // An entry that two pages have is printed from the later one.
            if let Some(place) = repeats.iter().position(|id| *id == said.id) {
                repeats.swap_remove(place);
            } else if skipped > 0 {
                skipped -= 1;
            } else {
                cx.out.show(&said, render)?;
            }
        }
    }
    Ok(0)
}

/// The margin keeps an agent's lines from passing for sheepdog's.
fn render(said: &Said) -> String {
    let block = |mark: &str, words: &str| -> String {
        text::reveal(words.trim_end())
            .split('\n')
            .map(|line| format!("  {FAINT}{mark}{FAINT:#}{line}\n"))
            .collect()
    };
    let time = said.time.map(super::print::local_time).unwrap_or_default();
    let (title, body) = match (&said.call, said.r#type) {
        (Some(call), _) => {
            let result = call.result.as_deref().map_or_else(String::new, |result| block("→ ", result));
            let failed = if call.failed { format!(" {BAD}failed{BAD:#}") } else { String::new() };
            (text::one_line(&call.tool) + &failed, block("│ ", &call.input) + &result)
        }
        (None, Speaker::Prompt) => ("Prompt".into(), block("> ", &said.text)),
        (None, Speaker::CutShort) => ("The turn was cut short".into(), String::new()),
        (None, _) => ("Answer".into(), block("", &said.text)),
    };
    format!("{BOLD}{title}{BOLD:#}  {FAINT}{time}{FAINT:#}\n{body}\n")
}
