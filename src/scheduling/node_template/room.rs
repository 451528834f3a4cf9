//! The room that a group's next node has for pods, after what the kubelet keeps.

use super::NodeTemplate;
use crate::model::{Accelerator, Amounts, InstanceType, MIB, Resources, Spec};

/// The kernel and the hypervisor keep the rest of an instance's memory. Recorded EKS nodes have 96 to 97%.
const VISIBLE_MEMORY: f64 = 0.965;
/// EKS keeps 255 MiB, and the kubelet evicts pods when under 100 MiB are left.
const RESERVED_MIB: f64 = 255.0 + 100.0;
const RESERVED_MIB_PER_POD_SLOT: f64 = 11.0;
/// The VPC CNI, kube-proxy, and one agent for storage or logs, which nearly every EKS node runs.
const USUAL_DAEMONS: Resources = Resources { pods: 3.0, ..Resources::pod(200.0, 256.0) };

impl NodeTemplate<'_> {
    /// What one new node of this type has for the pods that wait, after its DaemonSets.
    pub fn room(&self, instance_type: &InstanceType) -> Option<Resources> {
        // Only DaemonSets that have made a pod lately are seen, so the usual ones are a floor.
        let daemons = self.seen_daemons.with(USUAL_DAEMONS, f64::max);
        Some(self.allocatable(instance_type)?.with(daemons, |room, taken| (room - taken).max(0.0)))
    }

    /// AWS chooses among the group's types, so only what the smallest of them has is sure.
    pub fn least_allocatable(&self) -> Option<Resources> {
        let each = self.group.types.iter().map(|instance_type| self.allocatable(instance_type));
        *self.least_allocatable.get_or_init(|| each.reduce(|a, b| Some(a?.with(b?, f64::min)))?)
    }

    /// As its nodes of that type report it; else by EKS's rules. `None` if the type's size is unknown.
    pub fn allocatable(&self, instance_type: &InstanceType) -> Option<Resources> {
        let by_size = self.catalog.spec(instance_type).map(eks_allocatable);
        let Some(reported) = self.nodes.and_then(|nodes| nodes.allocatable.get(instance_type)) else {
            let tagged = |name| self.group.tags.template().resources.get(name).copied();
            return by_size.map(|room| Resources {
                millicpu: tagged("cpu").map_or(room.millicpu, |cores| cores * 1000.0),
                memory_bytes: tagged("memory").unwrap_or(room.memory_bytes),
                pods: tagged("pods").unwrap_or(room.pods),
                ..room
            });
        };
        // A node lists its accelerators only once the device plugin runs, and lists more if they are shared.
        let room = reported.resources();
        Some(Resources {
            accelerators: room.accelerators.max(by_size.map_or(0.0, |room| room.accelerators)),
            ..room
        })
    }

    /// How much a node has of a resource other than CPU, memory and pod slots. `None` if that is unknown.
    pub fn other_resource(&self, name: &str) -> Option<f64> {
        let reported = self.nodes.into_iter().flat_map(|nodes| nodes.allocatable.values());
        let reported =
            reported.map(|room| room.other.get(name).copied().unwrap_or(0) as f64).reduce(f64::max);
        let known = reported
            .filter(|amount| *amount > 0.0)
            .or_else(|| self.group.tags.template().resources.get(name).copied());
        let kind = match name.split('/').next() {
            Some("nvidia.com" | "amd.com" | "habana.ai") => Some(Accelerator::Gpu),
            _ => name.starts_with("aws.amazon.com/neuron").then_some(Accelerator::Neuron),
        };
        match (known, kind) {
            (Some(_), _) => known,
            (None, Some(kind)) if self.class?.accelerator != Some(kind) => Some(0.0),
            (None, Some(_)) if Amounts::is_device(name) => {
                Some(self.allocatable(self.group.types.first()?)?.accelerators)
            }
            (None, Some(_)) => None,
            (None, None) => {
                reported.or((!self.is_incomplete() && name != "ephemeral-storage").then_some(0.0))
            }
        }
    }

    /// The same for the poorest of its types, since AWS may launch any of them.
    pub fn least_other_resource(&self, name: &str) -> Option<f64> {
        let reported = |instance_type| {
            Some(self.nodes?.allocatable.get(instance_type)?.other.get(name).copied().unwrap_or(0) as f64)
        };
        // The root disk comes from the launch template, and whole devices follow from the types' descriptions.
        let follows_the_group =
            name == "ephemeral-storage" || Amounts::is_device(name) || self.group.types.len() == 1;
        let of_type = |instance_type| {
            let known = reported(instance_type).filter(|amount| *amount > 0.0 || !follows_the_group);
            known.or_else(|| self.other_resource(name).filter(|_| follows_the_group))
        };
        self.group.types.iter().map(of_type).reduce(|a, b| Some(a?.min(b?)))?
    }
}

fn eks_allocatable(spec: &Spec) -> Resources {
    let cores = f64::from(spec.vcpus);
    let reserved_millicpu = 60.0
        + 10.0 * (cores - 1.0).clamp(0.0, 1.0)
        + 5.0 * (cores - 2.0).clamp(0.0, 2.0)
        + 2.5 * (cores - 4.0).max(0.0);
    // Where EC2 has not described the type's network, these are the slots of the m5 family.
    let pods = f64::from(spec.pod_slots.unwrap_or(match spec.vcpus {
        ..=1 => 8,
        2..=3 => 29,
        4..=15 => 58,
        16..=63 => 234,
        _ => 737,
    }));
    let mib = spec.memory_gib * 1024.0 * VISIBLE_MEMORY - RESERVED_MIB - RESERVED_MIB_PER_POD_SLOT * pods;
    Resources {
        millicpu: cores * 1000.0 - reserved_millicpu.floor(),
        memory_bytes: mib.floor().max(0.0) * MIB,
        // A fractional GPU is listed with a count of zero.
        accelerators: spec.accelerators.map_or(0.0, |accelerators| accelerators.count.max(1).into()),
        pods,
    }
}
