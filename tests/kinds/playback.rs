//! Recordings of the real CLIs, played through the keeper's terminal and read after every write.

use std::fs;

use sheepdog::keeper::emulator::Emulator;
use sheepdog::kinds;
use sheepdog::model::Kind;
use sheepdog::model::{Screen, Size};
use sheepdog::policy::{Reading, Scene};

use crate::support::kinds::{CLAUDE, CODEX, GEMINI};
use crate::{fixture, label};

/// A screen that stood for less than this many seconds may have been half drawn.
const SETTLED: f64 = 0.05;

struct Frame {
    screen: Screen,
    reading: Reading,
    is_settled: bool,
}

fn play(kind: Kind, name: &str) -> Vec<Frame> {
    let file = |extension| fixture(&format!("terminal/{kind}-{name}.{extension}"));
    let (output, times) = (fs::read(file("raw")).unwrap(), fs::read_to_string(file("times")).unwrap());
    let parse = |(time, length): (&str, &str)| (time.parse().unwrap(), length.parse().unwrap());
    let writes: Vec<(f64, usize)> = times.lines().filter_map(|it| it.split_once(' ')).map(parse).collect();
    let (mut terminal, mut rest) = (Emulator::new(Size { rows: 36, cols: 110 }), &output[..]);
    let mut frames: Vec<Frame> = Vec::new();
    for (at, (time, length)) in writes.iter().enumerate() {
        terminal.feed(rest.split_off(..*length).unwrap(), false);
        let is_settled = writes.get(at + 1).is_none_or(|(next, _)| next - time >= SETTLED);
        match (frames.last_mut(), terminal.screen()) {
            (Some(last), screen) if last.screen == screen => last.is_settled |= is_settled,
            (_, screen) => frames.push(Frame { reading: kinds::read(kind, &screen), screen, is_settled }),
        }
    }
    frames
}

fn story(frames: &[Frame]) -> String {
    let mut labels: Vec<_> = frames.iter().filter(|it| it.is_settled).map(|it| label(&it.reading)).collect();
    labels.dedup();
    labels.join(" ")
}

#[test]
fn a_dialog_has_no_input_box_from_its_first_word_to_its_last() {
    for (kind, question) in [
        (CLAUDE, "Do you want to proceed?"),
        (CODEX, "Would you like to run"),
        (GEMINI, "Allow execution of"),
    ] {
        let frames = play(kind, "permission");
        let asking: Vec<_> = frames.iter().filter(|it| it.screen.text().contains(question)).collect();
        assert!(!asking.is_empty(), "{kind}");
        for Frame { screen, reading, is_settled } in asking {
            assert_eq!(reading.input, None, "{}", screen.text());
            assert!(!is_settled || reading.scene == Scene::Dialog, "{}", screen.text());
        }
        assert!(frames.iter().all(|it| it.reading.failure.is_none()), "{kind}");
    }
}

#[test]
fn a_hung_request_stays_busy_and_shows_no_new_output() {
    let frames = play(CLAUDE, "hang");
    // The second draft is the prompt that Esc put back.
    assert_eq!(story(&frames), "unknown idle draft busy draft busy idle");
    let busy = frames.iter().filter(|it| it.is_settled).skip_while(|it| it.reading.scene != Scene::Busy);
    let outputs: Vec<_> =
        busy.take_while(|it| it.reading.scene == Scene::Busy).map(|it| it.reading.output).collect();
    assert!(outputs.len() > 100, "{}", outputs.len());
    assert!(outputs.iter().all(|output| output.is_some() && *output == outputs[0]));
}

#[test]
fn a_limit_that_the_cli_waits_out_is_a_limit_only_until_it_goes_on() {
    let frames = play(CLAUDE, "subscription");
    assert_eq!(story(&frames), "unknown idle draft busy limited busy idle");
    assert!(frames.iter().any(|it| it.reading.goes_on_by_itself));
    assert!(!frames.last().unwrap().reading.goes_on_by_itself);
}
