//! What the running controller knows and has done. The reconciler writes it; the admin server and notices read it.

use crate::{aws::Aws, controller::leader::Role, ranking::decision::Decision, sources::Board, views::Change};
use std::{collections::VecDeque, sync::Arc, time::Duration};
use tokio::sync::watch;

#[derive(Clone)]
pub struct Overview {
    pub identity: String,
    pub board: Board,
    pub aws: Aws,
    pub role: Arc<watch::Sender<Role>>,
    pub progress: Arc<watch::Sender<Progress>>,
}

#[derive(Clone, Default)]
pub struct Progress {
    pub decision: Option<Arc<Decision>>,
    /// Whether the ConfigMap holds the decision's document.
    pub in_sync: bool,
    pub publish_problem: Option<String>,
    /// This process's latest writes, newest first.
    pub changes: VecDeque<Change>,
    pub writes: u64,
    pub write_errors: u64,
    pub reverts: u64,
    pub scorings: u64,
    pub scoring_time: Duration,
}

impl Overview {
    pub fn new(identity: String, role: Role, board: Board, aws: Aws) -> Self {
        Self { identity, board, aws, role: Arc::new(watch::Sender::new(role)), progress: Arc::default() }
    }

    pub fn role(&self) -> Role {
        self.role.borrow().clone()
    }

    /// Who writes the ConfigMap, as far as this process knows.
    pub fn leader(&self) -> Option<String> {
        match self.role() {
            Role::Standby { leader } => leader,
            own => own.may_write().then(|| self.identity.clone()),
        }
    }

    /// Ready from the first ranking on: last good data is still good while AWS is down.
    pub fn readiness(&self) -> Result<String, String> {
        let progress = self.progress.borrow();
        if let Some(decision) = &progress.decision {
            let groups = crate::model::text::counted(decision.ranking.groups.len(), "group");
            let problem =
                progress.publish_problem.as_ref().map(|problem| format!("; {problem}")).unwrap_or_default();
            return Ok(format!("ready: {}, ranking {groups}{problem}", self.role().name()));
        }
        let inputs = self.board.read();
        let awaited = inputs
            .unloaded()
            .map(|(source, error)| error.map_or(source.to_string(), |error| format!("{source} ({error})")));
        Err(format!("not ready: waiting for {}", awaited.collect::<Vec<_>>().join(", ")))
    }
}
