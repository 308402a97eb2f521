//! What sheepdog keeps on disk. Each module owns one format.

pub mod home;
pub mod lock;
pub mod logging;
pub mod output;
pub mod spool;
pub mod store;
pub mod text_file;
pub mod token;
