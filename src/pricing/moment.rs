//! The whole bill at one moment, and how far that is from the usual one.

use super::{Bill, GroupPrices, bill::priced_nodes};
use crate::{inputs::snapshot::Snapshot, model::*};
use serde::{Deserialize, Serialize};

/// A shorter past says little about what is usual.
const FEWEST_HOURS: usize = 48;
/// A group's usual cost is worth a line if it differs from today's by these shares of its own cost and of the bill.
const LEAST_SHARE_OF_THE_GROUP: f64 = 0.2;
const LEAST_SHARE_OF_THE_BILL: f64 = 0.02;

/// Of all the cluster's nodes, after discounts and commitments.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct HourlyBill {
    pub hourly_cost: f64,
    /// It is a part of the cost.
    pub hourly_unused_commitment: f64,
    /// Of the nodes' capacity.
    pub spot_share: f64,
    pub nodes: u32,
    pub unpriced_nodes: u32,
}

impl HourlyBill {
    pub fn of(snapshot: &Snapshot) -> Self {
        let coverage = Bill::of_cluster(snapshot).coverage();
        let (mut cost, mut units, mut on_spot, mut nodes, mut unpriced) = (0.0, 0.0, 0.0, 0.0, 0.0);
        for (pool, price, count) in priced_nodes(snapshot, &[Market::Spot, Market::OnDemand]) {
            let capacity = count * snapshot.catalog.spec(&pool.instance_type).map_or(0.0, Spec::capacity);
            (nodes, units) = (nodes + count, units + capacity);
            on_spot += if pool.market == Market::Spot { capacity } else { 0.0 };
            match price.filter(|price| price.assumed_saving.is_none()) {
                Some(price) => cost += count * coverage.cost_of(price),
                None => unpriced += count,
            }
        }
        Self {
            hourly_cost: numbers::rounded(cost + coverage.hourly_unused()),
            hourly_unused_commitment: numbers::rounded(coverage.hourly_unused()),
            spot_share: numbers::rounded(numbers::ratio(on_spot, units).unwrap_or(0.0)),
            nodes: f64::round(nodes) as u32,
            unpriced_nodes: f64::round(unpriced) as u32,
        }
    }
}

/// Of a group whose size now is far from its mean. Both costs are before commitments.
#[derive(Clone, Debug, Serialize)]
pub struct UsualCost {
    pub group: GroupName,
    pub days: usize,
    pub nodes: usize,
    pub usual_nodes: f64,
    pub monthly_cost: f64,
    pub usual_monthly_cost: f64,
}

impl UsualCost {
    /// The largest difference first.
    pub fn of_all(snapshot: &Snapshot) -> Vec<Self> {
        let bill = HourlyBill::of(snapshot).hourly_cost * HOURS_PER_MONTH;
        let of = |group: &Group| {
            let past = snapshot.past_sizes.get(&group.name).filter(|past| past.hours() >= FEWEST_HOURS)?;
            let (each, nodes, usual_nodes) = (
                GroupPrices::of(group, group.image_os.unwrap_or_default(), snapshot).for_a_node?
                    * HOURS_PER_MONTH,
                group.instances.len(),
                past.mean()?,
            );
            let (monthly_cost, usual_monthly_cost) = (each * nodes as f64, each * usual_nodes);
            let days = past.hours() / 24;
            Some(Self {
                group: group.name.clone(),
                days,
                nodes,
                usual_nodes,
                monthly_cost,
                usual_monthly_cost,
            })
        };
        let mut all = Vec::from_iter(snapshot.groups.iter().filter_map(of));
        all.retain(|one| {
            one.difference()
                > (one.monthly_cost * LEAST_SHARE_OF_THE_GROUP).max(bill * LEAST_SHARE_OF_THE_BILL)
        });
        all.sort_by(|a, b| b.difference().total_cmp(&a.difference()));
        all
    }

    fn difference(&self) -> f64 {
        (self.usual_monthly_cost - self.monthly_cost).abs()
    }
}
