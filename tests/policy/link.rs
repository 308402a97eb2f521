//! The dealings with a keeper that the simulation does not reach: old and moved keepers, and lost commits.

use sheepdog::model::{Identity, Phase, RunId, Size};
use sheepdog::policy::link::{Correction, Delivery, Link, News, Unreachable, Withheld};
use sheepdog::policy::{Agent, Observation};
use sheepdog::protocol::api::Stopper;
use sheepdog::protocol::keeper::{
    Command, Hello, Input, KeeperSettings, Launch, Numbered, Report, ToKeeper, VERSION, WritePrecondition,
};

use crate::world::World;

const BUILD: &str = "this build";

fn process(pid: u32) -> Identity {
    Identity { pid, ..Identity::default() }
}

fn hello() -> Hello {
    Hello {
        version: VERSION,
        build: BUILD.into(),
        keeper: process(7),
        last_command: 0,
        backlog: vec![],
        run: None,
    }
}

fn news(link: &mut Link, agent: &Agent) -> Vec<News> {
    std::iter::from_fn(|| link.next_news(agent)).collect()
}

fn greeted(hello: Hello, agent: &Agent) -> Link {
    let mut link = Link::default();
    link.begin_connecting();
    link.greet(hello, BUILD);
    news(&mut link, agent);
    link
}

fn launch(world: &World) -> Launch {
    Launch {
        run: world.run(),
        command: vec!["claude".into()],
        dir: "/".into(),
        unset: vec![],
        set: vec![],
        listing: None,
        terminal: Some(Size::DETACHED),
        await_viewer: false,
        watch_screen: true,
        headless: None,
        needs_kill: false,
        watchdog: None,
        keeper_settings: KeeperSettings::from(&world.agent.spec().settings),
    }
}

fn keys(run: RunId) -> Command {
    let precondition = WritePrecondition { run, keys: 0, activity: None, rows: vec![], shaded: None };
    Command::Write { ticket: 3, input: Input::Keys("\r".into()), precondition }
}

fn flush(link: &mut Link, is_stored: bool) -> (Vec<ToKeeper>, Vec<Withheld>) {
    match link.flush(is_stored) {
        Delivery::Send { messages, withheld, .. } => (messages, withheld),
        other => panic!("{other:?}"),
    }
}

fn queued(link: &Link) -> Vec<Command> {
    link.save().outbox.into_iter().map(|(_, command)| command).collect()
}

#[test]
fn a_command_that_a_keeper_is_too_old_for_is_reported_as_failed_and_not_sent() {
    let world = World::idle(&[]);
    let outcome = |version| {
        let mut link = greeted(Hello { version, ..hello() }, &world.agent);
        link.enqueue(keys(world.run()));
        link.enqueue(Command::End { run: world.run() });
        (flush(&mut link, true), queued(&link))
    };
    let ((sent, withheld), _) = outcome(keys(world.run()).first_version());
    assert_eq!((sent.len(), withheld), (2, vec![]));

    let ((sent, withheld), left) = outcome(keys(world.run()).first_version() - 1);
    assert_eq!((sent, left), (vec![], vec![]));
    let [Withheld::Report(Report::Written { ticket: 3, refused: Some(why) }), Withheld::Alert(alert)] =
        &withheld[..]
    else {
        panic!("{withheld:?}")
    };
    assert!(why.contains("too old") && alert.starts_with("its run was not ended"), "{withheld:?}");
}

#[test]
fn a_keeper_that_is_too_old_for_a_launch_is_replaced_by_one_that_gets_it() {
    let world = World::start("claude", &[]);
    let mut link = greeted(Hello { version: 0, ..hello() }, &world.agent);
    link.enqueue_launch(launch(&world), false);
    assert_eq!(flush(&mut link, true).1, []);
    assert!(matches!(queued(&link)[..], [Command::Close(None), Command::Launch(_)]));

    link.lose(None, &world.agent);
    assert!(news(&mut link, &world.agent).is_empty());
    assert!(matches!(link.flush(true), Delivery::StartKeeper { run, .. } if run == world.run()));
    link.greet(Hello { keeper: process(8), ..hello() }, BUILD);
    assert!(matches!(
        flush(&mut link, true).0[..],
        [ToKeeper::Command { id: 1, command: Command::Launch(_) }]
    ));
}

#[test]
fn only_a_person_s_restart_replaces_a_keeper_of_another_build() {
    let world = World::start("claude", &[]);
    for is_asked_for in [false, true] {
        let mut link = greeted(Hello { build: "another".into(), ..hello() }, &world.agent);
        if is_asked_for {
            link.renew_at_next_launch();
        }
        link.enqueue_launch(launch(&world), false);
        assert_eq!(link.is_closing(), is_asked_for);
    }
}

#[test]
fn a_restart_that_a_new_daemon_gets_before_the_hello_still_replaces_the_keeper() {
    let world = World::idle(&[]);
    for says_hello_before_launch in [false, true] {
        let mut link = Link::restore(greeted(hello(), &world.agent).save());
        link.begin_connecting();
        link.note_new_environment();
        link.renew_at_next_launch();
        if says_hello_before_launch {
            link.greet(hello(), BUILD);
        }
        link.enqueue_launch(launch(&world), false);
        assert!(matches!(queued(&link)[..], [Command::Close(_), Command::Launch(_)]));
    }
}

#[test]
fn a_keeper_forgets_a_report_only_once_it_is_stored() {
    let world = World::idle(&[]);
    let mut link = greeted(hello(), &world.agent);
    link.receive(Numbered { seq: 1, report: Report::Written { ticket: 1, refused: None } });
    assert_eq!(news(&mut link, &world.agent).len(), 1);
    assert_eq!(flush(&mut link, false).0, []);
    assert_eq!(flush(&mut link, true).0, [ToKeeper::Stored { seq: 1 }]);
}

#[test]
fn a_run_that_no_daemon_could_store_stands_and_gets_the_stop_that_was_noted() {
    let mut world = World::start("claude", &[]);
    let mut link = greeted(hello(), &world.agent);
    link.enqueue_launch(launch(&world), false);
    link.set_stop_note(true);
    let run = RunId("unstored".into());
    link.receive(Numbered { seq: 1, report: Report::Started { run: run.clone(), process: process(9) } });

    let Some(News::Correction(correction)) = link.next_news(&world.agent) else { panic!("no correction") };
    assert_eq!(queued(&link), []);
    world.act(|agent, now| correction.apply(agent, now));
    assert_eq!(world.agent.run_id(), Some(&run));
    assert!(world.agent.is_to_stay_stopped());
    assert!(link.needs_stop_note(&world.agent, false) && !link.needs_stop_note(&world.agent, true));
}

#[test]
fn a_moved_keeper_s_run_has_no_deadlines_and_its_end_retires_the_keeper() {
    let world = World::thinking(&[]);
    let mut link = Link::default();
    link.note_moved(process(7), true);
    link.begin_connecting();
    link.greet(Hello { run: Some((world.run(), process(9))), ..hello() }, BUILD);
    assert!(matches!(news(&mut link, &world.agent).last(), Some(News::Correction(Correction::LoseTouch))));
    assert!(!link.is_closing());

    link.receive(Numbered { seq: 1, report: Report::Cleared { run: world.run(), leftovers: vec![] } });
    let news = news(&mut link, &world.agent);
    assert!(
        matches!(news[..], [News::MovedKeeperRetired, News::Observation(Observation::Report(_))]),
        "{news:?}"
    );
    assert!(link.is_closing());
}

#[test]
fn a_keeper_with_no_socket_is_ended_only_when_its_run_is_over_or_is_to_be() {
    let mut world = World::thinking(&[]);
    assert_eq!(Unreachable::judge(&world.agent, true), Unreachable::LeaveRunAlone);
    assert_eq!(Unreachable::judge(&world.agent, false), Unreachable::EndRunAndKeeper);
    world.act(|agent, now| agent.stop(Stopper::Person, now));
    assert_ne!(world.agent.phase(), Phase::Working);
    assert_eq!(Unreachable::judge(&world.agent, true), Unreachable::EndRunAndKeeper);
}

#[test]
fn a_new_daemon_sends_no_keystroke_that_the_last_one_failed_to() {
    let world = World::idle(&[]);
    let mut link = greeted(hello(), &world.agent);
    link.enqueue(keys(world.run()));
    link.enqueue(Command::End { run: world.run() });
    // With 2, a daemon in between has dropped the keystroke, sent the other command and stored nothing.
    for last_command in [0, 2] {
        let mut link = Link::restore(link.save());
        link.begin_connecting();
        link.greet(Hello { last_command, ..hello() }, BUILD);
        let first = news(&mut link, &world.agent).remove(0);
        assert!(matches!(
            first,
            News::Observation(Observation::Report(Report::Written { ticket: 3, refused: Some(_) }))
        ));
        assert!(matches!(queued(&link)[..], [Command::End { .. }]));
    }
}
