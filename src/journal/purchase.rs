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
    table: Option<&'a Priorities>,
    workloads: Workloads<'a>,
    scale_ups: HashMap<usize, ScaleUp>,
}

/// What the nodes of one scale-up share.
#[derive(Clone)]
struct ScaleUp {
    choice: Arc<Choice>,
    /// Of the best spot group that a hold kept the pods from.
    held_spot_unit_price: Option<f64>,
    /// No pod waited and it was not first, so somebody resized the group for a reason of their own.
    is_by_hand: bool,
}

impl<'a> Purchases<'a> {
    /// `then` has the moment's pods. With no `table`, the ranking itself is the alternative.
    pub fn new(
        moment: &'a Moment,
        then: &'a Snapshot,
        estimator: &'a Estimator<'a>,
        table: Option<&'a Priorities>,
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
        let instead =
            bought.filter(|_| !scale_up.is_by_hand).and_then(|bought| self.alternative(bought, shifts));
        let sign = if self.table.is_some() { 1.0 } else { -1.0 };
        let launch = Launch {
            node: name.clone(),
            instance: node.instance.clone(),
            instance_type: node.instance_type.clone(),
            zone: node.zone.clone(),
            market,
            hourly_price: price.map(rounded),
            hourly_extra: scale_up.held_spot_unit_price.filter(|_| market == Market::OnDemand).map(extra),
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
            return ScaleUp { choice: Arc::default(), held_spot_unit_price: None, is_by_hand: true };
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
        let passed_over = open()
            .find(|(_, standing)| standing.priority > own.priority)
            .map(|(_, standing)| standing.group.clone());
        let runner_up =
            open().map(|(_, standing)| *standing).find(|standing| standing.priority <= own.priority);
        let lead = |other: &Standing| match own.merit.lead_over(&other.merit) {
            _ if own.is_overridden => "a priority that you set".into(),
            _ if other.held_by.is_some() && own.held_by.is_none() => "being healthy".into(),
            lead => lead.map_or("your tiers".into(), |lead| lead.to_smolstr()),
        };
        let is_waiting = workload.pods.basis == DemandBasis::Waiting;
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
            passed_over,
        };
        let held_spot = held()
            .filter_map(|(other, _)| groups.get(*other))
            .find(|(_, ranked)| ranked.market == Market::Spot);
        ScaleUp {
            held_spot_unit_price: held_spot.map(|(_, ranked)| ranked.unit_price.unwrap_or(f64::INFINITY)),
            is_by_hand: !is_waiting && choice.passed_over.is_some(),
            choice: choice.into(),
        }
    }

    fn alternative(&mut self, bought: Bought, shifts: &Shifts) -> Option<Alternative> {
        let priority = |index: usize, standing: &Standing| {
            self.table.map_or(Some(standing.priority), |table| *table.get(index)?)
        };
        let usable = self
            .standings
            .iter()
            .filter(|(index, standing)| *index == bought.group || !standing.cannot_launch);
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
