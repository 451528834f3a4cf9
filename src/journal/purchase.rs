//! Why a node's group was chosen under one ranking, and what that saves or costs.

use super::{
    Choice, Held, Launch, Rival,
    estimate::{Alternative, Bought, Estimator, Shifts},
    moments::{Moment, Standing},
};
use crate::{
    inputs::snapshot::Snapshot,
    model::{
        Cause, DemandBasis, Group, GroupName, Market, Node, NodeName, numbers::rounded, shifted,
        text::clipped,
    },
    pricing,
    ranking::{baseline::Priorities, score::Workloads},
};
use foldhash::HashMap;
use jiff::{SignedDuration, Timestamp};
use smol_str::{SmolStr, ToSmolStr};
use std::sync::Arc;

const RIVALS_KEPT: usize = 4;
/// A node's time is cut to whole seconds.
pub const ONE_SECOND: SignedDuration = SignedDuration::from_secs(1);

pub struct Arrival {
    pub name: NodeName,
    pub node: Node,
}

/// Groups are told by their index in the snapshot.
pub struct Purchases<'a> {
    snapshot: &'a Snapshot,
    indices: HashMap<&'a GroupName, usize>,
    /// In the ranking's order.
    standings: Vec<(usize, &'a Standing)>,
    estimator: &'a Estimator<'a>,
    /// The user's own.
    table: &'a Priorities,
    /// That table did the buying, and the ranking is the alternative.
    is_dry_run: bool,
    workloads: Workloads<'a>,
    scale_ups: HashMap<usize, ScaleUp>,
}

/// What the nodes of one scale-up share.
#[derive(Clone)]
struct ScaleUp {
    choice: Arc<Choice>,
    /// Of the best spot group that a hold, or their spread over zones, kept the pods from.
    missed_spot_unit_price: Option<f64>,
    /// Both tables put the group in the same place among those that could take the pods.
    do_tables_agree: bool,
    /// The groups that the autoscaler did not use for these pods, and would not have under any table.
    unusable: Vec<usize>,
    /// No pod waited and it was not first, so somebody resized the group for a reason of their own.
    is_by_hand: bool,
}

impl<'a> Purchases<'a> {
    /// `then` has the moment's pods.
    pub fn new(
        moment: &'a Moment,
        then: &'a Snapshot,
        estimator: &'a Estimator<'a>,
        table: &'a Priorities,
        is_dry_run: bool,
    ) -> Self {
        let indices: HashMap<_, _> =
            then.groups.iter().zip(0..).map(|(group, index)| (&group.name, index)).collect();
        let standings = moment
            .standings
            .iter()
            .filter_map(|standing| Some((*indices.get(&standing.group)?, standing)))
            .collect();
        Self {
            snapshot: then,
            indices,
            standings,
            estimator,
            table,
            is_dry_run,
            workloads: Workloads::new(then),
            scale_ups: HashMap::default(),
        }
    }

    /// Also gives the alternative, where that is another group.
    pub fn launch(
        &mut self,
        Arrival { name, node }: &Arrival,
        group: &Group,
        launched: Timestamp,
        shifts: &Shifts,
    ) -> Option<(Launch, Option<Alternative>)> {
        let (snapshot, index) = (self.snapshot, *self.indices.get(&group.name)?);
        let scale_up = self.scale_ups.get(&index).cloned().unwrap_or_else(|| self.scale_up(index, launched));
        self.scale_ups.insert(index, scale_up.clone());
        let market = node.market.unwrap_or(group.usual_market());
        let os = node.os.unwrap_or(self.estimator.groups().get(index)?.0.os);
        let price = node.pool(Some(market)).and_then(|pool| pricing::hourly(snapshot, group, os, &pool));
        let price = price.map(|price| price * uncommitted_share(&self.standings, index));
        let units =
            node.instance_type.as_ref().and_then(|t| snapshot.catalog.spec(t)).map(|spec| spec.units());
        let extra = |unit_price: f64| {
            price.zip(units).map_or(0.0, |(price, units)| rounded((price - units * unit_price).max(0.0)))
        };
        let bought = node.instance_type.as_ref().zip(price).map(|(instance_type, hourly_cost)| Bought {
            group: index,
            instance_type,
            hourly_cost,
        });
        let instead = bought
            .filter(|_| !scale_up.is_by_hand)
            .and_then(|bought| self.alternative(bought, &scale_up, shifts));
        let sign = if self.is_dry_run { -1.0 } else { 1.0 };
        let launch = Launch {
            node: name.clone(),
            instance: node.instance.clone(),
            instance_type: node.instance_type.clone(),
            zone: node.zone.clone(),
            market,
            hourly_price: price.map(rounded),
            hourly_extra: scale_up.missed_spot_unit_price.filter(|_| market == Market::OnDemand).map(extra),
            instead: instead.as_ref().map(|instead| instead.group.clone()),
            hourly_saving: instead
                .as_ref()
                .zip(price)
                .map(|(instead, price)| rounded(sign * (instead.hourly_cost - price))),
            choice: scale_up.choice,
        };
        Some((launch, instead.filter(|instead| instead.group != group.name)))
    }

    fn scale_up(&mut self, index: usize, launched: Timestamp) -> ScaleUp {
        let groups = self.estimator.groups();
        let own = self.standings.iter().find(|(other, _)| *other == index).map(|(_, standing)| *standing);
        let Some((own, (template, _))) = own.zip(groups.get(index)) else {
            // The group is newer than that ranking.
            return ScaleUp {
                choice: Arc::default(),
                missed_spot_unit_price: None,
                do_tables_agree: false,
                unusable: Vec::new(),
                is_by_hand: true,
            };
        };
        let workload = self.workloads.of(template);
        let eligible: Vec<_> = self
            .standings
            .iter()
            .filter(|(other, _)| self.estimator.competes(*other, index, &self.workloads, &workload))
            .collect();
        let open = || eligible.iter().filter(|(other, standing)| *other != index && !standing.at_maximum);
        let is_kept_back = |standing: &Standing| {
            standing.held_by.is_some()
                && standing.priority < own.priority
                && !own.is_overridden
                && standing.merit.exceeds(&own.merit)
        };
        let held = || open().filter(|(_, standing)| is_kept_back(standing));
        let higher = || open().filter(|(_, standing)| standing.priority > own.priority);
        let passed_over = higher().next().map(|(_, standing)| standing.group.clone());
        let runner_up =
            open().map(|(_, standing)| *standing).find(|standing| standing.priority <= own.priority);
        let lead = |other: &Standing| match own.merit.lead_over(&other.merit) {
            _ if own.is_overridden => "a priority that you set".into(),
            _ if other.held_by.is_some() && own.held_by.is_none() => "being healthy".into(),
            lead => lead.map_or("your tiers".into(), |lead| lead.to_smolstr()),
        };
        let is_waiting = workload.pods.basis == DemandBasis::Waiting;
        let has_zone_spread =
            passed_over.is_some() && !self.is_dry_run && self.workloads.waits_with_zone_spread(&workload);
        let rival = |(_, one): &&(usize, &Standing)| Rival {
            group: one.group.clone(),
            priority: one.priority,
            at_maximum: one.at_maximum,
        };
        let choice = Choice {
            demand: workload.pods.to_smolstr(),
            waiting_pods: if is_waiting { workload.pods.pods } else { 0 },
            priority: own.priority,
            ranking: eligible.iter().take(RIVALS_KEPT).map(rival).collect(),
            runner_up: runner_up.map(|other| other.group.clone()),
            lead: runner_up.filter(|other| other.priority < own.priority).map(lead),
            held: held().find_map(|(_, standing)| held_by(standing, self.snapshot)),
            is_from_later: self.snapshot.now > shifted(launched, ONE_SECOND),
            has_zone_spread,
            passed_over,
        };
        let spread_from = || higher().filter(|_| has_zone_spread);
        let missed = spread_from().chain(held()).filter_map(|(other, _)| groups.get(*other));
        let missed_spot = missed.map(|(_, ranked)| ranked).find(|ranked| ranked.market == Market::Spot);
        let is_in_order = |(other, standing): &&(usize, &Standing)| {
            standing.cannot_launch
                || standing.priority.cmp(&own.priority) == self.table.get(*other).cmp(&self.table.get(index))
        };
        ScaleUp {
            missed_spot_unit_price: missed_spot.map(|ranked| ranked.unit_price.unwrap_or(f64::INFINITY)),
            do_tables_agree: open().all(is_in_order),
            unusable: spread_from().map(|(other, _)| *other).collect(),
            is_by_hand: !is_waiting && choice.passed_over.is_some(),
            choice: choice.into(),
        }
    }

    fn alternative(&mut self, bought: Bought, scale_up: &ScaleUp, shifts: &Shifts) -> Option<Alternative> {
        let priority = |index: usize, standing: &Standing| {
            if self.is_dry_run { Some(standing.priority) } else { *self.table.get(index)? }
        };
        // Where the tables agree, the autoscaler would have done the same, and a guess at its choice could only be wrong.
        let is_another_option = |index: &usize, standing: &Standing| {
            !(scale_up.do_tables_agree || standing.cannot_launch || scale_up.unusable.contains(index))
        };
        let usable = self
            .standings
            .iter()
            .filter(|(index, standing)| *index == bought.group || is_another_option(index, standing));
        let found = self.estimator.alternative(
            bought,
            &mut self.workloads,
            usable.map(|(index, standing)| (*index, priority(*index, standing))).collect(),
            shifts,
            |index| uncommitted_share(&self.standings, index),
        )?;
        Some(Alternative { nodes: rounded(found.nodes), hourly_cost: rounded(found.hourly_cost), ..found })
    }
}

fn held_by(standing: &Standing, snapshot: &Snapshot) -> Option<Held> {
    let hold = standing.held_by.as_ref()?;
    let short = |text: &str| SmolStr::from(clipped(text, 400));
    let failures = snapshot
        .activities
        .failures
        .iter()
        .filter(|failure| hold.cause == Cause::Breaker && hold.failed.contains(&failure.group));
    let aws_said = failures.max_by_key(|failure| failure.last).map(|failure| short(&failure.message));
    Some(Held {
        group: standing.group.clone(),
        cause: hold.cause.to_smolstr(),
        evidence: short(&hold.evidence),
        aws_said,
    })
}

/// A node that was bought while a commitment had room for it added only this share of its price to the bill.
fn uncommitted_share(standings: &[(usize, &Standing)], group: usize) -> f64 {
    standings
        .iter()
        .find(|(index, _)| *index == group)
        .map_or(1.0, |(_, standing)| standing.uncommitted_share)
}
