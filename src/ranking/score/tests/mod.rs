//! The scorer's rules. Expected points are worked out by hand, at the weights in `Fleet::new`.

mod balanced;
mod commitments;
mod demand;
mod fallback;
mod holds;
mod properties;
mod steering;
mod tiers;
mod traits;

use crate::{
    inputs::{hints::Hints, snapshot::Snapshot},
    model::*,
    ranking::document,
};
use jiff::{SignedDuration, Timestamp};
use std::sync::Arc;

const SPOT: Market = Market::Spot;
const ON_DEMAND: Market = Market::OnDemand;

#[derive(Clone, Debug)]
struct Fleet {
    snapshot: Snapshot,
    settings: Settings,
}

impl Fleet {
    fn new() -> Self {
        let snapshot = Snapshot { now: "2027-01-01T12:00:00Z".parse().unwrap(), ..Snapshot::default() };
        let settings = Settings {
            malus_for_probability: 150,
            malus_for_nodes_distribution: 10,
            malus_for_price: 100,
            malus_for_unit_price: 6,
            malus_for_oversize: 5,
            tier_width: 20,
            ..Settings::default()
        };
        Self { snapshot, settings }
    }

    /// A type of 4 vCPU and 16 GiB, which is 6 units, with one spot price in zones a, b and c.
    fn priced(mut self, name: &str, spot: f64, on_demand: f64, band: u8) -> Self {
        let name = InstanceType::from(name);
        let (catalog, class) = (&mut self.snapshot.catalog, name.class_by_name());
        let accelerators = class.accelerator.map(|kind| Accelerators { kind, count: 1 });
        Arc::make_mut(&mut catalog.specs).insert(
            name.clone(),
            Spec {
                vcpus: 4,
                memory_gib: 16.0,
                arch: class.arch,
                accelerators,
                pod_slots: None,
                is_old_generation: false,
            },
        );
        let rating = Rating { band: band.try_into().unwrap(), saving_percent: Some(75) };
        Arc::make_mut(&mut catalog.advisor)
            .ratings
            .entry(Os::Linux)
            .or_default()
            .insert(name.clone(), rating);
        let zones = ["a", "b", "c"].map(|zone| (zone.into(), spot.try_into().unwrap()));
        Arc::make_mut(&mut catalog.spot_prices)
            .entry(Os::Linux)
            .or_default()
            .insert(name.clone(), zones.into());
        Arc::make_mut(&mut catalog.on_demand_prices)
            .entry(Os::Linux)
            .or_default()
            .insert(name, on_demand.try_into().unwrap());
        self
    }

    fn sized(mut self, name: &str, vcpus: u32, memory_gib: f64) -> Self {
        let spec = Arc::make_mut(&mut self.snapshot.catalog.specs).get_mut(&name.into()).unwrap();
        (spec.vcpus, spec.memory_gib) = (vcpus, memory_gib);
        self
    }

    /// `types` and `zones` are separated by spaces. Each zone has the subnet `subnet-<zone>`.
    fn group(mut self, name: &str, market: Market, types: &str, zones: &str) -> Self {
        Arc::make_mut(&mut self.snapshot.groups).push(Group {
            name: name.into(),
            zones: zones.split(' ').map(Into::into).collect(),
            types: types.split(' ').map(Into::into).collect(),
            purchase: Purchase::only(market),
            desired: 0,
            max_size: 100,
            subnets: zones.split(' ').map(|zone| format!("subnet-{zone}").as_str().into()).collect(),
            ..Group::default()
        });
        self
    }

    fn edit(mut self, name: &str, edit: impl FnOnce(&mut Group)) -> Self {
        edit(Arc::make_mut(&mut self.snapshot.groups).iter_mut().find(|group| &*group.name == name).unwrap());
        self
    }

    fn tag(self, name: &str, key: &str, value: &str) -> Self {
        self.edit(name, |group| {
            group.tags =
                (*group.tags).clone().into_iter().chain([(key.to_owned(), value.to_owned())]).collect()
        })
    }

    fn with(mut self, edit: impl FnOnce(&mut Self)) -> Self {
        edit(&mut self);
        self
    }

    fn nodes(mut self, market: Market, instance_type: &str, zone: &str, count: u32) -> Self {
        let alike = NodeCount {
            os: None,
            group: None,
            market: Some(market),
            instance_type: Some(instance_type.into()),
            zone: Some(zone.into()),
            count,
        };
        Arc::make_mut(&mut self.snapshot.nodes).push(alike);
        self
    }

    fn own_nodes(self, group: &str, instance_type: &str, zone: &str, count: u32) -> Self {
        self.nodes(SPOT, instance_type, zone, count)
            .with(|f| Arc::make_mut(&mut f.snapshot.nodes).last_mut().unwrap().group = Some(group.into()))
    }

    fn waiting(mut self, count: u32, shape: PodShape, minutes_ago: i64) -> Self {
        let pods = WaitingPods { shape: shape.into(), count, since: self.in_minutes(-minutes_ago) };
        Arc::make_mut(&mut self.snapshot.demand).waiting.push(pods);
        self
    }

    fn hints(mut self, file: &str) -> Self {
        self.snapshot.hints = Arc::new(Hints::from_file(file));
        assert_eq!(self.snapshot.hints.problems, []);
        self
    }

    fn in_minutes(&self, minutes: i64) -> Timestamp {
        self.snapshot.now + SignedDuration::from_mins(minutes)
    }

    fn later(mut self, minutes: i64) -> Self {
        self.snapshot.now = self.in_minutes(minutes);
        self
    }

    fn rank(&self) -> Ranking {
        super::rank(&self.snapshot, &self.settings)
    }

    fn document(&self) -> String {
        document::write(&self.rank()).unwrap()
    }

    fn get(&self, name: &str) -> RankedGroup {
        self.rank().groups.into_iter().find(|group| &*group.name == name).unwrap()
    }

    fn points(&self, name: &str, term: &str) -> i64 {
        self.get(name).terms.iter().filter(|t| t.reason.name() == term).map(|t| t.points).sum()
    }

    fn top(&self) -> String {
        self.order().split(" > ").next().unwrap().to_owned()
    }

    /// The tiers from the top, as in `a b > c`.
    fn order(&self) -> String {
        let ranking = self.rank();
        let tier = |tier: &[RankedGroup]| tier.iter().map(|group| &*group.name).collect::<Vec<_>>().join(" ");
        ranking.tiers().map(tier).collect::<Vec<_>>().join(" > ")
    }
}
