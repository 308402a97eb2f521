//! What can be seen of a process, as plain data.

use std::net::SocketAddr;
use std::time::Duration;

use serde::{Deserialize, Serialize};

/// Whether a [`Wait`] says which lock a thread is blocked on.
pub const SEES_WHICH_LOCK: bool = cfg!(target_os = "linux");

/// Whether a [`Tcp`] says how many bytes are waiting.
pub const SEES_QUEUES: bool = cfg!(unix);

/// How long a dump may take. macOS's `sample` watches for a second, and then reads every library's symbols.
/// On Windows a virus scanner reads along.
pub const DUMP_TIMEOUT: Duration = Duration::from_secs(if cfg!(target_os = "linux") { 5 } else { 10 });

#[derive(Clone, Debug, Default, PartialEq, Serialize)]
pub struct Usage {
    /// Resident bytes.
    pub memory: u64,
    /// Seconds of CPU since it started.
    pub cpu: f64,
    pub debugger: Option<u32>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize)]
pub struct Thread {
    pub id: u32,
    pub name: String,
    pub state: State,
    pub wait: Wait,
    /// The kernel function that it sleeps in.
    pub kernel: Option<String>,
    /// Seconds of CPU since it started.
    pub cpu: f64,
    /// How many times it has gone to sleep of its own accord.
    pub sleeps: u64,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum State {
    Running,
    #[default]
    Sleeping,
    Uninterruptible,
    Stopped,
    /// Held by a debugger.
    Traced,
}

/// What a thread waits for. A descriptor is missing where the kernel would not say which.
#[derive(Clone, Debug, Default, PartialEq, Serialize)]
#[serde(tag = "for", rename_all = "snake_case")]
pub enum Wait {
    /// A mutex, with no timeout.
    Lock {
        address: u64,
        holder: u32,
    },
    /// The end of another thread, with no timeout.
    Join {
        thread: u32,
    },
    /// A lock, condition or semaphore. `endless` means that only a thread of this process can end the wait.
    Wakeup {
        address: Option<u64>,
        endless: bool,
    },
    Child {
        pid: Option<u32>,
    },
    Signal,
    Timer,
    Read {
        descriptor: Option<i32>,
    },
    Write {
        descriptor: Option<i32>,
    },
    Connect {
        descriptor: i32,
    },
    Accept,
    FileLock {
        descriptor: Option<i32>,
        holder: Option<Holder>,
    },
    /// Any of several descriptors, as an event loop does.
    Events {
        read: Vec<i32>,
        write: Vec<i32>,
    },
    /// It is running, or in a wait that is not told apart.
    #[default]
    Unknown,
}

/// The process that holds a file lock.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Holder {
    pub pid: u32,
    pub command: String,
}

#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Descriptor {
    pub number: i32,
    /// A path, or the kernel's name for something that has none.
    pub name: String,
    #[serde(flatten)]
    pub object: Object,
}

#[derive(Clone, Debug, PartialEq, Serialize)]
#[serde(tag = "type", rename_all = "snake_case")]
pub enum Object {
    Pipe {
        id: u64,
        writes: bool,
    },
    Terminal,
    Tcp(Tcp),
    /// A Unix socket.
    Local {
        id: u64,
        path: Option<String>,
        peer: Option<Peer>,
    },
    /// Becomes readable when that process exits.
    Process {
        pid: u32,
    },
    Other,
}

/// The other end of a Unix socket.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Peer {
    pub id: u64,
    pub path: Option<String>,
}

#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Tcp {
    pub state: TcpState,
    pub local: SocketAddr,
    pub peer: SocketAddr,
    /// Bytes that the process has yet to read.
    pub unread: u32,
    /// Bytes that the peer has yet to take.
    pub unsent: u32,
    /// Seconds since anything was received.
    pub silence: Option<f64>,
    /// Whether nothing has been received since this end last sent.
    pub unanswered: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum TcpState {
    Listening,
    Connecting,
    Open,
    Closing,
}

/// One thread's calls, innermost first.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Stack {
    pub thread: u32,
    pub name: String,
    pub frames: Vec<Frame>,
    /// Why the frames are missing or may be wrong.
    pub note: Option<String>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Frame {
    pub address: u64,
    /// The file that the code is in, and the address as that file's own tables have it.
    pub module: Option<(String, u64)>,
    pub function: Option<String>,
}

/// Why there is no dump.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Refusal {
    pub reason: String,
    /// What a person can do about it.
    pub allow: Option<String>,
}

impl Refusal {
    pub fn because(reason: impl Into<String>) -> Self {
        Self { reason: reason.into(), allow: None }
    }
}
