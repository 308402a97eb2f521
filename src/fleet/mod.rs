//! One read-only view of many machines, on NATS JetStream. `docs/guide/fleet.md` is the manual.
//!
//! A daemon's [`publisher`] writes, and a [`Viewer`] reads. Both go through [`bus`], which alone knows
//! NATS, and alone differs in a build without the feature `fleet`.

pub mod bus;
mod censor;
mod checkpoint;
mod host;
pub mod layout;
pub mod publisher;
mod viewer;
mod watch;

pub use self::checkpoint::Checkpoint;
pub use self::host::{Host, HostEvent, Presence};
pub use self::viewer::Viewer;
pub use self::watch::Watch;
