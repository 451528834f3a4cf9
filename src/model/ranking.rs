//! The scorer's answer. Its JSON form is what `plan -o json` and `/api/ranking` give.

use super::{
    Assumption, Cause, Class, GroupName, Hold, InstanceType, Market, Os, Reason, ScoredPods, Taint, Term,
    Zone,
};
use jiff::Timestamp;
use serde::Serialize;
use std::{collections::BTreeSet, sync::Arc};

#[derive(Clone, Debug, Serialize)]
pub struct Ranking {
    /// Highest priority first; within a tier, best score first.
    pub groups: Vec<RankedGroup>,
    pub holds: Vec<Arc<Hold>>,
    /// When the ranking can next change with no new input: a hold or rule ends, a malus fades.
    pub next_change: Option<Timestamp>,
    /// The pods that it is for. `classic` does not look at pods.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub demand: Option<ScoredPods>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub commitments: Vec<super::CommitmentUse>,
    /// About the hints and settings as a whole. Each group has its own.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub warnings: Vec<String>,
    /// What the document holds beside the groups: `priorities` hints and the catch-all.
    #[serde(skip)]
    pub extra_entries: Vec<(i64, Arc<str>)>,
}

#[derive(Clone, Debug, Serialize)]
pub struct RankedGroup {
    pub name: GroupName,
    /// As the autoscaler reads it: the highest entry that matches the name.
    pub priority: i64,
    /// The entry of the `tiers` hint that it falls under.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub tier: Option<Tier>,
    /// The sum of `terms`.
    pub score: i64,
    pub state: State,
    /// The market of its next instance.
    pub market: Market,
    pub on_demand_percent: u8,
    pub types: Arc<[InstanceType]>,
    pub zones: Arc<[Zone]>,
    pub nodes: u64,
    /// The autoscaler passes over it, whatever its priority.
    pub at_maximum: bool,
    pub hourly_price: Option<f64>,
    pub unit_price: Option<f64>,
    /// What it would cost to run the pods that it was scored for, an hour and for each unit that they request.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub requested_unit_price: Option<f64>,
    pub os: Os,
    pub terms: Vec<Term>,
    /// Every hold that touches it, also those that leave it other pools.
    pub holds: Vec<Arc<Hold>>,
    pub assumptions: BTreeSet<Assumption>,
    /// Why `priority` does not follow from `score`: a pin, a hint or a tag.
    pub overridden_by: Option<String>,
    pub warnings: Vec<String>,
    #[serde(skip)]
    pub class: Option<Class>,
    #[serde(skip)]
    pub taints: Vec<Taint>,
    /// It is a managed node group without nodes, and neither EKS nor its last nodes have told of its taints.
    pub has_unknown_taints: bool,
    #[serde(skip)]
    pub uses_reservations: bool,
    #[serde(skip)]
    pub returns_to_spot: bool,
    #[serde(skip)]
    pub consolidates: bool,
    #[serde(skip)]
    pub is_drained: bool,
    #[serde(skip)]
    pub entry: Entry,
}

#[derive(Clone, Debug, Serialize)]
pub struct Tier {
    pub priority: i64,
    pub pattern: Arc<str>,
}

/// Worse states rank below better ones, whatever the scores.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, strum::Display)]
#[serde(rename_all = "kebab-case")]
#[strum(serialize_all = "kebab-case")]
pub enum State {
    Disabled,
    Unreadable,
    Held,
    Healthy,
}

/// A group's own line in the document.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Entry {
    None,
    Exact(i64),
    /// The name without its last letter, unanchored, as the Go helper wrote it.
    Prefix(i64),
}

impl RankedGroup {
    pub fn add(&mut self, term: Term) {
        self.score = self.score.saturating_add(term.points);
        self.terms.push(term);
    }

    /// Whether a rule selects its nodes for moves of that kind. A drain leaves no node for the others.
    pub fn is_selected_for(&self, reason: super::MoveReason) -> bool {
        match reason {
            super::MoveReason::ReturnToSpot => self.returns_to_spot && !self.is_drained,
            super::MoveReason::Consolidation => self.consolidates && !self.is_drained,
            super::MoveReason::Drain => self.is_drained,
        }
    }

    /// The hold that puts it below the healthy groups.
    pub fn demoted_by(&self) -> Option<&Hold> {
        self.terms
            .iter()
            .find_map(|term| if let Reason::Hold(hold) = &term.reason { Some(&**hold) } else { None })
    }

    /// The share of its next nodes' price that is still to pay, where it ranks high because a commitment has room.
    pub fn uncommitted_share(&self) -> f64 {
        let covered = self.terms.iter().find_map(|term| match term.reason {
            super::Reason::Commitment { covered, .. } => Some(covered),
            _ => None,
        });
        1.0 - covered.unwrap_or(0.0)
    }

    /// It is held on evidence about its own pools, and not only by the breaker's guess.
    pub fn cannot_launch(&self) -> bool {
        self.state == State::Unreadable
            || (self.state == State::Held && self.holds.iter().any(|hold| hold.cause != Cause::Breaker))
    }

    /// The points of each kind of term, in the order in which the kinds first appear.
    pub fn points_by_reason(&self) -> Vec<(&Reason, i64)> {
        let mut sums: Vec<(&Reason, i64)> = Vec::new();
        for term in &self.terms {
            match sums.iter_mut().find(|(first, _)| first.name() == term.reason.name()) {
                Some((_, sum)) => *sum = sum.saturating_add(term.points),
                None => sums.push((&term.reason, term.points)),
            }
        }
        sums
    }

    pub fn points_by_name(&self) -> Vec<(&'static str, i64)> {
        self.points_by_reason().into_iter().map(|(reason, points)| (reason.name(), points)).collect()
    }

    /// For each unit that pods request or, where pods are not looked at, for each unit bought.
    pub fn scored_unit_price(&self) -> Option<f64> {
        self.requested_unit_price.or(self.unit_price)
    }

    /// `spot`, `on-demand`, or the spot share of a group that buys both.
    pub fn market_label(&self) -> String {
        match self.on_demand_percent {
            0 | 100 => self.market.to_string(),
            percent => format!("{}% spot", 100 - percent),
        }
    }

    /// The name without its last letter, which names the zone.
    pub fn name_prefix(&self) -> &str {
        let mut letters = self.name.chars();
        letters.next_back();
        letters.as_str()
    }
}

impl Ranking {
    /// Whether the same groups tie, and the ties come in the same order.
    pub fn has_order_of(&self, other: &Self) -> bool {
        fn names(tier: &[RankedGroup]) -> BTreeSet<&GroupName> {
            tier.iter().map(|group| &group.name).collect()
        }
        self.tiers().map(names).eq(other.tiers().map(names))
    }

    pub fn tiers(&self) -> impl Iterator<Item = &[RankedGroup]> {
        self.groups.chunk_by(|a, b| a.priority == b.priority)
    }

    pub fn top_tier(&self) -> &[RankedGroup] {
        self.tiers().next().unwrap_or_default()
    }

    pub fn missing_data(&self) -> BTreeSet<&Assumption> {
        let assumptions = self.groups.iter().flat_map(|group| &group.assumptions);
        assumptions.filter(|assumption| assumption.is_missing_data()).collect()
    }

    pub fn warnings(&self) -> impl Iterator<Item = String> {
        let of_groups = self.groups.iter().flat_map(|group| {
            group.warnings.iter().map(|warning| format!("group {}: {warning}", group.name))
        });
        self.warnings.iter().cloned().chain(of_groups)
    }
}
