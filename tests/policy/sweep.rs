//! What the sweep reaps, and all that it never does.

use std::collections::BTreeMap;
use std::time::Duration;

use sheepdog::model::{Identity, Name, OrphanState, RunId, SweepCounters};
use sheepdog::policy::{AgentStatus, Candidate, Moment, ProcessInfo, Proof, ScanPurpose, Sweep};

const SWEEP: ScanPurpose = ScanPurpose::Sweep(Some(Duration::from_secs(90)));

fn process_info(pid: u32, command: &str) -> ProcessInfo {
    let arguments = shlex::split(command).unwrap();
    let name = arguments[0].rsplit('/').next().unwrap();
    ProcessInfo {
        identity: Identity { pid, ..Identity::default() },
        name: name.into(),
        arguments,
        is_cli_server: false,
    }
}

fn leftover(command: &str) -> Candidate {
    Candidate {
        process: process_info(7, command),
        ancestors: Vec::new(),
        agent: "a".parse().unwrap(),
        proof: Proof::Marker(RunId("old".into())),
        running_for: Duration::from_hours(9),
        memory: 1,
    }
}

fn below(ancestor: &str) -> Candidate {
    Candidate {
        ancestors: vec![process_info(6, "sh"), process_info(5, ancestor)],
        ..leftover("node server.js")
    }
}

fn agent(status: AgentStatus) -> BTreeMap<Name, AgentStatus> {
    [("a".parse().unwrap(), status)].into()
}

/// Whether two sweeps an hour apart reap it, whether `--reap` does, and how it is shown.
fn fate(candidate: Candidate, agents: Option<&BTreeMap<Name, AgentStatus>>) -> (bool, bool, Option<String>) {
    let (mut sweep, candidates) = (Sweep::default(), [candidate]);
    let shown = sweep.judge(&candidates, agents, SWEEP, Moment(0)).orphans.pop();
    let swept = sweep.judge(&candidates, agents, SWEEP, Moment(3_600_000));
    let asked = Sweep::default().judge(&candidates, agents, ScanPurpose::Reap, Moment(0));
    (!swept.to_reap.is_empty(), !asked.to_reap.is_empty(), shown.map(|it| it.note.unwrap_or_default()))
}

fn spared(why: &str) -> (bool, bool, Option<String>) {
    (false, false, Some(why.into()))
}

#[test]
fn a_leftover_is_reaped_only_once_it_has_stayed_one_for_orphan_age_across_sweeps() {
    let (mut sweep, agents, candidates) =
        (Sweep::default(), agent(AgentStatus::default()), [leftover("node")]);
    let mut at = |second: u64, candidates: &[Candidate]| {
        sweep.judge(candidates, Some(&agents), SWEEP, Moment(second * 1000)).orphans.pop().map(|it| it.state)
    };
    assert_eq!([at(0, &candidates), at(60, &candidates)], [Some(OrphanState::Watching); 2]);
    assert_eq!(at(70, &[]), None);
    assert_eq!([at(120, &candidates), at(180, &candidates)], [Some(OrphanState::Watching); 2]);
    assert_eq!(at(240, &candidates), Some(OrphanState::Reaping));
}

#[test]
fn a_new_process_with_the_same_pid_starts_its_own_clock() {
    let (mut sweep, agents, mut candidate) =
        (Sweep::default(), agent(AgentStatus::default()), leftover("node"));
    sweep.judge(&[candidate.clone()], Some(&agents), SWEEP, Moment(0));
    candidate.process.identity.start += 1;
    assert!(sweep.judge(&[candidate], Some(&agents), SWEEP, Moment(3_600_000)).to_reap.is_empty());
}

#[test]
fn one_that_is_being_reaped_is_left_to_it_and_a_failure_is_tried_again() {
    let (mut sweep, agents, candidates) =
        (Sweep::default(), agent(AgentStatus::default()), [leftover("node")]);
    let reaps = |sweep: &mut Sweep, purpose| {
        sweep.judge(&candidates, Some(&agents), purpose, Moment(0)).to_reap.len()
    };
    assert_eq!((reaps(&mut sweep, ScanPurpose::Reap), reaps(&mut sweep, ScanPurpose::Reap)), (1, 0));
    sweep.attempted(&candidates[0].process.identity, false);
    assert_eq!(reaps(&mut sweep, ScanPurpose::Sweep(Some(Duration::ZERO))), 1);
    sweep.attempted(&candidates[0].process.identity, true);
    assert_eq!(sweep.counters(), SweepCounters { candidates: 1, watching: 0, reaped: 1, failed: 1 });
}

#[test]
fn what_belongs_to_a_live_run_is_no_orphan() {
    let run = |id: &str| {
        agent(AgentStatus {
            live: Some((RunId(id.into()), Some(process_info(5, "claude").identity))),
            ..AgentStatus::default()
        })
    };
    assert_eq!(fate(leftover("node"), Some(&run("old"))), (false, false, None));
    assert_eq!(fate(below("claude"), Some(&run("new"))), (false, false, None));
    assert_eq!(fate(leftover("node"), Some(&run("new"))), (true, true, Some(String::new())));
}

#[test]
fn nothing_of_an_agent_that_is_starting_or_stopping_is_reaped() {
    let agents = agent(AgentStatus { is_in_flux: true, ..AgentStatus::default() });
    assert_eq!(fate(leftover("node"), Some(&agents)), spared("its agent is starting or stopping"));
}

#[test]
fn a_keep_rule_spares_a_process_and_all_below_it() {
    let agents = agent(AgentStatus { keep: vec!["*postgres -D *".into()], ..AgentStatus::default() });
    for candidate in [leftover("/usr/bin/postgres -D /var/db"), below("postgres -D db")] {
        assert_eq!(fate(candidate, Some(&agents)), spared("kept by the rule `*postgres -D *`"));
    }
}

/// Each recorded process as a leftover, and as the parent of one.
fn recorded(lines: &str) -> impl Iterator<Item = Candidate> {
    lines.lines().flat_map(|line| {
        let mut recorded: serde_json::Value = serde_json::from_str(line).unwrap();
        let arguments: Vec<String> = serde_json::from_value(recorded["arguments"].take()).unwrap();
        let process = ProcessInfo {
            name: recorded["name"].as_str().unwrap().into(),
            is_cli_server: sheepdog::kinds::is_shared_server(&arguments),
            arguments,
            ..process_info(5, "sh")
        };
        let child = leftover("node server.js");
        [Candidate { ancestors: vec![process.clone()], ..child.clone() }, Candidate { process, ..child }]
    })
}

#[test]
fn servers_that_other_programs_share_are_spared_with_all_below_them() {
    let agents = agent(AgentStatus::default());
    for candidate in recorded(include_str!("../fixtures/processes/shared.jsonl")) {
        let shared = spared("a server that other programs share");
        assert_eq!(fate(candidate.clone(), Some(&agents)), shared, "{candidate:?}");
    }
}

#[test]
fn their_clients_and_servers_of_a_run_s_own_are_reaped() {
    let agents = agent(AgentStatus::default());
    for candidate in recorded(include_str!("../fixtures/processes/unshared.jsonl")) {
        assert!(fate(candidate.clone(), Some(&agents)).0, "{candidate:?}");
    }
}

#[test]
fn sheepdog_s_own_processes_and_what_a_keeper_holds_are_left_alone() {
    let agents = agent(AgentStatus::default());
    assert_eq!(fate(leftover("sheepdog hook"), Some(&agents)), (false, false, None));
    assert_eq!(fate(below("sheepdog keeper a"), Some(&agents)), spared("a keeper is looking after it"));
}

#[test]
fn nothing_is_reaped_when_the_state_could_not_be_read() {
    assert_eq!(fate(leftover("node"), None), spared("sheepdog's own state could not be read"));
}

#[test]
fn leftovers_of_a_watched_or_a_removed_agent_are_reaped_only_on_request() {
    for agents in [agent(AgentStatus { is_watched: true, ..AgentStatus::default() }), BTreeMap::new()] {
        assert!(matches!(fate(leftover("node"), Some(&agents)), (false, true, Some(_))));
    }
}
