//! `--url`: attempts, verdicts and what is final.

use crate::mock::{Answer, Mock};
use crate::scene::{ADVISORY, VITAL, feed, hook, payload, set_aside, spooled, unshared, waiting};
use crate::support::{Outcome, Sandbox, Signal, signal, until};

/// Asserts a line for each attempt, and then the verdict.
#[track_caller]
fn assert_story(stderr: &str, attempts: usize, verdict: &str) {
    let lines: Vec<_> = stderr.lines().collect();
    assert!(lines.len() == attempts + 1 && lines[attempts].contains(verdict), "{stderr}");
    assert!(
        (0..attempts).all(|index| lines[index].contains(&format!("attempt {} of", index + 1))),
        "{stderr}"
    );
}

#[test]
fn an_event_is_posted_with_the_token_and_starts_no_daemon() {
    let (mut sandbox, mock) = (Sandbox::new(), Mock::status(200));
    sandbox.set("SHEEPDOG_TOKEN", "sesame");
    for url in [mock.url.clone(), format!("{}/", mock.url), format!("{}/hooks", mock.url)] {
        assert_story(&hook(&sandbox, &["--url", &url], payload(VITAL, "a")), 1, "was delivered");
    }
    assert_eq!(mock.taken(), ["a"; 3]);
    for post in mock.posts() {
        assert!(
            post.head.starts_with("post /hooks ") && post.head.contains("authorization: bearer sesame\r\n")
        );
    }
    assert!(waiting(&sandbox).is_empty() && !sandbox.home.join("daemon.log").exists());
}

#[test]
fn an_event_is_in_the_spool_before_it_is_posted() {
    let (sandbox, mock) = (Sandbox::new(), Mock::answering(&[Answer::Silence]));
    let stdin = std::fs::File::open(sandbox.write("payload", payload(VITAL, "a"))).unwrap();
    let mut child = sandbox.command(&["hook", "--url", &mock.url]).stdin(stdin).spawn().unwrap();
    until("the post", || !mock.posts().is_empty());
    child.kill().unwrap();
    Outcome::of(child);
    assert_eq!(spooled(&sandbox), [mock.posts()[0].event.clone()]);
}

#[test]
fn a_stop_is_retried_under_one_id_until_it_is_taken() {
    let mock = Mock::answering(&[Answer::HangUp, Answer::Status(503), Answer::Status(202)]);
    let sandbox = Sandbox::new();
    assert_story(&hook(&sandbox, &["--url", &mock.url], payload(VITAL, "a")), 3, "was delivered");
    assert!(mock.posts().iter().all(|post| post.event == mock.posts()[0].event));
    assert!(waiting(&sandbox).is_empty());
}

#[test]
fn what_may_pass_is_tried_three_times_for_a_stop_and_once_otherwise_and_then_kept() {
    let statuses = [500, 502, 503, 408, 429].map(Answer::Status);
    for answer in statuses.into_iter().chain([Answer::HangUp, Answer::Silence, Answer::Drip]) {
        for (event, attempts) in [(VITAL, 3), (ADVISORY, 1)] {
            let (sandbox, mock) = (Sandbox::new(), Mock::answering(std::slice::from_ref(&answer)));
            let stderr = hook(&sandbox, &["--url", &mock.url], payload(event, "a"));
            assert_story(&stderr, attempts, "stays in the spool");
            until("each attempt to arrive", || mock.posts().len() == attempts);
            assert_eq!((waiting(&sandbox), set_aside(&sandbox)), (vec!["a".into()], 0), "{answer:?}");
        }
    }
}

#[test]
#[cfg_attr(not(target_os = "linux"), ignore = "needs namespaces")]
fn a_lookup_that_never_ends_and_a_network_that_is_down_are_attempts_like_any_other() {
    for (host, error) in [("box.invalid", "timeout"), ("127.0.0.1", "unreachable")] {
        // The resolver waits for ever to open a pipe that has no writer.
        let setup = "rm -f hosts && mkfifo hosts && mount --bind hosts /etc/hosts";
        let (sandbox, script) = (Sandbox::new(), format!("exec \"$0\" hook --url http://{host}:7070"));
        let Some(mut command) = unshared(&sandbox, &["-rmn"], setup, &script) else { return };
        let stderr = feed(&mut command, payload(VITAL, "a"));
        assert_story(&stderr, 3, "stays in the spool");
        assert!(stderr.contains(error), "{stderr}");
    }
}

#[test]
fn any_other_refusal_is_final_and_set_aside() {
    for status in [400, 401, 403, 404, 413, 422] {
        let (sandbox, mock) = (Sandbox::new(), Mock::status(status));
        assert_story(&hook(&sandbox, &["--url", &mock.url], payload(VITAL, "a")), 1, "set aside");
        assert_eq!((waiting(&sandbox).len(), set_aside(&sandbox)), (0, 1), "{status}");
    }
}

#[test]
fn neither_a_redirect_nor_a_proxy_is_followed() {
    let (mut sandbox, elsewhere) = (Sandbox::new(), Mock::status(200));
    let mock = Mock::answering(&[Answer::Redirect(format!("{}/hooks", elsewhere.url))]);
    for key in ["http_proxy", "https_proxy", "all_proxy"] {
        sandbox.set(key, &elsewhere.url).set(&key.to_uppercase(), &elsewhere.url);
    }
    assert_story(&hook(&sandbox, &["--url", &mock.url], payload(VITAL, "a")), 1, "set aside");
    assert_eq!((mock.posts().len(), elsewhere.posts().len()), (1, 0));
}

#[test]
fn the_token_is_never_printed_and_the_users_is_never_spooled() {
    let mock = Mock::status(500);
    let with_password = mock.url.replace("//", "//user:sesame@");
    for token in ["sesame", "sesame\nopen", "sesame é"] {
        let mut sandbox = Sandbox::new();
        sandbox.set("SHEEPDOG_TOKEN", token);
        for url in [&mock.url, &with_password, "sesame"] {
            let stderr = hook(&sandbox, &["--url", url, "--token=sesame"], payload(ADVISORY, "a"));
            assert!(!stderr.contains("sesame"), "{stderr}");
        }
        assert!(!format!("{:?}", spooled(&sandbox)).contains("sesame"));
    }
}

#[test]
fn a_mistaken_address_costs_no_event() {
    let sandbox = Sandbox::new();
    for arguments in [&["--url"][..], &["--url="], &["--url", "nonsense"], &["--url", "--kind", "claude"]] {
        let stderr = hook(&sandbox, arguments, payload(VITAL, "a"));
        assert!(stderr.contains("--url is not like") && !stderr.contains("attempt"), "{stderr}");
        assert!(stderr.contains("stays in the spool"), "{stderr}");
    }
    assert_eq!(waiting(&sandbox), ["a"; 4]);
}

#[test]
fn an_event_that_only_the_local_daemon_took_is_not_called_delivered() {
    let (sandbox, mock) = (Sandbox::new(), Mock::answering(&[Answer::Silence]));
    let stdin = std::fs::File::open(sandbox.write("payload", payload(VITAL, "a"))).unwrap();
    let child = sandbox.command(&["hook", "--url", &mock.url]).stdin(stdin).spawn().unwrap();
    until("the post", || !mock.posts().is_empty());
    signal(child.id(), Signal::STOP);
    sandbox.nth_event("claude-s1", "hook", 1);
    until("the daemon to empty the spool", || sandbox.home.join("spool").read_dir().unwrap().count() == 0);
    signal(child.id(), Signal::CONT);
    let stderr = Outcome::of(child).stderr;
    assert!(stderr.contains("the daemon of this home") && !stderr.contains("was delivered"), "{stderr}");
}
