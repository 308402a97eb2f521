//! Links the program so that it starts fast, since a CLI waits for one process at every hook.
//!
//! This cannot go in `.cargo/config.toml`, which `cargo install` ignores. `docs/speed.md` has the trade.

use std::path::Path;
use std::process::Command;
use std::{env, fs};

/// Gathers the code that a hook, a keeper and `attach` run, so that fewer page faults bring it in.
const ORDER: &str = "link/first.ld";

fn main() {
    println!("cargo::rerun-if-changed=build.rs");
    println!("cargo::rerun-if-changed={ORDER}");
    println!("cargo::rerun-if-env-changed=SHEEPDOG_PLAIN_LINK");
    let target = |key: &str| variable(&format!("CARGO_CFG_TARGET_{key}"));
    let loads_glibc =
        target("OS") == "linux" && target("ENV") == "gnu" && !target("FEATURE").contains("crt-static");
    if loads_glibc && env::var_os("SHEEPDOG_PLAIN_LINK").is_none() {
        // At a fixed address there is nothing to relocate, so all keepers share the program's tables.
        println!("cargo::rustc-link-arg-bins=-no-pie");
        // The unwinder, which would otherwise be one more library to load.
        println!("cargo::rustc-link-lib=static:-bundle=gcc_eh");

        let order = format!("-T{}/{ORDER}", variable("CARGO_MANIFEST_DIR"));
        if variable("PROFILE") == "release" && linker_takes(&order) {
            println!("cargo::rustc-link-arg-bins={order}");
        }
    }
}

fn variable(key: &str) -> String {
    env::var(key).unwrap_or_default()
}

/// Tries it on an empty program. GNU ld and lld take a script like ours; mold and gold do not.
fn linker_takes(argument: &str) -> bool {
    let source = Path::new(&variable("OUT_DIR")).join("empty.rs");
    let mut rustc = Command::new(variable("RUSTC"));
    rustc.arg(&source).args(["--out-dir", &variable("OUT_DIR"), "--target", &variable("TARGET")]);
    rustc.args(variable("CARGO_ENCODED_RUSTFLAGS").split_terminator('\x1f'));
    rustc.args(env::var("RUSTC_LINKER").map(|linker| format!("-Clinker={linker}")));
    rustc.arg(format!("-Clink-arg={argument}"));
    fs::write(&source, "fn main() {}").and_then(|()| rustc.output()).is_ok_and(|it| it.status.success())
}
