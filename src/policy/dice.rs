//! An agent's ids and jitter, all drawn from one stored seed.

use std::time::Duration;

use super::record::stored_as;
use crate::model::RunId;

#[derive(Clone, Debug)]
pub struct Dice {
    seed: u64,
}

stored_as!(struct Dice => Dice { seed });

impl Dice {
    pub fn new(seed: u64) -> Self {
        Self { seed }
    }

    /// Within a fifth either way, so that agents that fail together do not retry together.
    pub fn jitter(&mut self, length: Duration) -> Duration {
        length.mul_f64(0.8 + (self.roll() % 401) as f64 / 1000.0)
    }

    pub fn run_id(&mut self) -> RunId {
        RunId(format!("{:012x}", self.roll() >> 16))
    }

    /// A version 4 UUID.
    pub fn session_id(&mut self) -> String {
        let high = self.roll() & !0xf000 | 0x4000;
        let low = self.roll() >> 2 | 1 << 63;
        let hex = format!("{high:016x}{low:016x}");
        [&hex[..8], &hex[8..12], &hex[12..16], &hex[16..20], &hex[20..]].join("-")
    }

    fn roll(&mut self) -> u64 {
        let mut generator = fastrand::Rng::with_seed(self.seed);
        let number = generator.u64(..);
        self.seed = generator.get_seed();
        number
    }
}
