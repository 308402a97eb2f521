//! Redraws a recorded screen at another width, roughly as its CLI would.

const RECORDED: usize = 110;

pub fn rewrap(screen: &str, width: usize) -> String {
    screen.lines().flat_map(|row| redraw(row, width)).map(|row| row + "\n").collect()
}

fn redraw(row: &str, width: usize) -> Vec<String> {
    if let Some((margin, rest)) = row.split_once('│')
        && let Some(inner) = rest.strip_suffix('│')
        && margin.trim().is_empty()
    {
        let room = width - margin.len() - 2;
        let frame = |inner: String| format!("{margin}│{inner:room$}│");
        return redraw(inner.trim_end(), room - 1).into_iter().map(frame).collect();
    }
    wrap(&stretch(row, width), width)
}

/// A row that reaches the right edge still does, by a change to its longest line or gap.
fn stretch(row: &str, width: usize) -> String {
    let mut cells: Vec<_> = row.chars().collect();
    if cells.len() <= width && cells.len() < RECORDED - 8 {
        return row.into();
    }
    let runs = cells.chunk_by(char::eq).scan(0, |end, run| {
        *end += run.len();
        Some((run.len(), *end - run.len(), run[0]))
    });
    if let Some((length @ 8.., start, filler)) = runs.max() {
        let new_length = (length + width).saturating_sub(cells.len()).max(2);
        cells.splice(start..start + length, vec![filler; new_length]);
    }
    cells.into_iter().collect()
}

/// Later rows hang under the first word, past any mark or number.
fn wrap(row: &str, width: usize) -> Vec<String> {
    let marks: String = row.chars().take_while(|c| !c.is_ascii_alphabetic() && *c != '/').take(8).collect();
    let hang: String = marks.chars().map(|c| if c == '┃' { c } else { ' ' }).collect();
    let (mut rows, mut rest) = (Vec::new(), row.to_owned());
    while let Some((edge, _)) = rest.char_indices().nth(width) {
        let at =
            rest[..edge].rfind(' ').filter(|at| rest[..*at].contains(char::is_alphabetic)).unwrap_or(edge);
        rows.push(rest[..at].trim_end().to_owned());
        rest = format!("{hang}{}", rest[at..].trim_start());
    }
    rows.push(rest);
    rows
}
