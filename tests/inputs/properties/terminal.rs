//! An agent's output. The first byte picks the terminal's size.

use std::num::NonZeroU16;
use std::panic::catch_unwind;

use sheepdog::keeper::emulator::Emulator;
use sheepdog::model::Size;
use sheepdog::state::output::Readable;

use super::however_split;

/// Small, so that the edges are soon reached.
fn sized(bytes: &[u8]) -> (Size, &[u8]) {
    let (&first, output) = bytes.split_first().unwrap_or((&0, &[]));
    (Size { rows: 2 + u16::from(first % 8), cols: 4 + u16::from(first / 8) }, output)
}

/// Whether the screen model itself panics, which sheepdog survives at the cost of the picture.
fn breaks_the_model(size: Size, output: &[u8]) -> bool {
    let [rows, cols] = [size.rows, size.cols].map(|side| NonZeroU16::new(side).unwrap());
    catch_unwind(|| vt100::Parser::new(rows, cols, 0).process(output)).is_err()
}

pub fn emulator(bytes: &[u8]) {
    let (size, output) = sized(bytes);
    let after = |output: &[u8], chunk| {
        let mut emulator = Emulator::new(size);
        let replies: String = output.chunks(chunk).map(|chunk| emulator.feed(chunk, false)).collect();
        (emulator, replies)
    };
    let (mut emulator, replies) = after(output, usize::MAX);
    assert!(!replies.contains(['\r', '\n']), "a reply would press Enter: {replies:?}");
    let screen = emulator.screen();
    assert!(screen.rows.len() <= size.rows.into());
    assert!(!screen.rows.concat().contains(char::is_control), "{screen:?}");

    let (viewer, asked) = after(emulator.repaint().as_bytes(), usize::MAX);
    assert_eq!(asked, "", "a repaint makes a viewer's terminal answer");
    if !breaks_the_model(size, output) && !breaks_the_model(size, emulator.repaint().as_bytes()) {
        however_split(|chunk| {
            let (emulator, replies) = after(output, chunk);
            (emulator.screen(), emulator.status().cloned(), emulator.undo(), replies)
        });
        assert_eq!(viewer.undo(), emulator.undo(), "a viewer has other modes than the agent");
        // The model may hold halves of wide characters, which no output can draw again.
        if output.is_ascii() {
            assert_eq!(viewer.screen().rows, screen.rows, "a viewer sees another screen");
        }
    }

    emulator.resize(Size { rows: size.cols, cols: size.rows });
    emulator.feed(output, true);
    // CAN ends any sequence that the output left open.
    emulator.feed(b"\x18", true);
    emulator.feed(emulator.tidy_up().as_bytes(), true);
    assert_eq!(emulator.undo(), "", "the next run inherits a mode");
}

pub fn readable(bytes: &[u8]) {
    let (size, output) = sized(bytes);
    let read = |output: &[u8], chunk, settles: bool| {
        let (mut readable, mut text) = (Readable::new(size), String::new());
        for chunk in output.chunks(chunk) {
            readable.feed(chunk, &mut text);
            if settles {
                readable.settle(&mut text);
            }
        }
        readable.finish(&mut text);
        text
    };
    for text in [however_split(|chunk| read(output, chunk, false)), read(output, 5, true)] {
        assert!(!text.contains(|c: char| c.is_control() && c != '\n'), "{text:?}");
    }

    // Output that is only lines comes out exactly, whether or not it is being followed.
    let printable = output.iter().filter(|byte| matches!(byte, b'\n' | b' '..=b'~'));
    let printable: String = printable.map(|byte| char::from(*byte)).collect();
    let lines: String = printable.lines().flat_map(|line| [line.trim_end(), "\n"]).collect();
    for settles in [false, true] {
        assert_eq!(read(lines.replace('\n', "\r\n").as_bytes(), 5, settles), lines);
    }
}
