//! Where each strategy's priorities come from.

use crate::{
    model::Settings,
    ranking::{
        baseline::Priorities,
        document::{self, Reading},
        hints::Hints,
        score,
        snapshot::Snapshot,
    },
};
use std::sync::Arc;

pub struct Ranker {
    helper: Option<(Settings, Arc<Hints>)>,
    document: String,
    priorities: Priorities,
}

impl Ranker {
    pub fn fixed(priorities: Priorities) -> Self {
        Self { helper: None, document: String::new(), priorities }
    }

    pub fn helper(settings: Settings, hints: Arc<Hints>) -> Self {
        Self { helper: Some((settings, hints)), document: String::new(), priorities: Vec::new() }
    }

    /// The helper's go through the published document, read as the autoscaler reads it.
    pub fn priorities(&mut self, snapshot: impl FnOnce() -> Snapshot) -> &[Option<i64>] {
        if let Some((settings, hints)) = &self.helper {
            let snapshot = Snapshot { hints: hints.clone(), ..snapshot() };
            if let Some(document) =
                document::write(&score::rank(&snapshot, settings)).ok().filter(|new| *new != self.document)
            {
                let reading = Reading::of(&document).unwrap_or_default();
                self.priorities = snapshot.groups.iter().map(|group| reading.priority(&group.name)).collect();
                self.document = document;
            }
        }
        &self.priorities
    }
}
