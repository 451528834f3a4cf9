//! The settings of cluster-autoscaler that decide which nodes it removes.

use super::{Group, Resources};

/// A group's tag with this prefix overrides one of the autoscaler's flags for that group.
pub const AUTOSCALING_OPTION: &str = "k8s.io/cluster-autoscaler/node-template/autoscaling-options/";

#[derive(Clone, Debug, PartialEq)]
pub struct AutoscalerSettings {
    /// `--scale-down-utilization-threshold`.
    pub utilization_threshold: f64,
    /// `--ignore-daemonsets-utilization`.
    pub ignores_daemonsets: bool,
}

impl Default for AutoscalerSettings {
    fn default() -> Self {
        Self { utilization_threshold: 0.5, ignores_daemonsets: false }
    }
}

impl AutoscalerSettings {
    /// Whether it would keep a node of this group for ever, even with only its DaemonSets' pods left.
    pub fn keeps_for_daemons(&self, group: &Group, daemons: Resources, allocatable: Resources) -> bool {
        let option = |name: &str| group.tags.get(&format!("{AUTOSCALING_OPTION}{name}"));
        let threshold = option("scaledownutilizationthreshold").and_then(|text| text.parse().ok());
        let ignores = option("ignoredaemonsetsutilization").and_then(|text| text.parse().ok());
        !ignores.unwrap_or(self.ignores_daemonsets)
            && utilization(daemons, allocatable) >= threshold.unwrap_or(self.utilization_threshold)
    }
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
