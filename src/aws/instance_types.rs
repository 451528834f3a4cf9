//! Sizes, architectures and accelerators of instance types.

use super::{Action, Aws, AwsError, count};
use crate::model::{Accelerator, Accelerators, Arch, InstanceType, Offerings, Spec, Specs, Zone};
use aws_sdk_ec2::types::{Filter, InstanceTypeInfo, LocationType};

const TYPES_PER_CALL: usize = 100;

impl Aws {
    /// Asks by filter: one name that the region does not know would fail a call by name.
    pub async fn specs(&self, types: &[InstanceType]) -> Result<Specs, AwsError> {
        let mut specs = Specs::new();
        for batch in types.chunks(TYPES_PER_CALL) {
            let filter = Filter::builder()
                .name("instance-type")
                .set_values(Some(batch.iter().map(ToString::to_string).collect()));
            let described = self.described(filter.build()).await?;
            specs.extend(described.into_iter().filter(|(name, _)| batch.contains(name)));
        }
        Ok(specs)
    }

    /// Of every type of the current generation that the region offers.
    pub async fn current_specs(&self) -> Result<Specs, AwsError> {
        let filter = Filter::builder().name("current-generation").values("true");
        Ok(self.described(filter.build()).await?.into_iter().collect())
    }

    pub async fn offerings(&self) -> Result<Offerings, AwsError> {
        let request = self
            .ec2
            .describe_instance_type_offerings()
            .location_type(LocationType::AvailabilityZone)
            .max_results(1000);
        let pages = request.into_paginator().send();
        let pairs = self
            .pages(Action::DescribeInstanceTypeOfferings, pages, |page| page.next_token())
            .collect(|page| {
                let each = page.instance_type_offerings().iter();
                each.filter_map(|one| {
                    Some((one.instance_type()?.as_str().into(), Zone::from(one.location()?)))
                })
                .collect()
            });
        let mut offerings = Offerings::new();
        for (instance_type, zone) in pairs.await? {
            offerings.entry(instance_type).or_default().insert(zone);
        }
        Ok(offerings)
    }

    async fn described(&self, filter: Filter) -> Result<Vec<(InstanceType, Spec)>, AwsError> {
        let request = self.ec2.describe_instance_types().filters(filter).max_results(100);
        let pages = self
            .pages(Action::DescribeInstanceTypes, request.into_paginator().send(), |page| page.next_token());
        pages.collect(|page| page.instance_types().iter().filter_map(spec).collect()).await
    }
}

fn spec(info: &InstanceTypeInfo) -> Option<(InstanceType, Spec)> {
    let name = InstanceType::from(info.instance_type()?.as_str());
    let architectures = info.processor_info().map(|p| p.supported_architectures()).unwrap_or_default();
    let spec = Spec {
        vcpus: Some(count(info.v_cpu_info()?.default_v_cpus())).filter(|vcpus| *vcpus > 0)?,
        memory_gib: info.memory_info()?.size_in_mib().filter(|mib| *mib > 0)? as f64 / 1024.0,
        arch: architectures
            .iter()
            .find_map(|arch| Arch::parse(arch.as_str()))
            .unwrap_or(name.class_by_name().arch),
        accelerators: accelerators(info),
        pod_slots: pod_slots(info),
        is_old_generation: info.current_generation() == Some(false),
    };
    Some((name, spec))
}

/// The VPC CNI's rule: each interface keeps one address for itself, and two pods use the host's network.
fn pod_slots(info: &InstanceTypeInfo) -> Option<u32> {
    let network = info.network_info()?;
    let on_first_card = network.network_cards().first().and_then(|card| card.maximum_network_interfaces());
    let interfaces = count(on_first_card.or(network.maximum_network_interfaces()));
    let addresses = count(network.ipv4_addresses_per_interface()).checked_sub(1)?;
    Some(interfaces.saturating_mul(addresses).saturating_add(2)).filter(|_| interfaces > 0)
}

/// Inferentia is listed both as a Neuron device and as an inference accelerator.
fn accelerators(info: &InstanceTypeInfo) -> Option<Accelerators> {
    let kinds: [(Accelerator, Option<u32>); 5] = [
        (Accelerator::Gpu, info.gpu_info().map(|i| i.gpus().iter().map(|d| count(d.count())).sum())),
        (
            Accelerator::Neuron,
            info.neuron_info().map(|i| i.neuron_devices().iter().map(|d| count(d.count())).sum()),
        ),
        (Accelerator::Fpga, info.fpga_info().map(|i| i.fpgas().iter().map(|d| count(d.count())).sum())),
        (
            Accelerator::Media,
            info.media_accelerator_info().map(|i| i.accelerators().iter().map(|d| count(d.count())).sum()),
        ),
        (
            Accelerator::Other,
            info.inference_accelerator_info()
                .map(|i| i.accelerators().iter().map(|d| count(d.count())).sum()),
        ),
    ];
    kinds.into_iter().find_map(|(kind, count)| Some(Accelerators { kind, count: count? }))
}
