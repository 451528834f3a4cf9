//! Lists the groups that match the discovery tags, and works out what each would launch.

use super::launch::RESERVATIONS_ONLY;
use super::{
    Action, Aws, AwsError, count,
    launch::{Launch, LaunchRef},
    launch_cache::LaunchCache,
    named,
    requirements::{self, Requirements},
};
use crate::model::{Group, Instance, InstanceType, PoolChoice, Purchase, Stopped, TagFilter};
use aws_sdk_autoscaling::types::{AutoScalingGroup, Filter, InstancesDistribution};
use std::collections::{BTreeMap, HashSet};

/// The limit on filters is not documented, so any further tags are only checked here.
const MAX_FILTERS: usize = 5;

/// A group before its templates are read.
struct Draft {
    group: Group,
    launch: Option<LaunchRef>,

    names_on_demand_strategy: bool,
    overrides: Vec<Override>,
}

#[derive(Default)]
struct Override {
    instance_type: Option<InstanceType>,
    requirements: Option<Requirements>,
    launch: Option<LaunchRef>,
    image: Option<String>,
}

impl Aws {
    /// The whole listing or an error, never a part and never empty. Sorted by name.
    pub async fn discover(
        &self,
        filter: &TagFilter,
        cache: &mut LaunchCache,
    ) -> Result<Vec<Group>, AwsError> {
        let filters = filter.tags().take(MAX_FILTERS).map(|(key, value)| match value {
            Some(value) => Filter::builder().name(format!("tag:{key}")).values(value).build(),
            None => Filter::builder().name("tag-key").values(key).build(),
        });
        let request = self
            .autoscaling
            .describe_auto_scaling_groups()
            .max_records(100)
            .set_filters(Some(filters.collect()));
        let mut drafts = BTreeMap::new();
        let action = Action::DescribeAutoScalingGroups;
        let mut pages = self.pages(action, request.into_paginator().send(), |page| page.next_token());
        while let Some(page) = pages.next().await? {
            if page.auto_scaling_groups.is_none() {
                return Err(AwsError::Failed { action, detail: "a page has no list of groups".to_owned() });
            }
            let matching =
                page.auto_scaling_groups().iter().filter_map(draft).filter(|d| filter.matches(&d.group.tags));
            drafts.extend(matching.map(|draft| (draft.group.name.clone(), draft)));
        }
        if drafts.is_empty() {
            return Err(AwsError::NoGroups { region: self.region.clone(), filter: filter.clone() });
        }
        let own = |draft: &Draft| {
            draft
                .overrides
                .iter()
                .filter_map(|o| o.launch.clone())
                .chain(draft.launch.clone())
                .collect::<Vec<_>>()
        };
        cache.refresh(self, drafts.values().flat_map(own).collect()).await?;
        cache
            .read_images(
                self,
                drafts
                    .values()
                    .flat_map(|draft| &draft.overrides)
                    .filter_map(|item| item.image.as_deref())
                    .collect(),
            )
            .await;
        let (mut groups, mut lists) = (Vec::with_capacity(drafts.len()), HashSet::new());
        for mut draft in drafts.into_values() {
            if let Err(why) = self.complete(&mut draft, cache).await? {
                draft.group.unreadable = Some(why);
            }
            // Groups with the same requirements have hundreds of types each, so they share one list.
            draft.group.types = lists.get(&draft.group.types).cloned().unwrap_or(draft.group.types);
            lists.insert(draft.group.types.clone());
            groups.push(draft.group);
        }
        Ok(groups)
    }

    /// The inner error concerns this group alone; the outer one fails the listing.
    async fn complete(
        &self,
        draft: &mut Draft,
        cache: &mut LaunchCache,
    ) -> Result<Result<(), String>, AwsError> {
        let Draft { group, overrides, .. } = draft;
        if overrides.is_empty() {
            overrides.push(Override::default());
        }
        let (mut all_types, mut seen) = (Vec::new(), HashSet::new());
        for item in overrides.iter() {
            let Some(reference) = item.launch.as_ref().or(draft.launch.as_ref()) else {
                return Ok(Err("it has no launch template or launch configuration".to_owned()));
            };
            let launch: Launch = match cache.get(reference) {
                Ok(launch) => launch.clone(),
                Err(why) => return Ok(Err(why)),
            };
            group.avoids_reservations |= launch.avoids_reservations;
            group.needs_reservation |= launch.needs_reservation && !group.avoids_reservations;
            let image =
                item.image.as_ref().or(launch.image.as_ref()).map(|image| cache.resolved(image).to_owned());
            group.image_os = group.image_os.or_else(|| cache.images.os(image.as_deref()?));
            group.placement_group = group.placement_group.take().or(launch.placement_group.clone());
            if let Some(targets) = &launch.reservation_targets {
                group.reservation_targets.get_or_insert_default().extend(targets.iter().cloned());
            }
            // A mixed instances policy decides the market.
            if !group.is_mixed {
                group.purchase = Purchase::only(launch.market);
            }
            let (instance_type, requirements) = match (&item.instance_type, &item.requirements) {
                (None, None) => (&launch.instance_type, &launch.requirements),
                own => own,
            };
            let types = match (instance_type, requirements) {
                (Some(instance_type), _) => vec![instance_type.clone()],
                (None, Some(requirements)) => {
                    if !draft.names_on_demand_strategy {
                        group.purchase.on_demand_choice = PoolChoice::Cheapest;
                    }
                    group.price_protection.get_or_insert(requirements.protection);
                    match cache.selections.types(self, &requirements.request, image.as_deref()).await {
                        Ok(types) => types,
                        // Most fleets never need these two permissions, so their lack spoils no other group.
                        Err(error) if error.is_lasting() || error.is_about_the_request() => {
                            return Ok(Err(error.to_string()));
                        }
                        Err(error) => return Err(error),
                    }
                }
                (None, None) => {
                    return Ok(Err(format!(
                        "{reference} names no instance type, and neither does the group"
                    )));
                }
            };
            all_types.extend(types.into_iter().filter(|instance_type| seen.insert(instance_type.clone())));
        }
        group.types = all_types.into();
        Ok(if group.types.is_empty() {
            Err("no instance type meets its requirements".to_owned())
        } else {
            Ok(())
        })
    }
}

fn draft(asg: &AutoScalingGroup) -> Option<Draft> {
    let policy = asg.mixed_instances_policy();
    let distribution = policy.and_then(|policy| policy.instances_distribution());
    let policy_template = policy.and_then(|policy| policy.launch_template());
    let overrides = policy_template.map(|template| template.overrides()).unwrap_or_default();
    let reservations = asg.capacity_reservation_specification();
    let preference = reservations.and_then(|s| s.capacity_reservation_preference());
    let target = reservations.and_then(|s| s.capacity_reservation_target()).filter(|target| {
        !target.capacity_reservation_ids().is_empty()
            || !target.capacity_reservation_resource_group_arns().is_empty()
    });
    let mut instances: Vec<_> = asg.instances().iter().filter_map(instance).collect();
    instances.sort_by(|a, b| a.id.cmp(&b.id));
    let weight = |o: &aws_sdk_autoscaling::types::LaunchTemplateOverrides| {
        Some((o.instance_type()?.into(), o.weighted_capacity()?.parse().ok()?))
    };

    let is_suspended =
        |process| asg.suspended_processes().iter().any(|one| one.process_name() == Some(process));
    let group = Group {
        name: named(asg.auto_scaling_group_name())?,
        zones: asg.availability_zones().iter().map(|zone| zone.as_str().into()).collect(),
        purchase: purchase(distribution),
        desired: count(asg.desired_capacity()),
        max_size: count(asg.max_size()),
        min_size: count(asg.min_size()),
        subnets: asg
            .vpc_zone_identifier()
            .unwrap_or_default()
            .split(',')
            .filter_map(|id| named(Some(id.trim())))
            .collect(),
        tags: asg
            .tags()
            .iter()
            .filter_map(|tag| Some((tag.key()?.to_owned(), tag.value().unwrap_or_default().to_owned())))
            .collect(),
        instances,
        weights: overrides.iter().filter_map(weight).collect(),
        avoids_reservations: preference.is_some_and(|preference| preference.as_str() == "none"),
        needs_reservation: preference.is_some_and(|preference| preference.as_str() == RESERVATIONS_ONLY),
        reservation_targets: target
            .map(|target| target.capacity_reservation_ids().iter().map(|id| id.as_str().into()).collect()),
        placement_group: named(asg.placement_group()),
        capacity_unit: asg.desired_capacity_type().and_then(|unit| unit.parse().ok()),
        created: asg.created_time().and_then(|time| jiff::Timestamp::from_second(time.secs()).ok()),
        is_mixed: policy.is_some(),
        rebalances: asg.capacity_rebalance() == Some(true),
        is_zone_balancing_suspended: is_suspended("AZRebalance"),
        stopped: if asg.status().is_some_and(|status| !status.is_empty()) {
            Some(Stopped::Deleting)
        } else {
            is_suspended("Launch").then_some(Stopped::LaunchSuspended)
        },
        ..Group::default()
    };
    Some(Draft {
        group,
        launch: LaunchRef::of_group(asg),
        names_on_demand_strategy: distribution.is_some_and(|d| d.on_demand_allocation_strategy().is_some()),
        overrides: overrides
            .iter()
            .map(|item| Override {
                instance_type: named(item.instance_type()),
                requirements: item.instance_requirements().map(requirements::of_group),
                launch: item.launch_template_specification().and_then(LaunchRef::of_template),
                image: named(item.image_id()),
            })
            .collect(),
    })
}

fn instance(instance: &aws_sdk_autoscaling::types::Instance) -> Option<Instance> {
    Some(Instance {
        id: named(instance.instance_id())?,
        instance_type: named(instance.instance_type()),
        zone: named(instance.availability_zone()),
    })
}

/// Fills in AWS's defaults: all on-demand, in list order, and spot at the lowest price.
fn purchase(distribution: Option<&InstancesDistribution>) -> Purchase {
    let choice = |strategy: &str| match strategy {
        "lowest-price" => PoolChoice::Cheapest,
        "prioritized" => PoolChoice::First,
        "capacity-optimized" | "capacity-optimized-prioritized" => PoolChoice::MostCapacity,
        _ => PoolChoice::Any,
    };
    let percent = distribution.and_then(|d| d.on_demand_percentage_above_base_capacity()).unwrap_or(100);
    Purchase {
        on_demand_percent: percent.clamp(0, 100) as u8,
        on_demand_base: count(distribution.and_then(|d| d.on_demand_base_capacity())),
        spot_pools: distribution.and_then(|d| d.spot_instance_pools()).map(|pools| count(Some(pools))),
        spot_choice: choice(
            distribution.and_then(|d| d.spot_allocation_strategy()).unwrap_or("lowest-price"),
        ),
        on_demand_choice: choice(
            distribution.and_then(|d| d.on_demand_allocation_strategy()).unwrap_or("prioritized"),
        ),
    }
}
