//! Merges pods of like shapes until the list is short enough, so that none is left out of the count.

use crate::model::{PodShape, WaitingPods};
use jiff::Timestamp;
use std::{collections::BTreeMap, sync::Arc};

/// Each step merges sizes and waits within this ratio of each other. Once sizes may differ twofold, pods with different
/// spacing are merged too.
const RATIOS: [f64; 7] = [1.02, 1.1, 1.25, 1.5, 2.0, 4.0, f64::INFINITY];

#[derive(Clone, Debug)]
pub struct Pods {
    pub shape: Arc<PodShape>,
    /// A count, or a remembered weight.
    pub weight: f64,
    pub since: Timestamp,
}

impl From<Pods> for WaitingPods {
    fn from(Pods { shape, weight, since }: Pods) -> Self {
        Self { shape, count: weight as u32, since }
    }
}

/// At most `most` entries, with the same number of pods and about the same requests in all.
pub fn merged(pods: Vec<Pods>, most: usize) -> Vec<Pods> {
    if pods.len() <= most {
        return pods;
    }
    let mut bins = Vec::new();
    for ratio in RATIOS {
        bins = alike(&pods, ratio);
        if bins.len() <= most {
            return bins.iter().filter_map(|bin| mean(bin)).collect();
        }
    }
    // Too many different selectors and tolerations are left, so the rarest pods lose theirs.
    let weight = |bin: &[&Pods]| bin.iter().map(|pods| pods.weight).sum::<f64>();
    bins.sort_by(|a, b| weight(b).total_cmp(&weight(a)));
    let mut rarest = mean(&bins.split_off(most.saturating_sub(1)).concat());
    if let Some(shape) = rarest.as_mut().map(|pods| Arc::make_mut(&mut pods.shape)) {
        shape.forget_constraints();
        shape.requests.other.clear();
    }
    bins.iter().filter_map(|bin| mean(bin)).chain(rarest).collect()
}

fn alike(all: &[Pods], ratio: f64) -> Vec<Vec<&Pods>> {
    let step = |amount: u64| ((amount as f64 + 1.0).ln() / ratio.ln()) as i64;
    let newest = all.iter().map(|pods| pods.since).max().unwrap_or_default();
    let mut bins: BTreeMap<_, Vec<&Pods>> = BTreeMap::new();
    for pods in all {
        let PodShape { requests, selector, affinity, tolerations, spacing } = &*pods.shape;
        let other = Vec::from_iter(requests.other.iter().map(|(name, amount)| (name, step(*amount))));
        let sizes =
            [requests.millicpu, requests.mib, newest.duration_since(pods.since).as_secs().unsigned_abs()]
                .map(step);
        bins.entry((sizes, other, selector, affinity, tolerations, spacing.filter(|_| ratio < 2.0)))
            .or_default()
            .push(pods);
    }
    bins.into_values().collect()
}

fn mean(bin: &[&Pods]) -> Option<Pods> {
    let weight: f64 = bin.iter().map(|pods| pods.weight).sum();
    let mean_of = |amount: &dyn Fn(&PodShape) -> u64| {
        (bin.iter().map(|pods| amount(&pods.shape) as f64 * pods.weight).sum::<f64>() / weight).round() as u64
    };
    let mut shape = (*bin.first()?.shape).clone();
    (shape.requests.millicpu, shape.requests.mib) =
        (mean_of(&|one| one.requests.millicpu), mean_of(&|one| one.requests.mib));
    for (name, amount) in &mut shape.requests.other {
        *amount = mean_of(&|one| one.requests.other.get(name).copied().unwrap_or(0));
    }
    // Pods of different workloads can share a node.
    shape.spacing = shape.spacing.filter(|first| bin.iter().all(|pods| pods.shape.spacing == Some(*first)));
    Some(Pods { shape: shape.into(), weight, since: bin.iter().map(|pods| pods.since).max()? })
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::Requirement;

    fn one(shape: PodShape) -> Pods {
        Pods { shape: shape.into(), weight: 1.0, since: Timestamp::UNIX_EPOCH }
    }

    #[test]
    fn pods_that_differ_by_a_mib_keep_their_number_and_their_sizes() {
        let memory_heavy = (0..950).map(|n| PodShape::plain(500, 4000 + n));
        let cpu_heavy = (0..50).map(|n| PodShape::plain(2000, 1000 + n));
        let kept = merged(memory_heavy.chain(cpu_heavy).map(one).collect(), 48);
        let count = |millicpu| {
            kept.iter()
                .filter(|pods| pods.shape.requests.millicpu == millicpu)
                .map(|pods| pods.weight)
                .sum::<f64>()
        };
        assert_eq!((kept.len() <= 48, count(500), count(2000)), (true, 950.0, 50.0));
        let mib: f64 = kept.iter().map(|pods| pods.shape.requests.mib as f64 * pods.weight).sum();
        assert!((mib - (950.0 * 4474.5 + 50.0 * 1024.5)).abs() <= 500.0, "{mib}");
    }

    #[test]
    fn pods_with_more_selectors_than_entries_are_still_counted() {
        let on = |n: u32| PodShape {
            selector: vec![Requirement::equals("team", &n.to_string())],
            ..PodShape::plain(500, 512)
        };
        let kept = merged((0..100).map(on).map(one).collect(), 48);
        assert_eq!((kept.len(), kept.iter().map(|pods| pods.weight).sum::<f64>()), (48, 100.0));
        assert_eq!(kept[47].shape.selector, [Requirement::unknown()]);
    }
}
