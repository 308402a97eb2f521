//! `[fleet]`, which every build reads.

use serde_json::Value;
use sheepdog::config::{Config, FleetSettings, Login};
use sheepdog::state::home::Home;

use crate::support::Sandbox;

fn read(sandbox: &Sandbox, section: &str) -> Result<FleetSettings, String> {
    sandbox.configure(&format!("[fleet]\n{section}"));
    let config = Config::load(&Home::at(&sandbox.home).unwrap());
    config.map(|config| config.fleet.unwrap()).map_err(|error| format!("{error:#}"))
}

#[test]
fn addresses_gain_a_scheme_and_files_are_found_beside_the_settings() {
    let sandbox = Sandbox::new();
    let settings = read(&sandbox, "servers = ['a', 'tls://b:1', '[::1]:2']\ntoken_file = 'secret'").unwrap();
    assert_eq!(settings.servers, ["nats://a", "tls://b:1", "nats://[::1]:2"]);
    assert_eq!(settings.login, Some(Login::Token(sandbox.home.join("secret"))));
    assert_eq!((settings.replicas, settings.share_text), (3, false));
    assert_eq!(read(&sandbox, "servers = 'a:1'").unwrap().replicas, 1);
}

#[test]
fn a_mistake_is_named_with_its_line_and_no_password_is_repeated() {
    let sandbox = Sandbox::new();
    for (section, complaint) in [
        ("host = 'a'", "line 1: [fleet] needs `servers`"),
        ("servers = []", "line 2: `servers` must name 1 to 16"),
        ("servers = ['a',\n'http://b']", "line 3: `servers`: each must be like"),
        ("servers = 'a:99999'", "each must be like"),
        ("servers = 'a:1,b:2'", "each must be like"),
        ("servers = 'nats://me:hunter2@a'", "a secret goes in"),
        ("server = 'a'", "the nearest known key is `servers`"),
        ("servers = 'a'\nhost = 'a.b'", "line 3: `host`: \"a.b\" is not a valid name"),
        ("servers = 'a'\nuser = 'me'", "`user` with `password_file`"),
        ("servers = 'a'\ncredentials = 'c'\ntoken_file = 't'", "takes one of"),
        ("servers = 'a'\ntls_cert = 'c'", "go together"),
        ("servers = 'a'\nreplicas = 9", "from 1 to 5"),
        ("servers = 'a'\nunreachable_after = 'off'", "from 1s to 7d"),
    ] {
        let error = read(&sandbox, section).unwrap_err();
        assert!(error.contains(complaint) && !error.contains("hunter2"), "{section}: {error}");
    }
}

fn doctors_row(sandbox: &Sandbox) -> Option<Value> {
    sandbox.json(&["doctor"])["checks"].as_array().unwrap().iter().find(|it| it["name"] == "fleet").cloned()
}

#[test]
fn with_no_section_there_is_no_fleet() {
    let sandbox = Sandbox::new();
    sandbox.start_script("a", &[], "sleep 600");
    let complaint =
        if cfg!(feature = "fleet") { "has no [fleet] section" } else { "without the feature `fleet`" };
    for verb in ["ls", "events", "report", "web"] {
        sandbox.run(&[verb, "--fleet"]).expect(1, complaint);
    }
    assert_eq!(doctors_row(&sandbox), None);
    assert!(!sandbox.home.join("fleet.json").exists());
}

#[test]
#[cfg(not(feature = "fleet"))]
fn a_build_without_the_feature_supervises_and_says_that_it_cannot_publish() {
    let (sandbox, listener) = (Sandbox::new(), std::net::TcpListener::bind("127.0.0.1:0").unwrap());
    sandbox.configure(&format!("[fleet]\nservers = '{}'\nhost = 'a'", listener.local_addr().unwrap()));
    sandbox.start_script("a", &[], "sleep 600");
    let log = || std::fs::read_to_string(sandbox.home.join("daemon.log")).unwrap();
    crate::support::until("the daemon to say so", || log().contains("without the feature `fleet`"));
    let row = doctors_row(&sandbox).unwrap();
    assert_eq!(row["status"], "fail");
    assert!(row["message"].as_str().unwrap().contains("--features fleet"), "{row}");
}
