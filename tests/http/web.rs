//! `sheepdog web`.

use std::io::BufRead;
use std::net::{TcpListener, TcpStream};

use serde_json::Value;

use crate::server::Server;
use crate::support::Sandbox;

/// A home in which `web` has been run, and a client that knows only what it printed.
fn served(sandbox: Sandbox, arguments: &[&str]) -> Server {
    let printed = sandbox.ok(&[&["web"], arguments].concat());
    let (address, token) = printed.trim().strip_prefix("http://").unwrap().split_once("/#token=").unwrap();
    Server { address: address.into(), token: token.into(), sandbox }
}

fn listens_at(sandbox: &Sandbox) -> Value {
    sandbox.json(&["daemon", "status"])["listen"].take()
}

fn restart_daemon(sandbox: &Sandbox) {
    sandbox.ok(&["daemon", "stop"]);
    sandbox.ok(&["daemon", "start"]);
}

#[test]
fn the_running_daemon_starts_listening_on_loopback_and_the_printed_token_works() {
    let sandbox = Sandbox::new();
    sandbox.ok(&["daemon", "start"]);
    let pid = sandbox.daemon_pid();
    let server = served(sandbox, &[]);
    assert!(server.address.starts_with("127.0.0.1:"));
    server.get("/api/v1/agents").ok();
    assert_eq!(server.sandbox.daemon_pid(), pid);
    assert!(!server.sandbox.run(&["web"]).stderr.contains("warning"));
}

#[test]
fn the_address_is_the_same_when_asked_again_and_after_a_restart() {
    let server = served(Sandbox::new(), &[]);
    assert_eq!(server.sandbox.json(&["web"])["listen"], server.address);
    restart_daemon(&server.sandbox);
    server.get("/api/v1/agents").ok();
}

#[test]
fn a_free_port_that_was_taken_during_a_restart_gives_way_to_another() {
    let server = served(Sandbox::new(), &[]);
    server.sandbox.ok(&["daemon", "stop"]);
    let _taken = TcpListener::bind(&server.address).unwrap();
    let old = server.address.clone();
    let server = served(server.sandbox, &[]);
    assert_ne!(server.address, old);
    server.get("/api/v1/agents").ok();
}

#[test]
fn off_closes_the_port_and_open_streams_and_outlasts_a_restart() {
    let server = served(Sandbox::new(), &[]);
    let stream = server.get("/api/v1/events");
    server.sandbox.ok(&["web", "--off"]);
    assert!(TcpStream::connect(&server.address).is_err());
    // Keep-alives would come for ever on a stream that was left open.
    assert!(stream.rest.lines().take(10).count() < 10);
    restart_daemon(&server.sandbox);
    assert_eq!(listens_at(&server.sandbox), Value::Null);
}

#[test]
fn a_taken_port_is_an_error_and_the_old_address_goes_on_working() {
    let (server, taken) = (served(Sandbox::new(), &[]), TcpListener::bind("127.0.0.1:0").unwrap());
    let address = taken.local_addr().unwrap().to_string();
    let outcome = server.sandbox.run(&["web", "--listen", &address]);
    outcome.expect(1, &format!("cannot listen on {address}: another program has that port"));
    server.get("/api/v1/agents").ok();
    restart_daemon(&server.sandbox);
    server.get("/api/v1/agents").ok();
}

#[test]
#[cfg_attr(not(target_os = "linux"), ignore = "needs 127.0.0.2")]
fn a_failed_move_that_keeps_the_port_returns_to_the_old_address() {
    let server = served(Sandbox::new(), &[]);
    let beside = server.address.replace("127.0.0.1", "127.0.0.2");
    let _taken = TcpListener::bind(&beside).unwrap();
    server.sandbox.run(&["web", "--listen", &beside]).expect(1, "another program has that port");
    server.get("/api/v1/agents").ok();
}

#[test]
fn moving_its_own_port_to_every_interface_works_and_warns() {
    let server = served(Sandbox::new(), &[]);
    let everywhere = server.address.replace("127.0.0.1", "0.0.0.0");
    let outcome = server.sandbox.run(&["web", "--listen", &everywhere]);
    outcome.expect(0, &format!("warning: other machines can reach {everywhere}"));
    assert!(outcome.stdout.starts_with(&format!("http://{}/#token=", server.address)));
    assert_eq!(listens_at(&server.sandbox), everywhere);
    server.get("/api/v1/agents").ok();
}

#[test]
#[cfg_attr(not(target_os = "linux"), ignore = "needs 127.0.0.2")]
fn the_flag_beats_the_setting_until_the_setting_is_changed() {
    let server = served(Server::start().sandbox, &["--listen", "127.0.0.2:0"]);
    restart_daemon(&server.sandbox);
    assert_eq!(listens_at(&server.sandbox), server.address);
    server.sandbox.configure("[daemon]\nlisten = \"127.0.0.3:0\"");
    assert!(served(server.sandbox, &[]).address.starts_with("127.0.0.3:"));
}

#[test]
fn a_public_url_is_printed_and_accepted_without_a_restart() {
    let server = served(Sandbox::new(), &[]);
    server.sandbox.configure("[daemon]\npublic_url = \"https://agents.example/dog/\"");
    let expected = format!("https://agents.example/dog/#token={}\n", server.token);
    assert_eq!(server.sandbox.ok(&["web"]), expected);
    server.send("GET /api/v1/agents", &[("Host", "agents.example")], "").ok();
}

#[test]
fn an_address_without_a_port_is_a_usage_error() {
    Sandbox::new().run(&["web", "--listen", "7070"]).expect(2, "not like 127.0.0.1:7070");
}
