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
    /// `--skip-nodes-with-local-storage`.
    pub skips_local_storage: bool,
    /// `--skip-nodes-with-system-pods`.
    pub skips_system_pods: bool,
    /// The keys of `--startup-taint` and `--status-taint`, which say nothing of a group's next node.
    pub ignored_taints: Vec<smol_str::SmolStr>,
    /// Why these are its defaults, and not its real flags.
    pub assumed_because: Option<String>,
}

impl Default for AutoscalerSettings {
    fn default() -> Self {
        Self {
            utilization_threshold: 0.5,
            ignores_daemonsets: false,
            skips_local_storage: true,
            skips_system_pods: true,
            ignored_taints: Vec::new(),
            assumed_because: None,
        }
    }
}

impl AutoscalerSettings {
    /// Where a cluster runs several autoscalers, a move must suit whichever of them has the node.
    pub fn stricter(mut self, other: Self) -> Self {
        self.utilization_threshold = self.utilization_threshold.min(other.utilization_threshold);
        self.ignores_daemonsets &= other.ignores_daemonsets;
        self.skips_local_storage |= other.skips_local_storage;
        self.skips_system_pods |= other.skips_system_pods;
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
