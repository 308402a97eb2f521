//! How far an agent's transcripts have been read. This is stored with the agent, and so with what was counted.

use std::collections::BTreeMap;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::steps::Steps;
use super::tally::{Counter, LastRequest};
use super::{Format, Prices, Record, Stream, Whereabouts};
use crate::model::{Tally, text};
use crate::policy::Transcribed;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Follower {
    /// Earlier steps belong to an earlier run.
    run_began_at: Option<Timestamp>,
    own: Option<Stream>,
    /// By a digest of the stream.
    cursors: BTreeMap<String, Cursor>,
    named_subagents: Vec<String>,
    steps: Steps,
    counter: Counter,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
struct Cursor {
    position: u64,
    last_request: Option<LastRequest>,
}

/// One look at the transcripts.
struct Look<'a> {
    format: &'a dyn Format,
    prices: Prices<'a>,
    allowance: u64,
    found: Transcribed,
    /// The conversation's stated cost, which covers subagents whose files are read after its own.
    statements: Vec<f64>,
}

impl Follower {
    /// `counts_from` matters only for the first run: the requests before it are not the agent's.
    pub fn begin_run(&mut self, now: Timestamp, counts_from: Timestamp) {
        self.run_began_at = Some(now);
        self.steps = Steps::default();
        self.counter.begin_run(counts_from);
    }

    pub fn has_begun(&self) -> bool {
        self.run_began_at.is_some()
    }

    /// Reads what is new, up to about `allowance` bytes.
    pub fn look(
        &mut self,
        format: &dyn Format,
        whereabouts: &Whereabouts,
        prices: Prices,
        allowance: u64,
    ) -> Transcribed {
        let mut look =
            Look { format, prices, allowance, found: Transcribed::default(), statements: Vec::new() };
        let before = self.steps.trace();
        // A conversation that the agent has left is read to its end first.
        self.read_conversation(&mut look);
        if self.own.as_ref().is_none_or(|own| own.session != whereabouts.session)
            && look.allowance > 0
            && let Some(path) = format.find(whereabouts)
        {
            self.own = Some(Stream { path, session: whereabouts.session.into() });
            self.cursors.clear();
            self.named_subagents.clear();
            self.steps = Steps::default();
            self.counter.begin_conversation();
            self.read_conversation(&mut look);
        }
        let trace = self.steps.trace().filter(|trace| Some(trace) != before.as_ref());
        Transcribed { trace, is_behind: look.allowance == 0, ..look.found }
    }

    fn read_conversation(&mut self, look: &mut Look) {
        let Some(own) = self.own.clone() else { return };
        if !self.read_stream(&own, true, look) {
            // It may have been moved, as when the CLI enters a worktree, so it is looked for again.
            self.own = None;
            return;
        }
        for stream in look.format.subagents(&own, &self.named_subagents) {
            self.read_stream(&stream, false, look);
        }
        for total in std::mem::take(&mut look.statements) {
            *look.found.spent.get_or_insert_default() += self.counter.take_statement(total);
        }
    }

    /// False if the stream cannot be read.
    fn read_stream(&mut self, stream: &Stream, is_own: bool, look: &mut Look) -> bool {
        let key = format!("{:x}", text::digest(format!("{} {}", stream.path.display(), stream.session)));
        let Cursor { position, mut last_request } = self.cursors.get(&key).cloned().unwrap_or_default();
        let (format, mut allowance) = (look.format, look.allowance);
        let read = format.read(stream, position, &mut allowance, &mut |record| {
            self.count(&record, is_own, &mut last_request, look);
            for id in &record.subagents {
                if !self.named_subagents.contains(id) {
                    self.named_subagents.push(id.clone());
                }
            }
            if is_own {
                self.follow(record, &mut look.found);
            }
        });
        look.allowance = allowance;
        self.cursors.insert(key, Cursor { position: *read.as_ref().unwrap_or(&position), last_request });
        if read.is_ok() {
            look.found.spent.get_or_insert_default();
        }
        read.is_ok() || stream.path.exists()
    }

    fn count(&mut self, record: &Record, is_own: bool, last: &mut Option<LastRequest>, look: &mut Look) {
        look.statements.extend(record.stated_cost.filter(|_| is_own));
        let Some(request) = &record.request else { return };
        // A statement that more requests follow was an earlier run's.
        if is_own {
            for total in std::mem::take(&mut look.statements) {
                *look.found.spent.get_or_insert_default() += self.counter.take_statement(total);
            }
        }
        let Some(added) = self.counter.count(request, last, look.prices) else { return };
        let found = &mut look.found;
        *found.spent.get_or_insert_default() +=
            Tally { turns: if is_own { added.turns } else { 0 }, ..added };
        found.output_at = found.output_at.max(Some(request.at));
        if added.unpriced > 0 {
            found.unpriced_model = Some(text::cut(&text::one_line(&request.model), 100));
        }
    }

    fn follow(&mut self, Record { at, dir, entries, .. }: Record, found: &mut Transcribed) {
        let Some(at) = at.filter(|at| Some(*at) >= self.run_began_at) else { return };
        if let Some(dir) = dir {
            let first = found.dirs.take().map_or_else(|| dir.clone(), |(first, _)| first);
            found.dirs = Some((first, dir));
        }
        for entry in entries {
            found.hooked_from = found.hooked_from.max(self.steps.take(entry, at));
        }
    }
}
