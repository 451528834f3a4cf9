//! From scores to the priorities that the autoscaler reads: demotion, tiers, pins and patterns.

use super::{candidate::Candidate, tiers::Tiers};
use crate::{
    inputs::hints::{Hints, LOWEST_PRIORITY},
    model::{Entry, Preset, Reason, Settings, State, Term},
};
use std::{cmp::Reverse, collections::BTreeMap, ops::RangeInclusive, sync::Arc};

/// A round number that is nearly always enough, so that the term reads the same from day to day.
const USUAL_DEMOTION: i64 = 10_000;
const CATCH_ALL: &str = ".*";

/// Groups on a lower rung rank below all those on a higher one, whatever their scores.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Rung {
    Unreadable,
    HeldWithAccelerators,
    WithAccelerators,
    HeldUnprovenArm64,
    UnprovenArm64,
    Held,
    /// A blended group that could still launch in one market.
    PartlyHeld,
    Healthy,
}

/// `None` for a group that is left to the catch-all.
fn rung(candidate: &Candidate, preset: Preset, tiers: Option<&Tiers>) -> Option<Rung> {
    // A pod that needs no accelerator must not start one, even when every ordinary group is held.
    let has_accelerators = preset == Preset::Balanced
        && candidate.template.has_accelerators()
        && tiers.is_none_or(|tiers| tiers.keeps_last(candidate));
    Some(match (candidate.ranked.state, has_accelerators) {
        (State::Disabled, _) => return None,
        (State::Unreadable, _) => Rung::Unreadable,
        (State::Held, true) => Rung::HeldWithAccelerators,
        (State::Healthy, true) => Rung::WithAccelerators,
        (State::Held, false) if candidate.is_unproven_arm64 => Rung::HeldUnprovenArm64,
        (State::Healthy, false) if candidate.is_unproven_arm64 => Rung::UnprovenArm64,
        (State::Held, false) if candidate.is_partly_held() => Rung::PartlyHeld,
        (State::Held, false) => Rung::Held,
        (State::Healthy, false) => Rung::Healthy,
    })
}

pub fn assign(candidates: &mut [Candidate], tiers: Option<&Tiers>, settings: &Settings) {
    let is_classic = settings.preset == Preset::Classic;
    let tier_width = if is_classic { 1 } else { settings.tier_step() };
    let mut order: Vec<_> =
        candidates.iter_mut().filter_map(|c| Some((rung(c, settings.preset, tiers)?, c))).collect();
    let hold = |candidate: &Candidate| candidate.demoted_by.clone().map(Reason::Hold);
    demote(&mut order, Rung::PartlyHeld..=Rung::PartlyHeld, tier_width, hold);
    demote(&mut order, Rung::Held..=Rung::Held, tier_width, hold);
    demote(&mut order, Rung::HeldUnprovenArm64..=Rung::UnprovenArm64, tier_width, |_| {
        Some(Reason::Architecture)
    });
    demote(&mut order, Rung::HeldUnprovenArm64..=Rung::HeldUnprovenArm64, tier_width, hold);
    demote(&mut order, Rung::HeldWithAccelerators..=Rung::WithAccelerators, tier_width, |_| {
        Some(Reason::Accelerator)
    });
    demote(&mut order, Rung::HeldWithAccelerators..=Rung::HeldWithAccelerators, tier_width, hold);
    demote(&mut order, Rung::Unreadable..=Rung::Unreadable, tier_width, |c| {
        Some(Reason::Unreadable(c.why_unreadable()?.to_owned()))
    });

    order.retain(|(_, candidate)| candidate.pin.is_none());
    let step = |rung: Rung, candidate: &Candidate| (rung, tiers.map(|tiers| tiers.place(candidate)));
    order.sort_by_key(|(rung, candidate)| Reverse((step(*rung, candidate), candidate.ranked.score)));

    // From the top, the best group opens a tie, and those close below it join.
    let tie_width = if tiers.is_some() && !settings.rank_within_tiers { i64::MAX } else { tier_width };
    let mut ties: Vec<(_, i64, Vec<_>)> = Vec::new();
    for (rung, candidate) in order {
        let (step, group) = (step(rung, candidate), &mut candidate.ranked);
        let score = if is_classic && rung == Rung::Healthy { group.score.max(0) } else { group.score };
        match ties.last_mut() {
            Some((its_step, top, members)) if *its_step == step && *top - score < tie_width => {
                members.push(group)
            }
            _ => ties.push((step, score, vec![group])),
        }
    }

    // From the bottom, each tie is at least one above the last, so that order survives.
    // Scores say nothing of the order of a user's tiers, so with those the ties are just counted.
    let mut lowest_free = if is_classic && tiers.is_none() { 0 } else { LOWEST_PRIORITY };
    for (_, score, members) in ties.into_iter().rev() {
        let priority = if tiers.is_some() { lowest_free } else { score.max(lowest_free) };
        members.into_iter().for_each(|group| group.priority = priority);
        lowest_free = priority + 1;
    }
}

/// Gives all groups on `rungs` one term that puts them below every group on a higher rung.
fn demote(
    order: &mut [(Rung, &mut Candidate)],
    rungs: RangeInclusive<Rung>,
    tier_width: i64,
    reason: impl Fn(&Candidate) -> Option<Reason>,
) {
    let best = order.iter().filter(|(rung, _)| rungs.contains(rung)).map(|(_, c)| c.ranked.score).max();
    let worst_above = order.iter().filter(|(rung, _)| rung > rungs.end()).map(|(_, c)| c.ranked.score).min();
    let overlap = best.zip(worst_above).map_or(0, |(best, worst_above)| best - worst_above);
    // In a fleet of accelerator groups alone, there is nothing for them to go below.
    if *rungs.end() == Rung::WithAccelerators && worst_above.is_none() {
        return;
    }
    let points = -(overlap + tier_width).max(USUAL_DEMOTION);
    for (_, candidate) in order.iter_mut().filter(|(rung, _)| rungs.contains(rung)) {
        if let Some(reason) = reason(candidate) {
            candidate.ranked.add(Term { reason, points, share: None });
        }
    }
}

/// Gives each group its entry, then raises its priority to the highest entry that matches its
/// name, as the autoscaler does. Returns the entries that belong to no one group.
pub fn publish(candidates: &mut [Candidate], hints: &Hints, settings: &Settings) -> Vec<(i64, Arc<str>)> {
    let by_prefix =
        settings.preset == Preset::Classic && settings.ignore_availability_zones && !hints.has_tiers();
    let mut prefixes: BTreeMap<String, i64> = BTreeMap::new();
    for Candidate { ranked, pin, .. } in candidates.iter_mut() {
        if ranked.state == State::Disabled {
            continue;
        }
        ranked.priority = pin.unwrap_or(ranked.priority);
        ranked.entry = Entry::Exact(ranked.priority);
        if by_prefix && pin.is_none() && ranked.name.contains("-spot-") {
            ranked.entry = Entry::Prefix(ranked.priority);
            let best = prefixes.entry(ranked.name_prefix().to_owned()).or_default();
            *best = ranked.priority.max(*best);
        }
    }
    for Candidate { ranked, matches, .. } in candidates.iter_mut() {
        let shared = prefixes.iter().filter(|(prefix, _)| ranked.name.contains(prefix.as_str()));
        let shared = shared.map(|(prefix, priority)| (*priority, "the shared prefix", prefix.as_str()));
        let hinted = matches.priorities().map(|hint| (hint.value, "the priorities hint", &*hint.pattern));
        if let Some((priority, kind, pattern)) =
            shared.chain(hinted).max().filter(|best| best.0 > ranked.priority)
        {
            ranked.priority = priority;
            ranked.overridden_by = Some(format!("raised by {kind} '{pattern}'"));
        }
        if let (State::Held | State::Unreadable, Some(cause)) = (ranked.state, &ranked.overridden_by) {
            ranked.warnings.push(format!("it would be demoted, but is {cause}"));
        }
    }
    let needs_catch_all = settings.preset == Preset::Balanced
        || hints.has_tiers()
        || candidates.iter().any(|c| c.ranked.state == State::Disabled);
    let hinted = hints.priorities.hints().iter().map(|hint| (hint.value, hint.pattern.clone()));
    hinted.chain(needs_catch_all.then(|| (0, CATCH_ALL.into()))).collect()
}
