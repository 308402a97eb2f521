//! Completions, in real shells.

use std::io::Write;
use std::process::Stdio;

use crate::output_of;
use crate::support::{Outcome, Sandbox, until};

/// Two agents in the store, and no daemon.
fn with_agents() -> Sandbox {
    let sandbox = Sandbox::new();
    ["api", "apex"].into_iter().for_each(|name| sandbox.start(name, &[], &["sleep", "600"]));
    sandbox.ok(&["daemon", "stop"]);
    std::fs::remove_file(sandbox.home.join("daemon.stopped")).unwrap();
    sandbox
}

/// What bash offers at the end of a line, through the function that it has been told to call.
fn in_bash(sandbox: &Sandbox, line: &str) -> Vec<String> {
    let script = r#"
        eval "$(sheepdog completion bash)"
        COMP_WORDS=("$@") COMP_CWORD=$(($# - 1))
        function=$(complete -p sheepdog); function=${function#*-F }
        ${function% *} sheepdog "${COMP_WORDS[COMP_CWORD]}"
        printf '%s\n' "${COMPREPLY[@]}""#;
    let offered = output_of(sandbox.program("bash").args(["-c", script, "bash"]).args(line.split(' ')));
    offered.split_whitespace().map(String::from).collect()
}

#[test]
fn bash_completes_agent_names_from_the_store_and_starts_no_daemon() {
    let sandbox = with_agents();
    for line in
        ["sheepdog attach ap", "sheepdog stop api ap", "sheepdog events --agent ap", "sheepdog explain ap"]
    {
        assert_eq!(in_bash(&sandbox, line), ["apex", "api"], "{line}");
    }
    for line in ["sheepdog run --name ap", "sheepdog slot run ap", "sheepdog send api ap"] {
        assert_eq!(in_bash(&sandbox, line), [""; 0], "{line}");
    }
    assert_eq!(sandbox.run(&["daemon", "status"]).code, 3);
}

#[test]
fn bash_completes_verbs_and_values_without_making_a_home() {
    let sandbox = Sandbox::new();
    sandbox.write("sheepdog.toml", "[agents.builder]\ncommand = 'make'");
    for (line, offered) in [
        ("sheepdog unp", "unpause"),
        ("sheepdog run --kind cl", "claude"),
        ("sheepdog run --set max_mem", "max_memory="),
        ("sheepdog wait api --until idle,nee", "idle,needs_you"),
        ("sheepdog up bu", "builder"),
        ("sheepdog status a", ""),
    ] {
        assert_eq!(in_bash(&sandbox, line).join(" "), offered, "{line}");
    }
    assert!(!sandbox.home.exists());
}

#[test]
#[ignore = "needs zsh, fish and script: run .ci/system"]
fn tab_completes_a_name_in_each_shell_on_a_terminal() {
    let sandbox = with_agents();
    for (shell, setup) in [
        ("bash --norc", "source <(sheepdog completion bash)"),
        ("zsh -f", "autoload -U compinit; compinit -u; source <(sheepdog completion zsh)"),
        ("fish --no-config", "sheepdog completion fish | source"),
    ] {
        let mut script = sandbox.program("script");
        let mut terminal = script.args(["-qefc", shell, "seen"]).stdin(Stdio::piped()).spawn().unwrap();
        let mut keyboard = terminal.stdin.take().unwrap();
        sandbox.write("answer", "");
        write!(keyboard, "{setup}\nsheepdog rm ape\t 2> answer\n").unwrap();
        // It is running, so it is not removed.
        until(shell, || !sandbox.read("answer").is_empty());
        assert!(sandbox.read("answer").contains("`apex`"), "{shell}: {}", sandbox.read("seen"));
        writeln!(keyboard, "exit 0").unwrap();
        Outcome::of(terminal).expect(0, "");
        sandbox.ok(&["daemon", "stop"]);
    }
}
