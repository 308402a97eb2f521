//! How long `ls --fleet` takes for 100 hosts of 100 agents, on three servers: `.ci/fleet bench`.

#![cfg_attr(not(unix), no_main)]
#![cfg(unix)]

#[path = "../tests/support/mod.rs"]
mod support;

#[path = "../tests/hosts/servers.rs"]
#[allow(dead_code, reason = "only a part of it is needed here")]
mod servers;

use std::time::{Duration, Instant};

use jiff::Timestamp;
use serde_json::json;
use sheepdog::fleet::bus::PutConditions;
use sheepdog::fleet::layout::{self, Pulse, Roster};

use self::servers::Server;
use self::support::{SHEEPDOG, Sandbox, until};

const HOSTS: usize = 100;
const AGENTS: usize = 100;
const ROUNDS: usize = 15;

fn main() {
    let (cluster, reader) = (Server::cluster(), Sandbox::new());
    // Each simulated agent is a copy of a real one's status, with nothing left out of it.
    let script = "tool sleep 600 # as long as a command that runs a project's tests";
    reader.ok(&[
        "start", "model", "--kind", "claude", "--prompt", script, "--", SHEEPDOG, "stand-in", "claude",
    ]);
    reader.wait("model", "tool");
    let model = reader.status("model");
    reader.ok(&["stop", "model"]);
    let agents = (0..AGENTS).map(|number| {
        let mut agent = model.clone();
        agent["name"] = json!(format!("agent-{number}"));
        agent
    });
    let roster = serde_json::to_vec(&Roster { agents: agents.collect(), left_out: 0 }).unwrap();

    let publish = async |bus: &sheepdog::fleet::bus::Bus| {
        bus.make_streams(cluster.len(), None).await?;
        for number in 0..HOSTS {
            let (host, unreachable_after) =
                (format!("host-{number}").parse().unwrap(), Duration::from_hours(1));
            let (daemon, version) = (number.to_string(), env!("CARGO_PKG_VERSION").into());
            let pulse =
                Pulse { daemon, version, clock: Timestamp::now(), unreachable_after, has_left: false };
            bus.put(&layout::roster_of(&host), roster.clone(), PutConditions::default()).await?;
            bus.put(&layout::pulse_of(&host), serde_json::to_vec(&pulse)?, PutConditions::default()).await?;
        }
        Ok(())
    };
    until("the cluster to take them", || cluster[0].with_bus(publish).is_ok());
    let addresses = cluster.each_ref().map(|server| format!("127.0.0.1:{}", server.port));
    reader.configure(&format!("[fleet]\nservers = {addresses:?}"));

    for arguments in [&["ls", "--fleet"][..], &["ls", "--fleet", "--json"]] {
        let time = |_| {
            let (began, shown) = (Instant::now(), reader.ok(arguments));
            let taken = began.elapsed();
            assert_eq!(shown.matches("agent-").count(), HOSTS * AGENTS);
            taken
        };
        let mut times: Vec<_> = (0..ROUNDS).map(time).collect();
        times.sort();
        println!(
            "{}: median {:.0?}, slowest {:.0?}",
            arguments.join(" "),
            times[ROUNDS / 2],
            times[ROUNDS - 1]
        );
    }
}
