//! A conversation, a page at a time from its end. No page costs more for the transcript being long.

use std::io;

use serde_json::Value;

use super::{Entry, Format, Record, Stream, items, text};
use crate::kinds::parse::{keep, request};
use crate::model::{self, Conversation, Said, Speaker, Subagent, ToolUse};
use crate::policy::Dialog;
use crate::protocol::api::TranscriptPlace;

/// A page has at least this many entries, unless that takes more stretches than this.
const ENTRIES: usize = 40;
const MOST_STRETCHES: usize = 100;

/// How many bytes after a page are searched for the results of its calls, and at the start of a subagent's
/// transcript for its prompt.
const LOOK_AHEAD: u64 = 1 << 20;
const OPENING: u64 = 64 << 10;

const LONGEST_TASK: usize = 300;

pub struct Reader {
    format: &'static dyn Format,
    stream: Stream,
}

impl Reader {
    pub fn at(TranscriptPlace { kind, path, session }: TranscriptPlace) -> Option<Self> {
        Some(Self {
            format: crate::kinds::of(kind).adapter()?.transcripts()?,
            stream: Stream { path, session },
        })
    }

    /// The page before that position, or else the last.
    pub fn page(&self, end: Option<u64>) -> io::Result<Conversation> {
        let (mut records, mut start) = (Vec::new(), end);
        for _ in 0..MOST_STRETCHES {
            let mut stretch = Vec::new();
            start = Some(self.format.read_before(&self.stream, start, &mut |record| stretch.push(record))?);
            records.splice(0..0, stretch);
            let is_shown =
                |entry: &&Entry| matches!(entry, Entry::Prompt(_) | Entry::Answer(_) | Entry::Call { .. });
            if start == Some(0)
                || records.iter().flat_map(|it| &it.entries).filter(is_shown).count() >= ENTRIES
            {
                break;
            }
        }
        let mut entries = Vec::new();
        for record in records {
            fold(record, &mut entries);
        }
        let is_open = |said: &Said| said.call.as_ref().is_some_and(|call| call.result.is_none());
        if let Some(end) = end.filter(|_| entries.iter().any(is_open)) {
            self.format.read(&self.stream, end, &mut { LOOK_AHEAD }, &mut |mut record| {
                record.entries.retain(|entry| matches!(entry, Entry::Result { .. }));
                fold(record, &mut entries);
            })?;
        }
        Ok(Conversation {
            session_id: Some(self.stream.session.clone()),
            entries,
            before: start.filter(|start| *start > 0),
        })
    }

    /// Gives each subagent the start of its prompt.
    pub fn name_tasks(&self, subagents: &mut [Subagent]) {
        let ids: Vec<_> = subagents.iter().map(|it| it.id.clone()).collect();
        let streams = self.format.subagents(&self.stream, &ids);
        for subagent in subagents {
            let is_own = |it: &&Stream| {
                it.session == subagent.id
                    || it.path.file_stem().is_some_and(|it| it.to_string_lossy().ends_with(&subagent.id))
            };
            let Some(stream) = streams.iter().find(is_own) else { continue };
            _ = self.format.read(stream, 0, &mut { OPENING }, &mut |record| {
                if let (None, Some(Entry::Prompt(words))) = (&subagent.task, record.entries.first()) {
                    subagent.task = Some(model::text::cut(&model::text::one_line(words), LONGEST_TASK));
                }
            });
        }
    }

    /// Fills in the options of a question that are scrolled out of sight, from the call that asks it.
    pub fn complete(&self, dialog: &mut Dialog) {
        let mut asked = Value::Null;
        _ = self.format.read_before(&self.stream, None, &mut |record| {
            for entry in record.entries {
                if let Entry::Call { mut input, .. } = entry {
                    asked = input.get_mut("questions").map(Value::take).unwrap_or_default();
                }
            }
        });
        let squeezed = |words: &str| words.split_whitespace().collect::<String>();
        let shown = squeezed(&dialog.text);
        let is_shown = |it: &&Value| shown.contains(&squeezed(&text(&it["question"])));
        let Some(question) = items(&asked).filter(is_shown).max_by_key(|it| text(&it["question"]).len())
        else {
            return;
        };
        let count = dialog.options.len().max(items(&question["options"]).count());
        dialog.options.resize(count, String::new());
        dialog.form.descriptions.resize(count, String::new());
        for (place, option) in items(&question["options"]).enumerate() {
            if dialog.options[place].is_empty() {
                dialog.options[place] = model::text::one_line(&text(&option["label"]));
                dialog.form.descriptions[place] = model::text::one_line(&text(&option["description"]));
            }
        }
    }
}

/// Puts each result with its call. A CLI may write a record again as it changes, so an entry is taken only once.
fn fold(Record { at: time, entries, request, .. }: Record, page: &mut Vec<Said>) {
    let made_at = request.map(|request| request.at).or(time);
    for entry in entries {
        let spoken = |r#type: Speaker, text: String| {
            let id = format!("{:016x}", model::text::digest(format!("{made_at:?} {type} {text}")));
            Said { id, r#type, time, text, call: None }
        };
        let said = match entry {
            Entry::Prompt(words) => spoken(Speaker::Prompt, words),
            Entry::Answer(words) if !words.trim().is_empty() => spoken(Speaker::Answer, words),
            Entry::CutShort => spoken(Speaker::CutShort, String::new()),
            Entry::Call { id, name, input } => {
                let whole = request::of(&name, &input).map_or_else(|| format!("{input:#}"), |it| it.text());
                let call = ToolUse { tool: name, input: whole, result: None, failed: false };
                Said {
                    id,
                    r#type: Speaker::Call,
                    time,
                    text: keep::subject(&input).unwrap_or_default(),
                    call: Some(call),
                }
            }
            Entry::Result { id, output, is_error } => {
                if let Some(call) = page.iter_mut().rfind(|it| it.id == id).and_then(|it| it.call.as_mut()) {
                    call.result = Some(output);
                    call.failed = is_error;
                }
                continue;
            }
            Entry::Answer(_) | Entry::Continuation | Entry::Summary | Entry::Completed => continue,
        };
        if page.iter().all(|known| known.id != said.id) {
            page.push(said);
        }
    }
}
