//! An alert as words for a person, within a receiver's limit.

use super::Alert;
use crate::model::{Name, Question, Topic, text};

/// The command that chooses an option, safe to paste into a shell whatever the label holds.
pub fn answer_command(agent: &Name, question: &Question, label: &str) -> String {
    let label = label.replace(char::is_control, " ");
    let (id, Some(quoted)) = (&question.id, crate::sys::shell::to_paste(&label)) else {
        return format!("sheepdog attach {agent}");
    };
    match label.starts_with('-') || agent.as_str().starts_with('-') {
        true => format!("sheepdog answer --id {id} -- {agent} {quoted}"),
        false => format!("sheepdog answer {agent} --id {id} {quoted}"),
    }
}

impl Alert {
    pub(super) fn json(&self) -> String {
        serde_json::to_string(self).expect("alerts are plain data")
    }

    /// Nothing in it but a name and fixed words, so it is safe in a header.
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
    pub(super) fn body(&self, room: usize, escape: fn(&str) -> String) -> String {
        let question = self.agent.as_ref().zip(self.question.as_ref());
        let message = text::one_line(&self.message);
        let Some((agent, question)) = question else { return fit(&message, room, escape) };
        let asked = text::one_line(&question.text);
        let mut body = match asked.contains(&message) {
            true => fit(&asked, room / 2, escape),
            false => format!("{}\n{}", fit(&message, room / 6, escape), fit(&asked, room / 3, escape)),
        };
        let otherwise = format!("\nTo see it all and answer: sheepdog attach {agent}");
        let mut is_whole = !question.options.is_empty();
        for label in &question.options {
            // A command is never cut: half of one would leave a quote open in the shell.
            let line = escape(&answer_command(agent, question, label));
            match body.len() + 1 + line.len() + otherwise.len() <= room {
                true => body += &format!("\n{line}"),
                false => is_whole = false,
            }
        }
        if is_whole { body } else { body + &otherwise }
    }
}

/// Cuts before it escapes, so that no escape is cut in two.
fn fit(words: &str, room: usize, escape: fn(&str) -> String) -> String {
    let shown = |length: usize| escape(&text::cut(words, length));
    let lengths: Vec<usize> = (1..=words.chars().count()).collect();
    shown(lengths.partition_point(|length| shown(*length).len() <= room))
}

/// For Slack and for desktop notifications, where these three begin mentions, links and markup.
pub(super) fn escape_markup(words: &str) -> String {
    words.replace('&', "&amp;").replace('<', "&lt;").replace('>', "&gt;")
}
