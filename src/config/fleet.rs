//! `[fleet]`: the NATS servers, how to get in, and what this machine is called there.

use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::Result;
use ureq::http::Uri;

use super::document::Node;
use crate::model::{Name, units};

const KEYS: [&str; 12] = [
    "servers",
    "host",
    "credentials",
    "token_file",
    "user",
    "password_file",
    "tls_ca",
    "tls_cert",
    "tls_key",
    "replicas",
    "share_text",
    "unreachable_after",
];

const MOST_SERVERS: usize = 16;

#[derive(Clone, Debug, PartialEq)]
pub struct FleetSettings {
    /// At least one. None holds a secret, so they may be shown.
    pub servers: Vec<String>,
    /// A machine with no name only looks.
    pub host: Option<Name>,
    pub login: Option<Login>,
    pub tls_ca: Option<PathBuf>,
    /// This machine's certificate, and its key.
    pub tls_identity: Option<(PathBuf, PathBuf)>,
    pub replicas: usize,
    pub share_text: bool,
    pub unreachable_after: Duration,
}

/// Secrets stay in files, which are read at each connection.
#[derive(Clone, Debug, PartialEq)]
pub enum Login {
    Credentials(PathBuf),
    Token(PathBuf),
    Password(String, PathBuf),
}

impl FleetSettings {
    pub const UNREACHABLE_AFTER: Duration = Duration::from_secs(60);

    /// Relative paths begin at the folder of `config`.
    pub(super) fn read(section: &Node, config: &Path) -> Result<Self> {
        let entries = section.children()?;
        if let Some(unknown) = entries.iter().find(|entry| !KEYS.contains(&entry.key())) {
            return Err(unknown.unknown(KEYS));
        }
        let entry = |key: &str| entries.iter().find(|entry| entry.key() == key);
        let file = |key| entry(key).map(|entry| path(entry, config)).transpose();

        let missing = || section.error(r#"[fleet] needs `servers`, like ["nats://10.0.0.1:4222"]"#);
        let servers = servers(entry("servers").ok_or_else(missing)?)?;
        let user = entry("user").map(Node::parse).transpose()?;
        let login = match (file("credentials")?, file("token_file")?, user, file("password_file")?) {
            (None, None, None, None) => None,
            (Some(file), None, None, None) => Some(Login::Credentials(file)),
            (None, Some(file), None, None) => Some(Login::Token(file)),
            (None, None, Some(user), Some(file)) => Some(Login::Password(user, file)),
            _ => {
                let ways = "`credentials`, `token_file`, or `user` with `password_file`";
                return Err(section.error(format!("[fleet] takes one of {ways}")));
            }
        };
        let (certificate, key) = (file("tls_cert")?, file("tls_key")?);
        if certificate.is_some() != key.is_some() {
            return Err(section.error("`tls_cert` and `tls_key` go together"));
        }
        Ok(Self {
            host: entry("host").map(Node::parse).transpose()?,
            tls_ca: file("tls_ca")?,
            tls_identity: certificate.zip(key),
            replicas: entry("replicas").map_or(Ok(if servers.len() < 3 { 1 } else { 3 }), replicas)?,
            share_text: entry("share_text").map_or(Ok(false), Node::parse)?,
            unreachable_after: entry("unreachable_after").map_or(Ok(Self::UNREACHABLE_AFTER), silence)?,
            servers,
            login,
        })
    }
}

fn servers(entry: &Node) -> Result<Vec<String>> {
    let items = entry.items().unwrap_or_else(|| vec![entry.clone()]);
    if !(1..=MOST_SERVERS).contains(&items.len()) {
        return Err(entry.error(format!("`servers` must name 1 to {MOST_SERVERS} servers")));
    }
    items.iter().map(server).collect()
}

/// No error quotes the value, which may hold a password.
fn server(item: &Node) -> Result<String> {
    let given = item.value.as_str().unwrap_or_default().trim();
    if given.contains('@') {
        return Err(
            item.error("`servers`: a secret goes in `token_file` or `password_file`, not in an address")
        );
    }
    let url = if given.contains("://") { given.to_owned() } else { format!("nats://{given}") };
    let is_plain = |url: Uri| {
        let has_bad_port = url.port().is_none() && url.authority().map(|it| it.as_str()) != url.host();
        matches!(url.scheme_str(), Some("nats" | "tls"))
            && url.host().is_some_and(|host| !host.is_empty() && !host.contains(','))
            && (url.path(), url.query(), has_bad_port) == ("/", None, false)
    };
    match url.parse().is_ok_and(is_plain) {
        true => Ok(url),
        false => Err(item.error("`servers`: each must be like nats://HOST:PORT or tls://HOST:PORT")),
    }
}

fn path(entry: &Node, config: &Path) -> Result<PathBuf> {
    let given = entry.value.as_str().filter(|given| !given.is_empty());
    let given = given.ok_or_else(|| entry.error(format!("`{}` must be the path of a file", entry.key())))?;
    Ok(match given.strip_prefix("~/").zip(std::env::home_dir()) {
        Some((rest, home)) => home.join(rest),
        None => config.with_file_name("").join(given),
    })
}

fn replicas(entry: &Node) -> Result<usize> {
    let count = entry.parse().ok().filter(|count| (1..=5).contains(count));
    count.ok_or_else(|| entry.error("`replicas` must be from 1 to 5"))
}

fn silence(entry: &Node) -> Result<Duration> {
    let allowed = Duration::from_secs(1)..=Duration::from_hours(24 * 7);
    let length = Some(entry.parse_with(units::length::deserialize)?).filter(|it| allowed.contains(it));
    length.ok_or_else(|| entry.error("`unreachable_after` must be from 1s to 7d"))
}
