//! From the free text of a failed launch to its cause and reach.

use crate::model::{Cause, Failure, Group, InstanceType, Market, Pool, Reach, SubnetId, Zone};
use std::collections::BTreeSet;

/// Only groups with a mixed instances policy report a code, so both codes and wording are matched.
/// The first row that matches wins.
const SIGNS: [(Cause, &[&str]); 6] = [
    (
        Cause::Quota,
        &[
            "maxspotinstancecountexceeded",
            "max spot instance count exceeded",
            "vcpulimitexceeded",
            "current vcpu limit",
        ],
    ),
    (Cause::SubnetFull, &["insufficientfreeaddressesinsubnet", "not enough free addresses in subnet"]),
    (Cause::MaxPrice, &["spotmaxpricetoolow", "lower than the minimum required spot"]),
    (Cause::NotOffered, &["not supported in your requested availability zone"]),
    (
        Cause::NoCapacity,
        &[
            "insufficientinstancecapacity",
            "unfulfillablecapacity",
            "no spot capacity available",
            "no capacity available",
            "unable to fulfill capacity",
            "do not have sufficient",
            "insufficient capacity",
        ],
    ),
    (
        Cause::Configuration,
        &[
            "does not exist",
            "currently not supported",
            "invalidfleetconfiguration",
            "invalidkmskey",
            "client error on launch",
        ],
    ),
];

#[derive(Debug, PartialEq)]
pub struct Diagnosis {
    pub cause: Cause,
    pub market: Market,
    pub zone: Option<Zone>,
    /// Never empty: where the message does not say enough, it is the group alone.
    pub reach: BTreeSet<Reach>,
}

pub fn classify(failure: &Failure, group: &Group) -> Diagnosis {
    let message = failure.message.to_ascii_lowercase();
    let says = |signs: &[&str]| signs.iter().any(|sign| message.contains(sign));
    let cause = SIGNS.iter().find(|(_, signs)| says(signs)).map_or(Cause::Unknown, |(cause, _)| *cause);
    let market = if says(&["launch on-demand"]) {
        Market::OnDemand
    } else if says(&["launch spot", "spot capacity", "spot instance", "maxspot"]) {
        Market::Spot
    } else if says(&["vcpu"]) && (group.purchase.on_demand_percent > 0 || group.purchase.on_demand_base > 0) {
        Market::OnDemand
    } else {
        group.next_market()
    };

    let words = || {
        message
            .split(|c: char| !c.is_ascii_alphanumeric() && !".-".contains(c))
            .map(|w| w.trim_end_matches('.'))
    };
    let named_types: Vec<&InstanceType> =
        group.types.iter().filter(|t| words().any(|word| word == &***t)).collect();
    let types = if named_types.is_empty() { group.types.iter().collect() } else { named_types };
    // The zone that failed is the one in brackets; the others in a message are suggestions.
    let named_zone = group.zones.iter().find(|zone| message.contains(&format!("({zone})")));
    let zone = named_zone.or(failure.zone.as_ref()).or(sole(&group.zones));

    let pools = |markets: &[Market]| -> BTreeSet<Reach> {
        let each = markets.iter().flat_map(|market| types.iter().map(move |t| (*market, (*t).clone())));
        each.filter_map(|(market, instance_type)| {
            Some(Reach::Pool(Pool { market, instance_type, zone: zone?.clone() }))
        })
        .collect()
    };
    let mut reach = match cause {
        Cause::NoCapacity => pools(&[market]),
        Cause::NotOffered => pools(&[Market::Spot, Market::OnDemand]),
        Cause::Quota => types.iter().map(|t| Reach::Quota(market, t.quota(market))).collect(),
        Cause::SubnetFull => {
            let named = words().find(|word| word.starts_with("subnet-")).map(SubnetId::from);
            named
                .or_else(|| failure.subnet.as_ref().or(sole(&group.subnets)).cloned())
                .map(Reach::Subnet)
                .into_iter()
                .collect()
        }
        _ => BTreeSet::new(),
    };
    if reach.is_empty() {
        reach.insert(Reach::Group(group.name.clone()));
    }
    Diagnosis { cause, market, zone: zone.cloned(), reach }
}

pub fn sole<T>(items: &[T]) -> Option<&T> {
    if let [one] = items { Some(one) } else { None }
}
