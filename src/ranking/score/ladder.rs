//! From scores to the priorities that the autoscaler reads: demotion, tiers, pins and patterns.

use super::candidate::Candidate;
use crate::{
    model::{Entry, Preset, Reason, Settings, State, Term},
    ranking::hints::Hints,
};
use std::{cmp::Reverse, collections::BTreeMap, sync::Arc};

/// Leaves room below for a user's own low entries, such as `10: ['.*']`.
const LOWEST_BALANCED_PRIORITY: i64 = 100;
/// A round number that is nearly always enough, so that the term reads the same from day to day.
const USUAL_DEMOTION: i64 = 10_000;
const CATCH_ALL: &str = ".*";

pub fn assign(candidates: &mut [Candidate], settings: &Settings) {
    let is_classic = settings.preset == Preset::Classic;
    let tier_width = if is_classic { 1 } else { i64::from(settings.tier_width.max(1)) };
    demote(candidates, State::Held, tier_width);
    demote(candidates, State::Unreadable, tier_width);

    let mut order: Vec<_> = candidates
        .iter_mut()
        .filter(|c| c.pin.is_none() && c.ranked.state != State::Disabled)
        .map(|c| &mut c.ranked)
        .collect();
    order.sort_by_key(|group| Reverse((group.state, group.score)));
    // From the top, the best group opens a tier, and those close below it join.
    let mut tiers: Vec<(State, i64, Vec<_>)> = Vec::new();
    for group in order {
        let score =
            if is_classic && group.state == State::Healthy { group.score.max(0) } else { group.score };
        match tiers.last_mut() {
            Some((state, top, members)) if *state == group.state && *top - score < tier_width => {
                members.push(group)
            }
            _ => tiers.push((group.state, score, vec![group])),
        }
    }
    // From the bottom, each tier is at least one above the last, so that order survives.
    let mut lowest_free = if is_classic { 0 } else { LOWEST_BALANCED_PRIORITY };
    for (_, score, members) in tiers.into_iter().rev() {
        let priority = score.max(lowest_free);
        members.into_iter().for_each(|group| group.priority = priority);
        lowest_free = priority + 1;
    }
}

/// Gives all groups in `state` one term that puts them below every group in a better state.
fn demote(candidates: &mut [Candidate], state: State, tier_width: i64) {
    let scores = |wanted: fn(&State, &State) -> bool| {
        candidates.iter().filter(move |c| wanted(&c.ranked.state, &state)).map(|c| c.ranked.score)
    };
    let overlap = scores(State::eq)
        .max()
        .zip(scores(State::gt).min())
        .map_or(0, |(best, worst_above)| best - worst_above);
    let points = -(overlap + tier_width).max(USUAL_DEMOTION);
    for candidate in candidates.iter_mut().filter(|c| c.ranked.state == state) {
        let reason = match (&candidate.demoted_by, candidate.why_unreadable()) {
            (Some(hold), _) => Reason::Hold(hold.clone()),
            (None, why) => Reason::Unreadable(why.unwrap_or_default().to_owned()),
        };
        candidate.ranked.add(Term { reason, points, share: None });
    }
}

/// Gives each group its entry, then raises its priority to the highest entry that matches its
/// name, as the autoscaler does. Returns the entries that belong to no one group.
pub fn publish(candidates: &mut [Candidate], hints: &Hints, settings: &Settings) -> Vec<(i64, Arc<str>)> {
    let by_prefix = settings.preset == Preset::Classic && settings.ignore_availability_zones;
    let mut prefixes: BTreeMap<String, i64> = BTreeMap::new();
    for Candidate { ranked, pin, .. } in candidates.iter_mut() {
        if ranked.state == State::Disabled {
            ranked.overridden_by =
                Some("left to the catch-all by its ca-priority-helper/enabled tag".to_owned());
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
    for Candidate { ranked, .. } in candidates.iter_mut() {
        let shared = prefixes.iter().filter(|(prefix, _)| ranked.name.contains(prefix.as_str()));
        let shared = shared.map(|(prefix, priority)| (*priority, "the shared prefix", prefix.as_str()));
        let hinted = hints
            .priorities
            .matching(&ranked.name)
            .map(|hint| (hint.value, "the priorities hint", &*hint.pattern));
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
    let needs_catch_all =
        settings.preset == Preset::Balanced || candidates.iter().any(|c| c.ranked.state == State::Disabled);
    let hinted = hints.priorities.hints().iter().map(|hint| (hint.value, hint.pattern.clone()));
    hinted.chain(needs_catch_all.then(|| (0, CATCH_ALL.into()))).collect()
}
