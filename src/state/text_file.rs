//! Reading a settings file that a person has written, however their editor saved it.

use std::path::Path;
use std::{fs, io};

use anyhow::{Context, Result, bail, ensure};

use crate::model::text;

const LARGEST: u64 = 1 << 20;

/// The file's text with `\n` between lines, or nothing if there is no such file.
pub fn read(path: &Path) -> Result<Option<String>> {
    let (name, cannot_read) = (path.display(), || format!("cannot read {}", path.display()));
    match path.metadata() {
        Err(error) if matches!(error.kind(), io::ErrorKind::NotFound | io::ErrorKind::NotADirectory) => {
            return Ok(None);
        }
        Ok(file) if !file.is_file() || file.len() > LARGEST => bail!("{name} is not a file of at most 1 MiB"),
        other => other.with_context(cannot_read)?,
    };
    let text = text::decode(&fs::read(path).with_context(cannot_read)?)
        .with_context(|| format!("{name} is not UTF-8 text; save it as UTF-8"))?;
    ensure!(!text.contains('\0'), "{name} {}", text::HAS_ZERO_BYTES);
    // TOML would keep the `\r` in a string of several lines, where it breaks a script and submits a prompt.
    Ok(Some(text.replace("\r\n", "\n")))
}

pub fn line_at(text: &str, offset: usize) -> usize {
    1 + text.bytes().take(offset).filter(|byte| *byte == b'\n').count()
}

/// The line and the cause of a mistake in syntax. What came with pasting from a page is named, because
/// it looks right.
pub fn syntax_mistake(text: &str, error: &toml::de::Error) -> (usize, String) {
    let number = line_at(text, error.span().map_or(0, |span| span.start));
    let line = text.lines().nth(number - 1).unwrap_or_default();
    let hint =
        match line.chars().find(|c| !c.is_ascii() && (c.is_whitespace() || "‘’“”\u{200b}".contains(*c)))
        {
            Some('‘' | '’' | '“' | '”') => "; the line has a curly quote".into(),
            Some(space) => format!("; the line has a special space, U+{:04X}", u32::from(space)),
            None if line.starts_with("```") => "; the line is a Markdown fence".into(),
            None => String::new(),
        };
    (number, text::one_line(error.message()) + &hint)
}
