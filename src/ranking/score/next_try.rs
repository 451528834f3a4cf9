//! After a dry try, the next goes where it tells the most: to another zone, and to a group that
//! launched lately. If even those are dry, the drought is real. If not, no on-demand is bought for nothing.

use super::{candidate::Candidate, holds::DryRow};
use crate::model::{Market, Reason, Settings, State, Term};

/// The better bet compares greater.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct Prospect {
    has_untried_zone: bool,
    has_launched: bool,
}

pub fn score(candidates: &mut [Candidate], row: &DryRow, settings: &Settings) {
    let step = settings.tier_step();
    let healthy = candidates.iter_mut().filter(|c| c.ranked.state == State::Healthy && c.pin.is_none());
    let (spot, on_demand): (Vec<_>, Vec<_>) = healthy.partition(|c| c.ranked.market == Market::Spot);
    // This orders spot groups among themselves, so none may pass an on-demand group.
    let on_demand: Vec<_> = on_demand.iter().map(|c| c.ranked.score).collect();
    let ceiling = |score: i64| on_demand.iter().copied().filter(|other| *other >= score).min();
    let prospect = |c: &Candidate| Prospect {
        has_untried_zone: c.group.zones.iter().any(|zone| !row.zones.contains(zone)),
        has_launched: row.proven.contains(&c.group.name),
    };
    let mut spot: Vec<_> = spot
        .into_iter()
        .filter(|c| c.template.spot_class() == Some(row.class))
        .map(|c| (prospect(c), &mut c.ranked))
        .collect();
    spot.sort_by_key(|(prospect, _)| *prospect);

    let mut best_below = None;
    for alike in spot.chunk_by_mut(|a, b| a.0 == b.0) {
        if let Some(best_below) = best_below {
            let can_pass = |score: i64| ceiling(score).is_none_or(|ceiling| ceiling > best_below);
            let worst = alike.iter().map(|(_, group)| group.score).filter(|score| can_pass(*score)).min();
            let lift = worst.map_or(0, |worst| best_below - worst + step);
            for (prospect, group) in alike.iter_mut().filter(|(_, group)| can_pass(group.score)) {
                let points =
                    ceiling(group.score).map_or(lift, |ceiling| lift.min(ceiling - step - group.score));
                if points > 0 {
                    let reason = Reason::NextTry {
                        away_from: prospect.has_untried_zone.then(|| row.zones.clone()),
                        has_launched: prospect.has_launched,
                    };
                    group.add(Term { reason, points, share: None });
                }
            }
        }
        best_below = best_below.max(alike.iter().map(|(_, group)| group.score).max());
    }
}
