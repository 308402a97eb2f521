//! Tokens, hosts and origins.

use std::fs;
use std::os::unix::fs::PermissionsExt;

use crate::server::Server;

#[test]
fn every_route_but_health_needs_the_token() {
    let server = Server::start();
    let (short, long) = (&server.token[..server.token.len() - 1], format!("{}0", server.token));
    for route in server.routes("a").iter().filter(|route| *route != "GET /health") {
        let bare = server.send(route, &[("Authorization", "")], "");
        assert!(bare.head.contains("www-authenticate: bearer"));
        bare.error(401, "unauthorized");
        for wrong in ["", short, &long, "run.a.1.00"] {
            server.send_as(wrong, route, "").error(401, "unauthorized");
        }
    }
}

#[test]
fn a_runs_token_opens_nothing_but_hooks() {
    let server = Server::start();
    let token = server.start_agent("a");
    assert!(!token.contains(&server.token));
    for route in
        server.routes("a").iter().filter(|route| !route.ends_with("/health") && !route.ends_with("/hooks"))
    {
        server.send_as(&token, route, "").error(403, "forbidden");
    }
    assert_eq!(server.sandbox.status("a")["state"], "running");
}

#[test]
fn the_users_token_is_private_and_outlasts_the_daemon() {
    let mut server = Server::start();
    let mode = fs::metadata(server.sandbox.home.join("token")).unwrap().permissions().mode();
    assert_eq!(mode & 0o777, 0o600);
    server.sandbox.ok(&["daemon", "stop"]);
    server.start_daemon();
    server.get("/api/v1/agents").ok();
}

#[test]
fn deleting_the_token_revokes_it_and_every_runs() {
    let server = Server::start();
    let of_run = server.start_agent("a");
    fs::remove_file(server.sandbox.home.join("token")).unwrap();
    server.get("/api/v1/agents").error(401, "unauthorized");
    server.send_as(&of_run, "POST /hooks", "{}").error(401, "unauthorized");
    server.send_as(server.sandbox.ok(&["daemon", "token"]).trim(), "GET /api/v1/agents", "").ok();
}

#[test]
fn a_damaged_token_file_lets_nobody_in_and_stops_no_agent() {
    let server = Server::start();
    fs::write(server.sandbox.home.join("token"), "x").unwrap();
    assert!(server.send_as("x", "GET /api/v1/agents", "").error(500, "error").contains("delete it"));
    assert_eq!(server.start_agent("a"), "");
}

#[test]
fn only_the_daemons_own_names_are_taken_as_host() {
    let server = Server::with("public_url = \"https://Agents.example\"");
    for host in ["localhost:9", "LOCALHOST", "[::1]:80", "host.docker.internal:7070", "agents.example"] {
        server.send("GET /api/v1/agents", &[("Host", host)], "").ok();
    }
    for host in ["", "other.example", "localhost.example", "127.0.0.1.example", "192.0.2.1", "a b"] {
        for route in ["GET /health", "GET /api/v1/agents"] {
            assert!(server.send(route, &[("Host", host)], "").error(403, "forbidden").contains("public_url"));
        }
    }
}

#[test]
fn a_page_from_another_origin_is_refused_even_with_the_token() {
    let server = Server::with("public_url = \"https://agents.example:443/dog\"");
    for origin in [&format!("http://{}", server.address), "https://agents.example"] {
        server.send("GET /api/v1/agents", &[("Origin", origin)], "").ok();
    }
    for origin in ["https://other.example", "null", "http://127.0.0.1:1", "http://agents.example"] {
        for route in ["GET /api/v1/agents", "OPTIONS /hooks", "GET /health"] {
            let reply = server.send(route, &[("Origin", origin)], "");
            assert!(!reply.head.contains("access-control"));
            reply.error(403, "forbidden");
        }
    }
}
