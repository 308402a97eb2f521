//! A keeper's work, done by the daemon for an agent that has no keeper.

use std::fs;

use crate::daemon::agents::Entry;
use crate::daemon::input::News;
use crate::model::{Identity, Leftover, Name, RunId};
use crate::process::evidence;
use crate::process::tree::{self, Ending, Marker};
use crate::protocol::keeper::{Capture, Evidence, KeeperSettings, Report};
use crate::state::home::{self, Home};
use crate::state::lock::Lock;

/// Saves a watched agent's evidence, and never a dump, which would pause its process.
pub fn capture(entry: &Entry, ticket: u64, capture: Capture) -> impl Future<Output = News> + use<> {
    let name = entry.agent().spec().name.clone();
    let request = evidence::Request {
        agent: Some(name.clone()),
        run: entry.agent().run_id().cloned(),
        process: entry.watch().process().cloned(),
        dump: false,
        ..capture.into()
    };
    async move {
        let result = match tokio::task::spawn_blocking(move || evidence::capture(&request)).await {
            Ok(Ok(saved)) => Ok(Evidence { path: saved.path, cause: saved.cause, dumped: false }),
            Ok(Err(error)) => Err(format!("{error:#}")),
            Err(panic) => Err(panic.to_string()),
        };
        News::Reported(name, Report::Captured { ticket, result, traced: false })
    }
}

/// Ends what is left of a run whose keeper is gone, and reports that as the keeper would have.
pub async fn clear_run(
    home: Home,
    name: Name,
    run: RunId,
    main: Option<Identity>,
    settings: KeeperSettings,
) -> News {
    let leftovers = end_escaped(&home, &name, &run, main, settings).await;
    News::Reported(name, Report::Cleared { run, leftovers })
}

/// The dead keeper's socket is removed last: for as long as it is there, something may be left.
pub async fn end_escaped(
    home: &Home,
    name: &Name,
    run: &RunId,
    main: Option<Identity>,
    settings: KeeperSettings,
) -> Vec<Leftover> {
    let dir = home.agent(name);
    let marker = Marker::new(home, name, run);
    let run = run.clone();
    let leftovers = tokio::task::spawn_blocking(move || {
        let lock = tree::look_reliably(|| Lock::read(&dir.running_lock())).filter(|lock| lock.run == run);
        let mut ending = Ending::of_run(main.or(lock.map(|lock| lock.process)), &settings, marker);
        tree::end_escaped(&mut ending, &dir);
        let _ = fs::remove_file(dir.running_lock());
        // If the lock is held, the socket is a newer keeper's.
        if let Ok(Some(_lock)) = home::try_lock(&dir.keeper_lock()) {
            let _ = fs::remove_file(dir.socket());
        }
        ending.leftovers()
    });
    leftovers.await.unwrap_or_default()
}
