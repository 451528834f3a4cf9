//! The room that a group's next node has for pods, after what the kubelet keeps.

use super::NodeTemplate;
use crate::inputs::snapshot::Snapshot;
use crate::model::EPHEMERAL_STORAGE;
use crate::model::{Accelerator, Amounts, InstanceType, MIB, Resources, Spec};
use crate::{model::allocatable_disk_bytes, scheduling::packing::Room};

/// The kernel and the hypervisor keep the rest of an instance's memory. Recorded EKS nodes have 96 to 97%.
const VISIBLE_MEMORY: f64 = 0.965;
/// EKS keeps 255 MiB, and the kubelet evicts pods when under 100 MiB are left.
const RESERVED_MIB: f64 = 255.0 + 100.0;
const RESERVED_MIB_PER_POD_SLOT: f64 = 11.0;
const DEFAULT_DISK_GIB: u32 = 20;
/// The VPC CNI, kube-proxy, and one agent for storage or logs, which nearly every EKS node runs.
const USUAL_DAEMONS: Resources = Resources { pods: 3.0, ..Resources::pod(200.0, 256.0) };

impl NodeTemplate<'_> {
    /// What one new node of this type has for the pods that wait, after its DaemonSets.
    pub fn room(&self, instance_type: &InstanceType) -> Option<Resources> {
        // Only DaemonSets that have made a pod lately are seen, so the usual ones are a floor.
        let daemons = self.seen_daemons.with(USUAL_DAEMONS, f64::max);
        Some(self.allocatable(instance_type)?.with(daemons, |room, taken| (room - taken).max(0.0)))
    }

    /// The same with its disk. Where that is unknown, it is the one that EKS gives by default.
    pub fn room_to_pack(&self, resources: Resources) -> Room {
        let disk_bytes = self.other_resource(EPHEMERAL_STORAGE).filter(|bytes| *bytes > 0.0);
        Room { resources, disk_bytes: disk_bytes.unwrap_or(allocatable_disk_bytes(DEFAULT_DISK_GIB) as f64) }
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
            let tagged = |name| self.tagged_resource(name);
            return by_size.map(|room| Resources {
                millicpu: tagged("cpu").map_or(room.millicpu, |cores| cores * 1000.0),
                memory_bytes: tagged("memory").unwrap_or(room.memory_bytes),
                pods: tagged("pods").or(self.managed_pod_slots).unwrap_or(room.pods),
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

    /// As for the autoscaler, a managed node group's own tags win over those of its Auto Scaling group.
    fn tagged_resource(&self, name: &str) -> Option<f64> {
        let own = self.managed.and_then(|managed| managed.resources.get(name));
        own.or(self.group.tags.template().resources.get(name)).copied()
    }

    /// EKS gives every node of a managed node group the fewest pod slots of any of its types.
    pub(super) fn pod_slots_by_eks(&self, has_prefix_delegation: bool) -> Option<f64> {
        if !self.group.tags.is_managed() || self.managed.is_some_and(|managed| managed.has_custom_image) {
            return None;
        }
        let reported = self.nodes.and_then(|nodes| nodes.allocatable.values().map(|room| room.pods).min());
        let of_type = |spec: &Spec| {
            let most = most_pod_slots(spec);
            if has_prefix_delegation { most } else { eks_allocatable(spec).pods.min(most) }
        };
        let specs = self.group.types.iter().filter_map(|instance_type| self.catalog.spec(instance_type));
        reported.map(|pods| pods as f64).or_else(|| specs.map(of_type).reduce(f64::min))
    }

    /// How much a node has of a resource other than CPU, memory and pod slots. `None` if that is unknown.
    pub fn other_resource(&self, name: &str) -> Option<f64> {
        let reported = self.nodes.into_iter().flat_map(|nodes| nodes.allocatable.values());
        let reported =
            reported.map(|room| room.other.get(name).copied().unwrap_or(0) as f64).reduce(f64::max);
        let known = reported
            .filter(|amount| *amount > 0.0)
            .or_else(|| self.tagged_resource(name))
            .or_else(|| Some(self.managed.filter(|_| name == EPHEMERAL_STORAGE)?.disk_bytes? as f64));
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
                // EKS does not tell which resources a device plugin will add.
                reported.or((!self.group.tags.is_managed() && name != EPHEMERAL_STORAGE).then_some(0.0))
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
            name == EPHEMERAL_STORAGE || Amounts::is_device(name) || self.group.types.len() == 1;
        let of_type = |instance_type| {
            let known = reported(instance_type).filter(|amount| *amount > 0.0 || !follows_the_group);
            known.or_else(|| self.other_resource(name).filter(|_| follows_the_group))
        };
        self.group.types.iter().map(of_type).reduce(|a, b| Some(a?.min(b?)))?
    }
}

/// The most that EKS gives a node of a managed node group.
fn most_pod_slots(spec: &Spec) -> f64 {
    if spec.vcpus < 30 { 110.0 } else { 250.0 }
}

/// It is a setting of the whole cluster's network. It shows in a node with more pod slots than its type has addresses for.
pub(super) fn has_prefix_delegation(snapshot: &Snapshot) -> bool {
    let managed = snapshot.groups.iter().filter(|group| group.tags.is_managed());
    let mut nodes = managed
        .filter_map(|group| snapshot.node_traits.get(&group.name))
        .flat_map(|nodes| &nodes.allocatable);
    nodes.any(|(instance_type, room)| {
        snapshot
            .catalog
            .spec(instance_type)
            .is_some_and(|spec| room.pods >= 110 && room.pods as f64 > eks_allocatable(spec).pods)
    })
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
