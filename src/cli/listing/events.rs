//! `events`.

use anstyle::Style;
use anyhow::Result;

use crate::cli::Context;
use crate::cli::print::{self, BAD, BOLD, FAINT, GOOD, PLAIN, WARY};
use crate::model::{Event, Name};
use crate::protocol::api::Request;

pub fn events(cx: &mut Context, agent: Option<Name>, mut after: u64, follow: bool) -> Result<u8> {
    loop {
        let page: Vec<Event> =
            cx.daemon.wait_for(&Request::Events { agent: agent.clone(), after, wait: follow }, None)?;
        let Some(last) = page.last() else {
            if let Some(name) = &agent
                && after == 0
            {
                cx.out.note(format_args!("no event is about `{name}`"));
            }
            return Ok(0);
        };
        after = last.seq;
        cx.out.show_each(&page, event_line)?;
    }
}

pub fn style_of(event: &Event) -> Style {
    match event.r#type.as_str() {
        "trouble.found" | "alert" => BAD,
        "remedy" | "orphan.reaped" => WARY,
        "trouble.cleared" => GOOD,
        "hook" | "progress" => FAINT,
        _ => PLAIN,
    }
}

pub fn event_line(event: &Event) -> String {
    line(event.seq, None, event)
}

pub fn line(seq: u64, host: Option<&Name>, event: &Event) -> String {
    let style = style_of(event);
    let time = print::local_time(event.time);
    let agent = event.agent.as_ref().map_or("-", Name::as_str);
    let host = host.map(|host| format!("{host}/")).unwrap_or_default();
    format!(
        "{FAINT}{seq:>5} {time}{FAINT:#} {host}{BOLD}{agent}{BOLD:#} {style}{:<15}{style:#} {}",
        event.r#type,
        event.describe()
    )
}
