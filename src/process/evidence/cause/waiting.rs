//! Waits for something outside the process: a file lock, a pipe, a peer, a child or input.

use super::{Cause, Diagnosis, Kind, is_launched, words};
use crate::process::evidence::sample::{INTERVAL, SampledProcess, SampledThread};
use crate::sys::inspect::{Object, Peer, State, Tcp, TcpState, Wait};

impl<'a> Diagnosis<'a> {
    pub(super) fn waiting(&self) -> Option<Cause> {
        let (main, others) = self.process.threads.split_first()?;
        let elsewhere =
            others.iter().filter_map(|thread| self.blocked(thread)).min_by_key(|cause| cause.kind);
        // Healthy programs keep a thread parked on input, a peer or a child, but not on a file lock or a full
        // pipe.
        let is_telling = |cause: &Cause| matches!(cause.kind, Kind::FileLock | Kind::FullPipe);
        self.blocked(main).or_else(|| elsewhere.clone().filter(is_telling)).or_else(|| match main.now.wait {
            Wait::Signal => self.waiting_for(self.children()),
            Wait::Events { .. } => self.event_loop(),
            Wait::Lock { holder: thread, .. } | Wait::Join { thread } => {
                let awaited = others.iter().find(|other| other.now.id == thread);
                awaited.and_then(|thread| self.blocked(thread)).or_else(|| self.event_loop())
            }
            Wait::Wakeup { .. } => {
                [elsewhere, self.event_loop()].into_iter().flatten().min_by_key(|cause| cause.kind)
            }
            _ => None,
        })
    }

    fn object(&self, number: i32) -> Option<&'a Object> {
        self.process.descriptor(number).map(|descriptor| &descriptor.object)
    }

    /// The cause, if the thread has been blocked in one call since the first sample.
    fn blocked(&self, thread: &SampledThread) -> Option<Cause> {
        if thread.now.state != State::Sleeping {
            return None;
        }
        match thread.now.wait {
            // The pid may be in another namespace's terms.
            Wait::Child { pid } => self
                .waiting_for(self.children().filter(|child| Some(child.pid) == pid))
                .or_else(|| self.waiting_for(self.children())),
            // One wake-up may be the start of the wait, or another dump.
            _ if thread.new_sleeps > 2 => None,
            Wait::FileLock { descriptor, ref holder } => {
                let holder = holder.as_ref().map(|holder| words::command(&holder.command, holder.pid));
                let holder = holder.unwrap_or_else(|| "a process that cannot be seen".into());
                let file = descriptor.and_then(|number| self.process.descriptor(number));
                let file = file.map_or(String::new(), |file| format!(" on {}", file.name));
                Some(Cause::new(Kind::FileLock, format!("waiting for a file lock{file}, held by {holder}")))
            }
            Wait::Write { descriptor } => self.full(descriptor, thread.now.kernel.as_deref()),
            Wait::Connect { descriptor } => self.silent(descriptor),
            Wait::Read { descriptor: Some(number) } => self.reading(number),
            // A blocking call with a timeout is often a poll of one descriptor.
            Wait::Events { ref read, ref write } => match (&read[..], &write[..]) {
                (&[number], []) if !self.is_served(number) => self.reading(number),
                _ => None,
            },
            _ => None,
        }
    }

    fn reading(&self, number: i32) -> Option<Cause> {
        match number {
            // A shell reads a connection by making it stdin temporarily.
            0 => self.silent(0).or_else(|| Some(self.stdin())),
            _ => self.waiting_for(self.other_ends(number)).or_else(|| self.silent(number)),
        }
    }

    fn stdin(&self) -> Cause {
        let source = match self.object(0) {
            Some(Object::Terminal) => ", a terminal",
            Some(Object::Pipe { .. }) => ", a pipe",
            Some(Object::Local { .. } | Object::Tcp(_)) => ", a socket",
            _ => "",
        };
        Cause::new(Kind::Stdin, format!("reading stdin{source}"))
    }

    /// The processes further down the tree that hold the other end of a descriptor.
    fn other_ends(&self, number: i32) -> impl Iterator<Item = &'a SampledProcess> {
        let ours = self.object(number);
        let is_other_end = move |other: &SampledProcess| match ours {
            Some(&Object::Process { pid }) => other.pid == pid,
            Some(ours) => other.descriptors.iter().any(|theirs| are_joined(ours, &theirs.object)),
            None => false,
        };
        self.tree.iter().filter(move |other| self.causes.contains_key(&other.pid) && is_other_end(other))
    }

    fn full(&self, number: Option<i32>, kernel: Option<&str>) -> Option<Cause> {
        let what = match number.and_then(|number| self.object(number)) {
            Some(Object::Pipe { .. }) => "pipe",
            Some(Object::Terminal) => "terminal",
            Some(Object::Local { .. } | Object::Tcp(_)) => "socket",
            // A named pipe, or a process whose descriptors are hidden.
            _ if kernel.is_some_and(|function| function.contains("pipe")) => "pipe",
            _ => return None,
        };
        let mut line = format!("blocked writing to a full {what}");
        if let Some(number) = number {
            line += &format!(": {}", words::target(self.process, Some(number)));
            let is_reader = |other: &&SampledProcess| {
                let joined = |ours| other.descriptors.iter().any(|theirs| are_joined(ours, &theirs.object));
                other.pid != self.process.pid && self.object(number).is_some_and(joined)
            };
            if let Some(reader) = self.tree.iter().rfind(is_reader) {
                line += &format!(", which {} does not read", words::command(&reader.command, reader.pid));
            }
        }
        Some(Cause::new(Kind::FullPipe, line))
    }

    fn silent(&self, number: i32) -> Option<Cause> {
        let peer = match self.object(number)? {
            Object::Tcp(tcp) if tcp.state == TcpState::Connecting => {
                format!("{}, which has not accepted it", tcp.peer)
            }
            Object::Tcp(tcp) if is_silent(tcp) => match tcp.silence {
                Some(silence) => {
                    format!("{}, with nothing received for {}", tcp.peer, words::seconds(silence))
                }
                None => tcp.peer.to_string(),
            },
            Object::Local { peer: Some(Peer { path: Some(path), .. }), .. } => path.clone(),
            _ => return None,
        };
        Some(Cause::new(Kind::SilentConnection, format!("waiting on a silent connection to {peer}")))
    }

    /// An outgoing connection on which nothing arrives, whether or not anything is expected.
    pub(super) fn quiet_connection(&self) -> Option<&'a Tcp> {
        self.process.descriptors.iter().find_map(|descriptor| match &descriptor.object {
            Object::Tcp(tcp) if is_silent(tcp) && !self.is_served(descriptor.number) => Some(tcp),
            _ => None,
        })
    }

    fn listeners(&self) -> impl Iterator<Item = &'a Tcp> {
        self.process.descriptors.iter().filter_map(|descriptor| match &descriptor.object {
            Object::Tcp(tcp) if tcp.state == TcpState::Listening => Some(tcp),
            _ => None,
        })
    }

    /// Whether the descriptor is the server's end of a connection, where a silent client is no fault.
    fn is_served(&self, number: i32) -> bool {
        let Some(Object::Tcp(tcp)) = self.object(number) else { return false };
        self.listeners().any(|listener| listener.local.port() == tcp.local.port())
    }

    /// An event loop polls many descriptors that it is not really waiting for, so only some of them count.
    fn event_loop(&self) -> Option<Cause> {
        let mut readable = Vec::<i32>::new();
        let mut writable = Vec::<i32>::new();
        for thread in &self.process.threads {
            if let Wait::Events { read, write } = &thread.now.wait {
                readable.extend(read);
                writable.extend(write);
            }
        }
        if readable.is_empty() && writable.is_empty() {
            return None;
        }
        let outgoing = |wanted: fn(&Tcp) -> bool| {
            let watched = readable.iter().chain(&writable).copied().filter(|number| !self.is_served(*number));
            let mut wanted = watched
                .filter(|number| matches!(self.object(*number), Some(Object::Tcp(tcp)) if wanted(tcp)));
            wanted.find_map(|number| self.silent(number))
        };
        let is_restful = self.process.threads.iter().all(|thread| thread.new_sleeps <= 2);
        let is_server = self.listeners().next().is_some();
        let has_input =
            readable.iter().any(|number| *number == 0 || self.object(*number) == Some(&Object::Terminal));
        let may_be_idle = (is_server || has_input) && !self.mid_turn;
        let heard_from =
            readable.iter().filter(|number| **number != 0).flat_map(|number| self.other_ends(*number));
        let heard_from: Vec<u32> = heard_from.map(|other| other.pid).collect();
        let is_awaited = |child: &SampledProcess| {
            !is_server && (heard_from.contains(&child.pid) || is_launched(child, self.process))
        };
        let working = self
            .children()
            .filter(|child| (self.mid_turn || is_awaited(child)) && !self.is_idle_helper(child));

        outgoing(|tcp| tcp.unanswered || tcp.state == TcpState::Connecting)
            .or_else(|| {
                writable.iter().filter(|_| is_restful).find_map(|number| self.full(Some(*number), None))
            })
            .or_else(|| self.waiting_for(working))
            // The peer spoke last: an answer that broke off, or a connection kept for the next request.
            .or_else(|| outgoing(|_| true).filter(|_| !may_be_idle))
            .or_else(|| {
                let nothing_else = !is_server && !self.mid_turn && outgoing(|_| true).is_none();
                (has_input && nothing_else && is_restful).then(|| self.stdin())
            })
    }

    /// A child that waits for its parent's next request, as an MCP or language server does.
    fn is_idle_helper(&self, child: &'a SampledProcess) -> bool {
        let Some((last, cause)) = self.end_of(child) else { return false };
        let reads_input = last.threads.iter().any(|thread| match &thread.now.wait {
            Wait::Read { descriptor } => *descriptor == Some(0),
            Wait::Events { read, .. } => read.contains(&0),
            _ => false,
        });
        let is_inherited = last.descriptor(0) == self.process.descriptor(0);
        cause.kind >= Kind::Stdin && reads_input && !is_inherited
    }
}

fn is_silent(tcp: &Tcp) -> bool {
    let is_long = |silence: f64| silence >= INTERVAL.as_secs_f64() * 0.9;
    tcp.state == TcpState::Open && tcp.unread == 0 && tcp.silence.is_none_or(is_long)
}

fn are_joined(one: &Object, other: &Object) -> bool {
    match (one, other) {
        (Object::Pipe { id, writes }, Object::Pipe { id: same, writes: too }) => id == same && writes != too,
        (Object::Local { peer: Some(peer), .. }, Object::Local { id, .. }) => peer.id == *id,
        _ => false,
    }
}
