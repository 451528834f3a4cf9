//! The answer of `recommend`. Its JSON form is public: fields may be added, and none may change.

use super::{
    Request, change::Change, judge::Judge, list::List, new_group::NewGroup, proposal::Proposal, search::Apart,
};
use crate::{
    model::{text::counted, *},
    simulation,
};
use serde::Serialize;
use std::collections::BTreeMap;

/// Under this many types with spot prices, a catalog is taken to hold only the types in use.
const TYPES_OF_A_REGION: usize = 100;

#[derive(Debug, Serialize)]
pub struct Recommendation {
    version: u32,
    pub region: Region,
    /// The bill as `report` gives it, after discounts and commitments.
    pub monthly_cost: f64,
    pub monthly_cost_after: f64,
    pub risk: f64,
    pub risk_after: f64,
    pub evictions_a_day: f64,
    pub evictions_a_day_after: f64,
    /// The largest saving first.
    pub changes: Vec<Line>,
    /// What a flag of `recommend` would add to the list.
    pub further_savings: Vec<FurtherSaving>,
    pub autoscaler_flags: BTreeMap<&'static str, String>,
    pub helper_flags: BTreeMap<&'static str, String>,
    /// The priority table afterwards, where it changes.
    pub priorities: Option<String>,
    /// The groups that stay, but whose present nodes are to be drained.
    pub drained_groups: Vec<GroupName>,
    /// Every group afterwards.
    pub fleet: Vec<FleetGroup>,
    pub notes: Vec<String>,
    #[serde(skip)]
    pub new_groups: Vec<NewGroup>,
    #[serde(skip)]
    pub cluster_name: Option<String>,
    #[serde(skip)]
    pub names: ShortNames,
}

#[derive(Debug, Serialize)]
pub struct Line {
    pub kinds: Vec<&'static str>,
    pub change: String,
    /// This and the next two are on top of the lines before it.
    pub monthly_saving: f64,
    pub added_risk: f64,
    pub added_evictions_a_day: f64,
    pub steps: Vec<String>,
    pub cautions: Vec<String>,
    pub workloads: Vec<Workload>,
}

#[derive(Debug, Serialize)]
pub struct FurtherSaving {
    pub change: &'static str,
    pub flag: String,
    pub monthly_saving: f64,
}

#[derive(Debug, Serialize)]
pub struct FleetGroup {
    /// For a new group, the name of its node group.
    pub name: String,
    pub is_new: bool,
    pub market: Market,
    pub instance_types: Vec<InstanceType>,
    pub zones: Vec<Zone>,
    pub min_size: u32,
    pub max_size: u32,
}

impl Recommendation {
    pub(super) fn new(judge: &Judge, request: Request, list: &List, apart: &[Apart]) -> Self {
        let (today, changes) = (judge.today, Vec::from_iter(list.lines.iter().flatten()));
        let (monthly_cost, unpriced_nodes) = simulation::present_bill(&today.snapshot, &today.cluster);
        // The simulated day costs a little more or less than the present hour, so each saving is taken as a share of the bill.
        let scale = numbers::ratio(monthly_cost, list.today().monthly_cost).unwrap_or(0.0);

        let (names, after) = (ShortNames::new(&today.snapshot.groups), today.with(changes.iter().copied()));

        let mut earlier = Vec::new();
        let line =
            |(changes, (before, after)): (&Vec<Change>, (&simulation::Forecast, &simulation::Forecast))| {
                let mut words = Vec::new();
                for change in changes {
                    // Its nodes are counted as they run today, so only what an earlier line does to the helper is carried along.
                    let before = Proposal { helper: today.with(&earlier).helper, ..today.clone() };
                    words.push(change.in_words(&before, &names));
                    earlier.push(change.clone());
                }
                let workloads = |change: &Change| match change {
                    Change::FreeWorkloads { workloads, .. } => Vec::from_iter(workloads.iter().cloned()),
                    _ => Vec::new(),
                };
                Line {
                    kinds: changes.iter().map(Into::into).collect(),
                    change: Vec::from_iter(words.iter().map(|one| &*one.summary)).join(". "),
                    monthly_saving: (before.monthly_cost - after.monthly_cost) * scale,
                    added_risk: after.risk - before.risk,
                    added_evictions_a_day: after.evictions_a_day - before.evictions_a_day,
                    steps: words
                        .iter()
                        .map(|one| &one.steps)
                        .chain(words.iter().map(|one| &one.drains))
                        .flatten()
                        .cloned()
                        .collect(),
                    cautions: words.into_iter().filter_map(|one| one.caution).collect(),
                    workloads: changes.iter().flat_map(workloads).collect(),
                }
            };
        let lines = Vec::from_iter(list.lines.iter().zip(list.steps()).map(line));
        let monthly_cost_after = monthly_cost - numbers::sum(lines.iter().map(|line| line.monthly_saving));
        let new_groups = Vec::from_iter(changes.iter().flat_map(|change| change.new_groups()).cloned());
        let flags = changes.iter().flat_map(|change| {
            if let Change::AutoscalerFlag(flag) = change { flag.words() } else { Vec::new() }
        });
        Self {
            version: 1,
            region: today.snapshot.region.clone(),
            monthly_cost,
            monthly_cost_after,
            risk: list.today().risk,
            risk_after: list.afterwards().risk,
            evictions_a_day: list.today().evictions_a_day,
            evictions_a_day_after: list.afterwards().evictions_a_day,
            changes: lines,
            further_savings: apart
                .iter()
                .map(|one| further(one, list.afterwards().risk, list.afterwards().monthly_cost * scale))
                .collect(),
            autoscaler_flags: flags.collect(),
            helper_flags: changes
                .iter()
                .filter_map(|change| Some((helper_flag(change)?, true.to_string())))
                .collect(),
            priorities: after.table.as_ref().filter(|_| after.table != today.table).map(|table| table.text()),
            drained_groups: changes.iter().flat_map(|change| change.drained_groups()).cloned().collect(),
            fleet: after.snapshot.groups.iter().map(|group| FleetGroup::of(group, &new_groups)).collect(),
            notes: notes(judge, request, &changes, unpriced_nodes),
            new_groups,
            cluster_name: today
                .snapshot
                .groups
                .iter()
                .find_map(|group| group.tags.cluster_name())
                .map(str::to_owned),
            names,
        }
    }
}

fn helper_flag(change: &Change) -> Option<&'static str> {
    matches!(change, Change::ReturnToSpot | Change::Consolidate | Change::RestartSingleReplicas)
        .then(|| change.into())
}

fn further(apart: &Apart, risk: f64, monthly_cost: f64) -> FurtherSaving {
    let (change, flag) = if apart.needs_graviton {
        (
            "Spot groups of Graviton types. Every image, those of DaemonSets too, must be built for arm64 as well",
            "--graviton".to_owned(),
        )
    } else {
        let percent = ((risk + apart.added_risk + super::search::ROOM_FOR_CHANCE) * 100.0).ceil();
        ("More spot, or cheaper types that are interrupted more often", format!("--max-risk={percent}%"))
    };
    FurtherSaving { change, flag, monthly_saving: apart.saving * monthly_cost }
}

impl FleetGroup {
    fn of(group: &Group, new_groups: &[NewGroup]) -> Self {
        let new = new_groups.iter().find(|new| new.group_name() == group.name);
        Self {
            name: new.map_or(&*group.name, |new| &new.name).to_owned(),
            is_new: new.is_some(),
            market: group.usual_market(),
            instance_types: group.types.to_vec(),
            zones: group.zones.to_vec(),
            min_size: group.min_size,
            max_size: group.max_size,
        }
    }
}

fn notes(judge: &Judge, request: Request, changes: &[&Change], unpriced_nodes: usize) -> Vec<String> {
    let (today, swing) = (judge.today, request.load.swing);
    let snapshot = &today.snapshot;
    let ranked_by = match (&today.helper, &today.table) {
        (Some(_), _) => "the helper as it runs",
        (None, Some(_)) => "your priority table",
        (None, None) => {
            "a table that puts spot first, since no priority table was found (the autoscaler needs one, and --expander=priority,least-waste)"
        }
    };
    let types = snapshot.catalog.spot_prices.values().map(BTreeMap::len).max().unwrap_or(0);
    let has_on_demand = snapshot.nodes.iter().any(|alike| alike.market != Some(Market::Spot));
    let notes = [
        (snapshot.hints.commitments.is_empty() && has_on_demand && !changes.is_empty()).then(|| {
            "No commitments are stated. If a Savings Plan or Reserved Instances pay for some nodes, removing those saves nothing; state them in the hint commitments, with --hints".to_owned()
        }),
        Some(format!(
            "Savings are against {ranked_by}, with workloads between {}% and {}% of their present replicas each day (--swing)",
            swing.low_percent, swing.high_percent
        )),
        changes.iter().any(|change| !change.new_groups().is_empty()).then(|| {
            "If you apply several lines, make all their groups and cordon all their nodes before the first drain, so that no pod is evicted twice".to_owned()
        }),
        today.cluster.autoscaler.assumption(),
        (types < TYPES_OF_A_REGION).then(|| format!("Only {} with spot prices could be searched", counted(types, "instance type"))),
        (unpriced_nodes > 0).then(|| format!("The cost leaves out {} for which AWS gave no price", counted(unpriced_nodes, "node"))),
        judge.sample.as_ref().map(|sample| {
            format!("The search, and the figures for risk and moves, used a sample of {:.0}% of the cluster", sample.share * 100.0)
        }),
    ];
    notes.into_iter().flatten().collect()
}
