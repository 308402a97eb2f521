//! Whether the API is served, and what it says of itself.

use std::net::TcpListener;

use serde_json::{Value, json};

use crate::server::Server;
use crate::support::Sandbox;

#[test]
fn nothing_listens_unless_it_is_asked_for() {
    let sandbox = Sandbox::new();
    sandbox.ok(&["daemon", "start"]);
    assert_eq!(sandbox.json(&["daemon", "status"])["listen"], Value::Null);
}

#[test]
fn a_port_that_is_taken_is_logged_and_the_daemon_works_on() {
    let (sandbox, taken) = (Sandbox::new(), TcpListener::bind("127.0.0.1:0").unwrap());
    let address = taken.local_addr().unwrap();
    sandbox.configure(&format!("[daemon]\nlisten = \"{address}\""));
    sandbox.start("a", &[], &["sleep", "600"]);
    assert_eq!(sandbox.json(&["daemon", "status"])["listen"], Value::Null);
    let log = std::fs::read_to_string(sandbox.home.join("daemon.log")).unwrap();
    assert!(log.contains(&format!("cannot listen on {address}")), "{log}");
}

#[test]
fn health_needs_no_token_and_tells_nothing_else() {
    assert_eq!(
        Server::start().send("GET /health", &[("Authorization", "")], "").ok(),
        json!({"status": "ok"})
    );
}

#[test]
fn doctor_finds_the_daemon_that_serves_it_answering() {
    let server = Server::start();
    server.start_agent("a");
    let report = server.get("/api/v1/doctor").ok();
    for name in ["daemon", "store"] {
        let check = report["checks"].as_array().unwrap().iter().find(|check| check["name"] == name);
        assert_eq!(check.unwrap()["status"], "ok", "{report}");
    }
}

#[test]
fn an_unknown_route_or_method_or_a_bad_parameter_is_an_error_in_json() {
    let server = Server::start();
    server.get("/api/v1/nothing").error(404, "not_found");
    server.get("/api/v1/agents/a/stop").error(405, "usage");
    server.get("/api/v1/agents?all=perhaps").error(400, "usage");
    assert!(server.get("/api/v1/agents/a%2Fb/screen").error(400, "usage").contains("not a valid name"));
}

#[test]
fn every_route_in_the_document_is_served_and_in_the_manual() {
    let (server, manual) = (Server::start(), include_str!("../../docs/reference/http-api.md"));
    server.start_agent("NAME");
    let saved = server.sandbox.json(&["dump", "NAME"]);
    let file = format!("{}/summary.txt", saved["path"].as_str().unwrap().rsplit('/').next().unwrap());
    let routes = server.routes("NAME");
    assert!(routes.len() >= 17, "{routes:?}");
    for route in routes {
        let status = server.send(&route.replace("{folder}/{file}", &file), &[], "").status;
        assert!([200, 400, 409].contains(&status), "{route}: {status}");
        let route = route.replace("{folder}/{file}", "FOLDER/FILE").replace("{id}", "ID");
        assert!(manual.contains(&format!("`{route}`")), "{route} is not in the manual");
    }
}

#[test]
fn the_document_defines_all_it_refers_to_and_each_field_of_an_agent() {
    let server = Server::start();
    let document = server.get("/api/v1/openapi.json").ok();
    for reference in document.to_string().split(r##""$ref":"#"##).skip(1) {
        let pointer = reference.split('"').next().unwrap();
        assert!(document.pointer(pointer).is_some(), "{pointer}");
    }
    server.start_agent("a");
    let keys = |value: &Value| value.as_object().unwrap().keys().cloned().collect::<Vec<_>>();
    let schemas = &document["components"]["schemas"];
    assert_eq!(keys(&schemas["AgentView"]["properties"]), keys(&server.get("/api/v1/agents/a").ok()));
    assert_eq!(schemas["State"]["enum"], json!(["running", "stale", "stopped"]));
}
