//! `[fleet]`: the NATS servers, how to get in, and what this machine is called there.

use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::Result;
use schemars::JsonSchema;
use ureq::http::Uri;

use super::document::Node;
use crate::model::schema::{Period, schemas};
use crate::model::{Name, units};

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

// The section as it is written. The comment on each field is its description in `sheepdog schema config`.
#[derive(Default, JsonSchema)]
#[schemars(deny_unknown_fields)]
pub(super) struct FleetTable {
    /// Each as nats://HOST:PORT or tls://HOST:PORT.
    #[schemars(with = "Servers")]
    servers: Vec<String>,
    /// This machine's name. Without one it only looks.
    host: Option<Name>,
    /// A NATS credentials file.
    #[schemars(length(min = 1))]
    credentials: Option<PathBuf>,
    /// A file that holds a token.
    #[schemars(length(min = 1))]
    token_file: Option<PathBuf>,
    /// The user whose password is in password_file.
    user: Option<String>,
    /// A file that holds the user's password.
    #[schemars(length(min = 1))]
    password_file: Option<PathBuf>,
    /// The authority that signed the servers' certificates, in place of the system's.
    #[schemars(length(min = 1))]
    tls_ca: Option<PathBuf>,
    /// This machine's certificate.
    #[schemars(length(min = 1))]
    tls_cert: Option<PathBuf>,
    /// The key of tls_cert.
    #[schemars(length(min = 1))]
    tls_key: Option<PathBuf>,
    /// How many servers keep a stream that this machine makes. Unless set, 3 with three or more servers, or
    /// else 1.
    #[schemars(range(min = 1, max = 5))]
    replicas: Option<usize>,
    /// Also publish a line of each question, command, message and reason.
    #[schemars(default)]
    share_text: bool,
    /// This machine is unreachable after this long a silence.
    #[schemars(with = "Period", default, extend("default" = FleetSettings::UNREACHABLE_AFTER.as_secs()))]
    unreachable_after: Option<Duration>,
}

/// Stands for the value of `servers` in the schema.
struct Servers;

schemas! {
    Servers => {
        "type": ["array", "string"],
        "pattern": "^[^@]+$",
        "items": {"type": "string", "pattern": "^[^@]+$"},
        "minItems": 1,
        "maxItems": MOST_SERVERS,
        "examples": ["nats://10.0.0.1:4222"],
    }
}

impl FleetSettings {
    pub const UNREACHABLE_AFTER: Duration = Duration::from_secs(60);

    /// Relative paths begin at the folder of `config`.
    pub(super) fn read(section: &Node, config: &Path) -> Result<Self> {
        let mut table = FleetTable::default();
        for entry in &section.children()? {
            match entry.key() {
                "servers" => table.servers = servers(entry)?,
                "host" => table.host = Some(entry.parse()?),
                "credentials" => table.credentials = Some(path(entry, config)?),
                "token_file" => table.token_file = Some(path(entry, config)?),
                "user" => table.user = Some(entry.parse()?),
                "password_file" => table.password_file = Some(path(entry, config)?),
                "tls_ca" => table.tls_ca = Some(path(entry, config)?),
                "tls_cert" => table.tls_cert = Some(path(entry, config)?),
                "tls_key" => table.tls_key = Some(path(entry, config)?),
                "replicas" => table.replicas = Some(replicas(entry)?),
                "share_text" => table.share_text = entry.parse()?,
                "unreachable_after" => table.unreachable_after = Some(silence(entry)?),
                _ => return Err(entry.unknown_in::<FleetTable>()),
            }
        }
        if table.servers.is_empty() {
            return Err(section.error(r#"[fleet] needs `servers`, like ["nats://10.0.0.1:4222"]"#));
        }
        let login = match (table.credentials, table.token_file, table.user, table.password_file) {
            (None, None, None, None) => None,
            (Some(file), None, None, None) => Some(Login::Credentials(file)),
            (None, Some(file), None, None) => Some(Login::Token(file)),
            (None, None, Some(user), Some(file)) => Some(Login::Password(user, file)),
            _ => {
                let ways = "`credentials`, `token_file`, or `user` with `password_file`";
                return Err(section.error(format!("[fleet] takes one of {ways}")));
            }
        };
        if table.tls_cert.is_some() != table.tls_key.is_some() {
            return Err(section.error("`tls_cert` and `tls_key` go together"));
        }
        Ok(Self {
            host: table.host,
            tls_ca: table.tls_ca,
            tls_identity: table.tls_cert.zip(table.tls_key),
            replicas: table.replicas.unwrap_or(if table.servers.len() < 3 { 1 } else { 3 }),
            share_text: table.share_text,
            unreachable_after: table.unreachable_after.unwrap_or(Self::UNREACHABLE_AFTER),
            servers: table.servers,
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
