//! The daemon under the system's service manager.
