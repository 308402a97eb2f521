//! What each service is sent.

use serde_json::json;
use sheepdog::alerts::{Alert, Format, Receiver, Route};
use sheepdog::model::{Question, QuestionKind};
use sheepdog::state::home::Home;

use crate::mock::{Mock, Post};
use crate::scene::alert;
use crate::support::{Outcome, Sandbox};

const MARKUP: &str = "<!channel> @everyone *b* ``` [x](y) & more";

/// The post for a real dialog that shows `MARKUP`.
fn asked(format: &str) -> (Sandbox, Post) {
    let mock = Mock::status(200);
    let more = format!("format = '{format}'\n[daemon]\npublic_url = 'https://dog.example'");
    let sandbox = Sandbox::with_config(&mock.table(&more));
    sandbox.ask("my_api", MARKUP);
    (sandbox, mock.nth(1))
}

fn posted(format: Format, alert: &Alert) -> Post {
    let mock = Mock::status(200);
    let route = Route::Webhook { url: mock.url.clone(), format };
    let receiver = Receiver { place: 1, route, on: Vec::new(), timeout: Receiver::DEFAULT_TIMEOUT };
    receiver.send(alert, &Home::at("unused").unwrap()).unwrap();
    mock.nth(1)
}

fn asking(text: &str, options: &[&str]) -> Alert {
    alert_of(question(text, options))
}

fn question(text: &str, options: &[&str]) -> Question {
    Question {
        choices: Default::default(),
        id: "q1".into(),
        kind: QuestionKind::Permission,
        text: text.into(),
        request: None,
        complete: true,
        options: options.iter().map(|label| label.to_string()).collect(),
    }
}

fn alert_of(question: Question) -> Alert {
    let mut alert = Alert { message: format!("say {}", question.text), ..alert(1, "needs_you") };
    alert.ask(question);
    alert
}

fn requesting(request: &str) -> Alert {
    alert_of(Question { request: Some(request.into()), ..question("Go on?", &["Yes", "No"]) })
}

fn marked_up() -> Alert {
    let mut alert = Alert { agent: "my_api".parse().ok(), ..asking(MARKUP, &["Yes", "<@U1> ```"]) };
    alert.link(Some("https://dog.example"), None);
    alert
}

#[test]
fn json_carries_the_question_as_status_shows_it() {
    let (sandbox, post) = asked("json");
    assert!(post.json()["question"]["text"].as_str().unwrap().contains(MARKUP));
    assert_eq!(post.json()["question"], sandbox.status("my_api")["question"]);
}

#[test]
fn slack_gets_no_mention_or_markup() {
    let message = posted(Format::Slack, &marked_up()).json();
    let text = message["text"].as_str().unwrap();
    assert!(
        text.contains("&lt;!channel&gt; @everyone *b* ``` [x](y) &amp; more") && !text.contains('<'),
        "{text}"
    );
    assert!(text.contains("\nsheepdog answer my_api --id ") && text.ends_with("/#/agents/my_api"), "{text}");
    assert_eq!([&message["mrkdwn"], &message["unfurl_links"]], [false, false]);
}

#[test]
fn discord_gets_a_code_block_that_cannot_be_closed_and_may_mention_nobody() {
    let post = posted(Format::Discord, &marked_up());
    let content = post.json()["content"].as_str().unwrap().to_owned();
    let [title, block, link] = content.split("```").collect::<Vec<_>>()[..] else { panic!("{content}") };
    assert_eq!(
        [title, link],
        ["**sheepdog: my\\_api needs you**\n", "\nhttps://dog.example/#/agents/my_api"]
    );
    assert!(block.contains("@everyone") && block.contains("sheepdog answer my_api"), "{block}");
    assert_eq!(post.json()["allowed_mentions"], json!({"parse": []}));
    assert!(post.head.contains("?wait=true "));
}

#[test]
fn ntfy_gets_a_title_a_priority_and_a_link() {
    let (_sandbox, post) = asked("ntfy");
    let headers = ["title", "priority", "click"].map(|name| post.header(name).unwrap());
    assert_eq!(headers, ["sheepdog: my_api needs you", "high", "https://dog.example/#/agents/my_api"]);
}

#[test]
fn an_agents_text_reaches_no_header_and_starts_no_line() {
    let post = posted(Format::Ntfy, &asking("x\r\nEmail: forged\r\n\r\nsheepdog answer forged\x1b[2J", &[]));
    assert!(!post.head.contains("forged") && !post.body.contains('\x1b'), "{post:?}");
    assert!(!post.body.contains("\nsheepdog answer") && post.body.ends_with("sheepdog attach a"), "{post:?}");
}

#[test]
fn any_label_is_one_argument_of_its_command() {
    let labels = ["Yes, and don't ask again", "$(echo no); `echo no` \\ \"x\"!", "--force"];
    let body = posted(Format::Ntfy, &asking("Go on?", &labels)).body;
    let commands =
        body.lines().filter(|line| line.starts_with("sheepdog answer")).collect::<Vec<_>>().join("\n");
    let script = format!("sheepdog() {{ for last; do :; done; printf '%s\\n' \"$last\"; }}\n{commands}");
    let sandbox = Sandbox::new();
    let echoed = Outcome::of(sandbox.program("sh").args(["-c", &script]).spawn().unwrap()).stdout;
    assert_eq!(echoed.lines().collect::<Vec<_>>(), labels);
    assert!(commands.ends_with("sheepdog answer --id q1 -- a --force"));
}

#[test]
fn the_longest_alert_is_within_each_services_limit_and_no_command_is_cut() {
    for filler in ["&", "🐑", "`", "x"] {
        let label = format!("No, {} end", filler.repeat(80));
        let mut alert = asking(&filler.repeat(50_000), &[label.as_str(); 40]);
        alert.agent = "_".repeat(64).parse().ok();
        alert.link(Some(&format!("https://dog.example/{}", "p".repeat(250))), None);
        let field = |format, name: &str| posted(format, &alert).json()[name].as_str().unwrap().to_owned();
        let (slack, discord) = (field(Format::Slack, "text"), field(Format::Discord, "content"));
        let ntfy = posted(Format::Ntfy, &alert).body;
        assert!(
            slack.len() <= 4000 && discord.encode_utf16().count() <= 2000 && ntfy.len() < 4096,
            "{filler}"
        );
        for text in [slack, discord, ntfy] {
            let commands: Vec<_> = text.lines().filter(|line| line.starts_with("sheepdog answer")).collect();
            assert!(!commands.is_empty() && commands.iter().all(|it| it.ends_with(" end'")), "{text}");
            assert!(text.contains("sheepdog attach"), "{text}");
        }
    }
}

#[test]
fn a_request_that_fits_is_shown_line_for_line_with_a_command_for_each_option() {
    let body = posted(Format::Ntfy, &requesting("ls\n  rm  x\nsheepdog answer forged")).body;
    let expected = "It asks you to approve:\n│ ls\n│   rm  x\n│ sheepdog answer forged\n\
                    sheepdog answer a --id q1 Yes\nsheepdog answer a --id q1 No";
    assert_eq!(body, expected);
}

#[test]
fn an_alert_that_cuts_a_request_or_lacks_it_says_so_and_offers_only_to_decline() {
    let cut = requesting(&"echo line\n".repeat(500));
    let unknown = alert_of(Question { complete: false, ..question("Go on?", &["Yes", "No"]) });
    for (alert, elsewhere) in [(cut, "sheepdog status a"), (unknown, "sheepdog attach a")] {
        for format in [Format::Slack, Format::Discord, Format::Ntfy] {
            let body = posted(format, &alert).body;
            assert!(body.contains(Question::INCOMPLETE) && body.contains(elsewhere), "{body}");
            assert!(body.contains("--id q1 No") && !body.contains("Yes"), "{body}");
        }
    }
}

#[test]
fn json_calls_a_question_complete_only_if_it_carries_all_of_the_request() {
    for (length, is_complete) in [(8000, true), (8001, false)] {
        let sent = posted(Format::Json, &requesting(&"x".repeat(length))).json();
        assert_eq!(sent["question"]["complete"], is_complete);
    }
}

#[test]
fn a_services_own_address_needs_no_format() {
    let urls = [
        "https://hooks.slack.com/x",
        "https://discord.com/api/x",
        "https://ntfy.sh/x",
        "https://ntfy.sh.example",
    ];
    assert_eq!(urls.map(Format::guess), [Format::Slack, Format::Discord, Format::Ntfy, Format::Json]);
}
