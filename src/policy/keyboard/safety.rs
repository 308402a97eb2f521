//! When sheepdog may type a prompt, and when it may choose an option.

use super::Moves;
use crate::model::QuestionKind;
use crate::policy::activity::phase;
use crate::policy::subject::Subject;
use crate::policy::{Answer, CannotType, Outlook, Scene, Sight};

pub const PERSON_IS_TYPING: &str = "a person has been typing at it";

pub const SHEEPDOG_IS_TYPING: &str = "sheepdog is typing something else";

/// Fails on anything that shows a person to be in the middle of something.
pub fn require_no_person(run: &Subject) -> Result<(), CannotType> {
    if let Some(news) = &run.news_of_move {
        return Err(CannotType::new(news, Outlook::Final));
    }
    // A CLI may report that it is blocked by an error, although its input box takes a prompt.
    let is_at_error = run.failure().is_some() && run.display().reading().scene == Scene::Idle;
    let why = if let Some((question, _)) = phase::question(run.activity).filter(|_| !is_at_error) {
        format!("it is waiting for a person: {question}")
    } else if run.has_persons_draft() {
        "its input box holds a person's draft".into()
    } else if run.is_person_typing() {
        PERSON_IS_TYPING.into()
    } else {
        return Ok(());
    };
    Err(CannotType::new(why, Outlook::Lasting))
}

/// Whether the next keystroke of a prompt is safe.
pub fn may_type(run: &Subject) -> Result<(), CannotType> {
    let no = |why: &str, outlook| Err(CannotType::new(why, outlook));
    let display = run.display();
    match () {
        () if !run.settings().terminal || run.context.is_headless() => {
            no("it has no input box", Outlook::Final)
        }
        () if !run.lifecycle.is_up() => no("it is starting or stopping", Outlook::Fleeting),
        () if !display.is_current() => no("its screen has not been seen yet", Outlook::Fleeting),
        () if let Err(sign) = require_no_person(run) => Err(sign),
        () if display.vitals().halt.is_some() => no("its process is stopped", Outlook::Lasting),
        () if !run.context.converses() => Ok(()),
        () if display.reading().input.is_none() => no("its input box is not showing", Outlook::Fleeting),
        () if !run.activity.startup().is_ready() => no("it is still starting", Outlook::Fleeting),
        () => Ok(()),
    }
}

pub fn may_begin_typing(run: &Subject) -> Result<(), CannotType> {
    may_type(run)?;
    if run.is_sheepdog_typing() {
        Err(CannotType::new(SHEEPDOG_IS_TYPING, Outlook::Fleeting))
    } else {
        Ok(())
    }
}

/// Whether the open dialog can be closed with the key that approves nothing.
pub fn may_dismiss(run: &Subject) -> Result<(), CannotType> {
    let no = |why: &str| Err(CannotType::new(why, Outlook::Final));
    match run.display().dialog().filter(|_| run.lifecycle.is_up()) {
        None => no("it is showing no dialog"),
        Some(dialog) if dialog.sight == Sight::Stacked => {
            no("it shows two dialogs, and a key may reach both, so it needs `sheepdog attach`")
        }
        // A CLI may begin its task behind the question of trust, and a small screen hides the upper dialog.
        Some(dialog) if dialog.kind == QuestionKind::Trust && run.activity.transcript().tool().is_some() => {
            no("it may have two dialogs open, and a key may reach both, so it needs `sheepdog attach`")
        }
        Some(_) if run.display().vitals().halt.is_some() => no("its process is stopped"),
        Some(_) if !run.choosing.is_done() || run.typing.is_sending() => no(SHEEPDOG_IS_TYPING),
        Some(_) => Ok(()),
    }
}

/// The moves that give the answer, if that is safe.
pub fn may_choose(run: &Subject, answer: &Answer) -> Result<Moves, CannotType> {
    let no = |why: &str| Err(CannotType::new(why, Outlook::Final));
    let Some((question, dialog)) = run.question().zip(run.display().dialog()) else {
        return no("it is showing no dialog");
    };
    if question.id != answer.id {
        return no("its dialog has changed since that id was given out");
    }
    may_dismiss(run)?;
    let moves = Moves::of(answer, &question, dialog).map_err(|why| CannotType::new(why, Outlook::Final))?;
    if moves.is_forced && !answer.force {
        return no("not all that this would approve can be shown; read it with `sheepdog attach`, \
                   or approve it unseen with --force");
    }
    Ok(moves)
}
