//! What is known of instance types: sizes, prices and the advisor's ratings.

use super::{Class, InstanceType, Market, Os, Region, Spec, Zone};
use serde::{Deserialize, Serialize};
use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
};

pub const HOURS_PER_MONTH: f64 = 730.0;

/// The price of one instance for an hour. Always finite and above zero.
///
/// A float, because `classic` must truncate exactly as the Go helper does.
#[derive(Clone, Copy, Debug, PartialEq, PartialOrd, Serialize, Deserialize)]
#[serde(try_from = "f64")]
pub struct Price(f64);

impl Price {
    /// AWS lists some products at zero, which means unknown.
    pub fn parse(text: &str) -> Option<Self> {
        text.trim().parse::<f64>().ok()?.try_into().ok()
    }

    pub fn hourly(self) -> f64 {
        self.0
    }
}

impl TryFrom<f64> for Price {
    type Error = String;

    fn try_from(hourly: f64) -> Result<Self, String> {
        if (1e-6..=1e6).contains(&hourly) {
            Ok(Self(hourly))
        } else {
            Err(format!("{hourly} is not an hourly price; give one from 0.000001 to 1000000"))
        }
    }
}

/// The advisor's interruption band, from 0 (under 5% a month) to 4 (over 20%).
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(try_from = "u8")]
pub struct Band(u8);

impl Band {
    pub const WORST: Self = Self(4);

    pub fn number(self) -> f64 {
        f64::from(self.0)
    }

    /// The middle of the band, as a share of instances interrupted in a month.
    pub fn monthly_risk(self) -> f64 {
        if self == Self::WORST { 0.25 } else { 0.025 + 0.05 * self.number() }
    }
}

impl TryFrom<u8> for Band {
    type Error = String;

    fn try_from(band: u8) -> Result<Self, String> {
        if band <= Self::WORST.0 {
            Ok(Self(band))
        } else {
            Err(format!("{band} is not an advisor band; give 0 to 4"))
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Rating {
    pub band: Band,
    /// Spot's saving over on-demand. It can be negative.
    #[serde(default)]
    pub saving_percent: Option<i32>,
}

/// One value for each operating system and instance type.
pub type ByProduct<T> = BTreeMap<Os, BTreeMap<InstanceType, T>>;
pub type Specs = BTreeMap<InstanceType, Spec>;
pub type SpotPrices = ByProduct<BTreeMap<Zone, Price>>;
pub type OnDemandPrices = ByProduct<Price>;
/// By the area of a Local Zone.
pub type LocalPrices = BTreeMap<Region, OnDemandPrices>;
/// The zones in which EC2 offers each type.
pub type Offerings = BTreeMap<InstanceType, BTreeSet<Zone>>;
/// The operating systems and types that are in use.
pub type Products = BTreeMap<Os, BTreeSet<InstanceType>>;

/// The spot advisor's feed, cut down to one region.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Advisor {
    pub ratings: ByProduct<Rating>,
    /// Sizes of types without accelerators, for when EC2 has not described them.
    #[serde(default)]
    pub sizes: Specs,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Catalog {
    pub specs: Arc<Specs>,
    pub advisor: Arc<Advisor>,
    pub spot_prices: Arc<SpotPrices>,
    pub on_demand_prices: Arc<OnDemandPrices>,
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub local_prices: Arc<LocalPrices>,
    /// Only for the types that a new group could have, and only where they could be read.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub offerings: Arc<Offerings>,
}

impl Catalog {
    pub fn spec(&self, instance_type: &InstanceType) -> Option<&Spec> {
        self.specs.get(instance_type).or_else(|| self.advisor.sizes.get(instance_type))
    }

    pub fn class(&self, instance_type: &InstanceType) -> Class {
        self.spec(instance_type).map_or_else(|| instance_type.class_by_name(), Spec::class)
    }

    pub fn rating(&self, os: Os, instance_type: &InstanceType) -> Option<Rating> {
        self.advisor.ratings.get(&os)?.get(instance_type).copied()
    }

    pub fn spot(&self, os: Os, instance_type: &InstanceType) -> Option<&BTreeMap<Zone, Price>> {
        self.spot_prices.get(&os)?.get(instance_type)
    }

    pub fn on_demand(&self, os: Os, instance_type: &InstanceType) -> Option<Price> {
        self.on_demand_prices.get(&os)?.get(instance_type).copied()
    }

    /// A Local Zone's own on-demand price.
    pub fn local(&self, os: Os, instance_type: &InstanceType, zone: &Zone) -> Option<Price> {
        if self.local_prices.is_empty() {
            return None;
        }
        self.local_prices.get(&zone.local_area()?)?.get(&os)?.get(instance_type).copied()
    }

    /// Without the offerings this goes by spot prices, which EC2 has only where it offers a type, or once did.
    pub fn is_offered(&self, os: Os, instance_type: &InstanceType, zone: &Zone) -> bool {
        match self.offerings.get(instance_type) {
            Some(zones) => zones.contains(zone),
            None => self.spot(os, instance_type).is_some_and(|prices| prices.contains_key(zone)),
        }
    }

    /// The price that AWS gave for a pool, or for its region; nothing is derived.
    pub fn price(&self, os: Os, market: Market, instance_type: &InstanceType, zone: &Zone) -> Option<Price> {
        match market {
            Market::Spot => self.spot(os, instance_type)?.get(zone).copied(),
            Market::OnDemand => {
                self.local(os, instance_type, zone).or_else(|| self.on_demand(os, instance_type))
            }
        }
    }

    /// The part that concerns `products`.
    pub fn only(&self, products: &Products) -> Self {
        let types = types_of(products);
        let in_use = |specs: &Specs| -> Specs {
            types.iter().filter_map(|t| Some((t.clone(), *specs.get(t)?))).collect()
        };
        let mut sizes = in_use(&self.advisor.sizes);
        sizes.retain(|instance_type, _| !self.specs.contains_key(instance_type));
        Self {
            specs: Arc::new(in_use(&self.specs)),
            advisor: Arc::new(Advisor { ratings: only(&self.advisor.ratings, products), sizes }),
            spot_prices: Arc::new(only(&self.spot_prices, products)),
            on_demand_prices: Arc::new(only(&self.on_demand_prices, products)),
            local_prices: self.local_prices.clone(),
            offerings: Arc::default(),
        }
    }
}

pub fn types_of(products: &Products) -> BTreeSet<InstanceType> {
    products.values().flatten().cloned().collect()
}

/// The rows of `table` that concern `products`, with no empty operating system left in.
pub fn only<T: Clone>(table: &ByProduct<T>, products: &Products) -> ByProduct<T> {
    let mut kept = ByProduct::new();
    for (os, types) in products {
        for instance_type in types {
            if let Some(row) = table.get(os).and_then(|rows| rows.get(instance_type)) {
                kept.entry(*os).or_default().insert(instance_type.clone(), row.clone());
            }
        }
    }
    kept
}
