//! What Linux and macOS do alike. Each passes it on as its own, beside what only it has.

pub(super) mod attributes;
mod files;
pub(super) mod process;
pub mod signals;
pub(super) mod socket;
pub(super) mod spawn;
pub mod terminal;

pub use files::*;
pub use rustix::event::PollFlags;

pub fn user_id() -> u32 {
    rustix::process::geteuid().as_raw()
}

pub fn exit_of_status(status: std::process::ExitStatus) -> crate::model::Exit {
    crate::model::Exit { code: status.code(), signal: std::os::unix::process::ExitStatusExt::signal(&status) }
}
