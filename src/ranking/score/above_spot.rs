//! Lifts groups whose next nodes are already paid for above the spot groups of their kind.

use super::candidate::Candidate;
use crate::model::{Market, RankedGroup, Reason, Settings, State, Term};
use std::collections::BTreeMap;

/// `reasons` has one entry for each candidate. The lifted groups of a kind get the same points, so that they keep their order.
pub fn lift<Kind: Ord>(
    candidates: &mut [Candidate],
    reasons: Vec<Option<Reason>>,
    kind: impl Fn(&Candidate) -> Kind,
    settings: &Settings,
) {
    let mut kinds: BTreeMap<Kind, (Option<i64>, Vec<_>)> = BTreeMap::new();
    for (candidate, reason) in candidates.iter_mut().zip(reasons) {
        let (best_spot, lifted) = kinds.entry(kind(candidate)).or_default();
        let group = &mut candidate.ranked;
        if group.market == Market::Spot && group.state >= State::Held {
            *best_spot = Some(group.score).max(*best_spot);
        }
        lifted.extend(reason.map(|reason| (group, reason)));
    }
    for (best_spot, lifted) in kinds.into_values() {
        let worst = lifted.iter().map(|(group, _)| before_maluses(group)).min();
        let gap = best_spot.zip(worst).map_or(0, |(spot, worst)| spot - worst + settings.tier_step());
        for (group, reason) in lifted {
            group.add(Term { reason, points: gap.max(0), share: None });
        }
    }
}

/// The lift is worked out without the user's maluses, so that it does not cancel them.
fn before_maluses(group: &RankedGroup) -> i64 {
    let own = group
        .terms
        .iter()
        .filter(|term| matches!(term.reason, Reason::Hint { .. } | Reason::Rule { .. } | Reason::Tag));
    group.score - own.map(|term| term.points.min(0)).sum::<i64>()
}
