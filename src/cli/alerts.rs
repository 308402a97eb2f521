//! `alerts`: testing the receivers, and listing, retrying or clearing the alerts that have not reached them.

use std::collections::HashMap;

use anyhow::{Context as _, Result, bail};
use jiff::Timestamp;
use serde::Serialize;

use super::Context;
use super::print::{self, BAD, BOLD, GOOD, PLAIN, WARY};
use crate::alerts::{Alert, Letter, Order, Receiver, letters_of};
use crate::client::http;
use crate::client::{Connection, PATIENCE};
use crate::config::Config;
use crate::model::{Event, Name, Topic, text};
use crate::protocol::api::{DaemonInfo, Request};
use crate::state::home::Home;
use crate::sys;

#[derive(clap::Args)]
pub struct Options {
    #[command(subcommand)]
    verb: Verb,
}

#[derive(clap::Subcommand)]
enum Verb {
    /// Send a trial alert to each receiver in config.toml now; exits 1 if one does not take it
    Test,
    /// List the alerts that are still being tried, and the dead ones that have been given up on
    Ls,
    /// Try every pending and dead alert again now
    Retry,
    /// Forget the dead alerts
    Clear,
}

pub fn alerts(cx: &mut Context, options: Options) -> Result<u8> {
    match options.verb {
        Verb::Test => test(cx),
        Verb::Ls => ls(cx),
        Verb::Retry => order(cx, Order::Retry),
        Verb::Clear => order(cx, Order::Clear),
    }
}

#[derive(Serialize)]
struct Trial {
    receiver: String,
    on: Vec<Topic>,
    delivered: bool,
    error: Option<String>,
}

fn test(cx: &Context) -> Result<u8> {
    let home = &cx.home;
    let config = Config::load(&cx.home)?;
    if config.alerts.is_empty() {
        bail!(
            "there is no receiver; add an [[alerts]] table with `desktop = true`, a `webhook` or a `command` to {}",
            home.config().display()
        );
    }
    let time = Timestamp::now();
    let mut alert = Alert {
        id: Event::new_id(time, u64::from_ne_bytes(sys::random())),
        time,
        agent: None,
        on: Topic::NeedsYou,
        message: "This is a test. Alerts about your agents will arrive here.".into(),
        url: None,
        question: None,
    };
    let daemon = running_daemon(home);
    alert.link(config.daemon.public_url.as_deref(), daemon.as_ref().and_then(|it| it.listen.as_deref()));
    if let Some(name) = daemon.and_then(|daemon| differing_variable(daemon.pid)) {
        cx.out.note(format_args!(
            "{name} is not the same here as in the daemon, so real alerts may fare otherwise; to give the daemon \
             this shell's, run `sheepdog daemon stop` and `sheepdog daemon start`, or `sheepdog service install` again"
        ));
    }
    let attempt = |receiver: &Receiver| {
        let on = receiver.on.first().copied().unwrap_or(alert.on);
        let error = receiver.send(&Alert { on, ..alert.clone() }, home).err().map(|failure| failure.why);
        Trial { receiver: receiver.name(), on: receiver.on.clone(), delivered: error.is_none(), error }
    };
    let trials: Vec<Trial> = std::thread::scope(|scope| {
        let threads: Vec<_> = config.alerts.iter().map(|it| scope.spawn(|| attempt(it))).collect();
        threads.into_iter().map(|thread| thread.join().expect("an attempt does not panic")).collect()
    });
    let row = |trial: &Trial| {
        let topics: Vec<_> = trial.on.iter().map(|topic| topic.word()).collect();
        let result =
            trial.error.as_ref().map_or((GOOD, "delivered".into()), |why| (BAD, format!("failed: {why}")));
        vec![(BOLD, trial.receiver.clone()), (PLAIN, topics.join(",")), result]
    };
    cx.out.show(&trials, |trials| print::table(&["RECEIVER", "ON", "RESULT"], trials.iter().map(row)))?;
    Ok(u8::from(trials.iter().any(|trial| !trial.delivered)))
}

/// Asks the daemon about itself, if one is running. Never starts one.
fn running_daemon(home: &Home) -> Option<DaemonInfo> {
    let deadline = std::time::Instant::now() + PATIENCE;
    let answer = Connection::open(&home.socket()).ok()?.call::<DaemonInfo>(&Request::Ping, Some(deadline));
    answer.ok()?.ok()
}

/// A variable that affects webhooks, and that has a different value in the daemon.
fn differing_variable(daemon: u32) -> Option<&'static str> {
    let theirs: HashMap<_, _> = sys::inspect::environment(daemon).into_iter().collect();
    let ours: HashMap<_, _> = http::variables().map(|(name, it)| (name, it.display().to_string())).collect();
    // Windows has one variable for both spellings.
    let mut names = http::variable_names().filter(|name| cfg!(unix) || name.starts_with(char::is_uppercase));
    names.find(|name| !theirs.is_empty() && theirs.get(*name).filter(|it| !it.is_empty()) != ours.get(name))
}

#[derive(Serialize)]
struct Listed {
    #[serde(flatten)]
    alert: Alert,
    receiver: String,
    state: &'static str,
    attempts: u32,
    next_attempt: Option<Timestamp>,
    error: Option<String>,
}

fn ls(cx: &Context) -> Result<u8> {
    let list = |Letter { alert, receiver, attempts, due, error, .. }| {
        let state = if due.is_some() { "pending" } else { "dead" };
        Listed { alert, receiver, state, attempts, next_attempt: due, error }
    };
    let letters: Vec<Listed> = letters_of(&cx.home)?.into_iter().map(list).collect();
    if letters.is_empty() {
        cx.out.note("no alert is pending or dead");
    }
    let row = |letter: &Listed| {
        vec![
            (if letter.next_attempt.is_some() { WARY } else { BAD }, letter.state.into()),
            (PLAIN, print::age(letter.alert.time)),
            (BOLD, letter.alert.agent.as_ref().map_or("-", Name::as_str).into()),
            (PLAIN, letter.alert.on.to_string()),
            (PLAIN, text::cut(&letter.alert.message, 30)),
            (PLAIN, letter.receiver.clone()),
            (PLAIN, letter.attempts.to_string()),
            (PLAIN, letter.error.clone().unwrap_or_default()),
        ]
    };
    let header = ["STATE", "AGE", "AGENT", "ON", "MESSAGE", "RECEIVER", "TRIES", "ERROR"];
    cx.out.show(&letters, |letters| match letters.is_empty() {
        true => String::new(),
        false => print::table(&header, letters.iter().map(row)),
    })?;
    Ok(0)
}

fn order(cx: &mut Context, order: Order) -> Result<u8> {
    let letters = letters_of(&cx.home)?;
    let count = letters.iter().filter(|letter| order == Order::Retry || letter.is_dead()).count();
    if count > 0 {
        let marker = order.marker(&cx.home);
        std::fs::write(&marker, "").with_context(|| format!("cannot write {}", marker.display()))?;
        cx.daemon.ask::<DaemonInfo>(&Request::Ping).inspect_err(|_| _ = std::fs::remove_file(&marker))?;
    }
    cx.out.show(&serde_json::json!({"count": count}), |_| match (order, count) {
        (Order::Retry, 0) => "no alert is pending or dead".into(),
        (Order::Retry, _) => {
            format!("trying {} again; `sheepdog alerts ls` shows what is left", text::count(count, "alert"))
        }
        (Order::Clear, _) => format!("forgot {}", text::count(count, "dead alert")),
    })?;
    Ok(0)
}
