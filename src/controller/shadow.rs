//! In a dry run: compares each decision with the table that the autoscaler really follows.

use super::overview::Overview;
use crate::{
    model::Source,
    ranking::{
        document::Reading,
        reorder::{OtherChoice, Reorder},
    },
    views::reorder::other_choice,
};
use std::time::Duration;
use tokio::sync::watch;

/// First choices can change with every burst of pods, and the log should stay readable.
const PAUSE: Duration = Duration::from_secs(2);

pub async fn run(overview: Overview, other_choices: watch::Sender<Option<Vec<OtherChoice>>>) {
    let mut decided = overview.decided.clone();
    let (mut table, mut reading) = (None, Reading::default());
    loop {
        let decision = decided.borrow_and_update().decision.clone();
        let (live, seen) = {
            let inputs = overview.board.read();
            (
                inputs.published.as_ref().and_then(|published| published.table.clone()),
                inputs.revision(&[Source::Output]),
            )
        };
        if live != table {
            reading = live.as_deref().and_then(|text| Reading::of(text).ok()).unwrap_or_default();
            table = live;
        }
        if let Some(decision) = decision {
            let now = Reorder::between(&reading, &decision.ranking).first_choices;
            let before = other_choices.send_replace(Some(now.clone()));
            for choice in now.iter().filter(|choice| !before.iter().flatten().any(|known| known == *choice)) {
                tracing::info!("dry run: {}", other_choice(choice, decision.names()));
            }
            if now.is_empty() && before.is_none_or(|before| !before.is_empty()) {
                tracing::info!("dry run: every first choice is the same as the live table's");
            }
            tokio::time::sleep(PAUSE).await;
        }
        tokio::select! {
            _ = decided.changed() => {}
            () = overview.board.wait_until(|inputs| inputs.revision(&[Source::Output]) != seen) => {}
        }
    }
}
