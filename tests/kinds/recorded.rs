//! Screens of the real CLIs, each in the folder of its right reading.

use std::fs;
use std::time::Duration;

use proptest::prelude::*;
use sheepdog::kinds;
use sheepdog::model::Kind;
use sheepdog::policy::{FailureKind, Reading, Scene};

use crate::rewrap::rewrap;
use crate::support::kinds::{CLAUDE, CODEX, COPILOT, GEMINI, OPENCODE, PI, QWEN};
use crate::{assert_none, fixture, label, read, screen};

const CLIS: [Kind; 7] = [CLAUDE, CODEX, GEMINI, OPENCODE, QWEN, COPILOT, PI];

struct Recorded {
    kind: Kind,
    label: String,
    /// With a dot and its width, unless that is 110.
    name: String,
    text: String,
}

impl Recorded {
    fn all() -> Vec<Self> {
        let mut all = Vec::new();
        for kind in CLIS {
            let before = all.len();
            for folder in fs::read_dir(fixture(&format!("{kind}/screens"))).unwrap().flatten() {
                all.extend(fs::read_dir(folder.path()).unwrap().flatten().map(|file| Self {
                    kind,
                    label: folder.file_name().into_string().unwrap(),
                    name: file.path().file_stem().unwrap().display().to_string(),
                    text: fs::read_to_string(file.path()).unwrap(),
                }));
            }
            assert!(all.len() > before, "{kind} has no screens");
        }
        all.sort_by(|a, b| a.text.cmp(&b.text));
        all
    }

    fn complaint(&self, text: &str) -> Option<String> {
        let Self { kind, label: expected, name, .. } = self;
        let reading = read(*kind, text);
        let found = label(&reading);
        (found != expected)
            .then(|| format!("{kind} {expected}/{name} is {found} by {:?}:\n{text}", reading.rule))
    }
}

#[test]
fn every_recorded_screen_reads_as_its_label() {
    assert_none(Recorded::all().iter().filter_map(|it| it.complaint(&it.text)));
}

#[test]
fn a_screen_reads_the_same_at_any_width() {
    let complaint = |it: &Recorded| {
        [48, 60, 72, 80, 97, 160].into_iter().find_map(|width| it.complaint(&rewrap(&it.text, width)))
    };
    assert_none(Recorded::all().iter().filter(|it| !it.name.contains('.')).filter_map(complaint));
}

#[test]
fn a_dialog_that_is_half_drawn_or_half_scrolled_away_has_no_input_box() {
    let mut complaints = Vec::new();
    for it in Recorded::all() {
        let Some(dialog) = read(it.kind, &it.text).dialog else { continue };
        // Codex keeps its box on the screen while it shows the transcript.
        // Copilot CLI's is the field of a form.
        if dialog.text.starts_with("Browsing") || (it.kind == COPILOT && it.name == "question-field") {
            continue;
        }
        let rows: Vec<_> = it.text.trim_end().lines().collect();
        let parts = (0..rows.len()).flat_map(|at| [rows[..at].join("\n"), rows[at..].join("\n")]);
        let typeable = parts.into_iter().find(|part| read(it.kind, part).input.is_some());
        complaints.extend(typeable.map(|part| format!("{} {} has a box in:\n{part}", it.kind, it.name)));
    }
    assert_none(complaints);
}

#[test]
fn no_cli_s_rules_find_an_input_box_on_another_s_screen() {
    let all = Recorded::all();
    let pairs = all.iter().flat_map(|it| CLIS.map(|kind| (kind, it))).filter(|(kind, it)| *kind != it.kind);
    // Without colours, these two draw the same box.
    let pairs = pairs.filter(|(kind, it)| {
        !matches!([*kind, it.kind].map(|it| [CLAUDE, COPILOT].contains(&it)), [true, true])
    });
    let typeable = pairs.filter(|(kind, it)| read(*kind, &it.text).input.is_some());
    assert_none(typeable.map(|(kind, it)| format!("{kind} has a box in {} {}", it.kind, it.name)));
}

#[test]
fn a_shell_an_editor_or_a_crash_is_unknown_and_has_no_input_box() {
    let others = [
        "",
        "❯ ",
        "me@host:~$ ls\nsrc\nme@host:~$ ",
        "› ",
        " > ",
        "────\n────",
        "────\n! ls\n────",
        "fix the tests\n~\n~\n\"/tmp/prompt.md\" 1L, 14B",
        "Error: out of memory\n    at main (cli.js:1:1)\nUsage limit reached · resets 5am",
    ];
    for (kind, other) in sheepdog::kinds::built_in().flat_map(|kind| others.map(|other| (kind, other))) {
        assert_eq!(read(kind, other), Reading::default(), "{kind}: {other:?}");
    }
}

#[test]
fn a_full_context_is_told_from_an_error_that_may_pass() {
    for (kind, name, expected) in [
        (CLAUDE, "ctx-persistent", FailureKind::ContextFull),
        (CLAUDE, "usage-late", FailureKind::Transient),
        (CODEX, "ctx-late", FailureKind::ContextFull),
        (CODEX, "drop-late", FailureKind::Transient),
        (GEMINI, "ctx-late", FailureKind::ContextFull),
        (GEMINI, "drop-late", FailureKind::Transient),
    ] {
        let failure = read(kind, &screen(kind, &format!("errored/{name}"))).failure.unwrap();
        assert_eq!(failure.kind, expected, "{kind} {name}");
    }
}

#[test]
fn each_known_message_has_its_meaning() {
    use FailureKind::{Limit, Login, NeedsPerson, Transient};
    for (kind, message, meaning) in [
        (CLAUDE, "You’ve hit your weekly limit · resets Jul 15 at 12am (Australia/Melbourne)", Limit),
        (CLAUDE, "5-hour limit reached ∙ resets 5:30am", Limit),
        (CLAUDE, "Claude AI usage limit reached|1798178400", Limit),
        (CLAUDE, "You've hit your monthly spend limit.", NeedsPerson),
        (CLAUDE, "Credit balance is too low", NeedsPerson),
        (CLAUDE, "Not logged in · Please run /login", Login),
        (CLAUDE, "API Error: Server is temporarily limiting requests (not your\n  usage limit)", Transient),
        (CLAUDE, "API Error: Stream idle timeout - partial response received", Transient),
        (CODEX, "You've hit your usage limit. Try again later.", Limit),
        (CODEX, "Your workspace is out of credits.", NeedsPerson),
        (CODEX, "Your access token could not be refreshed", Login),
        (
            GEMINI,
            "You have exhausted your capacity on this model. Your quota will reset after 8h44m7s.",
            Limit,
        ),
        (OPENCODE, "Provider is overloaded", Transient),
    ] {
        assert_eq!(kinds::classify(kind, message), Some(meaning), "{message}");
    }
}

#[test]
fn a_retry_s_countdown_is_read() {
    for (kind, name, seconds) in [
        (CLAUDE, "429-early", Some(21)),
        (CLAUDE, "stall-late", Some(211)),
        (CLAUDE, "retrywatchdog", Some(59 * 60)),
        (CLAUDE, "hang-late", None),
        (GEMINI, "429-late", Some(11)),
        (OPENCODE, "429", Some(17)),
    ] {
        let reading = read(kind, &screen(kind, &format!("busy/{name}")));
        assert_eq!(reading.retry_in, seconds.map(Duration::from_secs), "{kind} {name}");
    }
}

#[test]
fn a_limit_s_reset_time_and_the_promise_to_go_on_survive_wrapping() {
    let now = "2026-12-25T11:30[UTC]".parse().unwrap();
    for (kind, goes_on) in [(CLAUDE, true), (CODEX, false)] {
        for width in [40, 200] {
            let reading = read(kind, &screen(kind, &format!("limited/usage.{width}")));
            let reset = kinds::reset::time(&reading.failure.unwrap().message, &now);
            assert_eq!(reset, "2026-12-25T13:28Z".parse().ok(), "{kind} at {width}");
            assert_eq!(reading.goes_on_by_itself, goes_on, "{kind} at {width}");
        }
    }
}

#[test]
fn a_resize_changes_neither_the_output_nor_the_draft() {
    for kind in CLIS {
        let digests = |width| {
            let reading = read(kind, &screen(kind, &format!("draft/typed.{width}")));
            (reading.output.unwrap(), reading.input.unwrap().draft.unwrap())
        };
        assert_eq!(digests(40), digests(200), "{kind}");
    }
}

#[test]
fn new_words_change_the_output_and_a_timer_or_a_spinner_does_not() {
    for (kind, name, timer, words) in [
        (CLAUDE, "stall-late", "3m 31s", "line one"),
        (CLAUDE, "toolsleep-early", "3s", "10 tokens"),
        (CODEX, "working", "2s", "MOCK_DONE"),
        (GEMINI, "working", "⠼", "MOCK_DONE"),
        (OPENCODE, "429", "17s", "MOCK_DONE"),
        (QWEN, "writing", "5s", "slow line 4"),
        (COPILOT, "tool", "8s", "77 B"),
        (PI, "tool", "9.9s", "not found"),
    ] {
        let text = screen(kind, &format!("busy/{name}"));
        let output = |from, to| read(kind, &text.replace(from, to)).output.unwrap();
        assert_eq!(output(timer, if kind == GEMINI { "⠋" } else { "9s" }), output("", ""), "{kind} {name}");
        assert_ne!(output(words, "20 tokens"), output("", ""), "{kind} {name}");
    }
}

#[test]
fn a_spinner_in_the_border_is_no_change_to_the_input_box() {
    let text = screen(PI, "busy/writing");
    assert!(text.contains('⠼'));
    assert_eq!(read(PI, &text).input.unwrap(), read(PI, &text.replace('⠼', "⠋")).input.unwrap());
}

#[test]
fn any_mixture_of_rows_is_read_and_no_dialog_in_it_has_an_input_box() {
    let all = Recorded::all();
    let mut rows: Vec<_> = all.iter().flat_map(|it| it.text.lines().map(String::from)).collect();
    rows.extend(["❯ 0. 日本語", "│ ● 99999999999999999999. e\u{301} │", "› 1. "].map(String::from));
    let run = (0..rows.len(), 1..8_usize, 0..120_usize);
    proptest!(crate::seeded(200), |(runs in prop::collection::vec(run, 0..5))| {
        let cut = |&(start, count, width): &(usize, usize, usize)| {
            rows.iter().skip(start).take(count).map(move |row| row.chars().take(width).collect::<String>())
        };
        let text = runs.iter().flat_map(cut).collect::<Vec<_>>().join("\n");
        for reading in CLIS.map(|kind| read(kind, &text)) {
            prop_assert_eq!(reading.scene == Scene::Dialog, reading.dialog.is_some());
            if let Some(dialog) = reading.dialog {
                prop_assert!(reading.input.is_none());
                prop_assert!(dialog.selected.is_none_or(|place| place < dialog.options.len()));
            }
        }
    });
}

#[test]
fn vim_s_insert_mode_is_seen_only_where_it_is_on() {
    let is_misread =
        |it: &Recorded| read(it.kind, &it.text).is_inserting != it.name.starts_with("vim-insert");
    assert_none(Recorded::all().into_iter().filter(is_misread).map(|it| it.text));
}

#[test]
fn qwen_s_notification_does_not_vouch_for_a_mode_that_a_key_may_have_changed_since() {
    let states_mode = |event| {
        let payload = serde_json::json!({"hook_event_name": event, "permission_mode": "yolo"});
        sheepdog::kinds::parse::reduce_payload(QWEN, &payload).unwrap().settings.contains_key("mode")
    };
    assert_eq!(["UserPromptSubmit", "Notification"].map(states_mode), [true, false]);
}

#[test]
fn vim_s_insert_mode_hides_no_setting() {
    for kind in [CLAUDE, CODEX, GEMINI] {
        let settings = |name| read(kind, &screen(kind, name)).settings;
        assert!(settings("idle/vim-insert").contains_key("mode"), "{kind}");
        assert_eq!(settings("idle/vim-insert"), settings("idle/vim-normal"), "{kind}");
    }
}

#[test]
fn in_opencode_s_mini_layout_an_answer_is_output_and_a_prompt_is_not() {
    let output = |name, from, to| read(OPENCODE, &screen(OPENCODE, name).replace(from, to)).output.unwrap();
    assert_eq!(output("busy/mini-stall.110", "", ""), output("idle/mini-after-turn", "", ""));
    assert_ne!(output("busy/mini-stall.110", "", ""), output("busy/mini-stall.110", "MOCK_DONE", "More"));
}

#[test]
fn notices_that_scroll_away_below_copilot_s_tabs_are_no_output() {
    let shown = screen(COPILOT, "busy/scrolled.60");
    let mut rows: Vec<_> = shown.lines().collect();
    rows.drain(2..5);
    assert_eq!(read(COPILOT, &rows.join("\n")).output, read(COPILOT, &shown).output);
}

/// A CLI may draw an error a moment before it takes its spinner away.
#[test]
fn the_words_of_an_error_are_no_output() {
    let complaint = |it: Recorded| {
        let reading = read(it.kind, &it.text);
        let message = reading.failure?.message;
        let word = message.rsplit(|c: char| !c.is_ascii_lowercase()).find(|word| word.len() > 3)?;
        let (before, after) = it.text.rsplit_once(word)?;
        let reworded = format!("{before}{}{after}", "x".repeat(word.len()));
        (read(it.kind, &reworded).output != reading.output).then(|| format!("{} {}", it.kind, it.name))
    };
    assert_none(Recorded::all().into_iter().filter_map(complaint));
}

#[test]
fn only_a_long_paste_in_qwen_s_normal_mode_needs_insert_mode() {
    let is_misread =
        |it: &Recorded| read(it.kind, &it.text).needs_insert != (it.name == "vim-normal-long-paste");
    assert_none(Recorded::all().into_iter().filter(is_misread).map(|it| it.text));
}

#[test]
fn copilot_s_cursor_is_found_where_a_narrow_dialog_has_dropped_its_space() {
    let dialog = read(COPILOT, &screen(COPILOT, "needs_you/permission-last-option.60")).dialog.unwrap();
    assert_eq!((dialog.selected, dialog.form.text_option), (Some(2), Some(2)));
}
