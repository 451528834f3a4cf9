//! Ties a waiting pod to the zones of its volumes.

use super::{
    Cluster, KubeError, Unplaced, UnplacedPod, Watch, WatchUpdate, objects,
    volume::{ClaimDigest, PersistentVolume},
};
use crate::{
    model::{Operator, Requirement, ZONE_LABEL},
    scheduling::node_template::is_zone_label,
};
use foldhash::HashMap;
use futures::{StreamExt, stream};
use smol_str::SmolStr;
use std::time::Duration;
use tokio::time::{Instant, timeout};

/// A volume never changes its zone, so the list is only read again for a claim that is not in it, and at most this often.
const RELIST_AFTER: Duration = Duration::from_secs(60);
/// The pods behind this one wait meanwhile, and the autoscaler acts within seconds.
const LIST_TIMEOUT: Duration = Duration::from_secs(2);

/// Empty for a volume that any zone can mount.
type Zones = Vec<SmolStr>;

struct VolumeZones {
    cluster: Cluster,
    zones: HashMap<ClaimDigest, Zones>,
    listed_at: Option<Instant>,
}

pub(super) fn add_to(pods: Watch<UnplacedPod>, cluster: Cluster) -> Watch<UnplacedPod> {
    let volumes = VolumeZones { cluster, zones: HashMap::default(), listed_at: None };
    let changes = stream::unfold((pods.changes, volumes), |(mut changes, mut volumes)| async move {
        let mut change = changes.next().await?;
        if let Ok(WatchUpdate::Listed(pod) | WatchUpdate::Applied(pod)) = &mut change {
            volumes.tie(pod).await;
        }
        Some((change, (changes, volumes)))
    });
    Watch { changes: changes.boxed(), ..pods }
}

impl VolumeZones {
    async fn tie(&mut self, pod: &mut UnplacedPod) {
        let Unplaced::Waiting { shape, .. } = &mut pod.state else { return };
        if pod.claims.iter().any(|claim| !self.zones.contains_key(claim))
            && self.listed_at.is_none_or(|at| at.elapsed() > RELIST_AFTER)
        {
            self.listed_at = Some(Instant::now());
            match timeout(LIST_TIMEOUT, list(&self.cluster)).await {
                Ok(Ok(zones)) => self.zones = zones,
                // The permission is optional, and `doctor` tells of its lack. The autoscaler checks volumes in any case.
                failure => tracing::debug!(
                    "the zones of waiting pods' volumes are unknown: {:?}",
                    failure.map(Result::err)
                ),
            }
        }
        for zones in
            pod.claims.iter().filter_map(|claim| self.zones.get(claim)).filter(|zones| !zones.is_empty())
        {
            let in_zones =
                Requirement { key: ZONE_LABEL.into(), operator: Operator::In, values: zones.clone() };
            if !shape.selector.contains(&in_zones) {
                shape.selector.push(in_zones);
            }
        }
    }
}

async fn list(cluster: &Cluster) -> Result<HashMap<ClaimDigest, Zones>, KubeError> {
    let mut all = HashMap::default();
    let add = |volume: PersistentVolume| {
        let terms = volume.slim().terms.into_iter().flatten();
        let zones = terms
            .filter(|one| is_zone_label(&one.key) && one.operator == Operator::In)
            .flat_map(|one| one.values);
        all.extend(
            volume.claim().map(|(namespace, name)| (ClaimDigest::of(&namespace, &name), zones.collect())),
        );
    };
    objects::list(cluster, objects::VOLUMES, add).await?;
    Ok(all)
}

impl Cluster {
    /// The API server does the selecting, so a running pod costs the helper nothing.
    pub fn watch_unplaced_pods(&self) -> Watch<UnplacedPod> {
        add_to(self.watch_pods_where(Some("spec.nodeName="), UnplacedPod::of), self.clone())
    }
}
