//! A sandbox whose agent CLIs are the real ones, talking to a mock model.

use std::ops::{Deref, DerefMut};
use std::path::Path;
use std::time::{Duration, Instant};
use std::{env, fs};

use serde_json::Value;

use crate::admission::Admission;
use crate::cli::Cli;
use crate::model::Model;
use crate::profile;
use crate::support::{Outcome, Sandbox, built, eventually, kill_and_wait, until};

/// Long enough for a busy machine to draw an answer, and short enough to wait out.
pub const STALL_SECONDS: u32 = 10;
pub const THINKING_TIMEOUT: &str = "thinking_timeout=10s";
pub const TOOL_TIMEOUT: &str = "tool_timeout=10s";

/// A frame that is being drawn is over within this long.
const REDRAWING: Duration = Duration::from_millis(800);

/// Every prompt begins with this, so that a request shows whether the agent still knows what to do.
pub const TASK: &str = "mend the fence";

/// The task, under a directive to the model.
pub fn task(directive: &str) -> String {
    format!("{TASK} %%{directive}%% please")
}

pub struct Lab {
    sandbox: Sandbox,
    pub model: Model,
    _admission: Admission,
}

impl Lab {
    pub fn new() -> Self {
        let admission = Admission::wait();
        let (model, mut sandbox) = (Model::new(), Sandbox::new());
        let mut configure = sandbox.program("python3");
        configure.arg(Path::new(&env::var("LAB_SOURCE").unwrap()).join("configure.py"));
        let variables = Outcome::of(configure.arg(&model.url).arg(&sandbox.work).spawn().unwrap());
        for (key, value) in variables.expect(0, "").stdout.lines().filter_map(|line| line.split_once('=')) {
            sandbox.set(key, value);
        }
        sandbox.set("SHELL", env::var("SHELL").unwrap());
        // Copilot CLI would unpack 200 MB into each test's home, and Node.js would compile each CLI anew.
        for (variable, folder) in [("COPILOT_PKG_CACHE_HOME", "copilot"), ("NODE_COMPILE_CACHE", "node")] {
            sandbox.set(variable, Path::new(&env::var("LAB").unwrap()).join(folder));
        }
        if profile::is_customised() {
            profile::customise(&sandbox.user_home());
        }
        // The one CLI that cannot be given hooks for a launch.
        sandbox.ok(&["hooks", "install", "--kind", "gemini"]);
        Self { sandbox, model, _admission: admission }
    }

    /// Gemini CLI is known only by its screen.
    pub fn without_installed_hooks() -> Self {
        let lab = Self::new();
        lab.ok(&["hooks", "remove", "--kind", "gemini"]);
        lab
    }

    /// Claude Code knows of usage limits only when it is signed in to a subscription.
    pub fn subscribed() -> Self {
        let mut lab = Self::new();
        lab.sandbox.variables.retain(|(key, _)| key != "ANTHROPIC_API_KEY");
        lab.sandbox.set("CLAUDE_CODE_OAUTH_TOKEN", "not-a-real-token");
        lab
    }

    /// Starts Claude Code on a prompt.
    #[track_caller]
    pub fn claude(&self, name: &str, settings: &[&str], prompt: &str) {
        self.start(name, settings, &Cli::Claude.prompted(prompt));
    }

    /// Starts the agent `api`, and leaves it to sheepdog to hand it the prompt.
    #[track_caller]
    pub fn assign(&self, command: &[&str], settings: &[&str], prompt: &str) {
        self.ok(&[&["start", "api", "--prompt", prompt], &set(settings)[..], &["--"], command].concat());
        if profile::is_customised() {
            let (size, socket) =
                (["-x", profile::COLUMNS, "-y", profile::ROWS], self.user_home().join("tmux"));
            let mut tmux = self.program("tmux");
            tmux.arg("-S")
                .arg(socket)
                .args(["new-session", "-d"])
                .args(size)
                .arg(built())
                .args(["attach", "api"]);
            Outcome::of(tmux.spawn().unwrap()).expect(0, "");
        }
    }

    /// Waits for the model's final answer to the task, and for `api` to be idle after it.
    #[track_caller]
    pub fn wait_for_finished_work(&self) {
        until("an answer to the task", || {
            self.model.requests().pop().is_some_and(|last| last.mode == "ok" && last.holds(TASK))
        });
        self.wait_until_done();
    }

    /// Waits for `api` to be idle and untroubled after a completed turn.
    #[track_caller]
    pub fn wait_until_done(&self) {
        self.wait_for_screen("api", "MOCK_DONE");
        until("the turn to be completed", || {
            let status = self.status("api");
            status["phase"] == "idle"
                && status["trouble"].is_null()
                && status["last_turn"]["outcome"] == "completed"
        });
    }

    /// Waits for the agent's `count`th `Stop` hook, and for it to be idle after it.
    #[track_caller]
    pub fn wait_for_turn(&self, name: &str, count: usize) {
        eventually("a completed turn", || {
            self.hooks(name).iter().filter(|hook| *hook == "Stop").nth(count - 1).cloned()
        });
        self.wait(name, "idle");
    }

    /// Waits for the CLI to have saved `text` in a conversation, so that a kill cannot lose it.
    #[track_caller]
    pub fn wait_until_saved(&self, cli: Cli, text: &str) {
        let history = self.user_home().join(cli.history());
        until(&format!("{text:?} in {}", history.display()), || {
            self.program("grep").args(["-rqsF", text]).arg(&history).status().unwrap().success()
        });
    }

    /// Waits for `api` to show a dialog, with its request, and its options where those can be read.
    #[track_caller]
    pub fn question(&self) -> Value {
        self.question_that("a question", |it| it["options"][0].is_string() && it["complete"] == true)
    }

    /// Waits for such a question that has stopped changing, since a dialog may be seen half drawn.
    #[track_caller]
    pub fn question_that(&self, what: &str, holds: impl Fn(&Value) -> bool) -> Value {
        let mut seen = (Value::Null, Instant::now());
        eventually(what, || {
            let question = self.status("api")["question"].take();
            if question != seen.0 {
                seen = (question, Instant::now());
            }
            (holds(&seen.0) && seen.1.elapsed() >= REDRAWING).then(|| seen.0.clone())
        })
    }

    /// Returns once every deadline of up to `seconds` that is pending now has passed, by the daemon's own clock.
    #[track_caller]
    pub fn outlast(&self, seconds: u32) {
        let silence = format!("silence_timeout={}s", seconds + 2);
        let clock = format!("clock-{:x}", fastrand::u32(..));
        self.start_script(&clock, &[&silence, "recover=false"], "sleep 600");
        self.nth_event(&clock, "trouble.found", 1);
    }

    /// Asserts that `api` comes to wait in that phase, with one alert and no further remedy.
    #[track_caller]
    pub fn assert_waits(&self, phase: &str) {
        self.wait("api", phase);
        let remedies = self.remedies("api");
        // Longer than the first wait before an error is nudged.
        self.outlast(6);
        assert_eq!(self.status("api")["phase"], phase);
        assert_eq!(self.alerts("api"), [phase]);
        assert_eq!(self.remedies("api"), remedies);
    }

    /// Kills the daemon, and keeps hooks and the guard from starting another before the test does.
    pub fn kill_daemon_for_good(&self) {
        let daemon = self.daemon_pid();
        fs::write(self.home.join("daemon.stopped"), "").unwrap();
        kill_and_wait(daemon);
    }

    pub fn hooks(&self, name: &str) -> Vec<String> {
        self.fields(name, "hook", "event")
    }

    pub fn troubles(&self, name: &str) -> Vec<String> {
        self.fields(name, "trouble.found", "trouble")
    }

    /// What each alert was about, leaving out good news.
    pub fn alerts(&self, name: &str) -> Vec<String> {
        self.fields(name, "alert", "on").into_iter().filter(|on| on != "finished").collect()
    }
}

/// Settings as command-line arguments.
pub fn set<'a>(settings: &[&'a str]) -> Vec<&'a str> {
    settings.iter().flat_map(|setting| ["--set", setting]).collect()
}

impl DerefMut for Lab {
    fn deref_mut(&mut self) -> &mut Sandbox {
        &mut self.sandbox
    }
}

impl Deref for Lab {
    type Target = Sandbox;

    fn deref(&self) -> &Sandbox {
        &self.sandbox
    }
}
