//! The verbs that put sheepdog on a machine and into a project, and take it away again.

pub mod completion;
pub mod container;
pub mod init;
pub mod man;
mod purge;
pub mod schema;
pub mod service;
pub mod uninstall;
