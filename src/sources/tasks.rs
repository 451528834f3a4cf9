//! Background tasks that are meant to run for ever, so that one which ends is never missed.

use std::collections::HashMap;
use tokio::{
    runtime::Handle,
    task::{Id, JoinSet},
};

/// Dropping it stops them all.
#[derive(Default)]
pub struct Tasks {
    running: JoinSet<()>,
    names: HashMap<Id, &'static str>,
}

impl Tasks {
    pub fn spawn(&mut self, name: &'static str, task: impl Future<Output = ()> + Send + 'static) {
        self.names.insert(self.running.spawn(task).id(), name);
    }

    pub fn spawn_on(
        &mut self,
        runtime: &Handle,
        name: &'static str,
        task: impl Future<Output = ()> + Send + 'static,
    ) {
        self.names.insert(self.running.spawn_on(task, runtime).id(), name);
    }

    /// Waits until a task ends or panics, and says which.
    pub async fn first_death(&mut self) -> anyhow::Error {
        let (id, how) = match self.running.join_next_with_id().await {
            Some(Ok((id, ()))) => (id, "it returned".to_owned()),
            Some(Err(error)) => (error.id(), error.to_string()),
            None => std::future::pending().await,
        };
        anyhow::anyhow!(
            "the {} task died ({how}); this is a bug, please report it",
            self.names.get(&id).unwrap_or(&"unnamed")
        )
    }

    pub async fn stop(mut self) {
        self.running.shutdown().await;
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test]
    async fn a_task_that_panics_or_returns_is_reported_by_name() {
        let mut tasks = Tasks::default();
        tasks.spawn("healthy", std::future::pending());
        tasks.spawn("nodes", async { panic!("boom") });
        let death = tasks.first_death().await.to_string();
        assert!(death.contains("the nodes task died") && death.contains("boom"), "{death}");
        tasks.spawn("hints", async {});
        assert!(tasks.first_death().await.to_string().contains("the hints task died (it returned)"));
    }
}
