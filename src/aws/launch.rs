//! Launch templates and launch configurations: the calls, and the little that is kept of each.

use super::{
    Action, Aws, AwsError, named,
    requirements::{self, Requirements},
};
use crate::model::{InstanceType, Market, PlacementGroup, ReservationId};
use aws_sdk_autoscaling::types::{AutoScalingGroup, LaunchConfiguration, LaunchTemplateSpecification};
use aws_sdk_ec2::types::LaunchTemplateVersion;

use std::fmt;

pub const RESERVATIONS_ONLY: &str = "capacity-reservations-only";

const CONFIGURATIONS_PER_CALL: usize = 50;

const MAX_ACCOUNT_WIDE_PAGES: usize = 4;
pub(super) const LATEST: &str = "$Latest";
pub(super) const DEFAULT: &str = "$Default";

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum LaunchRef {
    Configuration(String),
    Template(Template, String),
}

/// EC2 takes an id or a name, never both.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Template {
    Id(String),
    Name(String),
}

impl LaunchRef {
    pub fn of_template(spec: &LaunchTemplateSpecification) -> Option<Self> {
        let template = named(spec.launch_template_id())
            .map(Template::Id)
            .or(named(spec.launch_template_name()).map(Template::Name))?;
        Some(Self::Template(template, named(spec.version()).unwrap_or_else(|| DEFAULT.to_owned())))
    }

    pub(super) fn of_group(group: &AutoScalingGroup) -> Option<Self> {
        let of_policy = || group.mixed_instances_policy()?.launch_template()?.launch_template_specification();
        let template = of_policy().or(group.launch_template()).and_then(Self::of_template);
        template.or_else(|| named(group.launch_configuration_name()).map(Self::Configuration))
    }

    /// A numbered version and a launch configuration never change.
    pub(super) fn can_move(&self) -> bool {
        matches!(self, Self::Template(_, version) if version.starts_with('$'))
    }
}

impl fmt::Display for LaunchRef {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Configuration(name) => write!(f, "launch configuration {name}"),
            Self::Template(Template::Id(name) | Template::Name(name), version) => {
                write!(f, "launch template {name} version {version}")
            }
        }
    }
}

/// The little that is kept; user data never is.
#[derive(Clone, Debug)]
pub struct Launch {
    pub instance_type: Option<InstanceType>,
    pub requirements: Option<Requirements>,
    pub market: Market,
    pub image: Option<String>,
    pub avoids_reservations: bool,
    pub needs_reservation: bool,
    pub reservation_targets: Option<Vec<ReservationId>>,
    pub placement_group: Option<PlacementGroup>,
}

/// Whether EC2 is to look up an image that the template gives as an SSM parameter.
#[derive(Clone, Copy, PartialEq)]
pub enum Image {
    AsWritten,
    Resolved,
}

/// One version of each template in the account.
#[derive(Default)]
pub struct Listing {
    /// Each template is here by its id and by its name, with the version's number.
    pub versions: Vec<(Template, i64, Launch)>,
    pub is_whole: bool,
}

impl Aws {
    /// `None` if EC2 does not know it.
    pub(super) async fn template(
        &self,
        reference: &LaunchRef,
        image: Image,
    ) -> Result<Option<Launch>, AwsError> {
        let is_empty = || AwsError::empty_reply(Action::DescribeLaunchTemplateVersions, reference);
        match self.template_version(reference, image).await {
            Ok(version) => of_template(&version).map(Some).ok_or_else(is_empty),
            Err(error) if error.is_about_the_request() => Ok(None),
            Err(error) => Err(error),
        }
    }

    /// With its user data, so it must not be kept.
    pub(super) async fn template_version(
        &self,
        reference: &LaunchRef,
        image: Image,
    ) -> Result<LaunchTemplateVersion, AwsError> {
        let action = Action::DescribeLaunchTemplateVersions;
        let LaunchRef::Template(template, version) = reference else {
            return Err(AwsError::Failed { action, detail: format!("{reference} is no launch template") });
        };
        let request = self
            .ec2
            .describe_launch_template_versions()
            .versions(version)
            .set_resolve_alias((image == Image::Resolved).then_some(true));
        let request = match template {
            Template::Id(id) => request.launch_template_id(id),
            Template::Name(name) => request.launch_template_name(name),
        };
        let versions = self.call(action, request.send()).await?.launch_template_versions;
        versions.into_iter().flatten().next().ok_or_else(|| AwsError::empty_reply(action, reference))
    }

    /// `alias` is `$Latest` or `$Default`. A failure only cuts the listing short.
    pub(super) async fn templates_at(&self, alias: &str, is_wanted: impl Fn(&Template) -> bool) -> Listing {
        let request = self.ec2.describe_launch_template_versions().versions(alias).max_results(200);
        let mut pages =
            self.pages(Action::DescribeLaunchTemplateVersions, request.into_paginator().send(), |page| {
                page.next_token()
            });
        let mut listing = Listing::default();
        for _ in 0..MAX_ACCOUNT_WIDE_PAGES {
            let Ok(Some(page)) = pages.next().await else { break };
            for version in page.launch_template_versions() {
                let names = [
                    named(version.launch_template_id()).map(Template::Id),
                    named(version.launch_template_name()).map(Template::Name),
                ];
                let wanted = names.into_iter().flatten().filter(&is_wanted);
                listing.versions.extend(wanted.filter_map(|template| {
                    Some((template, version.version_number()?, of_template(version)?))
                }));
            }
            listing.is_whole = !pages.has_more();
        }
        listing
    }

    pub(super) async fn configurations(
        &self,
        references: &[LaunchRef],
    ) -> Result<Vec<(LaunchRef, Launch)>, AwsError> {
        let name = |reference: &LaunchRef| {
            if let LaunchRef::Configuration(name) = reference { Some(name.clone()) } else { None }
        };
        let mut found = Vec::new();
        for batch in references.chunks(CONFIGURATIONS_PER_CALL) {
            let names = Some(batch.iter().filter_map(name).collect());
            let request = self
                .autoscaling
                .describe_launch_configurations()
                .max_records(100)
                .set_launch_configuration_names(names);
            let pages =
                self.pages(Action::DescribeLaunchConfigurations, request.into_paginator().send(), |page| {
                    page.next_token()
                });
            found.extend(
                pages
                    .collect(|page| {
                        page.launch_configurations().iter().filter_map(of_configuration).collect()
                    })
                    .await?,
            );
        }
        Ok(found)
    }
}

fn of_template(version: &LaunchTemplateVersion) -> Option<Launch> {
    let data = version.launch_template_data()?;
    let market = data.instance_market_options().and_then(|options| options.market_type());
    let reservations = data.capacity_reservation_specification();
    let preference = reservations.and_then(|r| r.capacity_reservation_preference()).map(|p| p.as_str());
    let is_dedicated =
        data.placement().and_then(|p| p.tenancy()).is_some_and(|tenancy| tenancy.as_str() != "default");
    Some(Launch {
        instance_type: named(data.instance_type().map(|t| t.as_str())),
        requirements: data.instance_requirements().map(requirements::of_template),
        market: if market.is_some_and(|market| market.as_str() == "spot") {
            Market::Spot
        } else {
            Market::OnDemand
        },
        image: named(data.image_id()),
        avoids_reservations: preference == Some("none") || is_dedicated,
        needs_reservation: preference == Some(RESERVATIONS_ONLY),
        reservation_targets: reservations
            .and_then(|r| r.capacity_reservation_target())
            .map(|target| Vec::from_iter(named(target.capacity_reservation_id()))),
        placement_group: named(data.placement().and_then(|placement| placement.group_name())),
    })
}

fn of_configuration(configuration: &LaunchConfiguration) -> Option<(LaunchRef, Launch)> {
    let launch = Launch {
        instance_type: named(configuration.instance_type()),
        requirements: None,
        market: if configuration.spot_price().is_some_and(|price| !price.is_empty()) {
            Market::Spot
        } else {
            Market::OnDemand
        },
        image: named(configuration.image_id()),
        avoids_reservations: configuration.placement_tenancy() == Some("dedicated"),
        needs_reservation: false,
        reservation_targets: None,
        placement_group: None,
    };
    Some((LaunchRef::Configuration(named(configuration.launch_configuration_name())?), launch))
}
