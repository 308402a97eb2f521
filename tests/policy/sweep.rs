//! What the sweep reaps, and all that it never does.

use std::collections::BTreeMap;
use std::time::Duration;

use sheepdog::model::{Identity, Name, OrphanState, RunId, SweepCounters};
use sheepdog::policy::{Moment, Portrait, Proof, Purpose, Sighting, Standing, Sweep};

const SWEEP: Purpose = Purpose::Sweep(Some(Duration::from_secs(90)));

fn portrait(pid: u32, command: &str) -> Portrait {
    let arguments = shlex::split(command).unwrap();
    let name = arguments[0].rsplit('/').next().unwrap();
    Portrait { identity: Identity { pid, ..Identity::default() }, name: name.into(), arguments }
}

fn leftover(command: &str) -> Sighting {
    Sighting {
        process: portrait(7, command),
        ancestors: Vec::new(),
        agent: "a".parse().unwrap(),
        proof: Proof::Marker(RunId("old".into())),
        running_for: Duration::from_hours(9),
        memory: 1,
    }
}

fn below(ancestor: &str) -> Sighting {
    Sighting { ancestors: vec![portrait(6, "sh"), portrait(5, ancestor)], ..leftover("node server.js") }
}

fn agent(standing: Standing) -> BTreeMap<Name, Standing> {
    [("a".parse().unwrap(), standing)].into()
}

/// Whether two sweeps an hour apart reap it, whether `--reap` does, and how it is shown.
fn fate(sighting: Sighting, agents: Option<&BTreeMap<Name, Standing>>) -> (bool, bool, Option<String>) {
    let (mut sweep, sightings) = (Sweep::default(), [sighting]);
    let shown = sweep.judge(&sightings, agents, SWEEP, Moment(0)).orphans.pop();
    let swept = sweep.judge(&sightings, agents, SWEEP, Moment(3_600_000));
    let asked = Sweep::default().judge(&sightings, agents, Purpose::Reap, Moment(0));
    (!swept.to_reap.is_empty(), !asked.to_reap.is_empty(), shown.map(|it| it.note.unwrap_or_default()))
}

fn spared(why: &str) -> (bool, bool, Option<String>) {
    (false, false, Some(why.into()))
}

#[test]
fn a_leftover_is_reaped_only_once_it_has_stayed_one_for_orphan_age_across_sweeps() {
    let (mut sweep, agents, sightings) = (Sweep::default(), agent(Standing::default()), [leftover("node")]);
    let mut at = |second: u64, sightings: &[Sighting]| {
        sweep.judge(sightings, Some(&agents), SWEEP, Moment(second * 1000)).orphans.pop().map(|it| it.state)
    };
    assert_eq!([at(0, &sightings), at(60, &sightings)], [Some(OrphanState::Watching); 2]);
    assert_eq!(at(70, &[]), None);
    assert_eq!([at(120, &sightings), at(180, &sightings)], [Some(OrphanState::Watching); 2]);
    assert_eq!(at(240, &sightings), Some(OrphanState::Reaping));
}

#[test]
fn a_new_process_with_the_same_pid_starts_its_own_clock() {
    let (mut sweep, agents, mut sighting) = (Sweep::default(), agent(Standing::default()), leftover("node"));
    sweep.judge(&[sighting.clone()], Some(&agents), SWEEP, Moment(0));
    sighting.process.identity.start += 1;
    assert!(sweep.judge(&[sighting], Some(&agents), SWEEP, Moment(3_600_000)).to_reap.is_empty());
}

#[test]
fn one_that_is_being_reaped_is_left_to_it_and_a_failure_is_tried_again() {
    let (mut sweep, agents, sightings) = (Sweep::default(), agent(Standing::default()), [leftover("node")]);
    let reaps =
        |sweep: &mut Sweep, purpose| sweep.judge(&sightings, Some(&agents), purpose, Moment(0)).to_reap.len();
    assert_eq!((reaps(&mut sweep, Purpose::Reap), reaps(&mut sweep, Purpose::Reap)), (1, 0));
    sweep.attempted(&sightings[0].process.identity, false);
    assert_eq!(reaps(&mut sweep, Purpose::Sweep(Some(Duration::ZERO))), 1);
    sweep.attempted(&sightings[0].process.identity, true);
    assert_eq!(sweep.counters, SweepCounters { candidates: 1, watching: 0, reaped: 1, failed: 1 });
}

#[test]
fn what_belongs_to_a_live_run_is_no_orphan() {
    let run = |id: &str| {
        agent(Standing {
            live: Some((RunId(id.into()), Some(portrait(5, "claude").identity))),
            ..Standing::default()
        })
    };
    assert_eq!(fate(leftover("node"), Some(&run("old"))), (false, false, None));
    assert_eq!(fate(below("claude"), Some(&run("new"))), (false, false, None));
    assert_eq!(fate(leftover("node"), Some(&run("new"))), (true, true, Some(String::new())));
}

#[test]
fn nothing_of_an_agent_that_is_starting_or_stopping_is_reaped() {
    let agents = agent(Standing { is_in_flux: true, ..Standing::default() });
    assert_eq!(fate(leftover("node"), Some(&agents)), spared("its agent is starting or stopping"));
}

#[test]
fn a_keep_rule_spares_a_process_and_all_below_it() {
    let agents = agent(Standing { keep: vec!["*postgres -D *".into()], ..Standing::default() });
    for sighting in [leftover("/usr/bin/postgres -D /var/db"), below("postgres -D db")] {
        assert_eq!(fate(sighting, Some(&agents)), spared("kept by the rule `*postgres -D *`"));
    }
}

/// Each recorded process as a leftover, and as the parent of one.
fn recorded(lines: &str) -> impl Iterator<Item = Sighting> {
    lines.lines().flat_map(|line| {
        let mut recorded: serde_json::Value = serde_json::from_str(line).unwrap();
        let process = Portrait {
            name: recorded["name"].as_str().unwrap().into(),
            arguments: serde_json::from_value(recorded["arguments"].take()).unwrap(),
            ..portrait(5, "sh")
        };
        let child = leftover("node server.js");
        [Sighting { ancestors: vec![process.clone()], ..child.clone() }, Sighting { process, ..child }]
    })
}

#[test]
fn servers_that_other_programs_share_are_spared_with_all_below_them() {
    let agents = agent(Standing::default());
    for sighting in recorded(include_str!("../fixtures/processes/shared.jsonl")) {
        let shared = spared("a server that other programs share");
        assert_eq!(fate(sighting.clone(), Some(&agents)), shared, "{sighting:?}");
    }
}

#[test]
fn their_clients_and_servers_of_a_run_s_own_are_reaped() {
    let agents = agent(Standing::default());
    for sighting in recorded(include_str!("../fixtures/processes/unshared.jsonl")) {
        assert!(fate(sighting.clone(), Some(&agents)).0, "{sighting:?}");
    }
}

#[test]
fn sheepdog_s_own_processes_and_what_a_keeper_holds_are_left_alone() {
    let agents = agent(Standing::default());
    assert_eq!(fate(leftover("sheepdog hook"), Some(&agents)), (false, false, None));
    assert_eq!(fate(below("sheepdog keeper a"), Some(&agents)), spared("a keeper is looking after it"));
}

#[test]
fn nothing_is_reaped_when_the_state_could_not_be_read() {
    assert_eq!(fate(leftover("node"), None), spared("sheepdog's own state could not be read"));
}

#[test]
fn leftovers_of_a_watched_or_a_removed_agent_are_reaped_only_on_request() {
    for agents in [agent(Standing { is_watched: true, ..Standing::default() }), BTreeMap::new()] {
        assert!(matches!(fate(leftover("node"), Some(&agents)), (false, true, Some(_))));
    }
}
