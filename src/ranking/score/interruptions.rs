//! A fading malus for spot pools that lost instances lately.

use super::{candidate::Candidate, census::Census};
use crate::{
    inputs::snapshot::Snapshot,
    model::{INTERRUPTION_MEMORY, InstanceType, Market, Reason, Settings, Zone, shifted},
};
use foldhash::HashMap;
use jiff::{SignedDuration, Timestamp};

/// The malus fades in steps, so that the passing of time causes few writes.
const STEP_SECONDS: i64 = 15 * 60;
const STEPS_TO_HALVE: f64 = 4.0;
/// Added to a pool's size, so that losing its only node is not read as losing everything.
const IMAGINED_NODES: f64 = 2.0;

#[derive(Default)]
pub struct Interruptions<'a> {
    faded: HashMap<(&'a InstanceType, &'a Zone), f64>,
    pub next_change: Option<Timestamp>,
}

impl<'a> Interruptions<'a> {
    pub fn new(snapshot: &'a Snapshot, settings: &Settings) -> Self {
        let mut interruptions = Self::default();
        if !settings.learns_from_failures() || snapshot.spot_losses().next().is_none() {
            return interruptions;
        }
        let groups: HashMap<_, _> = snapshot.groups.iter().map(|group| (&group.name, group)).collect();
        for event in snapshot.spot_losses() {
            let age = snapshot.now.duration_since(event.at);
            let Some(group) = groups.get(&event.group).filter(|_| age < INTERRUPTION_MEMORY) else {
                continue;
            };
            let steps = age.as_secs().max(0) / STEP_SECONDS;
            let next_step = shifted(event.at, SignedDuration::from_secs((steps + 1) * STEP_SECONDS));
            interruptions.next_change =
                Some(interruptions.next_change.map_or(next_step, |next| next.min(next_step)));
            // An activity does not name the type, so the group's pools in the zone share the loss.
            let zones = event.zone.as_ref().map_or(&group.zones[..], std::slice::from_ref);
            let weight =
                0.5_f64.powf(steps as f64 / STEPS_TO_HALVE) / (zones.len() * group.types.len()) as f64;
            for pool in zones.iter().flat_map(|zone| group.types.iter().map(move |t| (t, zone))) {
                *interruptions.faded.entry(pool).or_default() += weight;
            }
        }
        interruptions
    }

    /// The malus is the flag's value times the share of the pool that was lost.
    pub fn score(&self, candidate: &mut Candidate, census: &Census, settings: &Settings) {
        for bought in
            candidate.markets.iter().filter(|bought| bought.market == Market::Spot && !self.faded.is_empty())
        {
            let faded = |t: &InstanceType, zone: &Zone| self.faded.get(&(t, zone)).copied().unwrap_or(0.0);
            let lost = bought.mean(|t, zone| {
                let faded = faded(t, zone);
                faded / (faded + census.spot(t, Some(zone)).nodes as f64 + IMAGINED_NODES)
            });
            if lost > 0.0 {
                let reason = Reason::Interruptions {
                    faded_count: bought.pools.iter().map(|pool| faded(pool.instance_type, pool.zone)).sum(),
                };
                candidate.ranked.add(bought.term(reason, -lost * settings.malus_for_interruptions as f64));
            }
        }
    }
}
