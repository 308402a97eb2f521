//! Files that a crash, a full disk or another program may have left in any state.

use std::{fs, io};

use sheepdog::kinds::parse;
use sheepdog::model::State;
use sheepdog::state::lock::classify;
use sheepdog::state::spool::Spool;

use super::{is_alike, marked, unmarked};

pub fn spool(bytes: &[u8]) {
    let dir = tempfile::tempdir().unwrap();
    let spool = Spool::at(dir.path().into());
    fs::write(dir.path().join("entry.json"), bytes).unwrap();
    match spool.entries()[0].read_with_token() {
        // Any other error would leave the entry to be tried for ever.
        Err(error) => assert_eq!(error.kind(), io::ErrorKind::InvalidData),
        Ok(read) => {
            let (event, token) = &read;
            parse::hook(event.kind, &event.hook);
            let again =
                spool.put_with_token(event, true, token.as_deref()).unwrap().read_with_token().unwrap();
            assert!(is_alike(&again, &read), "{read:?} reads back as {again:?}");
        }
    }
}

pub fn lock(bytes: &[u8]) {
    let file = tempfile::NamedTempFile::new().unwrap();
    let judge = |bytes: &[u8]| {
        fs::write(&file, bytes).unwrap();
        classify(file.path())
    };
    let verdict = judge(bytes);
    match verdict.state {
        State::Stopped => panic!("a file that exists is stopped"),
        State::Running => assert!(verdict.pid.is_some_and(|pid| (1..=i32::MAX.into()).contains(&pid))),
        State::Stale => {}
    }
    // Only the pid is compared: its process may start or end meanwhile.
    if let Some(text) = unmarked(bytes) {
        for spelling in marked(text).into_iter().chain([text.replace('\n', "\r\n").into_bytes()]) {
            assert_eq!(judge(&spelling).pid, verdict.pid);
        }
    }
}
