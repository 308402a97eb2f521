//! Crashing on purpose, for the tests of recovery.

use std::sync::LazyLock;
use std::sync::atomic::{AtomicU32, Ordering};

use crate::sys::process::{self, Signal};

/// In a debug build, `SHEEPDOG_CRASH_AT=POINT:N` kills the daemon the Nth time that it gets here.
pub fn crash_point(point: &str) {
    static PLAN: LazyLock<Option<(String, AtomicU32)>> = LazyLock::new(|| {
        let plan = std::env::var("SHEEPDOG_CRASH_AT").ok()?;
        let (point, count) = plan.split_once(':')?;
        Some((point.into(), AtomicU32::new(count.parse().ok()?)))
    });
    if cfg!(debug_assertions)
        && let Some((_, left)) = PLAN.as_ref().filter(|(planned, _)| planned == point)
        && left.fetch_sub(1, Ordering::Relaxed) == 1
        && let Ok(own) = process::own_identity()
    {
        let _ = process::signal(&own, Signal::KILL);
    }
}
