//! A dialog's question, its options and which of them is selected.

use sheepdog::model::Kind;
use sheepdog::model::QuestionKind::{self, Limit, Other, Permission, Question, Trust};
use sheepdog::policy::{Dialog, FailureKind};

use crate::support::kinds::{CLAUDE, CODEX, GEMINI, OPENCODE};
use crate::{assert_none, read, screen};

fn dialog(kind: Kind, name: &str) -> Dialog {
    read(kind, &screen(kind, name)).dialog.unwrap_or_else(|| panic!("{kind} {name} has no dialog"))
}

/// The options, with `>` before the selected one and `!` after the way on.
fn options(dialog: &Dialog) -> String {
    let mark = |place, marked, mark| if marked == Some(place) { mark } else { "" };
    let marked = dialog.options.iter().enumerate().map(|(place, label)| {
        format!("{}{label}{}", mark(place, dialog.selected, ">"), mark(place, dialog.way_on, "!"))
    });
    marked.collect::<Vec<_>>().join(" | ")
}

/// The screen, the dialog's kind, a part of its text, and its options.
const DIALOGS: &[(Kind, &str, QuestionKind, &str, &str)] = &[
    (
        CLAUDE,
        "needs_you/permission-dialog",
        Permission,
        "touch made0.txt\nDo you want to proceed?",
        ">Yes | Yes, and always allow access to /home/me/agents/cases/claude-dialog/work from this project \
         | Yes, and switch to auto mode · auto mode handles these prompts for you | No",
    ),
    (CLAUDE, "needs_you/ask-user-question", Question, "Which?", ">A | B | Type something else"),
    (
        CLAUDE,
        "needs_you/inline-question.40",
        Question,
        "Which database should the new service keep its orders in?",
        "PostgreSQL | >SQLite | Type something else",
    ),
    (CLAUDE, "needs_you/dialog-trust", Trust, "Trust this folder?", ">No, exit | Yes, I trust this folder"),
    (
        CLAUDE,
        "needs_you/settings-unknown-event",
        Other,
        "Settings Warning",
        ">Continue | Fix with Claude | Exit and fix manually",
    ),
    (CLAUDE, "needs_you/auto-mode-tool", Permission, "Auto mode can't check", ""),
    (CLAUDE, "needs_you/double-esc-idle", Other, "Rewind", ""),
    (
        CODEX,
        "needs_you/permission-dialog",
        Permission,
        "$ touch made0.txt",
        ">Yes, proceed | Yes, and don't ask again for commands that start with `touch made0.txt` \
         | No, and tell Codex what to do differently",
    ),
    (
        CODEX,
        "needs_you/dialog-trust",
        Trust,
        "Trust this folder?",
        ">Trust and continue | Back to Agent Command Center",
    ),
    (CODEX, "needs_you/resume-while-still-running", Other, "open in another app", ""),
    (CODEX, "needs_you/double-esc-idle", Other, "Browsing transcript", ""),
    (
        GEMINI,
        "needs_you/permission-dialog",
        Permission,
        "touch made0.txt\nAllow execution of [Shell]?",
        ">Allow once | Allow for this session | No, suggest changes",
    ),
    (
        GEMINI,
        "needs_you/dialog-trust",
        Trust,
        "Do you trust the files in this folder?",
        ">Trust folder (work) | Trust parent folder (gemini-inject) | Don't trust",
    ),
    (GEMINI, "needs_you/double-esc-idle", Other, "Rewind", ""),
    (GEMINI, "limited/usage-late", Limit, "Usage limit reached for all Pro models.", ">Keep trying! | Stop"),
    // Only colour shows which of its options is selected.
    (OPENCODE, "needs_you/permission-dialog", Permission, "$ touch made", ""),
];

#[test]
fn each_recorded_dialog_gives_its_question_options_and_selection() {
    assert_none(DIALOGS.iter().filter_map(|&(kind, name, asks, text, offered)| {
        let found = dialog(kind, name);
        let is_right = found.kind == asks && found.text.contains(text) && options(&found) == offered;
        (!is_right).then(|| format!("{kind} {name}: {} {:?} {:?}", found.kind, found.text, options(&found)))
    }));
}

#[test]
fn a_dialog_is_the_same_question_after_a_resize() {
    for kind in [CLAUDE, CODEX, GEMINI, OPENCODE] {
        let [narrow, wide] = [40, 200].map(|width| dialog(kind, &format!("needs_you/permission.{width}")));
        assert!(wide.text.contains("touch made.txt; cat log") && !wide.text.contains("%%"), "{}", wide.text);
        assert_eq!((options(&narrow), narrow.text), (options(&wide), wide.text), "{kind}");
    }
}

#[test]
fn the_selection_follows_the_cursor() {
    for (kind, cursor) in [(CLAUDE, '❯'), (CODEX, '›'), (GEMINI, '●')] {
        let text = screen(kind, "needs_you/permission-dialog");
        let moved = text.replace(&format!("{cursor} 1."), "  1.").replace("  3.", &format!("{cursor} 3."));
        let (before, after) = (read(kind, &text).dialog.unwrap(), read(kind, &moved).dialog.unwrap());
        assert_eq!((after.selected, after.options, after.text), (Some(2), before.options, before.text));
    }
}

fn claude_panel(body: &str) -> String {
    format!("{}\n{body}\n\n enter to confirm · esc to cancel", "─".repeat(80))
}

#[test]
fn the_way_on_from_a_limit_is_found_by_its_label_in_any_order() {
    let (wait, pay) = ("Stop and wait for limit to reset", "Upgrade your plan");
    for (first, second, expected) in
        [(wait, pay, format!(">{wait}! | {pay}")), (pay, wait, format!(">{pay} | {wait}!"))]
    {
        let menu = claude_panel(&format!(" What do you want to do?\n\n ❯ 1. {first}\n   2. {second}"));
        let reading = read(CLAUDE, &format!("❯ x\n  ⎿  You've hit your limit · resets 5am\n\n{menu}"));
        assert_eq!(options(&reading.dialog.unwrap()), expected);
        let limit = reading.failure.unwrap();
        assert!(limit.kind == FailureKind::Limit && limit.message.ends_with("resets 5am"), "{limit:?}");
    }
}

#[test]
fn a_question_or_a_command_that_speaks_of_a_limit_is_no_limit() {
    for body in [
        " Ask · Next\n\n What do you want to do?\n ❯ 1. Stop and wait for limit to reset\n   2. Go on",
        " Bash command\n echo limit reached\n\n Do you want to proceed?\n ❯ 1. Yes\n   2. No",
        " What do you want to do?\n ❯ 1. Keep the worktree\n   2. Remove it",
        " Fetch\n limit reached\n\n May it go ahead?\n ❯ 1. Yes\n   2. No",
    ] {
        let reading = read(CLAUDE, &claude_panel(body));
        assert_eq!((reading.failure, reading.dialog.unwrap().way_on), (None, None), "{body}");
    }
}

#[test]
fn a_list_that_is_not_plainly_whole_gives_no_options() {
    for list in [" ❯ 2. B\n   3. C", " ❯ 1. A\n   3. C", " ❯ 1. [ ] A\n   2. [x] B", "   1. A\n   2. B"]
    {
        let dialog = read(CLAUDE, &claude_panel(&format!(" Which?\n{list}"))).dialog.unwrap();
        assert_eq!((dialog.options.len(), dialog.selected), (0, None), "{list}");
    }
}

#[test]
fn a_list_in_the_question_is_not_taken_for_the_options() {
    let body =
        " Plan:\n   1. Drop the table\n   2. Restore it\n\n Would you like to proceed?\n   1. Yes\n ❯ 2. No";
    let dialog = read(CLAUDE, &claude_panel(body)).dialog.unwrap();
    assert_eq!(options(&dialog), "Yes | >No");
    assert!(dialog.text.contains("1. Drop the table"));
}
