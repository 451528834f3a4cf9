//! Reading a process's costs, and the moment of each write.

use crate::support::kube::{Kube, OUTPUT};
use std::time::{Duration, Instant};
use tokio::sync::mpsc;

pub fn show(what: &str, figure: impl std::fmt::Display) {
    println!("| {what} | {figure} |");
}

pub fn peak_mib(pid: u32) -> Option<f64> {
    let status = std::fs::read_to_string(format!("/proc/{pid}/status")).ok()?;
    Some(
        status
            .lines()
            .find_map(|line| line.strip_prefix("VmHWM:"))?
            .split_whitespace()
            .next()?
            .parse::<f64>()
            .ok()?
            / 1024.0,
    )
}

/// User and system time of all threads. Linux reports them in hundredths of a second.
pub fn cpu_seconds(pid: u32) -> f64 {
    let stat = std::fs::read_to_string(format!("/proc/{pid}/stat")).unwrap();
    stat.rsplit(')')
        .next()
        .unwrap()
        .split_whitespace()
        .skip(11)
        .take(2)
        .map(|ticks| ticks.parse::<f64>().unwrap() / 100.0)
        .sum()
}

/// The median and the largest.
pub fn spread(mut times: Vec<Duration>) -> String {
    times.sort();
    format!(
        "median {:.1?}, largest {:.1?} of {}",
        times[times.len() / 2],
        times[times.len() - 1],
        times.len()
    )
}

/// A watch on the output ConfigMap, as the autoscaler has.
pub struct Writes(mpsc::UnboundedReceiver<(Instant, String)>);

impl Writes {
    pub async fn watch(kube: &Kube) -> Self {
        let path = kube.in_namespace(
            "v1",
            &format!("configmaps?watch=1&resourceVersion=0&fieldSelector=metadata.name={OUTPUT}"),
        );
        let mut response = kube.request(reqwest::Method::GET, &path).send().await.unwrap();
        let (sender, receiver) = mpsc::unbounded_channel();
        tokio::spawn(async move {
            let mut line = Vec::new();
            while let Ok(Some(chunk)) = response.chunk().await {
                line.extend_from_slice(&chunk);
                if line.ends_with(b"\n") {
                    let _ =
                        sender.send((Instant::now(), String::from_utf8(std::mem::take(&mut line)).unwrap()));
                }
            }
        });
        Self(receiver)
    }

    /// When the next write that holds `text` arrived.
    pub async fn next_with(&mut self, text: &str) -> Instant {
        loop {
            let (at, event) =
                tokio::time::timeout(Duration::from_secs(60), self.0.recv()).await.unwrap().unwrap();
            if event.contains(text) {
                return at;
            }
        }
    }

    /// The times of the writes that have arrived and not been looked at.
    pub fn drain(&mut self) -> Vec<Instant> {
        std::iter::from_fn(|| self.0.try_recv().ok()).map(|(at, _)| at).collect()
    }
}
