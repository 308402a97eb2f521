//! A real terminal to type into and read: a shell in tmux.

use crate::cli::Cli;
use crate::lab::Lab;
use crate::support::{Outcome, until};

const MODES: &str = "#{alternate_on} #{mouse_any_flag} #{mouse_sgr_flag} #{cursor_flag}";
pub const SHELL_MODES: &str = "0 0 0 1";

/// A shell in a tmux server of its own.
pub struct Pane<'a> {
    lab: &'a Lab,
    server: &'a str,
}

impl<'a> Pane<'a> {
    pub fn open(lab: &'a Lab, server: &'a str) -> Self {
        let pane = Self { lab, server };
        let config =
            lab.write("tmux.conf", "set -s extended-keys on\nset -s focus-events on\nset -g status off\n");
        let shell = "PS1='$ ' bash --norc";
        pane.tmux(&["-f", config.to_str().unwrap(), "new-session", "-d", "-x", "100", "-y", "30", shell]);
        pane.expect("$");
        pane
    }

    /// Runs Claude Code under `wrapper`, and waits for its input box.
    pub fn claude(lab: &'a Lab, server: &'a str, wrapper: &str) -> Self {
        let pane = Self::open(lab, server);
        pane.enter(&format!("{wrapper} {}; echo returned $?", Cli::Claude.cautious().join(" ")));
        pane.expect("manual mode on");
        pane
    }

    pub fn tmux(&self, arguments: &[&str]) -> String {
        let outcome =
            Outcome::of(self.lab.program("tmux").args(["-S", self.server]).args(arguments).spawn().unwrap());
        outcome.expect(0, "").stdout.trim_end().into()
    }

    pub fn keys(&self, keys: &[&str]) {
        self.tmux(&[&["send-keys"], keys].concat());
    }

    /// Enter follows only once the line shows, or Claude Code would take both for a paste.
    pub fn enter(&self, line: &str) {
        self.keys(&["-l", line]);
        until("the line to show", || self.tmux(&["capture-pane", "-pJ"]).contains(line));
        self.keys(&["Enter"]);
    }

    /// Answers Codex's question about hooks that it has not seen before.
    pub fn trust_hooks(&self) {
        self.expect("Trust all and continue");
        // It ignores keys for a moment after the dialog opens.
        until("the option to be selected or taken", || {
            let screen = self.text();
            let is_open = screen.contains("› 1. Review hooks");
            if is_open {
                self.keys(&["2"]);
            }
            !is_open
        });
        if self.text().contains("› 2. Trust all") {
            self.keys(&["Enter"]);
        }
    }

    pub fn text(&self) -> String {
        self.tmux(&["capture-pane", "-p"])
    }

    /// With its colours, and without the notice at the right that comes and goes, or a status line's clock.
    pub fn picture(&self) -> Vec<String> {
        // tmux writes each row's colours relative to the last, so they are replayed to make rows stand alone.
        let mut replay = vt100::Parser::new(40.try_into().unwrap(), 130.try_into().unwrap(), 0);
        replay.process(self.tmux(&["capture-pane", "-pe"]).replace('\n', "\r\n").as_bytes());
        let row = |row| {
            let cells = (0..130).filter_map(|col| Some((col, replay.screen().cell(row, col)?)));
            let inked: Vec<_> = cells.filter(|(_, cell)| !cell.contents().trim().is_empty()).collect();
            let is_notice = inked.first().is_some_and(|(col, _)| *col > 50)
                || inked.iter().map(|(_, cell)| cell.contents()).collect::<String>().starts_with("main|");
            let describe = |(col, cell): &(u16, &vt100::Cell)| {
                format!(
                    "{col}{}{:?}{:?}{}{} ",
                    cell.contents(),
                    cell.fgcolor(),
                    cell.bgcolor(),
                    cell.bold(),
                    cell.dim()
                )
            };
            inked.iter().filter(|_| !is_notice).map(describe).collect()
        };
        (0..40).map(row).collect()
    }

    pub fn modes(&self) -> String {
        self.tmux(&["display-message", "-p", MODES])
    }

    #[track_caller]
    pub fn expect(&self, text: &str) {
        until(&format!("{text:?} in the pane"), || self.text().replace('\u{a0}', " ").contains(text));
    }
}

impl Drop for Pane<'_> {
    fn drop(&mut self) {
        if std::thread::panicking() {
            eprintln!("{}:\n{}", self.server, self.text());
        }
    }
}
