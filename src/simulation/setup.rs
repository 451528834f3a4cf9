//! All that is the same for every strategy: the groups that take part, and the pods.

use super::{NothingToSimulate, Scenario, Seconds, menu::Menu, workload::Workload};
use crate::{
    inputs::snapshot::Snapshot,
    model::{Preset, Resources, numbers::ratio, shifted},
    pricing::list_price::list_price,
    ranking::baseline::{self, Priorities},
    scheduling::{fit::Host, node_template::Traits},
};
use jiff::{SignedDuration, Timestamp};

/// A group that some of the pods can use.
pub struct Offer {
    pub group: usize,
    /// The autoscaler expects every node to be like the group's first type.
    pub template: Resources,
}

pub struct Setup<'a> {
    pub snapshot: &'a Snapshot,
    pub scenario: &'a Scenario,
    /// By the index of the group in the snapshot.
    pub hosts: Vec<Host<'a>>,
    pub offers: Vec<Offer>,
    /// The other groups, each with the reason.
    pub left_out: Vec<String>,
    /// The table that savings are estimated against.
    pub baseline: Priorities,
    pub menu: Menu,
    pub workload: Workload,
}

impl<'a> Setup<'a> {
    pub fn new(snapshot: &'a Snapshot, scenario: &'a Scenario) -> Result<Self, NothingToSimulate> {
        let hosts: Vec<_> = Traits::of_all(snapshot, Preset::Balanced)
            .map(|traits| Host::new(traits, &snapshot.demand))
            .collect();
        let unusable = |host: &Host| {
            let (group, first) =
                (host.traits.group, host.traits.group.types.first().zip(host.traits.group.zones.first()));
            let price = first.and_then(|(first, zone)| {
                list_price(&snapshot.catalog, host.traits.os, group.next_market(), first, zone)
            });
            price.and(host.template).is_none().then_some("no size or price")
        };
        // An accelerator group without a taint would take ordinary pods, and so decide the whole comparison.
        let wants_accelerators = snapshot
            .demand
            .remembered
            .iter()
            .map(|pods| &pods.shape)
            .chain(snapshot.demand.waiting.iter().map(|pods| &pods.shape))
            .any(|shape| shape.requests.resources().accelerators > 0.0);
        let unusable = |host: &Host| {
            unusable(host)
                .or((host.traits.has_accelerators() && !wants_accelerators).then_some("accelerators"))
        };
        let mut menu = Menu::new(
            &snapshot.demand,
            scenario,
            &hosts.iter().map(|host| unusable(host).is_none().then_some(host)).collect::<Vec<_>>(),
        );
        let first_kind = menu.kinds.first().ok_or(NothingToSimulate)?;

        let (mut offers, mut left_out) = (Vec::new(), Vec::new());
        for (group, host) in hosts.iter().enumerate() {
            match host.template.filter(|_| (0..menu.kinds.len()).any(|kind| menu.runs_on(kind, group))) {
                Some(template) => offers.push(Offer { group, template }),
                None => {
                    let why = unusable(host)
                        .map(str::to_owned)
                        .or_else(|| host.fit(&first_kind.shape).obstacle().map(ToString::to_string));
                    left_out.push(format!("{} ({})", host.traits.group.name, why.unwrap_or_default()));
                }
            }
        }
        let node_units = ratio(offers.iter().map(|offer| offer.template.units()).sum(), offers.len() as f64)
            .unwrap_or(0.0);
        let workload = Workload::draw(scenario, &menu, node_units);
        menu.add_placeholders(
            &snapshot.groups.iter().map(|group| group.on_demand_percent() == 0).collect::<Vec<_>>(),
        );
        Ok(Self {
            snapshot,
            scenario,
            hosts,
            offers,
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
