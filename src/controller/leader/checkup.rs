//! How sick this replica is, for the election to compare with the other one.

use crate::{cluster::Sickness, model::Source, sources::Board};
use std::time::Duration;
use tokio::{
    sync::watch,
    time::{Instant, sleep},
};

const INTERVAL: Duration = Duration::from_secs(1);
/// With no checkup for this long, the thread that ranks is stuck.
const OVERDUE: Duration = Duration::from_secs(20);

#[derive(Clone, Copy)]
pub struct Checkup {
    pub sickness: Sickness,
    pub at: Instant,
}

impl Checkup {
    pub fn healthy() -> Self {
        Self { sickness: Sickness(0), at: Instant::now() }
    }

    pub fn sickness(self) -> Sickness {
        if self.at.elapsed() > OVERDUE { Sickness(u32::MAX) } else { self.sickness }
    }
}

/// A ranking goes wrong sooner without failed launches than without prices.
fn weight(source: Source) -> u32 {
    match source {
        _ if source.is_required() => 100,
        Source::Activities => 20,
        Source::Pods | Source::AutoscalerStatus => 5,
        _ => 1,
    }
}

pub async fn keep(board: Board, checkup: watch::Sender<Checkup>) {
    loop {
        let sickness = board
            .read()
            .health
            .iter()
            .filter(|(_, health)| health.is_ailing())
            .map(|(source, _)| weight(*source))
            .sum();
        checkup.send_replace(Checkup { sickness: Sickness(sickness), at: Instant::now() });
        sleep(INTERVAL).await;
    }
}
