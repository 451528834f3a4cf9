//! What VerticalPodAutoscalers recommend, beside what is requested.

use super::{HOURS_PER_MONTH, allocation::Placed, dearest_first, facts::Facts};
use crate::model::Resources;
use serde::Serialize;
use std::collections::BTreeMap;

#[derive(Serialize)]
pub struct Recommendation {
    pub workload: String,
    pub container: String,
    pub pods: usize,
    /// For one pod; the mean where they differ.
    pub requested: Resources,
    pub recommended: Resources,
    /// Negative where the container needs more. `None` if none of its nodes has a price.
    pub hourly_saving: Option<f64>,
    pub monthly_saving: Option<f64>,
}

pub fn recommendations(facts: &Facts, placed: &[Placed]) -> Vec<Recommendation> {
    let mut containers: BTreeMap<_, Vec<(&Placed, Resources, Resources)>> = BTreeMap::new();
    for one in placed {
        for advised in facts.recommendations.get(&one.pod.workload).into_iter().flatten() {
            if let Some((name, request)) =
                one.pod.containers.iter().find(|(name, _)| *name == advised.container_name)
            {
                containers.entry((&one.pod.workload, name)).or_default().push((
                    one,
                    *request,
                    advised.target.over(*request),
                ));
            }
        }
    }
    let mut all = Vec::new();
    for ((workload, container), pods) in containers {
        let mean = |total: Resources| total.with(total, |sum, _| sum / pods.len() as f64);
        let savings = pods.iter().filter_map(|(one, requested, recommended)| {
            Some(one.cost(*requested)? - one.cost(*recommended)?)
        });
        let hourly_saving = savings.reduce(|a, b| a + b);
        all.push(Recommendation {
            workload: workload.to_string(),
            container: container.clone(),
            pods: pods.len(),
            requested: mean(pods.iter().map(|pod| pod.1).sum()),
            recommended: mean(pods.iter().map(|pod| pod.2).sum()),
            hourly_saving,
            monthly_saving: hourly_saving.map(|saving| saving * HOURS_PER_MONTH),
        });
    }
    all.sort_by(|a, b| dearest_first(a.hourly_saving, b.hourly_saving));
    all
}
