//! All that is the same for every strategy: the groups that take part, and the pods.

use super::{NothingToSimulate, Scenario, Seconds, menu::PodKinds, workload::Workload};
use crate::model::Zone;
use crate::{
    inputs::snapshot::Snapshot,
    model::{Preset, numbers::ratio, shifted},
    pricing::list_price::list_price,
    ranking::baseline::{self, Priorities},
    scheduling::node_template::NodeTemplate,
};
use jiff::{SignedDuration, Timestamp};
use std::collections::BTreeSet;

pub struct Setup<'a> {
    pub snapshot: &'a Snapshot,
    pub scenario: &'a Scenario,
    /// By the index of the group in the snapshot.
    pub templates: Vec<NodeTemplate<'a>>,
    pub zones: BTreeSet<Zone>,
    /// How many groups some of the pods can use.
    pub usable_groups: usize,
    /// The other groups, each with the reason.
    pub left_out: Vec<String>,
    /// The table that savings are estimated against.
    pub baseline: Priorities,
    pub menu: PodKinds,
    pub workload: Workload,
}

impl<'a> Setup<'a> {
    pub fn new(snapshot: &'a Snapshot, scenario: &'a Scenario) -> Result<Self, NothingToSimulate> {
        let templates: Vec<_> = NodeTemplate::of_all(snapshot, Preset::Balanced).collect();
        let unusable = |template: &NodeTemplate| {
            let (group, first) =
                (template.group, template.group.types.first().zip(template.group.zones.first()));
            let price = first.and_then(|(first, zone)| {
                list_price(&snapshot.catalog, template.os, group.next_market(), first, zone)
            });
            price.and(template.first_room).is_none().then_some("no size or price")
        };
        // An accelerator group without a taint would take ordinary pods, and so decide the whole comparison.
        let wants_accelerators = snapshot
            .demand
            .remembered
            .iter()
            .map(|pods| &pods.shape)
            .chain(snapshot.demand.waiting.iter().map(|pods| &pods.shape))
            .any(|shape| shape.requests.resources().accelerators > 0.0);
        let unusable = |template: &NodeTemplate| {
            unusable(template)
                .or((template.has_accelerators() && !wants_accelerators).then_some("accelerators"))
        };
        let mut menu = PodKinds::new(
            &snapshot.demand,
            scenario,
            &templates
                .iter()
                .map(|template| unusable(template).is_none().then_some(template))
                .collect::<Vec<_>>(),
        );
        let first_kind = menu.kinds.first().ok_or(NothingToSimulate)?;

        let (mut rooms, mut left_out) = (Vec::new(), Vec::new());
        for (group, template) in templates.iter().enumerate() {
            match template.first_room.filter(|_| (0..menu.kinds.len()).any(|kind| menu.runs_on(kind, group)))
            {
                Some(room) => rooms.push(room),
                None => {
                    let why = unusable(template)
                        .map(str::to_owned)
                        .or_else(|| template.fit(&first_kind.shape).obstacle().map(ToString::to_string));
                    left_out.push(format!("{} ({})", template.group.name, why.unwrap_or_default()));
                }
            }
        }
        let node_units =
            ratio(rooms.iter().map(|room| room.units()).sum(), rooms.len() as f64).unwrap_or(0.0);
        let workload = Workload::draw(scenario, &menu, node_units);
        menu.add_placeholders(
            &snapshot.groups.iter().map(|group| group.on_demand_percent() == 0).collect::<Vec<_>>(),
        );
        Ok(Self {
            zones: snapshot.groups.iter().flat_map(|group| group.zones.iter().cloned()).collect(),
            snapshot,
            scenario,
            templates,
            usable_groups: rooms.len(),
            left_out,
            baseline: baseline::original_or_spot_first(snapshot),
            menu,
            workload,
        })
    }

    /// A run starts at the snapshot's own time.
    pub fn time(&self, at: Seconds) -> Timestamp {
        shifted(self.snapshot.now, SignedDuration::from_secs(at.cast_signed()))
    }
}
