//! `ls`, `events`, `report`, `top` and the page's routes, over honest hosts and a strange one.

use std::io::{BufRead, BufReader};

use jiff::Timestamp;
use serde_json::{Value, json};
use sheepdog::fleet::layout;

use super::machine::BRISK;
use super::person::Person;
use super::servers::Server;
use crate::support::{Outcome, SHEEPDOG, Sandbox, eventually, kill_and_wait};

/// Two hosts that each have an `api`, of which the second's is asking something, and a machine that only looks.
fn fleet(server: &Server) -> [Sandbox; 3] {
    let [east, west] = ["east", "west"].map(|name| Sandbox::host(name, &[server.port], "share_text = true"));
    east.start_script("api", &[], "sleep 600");
    west.ok(&[
        "start",
        "api",
        "--kind",
        "claude",
        "--prompt",
        "ask Deploy?",
        "--",
        SHEEPDOG,
        "stand-in",
        "claude",
    ]);
    let onlooker = Sandbox::onlooker(&[server.port], "");
    onlooker.sees_phase("east", "working");
    onlooker.sees_phase("west", "needs_you");
    [east, west, onlooker]
}

fn get(url: &Value, route: &str) -> Value {
    let (base, token) = url.as_str().unwrap().split_once("?fleet#token=").unwrap();
    let agent: ureq::Agent =
        ureq::Agent::config_builder().proxy(None).http_status_as_error(false).build().into();
    let answer =
        agent.get(format!("{base}api/v1/{route}")).header("Authorization", format!("Bearer {token}")).call();
    serde_json::from_str(&answer.unwrap().body_mut().read_to_string().unwrap()).unwrap()
}

#[test]
fn ls_and_report_show_every_host_with_whoever_needs_a_person_first() {
    let server = Server::start();
    let [east, _west, onlooker] = fleet(&server);
    let table = onlooker.ok(&["ls", "--fleet"]);
    let starts: Vec<Vec<_>> = table.lines().map(|line| line.split_whitespace().take(2).collect()).collect();
    assert_eq!(starts, [["HOST", "NAME"], ["west", "api"], ["east", "api"]]);

    kill_and_wait(east.pid("api"));
    east.nth_event("api", "evidence", 1);
    let reports = eventually("the crash in the report", || {
        Some(onlooker.json(&["report", "--fleet"])).filter(|it| it[1]["agents"][0]["restarts"] == 1)
    });
    assert_eq!((&reports[0]["host"], &reports[0]["agents"][0]["needs_you"]), (&json!("west"), &json!(true)));
    assert_eq!(reports[1]["agents"][0]["troubles"][0]["trouble"], "crashed");
    assert!(onlooker.ok(&["report", "--fleet", "--markdown"]).starts_with("# west: the last 1d"));
    onlooker.run(&["report", "--fleet", "nobody"]).expect(1, "no host has an agent named `nobody`");
    assert!(!onlooker.home.join("daemon.lock").exists(), "looking starts no daemon");
}

#[test]
fn a_fleet_with_no_host_or_no_agent_says_so() {
    let server = Server::start();
    let host = Sandbox::host("a", &[server.port], "");
    for verb in ["ls", "events", "report"] {
        assert_eq!(host.run(&[verb, "--fleet"]).expect(0, "no host has published yet").stdout, "");
    }
    host.ok(&["daemon", "start"]);
    host.sees("a", "live");
    assert_eq!(host.ok(&["ls", "--fleet"]), "1 host with no agents: a\n");
}

#[test]
fn a_follower_goes_on_where_it_was_when_the_server_comes_back_unless_that_has_lost_all() {
    let mut server = Server::start();
    let host = Sandbox::host("a", &[server.port], BRISK);
    host.log_event();
    let mut follower = host.command(&["events", "--fleet", "--json", "-f"]).spawn().unwrap();
    let mut lines = BufReader::new(follower.stdout.take().unwrap()).lines();
    let mut next = || serde_json::from_str::<Value>(&lines.next().unwrap().unwrap()).unwrap()["seq"].clone();
    assert_eq!(next(), 1);
    server.kill();
    host.log_event();
    server.revive();
    assert_eq!(next(), 2);
    server.kill();
    std::fs::remove_dir_all(server.dir.path().join("data")).unwrap();
    server.revive();
    assert_eq!([next(), next()], [1, 2]);
    follower.kill().unwrap();
    follower.wait().unwrap();
}

#[test]
fn top_tells_two_agents_of_one_name_apart_and_acts_on_neither() {
    let mut server = Server::start();
    let [east, _west, onlooker] = fleet(&server);
    let mut person = Person::runs(&onlooker, &["top", "--fleet"]);
    for text in ["2 agents on 2 hosts", "›west ", "api on west", "Deploy?", "Answer it on west"] {
        person.sees(text);
    }
    person.types("j");
    person.sees("api on east");
    person.sees("run.started");
    person.types("x");
    person.sees("do that on east");
    server.kill();
    person.types("y");
    person.sees("cannot reach NATS");
    person.types("q");
    assert_eq!(person.exit_code(), 0);
    assert_eq!(east.status("api")["state"], "running");
}

#[test]
fn the_pages_routes_show_the_fleet_or_say_why_not() {
    let mut server = Server::start();
    let [_east, _west, onlooker] = fleet(&server);
    let url = &onlooker.json(&["web", "--fleet"])["url"];
    assert_eq!(get(url, "fleet")[1]["agents"][0]["question"]["text"], "Deploy?");
    let latest = || get(url, "fleet/history?host=west&agent=api")[0].clone();
    eventually("the alert", || (latest()["type"] == "alert").then_some(()));
    // The alert has the hook's words if that came before any snapshot.
    assert!(latest()["text"].as_str().unwrap().ends_with("Deploy?"), "{}", latest());
    assert_eq!(get(url, "fleet/history?host=east")[0]["type"], "run.started");
    server.kill();
    assert!(get(url, "fleet")["error"]["message"].as_str().unwrap().contains("cannot reach NATS"));
}

#[test]
fn what_a_strange_host_publishes_stays_text_and_breaks_no_view() {
    let server = Server::start();
    let [_east, _west, onlooker] = fleet(&server);
    let (text, name) = ("\u{1b}]0;title\u{7}\u{1b}[2J\u{9b}31m", "odd".parse().unwrap());
    let mut agent = onlooker.sees_phase("west", "needs_you");
    for field in ["detail", "dir", "session_id", "run"] {
        agent[field] = text.into();
    }
    (agent["since"], agent["reset_at"]) = (json!(Timestamp::MIN), json!(Timestamp::MAX));
    (agent["question"]["text"], agent["question"]["options"]) = (json!(text), json!([text]));
    // Or the warning takes the row in which `top` would show an event.
    agent["question"]["complete"] = true.into();
    let event = |time: Timestamp, r#type: &str, data: Value| json!({"seq": u64::MAX, "id": text, "time": time, "agent": "api", "type": r#type, "data": data});
    let events = [
        event(Timestamp::MAX, "trouble.found", json!({"trouble": "frozen", "why": text})),
        event(Timestamp::MAX, "evidence", json!({"path": text, "cause": text})),
        event(Timestamp::MIN, text, json!(text)),
        json!("no event"),
    ];
    let pulse = json!({
        "daemon": "", "version": text, "clock": Timestamp::MAX, "unreachable_after": 9999, "has_left": false,
    });
    let messages = [
        (
            layout::roster_of(&name),
            json!({"agents": [agent, {"name": "../x"}], "left_out": u64::MAX}).to_string(),
        ),
        (layout::pulse_of(&name), pulse.to_string()),
        (layout::events_of(&name), events.map(|it| it.to_string()).join("\n")),
        ("$KV.sheepdog.pulse.deleted".into(), String::new()),
        ("$KV.sheepdog.pulse.no/name".into(), pulse.to_string()),
    ];
    for (subject, payload) in messages {
        server.with_bus(async |bus| bus.put(&subject, payload.into(), Default::default()).await).unwrap();
    }

    assert_eq!(onlooker.json(&["ls", "--fleet"]).as_array().unwrap().len(), 3);
    for verb in ["ls", "events", "report"] {
        // Or what a terminal would obey would be stripped on the way to this pipe.
        let shown =
            Outcome::of(onlooker.command(&[verb, "--fleet"]).env("CLICOLOR_FORCE", "1").spawn().unwrap());
        let shown = &shown.expect(0, "").stdout;
        assert!(
            shown.contains("]0;title") && !shown.contains("\u{1b}]") && !shown.contains(['\u{7}', '\u{9b}']),
            "{shown}"
        );
    }
    let mut person = Person::runs(&onlooker, &["top", "--fleet"]);
    person.sees("api on odd");
    person.sees("trouble.found");
    assert!(!person.was_sent("\u{1b}]0;title"));
}
