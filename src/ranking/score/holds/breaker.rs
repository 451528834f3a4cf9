//! When several spot groups of a class run dry in a row, the rest are not worth a try.

use super::{dry::DryTry, evidence::Evidence, recovery::Success};
use crate::model::{Cause, GroupName, Hold, Market, Reach, SpotClass, Zone, shifted, text::some_of};
use jiff::{SignedDuration, Timestamp};
use std::{collections::BTreeSet, sync::Arc};

/// Launches this shortly before a group ran dry are the part of that scale-up which was filled.
const ONE_SCALE_UP: SignedDuration = SignedDuration::from_mins(2);
/// A group that launched spot within this time is the likeliest to do so again.
const PROOF_LIFETIME: SignedDuration = SignedDuration::from_hours(1);
/// Long enough for the autoscaler to serve every pod that was waiting when the breaker tripped.
const SHORTEST_BREAKER: SignedDuration = SignedDuration::from_mins(2);

/// The dry tries of a class since its spot last launched.
pub struct DryRow {
    pub class: SpotClass,
    pub zones: Arc<BTreeSet<Zone>>,
    /// The groups that launched spot lately, and have not run dry since.
    pub proven: BTreeSet<GroupName>,
    pub until: Timestamp,
}

pub fn judge(tries: &[DryTry], evidence: &Evidence) -> (Vec<Hold>, Vec<DryRow>) {
    let (mut holds, mut rows) = (Vec::new(), Vec::new());
    let now = evidence.snapshot.now;
    for class in BTreeSet::from_iter(tries.iter().filter_map(|dry| dry.template.spot_class())) {
        let mut row: Vec<_> = tries.iter().filter(|dry| dry.template.spot_class() == Some(class)).collect();
        let dry_since = |launch: &Success| {
            row.iter()
                .filter(|dry| dry.template.group.name == launch.event.group && dry.at >= launch.event.at)
                .map(|dry| dry.began)
                .min()
        };
        let launches: Vec<_> = evidence
            .successes
            .all()
            .filter(|launch| {
                launch.market == Some(Market::Spot) && launch.template.spot_class() == Some(class)
            })
            .map(|launch| (launch, dry_since(launch)))
            .collect();
        let whole = launches
            .iter()
            .filter(|(launch, dry)| dry.is_none_or(|dry| dry.duration_since(launch.event.at) > ONE_SCALE_UP));
        // A launch that is under way shows spot now, unless its group has run dry since.
        let last_launch = whole
            .map(|(launch, dry)| {
                if launch.is_finished || dry.is_some() {
                    launch.event.at
                } else {
                    shifted(launch.event.at, ONE_SCALE_UP).min(now)
                }
            })
            .max();
        row.retain(|dry| Some(dry.began) > last_launch);

        let hold = tripped(class, &row, evidence).filter(|hold| hold.until > Some(now));
        row.retain(|dry| dry.counts_until(evidence.settings) > now);
        let is_over = matches!(&hold, Some(Hold { reach: Reach::Spot(_, None), .. }));
        if let Some(until) =
            row.iter().map(|dry| dry.counts_until(evidence.settings)).min().filter(|_| !is_over)
        {
            let proven = launches.iter().filter(|(launch, dry)| {
                dry.is_none() && now.duration_since(launch.event.at) < PROOF_LIFETIME
            });
            rows.push(DryRow {
                class,
                zones: Arc::new(zones(&row)),
                proven: proven.map(|(launch, _)| launch.event.group.clone()).collect(),
                until,
            });
        }
        holds.extend(hold);
    }
    (holds, rows)
}

fn zones(tries: &[&DryTry]) -> BTreeSet<Zone> {
    tries.iter().flat_map(|dry| dry.template.group.zones.iter().cloned()).collect()
}

fn tripped(class: SpotClass, row: &[&DryTry], evidence: &Evidence) -> Option<Hold> {
    let Evidence { settings, snapshot, .. } = evidence;
    let recent: BTreeSet<_> = row
        .iter()
        .map(|dry| dry.at)
        .filter(|at| shifted(*at, settings.breaker_hold) > snapshot.now)
        .collect();
    recent.into_iter().rev().find_map(|last| {
        let within_one_hold: Vec<_> =
            row.iter().copied().filter(|dry| dry.at <= last && dry.counts_until(settings) >= last).collect();
        let groups: BTreeSet<_> = within_one_hold.iter().map(|dry| &dry.template.group.name).collect();
        if settings.breaker_threshold == 0 || groups.len() < settings.breaker_threshold as usize {
            return None;
        }
        // Tries in one zone say nothing of the others.
        let mut tried = zones(&within_one_hold);
        let of_class = evidence.groups.values().filter(|template| {
            template.spot_class() == Some(class) && template.group.on_demand_percent() < 100
        });
        let has_others =
            of_class.flat_map(|template| template.group.zones.iter()).any(|zone| !tried.contains(zone));
        let only = if tried.len() == 1 && has_others { tried.pop_first() } else { None };
        let text = format!("these ran dry or timed out, the last at {last:.0}: {}", some_of(&groups, 3));
        let hold = Hold::new(
            Cause::Breaker,
            Reach::Spot(class, only),
            text,
            Some(end(class, last, &within_one_hold, evidence)),
        );
        Some(Hold { failed: groups.into_iter().cloned().collect(), ..hold })
    })
}

/// Three dry tries look the same in a partial drought and in a whole one. So once on-demand has served the waiting pods, later ones try
/// spot again, and one more dry try trips the breaker anew. That is not worth it where a try takes a quarter of an hour to time out.
fn end(class: SpotClass, last: Timestamp, tries: &[&DryTry], evidence: &Evidence) -> Timestamp {
    let latest = shifted(last, evidence.settings.breaker_hold);
    let is_fallback = |launch: &Success| {
        launch.is_finished
            && launch.event.at > last
            && launch.market == Some(Market::OnDemand)
            && launch.template.spot_class() == Some(class)
    };
    let may_end_early = !tries.iter().any(|dry| dry.timed_out) && evidence.successes.all().any(is_fallback);
    if may_end_early { latest.min(shifted(last, SHORTEST_BREAKER)) } else { latest }
}
