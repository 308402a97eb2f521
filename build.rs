//! Links the program so that it starts fast, since a CLI waits for one process at every hook.
//!
//! This cannot go in `.cargo/config.toml`, which `cargo install` ignores. `docs/speed.md` has the trade.

use std::env;

fn main() {
    println!("cargo::rerun-if-changed=build.rs");
    println!("cargo::rerun-if-env-changed=SHEEPDOG_PLAIN_LINK");
    let target = |key: &str| env::var(format!("CARGO_CFG_TARGET_{key}")).unwrap_or_default();
    let loads_glibc =
        target("OS") == "linux" && target("ENV") == "gnu" && !target("FEATURE").contains("crt-static");
    if loads_glibc && env::var_os("SHEEPDOG_PLAIN_LINK").is_none() {
        // At a fixed address there is nothing to relocate, so all keepers share the program's tables.
        println!("cargo::rustc-link-arg-bins=-no-pie");
        // The unwinder, which would otherwise be one more library to load.
        println!("cargo::rustc-link-lib=static:-bundle=gcc_eh");
    }
}
