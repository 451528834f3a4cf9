//! An Auto Scaling group, reduced to what decides its next instance.

use super::{
    Catalog, GroupName, InstanceId, InstanceType, Market, Os, PlacementGroup, ReservationId, Steering,
    SubnetId, Tags, Zone,
};
use serde::{Deserialize, Serialize};
use std::{collections::BTreeMap, sync::Arc};

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Group {
    pub name: GroupName,
    /// In AWS's order, which matters: the first is the one that `classic` reads.
    pub zones: Arc<[Zone]>,
    /// In the order of the overrides. Empty when the group is unreadable.
    pub types: Arc<[InstanceType]>,
    pub purchase: Purchase,
    pub desired: u32,
    pub max_size: u32,
    #[serde(default)]
    pub min_size: u32,
    #[serde(default)]
    pub subnets: Vec<SubnetId>,
    #[serde(default)]
    pub tags: Tags,
    #[serde(default)]
    pub instances: Vec<Instance>,
    /// Capacity units of the types that do not count as one.
    #[serde(default)]
    pub weights: BTreeMap<InstanceType, u32>,
    /// What its sizes count, where that is neither instances nor weights.
    #[serde(default)]
    pub capacity_unit: Option<CapacityUnit>,
    /// It has a mixed instances policy, and so launches through EC2 Fleet.
    #[serde(default)]
    pub is_mixed: bool,
    /// Capacity Rebalancing is on.
    #[serde(default)]
    pub rebalances: bool,
    /// `AZRebalance` is suspended, so AWS terminates no instance to even out its zones.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub is_zone_balancing_suspended: bool,
    /// The group or its template opts out of open capacity reservations.
    #[serde(default)]
    pub avoids_reservations: bool,
    /// Its preference is `capacity-reservations-only`.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub needs_reservation: bool,
    /// The reservations or capacity blocks that it launches into. Empty where it names a resource group, whose members are not known.
    #[serde(default)]
    pub reservation_targets: Option<Vec<ReservationId>>,
    #[serde(default)]
    pub placement_group: Option<PlacementGroup>,
    /// The operating system of its image, where that could be read.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub image_os: Option<Os>,
    /// Set for a group that selects its types by their attributes.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub price_protection: Option<PriceProtection>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub created: Option<jiff::Timestamp>,
    #[serde(default)]
    pub stopped: Option<Stopped>,
    /// Why its instance types could not be found out.
    #[serde(default)]
    pub unreadable: Option<String>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Instance {
    pub id: InstanceId,
    pub instance_type: Option<InstanceType>,
    pub zone: Option<Zone>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize, strum::EnumString)]
#[serde(rename_all = "kebab-case")]
#[strum(serialize_all = "kebab-case")]
pub enum CapacityUnit {
    Vcpu,
    MemoryMib,
}

/// States in which a group launches nothing, and which the autoscaler does not check.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Stopped {
    LaunchSuspended,
    Deleting,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Purchase {
    pub on_demand_percent: u8,
    #[serde(default)]
    pub on_demand_base: u32,
    #[serde(default)]
    pub spot_choice: PoolChoice,
    #[serde(default)]
    pub on_demand_choice: PoolChoice,
    /// Over how many of the cheapest pools spot is spread, where the group says.
    #[serde(default)]
    pub spot_pools: Option<u32>,
}

impl Purchase {
    pub fn only(market: Market) -> Self {
        Self {
            on_demand_percent: if market == Market::Spot { 0 } else { 100 },
            on_demand_base: 0,
            spot_choice: PoolChoice::Any,
            on_demand_choice: PoolChoice::Any,
            spot_pools: None,
        }
    }

    /// Whether its instances can be in either market.
    pub fn is_blended(&self) -> bool {
        self.on_demand_percent < 100 && (self.on_demand_percent > 0 || self.on_demand_base > 0)
    }

    /// The base is filled first, and AWS rounds the share above it up.
    pub fn on_demand_among(&self, size: u32) -> u32 {
        let base = self.on_demand_base.min(size);
        base + (u64::from(size - base) * u64::from(self.on_demand_percent.min(100))).div_ceil(100) as u32
    }

    pub fn choice(&self, market: Market) -> PoolChoice {
        match market {
            Market::Spot => self.spot_choice,
            Market::OnDemand => self.on_demand_choice,
        }
    }
}

/// AWS passes over types that cost more than a share of the cheapest one that meets the requirements.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct PriceProtection {
    pub spot: PriceLimit,
    pub on_demand: PriceLimit,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct PriceLimit {
    pub percent: u32,
    /// The market of the lowest price that the percentage is of.
    pub of: Market,
}

/// Which of a group's types AWS takes, as far as the allocation strategy tells.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum PoolChoice {
    /// By price and spare capacity.
    #[default]
    Any,
    /// By spare capacity alone, at any price.
    MostCapacity,
    First,
    Cheapest,
}

impl Group {
    /// The on-demand share of the coming instances. The base is filled first.
    pub fn on_demand_percent(&self) -> u8 {
        if self.desired < self.purchase.on_demand_base {
            100
        } else {
            self.purchase.on_demand_percent.min(100)
        }
    }

    /// The market of the very next instance. AWS rounds the on-demand share up.
    pub fn next_market(&self) -> Market {
        let above_base = u64::from(self.desired.saturating_sub(self.purchase.on_demand_base));
        let on_demand = |size: u64| (size * u64::from(self.on_demand_percent())).div_ceil(100);
        if on_demand(above_base + 1) > on_demand(above_base) { Market::OnDemand } else { Market::Spot }
    }

    /// The market that most of its running instances are in.
    pub fn usual_market(&self) -> Market {
        let base = u64::from(self.purchase.on_demand_base.min(self.desired));
        let size = u64::from(self.desired.max(1));
        let on_demand = base + ((size - base) * u64::from(self.on_demand_percent())).div_ceil(100);
        if on_demand * 2 >= size { Market::OnDemand } else { Market::Spot }
    }

    /// The markets of the coming instances, each with its share in percent.
    pub fn markets(&self) -> impl Iterator<Item = (Market, u8)> + use<> {
        let on_demand = self.on_demand_percent();
        [(Market::Spot, 100 - on_demand), (Market::OnDemand, on_demand)]
            .into_iter()
            .filter(|(_, share)| *share > 0)
    }

    pub fn nodegroup(&self) -> Option<&str> {
        self.tags.nodegroup()
    }

    /// Whether its size is a number of instances, and not of weights, vCPUs or MiB.
    pub fn counts_instances(&self) -> bool {
        self.weights.is_empty() && self.capacity_unit.is_none()
    }

    /// How much one instance adds to its desired size.
    pub fn weight(&self, instance_type: &InstanceType, catalog: &Catalog) -> u32 {
        let weight = match self.capacity_unit {
            None => self.weights.get(instance_type).copied(),
            Some(CapacityUnit::Vcpu) => catalog.spec(instance_type).map(|spec| spec.vcpus),
            Some(CapacityUnit::MemoryMib) => {
                catalog.spec(instance_type).map(|spec| (spec.memory_gib * 1024.0) as u32)
            }
        };
        weight.unwrap_or(1).max(1)
    }

    /// How many more instances of its first type it may have.
    pub fn room(&self, catalog: &Catalog) -> u32 {
        self.max_size.saturating_sub(self.desired)
            / self.types.first().map_or(1, |first| self.weight(first, catalog))
    }

    /// Whether an instance that vanished from it is most likely a spot loss.
    pub fn loses_spot_unannounced(&self) -> bool {
        !self.rebalances && self.purchase.on_demand_percent == 0 && self.purchase.on_demand_base == 0
    }

    pub fn uses_ec2_fleet(&self) -> bool {
        self.is_mixed || self.types.len() > 1
    }

    /// Whether it has fewer instances than it was asked for.
    pub fn is_short(&self, catalog: &Catalog) -> bool {
        let weight = |i: &Instance| i.instance_type.as_ref().map_or(1, |t| self.weight(t, catalog));
        self.instances.iter().map(|i| u64::from(weight(i))).sum::<u64>() < u64::from(self.desired)
    }

    pub fn steering(&self) -> &Steering {
        self.tags.steering()
    }
}
