//! What leaves a machine, judged by the bytes on the server.

use sheepdog::fleet::bus::Wanted;
use sheepdog::fleet::layout::{EVENTS, STATUS};

use super::servers::Server;
use crate::support::{SHEEPDOG, Sandbox};

/// Runs agents that put a marked word everywhere that one can go, and returns all that the server holds.
fn published(settings: &str) -> String {
    let server = Server::start();
    let mut host = Sandbox::host("a", &[server.port], settings);
    host.set("API_KEY", "private-variable");
    let script = "say private-output; tool echo private-tool private-variable; ask private-question";
    host.ok(&["start", "a", "--kind", "claude", "--prompt", script, "--", SHEEPDOG, "stand-in", "claude"]);
    host.start_script(
        "b",
        &["restart_limit=1"],
        "sleep 600 & echo private-$((6*7)); exit 1 # private-argument",
    );
    host.ok(&["slot", "run", "s", "--", "true", "private-slot"]);
    host.nth_event("a", "alert", 1);
    host.wait("b", "failed");
    host.nth_event("b", "evidence", 1);
    host.sees_phase("a", "needs_you");
    host.finds_exactly("a", &host.all_events());
    let everything = server.with_bus(async |bus| {
        let mut bytes = Vec::new();
        for stream in [EVENTS, STATUS] {
            let last = bus.describe(stream, None).await?.unwrap().last;
            let messages = bus.get_all(stream, (1..=last + 100).map(|seq| Wanted::At { seq })).await?;
            bytes.extend(messages.into_iter().flat_map(|message| message.payload));
        }
        Ok(String::from_utf8(bytes)?)
    });
    everything.unwrap()
}

#[test]
fn no_word_of_a_screen_a_prompt_a_command_line_or_a_variable_leaves() {
    let published = published("");
    assert!(!published.contains("private-"), "{published}");
    for shared in ["needs_you", "PreToolUse", "Bash", "slot.taken", " dialog"] {
        assert!(published.contains(shared), "{shared} is not in {published}");
    }
}

#[test]
fn shared_text_has_questions_and_commands_but_no_output_or_variable() {
    let published = published("share_text = true");
    for shared in ["private-question", "echo private-tool $API_KEY", "private-argument"] {
        assert!(published.contains(shared), "{shared} is not in {published}");
    }
    assert!(!published.contains("private-variable") && !published.contains("private-42"), "{published}");
}
