//! How many tests run at once. Most of them wait for a deadline, but a CLI that starts takes a whole processor,
//! and one that is starved looks hung. So a further test begins only while the processors have time to spare.

use std::sync::Mutex;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Duration;
use std::{fs, thread};

/// So many may run however busy the machine is.
const FEWEST: usize = 3;

const SAMPLE: Duration = Duration::from_millis(600);

/// Half of one processor's time in a sample, in hundredths of a second.
const SPARE_TICKS: u64 = 30;

static RUNNING: AtomicUsize = AtomicUsize::new(0);

/// A running test's place.
pub struct Admission(());

impl Admission {
    pub fn wait() -> Self {
        static QUEUE: Mutex<()> = Mutex::new(());
        let _first_in_line = QUEUE.lock().unwrap();
        while RUNNING.load(Ordering::Relaxed) >= FEWEST && !has_time_to_spare() {}
        RUNNING.fetch_add(1, Ordering::Relaxed);
        Self(())
    }
}

impl Drop for Admission {
    fn drop(&mut self) {
        RUNNING.fetch_sub(1, Ordering::Relaxed);
    }
}

fn has_time_to_spare() -> bool {
    let before = idle_ticks();
    thread::sleep(SAMPLE);
    idle_ticks() >= before + SPARE_TICKS
}

fn idle_ticks() -> u64 {
    let totals = fs::read_to_string("/proc/stat").unwrap();
    totals.split_whitespace().nth(4).unwrap().parse().unwrap()
}
