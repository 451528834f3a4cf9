//! Attribute-based selection: from instance requirements to the types that meet them.

use super::{Action, Aws, AwsError, count, named};
use crate::model::{InstanceType, Market, PriceLimit, PriceProtection};
use aws_sdk_ec2::types::{self as ec2, ArchitectureType, VirtualizationType};
use std::time::Duration;
use tokio::time::Instant;

/// New instance types are rare.
const LIFETIME: Duration = Duration::from_secs(6 * 3600);

/// AWS's default for on-demand. For spot it only promises an "optimal" limit, which is taken to be
/// the on-demand price of the cheapest type that meets the requirements.
const ON_DEMAND_PERCENT_OVER_LOWEST: i32 = 20;
const SPOT_PERCENT_OF_ON_DEMAND: i32 = 100;

#[derive(Clone, Debug)]
pub struct Requirements {
    pub request: ec2::InstanceRequirementsRequest,
    /// EC2 leaves this out when it lists the types that meet the request, so the scorer applies it.
    pub protection: PriceProtection,
}

fn protection(
    spot_over_lowest: Option<i32>,
    spot_of_on_demand: Option<i32>,
    on_demand_over_lowest: Option<i32>,
) -> PriceProtection {
    let limit = |percent: i32, of| PriceLimit { percent: count(Some(percent)), of };
    let over_lowest = |percent: i32, of| limit(percent.saturating_add(100), of);
    PriceProtection {
        spot: match spot_over_lowest {
            Some(percent) => over_lowest(percent, Market::Spot),
            None => limit(spot_of_on_demand.unwrap_or(SPOT_PERCENT_OF_ON_DEMAND), Market::OnDemand),
        },
        on_demand: over_lowest(
            on_demand_over_lowest.unwrap_or(ON_DEMAND_PERCENT_OVER_LOWEST),
            Market::OnDemand,
        ),
    }
}

/// Auto Scaling and EC2 each have their own types for the same fields, and neither is the request's.
macro_rules! to_request {
    ($source:expr) => {{
        let r = $source;
        macro_rules! range {
            ($field:ident, $to:ident) => {
                r.$field().map(|range| ec2::$to::builder().set_min(range.min()).set_max(range.max()).build())
            };
        }
        macro_rules! names {
            ($field:ident) => {
                r.$field
                    .as_ref()
                    .filter(|names| !names.is_empty())
                    .map(|names| names.iter().map(|name| name.as_str().into()).collect())
            };
        }
        let baseline = r.baseline_performance_factors().and_then(|factors| factors.cpu()).map(|cpu| {
            let references = cpu.references().iter().map(|reference| {
                ec2::PerformanceFactorReferenceRequest::builder()
                    .set_instance_family(reference.instance_family.clone())
                    .build()
            });
            let cpu = ec2::CpuPerformanceFactorRequest::builder()
                .set_references(Some(references.collect()))
                .build();
            ec2::BaselinePerformanceFactorsRequest::builder().cpu(cpu).build()
        });
        let request = ec2::InstanceRequirementsRequest::builder()
            .set_v_cpu_count(range!(v_cpu_count, VCpuCountRangeRequest))
            .set_memory_mib(range!(memory_mib, MemoryMiBRequest))
            .set_memory_gib_per_v_cpu(range!(memory_gib_per_v_cpu, MemoryGiBPerVCpuRequest))
            .set_network_interface_count(range!(network_interface_count, NetworkInterfaceCountRequest))
            .set_network_bandwidth_gbps(range!(network_bandwidth_gbps, NetworkBandwidthGbpsRequest))
            .set_total_local_storage_gb(range!(total_local_storage_gb, TotalLocalStorageGbRequest))
            .set_baseline_ebs_bandwidth_mbps(range!(
                baseline_ebs_bandwidth_mbps,
                BaselineEbsBandwidthMbpsRequest
            ))
            .set_accelerator_count(range!(accelerator_count, AcceleratorCountRequest))
            .set_accelerator_total_memory_mib(range!(
                accelerator_total_memory_mib,
                AcceleratorTotalMemoryMiBRequest
            ))
            .set_cpu_manufacturers(names!(cpu_manufacturers))
            .set_allowed_instance_types(names!(allowed_instance_types))
            .set_excluded_instance_types(names!(excluded_instance_types))
            .set_instance_generations(names!(instance_generations))
            .set_local_storage_types(names!(local_storage_types))
            .set_accelerator_types(names!(accelerator_types))
            .set_accelerator_manufacturers(names!(accelerator_manufacturers))
            .set_accelerator_names(names!(accelerator_names))
            .set_bare_metal(r.bare_metal().map(|choice| choice.as_str().into()))
            .set_burstable_performance(r.burstable_performance().map(|choice| choice.as_str().into()))
            .set_local_storage(r.local_storage().map(|choice| choice.as_str().into()))
            .set_require_hibernate_support(r.require_hibernate_support())
            .set_baseline_performance_factors(baseline)
            .build();
        let protection = protection(
            r.spot_max_price_percentage_over_lowest_price,
            r.max_spot_price_as_percentage_of_optimal_on_demand_price,
            r.on_demand_max_price_percentage_over_lowest_price,
        );
        Requirements { request, protection }
    }};
}

pub fn of_group(requirements: &aws_sdk_autoscaling::types::InstanceRequirements) -> Requirements {
    to_request!(requirements)
}

/// A template has one field that a group's own requirements lack.
pub fn of_template(requirements: &ec2::InstanceRequirements) -> Requirements {
    let mut read = to_request!(requirements);
    read.request.require_encryption_in_transit = requirements.require_encryption_in_transit();
    read
}

#[derive(Default)]
pub struct Selections(Vec<Selection>);

struct Selection {
    requirements: ec2::InstanceRequirementsRequest,
    image: Option<String>,
    types: Vec<InstanceType>,
    read_at: Instant,
}

impl Selections {
    /// Keeps an expired answer for a while, in case asking again fails.
    pub fn forget_old(&mut self) {
        self.0.retain(|selection| selection.read_at.elapsed() < LIFETIME * 4);
    }

    pub async fn types(
        &mut self,
        aws: &Aws,
        requirements: &ec2::InstanceRequirementsRequest,
        image: Option<&str>,
    ) -> Result<Vec<InstanceType>, AwsError> {
        let known = self
            .0
            .iter()
            .rfind(|known| known.requirements == *requirements && known.image.as_deref() == image);
        if let Some(known) = known.filter(|known| known.read_at.elapsed() < LIFETIME) {
            return Ok(known.types.clone());
        }
        let types = match aws.types_meeting(requirements, image).await {
            Ok(types) if !types.is_empty() => types,
            other => return known.map_or(other, |known| Ok(known.types.clone())),
        };
        let (requirements, image) = (requirements.clone(), image.map(str::to_owned));
        self.0.push(Selection { requirements, image, types: types.clone(), read_at: Instant::now() });
        Ok(types)
    }
}

impl Aws {
    async fn types_meeting(
        &self,
        requirements: &ec2::InstanceRequirementsRequest,
        image: Option<&str>,
    ) -> Result<Vec<InstanceType>, AwsError> {
        let request = self
            .ec2
            .get_instance_types_from_instance_requirements()
            .architecture_types(self.architecture(image).await?)
            .virtualization_types(VirtualizationType::Hvm)
            .instance_requirements(requirements.clone());
        let pages = self.pages(
            Action::GetInstanceTypesFromInstanceRequirements,
            request.into_paginator().send(),
            |page| page.next_token(),
        );
        let mut types: Vec<InstanceType> = pages
            .collect(|page| {
                page.instance_types().iter().filter_map(|item| named(item.instance_type())).collect()
            })
            .await?;
        // The first type gives a group its class, and AWS buys an accelerator only where nothing else meets the requirements.
        types.sort_by_cached_key(|name| (name.class_by_name().accelerator.is_some(), name.clone()));
        Ok(types)
    }

    /// Where an SSM parameter could not be resolved, its name is the only guide.
    async fn architecture(&self, image: Option<&str>) -> Result<ArchitectureType, AwsError> {
        let image = image.unwrap_or_default();
        if !image.starts_with("ami-") {
            return Ok(if image.contains("arm64") {
                ArchitectureType::Arm64
            } else {
                ArchitectureType::X8664
            });
        }
        let action = Action::DescribeImages;
        let reply = self.call(action, self.ec2.describe_images().image_ids(image).send()).await?;
        let architecture = reply.images().first().and_then(|image| image.architecture());
        architecture.map(|architecture| architecture.as_str().into()).ok_or_else(|| AwsError::Refused {
            action,
            code: "InvalidAMIID.NotFound".to_owned(),
            message: format!("image {image} does not exist"),
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_templates_need_for_encryption_in_transit_is_asked_of_ec2() {
        let template = ec2::InstanceRequirements::builder().require_encryption_in_transit(true).build();
        assert_eq!(of_template(&template).request.require_encryption_in_transit(), Some(true));
    }
}
