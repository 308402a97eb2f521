//! NATS servers on loopback, which end with their test.

use std::fs::{self, File};
use std::net::TcpListener;
use std::process::{Child, Command};

use sheepdog::config::FleetSettings;
use sheepdog::fleet::bus::Bus;

use crate::support::until;

pub struct Server {
    pub name: String,
    pub port: u16,
    pub dir: tempfile::TempDir,
    child: Option<Child>,
}

/// Below the ports that the system hands out, so that it is still free when a server comes back.
fn free_port() -> u16 {
    let mut ports = std::iter::repeat_with(|| fastrand::u16(10_000..32_000));
    ports.find(|port| TcpListener::bind(("127.0.0.1", *port)).is_ok()).unwrap()
}

impl Server {
    pub const JETSTREAM: &str = "jetstream { store_dir: data }\n";

    pub fn start() -> Self {
        Self::with(Self::JETSTREAM)
    }

    pub fn with(config: &str) -> Self {
        let (port, dir) = (free_port(), tempfile::tempdir().unwrap());
        let mut server = Self { name: format!("n{port}"), port, dir, child: None };
        let listen = format!("server_name: {}\nlisten: \"127.0.0.1:{port}\"\n", server.name);
        fs::write(server.dir.path().join("nats.conf"), listen + config).unwrap();
        server.revive();
        server
    }

    pub fn cluster() -> [Self; 3] {
        let ports = [(); 3].map(|()| free_port());
        let routes = ports.map(|port| format!("nats://127.0.0.1:{port}"));
        ports.map(|port| {
            let cluster =
                format!("cluster {{ name: test, listen: \"127.0.0.1:{port}\", routes: {routes:?} }}");
            Self::with(&format!("{}{cluster}", Self::JETSTREAM))
        })
    }

    pub fn revive(&mut self) {
        let log = self.dir.path().join("log");
        let mut command = Command::new("nats-server");
        command.args(["-c", "nats.conf"]).current_dir(&self.dir).stderr(File::create(&log).unwrap());
        let child = self.child.insert(command.spawn().expect("nats-server is on the PATH; see .ci/fleet"));
        until("the server to listen", || {
            let log = fs::read_to_string(&log).unwrap();
            assert!(child.try_wait().unwrap().is_none(), "{log}");
            log.contains("Server is ready")
        });
    }

    pub fn kill(&mut self) {
        if let Some(mut child) = self.child.take() {
            child.kill().unwrap();
            child.wait().unwrap();
        }
    }

    /// Does what a host might, on a connection of the test's own.
    pub fn with_bus<T>(&self, work: impl AsyncFnOnce(&Bus) -> anyhow::Result<T>) -> anyhow::Result<T> {
        let settings = FleetSettings {
            servers: vec![format!("nats://127.0.0.1:{}", self.port)],
            host: None,
            login: None,
            tls_ca: None,
            tls_identity: None,
            replicas: 1,
            share_text: false,
            unreachable_after: FleetSettings::UNREACHABLE_AFTER,
        };
        block_on(async { work(&Bus::connect(&settings).await?).await })
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        self.kill();
    }
}

pub fn block_on<T>(work: impl Future<Output = T>) -> T {
    tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap().block_on(work)
}
