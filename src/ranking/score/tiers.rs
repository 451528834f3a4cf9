//! The `tiers` hint: a user's own table, whose order goes before any score.

use super::candidate::Candidate;
use crate::inputs::snapshot::Snapshot;
use crate::{
    inputs::hints::Hints,
    model::{Preset, Settings, State, text::some_of},
};

pub struct Tiers {
    ranks_within: bool,
    /// The lowest tier of any group without accelerators.
    lowest_ordinary: Option<Level>,
}

/// A group that no entry matches has none. The autoscaler tries such a group last.
type Level = Option<i64>;

/// The better place compares greater.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct Place {
    level: Level,
    /// The score of a group with accelerators cannot be compared with an ordinary one's.
    is_ordinary: bool,
}

fn level(candidate: &Candidate) -> Level {
    candidate.ranked.tier.as_ref().map(|tier| tier.priority)
}

impl Tiers {
    pub fn of(candidates: &[Candidate], hints: &Hints, settings: &Settings) -> Option<Self> {
        let ordinary = candidates.iter().filter(|candidate| !candidate.template.has_accelerators());
        hints.has_tiers().then(|| Self {
            ranks_within: settings.rank_within_tiers,
            lowest_ordinary: ordinary.map(level).min(),
        })
    }

    pub fn place(&self, candidate: &Candidate) -> Place {
        Place {
            level: level(candidate),
            is_ordinary: self.ranks_within && !candidate.template.has_accelerators(),
        }
    }

    /// Whether a group with accelerators stays below even the held groups: the table puts it last,
    /// and no taint keeps ordinary pods off it.
    pub fn keeps_last(&self, candidate: &Candidate) -> bool {
        candidate.template.taints().is_empty() && Some(level(candidate)) < self.lowest_ordinary
    }
}

/// The ways in which a table does not do what its owner expects.
pub fn warnings(candidates: &[Candidate], snapshot: &Snapshot, settings: &Settings) -> Vec<String> {
    let hints = snapshot.tiers(settings.preset);
    let is_unmatched = |c: &&Candidate| {
        hints.has_tiers() && level(c).is_none() && c.pin.is_none() && c.ranked.state != State::Disabled
    };
    let unmatched = some_of(candidates.iter().filter(is_unmatched).map(|candidate| &candidate.group.name), 4);
    let has_floor = settings.preset == Preset::Balanced || hints.has_tiers();
    let table = if snapshot.keeps_table(settings.preset) { "your own table" } else { "tiers" };
    let warnings = [
        snapshot
            .hints
            .table_under_the_floor()
            .filter(|_| has_floor)
            .map(|problem| format!("hints: {problem}")),
        (!unmatched.is_empty())
            .then(|| format!("no entry of {table} matches these, so they come last: {unmatched}")),
        (!settings.rank_within_tiers && !hints.has_tiers()).then(|| {
            "--rank-within-tiers=false does nothing without the hint tiers, so scores order all groups"
                .to_owned()
        }),
    ];
    warnings.into_iter().flatten().collect()
}
