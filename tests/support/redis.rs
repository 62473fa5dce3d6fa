use std::fs::{self, File};
use std::net::TcpListener;
use std::process::{self, Child, Command};
use std::sync::atomic::{AtomicU32, Ordering};

use tempfile::TempDir;

use super::{system_program, wait_until};

/// A real Redis on loopback, with a password, that keeps its data across a restart.
pub struct Redis {
    child: Option<Child>,
    directory: TempDir,
    pub port: u16,
    options: Vec<String>,
}

/// A port below those that the system hands out, so that it stays free until it is used, and during a restart.
pub fn free_port() -> u16 {
    static TAKEN: AtomicU32 = AtomicU32::new(0);
    let next = |_| {
        20_000
            + ((process::id() % 120 * 100 + TAKEN.fetch_add(1, Ordering::SeqCst)) % 12_000) as u16
    };
    (0..1000)
        .map(next)
        .find(|port| TcpListener::bind(("127.0.0.1", *port)).is_ok())
        .expect("a free port")
}

impl Redis {
    pub const PASSWORD: &str = "pw-of-the-test-redis";

    pub fn start() -> Self {
        Self::start_with(Vec::new())
    }

    /// One server in cluster mode that holds every slot.
    pub fn start_cluster() -> Self {
        let options = [
            "--cluster-enabled",
            "yes",
            "--cluster-port",
            &free_port().to_string(),
        ];
        let redis = Self::start_with(options.map(str::to_owned).into());
        assert_eq!(
            redis
                .ask(&["CLUSTER", "ADDSLOTSRANGE", "0", "16383"])
                .trim(),
            "OK"
        );
        wait_until("the cluster is up", || {
            redis.ask(&["CLUSTER", "INFO"]).contains("cluster_state:ok")
        });
        redis
    }

    pub fn start_with(options: Vec<String>) -> Self {
        let mut redis = Self {
            child: None,
            directory: TempDir::new().unwrap(),
            port: free_port(),
            options,
        };
        redis.resume();
        redis
    }

    pub fn url(&self) -> String {
        format!("redis://:{}@127.0.0.1:{}", Self::PASSWORD, self.port)
    }

    pub fn kill(&mut self) {
        if let Some(mut child) = self.child.take() {
            let _ = child.kill();
            let _ = child.wait();
        }
    }

    pub fn resume(&mut self) {
        let log = self.directory.path().join("log");
        let mut command = Command::new(system_program("redis-server"));
        command
            .current_dir(self.directory.path())
            .stdout(File::create(&log).unwrap());
        command.args(["--bind", "127.0.0.1", "--port", &self.port.to_string()]);
        command
            .args([
                "--requirepass",
                Self::PASSWORD,
                "--appendonly",
                "yes",
                "--save",
                "",
            ])
            .args(&self.options);
        let child = self.child.insert(
            command
                .spawn()
                .expect("redis-server, which tests/setup installs"),
        );
        wait_until("Redis is ready", || {
            let (ended, log) = (child.try_wait().unwrap(), fs::read_to_string(&log).unwrap());
            assert!(ended.is_none(), "{log}");
            log.contains("Ready to accept connections")
        });
    }

    /// What `redis-cli` prints for a command.
    pub fn ask(&self, command: &[&str]) -> String {
        let mut cli = Command::new("redis-cli");
        cli.env("REDISCLI_AUTH", Self::PASSWORD).args([
            "-h",
            "127.0.0.1",
            "-p",
            &self.port.to_string(),
        ]);
        String::from_utf8(cli.args(command).output().unwrap().stdout).unwrap()
    }
}

impl Drop for Redis {
    fn drop(&mut self) {
        self.kill();
    }
}
