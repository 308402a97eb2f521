//! Hosts that fall silent, and the one alert about each.

use jiff::Timestamp;
use serde_json::Value;
use sheepdog::fleet::layout::{self, Alarm, STATUS};

use super::machine::BRISK;
use super::relay::{Link, Relay};
use super::servers::Server;
use crate::support::{Sandbox, eventually, until};

fn alerts_about(host: &str, reader: &Sandbox) -> Vec<Value> {
    let words = format!("the host `{host}` is unreachable");
    let is_about = |event: &Value| event["data"]["message"].as_str().is_some_and(|it| it.contains(&words));
    reader.fleet_events(&[]).into_iter().filter(is_about).collect()
}

/// Returns once `host` has been heard for longer than any lookout waits.
fn outlast_the_lookouts(host: &str, reader: &Sandbox) {
    let heard = || reader.sees(host, "live")["last_heard"].as_str().unwrap().parse::<Timestamp>().unwrap();
    let first = heard();
    until("many more pulses", || heard().duration_since(first).as_secs() > 15);
}

#[test]
fn a_silent_host_is_unreachable_in_every_view_and_raises_one_alert_each_time() {
    let server = Server::start();
    let relay = Relay::to(&server);
    let lost = Sandbox::host("lost", &[relay.port], BRISK);
    let told = Sandbox::new();
    let inbox = told.work.join("alerts");
    let receiver = format!("[[alerts]]\ncommand = 'cat >> {}'", inbox.display());
    let others = [("a", &*receiver), ("b", &receiver), ("mute", "")].map(|(name, more)| {
        let host = Sandbox::host(name, &[server.port], &format!("{BRISK}{more}"));
        host.ok(&["daemon", "start"]);
        host
    });
    let reader = &others[0];
    lost.start_script("api", &[], "sleep 600");
    reader.sees_phase("lost", "working");

    relay.set(Link::Silent);
    let seen = reader.sees("lost", "unreachable");
    assert_eq!(
        (&seen["agents"][0]["state"], &seen["agents"][0]["phase"]),
        (&"stale".into(), &"unknown".into())
    );
    let words = "lost is unreachable: it was last heard ";
    assert!(reader.ok(&["ls", "--fleet"]).contains(words));
    assert!(reader.ok(&["report", "--fleet"]).contains(words));
    reader.run(&["events", "--fleet"]).expect(0, words);
    until("the alert", || told.read("alerts").contains("the host `lost` is unreachable"));
    outlast_the_lookouts("mute", reader);
    assert_eq!(told.read("alerts").matches("`lost`").count(), 1);
    assert_eq!(alerts_about("lost", reader).len(), 1);

    relay.set(Link::Up);
    reader.sees_phase("lost", "working");
    relay.set(Link::Silent);
    until("another alert", || told.read("alerts").matches("`lost`").count() == 2);
}

#[test]
fn an_outage_of_the_server_is_blamed_on_no_host() {
    let mut server = Server::start();
    let relay = Relay::to(&server);
    let first = Sandbox::host("first", &[server.port], &format!("{BRISK}[[alerts]]\ncommand = 'true'"));
    let late = Sandbox::host("late", &[relay.port], "unreachable_after = '12s'");
    [&first, &late].into_iter().for_each(|host| drop(host.ok(&["daemon", "start"])));
    first.sees("late", "live");
    server.kill();
    let began = Timestamp::now();
    until("every pulse to be old", || Timestamp::now().duration_since(began).as_secs() > 13);
    relay.set(Link::Silent);
    server.revive();
    first.sees("first", "live");
    first.sees("late", "unreachable");
    relay.set(Link::Up);
    outlast_the_lookouts("late", &first);
    assert_eq!(alerts_about("late", &first), [] as [Value; 0]);
    assert_eq!(alerts_about("first", &first), [] as [Value; 0]);
}

#[test]
fn a_daemon_that_stops_has_left_unless_its_agents_go_on() {
    let server = Server::start();
    let [lookout, done, busy] =
        ["lookout", "done", "busy"].map(|name| Sandbox::host(name, &[server.port], BRISK));
    lookout.ok(&["daemon", "start"]);
    busy.start_script("api", &[], "sleep 600");
    lookout.sees("busy", "live");
    done.ok(&["run", "--name", "job", "--", "true"]);
    let log = done.all_events();
    [&done, &busy].into_iter().for_each(|host| drop(host.ok(&["daemon", "stop"])));

    assert_eq!(lookout.sees("done", "left")["agents"][0]["phase"], "done");
    lookout.finds_exactly("done", &log);
    lookout.sees("busy", "unreachable");
    until("an alert", || alerts_about("busy", &lookout).len() == 1);
    assert_eq!(alerts_about("done", &lookout), [] as [Value; 0]);
}

#[test]
fn a_daemon_that_was_killed_after_winning_the_right_to_alert_still_does() {
    let server = Server::start();
    let [lookout, lost] = ["lookout", "lost"].map(|name| Sandbox::host(name, &[server.port], BRISK));
    lost.start_script("api", &[], "sleep 600");
    lookout.sees("lost", "live");
    lost.ok(&["daemon", "stop"]);
    let won = server.with_bus(async |bus| {
        let host = "lost".parse().unwrap();
        let pulse = bus.last(STATUS, &layout::pulse_of(&host)).await?.unwrap().revision;
        let alarm = Alarm { pulse, by: "lookout".parse().unwrap(), event: "chosen".into(), is_raised: false };
        bus.put(&layout::alarm_of(&host), serde_json::to_vec(&alarm)?, Default::default()).await
    });
    assert!(won.unwrap().is_some());
    lookout.ok(&["daemon", "start"]);
    assert_eq!(eventually("the alert", || alerts_about("lost", &lookout).pop())["id"], "chosen");
}
