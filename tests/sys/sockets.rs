//! Local connections.

use std::io::{ErrorKind, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::path::{Path, PathBuf};
use std::time::Duration;

use sheepdog::sys::inspect::{self, Object, TcpState};
use sheepdog::sys::socket::{self, AsyncListener, AsyncStream, Listener, Stream};
use sheepdog::sys::{self, PollFd, PollFlags};
use tokio::io::{AsyncReadExt, AsyncWriteExt};

use crate::support::{Sandbox, until};

/// Too long for a socket's address.
fn long_path(sandbox: &Sandbox) -> PathBuf {
    sandbox.write(&format!("{}/file", "long ".repeat(24) + "name"), "").with_file_name("test.sock")
}

fn blocking(stream: Stream) -> Stream {
    stream.set_nonblocking(false).unwrap();
    stream
}

fn accept(listener: &Listener) -> Stream {
    sys::poll(&mut [PollFd::new(listener, PollFlags::IN)], None).unwrap();
    blocking(listener.accept().unwrap().0)
}

fn is_absent(path: &Path) -> bool {
    socket::connect(path).is_err_and(|error| socket::is_absent(&error))
}

#[test]
fn a_socket_is_absent_before_and_after_its_listener_and_can_be_taken_over() {
    let sandbox = Sandbox::new();
    let path = long_path(&sandbox);
    assert!(is_absent(&path) && !sys::is_socket(&path));
    for _ in 0..2 {
        let listener = socket::listen(&path).unwrap();
        assert_eq!(listener.accept().err().unwrap().kind(), ErrorKind::WouldBlock);
        assert_eq!(socket::peer_pid(socket::connect(&path).unwrap()), Some(std::process::id()));
        drop(listener);
        // Another test's child has the listener too until it executes its program.
        until("the listener to go", || is_absent(&path));
        assert!(sys::is_socket(&path));
    }
}

#[test]
fn what_a_client_wrote_is_read_though_it_left_before_it_was_accepted() {
    let sandbox = Sandbox::new();
    let (path, listener) = (long_path(&sandbox), socket::listen(&long_path(&sandbox)).unwrap());
    for round in 0..100 {
        socket::connect(&path).unwrap().write_all(&[round]).unwrap();
        let (mut stream, mut received) = (accept(&listener), Vec::new());
        assert!(socket::is_own_user(&stream));
        stream.read_to_end(&mut received).unwrap();
        assert_eq!(received, [round]);
    }
}

#[test]
fn a_peer_that_does_nothing_holds_up_neither_a_reader_nor_a_writer() {
    let sandbox = Sandbox::new();
    let listener = socket::listen(&long_path(&sandbox)).unwrap();
    let (mut client, mut server) = (socket::connect(&long_path(&sandbox)).unwrap(), accept(&listener));
    assert_eq!(client.read(&mut [0]).unwrap_err().kind(), ErrorKind::WouldBlock);
    server.set_read_timeout(Some(Duration::from_millis(10))).unwrap();
    assert_eq!(server.read(&mut [0]).unwrap_err().kind(), ErrorKind::WouldBlock);

    let taken: usize = std::iter::from_fn(|| client.write(&[7; 10_000]).ok()).sum();
    server.set_read_timeout(None).unwrap();
    let mut received = vec![0; taken];
    server.read_exact(&mut received).unwrap();
    assert!(taken > 0 && received.iter().all(|byte| *byte == 7));
    drop(server);
    until("the hang-up", || client.read(&mut [0]).is_ok_and(|count| count == 0));
}

#[test]
fn one_poll_finds_the_ready_among_a_hundred_streams() {
    // macOS starts a process with room for 256.
    sys::spawn::FileLimit::raise();
    let sandbox = Sandbox::new();
    let (path, listener) = (long_path(&sandbox), socket::listen(&long_path(&sandbox)).unwrap());
    let (mut clients, servers): (Vec<_>, Vec<_>) =
        (0..100).map(|_| (socket::connect(&path).unwrap(), accept(&listener))).unzip();
    let mut fds: Vec<_> = servers.iter().map(|server| PollFd::new(server, PollFlags::IN)).collect();
    std::thread::scope(|scope| {
        scope.spawn(|| clients[99].write_all(b"!").unwrap());
        sys::poll(&mut fds, None).unwrap();
    });
    assert_eq!((0..100).filter(|index| !fds[*index].revents().is_empty()).collect::<Vec<_>>(), [99]);
}

#[tokio::test]
async fn both_ends_work_in_the_daemon_s_runtime() {
    let sandbox = Sandbox::new();
    let path = long_path(&sandbox);
    let listener = AsyncListener::from_std(socket::listen(&path).unwrap()).unwrap();
    let (sent, mut received) = (vec![9; 500_000], vec![0; 500_000]);
    let serve = async {
        let mut stream = listener.accept().await.unwrap().0;
        assert!(socket::is_own_user(&stream));
        stream.read_exact(&mut received).await.unwrap();
    };
    let call = async {
        let mut stream = AsyncStream::from_std(socket::connect(&path).unwrap()).unwrap();
        stream.write_all(&sent).await.unwrap();
        assert_eq!(stream.read(&mut [0]).await.unwrap(), 0);
    };
    tokio::join!(biased; serve, call);
    assert!(received == sent);
}

#[test]
fn a_process_s_tcp_sockets_are_listed_with_their_ends() {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let served = listener.local_addr().unwrap();
    let client = TcpStream::connect(served).unwrap();
    // Wine knows whose a socket is only once that process has used it.
    listener.ttl().and(client.ttl()).unwrap();
    let descriptors = inspect::descriptors(std::process::id(), &mut Default::default());
    let at = |local| {
        descriptors.iter().find_map(|descriptor| match &descriptor.object {
            Object::Tcp(tcp) if tcp.local == local && tcp.peer != client.local_addr().unwrap() => Some(tcp),
            _ => None,
        })
    };
    let open = at(client.local_addr().unwrap()).unwrap();
    assert_eq!((open.state, open.peer), (TcpState::Open, served));
    assert_eq!(at(served).unwrap().state, TcpState::Listening);
}
