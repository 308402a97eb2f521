//! The bus, on `async-nats`, and its errors in words that say what to do.

use std::collections::BTreeMap;
use std::error::Error;
use std::path::Path;
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use anyhow::{Context as _, Result, anyhow, bail};
use async_nats::jetstream::context::{PublishErrorKind, RequestErrorKind};
use async_nats::jetstream::message::PublishMessage;
use async_nats::jetstream::response::Response;
use async_nats::jetstream::{self, ErrorCode, stream};
use async_nats::{ConnectError, ConnectErrorKind, ConnectOptions, Event, ServerError};
use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use jiff::Timestamp;
use serde::de::{DeserializeOwned, IgnoredAny};
use serde::{Deserialize, Serialize};
use serde_json::json;

use super::{Message, PermanentError, PutConditions, StreamSummary, Wanted};
use crate::config::{FleetSettings, Login};
use crate::fleet::layout::{ALL_EVENTS, ALL_STATUS, EVENTS, STATUS, STATUS_KEPT};
use crate::model::text;

/// The timeout for a connection, and for each request. A cluster with no leader does not answer at all.
const REQUEST_TIMEOUT: Duration = Duration::from_secs(4);

const LARGEST_SECRET: u64 = 1 << 20;

/// One connection. After an error it is dropped, and another is made.
pub struct Bus {
    jetstream: jetstream::Context,
    /// A request that is not permitted gets no answer. The server sends a separate error event, which is kept
    /// here.
    forbidden: Arc<OnceLock<String>>,
}

/// Fails unless this build can reach a fleet.
pub fn require() -> Result<()> {
    Ok(())
}

#[derive(Deserialize)]
struct StreamInfo {
    created: Timestamp,
    state: StreamState,
}

#[derive(Deserialize)]
struct StreamState {
    first_seq: u64,
    last_seq: u64,
    #[serde(default)]
    subjects: BTreeMap<String, IgnoredAny>,
}

#[derive(Deserialize)]
struct Got {
    message: Stored,
}

#[derive(Deserialize)]
struct Stored {
    subject: String,
    seq: u64,
    time: Timestamp,
    #[serde(default)]
    data: String,
}

impl From<StreamInfo> for StreamSummary {
    fn from(StreamInfo { created, state }: StreamInfo) -> Self {
        let subjects = state.subjects.into_keys().collect();
        Self { created, first: state.first_seq.max(1), last: state.last_seq, subjects }
    }
}

impl Bus {
    pub async fn connect(settings: &FleetSettings) -> Result<Self> {
        let forbidden = Arc::new(OnceLock::new());
        let heard = forbidden.clone();
        let options = options(settings).map_err(|error| PermanentError(format!("{error:#}")))?;
        let options = options.event_callback(move |event| {
            if let Event::ServerError(ServerError::Other(complaint)) = event
                && complaint.to_lowercase().contains("permissions violation")
            {
                heard.get_or_init(|| text::one_line(&complaint));
            }
            async {}
        });
        let client = options.connect(&settings.servers).await.map_err(|error| unreached(&error, settings))?;
        let mut jetstream = jetstream::new(client);
        jetstream.set_timeout(REQUEST_TIMEOUT);
        Ok(Self { jetstream, forbidden })
    }

    /// Creates the streams that are missing, and describes the stream of events. An existing stream is left
    /// as it is.
    pub async fn make_streams(&self, replicas: usize, kept: Option<Duration>) -> Result<StreamSummary> {
        let named = |name: &str, subjects: &str| stream::Config {
            name: name.into(),
            subjects: vec![subjects.into()],
            num_replicas: replicas,
            ..Default::default()
        };
        // What makes a stream a key-value bucket to NATS's own clients.
        let bucket = stream::Config {
            max_messages_per_subject: 1,
            max_age: STATUS_KEPT,
            discard: stream::DiscardPolicy::New,
            allow_rollup: true,
            allow_direct: true,
            deny_delete: true,
            ..named(STATUS, ALL_STATUS)
        };
        self.make(bucket).await?;
        self.make(stream::Config { max_age: kept.unwrap_or_default(), ..named(EVENTS, ALL_EVENTS) }).await
    }

    async fn make(&self, config: stream::Config) -> Result<StreamSummary> {
        if let Some(extent) = self.describe(&config.name, None).await? {
            return Ok(extent);
        }
        let made = self.ask::<StreamInfo>(format!("STREAM.CREATE.{}", config.name), &config).await?;
        made.map(StreamSummary::from).with_context(|| format!("NATS has not made the stream {}", config.name))
    }

    /// Describes a stream, listing its subjects that match `subjects`. `None` if there is no such stream.
    pub async fn describe(&self, stream: &str, subjects: Option<&str>) -> Result<Option<StreamSummary>> {
        let filter = json!({"subjects_filter": subjects.unwrap_or_default()});
        Ok(self.ask::<StreamInfo>(format!("STREAM.INFO.{stream}"), &filter).await?.map(StreamSummary::from))
    }

    pub async fn get(&self, stream: &str, wanted: Wanted<'_>) -> Result<Option<Message>> {
        let got = self.ask::<Got>(format!("STREAM.MSG.GET.{stream}"), &wanted).await?;
        let Some(Stored { subject, seq, time, data }) = got.map(|got| got.message) else { return Ok(None) };
        Ok(Some(Message { subject, revision: seq, time, payload: STANDARD.decode(data)? }))
    }

    /// Returns the new revision, or `None` if the conditions were not met. After an error the message may or
    /// may not be stored.
    pub async fn put(
        &self,
        subject: &str,
        payload: Vec<u8>,
        conditions: PutConditions<'_>,
    ) -> Result<Option<u64>> {
        let mut message = PublishMessage::build().payload(payload.into());
        if let Some(revision) = conditions.after {
            message = message.expected_last_subject_sequence(revision);
        }
        if let Some(id) = conditions.id {
            message = message.message_id(id);
        }
        match async { self.jetstream.send_publish(subject.to_owned(), message).await?.await }.await {
            Ok(ack) => Ok((!ack.duplicate).then_some(ack.sequence)),
            Err(error) => match error.kind() {
                PublishErrorKind::WrongLastSequence => Ok(None),
                PublishErrorKind::TimedOut | PublishErrorKind::StreamNotFound => Err(self.silence()),
                _ => bail!("NATS did not store a message: {}", cause(&error)),
            },
        }
    }

    /// Calls the JetStream API. `None` if there is no such stream or message.
    async fn ask<T: DeserializeOwned>(&self, api: String, request: &impl Serialize) -> Result<Option<T>> {
        let refusal = match self.jetstream.request(api, request).await {
            Ok(Response::Ok(answer)) => return Ok(Some(answer)),
            Ok(Response::Err { error }) => error,
            Err(error) => {
                let has_jetstream = self.jetstream.client().server_info().jetstream;
                return Err(match error.kind() {
                    RequestErrorKind::NoResponders if !has_jetstream => no_jetstream(),
                    RequestErrorKind::NoResponders | RequestErrorKind::TimedOut => self.silence(),
                    _ => anyhow!("the connection to NATS failed: {}", cause(&error)),
                });
            }
        };
        match refusal.error_code() {
            ErrorCode::STREAM_NOT_FOUND | ErrorCode::NO_MESSAGE_FOUND => Ok(None),
            ErrorCode::JETSTREAM_NOT_ENABLED | ErrorCode::JETSTREAM_NOT_ENABLED_FOR_ACCOUNT => {
                Err(no_jetstream())
            }
            ErrorCode::STREAM_REPLICAS_NOT_SUPPORTED => {
                bail!(PermanentError(
                    "the NATS server is not in a cluster; set `replicas = 1` under [fleet]".into()
                ))
            }
            _ => bail!("JetStream says: {}", text::one_line(&refusal.to_string())),
        }
    }

    fn silence(&self) -> anyhow::Error {
        match self.forbidden.get() {
            Some(complaint) => {
                PermanentError(format!("NATS does not let this user do it: {complaint}")).into()
            }
            None => anyhow!("JetStream does not answer; most of its servers have to be up"),
        }
    }
}

fn options(settings: &FleetSettings) -> Result<ConnectOptions> {
    // Only the servers that the user named are tried, each once. Trying again is for the caller.
    let mut options = ConnectOptions::new()
        .name(settings.host.as_ref().map_or("sheepdog".into(), |host| format!("sheepdog on {host}")))
        .ignore_discovered_servers()
        .max_reconnects(settings.servers.len())
        .reconnect_delay_callback(|_| Duration::ZERO)
        .connection_timeout(REQUEST_TIMEOUT);
    options = match &settings.login {
        None => options,
        Some(Login::Token(file)) => options.token(secret(file)?),
        Some(Login::Password(user, file)) => options.user_and_password(user.clone(), secret(file)?),
        Some(Login::Credentials(file)) => (options.credentials(&(secret(file)? + "\n")).ok())
            .with_context(|| format!("{} is not a NATS credentials file", file.display()))?,
    };
    // The client would say that a file is missing, but not which.
    let present = |file: &Path| secret(file).map(|_| file.to_owned());
    if let Some(file) = &settings.tls_ca {
        options = options.add_root_certificates(present(file)?).require_tls(true);
    }
    if let Some((certificate, key)) = &settings.tls_identity {
        options = options.add_client_certificate(present(certificate)?, present(key)?).require_tls(true);
    }
    Ok(options)
}

fn secret(file: &Path) -> Result<String> {
    let read = || {
        let found = file.metadata()?;
        anyhow::ensure!(
            found.is_file() && found.len() <= LARGEST_SECRET,
            "it is not a file of at most 1 MiB"
        );
        text::decode(&std::fs::read(file)?).context("it is not text")
    };
    let text = read().with_context(|| format!("cannot read {}, which [fleet] names", file.display()))?;
    Ok(text.trim().into())
}

fn unreached(error: &ConnectError, settings: &FleetSettings) -> anyhow::Error {
    let (servers, cause) = (settings.servers.join(", "), cause(error));
    // A handshake that fails is reported as an error of I/O.
    let is_of_tls = error.kind() == ConnectErrorKind::Tls
        || ["certificate", "fatal alert", "tls"].iter().any(|word| cause.to_lowercase().contains(word));
    match error.kind() {
        ConnectErrorKind::AuthorizationViolation | ConnectErrorKind::Authentication => {
            PermanentError(refused(&servers, settings.login.as_ref())).into()
        }
        _ if is_of_tls => {
            let advice = "see `tls_ca`, `tls_cert` and `tls_key` under [fleet]";
            PermanentError(format!("TLS with NATS at {servers} failed ({cause}); {advice}")).into()
        }
        _ => anyhow!("cannot reach NATS at {servers}: {cause}"),
    }
}

fn refused(servers: &str, login: Option<&Login>) -> String {
    let (what, file) = match login {
        Some(Login::Credentials(file)) => ("the credentials".into(), file),
        Some(Login::Token(file)) => ("the token".into(), file),
        Some(Login::Password(user, file)) => (format!("the user {user:?} with the password"), file),
        None => {
            let ways = "`credentials`, `token_file`, or `user` and `password_file`";
            return format!("NATS at {servers} wants credentials; set {ways} under [fleet]");
        }
    };
    format!("NATS at {servers} refuses {what} in {}", file.display())
}

fn no_jetstream() -> anyhow::Error {
    let advice = "start it with `nats-server -js`, and enable JetStream for the account if it has accounts";
    PermanentError(format!("the NATS server has no JetStream; {advice}")).into()
}

/// The innermost error: those around it only repeat it.
fn cause(error: &dyn Error) -> String {
    error.source().map_or_else(|| text::one_line(&error.to_string()), cause)
}
