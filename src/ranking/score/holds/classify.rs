//! From the free text of a failed launch to its cause and reach.

use crate::{
    model::{Cause, Failure, InstanceType, Market, Pools, Reach, SubnetId, Zone},
    scheduling::node_template::NodeTemplate,
};

const FLEET_QUOTA: &str = "quota for maximum fleet requests";
const VOLUME_QUOTA: &str = "volumelimitexceeded";
const RESERVATION_USED_UP: &str = "reservation does not have sufficient";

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
            "instance(s) are already running",
            "than your current instance limit of",
            FLEET_QUOTA,
            VOLUME_QUOTA,
        ],
    ),
    (Cause::SubnetFull, &["insufficientfreeaddressesinsubnet", "not enough free addresses in subnet"]),
    (Cause::MaxPrice, &["spotmaxpricetoolow", "lower than the minimum required spot"]),
    (
        Cause::NotOffered,
        &["not supported in your requested availability zone", "availability zone is no longer supported"],
    ),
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
            RESERVATION_USED_UP,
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
            "is not active yet",
            "was abandoned",
            "is pending, and cannot be run",
            "invalid device name",
            "does not match the architecture in the manifest",
            "target groups not found",
            "accept terms and subscribe",
        ],
    ),
];

#[derive(Debug, PartialEq)]
pub struct Diagnosis {
    pub cause: Cause,
    pub market: Market,
    pub zone: Option<Zone>,
    /// Where the message does not say enough, it is the group alone.
    pub reach: Reach,
    /// An error inside EC2, which means nothing if the rest of the batch launched.
    pub may_be_passing: bool,
}

pub fn classify(failure: &Failure, template: &NodeTemplate) -> Diagnosis {
    let group = template.group;
    let message = failure.message.to_ascii_lowercase();
    let says = |signs: &[&str]| signs.iter().any(|sign| message.contains(sign));
    let cause = SIGNS.iter().find(|(_, signs)| says(signs)).map_or(Cause::Unknown, |(cause, _)| *cause);
    let market = if says(&["launch on-demand"]) {
        Market::OnDemand
    } else if says(&["launch spot", "spot capacity", "spot instance", "maxspot"]) {
        Market::Spot
    } else if says(&["vcpu", "instance limit", "already running"])
        && (group.purchase.on_demand_percent > 0 || group.purchase.on_demand_base > 0)
    {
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
    // A mixed group tries all its types before it gives up, and the message names only one.
    let types = if named_types.is_empty() || cause == Cause::NoCapacity {
        group.types.iter().collect()
    } else {
        named_types
    };
    // The zone that failed is the one in brackets; the others in a message are suggestions.
    let named_zone = group.zones.iter().find(|zone| message.contains(&format!("({zone})")));
    let zone = named_zone.or(failure.zone.as_ref()).or(sole(&group.zones));

    let pools = |market: Option<Market>| {
        // Spot pools are apart for each operating system.
        let os = (market == Some(Market::Spot)).then_some(template.os);
        Some(Reach::Pools(Pools {
            market,
            os,
            zone: zone?.clone(),
            types: types.iter().copied().cloned().collect(),
        }))
    };
    let is_reserved =
        says(&[RESERVATION_USED_UP]) || (market == Market::OnDemand && group.reservation_targets.is_some());
    let reach = match cause {
        Cause::NoCapacity if is_reserved => None,
        Cause::NoCapacity => pools(Some(market)),
        Cause::NotOffered => pools(None),
        Cause::Quota if says(&[FLEET_QUOTA]) => Some(Reach::MixedGroups),
        Cause::Quota if says(&[VOLUME_QUOTA]) => Some(Reach::Everything),
        Cause::Quota => Some(Reach::Quota(market, types.iter().map(|t| t.quota(market)).collect())),
        Cause::SubnetFull => {
            let named = words().find(|word| word.starts_with("subnet-")).map(SubnetId::from);
            named.or_else(|| failure.subnet.as_ref().or(sole(&group.subnets)).cloned()).map(Reach::Subnet)
        }
        _ => None,
    };
    let reach = reach.filter(|_| !types.is_empty()).unwrap_or_else(|| Reach::Group(group.name.clone()));
    Diagnosis { cause, market, zone: zone.cloned(), reach, may_be_passing: says(&["server.internalerror"]) }
}

pub fn sole<T>(items: &[T]) -> Option<&T> {
    if let [one] = items { Some(one) } else { None }
}
