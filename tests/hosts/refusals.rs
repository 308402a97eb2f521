//! What a person is told when a machine cannot join.

use std::fs;

use super::machine::BRISK;
use super::servers::Server;
use crate::support::{Outcome, Sandbox};

fn server_with(config: &str) -> Server {
    Server::with(&format!("{}{config}", Server::JETSTREAM))
}

#[test]
fn wrong_credentials_are_named_and_the_right_ones_are_taken_up_without_a_restart() {
    for (authorization, settings, complaint) in [
        ("token: right", "token_file = 'secret'", "refuses the token in "),
        ("user: me, password: right", "user = 'me'\npassword_file = 'secret'", "refuses the user \"me\""),
    ] {
        let server = server_with(&format!("authorization {{ {authorization} }}"));
        Sandbox::onlooker(&[server.port], "").run(&["ls", "--fleet"]).expect(1, "wants credentials");
        let host = Sandbox::host("a", &[server.port], &format!("{BRISK}{settings}"));
        host.run(&["ls", "--fleet"]).expect(1, "secret, which [fleet] names");
        fs::write(host.home.join("secret"), "hunter2").unwrap();
        host.log_event();
        assert!(!host.run(&["ls", "--fleet"]).expect(1, complaint).stderr.contains("hunter2"));
        host.doctor_says("fail", complaint);
        fs::write(host.home.join("secret"), "\u{feff}right\r\n").unwrap();
        host.finds_exactly("a", &host.all_events());
        host.doctor_says("ok", "has every event");
    }
}

#[test]
fn a_file_that_holds_no_credentials_is_named() {
    let server = Server::start();
    let onlooker = Sandbox::onlooker(&[server.port], "credentials = 'config.toml'");
    onlooker.run(&["ls", "--fleet"]).expect(1, "config.toml is not a NATS credentials file");
}

#[test]
fn a_server_or_an_account_without_jetstream_is_named() {
    let account = "accounts { plain { users: [{user: me, password: x}] } }\nno_auth_user: me";
    for server in [Server::with(""), server_with(account)] {
        let host = Sandbox::host("a", &[server.port], "");
        host.run(&["ls", "--fleet"]).expect(1, "has no JetStream; start it with `nats-server -js`");
        host.doctor_says("fail", "has no JetStream");
    }
}

#[test]
fn too_many_replicas_for_one_server_are_named() {
    let server = Server::start();
    let host = Sandbox::host("a", &[server.port], "replicas = 3");
    host.ok(&["daemon", "start"]);
    host.doctor_says("fail", "set `replicas = 1`");
}

#[test]
fn the_permissions_in_the_manual_are_enough_and_hold_a_host_to_its_name() {
    let manual = include_str!("../../docs/guide/fleet.md");
    let users = manual.split("```nats\n").nth(1).unwrap().split("```").next().unwrap();
    let server = server_with(&users.replace("$BUILD_1_PASSWORD", "x"));
    let [own, other] = ["build-1", "build-2"].map(|name| {
        let host = Sandbox::host(name, &[server.port], "user = 'build-1'\npassword_file = 'secret'");
        fs::write(host.home.join("secret"), "x").unwrap();
        host.log_event();
        host
    });
    own.sees("build-1", "live");
    own.finds_exactly("build-1", &own.all_events());
    other.doctor_says("fail", "does not let this user");
}

#[test]
fn tls_takes_the_right_authority_and_this_machines_certificate() {
    let keys = Sandbox::new();
    let script = "new() { n=$1; shift; openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes \
                    -subj /CN=$n -keyout $n.key -out $n.pem \"$@\"; }
                  new ca && new stranger && new leaf -CA ca.pem -CAkey ca.key \
                    -addext subjectAltName=IP:127.0.0.1 -addext basicConstraints=CA:false";
    Outcome::of(keys.program("sh").args(["-c", script]).spawn().unwrap()).expect(0, "");
    let [ca, stranger, cert, key] =
        ["ca.pem", "stranger.pem", "leaf.pem", "leaf.key"].map(|it| keys.work.join(it));
    let server = server_with(&format!(
        "tls {{ cert_file: {cert:?}, key_file: {key:?}, ca_file: {ca:?}, verify: true }}"
    ));

    let ls = |port, settings: String| Sandbox::onlooker(&[port], &settings).run(&["ls", "--fleet"]);
    ls(server.port, format!("tls_ca = {stranger:?}")).expect(1, "see `tls_ca`");
    ls(server.port, format!("tls_ca = {ca:?}")).expect(1, "`tls_cert`");
    let plain = Server::start();
    ls(plain.port, format!("tls_ca = {ca:?}")).expect(1, "TLS");
    let host = Sandbox::host(
        "a",
        &[server.port],
        &format!("tls_ca = {ca:?}\ntls_cert = {cert:?}\ntls_key = {key:?}"),
    );
    host.log_event();
    host.finds_exactly("a", &host.all_events());
}

#[test]
fn the_second_host_of_a_name_is_told_and_takes_over_only_when_the_first_has_gone() {
    let server = Server::start();
    let [first, second] =
        [(); 2].map(|()| Sandbox::host("twin", &[server.port], "unreachable_after = '10s'"));
    first.start_script("one", &[], "sleep 600");
    first.sees_phase("twin", "working");
    first.doctor_says("ok", "has every event");
    second.start_script("two", &[], "sleep 600");
    let complaint = "another machine is publishing as `twin`";
    second.doctor_says("fail", complaint);
    assert!(second.run(&["ls", "--fleet"]).expect(0, complaint).stdout.contains("twin  one "));
    let log = first.all_events();
    first.finds_exactly("twin", &log);

    first.ok(&["daemon", "stop"]);
    second.finds_exactly("twin", &[log, second.all_events()].concat());
    assert_eq!(second.sees("twin", "live")["agents"][0]["name"], "two");
}

#[test]
fn a_copy_of_a_home_does_not_pass_for_the_original() {
    let server = Server::start();
    let [original, copy] = [(); 2].map(|()| Sandbox::host("twin", &[server.port], ""));
    original.log_event();
    original.doctor_says("ok", "has every event");
    original.ok(&["daemon", "stop"]);
    fs::copy(original.home.join("fleet.json"), copy.home.join("fleet.json")).unwrap();
    original.ok(&["daemon", "start"]);
    original.sees("twin", "live");
    copy.ok(&["daemon", "start"]);
    copy.doctor_says("fail", "another machine is publishing as `twin`");
}
