//! The text for people: `summary.txt` and `stacks.txt`.

use bytesize::ByteSize;

use super::cause::words::{activity, percent, seconds};
use super::report::Report;
use super::sample::{INTERVAL, SampledProcess};
use crate::model::text::{count, cut, one_line};
use crate::sys::inspect::{Frame, Object, SEES_QUEUES, Stack, Tcp, TcpState};

/// Lines of threads, and of sockets, for one process. The report has them all.
const MOST_LINES: usize = 12;
const MOST_EVENTS: usize = 30;

pub fn render(report: &Report) -> String {
    let mut lines = vec![report.cause.clone(), String::new()];
    let of = match (&report.agent, &report.run, report.pid) {
        (Some(agent), Some(run), _) => format!(" of agent {agent}, run {}", one_line(&run.0)),
        (Some(agent), None, _) => format!(" of agent {agent}"),
        (None, _, Some(pid)) => format!(" of pid {pid}"),
        (None, _, None) => String::new(),
    };
    lines.push(format!("Evidence{of}, taken at {:.0}.", report.time));
    lines.push(format!(
        "Reason: {}{}{}",
        report.reason,
        if report.why.is_empty() { "" } else { ": " },
        report.why
    ));
    lines.extend(report.exit.map(|exit| format!("The run {exit}.")));
    if let Some(dump) = &report.dump {
        let pid = dump.pid;
        let milliseconds = (dump.paused * 1e4).ceil() / 10.0;
        lines.push(format!(
            "The dump is of pid {pid}. No thread was paused for more than {milliseconds:.1} ms."
        ));
    }
    let mut section = |title: &str, body: Vec<String>| {
        if !body.is_empty() {
            lines.extend([String::new(), title.to_owned()]);
            lines.extend(body.iter().map(|line| format!("  {line}")));
        }
    };
    section(&format!("Processes, with CPU use over {} ms", INTERVAL.as_millis()), tree(report));
    let events = report.events.iter().skip(report.events.len().saturating_sub(MOST_EVENTS));
    let events =
        events.map(|event| format!("{:.0}  {}  {}", event.time, one_line(&event.r#type), event.describe()));
    section("Last events", events.collect());
    section("Missing", missing(report));
    lines.join("\n") + "\n"
}

fn tree(report: &Report) -> Vec<String> {
    let mut lines = Vec::new();
    let mut ancestors = Vec::new();
    for process in &report.tree.processes {
        ancestors.truncate(ancestors.iter().position(|pid| *pid == process.parent).map_or(0, |at| at + 1));
        let indent = "    ".repeat(ancestors.len().min(10));
        let adopted = if ancestors.is_empty() && Some(process.pid) != report.pid {
            " (its parent has ended)"
        } else {
            ""
        };
        lines.push(format!("{indent}pid {}{adopted}: {}", process.pid, cut(&process.command, 400)));
        lines.extend(details(process).iter().map(|line| format!("{indent}  {line}")));
        ancestors.push(process.pid);
    }
    lines
}

fn details(process: &SampledProcess) -> Vec<String> {
    let memory = ByteSize(process.usage.memory);
    let cpu = percent(process.cpu_share);
    let usage = format!("{memory} of memory, {cpu} CPU, {}", count(process.threads.len(), "thread"));
    let mut alike = Vec::<(String, Vec<_>)>::new();
    for thread in &process.threads {
        let doing = activity(process, thread);
        match alike.iter_mut().find(|(known, _)| *known == doing) {
            Some((_, threads)) => threads.push(&thread.now),
            None => alike.push((doing, vec![&thread.now])),
        }
    }
    let threads = alike.iter().map(|(doing, threads)| match threads[..] {
        [one] => format!("thread {} ({}) {doing}", one.id, one.name),
        _ => format!("each of {} {doing}", count(threads.len(), "thread")),
    });
    let sockets = process.descriptors.iter().filter_map(|descriptor| {
        let socket = match &descriptor.object {
            Object::Tcp(tcp) => connection(tcp),
            Object::Local { path: Some(path), .. } => format!("local, at {path}"),
            Object::Local { peer: Some(peer), .. } => format!("local, to {}", peer.path.as_ref()?),
            _ => return None,
        };
        Some(format!("socket {}: {socket}", descriptor.number))
    });
    [vec![usage], capped(threads.collect()), capped(sockets.collect())].concat()
}

fn capped(mut lines: Vec<String>) -> Vec<String> {
    if lines.len() > MOST_LINES {
        let more = lines.split_off(MOST_LINES - 1).len();
        lines.push(format!("and {more} more in report.json"));
    }
    lines
}

fn connection(tcp: &Tcp) -> String {
    let state = match tcp.state {
        TcpState::Listening => return format!("listening on {}", tcp.local),
        TcpState::Connecting => "connecting".to_owned(),
        TcpState::Closing => "closing".to_owned(),
        TcpState::Open => {
            tcp.silence.map_or("open".into(), |silence| format!("silent for {}", seconds(silence)))
        }
    };
    let queues = SEES_QUEUES.then(|| format!(", {} bytes unread, {} unsent", tcp.unread, tcp.unsent));
    format!("{} to {}, {state}{}", tcp.local, tcp.peer, queues.unwrap_or_default())
}

fn missing(report: &Report) -> Vec<String> {
    let alike = report.missing.chunk_by(|a, b| a.refusal == b.refusal);
    let lines = alike.flat_map(|parts| {
        let names: Vec<&str> = parts.iter().map(|missing| missing.part.as_str()).collect();
        let refusal = &parts[0].refusal;
        let allow = refusal.allow.as_ref().map(|allow| format!("  To allow it, {allow}."));
        [format!("{}: {}", names.join(", "), refusal.reason)].into_iter().chain(allow)
    });
    lines.collect()
}

pub fn stacks(report: &Report, pid: u32, stacks: &[Stack]) -> String {
    let process = report.process(pid);
    let clean = |text: &str| cut(&report.tree.secrets.clean(text), 200);
    let mut lines = vec![format!("pid {pid}: {}", process.map_or("", |process| &process.command))];
    for stack in stacks {
        let doing = process.and_then(|process| {
            let thread = process.threads.iter().find(|thread| thread.now.id == stack.thread)?;
            Some(format!(" {}", activity(process, thread)))
        });
        lines.push(format!(
            "\nthread {} ({}){}",
            stack.thread,
            clean(&stack.name),
            doing.unwrap_or_default()
        ));
        for (depth, Frame { address, module, function }) in stack.frames.iter().enumerate() {
            let place = match module {
                Some((file, address)) => format!("{} {address:#x}", clean(file)),
                None => format!("generated code {address:#x}"),
            };
            lines.push(format!(
                "  {depth:>3}  {}  ({place})",
                cut(&one_line(function.as_deref().unwrap_or("?")), 200)
            ));
        }
        lines.extend(stack.note.as_ref().map(|note| format!("  ({note})")));
    }
    lines.join("\n") + "\n"
}
