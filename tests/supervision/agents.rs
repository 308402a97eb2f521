//! Starting stand-ins, and asking what became of them.

use crate::support::{SHEEPDOG, Sandbox, until};

/// A shell script that runs until it is ended.
pub const IDLE: &str = "exec sleep 600";

/// A shell function that returns once a file exists.
pub const AWAIT: &str = r#"await() { until [ -e "$1" ]; do sleep 0.05; done; }"#;

impl Sandbox {
    /// Starts a stand-in with its own `options`, on `script` unless that is empty.
    #[track_caller]
    pub fn stand_in(&self, name: &str, settings: &[&str], options: &[&str], script: &str) {
        let keys = format!("{name}.keys");
        let prompt = if script.is_empty() { &[][..] } else { &["--", script] };
        let command = [&[SHEEPDOG, "stand-in", "--keys", &keys], options, &["claude"], prompt].concat();
        self.start(name, &[&["kind=claude"], settings].concat(), &command);
    }

    /// Starts a stand-in and waits for its input box.
    #[track_caller]
    pub fn idle_stand_in(&self, name: &str, settings: &[&str], options: &[&str]) {
        self.stand_in(name, settings, options, "");
        self.wait(name, "idle");
        self.wait_for_screen(name, "❯");
    }

    /// Takes a stand-in to a phase with remedies paused, so that a slow machine trips no short timeout
    /// on the way there.
    #[track_caller]
    pub fn stand_in_at(&self, name: &str, settings: &[&str], script: &str, phase: &str) {
        self.idle_stand_in(name, settings, &[]);
        self.ok(&["pause", name]);
        self.ok(&["send", name, script, "--wait", "60", "--until", phase]);
        self.ok(&["unpause", name]);
    }

    /// Everything that has been typed at a stand-in.
    pub fn keys(&self, name: &str) -> String {
        self.read(&format!("{name}.keys"))
    }

    #[track_caller]
    pub fn wait_for_hook(&self, name: &str, event: &str, count: usize) {
        let sent = || self.fields(name, "hook", "event").iter().filter(|it| *it == event).count();
        until(&format!("{event} number {count}"), || sent() >= count);
    }

    /// The prompts that an agent has taken.
    pub fn prompts(&self, name: &str) -> Vec<String> {
        self.fields(name, "hook", "prompt").into_iter().filter(|prompt| prompt != "null").collect()
    }

    pub fn runs(&self, name: &str) -> usize {
        self.events(name, "run.started").len()
    }

    #[track_caller]
    pub fn phase(&self, name: &str) -> String {
        self.status(name)["phase"].as_str().unwrap().into()
    }

    /// Returns once the daemon has acted on a deadline that is `length` from now, and so on every
    /// earlier one.
    #[track_caller]
    pub fn outlast(&self, length: &str) {
        let name = format!("timer-{}", self.all_events().len());
        self.start_script(&name, &[&format!("silence_timeout={length}"), "recover=false"], IDLE);
        self.nth_event(&name, "trouble.found", 1);
    }

    #[track_caller]
    pub fn assert_untouched(&self, name: &str) {
        assert_eq!((self.remedies(name), self.runs(name)), (vec![], 1));
    }
}
