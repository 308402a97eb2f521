//! Events, from the hook to the store and back out of a recording.

use std::fs::{self, File};
use std::io::{BufRead, BufReader, BufWriter, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::path::PathBuf;
use std::process::Command;
use std::time::Instant;

use anyhow::{Context, Result, ensure};
use serde_json::{Value, json};

use crate::arena::{Readings, prepare, turn};
use crate::meter::{self, Process, total};
use crate::scene::{PATIENCE, Scene, pause, timed};
use crate::supervisor;

/// The agents whose events are in the spool and the store.
const AGENTS: usize = 10;
const BACKLOG: usize = 20_000;

/// The start or the end of a tool call, in about 1 KB, as Claude Code tells it.
fn payload(number: usize) -> Value {
    let (call, session) = (number / 2, "45d7ebc3-61d2-4b8e-9f0a-3c1e5a7b9d24");
    let mut payload = json!({
        "hook_event_name": "PreToolUse",
        "session_id": session,
        "transcript_path": format!("/home/me/.claude/projects/-src-shop/{session}.jsonl"),
        "cwd": "/src/shop",
        "tool_name": "Bash",
        "tool_use_id": format!("toolu_{call:024}"),
        "tool_input": {"command": format!("cargo test case_{call}"), "description": "Run a test. ".repeat(55)},
    });
    if number % 2 == 1 {
        payload["hook_event_name"] = "PostToolUse".into();
        payload["tool_response"] = json!({"stdout": format!("case_{call} ... ok"), "stderr": ""});
    }
    payload
}

/// Runs hooks as a live run of an agent does.
pub struct Sender {
    agent: String,
    run: String,
}

impl Sender {
    pub fn of(scene: &Scene, agent: &str) -> Result<Self> {
        let status: Value = serde_json::from_str(&scene.run(&format!("sheepdog status {agent} --json"))?)?;
        Ok(Self { agent: agent.into(), run: status["run"].as_str().context("it has no run")?.into() })
    }

    pub fn send(&self, scene: &Scene, number: usize) -> Result<f64> {
        let mut hook = scene.command("sheepdog hook");
        time_with_payload(hook.env("SHEEPDOG_AGENT", &self.agent).env("SHEEPDOG_RUN", &self.run), number)
    }
}

fn time_with_payload(command: &mut Command, number: usize) -> Result<f64> {
    let (reader, mut writer) = std::io::pipe()?;
    writer.write_all(payload(number).to_string().as_bytes())?;
    drop(writer);
    command.stdin(reader);
    timed(|| {
        ensure!(command.status()?.success(), "{command:?} failed");
        Ok(())
    })
}

fn start_agents(scene: &Scene, count: usize) -> Result<Vec<Sender>> {
    supervisor::start("sheepdog", scene, &scene.child("exec sleep 1000")?, 0..count)?;
    (0..count).map(|number| Sender::of(scene, &format!("c{number}"))).collect()
}

/// The wall time of a process that delivers one event. The floor is `true`, and a sync of a new file.
pub fn hook(contender: &str, scene: &Scene) -> Result<()> {
    const EVENTS: usize = 400;
    let sample = |deliver: &dyn Fn(usize) -> Result<f64>| {
        (0..EVENTS).try_for_each(|number| {
            turn(|| {
                // The last contender's daemon may still be at work.
                pause(0.003);
                Ok(vec![("hook", deliver(number)?)])
            })
        })
    };
    match contender {
        "sheepdog" => {
            let senders = prepare(|| start_agents(scene, 1))?;
            sample(&|number| senders[0].send(scene, number))?;
            let stored = scene.run("sheepdog events --json")?.matches(r#""type":"hook""#).count();
            ensure!(stored == EVENTS, "{stored} of {EVENTS} events were stored");
            Ok(())
        }
        "curl" => {
            scene.run("ip link set lo up")?;
            let server = TcpListener::bind("127.0.0.1:0")?;
            let line = format!("curl -sf --data-binary @- http://{}/", server.local_addr()?);
            std::thread::spawn(move || server.incoming().try_for_each(|client| answer(client?)));
            sample(&|number| time_with_payload(&mut scene.command(&line), number))
        }
        _ => sample(&|number| {
            let text = payload(number).to_string();
            let sync = timed(|| {
                let mut file = File::create(number.to_string())?;
                Ok(file.write_all(text.as_bytes()).and_then(|()| file.sync_data())?)
            });
            Ok(sync? + time_with_payload(&mut scene.command("true"), number)?)
        }),
    }
}

/// Takes a request, and keeps nothing of it.
fn answer(mut client: TcpStream) -> Result<()> {
    let (mut request, mut length) = (BufReader::new(&client), 0);
    for line in (&mut request).lines().map_while(Result::ok).take_while(|line| !line.is_empty()) {
        length = line.strip_prefix("Content-Length: ").map_or(Ok(length), str::parse)?;
    }
    request.read_exact(&mut vec![0; length])?;
    Ok(client.write_all(b"HTTP/1.1 204 No Content\r\n\r\n")?)
}

/// A daemon starts with a backlog in its spool and many events in its store, while a person runs `ls`.
pub fn store(contender: &str, scene: &Scene) -> Result<()> {
    let stored = supervisor::size(contender).unwrap_or(1_000_000);
    let models = prepare(|| {
        let senders = start_agents(scene, AGENTS)?;
        senders[0].send(scene, 0)?;
        scene.run("sheepdog events")?;
        scene.run("sheepdog daemon stop")?;
        fill_store(stored)?;
        (0..2).try_for_each(|half| senders.iter().try_for_each(|it| it.send(scene, half).map(drop)))?;
        take_from_spool()
    })?;
    (0..3).try_for_each(|round| {
        turn(|| {
            let (before, last_id) = (count_hooks()?, fill_spool(&models, round)?);
            let readings = take_backlog(scene, &last_id)?;
            scene.run("sheepdog daemon stop")?;
            ensure!(count_hooks()? - before == BACKLOG as i64, "the backlog was not stored exactly once");
            Ok(readings)
        })
    })
}

fn take_backlog(scene: &Scene, last_id: &str) -> Result<Readings> {
    let (began, mut slowest) = (Instant::now(), 0.0f64);
    scene.run("sheepdog daemon start")?;
    let store = rusqlite::Connection::open("home/store.db")?;
    let mut rate_until = |is_done: &dyn Fn() -> Result<bool>| -> Result<f64> {
        while !is_done()? {
            ensure!(began.elapsed() < PATIENCE, "the backlog is still there");
            slowest = slowest.max(timed(|| scene.run("sheepdog ls"))?);
            pause(0.02);
        }
        Ok(BACKLOG as f64 / began.elapsed().as_secs_f64())
    };
    let stored =
        rate_until(&|| Ok(store.prepare("SELECT 1 FROM events WHERE id = ?")?.exists([last_id])?))?;
    let deleted = rate_until(&|| Ok(!spooled(BACKLOG - 1).exists()))?;
    let cpu = total(meter::in_role("daemon"), Process::cpu) / BACKLOG as f64;
    Ok(vec![("intake", stored), ("deletion", deleted), ("intake each", cpu), ("busy list", slowest)])
}

/// Copies the one hook event that is there, with ids that sort by time as real ones do.
fn fill_store(events: usize) -> Result<()> {
    let copies = "
        WITH RECURSIVE numbers(n) AS (SELECT 1 UNION ALL SELECT n + 1 FROM numbers WHERE n < ?1),
            model AS MATERIALIZED (SELECT * FROM events WHERE type = 'hook' LIMIT 1)
        INSERT INTO events (id, time, agent, run, type, data)
        SELECT format('%012x%016x', time - ?1 + n, random()), time, 'c' || (n % ?2), run, type, data
        FROM numbers, model";
    let copied =
        rusqlite::Connection::open("home/store.db")?.execute(copies, [events as i64, AGENTS as i64])?;
    ensure!(copied == events, "the store holds no hook event to copy");
    Ok(())
}

fn count_hooks() -> Result<i64> {
    let store = rusqlite::Connection::open("home/store.db")?;
    Ok(store.query_row("SELECT count(*) FROM events WHERE type = 'hook'", [], |row| row.get(0))?)
}

fn take_from_spool() -> Result<Vec<Value>> {
    let mut paths: Vec<_> = fs::read_dir("home/spool")?.flatten().map(|entry| entry.path()).collect();
    paths.sort();
    let take = |path| {
        Ok(serde_json::from_slice(&fs::read(path).and_then(|it| fs::remove_file(path).map(|()| it))?)?)
    };
    paths.iter().map(take).collect()
}

/// Writes variations on what real hooks wrote, since so many would take minutes to run. Returns the last id.
fn fill_spool(models: &[Value], round: usize) -> Result<String> {
    let mut id = String::new();
    for (number, model) in models.iter().cycle().take(BACKLOG).enumerate() {
        let (mut event, call) = (model.clone(), round * BACKLOG + number / models.len());
        id = format!("{:012x}{:016x}", jiff::Timestamp::now().as_millisecond(), fastrand::u64(..));
        event["id"] = id.as_str().into();
        event["hook"]["tool_use_id"] = format!("toolu_{call:024}").into();
        event["hook"]["input_digest"] = format!("{call:016x}").into();
        fs::write(spooled(number), event.to_string())?;
    }
    // A file that has blocks on the disk costs more to delete.
    ensure!(Command::new("sync").args(["--file-system", "."]).status()?.success(), "cannot sync");
    Ok(id)
}

fn spooled(number: usize) -> PathBuf {
    format!("home/spool/00000000-{number:020}-00000000.json").into()
}

pub fn replay(_: &str, scene: &Scene) -> Result<()> {
    prepare(|| {
        let mut recording = BufWriter::new(File::create("recording")?);
        for number in 0..100_000 {
            writeln!(recording, "{}", json!({"t": number, "payload": payload(number)}))?;
        }
        Ok(recording.flush()?)
    })?;
    let run = || scene.run("sheepdog replay recording --kind claude --json");
    (0..3).try_for_each(|_| turn(|| Ok(vec![("replay", timed(run)?)])))
}
