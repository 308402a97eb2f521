//! A spool that cannot be written.

use crate::mock::Mock;
use crate::scene::{VITAL, feed, payload, unshared};
use crate::support::{SHEEPDOG, Sandbox};

const MOUNT: &str = "mkdir -p $SHEEPDOG_HOME && mount -t tmpfs -o size=64k,mode=700 none $SHEEPDOG_HOME \
                     && cd $SHEEPDOG_HOME && touch daemon.stopped";

/// How to spoil the disk, and what the system then says.
const FAULTS: [(&str, &str); 2] =
    [("! cat /dev/zero > filler 2> /dev/null", "No space left"), ("mount -o remount,ro,bind .", "Read-only")];

#[test]
#[cfg_attr(not(target_os = "linux"), ignore = "needs namespaces")]
fn a_full_or_read_only_disk_is_reported() {
    for (fault, error) in FAULTS {
        let (sandbox, setup) = (Sandbox::new(), format!("{MOUNT} && {fault}"));
        // Stdout would show a part of the event that was left behind.
        let script = "\"$0\" hook && find . -path './spool/*'";
        let Some(mut command) = unshared(&sandbox, &["-rm"], &setup, script) else { return };
        let stderr = feed(&mut command, payload(VITAL, "a"));
        assert!(stderr.contains("SubagentStop event is lost") && stderr.contains(error), "{stderr}");
    }
}

#[test]
#[cfg_attr(not(target_os = "linux"), ignore = "needs namespaces")]
fn an_event_that_cannot_be_spooled_is_still_posted_after_those_before_it() {
    for (fault, error) in FAULTS {
        let (sandbox, mock) = (Sandbox::new(), Mock::status(200));
        let setup = format!("{MOUNT} && echo '{}' | \"$0\" hook && {fault}", payload(VITAL, "1"));
        let script = format!("\"$0\" hook --url {}", mock.url);
        let Some(mut command) = unshared(&sandbox, &["-rm"], &setup, &script) else { return };
        let stderr = feed(&mut command, payload(VITAL, "2"));
        assert!(stderr.contains(error) && stderr.contains("was delivered"), "{stderr}");
        assert_eq!(mock.taken(), ["1", "2"]);
    }
}

#[test]
fn an_event_that_is_neither_spooled_nor_taken_is_said_to_be_lost() {
    let (sandbox, mock) = (Sandbox::new(), Mock::status(503));
    let mut command = sandbox.program("sh");
    command.args(["-c", "ulimit -f 0; exec \"$0\" hook --url \"$1\"", SHEEPDOG, &mock.url]);
    let stderr = feed(&mut command, payload(VITAL, "a"));
    assert!(stderr.contains("attempt 3 of 3") && stderr.contains("is lost"), "{stderr}");
}
