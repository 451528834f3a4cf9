//! Keeps count of what the running pods request, so that the journal can give the bill for each requested unit.

use super::{leader::Role, overview::Overview};
use crate::{
    cluster::{Cluster, KubeError, PodObject, objects},
    model::{Pod, Source, numbers::sum},
};
use std::time::Duration;
use tokio::time::{Instant, sleep};

/// With moves on, all pods are in memory anyway.
const WHILE_WATCHED: Duration = Duration::from_secs(10);
/// Otherwise they are listed, and none is kept. A slow listing is repeated less often, to spare the API server.
const BETWEEN_LISTINGS: Duration = Duration::from_mins(10);
const IDLE_FOR_EACH_SECOND_OF_LISTING: u32 = 100;

/// DaemonSets grow with the nodes, so they are a cost and not a load.
fn units(pod: &Pod) -> f64 {
    let is_load =
        pod.node.is_some() && pod.is_active_replica() && !pod.spec.is_daemon && !pod.spec.is_placeholder;
    if is_load { pod.spec.shape.requests.resources().units() } else { 0.0 }
}

async fn listed(cluster: &Cluster) -> Result<f64, KubeError> {
    let mut total = 0.0;
    let add = |pod: PodObject| total += if pod.has_finished() { 0.0 } else { units(&pod.slim()) };
    objects::list(cluster, objects::PODS, add).await?;
    Ok(total)
}

pub async fn keep(mut overview: Overview, cluster: Cluster, are_pods_watched: bool) {
    loop {
        let _ = overview.role.wait_for(|role| role.may_write() || *role == Role::DryRun).await;
        let started = Instant::now();
        let (total, pause) = if are_pods_watched {
            let inputs = overview.board.read();
            let total = inputs
                .has_loaded(Source::RunningPods)
                .then(|| sum(inputs.running_pods.pods.iter().map(|pod| units(pod))));
            (total, WHILE_WATCHED)
        } else {
            (
                listed(&cluster).await.ok(),
                BETWEEN_LISTINGS.max(started.elapsed() * IDLE_FOR_EACH_SECOND_OF_LISTING),
            )
        };
        overview.journal.with(move |shared| shared.requested_units = total).await;
        sleep(pause).await;
    }
}
