//! Webhooks and probes behind a private authority, a login or a proxy.

use std::io::{self, BufRead, BufReader, Write};
use std::net::{TcpListener, TcpStream};
use std::os::unix::fs::symlink;
use std::sync::mpsc::{self, Receiver};
use std::thread;

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use rustls::ServerConfig;
use rustls::crypto::aws_lc_rs::default_provider;
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use sheepdog::alerts::Format;

use crate::mock::Mock;
use crate::support::{Outcome, Sandbox, until};

/// A receiver whose certificate is signed by `ca.pem`, in the sandbox's directory beside `stranger.pem`.
fn behind_private_authority() -> (Sandbox, Mock) {
    let sandbox = Sandbox::new();
    let script = "new() { n=$1; shift; openssl req -x509 -newkey rsa:2048 -nodes \
                    -subj /CN=$n -keyout $n.key -out $n.pem \"$@\"; }
                  new ca && new stranger && echo subjectAltName=IP:127.0.0.1 > names &&
                  openssl req -newkey rsa:2048 -nodes -subj /CN=leaf -keyout leaf.key |
                    openssl x509 -req -sha256 -CA ca.pem -CAkey ca.key -set_serial 1 -extfile names -out leaf.pem";
    Outcome::of(sandbox.program("sh").args(["-c", script]).spawn().unwrap()).expect(0, "");
    let chain = vec![CertificateDer::from_pem_file(sandbox.work.join("leaf.pem")).unwrap()];
    let key = PrivateKeyDer::from_pem_file(sandbox.work.join("leaf.key")).unwrap();
    let tls = ServerConfig::builder_with_provider(default_provider().into());
    let tls = tls.with_safe_default_protocol_versions().unwrap().with_no_client_auth();
    let mock = Mock::secure(tls.with_single_cert(chain, key).unwrap());
    sandbox.configure(&mock.table(""));
    (sandbox, mock)
}

/// The address of a proxy that leads only to the mock, and the head of each request that it gets.
fn proxy_to(mock: &Mock) -> (String, Receiver<String>) {
    let (listener, target) = (TcpListener::bind("127.0.0.1:0").unwrap(), mock.address);
    let (address, (heads, heard)) = (listener.local_addr().unwrap(), mpsc::channel());
    thread::spawn(move || -> io::Result<()> {
        loop {
            let (mut client, mut server) = (listener.accept()?.0, TcpStream::connect(target)?);
            let (mut from_client, mut head) = (BufReader::new(client.try_clone()?), String::new());
            while !head.ends_with("\r\n\r\n") && from_client.read_line(&mut head)? > 0 {}
            heads.send(head).map_err(io::Error::other)?;
            client.write_all(b"HTTP/1.1 200 OK\r\n\r\n")?;
            let mut from_server = server.try_clone()?;
            thread::spawn(move || io::copy(&mut from_client, &mut server));
            thread::spawn(move || io::copy(&mut from_server, &mut client));
        }
    });
    (address.to_string(), heard)
}

fn basic(login: &str) -> String {
    format!("Basic {}", BASE64_STANDARD.encode(login))
}

#[track_caller]
fn trial_error(sandbox: &Sandbox) -> String {
    sandbox.run(&["alerts", "test", "--json"]).json()[0]["error"].as_str().unwrap_or_default().into()
}

#[test]
fn a_private_authority_is_trusted_only_once_it_is_named() {
    let (mut sandbox, mock) = behind_private_authority();
    assert!(trial_error(&sandbox).contains("certificate"));
    assert!(trial_error(sandbox.set("SSL_CERT_FILE", "stranger.pem")).contains("certificate"));
    assert!(trial_error(sandbox.set("SSL_CERT_FILE", "typo.pem")).contains("typo.pem, which SSL_CERT_FILE"));
    assert!(mock.posts().is_empty());

    // The daemon is in another directory.
    sandbox.set("SSL_CERT_FILE", "ca.pem").fail("a");
    assert_eq!(mock.nth(1).json()["agent"], "a");
}

#[test]
fn a_folder_of_authorities_is_read_as_the_systems_is() {
    let (mut sandbox, _mock) = behind_private_authority();
    std::fs::create_dir(sandbox.work.join("store")).unwrap();
    symlink("../ca.pem", sandbox.work.join("store/0badc0de.0")).unwrap();
    assert_eq!(trial_error(sandbox.set("SSL_CERT_DIR", "store")), "");
}

#[test]
fn a_login_is_percent_decoded() {
    let mock = Mock::status(200);
    let logins = [("m%C3%A9:p%40ss%23w%2525+", "mé:p@ss#w%25+"), ("token", "token:"), ("a:b:c", "a:b:c")];
    for (index, (written, meant)) in logins.into_iter().enumerate() {
        Sandbox::with_config(&mock.table("").replace("//", &format!("//{written}@"))).ok(&["alerts", "test"]);
        assert_eq!(mock.nth(index + 1).header("authorization"), Some(&*basic(meant)));
    }
}

#[test]
fn a_probe_trusts_what_its_agent_does_and_takes_no_proxy() {
    let (mut sandbox, mock) = behind_private_authority();
    let (proxy, heard) = proxy_to(&mock);
    sandbox.set("HTTPS_PROXY", proxy).ok(&["daemon", "start"]);
    let probe = format!("probe={}", mock.url.replace("//", "//me:p%40ss@"));
    sandbox.set("SSL_CERT_FILE", "ca.pem").start_script("app", &[&probe], "exec sleep 600");
    until("an answer", || sandbox.status("app")["last_reply"].is_string());
    assert_eq!(mock.nth(1).header("authorization"), Some(&*basic("me:p@ss")));
    assert!(heard.try_recv().is_err());
}

#[test]
fn the_daemon_posts_through_the_proxy_unless_the_host_is_exempt() {
    let (mut sandbox, mock) = behind_private_authority();
    let (proxy, heard) = proxy_to(&mock);
    sandbox.set("SSL_CERT_FILE", "ca.pem").set("HTTPS_PROXY", format!("http://me:p%40ss@{proxy}")).fail("a");
    assert_eq!(mock.nth(1).json()["agent"], "a");
    let head = heard.try_recv().unwrap();
    assert!(
        head.starts_with(&format!("CONNECT {} ", mock.address)) && head.contains(&basic("me:p@ss")),
        "{head}"
    );

    sandbox.await_empty_outbox();
    sandbox.set("NO_PROXY", "localhost, 127.0.0.0/8");
    sandbox.run(&["alerts", "test"]).expect(0, "NO_PROXY is not the same here as in the daemon");
    sandbox.ok(&["daemon", "stop"]);
    sandbox.ok(&["daemon", "start"]);
    assert!(!sandbox.run(&["alerts", "test"]).stderr.contains("not the same"));
    sandbox.fail("b");
    assert_eq!(mock.nth(4).json()["agent"], "b");
    assert!(heard.try_recv().is_err());
}

#[test]
fn a_proxy_that_cannot_be_used_is_named_and_never_gone_around() {
    let (mut sandbox, mock) = behind_private_authority();
    sandbox.set("SSL_CERT_FILE", "ca.pem");
    let error = trial_error(sandbox.set("HTTPS_PROXY", "gopher://me:sesame@127.0.0.1"));
    assert_eq!(error, "HTTPS_PROXY is not the address of a proxy");
    let refusing = Mock::status(407);
    let error = trial_error(sandbox.set("HTTPS_PROXY", format!("me:sesame@{}", refusing.address)));
    assert!(error.ends_with("by way of HTTPS_PROXY") && !error.contains("sesame"), "{error}");
    assert!(mock.posts().is_empty());
}

#[test]
fn a_command_and_a_service_get_the_same_variables() {
    let mut sandbox = Sandbox::with_config("[[alerts]]\ncommand = 'test \"$https_proxy\" = 127.0.0.1:3128'");
    sandbox.set("https_proxy", "127.0.0.1:3128").set("SSL_CERT_FILE", "ca.pem").ok(&["alerts", "test"]);
    let authority = sandbox.work.join("ca.pem");
    for manager in ["systemd", "launchd"] {
        let text = sandbox.ok(&["service", "install", "--print", "--manager", manager]);
        assert!(text.contains("127.0.0.1:3128") && text.contains(authority.to_str().unwrap()), "{text}");
    }
}

#[test]
fn every_host_of_discord_gets_its_format_and_no_lookalike_does() {
    let format = |host| Format::guess(&format!("https://{host}/api/webhooks/1/x"));
    for host in ["ptb.discord.com", "canary.discord.com", "canary.discordapp.com", "Discord.com"] {
        assert_eq!(format(host), Format::Discord, "{host}");
    }
    for host in ["notdiscord.com", "discord.com.example"] {
        assert_eq!(format(host), Format::Json, "{host}");
    }
}
