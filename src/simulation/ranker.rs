//! Where each strategy's priorities come from.

use crate::{
    inputs::{hints::Hints, snapshot::Snapshot},
    model::{Ranking, Settings},
    ranking::{
        baseline::Priorities,
        document::{self, Reading},
        score,
    },
};
use std::sync::Arc;

#[derive(Clone)]
pub struct Ranker {
    pub helper: Option<(Settings, Arc<Hints>)>,
    document: String,
    priorities: Priorities,
    /// What the helper saw and decided at the last scale-up.
    pub latest: Option<(Snapshot, Ranking)>,
}

impl Ranker {
    pub fn fixed(priorities: Priorities) -> Self {
        Self { helper: None, document: String::new(), priorities, latest: None }
    }

    pub fn helper(settings: Settings, hints: Arc<Hints>) -> Self {
        Self {
            helper: Some((settings, hints)),
            document: String::new(),
            priorities: Vec::new(),
            latest: None,
        }
    }

    /// The helper's go through the published document, read as the autoscaler reads it.
    pub fn priorities(&mut self, snapshot: impl FnOnce() -> Snapshot) -> &[Option<i64>] {
        if let Some((settings, hints)) = &self.helper {
            let snapshot = Snapshot { hints: hints.clone(), ..snapshot() };
            let ranking = score::rank(&snapshot, settings);
            if let Some(document) = document::write(&ranking).ok().filter(|new| *new != self.document) {
                let reading = Reading::of(&document).unwrap_or_default();
                self.priorities = snapshot.groups.iter().map(|group| reading.priority(&group.name)).collect();
                self.document = document;
            }
            self.latest = Some((snapshot, ranking));
        }
        &self.priorities
    }
}
