//! The command lines that the built-in kinds make of a user's own.

use std::path::{Path, PathBuf};

use sheepdog::kinds::{self, Invocation};
use sheepdog::model::Spec;
use sheepdog::policy::{Opening, OpeningPrompt, Traits};

use crate::spec;

fn launch(spec: &Spec, opening: &Opening) -> Invocation {
    let (cli, injected) = (kinds::of(spec.settings.kind), tempfile::tempdir().unwrap());
    let mut launch = kinds::Invocation::new(
        cli,
        spec,
        opening,
        &sheepdog::hook::install::hook_commands(cli, false),
        injected.path(),
    );
    let gives_hooks =
        |word: &String| word.starts_with("hooks=") || Path::new(word).starts_with(injected.path());
    if let Some(at) = launch.command.iter().position(gives_hooks) {
        launch.command.drain(at - 1..=at);
    }
    launch
}

#[track_caller]
fn assert_commands(opening: &Opening, prompt: Option<&str>, cases: &[(&str, &str)]) {
    for (line, expected) in cases {
        let spec = Spec { prompt: prompt.map(String::from), ..spec(line) };
        assert_eq!(launch(&spec, opening).command, shlex::split(expected).unwrap(), "{line}");
    }
}

fn first() -> Opening {
    Opening::AsAsked { session: "S".into() }
}

fn resume(dir: Option<PathBuf>) -> Opening {
    Opening::Resume { session: "S".into(), dir, prompt: Some("go".into()) }
}

fn fresh(task: OpeningPrompt) -> Opening {
    Opening::Fresh { session: "S".into(), dir: None, task }
}

fn traits(line: &str) -> Traits {
    let spec = spec(line);
    kinds::of(spec.settings.kind).traits(&spec)
}

#[test]
fn qwen_copilot_and_pi_resume_without_their_first_prompt() {
    let cases = [
        ("qwen -y -i fix", "qwen --resume S -y --prompt-interactive=go"),
        ("qwen -y fix it", "qwen --resume S -y --prompt=go"),
        ("copilot --continue --name x -i fix", "copilot --resume=S --interactive=go"),
        ("copilot -p fix --allow-tool a b", "copilot --resume=S --allow-tool a b --prompt=go"),
        ("pi -nt -c fix", "pi --session S -nt -- go"),
        ("pi --mode json -xt bash fix", "pi --session S --mode json -xt bash -- go"),
    ];
    assert_commands(&resume(None), None, &cases);
}

#[test]
fn a_bare_word_makes_qwen_headless_unless_it_is_a_subcommand() {
    assert_eq!(["qwen fix", "qwen -i fix"].map(|line| traits(line).headless), [true, false]);
    assert!(kinds::of(spec("qwen").settings.kind).is_management(&spec("qwen mcp list").command));
}

#[test]
fn a_first_launch_is_the_user_s_own_command_line() {
    let cases = [
        ("claude task --settings x", "claude --session-id S task --settings x"),
        ("claude --continue", "claude --continue"),
        ("claude --session-id=A", "claude --session-id=A"),
        ("codex -c a=1 resume A task", "codex --no-daemon -c a=1 resume A task"),
        ("codex task --no-daemon", "codex task --no-daemon"),
        ("codex exec -", "codex --no-daemon exec -"),
        ("gemini -p task", "gemini --session-id S -p task"),
        ("gemini -r", "gemini -r"),
        ("opencode sub -c", "opencode sub -c"),
        ("make -j4 -- -x a=b", "make -j4 -- -x a=b"),
    ];
    assert_commands(&first(), None, &cases);
}

#[test]
fn a_prompt_that_begins_with_a_dash_stays_a_prompt() {
    let cases = [
        ("claude --allowedTools Bash", "claude --session-id S --allowedTools Bash -- -x"),
        ("codex", "codex --no-daemon -- -x"),
        ("codex exec resume --last", "codex --no-daemon exec resume --last -- -x"),
        ("gemini -y", "gemini --session-id S -y --prompt-interactive=-x"),
        ("gemini -p -y", "gemini --session-id S -y --prompt=-x"),
        ("opencode", "opencode --prompt=-x"),
        ("opencode run", "opencode run -- -x"),
    ];
    assert_commands(&first(), Some("-x"), &cases);
}

#[test]
fn a_prompt_is_never_taken_for_a_subcommand_or_for_stdin() {
    assert_commands(&first(), Some("update"), &[("claude", "claude --session-id S -- 'update '")]);
    assert_commands(&first(), Some("-"), &[("codex exec", "codex --no-daemon exec -- '- '")]);
    assert_commands(&first(), Some("mcp"), &[("gemini", "gemini --session-id S --prompt-interactive=mcp")]);
}

#[test]
fn a_resume_keeps_the_user_s_flags_less_their_conversation_and_prompt() {
    let cases = [
        ("claude -c --model opus 'fix it'", "claude --resume S --model opus -- go"),
        ("claude x --resume=A --allowedTools Bash Edit", "claude --resume S --allowedTools Bash Edit -- go"),
        ("claude --new-flag value -- --odd-prompt", "claude --resume S --new-flag value -- go"),
        ("claude -cp task", "claude --resume S -p -- go"),
        ("env A=1 /opt/claude -p task", "env A=1 /opt/claude --resume S -p -- go"),
        ("codex -a never task -i a.png b.png", "codex --no-daemon -a never resume S -- go"),
        ("codex fork A task -mo3", "codex --no-daemon -mo3 resume S -- go"),
        ("codex -ca=1 exec resume --last --json task", "codex --no-daemon -ca=1 exec --json resume S -- go"),
        ("codex --new-switch exec -", "codex --no-daemon --new-switch exec resume S -- go"),
        ("gemini -r latest -yp task", "gemini --resume S -y --prompt=go"),
        ("opencode run -c fix it --format json -f a", "opencode run --format json --session S -- go"),
    ];
    assert_commands(&resume(None), None, &cases);
    let unprompted = Opening::Resume { session: "S".into(), dir: None, prompt: None };
    let cases = [
        ("gemini -e tools fix it", "gemini --resume S -e tools"),
        ("opencode sub --prompt task -s A", "opencode sub --session S"),
    ];
    assert_commands(&unprompted, None, &cases);
}

#[test]
fn a_launcher_s_own_arguments_are_left_alone() {
    let spec = Spec { settings: spec("claude").settings, ..spec("sh -c script") };
    assert_eq!(launch(&spec, &resume(None)).command.join(" "), "sh -c script --resume S -- go");
}

/// The agent that `--kind` makes of a command.
fn wrapped(kind: &str, line: &str) -> Spec {
    Spec { settings: spec(kind).settings, ..spec(line) }
}

#[test]
fn a_wrapper_keeps_its_own_words_in_front_at_every_launch() {
    let wrappers = [
        "router code",
        "router --profile work code",
        "npx -y some-fork@latest",
        "npx -p @anthropic-ai/claude claude",
        "npm run agent --",
        "env -u B 'A=1 2' router code",
        "uv run --with extra -p 3.12 router code",
        "docker run -it --rm -v /a:/b --name claude image",
        "secrets run -- fork",
    ];
    for wrapper in wrappers {
        let check = |own: &str, prompt: Option<&str>, opening: Opening, expected: &str| {
            let spec =
                Spec { prompt: prompt.map(String::from), ..wrapped("claude", &format!("{wrapper} {own}")) };
            let cli = kinds::of(spec.settings.kind);
            assert!(!cli.is_management(&spec.command), "{wrapper}");
            assert_eq!(prompt.and_then(|_| cli.refuses_prompt(&spec)), None, "{wrapper}");
            assert_eq!(
                launch(&spec, &opening).command,
                shlex::split(&format!("{wrapper} {expected}")).unwrap()
            );
        };
        check("", None, first(), "--session-id S");
        check("", Some("task"), first(), "--session-id S -- task");
        check("", None, resume(None), "--resume S -- go");
        check("'fix it' -c", None, resume(None), "--resume S -- go");
        check("--model=opus -p task", None, resume(None), "--resume S --model=opus -p -- go");
    }
}

#[test]
fn a_cli_s_own_subcommand_is_told_from_a_wrapper_s() {
    for (kind, line, expected) in [
        ("codex", "router code exec task", "router code --no-daemon exec resume S -- go"),
        ("codex", "pnpm exec fork", "pnpm exec fork --no-daemon resume S -- go"),
        ("gemini", "router code -p task", "router code --resume S --prompt=go"),
        ("opencode", "uv run fork run task", "uv run fork run --session S -- go"),
        ("opencode", "uv run fork", "uv run fork --session S --prompt=go"),
        ("claude", "fork -- task", "fork --resume S -- go"),
    ] {
        assert_eq!(launch(&wrapped(kind, line), &resume(None)).command.join(" "), expected);
    }
    let spec = wrapped("claude", "router code mcp list");
    assert!(kinds::of(spec.settings.kind).is_management(&spec.command));
}

#[test]
fn a_restart_reaches_the_conversation_s_directory_by_one_way_only() {
    let recorded = tempfile::tempdir().unwrap();
    let (there, gone) = (recorded.path(), recorded.path().join("gone"));
    let cases = [
        ("claude -w topic", there, "claude --resume S -- go", there),
        ("claude -w topic", &gone, "claude --resume S -w topic -- go", "/".as_ref()),
        ("codex -C sub", there, "codex --no-daemon -C sub resume S -- go", "/".as_ref()),
        ("codex -C sub --worktree", there, "codex --no-daemon resume S -- go", there),
        ("opencode sub", there, "opencode sub --session S --prompt=go", "/".as_ref()),
    ];
    for (line, recorded, command, dir) in cases {
        let launch = launch(&spec(line), &resume(Some(recorded.into())));
        assert_eq!((launch.command.join(" ").as_str(), launch.dir.as_path()), (command, dir));
    }
}

#[test]
fn relative_paths_lead_to_the_same_place_from_the_conversation_s_directory() {
    let (started_in, worktree) = (tempfile::tempdir().unwrap(), tempfile::tempdir().unwrap());
    std::fs::create_dir(started_in.path().join("lib")).unwrap();
    for file in ["a.json", "claude"] {
        std::fs::write(started_in.path().join(file), "").unwrap();
    }
    let cases = [
        (
            "claude -w --mcp-config a.json {} --name lib",
            "claude --resume S --mcp-config @/a.json {} --name lib -- go",
        ),
        ("./claude -w --add-dir lib /usr", "@/./claude --resume S --add-dir @/lib /usr -- go"),
        (
            "claude -w --settings=a.json --debug-file=new",
            "claude --resume S --settings=@/a.json --debug-file=@/new -- go",
        ),
        ("codex exec --worktree -onew", "codex --no-daemon exec -o@/new resume S -- go"),
        (
            "gemini -w x --include-directories lib",
            "gemini --resume S --include-directories lib --prompt-interactive=go",
        ),
    ];
    for (line, expected) in cases {
        let spec = Spec { dir: started_in.path().into(), ..spec(line) };
        let command = launch(&spec, &resume(Some(worktree.path().into()))).command.join(" ");
        assert_eq!(command, expected.replace('@', started_in.path().to_str().unwrap()));
    }
}

#[test]
fn a_run_that_saves_nothing_starts_again_from_the_conversation_that_the_user_chose() {
    let cases = [
        ("claude -p --no-session-persistence -r A old", "claude -p --no-session-persistence -r A -- new"),
        ("codex exec --ephemeral resume A old", "codex --no-daemon exec --ephemeral resume A -- new"),
    ];
    assert_commands(&fresh(OpeningPrompt::Given("new".into())), None, &cases);
}

#[test]
fn a_fresh_start_repeats_the_task_and_says_that_the_history_is_lost() {
    for (line, start) in [
        ("claude -c 'fix it'", "claude --session-id S -- fix it\n"),
        ("codex exec resume A 'fix it' -i a.png", "codex --no-daemon exec -i a.png -- fix it\n"),
        ("gemini -r 2 fix it", "gemini --session-id S --prompt-interactive=fix it\n"),
        ("opencode -c --prompt 'fix it'", "opencode --prompt=fix it\n"),
    ] {
        let command = launch(&spec(line), &fresh(OpeningPrompt::Handover(None))).command.join(" ");
        assert!(command.starts_with(start) && command.contains("history was lost"), "{command}");
    }
    let cases = [("opencode run --command review old", "opencode run -- new")];
    assert_commands(&fresh(OpeningPrompt::Given("new".into())), None, &cases);
}

#[test]
fn management_commands_are_told_from_prompts_and_values() {
    let is_management = |line: &str| {
        let command = shlex::split(line).unwrap();
        kinds::of(kinds::guess(&command)).is_management(&command)
    };
    let managing = "claude --version; claude mcp add x; claude --debug-file f update; codex -c a=1 login; \
                    codex exec review; codex resume --help; gemini mcp list; opencode run --attach url x; \
                    claude self-hosted-runner; claude remote-control; claude sandbox status; codex execpolicy check; \
                    opencode generate";
    let working = "claude 'update the docs'; claude --name mcp; claude -p doctor; codex exec update; \
                   codex resume doctor; codex -- update; gemini -p mcp; opencode run models; make --help; \
                   claude 'sync the docs'";
    managing.split("; ").for_each(|line| assert!(is_management(line), "{line}"));
    working.split("; ").for_each(|line| assert!(!is_management(line), "{line}"));
}

#[test]
fn traits_follow_the_cli_and_its_flags() {
    let plain = Traits { converses: true, has_transcript: true, expects_hooks: true, ..Traits::default() };
    let task = Traits { headless: true, has_prompt: true, ..plain };
    let gemini = |rest| Traits {
        expects_hooks: false,
        forgets_prompt: true,
        prompts_itself: true,
        fails_silently: true,
        warm_up: std::time::Duration::from_secs(4),
        ..rest
    };
    for (line, expected) in [
        ("claude", plain),
        ("claude -r A", Traits { picks_conversation: true, ..plain }),
        (
            "claude -p x --max-turns=3",
            Traits {
                capped: true,
                cap: sheepdog::model::Cap { turns: Some(3), ..Default::default() },
                ..task
            },
        ),
        (
            "codex resume A",
            Traits { picks_conversation: true, picks_new_ids: true, fails_silently: true, ..plain },
        ),
        ("codex e x", Traits { picks_conversation: true, picks_new_ids: true, fails_silently: true, ..task }),
        ("gemini", gemini(Traits { resumes_unprompted: true, ..plain })),
        ("gemini -p x", gemini(task)),
        (
            "opencode sub",
            Traits { picks_conversation: true, picks_new_ids: true, resumes_unprompted: true, ..plain },
        ),
        ("opencode run x", Traits { picks_conversation: true, picks_new_ids: true, ..task }),
        ("make x", Traits::default()),
    ] {
        assert_eq!(traits(line), expected, "{line}");
    }
}

#[test]
fn only_a_format_that_is_one_document_is_said_to_be() {
    for (line, expected) in [
        ("claude -p --output-format json", true),
        ("claude -p --output-format=stream-json", false),
        ("gemini -p x -o=json", true),
        ("codex exec --json", false),
        ("opencode run --format json", false),
    ] {
        let spec = spec(line);
        assert_eq!(kinds::of(spec.settings.kind).prints_one_document(&spec.command), expected, "{line}");
    }
}

#[test]
fn a_prompt_that_would_be_doubled_or_lost_is_refused() {
    let refusal = |line: &str| {
        let spec = Spec { prompt: Some("x".into()), ..spec(line) };
        kinds::of(spec.settings.kind).refuses_prompt(&spec).unwrap_or_default()
    };
    for line in ["claude task", "codex resume --last task", "gemini -i task", "opencode --prompt task"] {
        assert!(refusal(line).contains("give only one"), "{line}");
    }
    for line in ["codex resume", "gemini -r latest", "opencode -c"] {
        assert!(refusal(line).contains("sheepdog send"), "{line}");
    }
    for line in ["codex resume A", "gemini --session-id A", "gemini -r -p", "opencode sub", "make all"] {
        assert_eq!(refusal(line), "", "{line}");
    }
}
