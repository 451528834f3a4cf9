//! A pod that has no node, as the ranking needs it.

use super::{
    PodObject,
    slim::{digest, workload_of},
    spacing,
    volume::{ClaimDigest, Volume},
};
use crate::model::{PodShape, Workload};
use jiff::Timestamp;
use smol_str::SmolStr;

/// All that leaves this room of a pod that has no node.
#[derive(Debug)]
pub struct UnplacedPod {
    /// Tells its changes from those of other pods.
    pub uid: SmolStr,
    pub state: Unplaced,
    /// Those of its PersistentVolumeClaims, if it waits.
    pub(super) claims: Vec<ClaimDigest>,
}

#[derive(Debug, PartialEq)]
pub enum Unplaced {
    /// The scheduler found no node, so the autoscaler will look for a group.
    Waiting {
        shape: PodShape,
        since: Timestamp,
        /// As `namespace/name`.
        workload: Option<SmolStr>,
    },
    /// A DaemonSet's pod has no node for a moment, which shows what each new node gives up to it.
    Daemon { id: u32, shape: PodShape, created: Timestamp },
    /// Not yet tried by the scheduler, gated, expendable, being deleted, or about to preempt others.
    Other,
}

impl UnplacedPod {
    pub(super) fn of(pod: PodObject) -> Self {
        let state = state(&pod).unwrap_or(Unplaced::Other);
        let volumes = pod.spec.volumes.iter().filter(|_| matches!(state, Unplaced::Waiting { .. }));
        let claims = volumes
            .filter_map(Volume::claim)
            .map(|claim| ClaimDigest::of(pod.metadata.namespace(), claim))
            .collect();
        Self { uid: pod.metadata.uid().into(), state, claims }
    }
}

fn state(pod @ PodObject { metadata, spec, status }: &PodObject) -> Option<Unplaced> {
    if let Some(uid) = metadata.owner_uid("DaemonSet") {
        let id = digest(uid);
        // The DaemonSet controller puts the name of one node in place of the pod's own affinity.
        return Some(Unplaced::Daemon {
            id,
            shape: PodShape { affinity: Vec::new(), ..spec.shape() },
            created: metadata.created()?,
        });
    }
    let unschedulable = status
        .conditions
        .iter()
        .find(|c| (&*c.r#type, &*c.status, &*c.reason) == ("PodScheduled", "False", "Unschedulable"))?;
    let since = unschedulable.last_transition_time.or(metadata.created())?;

    (!pod.has_finished()
        && metadata.deleted_at().is_none()
        && spec.priority >= crate::model::EXPENDABLE_BELOW
        && status.nominated_node_name.is_empty())
    .then(|| Unplaced::Waiting {
        shape: PodShape { spacing: spacing::of(&spec.rules(metadata), metadata), ..spec.shape() },
        since,
        workload: metadata.owner().map(|(kind, name)| {
            let Workload { namespace, name, .. } = workload_of(kind, name, metadata);
            smol_str::format_smolstr!("{namespace}/{name}")
        }),
    })
}
