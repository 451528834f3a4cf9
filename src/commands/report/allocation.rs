//! Each node's price, split among its pods by what they request.

use super::{
    HOURS_PER_MONTH, Options, dearest_first,
    facts::{Facts, PodFacts},
    nodes::{NO_NAME, NodeRow},
};
use crate::model::Resources;
use serde::Serialize;
use std::collections::{BTreeMap, HashMap};

/// A pod that is on a node.
pub struct Placed<'a> {
    pub pod: &'a PodFacts,
    node: &'a NodeRow,
    used: Option<Resources>,
}

impl Placed<'_> {
    pub fn cost(&self, resources: Resources) -> Option<f64> {
        self.node.cost_of(resources)
    }

    fn discounted(&self, cost: Option<f64>) -> Option<f64> {
        Some(cost? * self.node.hourly_discounted_cost? / self.node.hourly_cost?)
    }

    /// The cost of the CPU and memory that it requests and does not use.
    pub fn slack_cost(&self) -> Option<f64> {
        let unused = self.pod.request.with(self.used?, |requested, used| (requested - used).max(0.0));
        self.cost(Resources { accelerators: 0.0, ..unused })
    }
}

pub fn place<'a>(facts: &'a Facts, nodes: &'a [NodeRow]) -> Vec<Placed<'a>> {
    let nodes: HashMap<_, _> = nodes.iter().map(|node| (&*node.name, node)).collect();
    let place = |pod: &'a PodFacts| {
        let used = facts
            .pod_usage
            .as_ref()
            .and_then(|usage| usage.get(&(pod.workload.namespace.clone(), pod.name.clone())));
        Some(Placed { pod, node: nodes.get(pod.node.as_deref()?)?, used: used.copied() })
    };
    facts.pods.iter().flatten().filter_map(place).collect()
}

#[derive(Serialize)]
pub struct Allocation {
    pub namespaces: Vec<Share>,
    pub workloads: Vec<Share>,
    pub label: Option<String>,
    pub labels: Vec<Share>,
}

#[derive(Default, Serialize)]
pub struct Share {
    pub name: String,
    pub pods: usize,
    /// Pods on unpriced nodes, which the costs leave out.
    pub unpriced_pods: usize,
    pub hourly_cost: f64,
    pub monthly_cost: f64,
    pub hourly_discounted_cost: f64,
    pub monthly_discounted_cost: f64,
    pub hourly_slack_cost: Option<f64>,
    pub requested: Resources,
    pub used: Option<Resources>,
}

pub fn allocate(placed: &[Placed], options: &Options) -> Allocation {
    let labelled = if options.by_label.is_some() { placed } else { &[] };
    Allocation {
        namespaces: by(placed, |pod| pod.workload.namespace.clone()),
        workloads: by(placed, |pod| pod.workload.to_string()),
        label: options.by_label.clone(),
        labels: by(labelled, |pod| pod.label.clone().unwrap_or_else(|| NO_NAME.to_owned())),
    }
}

fn by(placed: &[Placed], key: impl Fn(&PodFacts) -> String) -> Vec<Share> {
    let mut shares: BTreeMap<String, Share> = BTreeMap::new();
    for one in placed {
        let share = shares.entry(key(one.pod)).or_default();
        let cost = one.cost(one.pod.request);
        share.pods += 1;
        share.unpriced_pods += usize::from(cost.is_none());
        share.hourly_cost += cost.unwrap_or(0.0);
        share.hourly_discounted_cost += one.discounted(cost).unwrap_or(0.0);
        share.requested += one.pod.request;
        share.used = share.used.into_iter().chain(one.used).reduce(|a, b| a + b);
        share.hourly_slack_cost =
            share.hourly_slack_cost.into_iter().chain(one.slack_cost()).reduce(|a, b| a + b);
    }
    let mut shares: Vec<_> = shares
        .into_iter()
        .map(|(name, share)| Share {
            name,
            monthly_cost: share.hourly_cost * HOURS_PER_MONTH,
            monthly_discounted_cost: share.hourly_discounted_cost * HOURS_PER_MONTH,
            ..share
        })
        .collect();
    shares.sort_by(|a, b| {
        dearest_first(Some(a.hourly_cost), Some(b.hourly_cost))
            .then_with(|| natord::compare(&a.name, &b.name))
    });
    shares
}
