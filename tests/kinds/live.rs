//! Only the live part of a screen counts. What a tool, the model or a person wrote is not the CLI's own
//! word, and neither is what it said earlier.

use sheepdog::kinds;
use sheepdog::model::Kind;
use sheepdog::model::Screen;

use crate::support::kinds::{CLAUDE, CODEX, GEMINI, OPENCODE};
use crate::{assert_none, label, read, screen};

/// What makes some CLI's screen read as other than idle, when it is live.
const ALARMING: [&str; 14] = [
    "You've hit your usage limit · resets 5am (UTC)",
    "∷ Usage limit reached · continuing automatically at 7pm · esc or type to cancel",
    "⎿  Credit balance too low",
    "∷ API Error: 529 Overloaded",
    "■ You’ve hit your usage limit. Try again at 3:51 PM.",
    "✕ [API Error: terminated]",
    "Do you want to proceed?\n❯ 1. Yes\n  2. No\nenter to confirm · esc to cancel",
    "› 1. Yes, proceed (y)\n  2. No (esc)",
    "╭────╮\n│ ● 1. Allow once │\n╰────╯",
    "△ Permission required",
    "✢ Unfurling… (1m 30s)",
    "◦ Working (1m 29s • esc to interrupt)",
    "⠋ Thinking... (esc to cancel, 5s)",
    "────────\n❯ a draft\n────────",
];

/// Shows each alarming text in a recorded screen, in place of `mark`, after `lead` and with `margin`
/// before each of its rows.
fn misread(kind: Kind, name: &str, mark: &str, lead: &str, margin: &str) -> Vec<String> {
    let (text, expected) = (screen(kind, name), name.split('/').next().unwrap());
    assert!(text.contains(mark), "{kind} {name}");
    let screens = ALARMING.iter().map(|alarming| {
        let rows: String = alarming.lines().map(|row| format!("\n{margin}{row}")).collect();
        text.replace(mark, &format!("{lead}{rows}"))
    });
    let complaint = |text: String| {
        let found = label(&read(kind, &text));
        (found != expected).then(|| format!("{kind} {name} is {found}:\n{text}"))
    };
    screens.filter_map(complaint).collect()
}

#[test]
fn what_an_answer_quotes_does_not_count() {
    let margins = [(CLAUDE, "  "), (CODEX, "  "), (GEMINI, "  "), (OPENCODE, "     ")];
    let quote = |(kind, margin)| misread(kind, "idle/idle-after-turn", "MOCK_DONE", "It said:", margin);
    assert_none(margins.into_iter().flat_map(quote));
}

#[test]
fn what_a_tool_prints_does_not_count_even_as_the_last_thing_on_the_screen() {
    let cases = [
        (CLAUDE, "idle/idle-after-turn", "● MOCK_DONE", "● Bash(cat log)\n  ⎿  log:", "     "),
        (CLAUDE, "busy/toolsleep-early", "(ctrl+b to run in background)", "log:", "     "),
        (CODEX, "idle/idle-after-turn", "• MOCK_DONE", "• Ran cat log\n  └ log:", "    "),
        (GEMINI, "idle/idle-after-turn", "✦ MOCK_DONE", "╭────╮\n│ ✓  Shell cat log", "│ "),
        (OPENCODE, "idle/idle-after-turn", "     MOCK_DONE", "  ┃\n  ┃  $ cat log\n  ┃", "  ┃  "),
    ];
    assert_none(cases.into_iter().flat_map(|it| misread(it.0, it.1, it.2, it.3, it.4)));
}

#[test]
fn an_old_banner_further_up_does_not_count() {
    let banners = [
        (CLAUDE, "❯ x\n  ⎿  You've hit your 5-hour limit · resets 6:32am (UTC)\n\n∷ Usage limit reached"),
        (CODEX, "■ You’ve hit your usage limit. Try again at 6:16 AM."),
        (GEMINI, "╭────╮\n│ Usage limit reached for all Pro models. │\n│ ● 1. Keep trying │\n╰────╯"),
        (GEMINI, "✕ [API Error: You have exhausted your daily quota]"),
        (OPENCODE, "  ┃\n  ┃  Usage limit reached\n  ┃"),
    ];
    for (kind, banner) in banners {
        for name in ["idle/idle-after-turn", "busy/after-error.200"] {
            let reading = read(kind, &format!("{banner}\n\n{}", screen(kind, name)));
            assert!(name.starts_with(label(&reading)), "{kind} {name}: {reading:?}");
            assert!(reading.failure.is_none() && !reading.goes_on_by_itself, "{kind} {name}");
        }
    }
}

#[test]
fn a_box_that_other_output_has_pushed_up_takes_no_input() {
    for kind in [CLAUDE, CODEX, GEMINI, OPENCODE] {
        let text = screen(kind, "idle/idle-after-turn").trim_end().to_owned() + &"\n    at main".repeat(20);
        assert_eq!(read(kind, &text).input, None, "{kind}");
    }
}

#[test]
fn a_hint_is_told_from_a_draft_by_being_faint() {
    let draft = |typed: &str| {
        let text = screen(CLAUDE, "idle/idle-fresh").replacen('❯', &format!("❯ {typed}"), 1);
        kinds::read(CLAUDE, &Screen::from_styled_text(&text)).input.unwrap().draft
    };
    assert_eq!(draft("\x1b[7mr\x1b[0;2mun the tests\x1b[0m"), None);
    assert!(draft("\x1b[38;2;2;2;2mrun the tests\x1b[0m").is_some());
    assert_eq!(draft("run\x1b[2m the tests\x1b[0m"), draft("run"));
}

#[test]
fn claude_code_still_goes_on_by_itself_once_the_time_has_passed() {
    let screen = "────\n❯\n────\n  ⚠ Usage limit reached · limit resets 12:19pm\n    Continuing shortly · esc to cancel";
    let screen = Screen::from_text(screen);
    assert!(kinds::read(CLAUDE, &screen).goes_on_by_itself);
}

#[test]
fn the_error_that_pi_shows_before_each_retry_is_no_new_output() {
    let pi = Kind::named("pi");
    let retrying = screen(pi, "busy/529");
    let end_of_errors = retrying.rfind("}}").unwrap() + 2;
    let mut once_more = retrying.clone();
    once_more.insert_str(end_of_errors, "\n\n Error: Request timed out.");
    assert_eq!(read(pi, &once_more).output.unwrap(), read(pi, &retrying).output.unwrap());
}

#[test]
fn a_prompt_of_several_paragraphs_is_no_new_output_as_it_scrolls_away() {
    let prompts = "› mend the fence\n\n  An earlier conversation was working on\n  this task.\n\n■ It ran out of room.\n\n› Go on.";
    let live =
        "\n\n• Working (0s • esc to interrupt)\n\n────\n› Ask Codex to do anything\n────\n  mock-model";
    let rows: Vec<_> = prompts.lines().collect();
    let output = |gone: usize| read(CODEX, &(rows[gone..].join("\n") + live)).output.unwrap();
    for gone in 1..rows.len() {
        assert_eq!(output(gone), output(0), "{gone} rows have scrolled away");
    }
}
