//! Tokens for the HTTP API.
//!
//! The user's token is a file in the home. A run's token is `run.AGENT.RUN.MAC`, keyed by the user's. It
//! therefore names its run, and nothing has to be stored to check it.

use std::fs;
use std::io::{self, Write};
use std::path::Path;

use anyhow::{Context, Result, ensure};
use hmac::{Hmac, KeyInit, Mac};
use sha2::Sha256;
use subtle::ConstantTimeEq;

use crate::model::{Name, RunId};
use crate::state::home::Home;
use crate::sys;

/// Where a run finds its token, and where `hook --url` looks for one.
pub const VARIABLE: &str = "SHEEPDOG_TOKEN";

/// A shorter file was damaged, and what is left of it could be guessed.
const SHORTEST: usize = 32;

/// Whom a token was given to.
#[derive(Clone, Debug, PartialEq)]
pub enum Bearer {
    User,
    Run(Name, RunId),
}

/// The user's token. It is made on first use, and is the same from then on.
pub fn of_user(home: &Home) -> Result<String> {
    let path = home.root().join("token");
    let text = fs::read_to_string(&path).or_else(|error| match error.kind() {
        io::ErrorKind::NotFound => create(home.root(), &path).and_then(|()| fs::read_to_string(&path)),
        _ => Err(error),
    });
    let token = text.with_context(|| format!("cannot use {}", path.display()))?.trim().to_owned();
    ensure!(
        token.len() >= SHORTEST && token.bytes().all(|byte| byte.is_ascii_graphic()),
        "{} holds no token; delete it, and a new one is made",
        path.display()
    );
    Ok(token)
}

/// Of several processes that get here at once, the first wins and the rest read what it wrote.
fn create(dir: &Path, path: &Path) -> io::Result<()> {
    let mut staged = tempfile::NamedTempFile::new_in(dir)?;
    staged.write_all(format!("{}\n", hex::encode(sys::random::<32>())).as_bytes())?;
    staged.as_file().sync_data()?;
    match staged.persist_noclobber(path) {
        Err(lost) if lost.error.kind() != io::ErrorKind::AlreadyExists => Err(lost.error),
        _ => sys::sync_dir(dir),
    }
}

pub fn of_run(user_token: &str, agent: &Name, run: &RunId) -> String {
    // A name holds no dot, so no two pairs give the same claim.
    let claim = format!("run.{agent}.{run}");
    let mac = Hmac::<Sha256>::new_from_slice(user_token.as_bytes()).expect("HMAC takes a key of any length");
    format!("{claim}.{}", hex::encode(mac.chain_update(&claim).finalize().into_bytes()))
}

/// The run that a token claims to be for. The claim is not verified.
pub fn claim(token: &str) -> Option<(Name, RunId)> {
    let (agent, run) = token.strip_prefix("run.")?.rsplit_once('.')?.0.split_once('.')?;
    Some((agent.parse().ok()?, RunId(run.into())))
}

/// Takes the same time however much of a wrong token is right.
pub fn verify(user_token: &str, given: &str) -> Option<Bearer> {
    let (expected, bearer) = match claim(given) {
        Some((agent, run)) => (of_run(user_token, &agent, &run), Bearer::Run(agent, run)),
        None => (user_token.to_owned(), Bearer::User),
    };
    bool::from(expected.as_bytes().ct_eq(given.as_bytes())).then_some(bearer)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_runs_token_is_good_for_that_run_and_that_home_only() {
        let (agent, run): (Name, _) = ("api".parse().unwrap(), RunId("r1".into()));
        let token = of_run("key", &agent, &run);
        assert_eq!(verify("key", &token), Some(Bearer::Run(agent, run)));
        assert_eq!(verify("other key", &token), None);
        for wrong in [&token.replace(".r1.", ".r2."), &token.replace(".api.", ".web."), "run.api.r1.", ""] {
            assert_eq!(verify("key", wrong), None, "{wrong}");
        }
    }

    #[test]
    fn all_who_ask_for_the_first_token_at_once_get_the_same() {
        let dir = tempfile::tempdir().unwrap();
        let home = Home::at(dir.path()).unwrap();
        let tokens = std::thread::scope(|scope| {
            [(); 8].map(|()| scope.spawn(|| of_user(&home).unwrap())).map(|thread| thread.join().unwrap())
        });
        assert!(tokens.iter().all(|token| *token == tokens[0]));
    }
}
