//! The labels of a copy's nodes.

use crate::{
    model::*,
    recommendation::{
        alike_groups::{Member, is_market_label, own_labels},
        proposal::Proposal,
    },
};
use smol_str::SmolStr;
use std::collections::{BTreeMap, BTreeSet};

pub struct Labels {
    pub all: BTreeMap<SmolStr, SmolStr>,
    /// Those that the original lacks, or has another value for.
    pub changed: BTreeMap<SmolStr, SmolStr>,
    /// The keys among those that the original's nodes have.
    pub replaced: BTreeSet<SmolStr>,
}

/// Also reads the labels that owners make up, such as `capacity=on-demand` and `spot=false`.
fn market_told_by(key: &str, value: &str) -> Option<Market> {
    let name = key.to_ascii_lowercase().replace(['-', '_'], "");
    match value.parse::<bool>() {
        _ if is_market_label(key) => Market::of_label(value),
        Ok(is_set) if name.contains("spot") || name.contains("preemptible") => {
            Some(if is_set { Market::Spot } else { Market::OnDemand })
        }
        Ok(is_set) if name.contains("ondemand") => Some(if is_set { Market::OnDemand } else { Market::Spot }),
        _ => Market::parse(value).filter(|_| !value.eq_ignore_ascii_case("normal")),
    }
}

/// In the style of the value for on-demand.
fn value_on_spot(on_demand: &str) -> SmolStr {
    match on_demand.parse::<bool>() {
        Ok(is_set) => (!is_set).to_string().into(),
        _ if on_demand == on_demand.to_uppercase() => "SPOT".into(),
        _ => "spot".into(),
    }
}

impl Labels {
    /// A spot copy of an on-demand group is labelled as spot in every way that the cluster uses, since pods select and avoid those labels.
    pub fn of_a_copy(original: &Member, market: Market, so_far: &Proposal) -> Self {
        let mut changed = BTreeMap::new();
        if market != original.market() {
            let own = original.labels.iter();
            let own = own.filter(|(key, value)| market_told_by(key, value) == Some(Market::OnDemand));
            changed.extend(own.map(|(key, value)| (key.clone(), value_on_spot(value))));

            let spot_groups = so_far.snapshot.groups.iter().filter(|one| one.usual_market() == Market::Spot);
            for (key, value) in spot_groups.flat_map(|one| own_labels(one, &BTreeSet::new(), so_far)) {
                let is_set_by_eks = key == CAPACITY_TYPE_LABEL && original.group.tags.is_managed();
                if market_told_by(&key, &value) == Some(Market::Spot)
                    && (is_market_label(&key) || changed.contains_key(&key))
                    && !is_set_by_eks
                {
                    changed.insert(key, value);
                }
            }
        }
        let replaced = changed.keys().filter(|key| original.labels.contains_key(*key)).cloned().collect();
        Self { all: original.labels.clone().into_iter().chain(changed.clone()).collect(), changed, replaced }
    }
}
