//! A node's accelerators, which pods may ask for whole, by the core, or by the slice.

use crate::cluster::ResourceList;
use smol_str::SmolStr;

const NEURON: &str = "aws.amazon.com/neuron";
/// A MIG profile such as `3g.20gb` has that many sevenths of a GPU.
const MIG_SLICES: f64 = 7.0;

#[derive(Default)]
pub struct Devices {
    allocatable: Vec<(SmolStr, f64)>,
    /// Whole ones or, where the node lists none, all its slices.
    pub count: f64,
}

/// How much one of this resource weighs among a node's. `None` if it is no accelerator.
fn weight(resource: &str) -> Option<f64> {
    match resource.strip_prefix("nvidia.com/mig-") {
        Some(profile) => {
            Some(profile.split('g').next().and_then(|slices| slices.parse().ok()).unwrap_or(1.0) / MIG_SLICES)
        }
        None => (resource.starts_with(NEURON)
            || ["nvidia.com/gpu", "nvidia.com/gpu.shared", "amd.com/gpu", "habana.ai/gaudi"]
                .contains(&resource))
        .then_some(1.0),
    }
}

impl Devices {
    pub fn of(room: &ResourceList) -> Self {
        let allocatable: Vec<_> = room
            .iter()
            .filter(|(name, amount)| *amount > 0.0 && weight(name).is_some())
            .map(|(name, amount)| (name.clone(), amount))
            .collect();
        let whole = Some(room.or_zero().accelerators).filter(|count| *count > 0.0);
        Self {
            count: whole
                .unwrap_or_else(|| crate::model::numbers::sum(allocatable.iter().map(|(_, amount)| *amount))),
            allocatable,
        }
    }

    /// The part of `count` that `requests` take. `None` on a node without accelerators.
    pub fn taken_by(&self, requests: &ResourceList) -> Option<f64> {
        let weighed = |name: &str, amount: f64| weight(name).unwrap_or(0.0) * amount;
        let all: f64 = self.allocatable.iter().map(|(name, amount)| weighed(name, *amount)).sum();
        let share = |(name, amount): &(SmolStr, f64)| {
            let wanted = requests.get(name).unwrap_or(0.0);
            // Neuron's devices and cores are the same chips counted twice. NVIDIA's resources are separate parts.
            if name.starts_with(NEURON) { wanted / amount } else { weighed(name, wanted) / all }
        };
        (all > 0.0).then(|| self.allocatable.iter().map(share).sum::<f64>() * self.count)
    }
}
