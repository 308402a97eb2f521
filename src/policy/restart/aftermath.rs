//! What a run leaves to the next once its whole tree is gone: unfinished work, losses and its attempt's outcome.

use super::attempt::Outcome;
use super::verdict;
use crate::model::{Awaited, Fact, Leftover, text};
use crate::policy::lasting::Lasting;
use crate::policy::lifecycle::Intent;
use crate::policy::run::Run;
use crate::policy::step::Step;
use crate::protocol::keeper::Command;

pub fn settle(run: &mut Run, leftovers: Vec<Leftover>, lasting: &mut Lasting, step: &mut Step) {
    log_leftovers(leftovers, step);
    let has_given_up = run.activity().waits().until(step.settings()).is_some_and(|until| until <= step.now);
    let awaited =
        if has_given_up { Vec::from_iter(lasting.subagents.awaited()) } else { run.waits_for(lasting) };
    lasting.subagents.cancel_all(step);
    let end = run.lifecycle().end().unwrap_or_default();
    let has_quit = run.activity().has_quit() || run.lifecycle().was_quit_meanwhile();
    if has_quit || (end.is_by_keys() && run.lifecycle().intent().is_none()) {
        lasting.in_force.note_quit();
    }
    if verdict::was_interrupted_by_its_end(&run.subject(lasting, step), &lasting.conversation)
        || run.activity().shows_unfinished_turn(step)
    {
        lasting.conversation.note_unfinished_work();
    }
    close_attempt(run, lasting, step);
    if has_quit {
        run.note_quit();
    }
    let was_wanted = has_quit
        || matches!(
            run.lifecycle().intent(),
            Some(Intent::Stop { .. } | Intent::Replace { .. } | Intent::Close { .. } | Intent::Retire)
        );
    if !awaited.is_empty() && !was_wanted && !end.is_by_keys() {
        let lost = Awaited::describe(&awaited);
        lasting.conversation.note_loss(format!("This is gone: {lost}. Start again what you still need."));
    }
}

/// Confirms or undoes the attempt of a run that has ended with its attempt still open.
fn close_attempt(run: &Run, lasting: &mut Lasting, step: &mut Step) {
    let Some(attempt) = &lasting.attempt else { return };
    match attempt.outcome(&run.subject(lasting, step), &lasting.conversation) {
        Outcome::Opened => lasting.confirm_attempt(step),
        Outcome::MayHaveOpened => {
            lasting.conversation.presume_saved(step);
            lasting.confirm_attempt(step);
        }
        Outcome::NotOpened => lasting.undo_attempt(),
    }
}

fn log_leftovers(leftovers: Vec<Leftover>, step: &mut Step) {
    let mut reaped = Vec::new();
    for Leftover { pid, command, spared } in leftovers {
        step.record(Fact::OrphanFound { pid, command: command.clone(), spared: spared.clone() });
        if spared.is_none() {
            reaped.push(format!("{} (pid {pid})", text::cut(&command, 60)));
            step.record(Fact::OrphanReaped { pid, command });
        }
    }
    if !reaped.is_empty() {
        let count = text::count(reaped.len(), "leftover process");
        step.command(Command::Notice(text::cut(&format!("reaped {count}: {}", reaped.join(", ")), 1000)));
    }
}
