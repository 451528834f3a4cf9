//! The smallest harmless form of each call, to find out whether it is allowed.

use super::{Action, Aws, AwsError, Pace, launch::DEFAULT};
use crate::model::{Os, Products};
use aws_sdk_ec2::types::{
    ArchitectureType, InstanceRequirementsRequest, MemoryMiBRequest, VCpuCountRangeRequest,
    VirtualizationType,
};

impl Aws {
    /// `None` for a call that the controller would not make, or can do without unnoticed.
    ///
    /// `nodegroup` names a managed node group, since a policy may allow only those of one cluster.
    pub async fn probe(
        &self,
        action: Action,
        nodegroup: Option<(&str, &str)>,
    ) -> Option<Result<(), AwsError>> {
        let (ec2, autoscaling) = (&self.ec2, &self.autoscaling);
        let products = Products::from([(Os::Linux, ["m5.large".into()].into())]);
        let result = match action {
            Action::DescribeAutoScalingGroups => self
                .call(action, autoscaling.describe_auto_scaling_groups().max_records(1).send())
                .await
                .map(drop),
            Action::DescribeLaunchConfigurations => self
                .call(action, autoscaling.describe_launch_configurations().max_records(1).send())
                .await
                .map(drop),
            Action::DescribeScalingActivities => {
                self.activities(None, jiff::Timestamp::now(), Pace::Patient).next().await.map(drop)
            }
            Action::DescribeCapacityReservations => self.reservations().await.map(drop),
            Action::DescribeImages => {
                self.call(action, ec2.describe_images().image_ids("ami-00000000").send()).await.map(drop)
            }
            Action::DescribeInstanceTypes => self.specs(&["m5.large".into()]).await.map(drop),
            Action::DescribeLaunchTemplateVersions => {
                let request = ec2.describe_launch_template_versions().versions(DEFAULT).max_results(1);
                self.call(action, request.send()).await.map(drop)
            }
            Action::DescribeSpotPriceHistory => self.spot_prices(&products).await.map(drop),
            Action::GetInstanceTypesFromInstanceRequirements => {
                let small = InstanceRequirementsRequest::builder()
                    .v_cpu_count(VCpuCountRangeRequest::builder().min(1).max(2).build())
                    .memory_mib(MemoryMiBRequest::builder().min(0).build());
                let request = ec2
                    .get_instance_types_from_instance_requirements()
                    .architecture_types(ArchitectureType::X8664)
                    .virtualization_types(VirtualizationType::Hvm)
                    .instance_requirements(small.build());
                self.call(action, request.send()).await.map(drop)
            }
            Action::DescribeNodegroup => self.managed_group(nodegroup?).await.map(drop),
            Action::GetProducts => self.on_demand_prices(&products).await.map(drop),
            Action::DescribeReservedInstances => self.reserved_instances(&products).await.map(drop),
            Action::DescribeSavingsPlans => self.savings_plans().await.map(drop),
            Action::DescribeSavingsPlanRates
            | Action::DescribeSavingsPlansOfferingRates
            | Action::DescribeInstanceTypeOfferings
            | Action::DescribeSubnets
            | Action::DescribeCluster
            | Action::GetRole
            | Action::GetRolePolicy
            | Action::ListAttachedRolePolicies
            | Action::ListRolePolicies => return None,
        };
        // AWS checks the permission first, so a complaint about the request shows that it is granted.
        Some(result.or_else(|error| if error.is_about_the_request() { Ok(()) } else { Err(error) }))
    }
}
