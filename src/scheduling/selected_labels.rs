//! Which pod labels the rules in a cluster ask about. Replicas that differ only in other labels are alike to the scheduler.

use crate::model::{Pod, PodRules, Pods};
use foldhash::{HashMap, HashSet};
use smol_str::SmolStr;
use std::sync::Arc;

/// Each key that some selector reads, with the values that selectors name for it.
#[derive(Default)]
pub struct SelectedLabels(HashMap<SmolStr, HashSet<SmolStr>>);

/// Equal for two pods only if they have the same rules and every selector matches both or neither.
#[derive(Clone, PartialEq, Eq, Hash)]
pub struct Likeness {
    spec_address: usize,
    /// A value that no selector names is left out, since one such value is as good as another.
    labels: Vec<(SmolStr, Option<SmolStr>)>,
}

impl SelectedLabels {
    pub fn in_rules_of(pods: &Pods) -> Self {
        let mut selected = Self::default();
        for condition in pods.iter().flat_map(|pod| pod.spec.rules.conditions()) {
            selected.0.entry(condition.key.clone()).or_default().extend(condition.values.iter().cloned());
        }
        selected
    }

    /// Always true for a pod of the cluster. The rules of another pod may tell apart pods that are alike here.
    pub fn include(&self, rules: &PodRules) -> bool {
        rules.conditions().all(|condition| {
            self.0
                .get(&condition.key)
                .is_some_and(|named| condition.values.iter().all(|one| named.contains(one)))
        })
    }

    pub fn likeness(&self, pod: &Pod) -> Likeness {
        let labels = pod.labels.entries().iter().filter_map(|label| {
            let (key, value) = &**label;
            Some((key.clone(), self.0.get(key)?.get(value).cloned()))
        });
        Likeness { spec_address: Arc::as_ptr(&pod.spec).addr(), labels: labels.collect() }
    }
}
