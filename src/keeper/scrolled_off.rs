//! Telling which lines in a large piece of output will have scrolled off the screen by its end.
//!
//! Nobody can ever see those lines, so the screen model need not draw them.

const ESCAPE: u8 = 0x1b;

/// Splits output into pieces. Those marked `true` are plain lines that `rows` more such lines follow.
pub fn pieces(output: &[u8], rows: usize) -> Vec<(&[u8], bool)> {
    let ends = memchr::memchr_iter(b'\n', output).map(|newline| newline + 1);
    let (mut pieces, mut start, mut placed) = (Vec::new(), 0, 0);
    // Where each of the latest plain lines in a row begins.
    let mut starts = Vec::new();
    for end in ends {
        match is_plain(&output[start..end]) {
            true => starts.push(start),
            false => starts.clear(),
        }
        if let Some(&[from, to, ..]) = starts.len().checked_sub(rows + 1).map(|first| &starts[first..]) {
            pieces.extend((placed < from).then(|| (&output[placed..from], false)));
            pieces.push((&output[from..to], true));
            placed = to;
        }
        start = end;
    }
    pieces.push((&output[placed..], false));
    pieces
}

/// The sequences that set colours, which are all that outlasts a plain line.
pub fn colours(line: &[u8]) -> impl Iterator<Item = &[u8]> {
    memchr::memchr_iter(ESCAPE, line).filter_map(|start| colour(&line[start..]))
}

/// Whether it is only text and colours, and leaves the cursor at the start of the next line.
fn is_plain(line: &[u8]) -> bool {
    let Some(text) = line.strip_suffix(b"\r\n") else { return false };
    let controls = text.iter().enumerate().filter(|(_, byte)| **byte < b' ' && **byte != b'\t');
    controls.map(|(at, _)| &text[at..]).all(|rest| colour(rest).is_some())
}

fn colour(bytes: &[u8]) -> Option<&[u8]> {
    let parameters = bytes.strip_prefix(&[ESCAPE, b'['])?;
    let length = parameters.iter().position(|byte| !matches!(byte, b'0'..=b';'))?;
    (parameters[length] == b'm').then(|| &bytes[..length + 3])
}
