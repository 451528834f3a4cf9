//! The reasons to empty a node. Each is a few settings of the one planner.

use super::GroupNode;
use crate::model::{HOURS_PER_MONTH, LEAST_MONTHLY_SAVING_FOR_A_POD, MoveReason, RankedGroup};

/// A move disturbs pods, so one that is made for a saving must save at least this share of the node's cost.
const LEAST_SAVING: f64 = 0.2;

#[derive(Debug, PartialEq)]
pub struct Policy {
    pub reason: MoveReason,
    /// It must lower the bill, and so leaves alone what is paid for already.
    pub is_for_a_saving: bool,
    least_monthly_saving_for_a_pod: f64,
    /// It takes only on-demand nodes, and their pods go only to spot.
    pub is_to_spot: bool,
    /// There must be a cheaper group that ranks above the node's own, and only such a group is bought from.
    pub needs_a_better_group: bool,
    /// It leaves a node alone while its pods come and go, or while the autoscaler is about to remove it.
    pub waits_until_quiet: bool,
}

impl Policy {
    /// The owner has asked for it, so it needs no other reason.
    const DRAIN: Self = Self {
        reason: MoveReason::Drain,
        is_for_a_saving: false,
        least_monthly_saving_for_a_pod: 0.0,
        is_to_spot: false,
        needs_a_better_group: false,
        waits_until_quiet: false,
    };
    const CONSOLIDATION: Self = Self {
        reason: MoveReason::Consolidation,
        is_for_a_saving: true,
        least_monthly_saving_for_a_pod: LEAST_MONTHLY_SAVING_FOR_A_POD,
        waits_until_quiet: true,
        ..Self::DRAIN
    };
    const RETURN_TO_SPOT: Self = Self {
        reason: MoveReason::ReturnToSpot,
        is_for_a_saving: true,
        is_to_spot: true,
        needs_a_better_group: true,
        ..Self::DRAIN
    };

    /// In the order in which they get to choose nodes.
    pub const UNATTENDED: [&Self; 3] = [&Self::DRAIN, &Self::CONSOLIDATION, &Self::RETURN_TO_SPOT];

    pub fn of(reason: MoveReason) -> &'static Self {
        match reason {
            MoveReason::Drain => &Self::DRAIN,
            MoveReason::Consolidation => &Self::CONSOLIDATION,
            MoveReason::ReturnToSpot => &Self::RETURN_TO_SPOT,
        }
    }

    pub fn applies_to(&self, node: &GroupNode) -> bool {
        !self.is_to_spot || node.is_on_demand()
    }

    /// Whether pods may go to the group at all.
    pub fn may_use(&self, group: &RankedGroup) -> bool {
        !group.is_drained && (!self.is_to_spot || group.on_demand_percent == 0)
    }

    /// What new nodes may cost an hour, in place of nodes of that cost with that many pods. It can be negative.
    pub fn most_to_pay(&self, hourly_cost: f64, evictions: usize) -> f64 {
        if !self.is_for_a_saving {
            return f64::INFINITY;
        }
        let for_the_evictions = evictions as f64 * self.least_monthly_saving_for_a_pod / HOURS_PER_MONTH;
        hourly_cost - for_the_evictions.max(hourly_cost * LEAST_SAVING)
    }
}
