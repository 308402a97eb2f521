//! What `--help` adds to the grammar: the commands in groups, and examples.

use clap::builder::styling::Styles;
use clap::{Command, CommandFactory};

use super::args::Arguments;

/// In the order in which a newcomer needs them.
const GROUPS: &[(&str, &[&str])] = &[
    ("Start and stop", &["demo", "run", "start", "adopt", "stop", "restart", "rm", "pause", "unpause"]),
    ("A night's work", &["init", "up", "down", "task"]),
    (
        "Watch",
        &[
            "ls",
            "status",
            "top",
            "web",
            "conversation",
            "logs",
            "screen",
            "events",
            "report",
            "subagents",
            "alerts",
        ],
    ),
    ("Talk to an agent", &["attach", "detach", "send", "interrupt", "answer", "wait"]),
    (
        "Find out what is wrong",
        &["explain", "check", "recover", "dump", "evidence", "orphans", "lock", "replay", "doctor"],
    ),
    ("Set up", &["service", "hooks", "completion", "man", "schema", "uninstall"]),
];

/// The heading for the commands that are in no group.
const THE_REST: &str = "More";

/// A command line, and what it is for.
pub type Example = (&'static str, &'static str);

#[rustfmt::skip]
pub fn examples(verbs: &str) -> &'static [Example] {
    match verbs {
        "" => &[
            ("sheepdog demo", "See it handle a crash, a freeze, a stall and a leak"),
            ("sheepdog run -- claude", "Supervise Claude Code in this terminal"),
            ("sheepdog start api --prompt 'Fix it' -- codex", "Supervise Codex in the background"),
            ("sheepdog ls", "See what each agent is doing"),
            ("sheepdog help start", "Read one command's options and examples"),
        ],
        "demo" => &[("sheepdog demo", "Needs no account, and touches none of your agents")],
        "run" => &[
            ("sheepdog run -- claude", "Claude Code as usual, resumed if it crashes or freezes"),
            ("sheepdog run --name api -- gemini", "With a name to attach to from elsewhere"),
            ("sheepdog run --set max_runtime=30m -- claude -p 'Fix it'", "In CI; exits 124 after half an hour"),
        ],
        "start" => &[
            ("sheepdog start api --prompt 'Fix the tests' -- claude", "Give Claude Code a task"),
            ("sheepdog start api --prompt 'Fix it' --done-when 'make test' -- claude", "Keep it going until the tests pass"),
            ("sheepdog start web --set restart=always -- npm start", "Keep any program running"),
            ("sheepdog start api", "Resume it after a stop"),
        ],
        "stop" => &[("sheepdog stop api web", "Stop two agents"), ("sheepdog stop --all", "Stop every agent")],
        "restart" => &[
            ("sheepdog restart api --when-idle", "Let its turn end, then resume in a new run"),
            ("sheepdog restart api --fresh", "Start the task over"),
        ],
        "rm" => &[("sheepdog rm api", "Its events and evidence stay")],
        "task" | "task add" => &[
            ("sheepdog task add api 'Add paging' --done-when 'make test'", "It begins when the tasks before it have ended"),
            ("sheepdog task ls api", "Each task, and how it ended"),
            ("sheepdog task rm api:3", "Cancel one"),
        ],
        "pause" => &[("sheepdog pause api --for 30m", "Debug it in peace for half an hour")],
        "unpause" => &[("sheepdog unpause --all", "Supervise every agent again")],
        "init" => &[("sheepdog init", "Then edit the file, and run `sheepdog up`")],
        "up" => &[
            ("sheepdog up --dry-run", "Check the file, and see what would be done"),
            ("sheepdog up", "Start what is new, and apply changed settings"),
            ("sheepdog up --restart --prune", "Make the agents match the file exactly"),
        ],
        "down" => &[("sheepdog down", "Stop them all; `sheepdog up` resumes them"), ("sheepdog down api", "Stop one")],
        "ls" => &[("sheepdog ls", "See who needs you"), ("sheepdog ls --all --json", "Every agent, for a script")],
        "status" => &[("sheepdog status api", "Its phase, and the question that it is asking, if any")],
        "top" => &[("sheepdog top", "Every agent, with the screen of the one that is selected")],
        "web" => &[
            ("sheepdog web", "Print an address to open in a browser"),
            ("sheepdog web --listen 127.0.0.1:7070", "On a port of your choice"),
        ],
        "logs" => &[("sheepdog logs api -f", "Follow its output"), ("sheepdog logs api --raw", "Play it back on this terminal")],
        "screen" => &[("sheepdog screen api", "Look without attaching")],
        "events" => &[
            ("sheepdog events --agent api", "All that has happened to one agent"),
            ("sheepdog events -f --json", "A stream of JSON lines"),
        ],
        "report" => &[
            ("sheepdog report", "The last day"),
            ("sheepdog report --since 8h --markdown", "The night, to paste somewhere"),
        ],
        "subagents" => &[("sheepdog subagents api", "Those of one agent")],
        "alerts" => &[
            ("sheepdog alerts test", "Try each [[alerts]] entry of config.toml"),
            ("sheepdog alerts ls", "See what has not arrived, and why"),
        ],
        "attach" => &[("sheepdog attach api", "Work with it"), ("sheepdog attach api --read-only", "Only watch")],
        "detach" => &[("sheepdog detach api", "Free it from a terminal that you left elsewhere")],
        "send" => &[
            ("sheepdog send api 'Now update the docs'", "Type it now, if that is safe"),
            ("sheepdog send api 'Go on' --when-idle --until idle", "Wait for its turn to end, then for the next"),
        ],
        "adopt" => &[("sheepdog adopt claude-5f3a9c1e --name api", "`sheepdog hooks install` makes it show in `ls`")],
        "interrupt" => &[("sheepdog interrupt api 'Leave the tests, and fix the build'", "End its turn, and give it this")],
        "conversation" => &[("sheepdog conversation api --last 10", "The latest ten prompts, answers and calls")],
        "answer" => &[
            ("sheepdog answer api --id 5f3a9c1e Yes", "The id and the labels are in `sheepdog status api`"),
            ("sheepdog answer api --id 5f3a9c1e Oak Ash --text Elm", "Several options, and your own words"),
            ("sheepdog answer api --id 5f3a9c1e --dismiss", "Close it without an answer"),
        ],
        "wait" => &[
            ("sheepdog wait api --until idle,needs_you", "Until its turn ends, or it asks something"),
            ("sheepdog wait --all --until finished --timeout 8h", "Until every task has ended; exits 3 if one failed"),
        ],
        "explain" => &[
            ("sheepdog explain api", "Its signals, and its next deadline"),
            ("sheepdog explain --kind claude --screen screen.txt", "How a saved screen is read"),
        ],
        "check" => &[("sheepdog check api", "Ask whether it is frozen")],
        "recover" => &[
            ("sheepdog recover api", "Only if it does not answer"),
            ("sheepdog recover api --force", "Whether it answers or not"),
        ],
        "dump" => &[
            ("sheepdog dump api", "See where it is stuck"),
            ("sheepdog dump --pid 4242 --out .", "Any process of yours, into this directory"),
        ],
        "evidence" => &[("sheepdog evidence api", "Each folder, with its likely cause")],
        "orphans" => &[("sheepdog orphans", "Only look"), ("sheepdog orphans --reap", "End them now")],
        "lock" => &[("sheepdog lock server.pid", "Running, stale or stopped")],
        "replay" => &[
            ("sheepdog events --agent api --json > night.jsonl", "Make a recording"),
            ("sheepdog replay night.jsonl --set tool_timeout=20m", "See what this setting would have done"),
        ],
        "doctor" => &[("sheepdog doctor", "Only look"), ("sheepdog doctor --fix", "Also the last step of an upgrade")],
        "service" | "service install" => &[
            ("sheepdog service install", "Start the daemon now, and at every login"),
            ("sheepdog service install --print", "Read the unit first"),
            ("sheepdog service install --print --manager launchd", "The same for launchd"),
        ],
        "hooks" => &[
            ("sheepdog hooks install --kind claude", "Also see Claude Code when it is started without sheepdog"),
            ("sheepdog hooks remove", "Undo that, for every CLI"),
        ],
        "completion" => &[
            ("source <(sheepdog completion bash)", "In ~/.bashrc"),
            ("source <(sheepdog completion zsh)", "In ~/.zshrc, after compinit"),
            ("sheepdog completion fish | source", "In ~/.config/fish/config.fish"),
        ],
        "man" => &[
            ("sheepdog man | man -l -", "Read the main page"),
            ("sheepdog man --out ~/.local/share/man/man1", "Install a page for every command"),
        ],
        "schema" => &[
            ("sheepdog schema > sheepdog.schema.json", "For an editor to check sheepdog.toml with"),
            ("sheepdog schema config", "The same for config.toml"),
        ],
        "uninstall" => &[
            ("sheepdog uninstall", "Keep logs, events and evidence"),
            ("sheepdog uninstall --purge", "Delete those too"),
        ],
        "slot" | "slot run" => &[
            ("sheepdog slot run build --capacity 2 -- cargo build", "At most two builds at a time"),
            ("sheepdog slot ls", "See who holds it, and who is waiting"),
        ],
        "hook" => &[("sheepdog hook --kind claude < payload.json", "What a CLI runs at each of its events")],
        "daemon" => &[
            ("sheepdog daemon status", "Its pid and version"),
            ("sheepdog daemon stop", "Agents go on, unsupervised until your next command"),
        ],
        _ => &[],
    }
}

/// The whole command line, with its help.
pub fn grammar() -> Command {
    let root = with_examples(Arguments::command(), "");
    let header = *Styles::default().get_header();
    let template = format!(
        "{{about-with-newline}}\n{{usage-heading}} {{usage}}\n\n{header}Commands:{header:#}\n{}\n\
         {header}Options:{header:#}\n{{options}}{{after-help}}",
        listing(&root)
    );
    root.help_template(template)
}

fn with_examples(command: Command, verbs: &str) -> Command {
    let command = command.mut_subcommands(|below| {
        let verbs = format!("{verbs} {}", below.get_name());
        with_examples(below, verbs.trim())
    });
    let examples = examples(verbs);
    let header = *Styles::default().get_header();
    if examples.is_empty() {
        return command;
    }
    let faint = super::print::FAINT;
    let lines: String =
        examples.iter().map(|(line, purpose)| format!("\n  {faint}# {purpose}{faint:#}\n  {line}")).collect();
    command.after_help(format!("{header}Examples:{header:#}{lines}"))
}

fn listing(root: &Command) -> String {
    let styles = Styles::default();
    let mut text = String::new();
    let literal = styles.get_literal();
    let faint = super::print::FAINT;
    let shown = || root.get_subcommands().filter(|command| !command.is_hide_set());
    let is_grouped = |verb: &&str| GROUPS.iter().any(|(_, verbs)| verbs.contains(verb));
    let rest: Vec<_> = shown().map(Command::get_name).filter(|verb| !is_grouped(verb)).collect();
    let width = shown().map(|command| command.get_name().len()).max().unwrap_or_default();
    for (title, verbs) in GROUPS.iter().copied().chain([(THE_REST, &rest[..])]) {
        text += &format!(" {faint}{title}{faint:#}\n");
        for command in verbs.iter().filter_map(|verb| root.find_subcommand(verb)) {
            let about = command.get_about().map(ToString::to_string).unwrap_or_default();
            // Exit codes and other small print come after a semicolon, and are left to the command's own help.
            let gist = about.split(';').next().unwrap_or_default();
            text += &format!("  {literal}{:width$}{literal:#}  {gist}\n", command.get_name());
        }
    }
    text
}
