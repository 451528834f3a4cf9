//! The real binary, run as a user runs it.

use super::{ensure, eventually};
use std::{
    path::PathBuf,
    process::{ExitStatus, Stdio},
    sync::{Arc, Mutex},
};
use tokio::{
    io::{AsyncBufReadExt, BufReader},
    process::{Child, Command},
};

/// Cargo tells a test or benchmark where the binary is; an example sits one folder below it.
pub fn binary() -> PathBuf {
    option_env!("CARGO_BIN_EXE_ca-priority-helper").map_or_else(
        || std::env::current_exe().unwrap().ancestors().nth(2).unwrap().join("ca-priority-helper"),
        PathBuf::from,
    )
}

/// A command with nothing of this machine's environment, so that it can reach no real service.
pub fn isolated() -> Command {
    let mut command = Command::new(binary());
    command
        .env_clear()
        .env("HOME", "/nonexistent")
        .env("AWS_EC2_METADATA_DISABLED", "true")
        .stdin(Stdio::null())
        .kill_on_drop(true);
    command
}

#[derive(Debug)]
pub struct Ran {
    pub code: i32,
    pub out: String,
    pub err: String,
}

pub async fn run(command: &mut Command) -> Ran {
    let output = tokio::time::timeout(super::DEADLINE * 4, command.output())
        .await
        .expect("the command did not end")
        .unwrap();
    let text = |bytes| String::from_utf8(bytes).unwrap();
    Ran { code: output.status.code().unwrap_or(-1), out: text(output.stdout), err: text(output.stderr) }
}

impl Ran {
    #[track_caller]
    pub fn ok(self) -> String {
        assert_eq!(self.code, 0, "{}\n{}", self.out, self.err);
        self.out
    }

    #[track_caller]
    pub fn json(self) -> serde_json::Value {
        serde_json::from_str(&self.ok()).unwrap()
    }

    #[track_caller]
    pub fn fails(&self, code: i32, says: &str) {
        assert!(
            self.code == code && (self.err.contains(says) || self.out.contains(says)),
            "wanted {code} and {says:?}, got {self:?}"
        );
    }
}

/// A running controller. It is killed when dropped, and its log is shown if a test is failing.
pub struct Helper {
    child: Child,
    log: Arc<Mutex<String>>,
    pub url: String,
}

impl Helper {
    pub async fn start(command: &mut Command) -> Self {
        let mut child = command.arg("--listen=127.0.0.1:0").stderr(Stdio::piped()).spawn().unwrap();
        let mut lines = BufReader::new(child.stderr.take().unwrap()).lines();
        let log = Arc::new(Mutex::new(String::new()));
        let sink = log.clone();
        tokio::spawn(async move {
            while let Ok(Some(line)) = lines.next_line().await {
                *sink.lock().unwrap() += &(line + "\n");
            }
        });
        let mut helper = Self { child, log, url: String::new() };
        let line = helper.logs("starting").await;
        helper.url = format!(
            "http://{}",
            regex::Regex::new(r"127\.0\.0\.1:\d+").unwrap().find(&line).unwrap().as_str()
        );
        helper
    }

    pub fn log(&self) -> String {
        self.log.lock().unwrap().clone()
    }

    /// Waits for a log line with `text` in it.
    pub async fn logs(&self, text: &str) -> String {
        eventually(&format!("the log to say {text:?}"), async || {
            self.log().lines().find(|line| line.contains(text)).map(str::to_owned).ok_or(String::new())
        })
        .await
    }

    pub async fn get(&self, path: &str) -> (u16, String) {
        let http = reqwest::Client::builder().no_proxy().tls_certs_only([]).build().unwrap();
        let response = http.get(format!("{}{path}", self.url)).send().await.unwrap();
        (response.status().as_u16(), response.text().await.unwrap())
    }

    pub async fn api(&self) -> serde_json::Value {
        serde_json::from_str(&self.get("/api/ranking").await.1).unwrap()
    }

    /// The value of a series, named without the prefix and with its labels.
    pub async fn metric(&self, series: &str) -> Option<f64> {
        let text = self.get("/metrics").await.1;
        text.lines().find_map(|line| {
            line.strip_prefix("ca_priority_helper_")?.strip_prefix(series)?.strip_prefix(' ')?.parse().ok()
        })
    }

    pub async fn reaches(&self, series: &str, at_least: f64) {
        eventually(series, async || {
            let value = self.metric(series).await;
            ensure(value >= Some(at_least), (value, self.log()))
        })
        .await;
    }

    pub fn pid(&self) -> u32 {
        self.child.id().unwrap()
    }

    pub fn signal(&self, name: &str) {
        assert!(
            std::process::Command::new("sh")
                .arg("-c")
                .arg(format!("kill -{name} {}", self.pid()))
                .status()
                .unwrap()
                .success()
        );
    }

    pub async fn stop(&mut self) -> ExitStatus {
        self.signal("TERM");
        self.child.wait().await.unwrap()
    }
}

impl Drop for Helper {
    fn drop(&mut self) {
        if std::thread::panicking() {
            eprintln!("--- the controller's log ---\n{}", self.log());
        }
    }
}
