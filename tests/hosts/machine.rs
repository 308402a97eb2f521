//! A sandbox that is one of a fleet's machines.

use serde_json::{Value, json};

use crate::support::{Sandbox, eventually, until};

/// Short enough to wait for, and long enough for a busy machine's pulses.
pub const BRISK: &str = "unreachable_after = '6s'\n";

impl Sandbox {
    /// Its daemon has not been started.
    pub fn host(name: &str, ports: &[u16], more: &str) -> Self {
        Self::onlooker(ports, &format!("host = '{name}'\n{more}"))
    }

    pub fn onlooker(ports: &[u16], more: &str) -> Self {
        let (sandbox, servers) = (Self::new(), ports.iter().map(|port| format!("127.0.0.1:{port}")));
        sandbox.configure(&format!("[fleet]\nservers = {:?}\n{more}", servers.collect::<Vec<_>>()));
        sandbox
    }

    /// Starts an agent whose runs end and begin for as long as it is left.
    pub fn start_chatter(&self) {
        let settings = ["restart=always", "restart_limit=off", "backoff=200ms", "backoff_max=200ms"];
        self.start_script("chatter", &settings, "sleep 0.2");
    }

    pub fn await_more_events(&self) {
        let before = self.all_events().len();
        until("more events", || self.all_events().len() > before + 5);
    }

    /// Logs one event, of no agent.
    pub fn log_event(&self) {
        let before = self.all_events().len();
        Self::feed(
            &mut self.command(&["hook", "--kind", "claude"]),
            json!({"hook_event_name": "Stop"}).to_string(),
        );
        until("the event", || self.all_events().len() > before);
    }

    /// Nothing while the servers do not answer.
    pub fn seen(&self, host: &str) -> Option<Value> {
        let hosts: Vec<Value> = serde_json::from_str(&self.run(&["ls", "--fleet", "--json"]).stdout).ok()?;
        hosts.into_iter().find(|it| it["host"] == host)
    }

    #[track_caller]
    pub fn sees(&self, host: &str, status: &str) -> Value {
        eventually(&format!("{host} to be {status}"), || self.seen(host).filter(|it| it["status"] == status))
    }

    #[track_caller]
    pub fn sees_phase(&self, host: &str, phase: &str) -> Value {
        let first_agent = || self.seen(host).map(|it| it["agents"][0].clone());
        eventually(&format!("{phase} on {host}"), || first_agent().filter(|it| it["phase"] == phase))
    }

    pub fn fleet_events(&self, more: &[&str]) -> Vec<Value> {
        let lines = self.ok(&[&["events", "--fleet", "--json"], more].concat());
        lines.lines().map(|line| serde_json::from_str(line).unwrap()).collect()
    }

    /// Waits for the last of `log`, and asserts that the fleet has just those of `host`, in that order.
    #[track_caller]
    pub fn finds_exactly(&self, host: &str, log: &[Value]) {
        let mark = |event: &Value| format!("{} {} {}", event["seq"], event["id"], event["type"]);
        let (expected, last): (Vec<_>, _) = (log.iter().map(mark).collect(), mark(log.last().unwrap()));
        let found = eventually(&format!("the last event of {host}"), || {
            let found: Vec<_> =
                self.fleet_events(&[]).iter().filter(|it| it["host"] == host).map(mark).collect();
            found.contains(&last).then_some(found)
        });
        assert_eq!(found, expected);
    }

    /// Waits until `doctor`'s row has this status and says this.
    #[track_caller]
    pub fn doctor_says(&self, status: &str, text: &str) -> String {
        eventually(&format!("doctor to say {status}: {text}"), || {
            let report = self.json(&["doctor"]);
            let row = report["checks"].as_array()?.iter().find(|it| it["name"] == "fleet")?;
            row["message"]
                .as_str()
                .filter(|it| row["status"] == status && it.contains(text))
                .map(String::from)
        })
    }
}
