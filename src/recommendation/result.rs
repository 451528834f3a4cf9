//! The answer of `recommend`. Its JSON form is public: fields may be added, and none may change.

use super::{
    Request,
    action::{Action, HelperSetting},
    catalogue::{self, Kind},
    copying::definition_of,
    list::{List, Priced},
    new_group::{MADE_WITH_TAG, NewGroup, Obstacle},
    notes,
    proposal::Proposal,
    savings_plan::{self, PlanToBuy},
    steps::{self, Places, Step},
};
use crate::{
    model::*,
    pricing::{CommitmentNotice, UsualCost},
};
use serde::Serialize;
use std::collections::{BTreeMap, BTreeSet};

#[derive(Debug, Serialize)]
pub struct Recommendation {
    version: u32,
    #[serde(skip)]
    pub time: jiff::Timestamp,
    pub region: Region,
    /// The bill as `report` gives it, after discounts and commitments.
    pub monthly_cost: f64,
    pub monthly_cost_after: f64,
    /// After the list that `--max-risk` gives with today's risk.
    pub monthly_cost_at_the_same_risk: f64,
    pub risk: f64,
    pub risk_after: f64,
    pub evictions_a_day: f64,
    pub evictions_a_day_after: f64,
    /// The least work first.
    pub changes: Vec<Line>,
    /// For after the changes. It is in none of the totals.
    pub savings_plan: Option<PlanToBuy>,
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
    pub commitment_notice: Option<CommitmentNotice>,
    pub usual_costs: Vec<UsualCost>,
    /// What could not be read or priced.
    pub warnings: Vec<String>,
    pub notes: Vec<String>,
    /// Each with the number of its line.
    #[serde(skip)]
    pub new_groups: Vec<(usize, NewGroup)>,
    /// The present groups that an earlier file made.
    #[serde(skip)]
    pub earlier_copies: Vec<(Group, NodeGroupDefinition)>,
    /// Those of them that could not be read.
    #[serde(skip)]
    pub unread_copies: Vec<(Group, Obstacle)>,
    #[serde(skip)]
    pub surroundings: Surroundings,
    #[serde(skip)]
    pub cluster_name: Option<String>,
    #[serde(skip)]
    pub names: ShortNames,
}

#[derive(Debug, Serialize)]
pub struct Line {
    pub kinds: [Kind; 1],
    pub change: String,
    /// This and the next two are on top of the lines before it.
    pub monthly_saving: f64,
    pub added_risk: f64,
    pub added_evictions_a_day: f64,
    pub new_groups: usize,
    pub nodes_drained: usize,
    /// While it is applied. A pod that a patch restarts counts too.
    pub evictions_once: usize,
    steps: Vec<String>,
    /// For each step. Empty where there are none.
    commands: Vec<String>,
    cautions: Vec<String>,
    /// Those that its steps change.
    pub workloads: Vec<Workload>,
    #[serde(skip)]
    pub procedure: Vec<Step>,
}

#[derive(Debug, Serialize)]
pub struct FurtherSaving {
    pub change: String,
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

impl Line {
    fn of(Priced { change, before, effect }: &Priced, today: &Proposal, places: &Places) -> Self {
        let procedure = steps::of(&change.actions, before, today, places);
        let in_full = |step: &Step| {
            let block = step.block.iter().map(|block| block.trim_end().to_owned());
            Vec::from_iter([step.what.with_names(usize::MAX)].into_iter().chain(block)).join("\n")
        };
        let cautions = (1..).zip(&procedure).flat_map(|(number, step)| {
            step.cautions
                .iter()
                .map(move |one| format!("Before step {number}: {}", one.with_names(usize::MAX)))
        });
        Self {
            kinds: [change.kind],
            change: change.summary.clone(),
            monthly_saving: effect.monthly_saving,
            added_risk: effect.added_risk,
            added_evictions_a_day: effect.added_evictions_a_day,
            new_groups: change.new_groups().count(),
            nodes_drained: effect.nodes_drained.round() as usize,
            evictions_once: effect.evictions_once.round() as usize,
            steps: procedure.iter().map(in_full).collect(),
            commands: procedure.iter().map(|step| step.commands.clone()).collect(),
            cautions: cautions.collect(),
            workloads: change
                .actions
                .iter()
                .flat_map(Action::workloads)
                .collect::<BTreeSet<_>>()
                .into_iter()
                .collect(),
            procedure,
        }
    }
}

impl Recommendation {
    /// What the files will hold, each with the present group that it was read from.
    pub fn file_entries(&self) -> Vec<(&GroupName, &NodeGroupDefinition)> {
        let new =
            self.new_groups.iter().filter_map(|(_, new)| Some((&new.copy_of, new.definition.as_ref().ok()?)));
        new.chain(self.earlier_copies.iter().map(|(group, definition)| (&group.name, definition))).collect()
    }

    pub(super) fn new(
        today: &Proposal,
        request: Request,
        places: &Places,
        list: &List,
        at_the_same_risk: &List,
    ) -> Self {
        let (after, actions) =
            (list.afterwards().unwrap_or(today), || list.lines.iter().flat_map(|line| &line.change.actions));
        let flags =
            |action: &Action| if let Action::SetFlag(flag) = action { flag.words() } else { Vec::new() };
        // The chart's switch for all moves also sets the flag of the return to spot.
        let helper_flags = |action: &Action| match action {
            Action::RunHelper(Some(setting)) => vec![HelperSetting::ReturnToSpot, *setting],
            _ => Vec::new(),
        };
        let drained =
            |action: &Action| if let Action::Drain(one) = action { one.groups.clone() } else { Vec::new() };
        let plan = savings_plan::to_buy(today, list);
        Self {
            version: 1,
            region: today.snapshot.region.clone(),
            monthly_cost: list.today.monthly_cost,
            monthly_cost_after: list.monthly_cost(),
            monthly_cost_at_the_same_risk: at_the_same_risk.monthly_cost(),
            risk: list.today.risk,
            risk_after: list.risk(),
            evictions_a_day: list.today.evictions_a_day,
            evictions_a_day_after: (list.today.evictions_a_day + list.total(|one| one.added_evictions_a_day))
                .max(0.0),
            changes: list.lines.iter().map(|line| Line::of(line, today, places)).collect(),
            further_savings: further_savings(list, request),
            autoscaler_flags: joined(actions().flat_map(flags)),
            helper_flags: actions()
                .flat_map(helper_flags)
                .map(|flag| (flag.into(), true.to_string()))
                .collect(),
            priorities: after.table.as_ref().filter(|_| after.table != today.table).map(|table| table.text()),
            drained_groups: actions().flat_map(drained).collect(),
            fleet: after
                .snapshot
                .groups
                .iter()
                .map(|group| FleetGroup::of(group, &after.added_groups))
                .collect(),
            commitment_notice: CommitmentNotice::of(&today.snapshot),
            usual_costs: UsualCost::of_all(&today.snapshot),
            warnings: notes::warnings(today, request, list),
            notes: notes::notes(today, request, list, plan.as_ref().err()),
            savings_plan: plan.unwrap_or_default(),
            new_groups: (1..)
                .zip(&list.lines)
                .flat_map(|(number, line)| line.change.new_groups().map(move |new| (number, new.clone())))
                .collect(),
            earlier_copies: today
                .snapshot
                .groups
                .iter()
                .filter_map(|group| Some((group.clone(), today.definition(&group.name)?.clone())))
                .filter(|(_, definition)| definition.tags.contains_key(MADE_WITH_TAG))
                .collect(),
            unread_copies: today
                .snapshot
                .groups
                .iter()
                .filter(|group| group.tags.contains_key(MADE_WITH_TAG))
                .filter_map(|group| Some((group.clone(), definition_of(group, today).err()?)))
                .collect(),
            surroundings: Surroundings::default(),
            time: today.snapshot.now,
            cluster_name: today
                .snapshot
                .groups
                .iter()
                .find_map(|group| group.tags.cluster_name())
                .map(str::to_owned),
            names: ShortNames::new(&today.snapshot.groups),
        }
    }
}

/// The values of a flag that is given more than once have commas between them.
fn joined(flags: impl Iterator<Item = (&'static str, String)>) -> BTreeMap<&'static str, String> {
    let mut values = BTreeMap::<_, Vec<_>>::new();
    flags.for_each(|(name, value)| values.entry(name).or_default().push(value));
    values.into_iter().map(|(name, all)| (name, all.join(","))).collect()
}

/// The largest change that each of `--graviton` and `--max-risk` holds back.
fn further_savings(list: &List, request: Request) -> Vec<FurtherSaving> {
    let by_saving = |a: &FurtherSaving, b: &FurtherSaving| a.monthly_saving.total_cmp(&b.monthly_saving);
    let with_graviton = Request { allows_graviton: true, ..request };
    let so_far = list.afterwards().filter(|_| !request.allows_graviton);
    let changes = so_far.into_iter().flat_map(|so_far| catalogue::spot_groups(so_far, with_graviton));
    let is_a_switch = |change: &catalogue::Change| {
        let without = so_far.into_iter().flat_map(|so_far| catalogue::spot_groups(so_far, request));
        let is_on_arm = |change: &catalogue::Change| change.new_groups().any(|new| new.is_arm);
        is_on_arm(change) && !without.filter(is_on_arm).any(|same| same.subject == change.subject)
    };
    let on_graviton = changes.filter(is_a_switch).filter_map(|change| {
        Some(FurtherSaving {
            change: "A spot group of Graviton types. Every image, those of DaemonSets too, must be built for arm64 as well".to_owned(),
            flag: "--graviton".to_owned(),
            monthly_saving: list.price(change)?.0.effect.monthly_saving,
        })
    });
    let too_risky = list.too_risky.iter().map(|(line, risk)| FurtherSaving {
        change: line.change.summary.clone(),
        flag: format!("--max-risk={}%", (risk * 100.0).ceil()),
        monthly_saving: line.effect.monthly_saving,
    });
    [on_graviton.max_by(by_saving), too_risky.max_by(by_saving)].into_iter().flatten().collect()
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
