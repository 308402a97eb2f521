use super::*;
use crate::sys::inspect::{Descriptor, Object, Tcp, TcpState, Thread, Wait};

fn process(pid: u32, parent: u32, waits: Vec<Wait>, objects: Vec<(i32, Object)>) -> SampledProcess {
    let thread = |(wait, id)| SampledThread {
        now: Thread { id, wait, ..Thread::default() },
        earlier_state: Some(State::Sleeping),
        ..SampledThread::default()
    };
    let descriptor = |(number, object)| Descriptor { number, name: String::new(), object };
    SampledProcess {
        pid,
        parent,
        command: format!("program{pid}"),
        threads: waits.into_iter().zip(pid..).map(thread).collect(),
        descriptors: objects.into_iter().map(descriptor).collect(),
        ..SampledProcess::default()
    }
}

fn events(read: &[i32]) -> Wait {
    Wait::Events { read: read.into(), write: Vec::new() }
}

fn endless(address: u64) -> Wait {
    Wait::Wakeup { address: Some(address), endless: true }
}

fn connection(unanswered: bool) -> Object {
    let (local, peer) = ("127.0.0.1:50000".parse().unwrap(), "127.0.0.1:443".parse().unwrap());
    Object::Tcp(Tcp {
        state: TcpState::Open,
        local,
        peer,
        unread: 0,
        unsent: 0,
        silence: Some(400.0),
        unanswered,
    })
}

/// An event loop on a terminal, with a connection and an idle helper.
fn agent(unanswered: bool) -> Vec<SampledProcess> {
    let ours =
        vec![(0, Object::Terminal), (5, connection(unanswered)), (6, Object::Pipe { id: 1, writes: true })];
    let helper = vec![(0, Object::Pipe { id: 1, writes: false })];
    vec![
        process(10, 1, vec![events(&[0, 5]), endless(1)], ours),
        process(20, 10, vec![Wait::Read { descriptor: Some(0) }], helper),
    ]
}

#[test]
fn an_unanswered_request_is_blamed_and_an_idle_helper_is_not() {
    let line = of_tree(&agent(true), 10, false).line;
    assert_eq!(line, "waiting on a silent connection to 127.0.0.1:443, with nothing received for 7 min");
}

#[test]
fn a_connection_on_which_the_peer_spoke_last_is_blamed_only_in_the_middle_of_a_turn() {
    assert_eq!(of_tree(&agent(false), 10, false).kind, Kind::Unknown);
    assert_eq!(of_tree(&agent(false), 10, true).kind, Kind::SilentConnection);
}

#[test]
fn a_running_tool_comes_before_a_kept_connection_and_its_agent_is_dumped() {
    let mut tree = agent(false);
    tree.push(process(30, 10, vec![Wait::Child { pid: None }], vec![]));
    tree.push(process(40, 30, vec![Wait::Timer], vec![]));
    let cause = of_tree(&tree, 10, true);
    assert_eq!(cause.line, "waiting for a child: `program40` (pid 40), by way of pid 30");
    assert_eq!(cause.culprit, Some(10));
}

#[test]
fn an_event_loop_waits_for_a_child_only_if_it_watches_it() {
    let judge = |watched| {
        let parent = process(10, 1, vec![events(&[3, watched])], vec![(4, Object::Process { pid: 20 })]);
        of_tree(&[parent, process(20, 10, vec![Wait::Timer], vec![])], 10, false).kind
    };
    assert_eq!([judge(4), judge(5)], [Kind::Child, Kind::Unknown]);
}

#[test]
fn waiting_for_a_lock_whose_holder_is_merely_slow_is_no_deadlock() {
    let waits =
        vec![Wait::Lock { address: 1, holder: 12 }, Wait::Lock { address: 2, holder: 12 }, Wait::Timer];
    assert_eq!(of_tree(&[process(10, 1, waits, vec![])], 10, false).kind, Kind::Unknown);
}

#[test]
fn locks_without_holders_are_a_deadlock_only_if_stacks_show_two_different_ones() {
    let judge = |second, taking_lock| {
        let mut process = process(10, 1, vec![Wait::Timer, endless(1), endless(second)], vec![]);
        process.threads[1..].iter_mut().for_each(|thread| thread.taking_lock = taking_lock);
        of_tree(&[process], 10, false).kind
    };
    assert_eq!(
        [judge(2, true), judge(1, true), judge(2, false)],
        [Kind::Deadlock, Kind::Unknown, Kind::Unknown]
    );
}

#[test]
fn a_spinning_thread_is_found_however_little_cpu_it_is_given() {
    let mut starved = process(10, 1, vec![Wait::Unknown], vec![]);
    let thread = &mut starved.threads[0];
    thread.now.state = State::Running;
    thread.earlier_state = Some(State::Running);
    thread.cpu_share = 0.05;
    assert_eq!(of_tree(&[starved.clone()], 10, false).kind, Kind::BusyLoop);
    starved.threads[0].new_sleeps = 5;
    assert_eq!(of_tree(&[starved], 10, false).kind, Kind::Unknown);
}
