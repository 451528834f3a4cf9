//! The settings of cluster-autoscaler that decide which nodes it removes.

use super::{ClusterState, ControllerKind, Group, Pod, Resources, SafeToEvict};
use jiff::SignedDuration;
use serde::{Deserialize, Serialize};
use std::sync::Arc;

/// A group's tag with this prefix overrides one of the autoscaler's flags for that group.
pub const AUTOSCALING_OPTION: &str = "k8s.io/cluster-autoscaler/node-template/autoscaling-options/";
/// The default of `--expendable-pods-priority-cutoff`. A pod with a lower priority gets no node, and keeps none.
pub const EXPENDABLE_BELOW: i32 = -10;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct AutoscalerSettings {
    /// `--scale-down-enabled`.
    pub removes_nodes: bool,
    /// `--scale-down-unneeded-time`.
    pub unneeded_time: SignedDuration,
    /// `--scale-down-delay-after-add`.
    pub delay_after_add: SignedDuration,
    /// `--scale-down-utilization-threshold`.
    pub utilization_threshold: f64,
    /// `--ignore-daemonsets-utilization`.
    pub ignores_daemonsets: bool,
    /// `--skip-nodes-with-local-storage`.
    pub skips_local_storage: bool,
    /// `--skip-nodes-with-system-pods`.
    pub skips_system_pods: bool,
    /// The keys of `--startup-taint` and `--status-taint`, which say nothing of a group's next node.
    pub ignored_taints: Vec<smol_str::SmolStr>,
    /// Whether `--expander` has `priority`. `None` where that is unknown.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub follows_priorities: Option<bool>,
    /// Why these are its defaults, and not its real flags.
    pub assumed_because: Option<String>,
}

impl Default for AutoscalerSettings {
    fn default() -> Self {
        Self {
            removes_nodes: true,
            unneeded_time: SignedDuration::from_mins(10),
            delay_after_add: SignedDuration::from_mins(10),
            utilization_threshold: 0.5,
            ignores_daemonsets: false,
            skips_local_storage: true,
            skips_system_pods: true,
            ignored_taints: Vec::new(),
            follows_priorities: None,
            assumed_because: None,
        }
    }
}

impl AutoscalerSettings {
    /// Where a cluster runs several autoscalers, a move must suit whichever of them has the node.
    pub fn stricter(mut self, other: Self) -> Self {
        self.utilization_threshold = self.utilization_threshold.min(other.utilization_threshold);
        self.removes_nodes &= other.removes_nodes;
        self.unneeded_time = self.unneeded_time.max(other.unneeded_time);
        self.delay_after_add = self.delay_after_add.max(other.delay_after_add);
        self.ignores_daemonsets &= other.ignores_daemonsets;
        self.skips_local_storage |= other.skips_local_storage;
        self.skips_system_pods |= other.skips_system_pods;
        self.follows_priorities = self.follows_priorities.min(other.follows_priorities);
        self.ignored_taints.retain(|key| other.ignored_taints.contains(key));
        self
    }

    pub fn assumption(&self) -> Option<String> {
        let why = self.assumed_because.as_ref()?;
        Some(format!(
            "the autoscaler's flags cannot be read ({why}), so its defaults are assumed; --autoscaler-flags can state them"
        ))
    }

    /// Whether it would keep a node of this group for ever, even with only its DaemonSets' pods left.
    pub fn keeps_for_daemons(&self, group: &Group, daemons: Resources, allocatable: Resources) -> bool {
        !option(group, "ignoredaemonsetsutilization").unwrap_or(self.ignores_daemonsets)
            && utilization(daemons, allocatable) >= self.threshold_for(group)
    }

    fn threshold_for(&self, group: &Group) -> f64 {
        option(group, "scaledownutilizationthreshold").unwrap_or(self.utilization_threshold)
    }

    pub fn unneeded_time_for(&self, group: &Group) -> SignedDuration {
        option(group, "scaledownunneededtime").unwrap_or(self.unneeded_time)
    }

    /// How long it may leave an empty node of this group, while it adds no other.
    pub fn time_to_remove(&self, group: &Group) -> SignedDuration {
        self.unneeded_time_for(group).saturating_add(self.delay_after_add)
    }

    /// Whether it would remove a node with these pods, if they fit elsewhere.
    pub fn would_drain(
        &self,
        group: &Group,
        pods: &[Arc<Pod>],
        allocatable: Resources,
        cluster: &ClusterState,
    ) -> bool {
        let is_allowed = |pod: &Arc<Pod>| {
            is_ignored(pod) || cluster.budgets_of(pod).all(|budget| budget.allows_an_eviction)
        };
        self.may_drain(group, pods, allocatable, cluster) && pods.iter().all(is_allowed)
    }

    /// The same whenever their disruption budgets allow it, which can change at any moment.
    pub fn may_drain(
        &self,
        group: &Group,
        pods: &[Arc<Pod>],
        allocatable: Resources,
        cluster: &ClusterState,
    ) -> bool {
        self.removes_nodes
            && self.is_underutilized(group, pods, allocatable)
            && pods.iter().all(|pod| is_ignored(pod) || self.would_evict(pod, cluster))
    }

    pub fn is_underutilized(&self, group: &Group, pods: &[Arc<Pod>], allocatable: Resources) -> bool {
        let (mut requested, mut room) = (Resources::default(), allocatable);
        let ignores_daemons = option(group, "ignoredaemonsetsutilization").unwrap_or(self.ignores_daemonsets);
        for pod in pods {
            let requests = pod.spec.shape.requests.resources();
            if pod.spec.is_daemon && ignores_daemons { room -= requests } else { requested += requests }
        }
        // From 1.35 on, a node that is exactly at the threshold counts too.
        utilization(requested, room) <= self.threshold_for(group)
    }

    pub fn keeps_for_local_storage(&self, pod: &Pod) -> bool {
        self.skips_local_storage
            && pod.spec.has_local_storage
            && pod.spec.safe_to_evict != Some(SafeToEvict::True)
    }

    pub fn keeps_as_a_system_pod(&self, pod: &Pod, cluster: &ClusterState) -> bool {
        self.skips_system_pods
            && pod.name.namespace == "kube-system"
            && pod.spec.safe_to_evict != Some(SafeToEvict::True)
            && cluster.budgets_of(pod).next().is_none()
    }

    fn would_evict(&self, pod: &Pod, cluster: &ClusterState) -> bool {
        let spec = &pod.spec;
        let by_default = || {
            !self.keeps_for_local_storage(pod)
                && !self.keeps_as_a_system_pod(pod, cluster)
                && pod.isolation.is_none()
                && spec
                    .controller
                    .as_ref()
                    .is_some_and(|controller| controller.kind != ControllerKind::Custom)
        };
        spec.safe_to_evict.map_or_else(by_default, |value| value == SafeToEvict::True)
    }
}

/// Whether the autoscaler removes the pod's node without looking for another.
pub fn is_ignored(pod: &Pod) -> bool {
    pod.spec.is_daemon || pod.spec.priority < EXPENDABLE_BELOW
}

fn option<T: std::str::FromStr>(group: &Group, name: &str) -> Option<T> {
    group.tags.iter().find(|(key, _)| key.strip_prefix(AUTOSCALING_OPTION) == Some(name))?.1.parse().ok()
}

/// The larger of the requested shares of CPU and memory. On a node with GPUs, only those count.
pub fn utilization(requested: Resources, allocatable: Resources) -> f64 {
    let [cpu, memory] = requested.shares_of(allocatable);
    if allocatable.accelerators > 0.0 {
        requested.accelerators / allocatable.accelerators
    } else {
        cpu.max(memory)
    }
}
