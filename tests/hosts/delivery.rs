//! Every event arrives once and in order, whatever fails.

use std::fs;
use std::time::{Duration, Instant};

use async_nats::jetstream::{self, stream};
use sheepdog::fleet::layout::{ALL_EVENTS, EVENTS};

use super::machine::BRISK;
use super::relay::{Link, Relay};
use super::servers::{Server, block_on};
use crate::support::{Sandbox, kill_and_wait, until};

const DUPLICATE_WINDOW: Duration = Duration::from_millis(100);

async fn client(server: &Server) -> jetstream::Context {
    jetstream::new(async_nats::connect(format!("127.0.0.1:{}", server.port)).await.unwrap())
}

/// A server whose memory for message ids is shorter than any outage, so that they are of no help.
fn forgetful_server() -> Server {
    let (server, name, subjects) = (Server::start(), EVENTS.into(), vec![ALL_EVENTS.into()]);
    let config = stream::Config { name, subjects, duplicate_window: DUPLICATE_WINDOW, ..Default::default() };
    block_on(async { client(&server).await.create_stream(config).await.unwrap() });
    server
}

fn outlast_the_window() {
    let began = Instant::now();
    until("the server to forget the ids", || began.elapsed() > 10 * DUPLICATE_WINDOW);
}

#[test]
fn three_daemons_on_three_servers_lose_and_repeat_nothing_through_a_kill_of_each_and_a_cut() {
    let mut servers = Server::cluster();
    let (ports, relays) = (servers.each_ref().map(|it| it.port), servers.each_ref().map(Relay::to));
    let hosts = [("steady", ports), ("cut", relays.each_ref().map(|it| it.port)), ("killed", ports)];
    let hosts = hosts.map(|(name, ports)| (name, Sandbox::host(name, &ports, BRISK)));
    let ([(_, steady), (_, cut), (_, killed)], onlooker) = (&hosts, Sandbox::onlooker(&ports, ""));
    hosts.iter().for_each(|(_, host)| host.start_chatter());
    hosts.iter().for_each(|(name, _)| drop(onlooker.sees(name, "live")));

    let events = block_on(async { client(&servers[0]).await.get_stream(EVENTS).await.unwrap() });
    assert_eq!(events.cached_info().config.num_replicas, 3);
    let leader = events.cached_info().cluster.clone().unwrap().leader.unwrap();
    servers.iter_mut().find(|server| server.name == leader).unwrap().kill();
    steady.await_more_events();

    relays.iter().for_each(|relay| relay.set(Link::Silent));
    onlooker.sees("cut", "unreachable");
    cut.await_more_events();
    for _ in 0..3 {
        kill_and_wait(killed.daemon_pid());
        killed.await_more_events();
    }
    relays.iter().for_each(|relay| relay.set(Link::Up));
    onlooker.sees("cut", "live");

    hosts.iter().for_each(|(_, host)| drop(host.ok(&["stop", "chatter"])));
    hosts.iter().for_each(|(name, host)| onlooker.finds_exactly(name, &host.all_events()));
}

#[test]
fn a_message_whose_acknowledgement_is_lost_is_not_repeated_after_a_long_outage() {
    let server = forgetful_server();
    let relay = Relay::to(&server);
    let (host, onlooker) = (Sandbox::host("a", &[relay.port], ""), Sandbox::onlooker(&[server.port], ""));
    host.log_event();
    host.doctor_says("ok", "has every event of `a`");
    relay.set(Link::LosingAnAck);
    host.log_event();
    until("the acknowledgement to be lost", || relay.is(Link::Silent));
    onlooker.finds_exactly("a", &host.all_events());

    host.log_event();
    host.doctor_says("warn", "2 events of `a` to publish");
    relay.set(Link::Up);
    onlooker.finds_exactly("a", &host.all_events());
}

#[test]
fn a_cursor_that_is_behind_or_gone_repeats_nothing() {
    let server = forgetful_server();
    let host = Sandbox::host("a", &[server.port], BRISK);
    host.log_event();
    host.doctor_says("ok", "has every event");
    let checkpoint = host.home.join("fleet.json");
    let old = fs::read(&checkpoint).unwrap();
    // The first is what a crash between an acknowledgement and the cursor leaves.
    for stored in [old, b"{\"cur".into()] {
        host.log_event();
        host.finds_exactly("a", &host.all_events());
        host.ok(&["daemon", "stop"]);
        fs::write(&checkpoint, stored).unwrap();
        outlast_the_window();
        host.log_event();
        host.finds_exactly("a", &host.all_events());
    }
}

#[test]
fn a_server_that_has_lost_everything_is_sent_everything() {
    let mut server = Server::start();
    let host = Sandbox::host("a", &[server.port], BRISK);
    host.log_event();
    host.doctor_says("ok", "has every event");
    server.kill();
    fs::remove_dir_all(server.dir.path().join("data")).unwrap();
    host.log_event();
    server.revive();
    host.finds_exactly("a", &host.all_events());
}

#[test]
fn a_store_that_counts_from_one_again_is_published_from_its_start() {
    let server = Server::start();
    let host = Sandbox::host("a", &[server.port], "");
    (0..3).for_each(|_| host.log_event());
    let old = host.all_events();
    host.finds_exactly("a", &old);
    host.ok(&["daemon", "stop"]);
    for file in ["store.db", "store.db-wal", "store.db-shm"] {
        let _ = fs::remove_file(host.home.join(file));
    }
    (0..5).for_each(|_| host.log_event());
    host.finds_exactly("a", &[old, host.all_events()].concat());
}

#[test]
fn a_crash_is_mended_while_the_server_is_silent_and_the_backlog_follows() {
    let server = Server::start();
    let relay = Relay::to(&server);
    relay.set(Link::Silent);
    let host = Sandbox::host("a", &[relay.port], BRISK);
    host.start_script("a", &[], "sleep 600");
    kill_and_wait(host.pid("a"));
    host.nth_event("a", "run.started", 2);
    host.nth_event("a", "evidence", 1);
    host.ok(&["stop", "a"]);
    host.doctor_says("warn", "cannot reach NATS");
    relay.set(Link::Up);
    host.sees("a", "live");
    host.finds_exactly("a", &host.all_events());
}

#[test]
fn a_log_from_before_the_fleet_goes_in_several_messages_without_a_new_daemon() {
    let (server, host) = (Server::start(), Sandbox::new());
    host.ok(&["daemon", "start"]);
    host.ok(&["daemon", "stop"]);
    let store = rusqlite::Connection::open(host.home.join("store.db")).unwrap();
    let many = "WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n WHERE i < 1200)
                INSERT INTO events (id, time, type, data) SELECT i, unixepoch() * 1000, 'progress', '{}' FROM n";
    store.execute(many, []).unwrap();
    drop(store);
    host.ok(&["daemon", "start"]);
    host.configure(&format!("[fleet]\nservers = '127.0.0.1:{}'\nhost = 'a'", server.port));
    host.start_script("a", &[], "sleep 600");
    host.finds_exactly("a", &host.all_events());

    let all = host.fleet_events(&[]);
    for place in [0, 499, 700] {
        assert_eq!(host.fleet_events(&["--after", &all[place]["fleet_seq"].to_string()]), all[place + 1..]);
    }
}
