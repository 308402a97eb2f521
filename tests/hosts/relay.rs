//! The network between one machine and one server.

use std::io::{Read, Write};
use std::net::{Shutdown, TcpListener, TcpStream};
use std::sync::{Arc, Mutex};
use std::thread;

use super::servers::Server;

#[derive(Clone, Copy, PartialEq)]
pub enum Link {
    Up,
    /// Connections are made, and nothing passes.
    Silent,
    /// The next message of events passes, and then it is silent, so the acknowledgement is lost.
    LosingAnAck,
}

pub struct Relay {
    pub port: u16,
    /// Missing once it has been dropped.
    link: Arc<Mutex<Option<Link>>>,
}

impl Relay {
    pub fn to(server: &Server) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let relay =
            Self { port: listener.local_addr().unwrap().port(), link: Arc::new(Some(Link::Up).into()) };
        let (link, port) = (relay.link.clone(), server.port);
        thread::spawn(move || {
            for near in listener.incoming().flatten().take_while(|_| link.lock().unwrap().is_some()) {
                let Ok(far) = TcpStream::connect(("127.0.0.1", port)) else { continue };
                for (from, to) in [(near.try_clone().unwrap(), far.try_clone().unwrap()), (far, near)] {
                    let link = link.clone();
                    thread::spawn(move || carry(from, to, &link));
                }
            }
        });
        relay
    }

    pub fn set(&self, link: Link) {
        *self.link.lock().unwrap() = Some(link);
    }

    pub fn is(&self, link: Link) -> bool {
        *self.link.lock().unwrap() == Some(link)
    }
}

/// A connection that has lost bytes stays silent for good.
fn carry(mut from: TcpStream, mut to: TcpStream, link: &Mutex<Option<Link>>) {
    let (mut buffer, mut is_whole) = (vec![0; 1 << 20], true);
    while let Ok(count @ 1..) = from.read(&mut buffer) {
        let mut link = link.lock().unwrap();
        is_whole &= *link != Some(Link::Silent);
        if *link == Some(Link::LosingAnAck)
            && String::from_utf8_lossy(&buffer[..count]).contains("PUB sheepdog.events")
        {
            *link = Some(Link::Silent);
        }
        drop(link);
        if is_whole && to.write_all(&buffer[..count]).is_err() {
            break;
        }
    }
    let _ = to.shutdown(Shutdown::Both);
}

impl Drop for Relay {
    fn drop(&mut self) {
        *self.link.lock().unwrap() = None;
        let _ = TcpStream::connect(("127.0.0.1", self.port));
    }
}
