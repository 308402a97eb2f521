//! An alert as words for a person, within a receiver's limit.

use super::Alert;
use crate::model::{Name, Question, Topic, text};

/// The command that chooses an option, safe to paste into a shell although the option's words are the agent's.
pub fn answer_command(name: &Name, id: &str, option: &str) -> String {
    let name = name.as_str();
    let id = text::one_line(id);
    let option = text::one_line(option);
    let words: &[&str] = match name.starts_with('-') || option.starts_with('-') {
        true => &["--id", &id, "--", name, &option],
        false => &[name, "--id", &id, &option],
    };
    match words.iter().copied().map(crate::sys::shell::to_paste).collect::<Option<Vec<_>>>() {
        Some(words) => format!("sheepdog answer {}", words.join(" ")),
        None => format!("sheepdog attach {name}"),
    }
}

impl Alert {
    pub(super) fn json(&self) -> String {
        serde_json::to_string(self).expect("alerts are plain data")
    }

    /// The title holds only a name and fixed words, so it is safe in an HTTP header.
    pub(super) fn title(&self) -> String {
        let Some(agent) = &self.agent else {
            return if self.on == Topic::Incident { "sheepdog: an incident" } else { "sheepdog" }.into();
        };
        let news = match self.on {
            Topic::NeedsYou => "needs you",
            Topic::Failed => "has failed",
            Topic::Finished => "has finished",
            Topic::Limited => "is at a usage limit",
            Topic::Trouble => "is in trouble",
            Topic::Incident => "is part of an incident",
        };
        format!("sheepdog: {agent} {news}")
    }

    /// The message, the question and a command for each option, in at most `room` bytes once escaped.
    /// An option that approves has a command only if all that it would approve is there.
    pub(super) fn body(&self, room: usize, escape: fn(&str) -> String) -> String {
        let question = self.agent.as_ref().zip(self.question.as_ref());
        let message = text::one_line(&self.message);
        let Some((agent, question)) = question else { return fit(&message, room, escape) };
        let (heading, asked) = match &question.request {
            Some(request) => ("It asks you to approve:".into(), with_margin(request)),
            None if text::one_line(&question.text).contains(&message) => {
                (String::new(), text::one_line(&question.text))
            }
            None => (fit(&message, room / 6, escape), text::one_line(&question.text)),
        };
        let shown = fit(&asked, (room / 2).saturating_sub(heading.len()), escape);
        let is_complete = question.complete && shown == escape(&asked);
        let mut body = format!("{heading}\n{shown}").trim_start().to_owned();
        let labels: Vec<_> = match is_complete {
            true => question.offered().collect(),
            false => {
                body += &format!("\n{}", Question::INCOMPLETE);
                question.declining().collect()
            }
        };
        // The CLI's own screen may show less of a request than `status` does.
        let command = if question.request.is_some() { "status" } else { "attach" };
        let otherwise = format!("\nTo see it all and answer: sheepdog {command} {agent}");
        let mut has_all = is_complete && !labels.is_empty();
        for label in labels {
            // A command is never cut: half of one would leave a quote open in the shell.
            let line = escape(&answer_command(agent, &question.id, label));
            match body.len() + 1 + line.len() + otherwise.len() <= room {
                true => body += &format!("\n{line}"),
                false => has_all = false,
            }
        }
        if has_all { body } else { body + &otherwise }
    }
}

/// The margin keeps a line of the request from passing for one of sheepdog's.
fn with_margin(request: &str) -> String {
    text::reveal(request).split('\n').map(|line| format!("│ {line}")).collect::<Vec<_>>().join("\n")
}

/// Cuts the text before escaping it, so that no escape sequence is cut in two.
fn fit(words: &str, room: usize, escape: fn(&str) -> String) -> String {
    let shown = |length: usize| escape(&text::cut(words, length));
    let lengths: Vec<usize> = (1..=words.chars().count()).collect();
    shown(lengths.partition_point(|length| shown(*length).len() <= room))
}

/// Escapes `&`, `<` and `>`, which begin mentions, links and markup in Slack and in desktop notifications.
pub(super) fn escape_markup(words: &str) -> String {
    words.replace('&', "&amp;").replace('<', "&lt;").replace('>', "&gt;")
}

#[cfg(all(test, unix))]
mod tests {
    use super::*;

    #[test]
    fn a_shell_passes_any_option_on_as_one_word() {
        let passed = |option| {
            let script = format!(
                r#"sheepdog() {{ printf '%s|' "$@"; }}; {}"#,
                answer_command(&"a".parse().unwrap(), "1f", option)
            );
            String::from_utf8(std::process::Command::new("sh").args(["-c", &script]).output().unwrap().stdout)
                .unwrap()
        };
        let option = r#"Yes, don't ask for $(echo a) `echo b` "c" \ * !; echo d"#;
        assert_eq!(passed(option), format!("answer|a|--id|1f|{option}|"));
        assert_eq!(passed("--help\n\x1b[2J"), "answer|--id|1f|--|a|--help [2J|");
    }
}
