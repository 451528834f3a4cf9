//! From a running pod to what keeps it on its node, by the autoscaler's own rules and a few stricter ones.

use super::{
    Cluster, KubeError, Pod,
    budget::Budget,
    objects,
    volume::{PersistentVolume, Volume},
};
use crate::model::{Anchor, PodName, PodOrigin, PodShape, Requirement, Resident, Residents, Resources};
use kube::api::ListParams;
use smol_str::SmolStr;
use std::{
    collections::{BTreeSet, HashMap},
    sync::Arc,
};

const SAFE_TO_EVICT: &str = "cluster-autoscaler.kubernetes.io/safe-to-evict";
const SAFE_VOLUMES: &str = "cluster-autoscaler.kubernetes.io/safe-to-evict-local-volumes";
/// Each volume multiplies a pod's affinity terms by its own.
const MAX_TERMS: usize = 64;

/// The budgets and volumes of the whole cluster. What could not be read anchors the pods that it may concern.
#[derive(Default)]
pub struct Surroundings {
    /// By namespace.
    budgets: Option<HashMap<SmolStr, Vec<Budget>>>,
    /// By the namespace and name of the claim.
    volumes: HashMap<(SmolStr, SmolStr), Vec<Vec<Requirement>>>,
    shapes: BTreeSet<Arc<PodShape>>,
    pub errors: Vec<KubeError>,
}

impl Cluster {
    pub async fn surroundings(&self) -> Surroundings {
        let (mut budgets, mut volumes) = (HashMap::<_, Vec<_>>::new(), HashMap::new());
        let (of_budgets, of_volumes) = futures::join!(
            objects::list(self, objects::BUDGETS, |budget: Budget| budgets
                .entry(budget.metadata.namespace().into())
                .or_default()
                .push(budget)),
            objects::list(self, objects::VOLUMES, |volume: PersistentVolume| volumes
                .extend(volume.claim().map(|claim| (claim, volume.terms())))),
        );
        let budgets = of_budgets.is_ok().then_some(budgets);
        Surroundings {
            budgets,
            volumes,
            shapes: BTreeSet::new(),
            errors: of_budgets.err().into_iter().chain(of_volumes.err()).collect(),
        }
    }

    pub async fn residents(
        &self,
        node: &str,
        surroundings: &mut Surroundings,
    ) -> Result<Residents, KubeError> {
        let (mut residents, on_node) =
            (Residents::default(), ListParams::default().fields(&format!("spec.nodeName={node}")));
        objects::list_selected(self, objects::PODS, on_node, |pod: Pod| {
            surroundings.add(&mut residents, &pod)
        })
        .await?;
        Ok(residents)
    }

    /// The pods that have no node.
    pub async fn unplaced(&self) -> Result<Vec<PodOrigin>, KubeError> {
        let (mut pods, without_node) = (Vec::new(), ListParams::default().fields("spec.nodeName="));
        objects::list_selected(self, objects::PODS, without_node, |pod: Pod| {
            pods.extend((!pod.is_over()).then(|| pod.origin()))
        })
        .await?;
        Ok(pods)
    }
}

impl Surroundings {
    pub fn add(&mut self, residents: &mut Residents, pod: &Pod) {
        let Pod { metadata, spec, .. } = pod;
        if pod.is_over() {
            return;
        } else if metadata
            .owner_uid("DaemonSet")
            .or(metadata.annotation("kubernetes.io/config.mirror"))
            .is_some()
        {
            residents.daemons += Resources { pods: 1.0, ..spec.requests().or_zero() };
            return;
        }
        let with_volumes = self.shape_with_volumes(pod);
        let anchor = self.anchor(pod, with_volumes.is_some());
        let shape = super::node::shared(&mut self.shapes, with_volumes.unwrap_or_else(|| spec.shape()));
        let name = PodName { namespace: metadata.namespace().into(), name: metadata.name().into() };
        residents.pods.push(Resident {
            name,
            uid: metadata.uid().into(),
            origin: pod.origin(),
            shape,
            anchor,
        });
    }

    fn shape_with_volumes(&self, Pod { metadata, spec, .. }: &Pod) -> Option<PodShape> {
        let mut shape = spec.shape();
        for claim in spec.volumes.iter().filter_map(Volume::claim) {
            let terms = self.volumes.get(&(metadata.namespace().into(), claim.clone()))?;
            let own = if shape.affinity.is_empty() { vec![Vec::new()] } else { shape.affinity };
            shape.affinity = own
                .iter()
                .flat_map(|own| terms.iter().map(move |term| [&own[..], term].concat()))
                .take(MAX_TERMS)
                .collect();
        }
        spec.volumes.iter().all(|volume| volume.aws_elastic_block_store.is_none()).then_some(shape)
    }

    /// Those that stop even a drain by hand come first.
    fn anchor(&self, Pod { metadata, spec, .. }: &Pod, are_volumes_known: bool) -> Option<Anchor> {
        let safe = metadata.annotation(SAFE_TO_EVICT);
        let is_vouched_for = safe == Some("true");
        let may_be_lost = |volume: &Volume| {
            metadata
                .annotation(SAFE_VOLUMES)
                .is_some_and(|names| names.split(',').any(|name| name == volume.name))
        };
        let in_namespace = self.budgets.as_ref().and_then(|budgets| budgets.get(metadata.namespace()));
        let budgets: Vec<_> =
            in_namespace.into_iter().flatten().filter(|budget| budget.covers(metadata)).collect();
        let anchors = [
            (Anchor::NotSafeToEvict, safe == Some("false")),
            (Anchor::NoController, !is_vouched_for && metadata.controller_uid().is_none()),
            (
                Anchor::LocalStorage,
                !is_vouched_for
                    && spec.volumes.iter().any(|volume| volume.is_local() && !may_be_lost(volume)),
            ),
            (Anchor::UnknownVolume, !are_volumes_known),
            (Anchor::OtherPods, spec.depends_on_other_pods()),
            (Anchor::SpecialNeeds, spec.has_special_needs()),
            (Anchor::SeveralBudgets, budgets.len() > 1),
            (Anchor::NoBudgetLeft, budgets.iter().any(|budget| budget.status.disruptions_allowed < 1)),
            (Anchor::ToleratesCordon, spec.tolerates_cordon()),
            (Anchor::UnknownBudgets, self.budgets.is_none()),
            (
                Anchor::SystemPod,
                !is_vouched_for && metadata.namespace() == "kube-system" && budgets.is_empty(),
            ),
        ];
        anchors.into_iter().find_map(|(anchor, holds)| holds.then_some(anchor))
    }
}
