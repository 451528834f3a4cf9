//! `stop-moves`: what the chart runs before `helm uninstall` takes away the permissions that undoing a move needs.

use super::{flags::Shared, output};
use crate::{
    cluster::{Access, Cluster, KubeError},
    commands::doctor,
    model::{Install, STOP_UNTIL_ANNOTATION, shifted},
};
use anyhow::bail;
use jiff::{SignedDuration, Timestamp};
use std::time::Duration;

/// The stop ends by itself, since the ConfigMap outlives the release and a later install is to move nodes again.
const STOP_FOR: SignedDuration = SignedDuration::from_mins(10);
/// Long enough for the leader to see the stop, so that no move begins after a look that found none.
const BETWEEN_LOOKS: Duration = Duration::from_secs(5);
const LOOKS: u32 = 24;

pub async fn stop_moves(shared: &Shared) -> anyhow::Result<()> {
    let (cluster, name) = (shared.cluster().await?, &shared.output_configmap);
    while let Err(error) = annotate(&cluster, name).await {
        if !error.is_overtaken() {
            return Err(error.into());
        }
    }
    let mut left = Vec::new();
    for _ in 0..LOOKS {
        tokio::time::sleep(BETWEEN_LOOKS).await;
        left = doctor::left_by_moves(&cluster, &Install::of(&cluster.namespace, name)).await?;
        if left.is_empty() {
            output::remark("No node or pod is being moved.");
            return Ok(());
        }
    }
    left.iter().for_each(|check| output::remark(&check.detail));
    bail!("no leader has undone these moves; do what each line says, and uninstall again")
}

/// No move begins before the ConfigMap is there.
async fn annotate(cluster: &Cluster, name: &str) -> Result<(), KubeError> {
    if let Some(config_map) = cluster.config_map(name).await? {
        let until = format!("{:.0}", shifted(Timestamp::now(), STOP_FOR));
        let (version, annotation) = (Some(&*config_map.resource_version), (STOP_UNTIL_ANNOTATION, &*until));
        cluster.write_config_map(Access::WriteOutput, name, version, [].into(), annotation).await?;
    }
    Ok(())
}
