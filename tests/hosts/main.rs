//! Many machines as one. With the feature `fleet` these need `nats-server`, which `.ci/fleet` provides.
#![cfg(unix)]

#[path = "../support/mod.rs"]
mod support;

mod settings;

#[cfg(feature = "fleet")]
#[path = "."]
mod with_servers {
    #[path = "../supervision/person.rs"]
    #[allow(dead_code, reason = "only a part of it is needed here")]
    mod person;

    mod machine;
    mod relay;
    mod servers;

    mod delivery;
    mod privacy;
    mod refusals;
    mod silence;
    mod views;
}
