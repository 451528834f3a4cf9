//! Launch templates and launch configurations, read once each.

use super::{
    Action, Aws, AwsError, CONCURRENT_CALLS,
    images::Images,
    named,
    requirements::{self, Requirements, Selections},
};
use crate::model::{InstanceType, Market};
use aws_sdk_autoscaling::types::{LaunchConfiguration, LaunchTemplateSpecification};
use aws_sdk_ec2::types::LaunchTemplateVersion;
use futures::{StreamExt, stream};
use std::{
    collections::{BTreeMap, BTreeSet},
    fmt,
};

const CONFIGURATIONS_PER_CALL: usize = 50;
/// Above this many `$Latest` and `$Default` references, one account-wide listing is cheaper.
const FEW_MOVING_VERSIONS: usize = 5;
const MAX_ACCOUNT_WIDE_PAGES: usize = 4;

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
        Some(Self::Template(template, named(spec.version()).unwrap_or_else(|| "$Default".to_owned())))
    }

    /// A numbered version and a launch configuration never change.
    fn can_move(&self) -> bool {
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
}

#[derive(Default)]
pub struct LaunchCache {
    launches: BTreeMap<LaunchRef, Launch>,
    pub(super) selections: Selections,
    pub(super) images: Images,
}

impl LaunchCache {
    pub(super) fn get(&self, reference: &LaunchRef) -> Result<&Launch, String> {
        self.launches
            .get(reference)
            .ok_or_else(|| format!("{reference} does not exist; point the group at one that does"))
    }

    /// Afterwards, whatever is wanted and absent does not exist. What was read stays, even on an error.
    pub(super) async fn refresh(&mut self, aws: &Aws, wanted: BTreeSet<LaunchRef>) -> Result<(), AwsError> {
        self.launches.retain(|reference, _| wanted.contains(reference));
        self.selections.forget_old();
        let mut due: BTreeSet<_> =
            wanted.into_iter().filter(|r| r.can_move() || !self.launches.contains_key(r)).collect();
        if self.launches.keys().filter(|reference| reference.can_move()).count() > FEW_MOVING_VERSIONS {
            for (reference, launch) in aws.moving_versions(&due).await {
                due.remove(&reference);
                self.launches.insert(reference, launch);
            }
        }
        let (templates, configurations): (Vec<_>, Vec<_>) =
            due.into_iter().partition(|r| matches!(r, LaunchRef::Template(..)));
        let read_templates = async {
            let read = stream::iter(templates)
                .map(|reference| async { (aws.template(&reference).await, reference) });
            let mut read = read.buffer_unordered(CONCURRENT_CALLS);
            while let Some((result, reference)) = read.next().await {
                match result {
                    Ok(Some(launch)) => drop(self.launches.insert(reference, launch)),
                    Ok(None) => drop(self.launches.remove(&reference)),
                    Err(error) if self.launches.contains_key(&reference) => {
                        tracing::warn!("keeping the last reading of {reference}: {error}")
                    }
                    Err(error) => return Err(error),
                }
            }
            Ok(())
        };
        let (templates, configurations) = tokio::join!(read_templates, aws.configurations(&configurations));
        self.launches.extend(configurations?);
        templates?;
        self.images
            .refresh(aws, self.launches.values().filter_map(|launch| launch.image.as_deref()).collect())
            .await;
        Ok(())
    }
}

impl Aws {
    async fn template(&self, reference: &LaunchRef) -> Result<Option<Launch>, AwsError> {
        let LaunchRef::Template(template, version) = reference else { return Ok(None) };
        let request = self.ec2.describe_launch_template_versions().versions(version);
        let request = match template {
            Template::Id(id) => request.launch_template_id(id),
            Template::Name(name) => request.launch_template_name(name),
        };
        let action = Action::DescribeLaunchTemplateVersions;
        match self.call(action, request.send()).await {
            Ok(reply) => match reply.launch_template_versions().first().and_then(of_template) {
                None => {
                    Err(AwsError::Failed { action, detail: format!("the reply for {reference} is empty") })
                }
                launch => Ok(launch),
            },
            Err(error) if error.is_about_the_request() => Ok(None),
            Err(error) => Err(error),
        }
    }

    /// As many of `wanted` as the account-wide listing gives. The rest are then asked for singly.
    async fn moving_versions(&self, wanted: &BTreeSet<LaunchRef>) -> Vec<(LaunchRef, Launch)> {
        let mut found = Vec::new();
        for alias in ["$Latest", "$Default"] {
            if !wanted
                .iter()
                .any(|reference| matches!(reference, LaunchRef::Template(_, version) if version == alias))
            {
                continue;
            }
            let request = self.ec2.describe_launch_template_versions().versions(alias).max_results(200);
            let mut pages =
                self.pages(Action::DescribeLaunchTemplateVersions, request.into_paginator().send(), |page| {
                    page.next_token()
                });
            for _ in 0..MAX_ACCOUNT_WIDE_PAGES {
                let Ok(Some(page)) = pages.next().await else { break };
                for version in page.launch_template_versions() {
                    let names = [
                        named(version.launch_template_id()).map(Template::Id),
                        named(version.launch_template_name()).map(Template::Name),
                    ];
                    let references = names
                        .into_iter()
                        .flatten()
                        .map(|template| LaunchRef::Template(template, alias.to_owned()));
                    found.extend(
                        references
                            .filter(|r| wanted.contains(r))
                            .filter_map(|r| Some((r, of_template(version)?))),
                    );
                }
            }
        }
        found
    }

    async fn configurations(&self, references: &[LaunchRef]) -> Result<Vec<(LaunchRef, Launch)>, AwsError> {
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
    let opts_out =
        reservations.and_then(|r| r.capacity_reservation_preference()).is_some_and(|p| p.as_str() == "none");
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
        avoids_reservations: opts_out
            || is_dedicated
            || reservations.is_some_and(|r| r.capacity_reservation_target().is_some()),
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
    };
    Some((LaunchRef::Configuration(named(configuration.launch_configuration_name())?), launch))
}
