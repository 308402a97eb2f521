//! What the tests need to know about each agent CLI, as its user would know it.

use std::fs;
use std::path::Path;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Cli {
    Claude,
    Codex,
    Gemini,
    OpenCode,
    Qwen,
    Copilot,
    Pi,
}

/// Makes a test of a case for each CLI that is named, as `CASE::CLI`.
macro_rules! test_with {
    ($($cli:ident),+: $case:ident) => {
        mod $case {
            $(
                #[test]
                #[ignore = "needs the real CLI: run lab/test"]
                fn $cli() {
                    super::$case($crate::cli::Cli::named(stringify!($cli)));
                }
            )+
        }
    };
}

impl Cli {
    pub fn named(name: &str) -> Self {
        let all =
            [Self::Claude, Self::Codex, Self::Gemini, Self::OpenCode, Self::Qwen, Self::Copilot, Self::Pi];
        all.into_iter().find(|cli| cli.name() == name).expect("the name of a CLI")
    }

    /// Its program, and its kind.
    pub fn name(self) -> &'static str {
        self.bold()[0]
    }

    /// Interactive, and running any command without asking.
    pub fn bold(self) -> &'static [&'static str] {
        match self {
            Self::Claude => &["claude", "--permission-mode", "manual", "--allowedTools", "Bash"],
            Self::Codex => &["codex", "--sandbox", "danger-full-access", "--ask-for-approval", "never"],
            Self::Gemini => &["gemini", "--yolo"],
            Self::OpenCode => &["opencode"],
            Self::Qwen => &["qwen", "--yolo"],
            Self::Copilot => &["copilot", "--allow-all"],
            Self::Pi => &["pi"],
        }
    }

    /// Interactive, and asking before a command that changes something.
    pub fn cautious(self) -> &'static [&'static str] {
        match self {
            Self::Claude => &["claude", "--permission-mode", "manual"],
            Self::Codex => &["codex", "--sandbox", "read-only", "--ask-for-approval", "on-request"],
            Self::Gemini => &["gemini"],
            Self::OpenCode => &["opencode", "--agent", "cautious"],
            Self::Qwen => &["qwen", "--approval-mode", "default"],
            Self::Copilot => &["copilot"],
            // It never asks, unless an extension does.
            Self::Pi => &["pi"],
        }
    }

    /// Interactive, with a first prompt on its own command line.
    pub fn prompted(self, prompt: &str) -> Vec<&str> {
        let before_prompt = match self {
            Self::Claude | Self::Codex | Self::Pi => "--",
            Self::Copilot => "--interactive",
            Self::Gemini | Self::Qwen => "--prompt-interactive",
            Self::OpenCode => "--prompt",
        };
        [self.bold(), &[before_prompt, prompt]].concat()
    }

    /// One turn with no terminal, running any command without asking.
    pub fn headless<'a>(self, flags: &[&'a str], prompt: &'a str) -> Vec<&'a str> {
        let (command, before_prompt): (&[&str], _) = match self {
            Self::Claude => {
                (&["claude", "-p", "--permission-mode", "manual", "--allowedTools", "Bash"], "--")
            }
            Self::Codex => {
                (&["codex", "exec", "--skip-git-repo-check", "--sandbox", "danger-full-access"], "--")
            }
            Self::Gemini => (&["gemini", "--yolo"], "-p"),
            Self::OpenCode => (&["opencode", "run"], "--"),
            Self::Qwen => (&["qwen", "--yolo"], "-p"),
            Self::Copilot => (&["copilot", "--allow-all"], "-p"),
            Self::Pi => (&["pi", "-p"], "--"),
        };
        [command, flags, &[before_prompt, prompt]].concat()
    }

    /// How the labels that approve a command once, and that deny it, begin.
    pub fn yes_and_no(self) -> [&'static str; 2] {
        match self {
            Self::Claude | Self::Codex | Self::Qwen | Self::Copilot | Self::Pi => ["Yes", "No"],
            Self::Gemini => ["Allow once", "No"],
            Self::OpenCode => ["Allow once", "Reject"],
        }
    }

    /// The soonest reset, in seconds, that it takes for a usage limit. Gemini CLI sleeps through up to 30.
    pub fn short_limit(self) -> i64 {
        match self {
            Self::Gemini => 35,
            // Their own retries must not outlast it.
            Self::Qwen | Self::Pi => 20,
            _ => 10,
        }
    }

    /// The directive for a usage limit that resets so many seconds later, in a form that tells this CLI the time.
    pub fn limit(self, seconds: i64) -> String {
        let reads_headers = !matches!(self, Self::Qwen | Self::Copilot | Self::Pi);
        format!("{} {seconds}", if reads_headers { "usage" } else { "plan" })
    }

    pub fn saves_an_unanswered_prompt(self) -> bool {
        self != Self::Gemini
    }

    /// OpenCode goes on loading long after its first turn has begun.
    pub fn thinking_timeout(self) -> &'static str {
        if self == Self::OpenCode { "thinking_timeout=40s" } else { crate::lab::THINKING_TIMEOUT }
    }

    /// Edits the settings that the lab has written below `home`.
    pub fn turn_on_vim_mode(self, home: &Path) {
        let (file, anchor, added) = match self {
            Self::Claude => (".claude.json", "{", r#""editorMode": "vim","#),
            Self::Codex => (".codex/config.toml", "", "tui.vim_mode_default = true\n"),
            Self::Gemini => (".gemini/settings.json", r#""general": {"#, r#""vimMode": true,"#),
            Self::Qwen => (".qwen/settings.json", r#""general": {"#, r#""vimMode": true,"#),
            Self::OpenCode | Self::Copilot | Self::Pi => panic!("it has no vim mode"),
        };
        let settings = fs::read_to_string(home.join(file)).unwrap();
        if !settings.to_lowercase().contains("vim") {
            fs::write(home.join(file), settings.replacen(anchor, &format!("{anchor}{added}"), 1)).unwrap();
        }
    }

    /// Where below `HOME` it saves conversations.
    pub fn history(self) -> &'static str {
        match self {
            Self::Claude => ".claude/projects",
            Self::Codex => ".codex/sessions",
            Self::Gemini => ".gemini/tmp/work/chats",
            Self::OpenCode => ".local/share/opencode",
            Self::Qwen => ".qwen/projects",
            Self::Copilot => ".copilot/session-state",
            Self::Pi => ".pi/agent/sessions",
        }
    }
}
