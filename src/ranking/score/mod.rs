//! The one scorer: a snapshot and settings in, a ranking out. No clock and no I/O.
//!
//! Holds decide which pools each group has left. A preset scores the group on those, hints and
//! tags add their terms, and the ladder turns scores into priorities.

mod balanced;
mod candidate;
mod census;
mod classic;
mod holds;
mod interruptions;
mod ladder;
mod prices;
mod reservations;
mod steering;
#[cfg(test)]
mod tests;

use crate::{
    model::{Preset, RankedGroup, Ranking, Settings},
    ranking::snapshot::Snapshot,
};
use candidate::Candidate;
use census::Census;
use holds::Holds;
use interruptions::Interruptions;

pub fn rank(snapshot: &Snapshot, settings: &Settings) -> Ranking {
    let census = Census::new(&snapshot.nodes);
    let holds = Holds::derive(snapshot, settings);
    let interruptions = Interruptions::new(snapshot, settings);
    let rules: Vec<_> = snapshot
        .hints
        .rules
        .iter()
        .filter(|rule| rule.until.is_none_or(|until| until > snapshot.now))
        .collect();

    let mut candidates: Vec<_> = snapshot
        .groups
        .iter()
        .map(|group| Candidate::new(group, snapshot, settings, &holds, &rules, &census))
        .collect();
    match settings.preset {
        Preset::Balanced => balanced::score(&mut candidates, &snapshot.catalog, &census, settings),
        Preset::Classic => classic::score(&mut candidates, &snapshot.catalog, &census, settings),
    }
    for candidate in &mut candidates {
        interruptions.score(candidate, &census, settings);
        steering::score(candidate, &snapshot.hints);
    }
    reservations::score(&mut candidates, snapshot, settings);
    ladder::assign(&mut candidates, settings);
    let extra_entries = ladder::publish(&mut candidates, &snapshot.hints, settings);

    let mut groups: Vec<RankedGroup> = candidates.into_iter().map(|candidate| candidate.ranked).collect();
    groups.sort_unstable_by(|a, b| {
        (b.priority, b.state, b.score, &a.name).cmp(&(a.priority, a.state, a.score, &b.name))
    });
    let holds = holds.into_list();
    let ends = holds.iter().map(|hold| hold.until).chain(rules.iter().map(|rule| rule.until));
    let next_change = ends.chain([interruptions.next_change]).flatten().min();
    Ranking { groups, holds, next_change, extra_entries }
}
