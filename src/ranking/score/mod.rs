//! The one scorer: a snapshot and settings in, a ranking out. No clock and no I/O.
//!
//! Holds decide which pools each group has left. A preset scores the group on those, hints and
//! tags add their terms, and the ladder turns scores into priorities.

mod above_spot;
mod architecture;
mod balanced;
mod candidate;
mod census;
mod choices;
mod classic;
mod commitments;
mod holds;
mod interruptions;
mod ladder;
mod next_try;
mod no_fit;
mod pools;
mod prices;
mod reservations;
mod spread;
mod steering;
#[cfg(test)]
mod tests;
mod tiers;
mod workload;

use crate::{
    inputs::snapshot::Snapshot,
    model::{Preset, RankedGroup, Ranking, Settings},
    pricing::Bill,
    scheduling::node_template::NodeTemplate,
};
use candidate::Candidate;
use census::Census;
use holds::Holds;
use interruptions::Interruptions;
pub use workload::{Workload, Workloads};

pub fn rank(snapshot: &Snapshot, settings: &Settings) -> Ranking {
    let census = Census::new(&snapshot.nodes, &snapshot.catalog);
    let template: Vec<_> = NodeTemplate::of_all(snapshot, settings.preset).collect();
    let holds = Holds::derive(snapshot, &template, settings);
    let interruptions = Interruptions::new(snapshot, settings);

    let mut choices = choices::Choices::default();
    let mut candidates: Vec<_> = template
        .into_iter()
        .map(|template| Candidate::new(template, snapshot, settings, &holds, &mut choices, &census))
        .collect();
    let mut workloads = (settings.preset == Preset::Balanced).then(|| Workloads::new(snapshot));
    match &mut workloads {
        Some(workloads) => balanced::score(&mut candidates, workloads, &snapshot.catalog, &census, settings),
        None => classic::score(&mut candidates, &snapshot.catalog, &census, settings),
    }
    for candidate in &mut candidates {
        interruptions.score(candidate, &census, settings);
        steering::score(candidate);
    }
    holds.rows.iter().for_each(|row| next_try::score(&mut candidates, row, settings));
    reservations::score(&mut candidates, snapshot, settings);
    let bill = Bill::of_cluster(snapshot);
    commitments::score(&mut candidates, &bill, workloads.as_mut(), settings);
    if let Some(workloads) = &mut workloads {
        no_fit::score(&mut candidates, workloads, settings);
        architecture::mark_unproven(&mut candidates, settings);
    }
    let tiers = tiers::Tiers::of(&candidates, snapshot.tiers(settings.preset), settings);
    ladder::assign(&mut candidates, tiers.as_ref(), settings);
    let warnings = tiers::warnings(&candidates, snapshot, settings);
    let extra_entries = ladder::publish(&mut candidates, &snapshot.hints, settings);

    let mut groups: Vec<RankedGroup> = candidates.into_iter().map(|candidate| candidate.ranked).collect();
    groups.sort_unstable_by(|a, b| {
        (b.priority, b.state, b.score, &a.name).cmp(&(a.priority, a.state, a.score, &b.name))
    });
    let dry_change = holds.rows.iter().map(|row| row.until).chain(holds.next_change).min();
    let holds = holds.into_list();
    let rules = snapshot.hints.rules.iter().filter(|rule| rule.is_in_force(snapshot.now));
    let ends = holds.iter().map(|hold| hold.until).chain(rules.map(|rule| rule.until));
    let commitments = snapshot.hints.commitments.iter().filter(|one| one.is_in_force(snapshot.now));
    let next_change = ends
        .chain(commitments.map(|one| one.until))
        .chain([dry_change, interruptions.next_change, workloads.as_ref().and_then(Workloads::next_change)])
        .flatten()
        .min();
    Ranking {
        groups,
        holds,
        next_change,
        demand: workloads.map(|workloads| workloads.overall()),
        commitments: bill.coverage().commitments,
        warnings,
        extra_entries,
    }
}
