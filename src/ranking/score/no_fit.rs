//! The autoscaler reckons an empty group's room more generously than the kubelet does. So it may choose a group that is just too small
//! for the waiting pods by our count, and that is first only because it was scored for other pods.

use super::{Workloads, candidate::Candidate};
use crate::model::{DemandBasis, Reason, Settings, State, Term};
use std::collections::BTreeMap;

/// Such groups go below those of their tier and market that the pods fit. They all lose the same points, and so keep their order.
pub fn score(candidates: &mut [Candidate], workloads: &mut Workloads, settings: &Settings) {
    let mut peers: BTreeMap<_, (Vec<i64>, Vec<&mut Candidate>)> = BTreeMap::new();
    for candidate in candidates.iter_mut().filter(|candidate| candidate.ranked.state == State::Healthy) {
        let Candidate { ranked, template, .. } = &*candidate;
        let key =
            (ranked.tier.as_ref().map(|tier| tier.priority), ranked.market, template.has_accelerators());
        let (fitting, too_small) = peers.entry(key).or_default();
        if workloads.of(template).pods.basis == DemandBasis::Waiting {
            fitting.push(ranked.score);
        } else if workloads.is_too_small(template) {
            too_small.push(candidate);
        }
    }
    for (fitting, too_small) in peers.into_values() {
        let best = too_small.iter().map(|candidate| candidate.ranked.score).max();
        let gap = best.zip(fitting.iter().min()).map(|(best, worst)| best - worst + settings.tier_step());
        if let Some(gap) = gap.filter(|gap| *gap > 0) {
            too_small.into_iter().for_each(|candidate| {
                candidate.ranked.add(Term { reason: Reason::NoFit, points: -gap, share: None })
            });
        }
    }
}
