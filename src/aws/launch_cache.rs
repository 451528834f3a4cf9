//! Keeps what was read of templates and launch configurations, and decides what to read again.

use super::{
    Aws, AwsError, CONCURRENT_CALLS,
    images::Images,
    launch::{Image, Launch, LaunchRef, Template},
    requirements::Selections,
};
use futures::{StreamExt, stream};
use std::{
    collections::{BTreeMap, BTreeSet},
    time::Duration,
};
use tokio::time::Instant;

/// Above this many references, one account-wide listing is cheaper than a call for each.
const FEW_TEMPLATES: usize = 5;
/// A numbered version or a launch configuration never changes, but it can be deleted.
const FIXED_LIFETIME: Duration = Duration::from_secs(3600);

#[derive(Default)]
pub struct LaunchCache {
    launches: BTreeMap<LaunchRef, (Launch, Instant)>,
    /// The image behind each `resolve:ssm:` parameter. Later ones have the same architecture and system.
    aliases: BTreeMap<String, String>,
    pub(super) selections: Selections,
    pub(super) images: Images,
}

impl LaunchCache {
    pub(super) fn get(&self, reference: &LaunchRef) -> Result<&Launch, String> {
        let known = self.launches.get(reference).map(|(launch, _)| launch);
        known.ok_or_else(|| format!("{reference} does not exist; point the group at one that does"))
    }

    pub(super) fn resolved<'a>(&'a self, image: &'a str) -> &'a str {
        self.aliases.get(image).map_or(image, String::as_str)
    }

    /// Afterwards, whatever is wanted and absent does not exist. What was read stays, even on an error.
    pub(super) async fn refresh(&mut self, aws: &Aws, mut due: BTreeSet<LaunchRef>) -> Result<(), AwsError> {
        self.launches.retain(|reference, _| due.contains(reference));
        self.selections.forget_old();
        for reference in self.confirmed(aws).await {
            due.remove(&reference);
        }
        let (templates, configurations): (Vec<_>, Vec<_>) =
            due.into_iter().partition(|r| matches!(r, LaunchRef::Template(..)));
        let read_templates = async {
            let read = stream::iter(templates)
                .map(|reference| async { (aws.template(&reference, Image::AsWritten).await, reference) });
            let mut read = read.buffer_unordered(CONCURRENT_CALLS);
            while let Some((result, reference)) = read.next().await {
                match result {
                    Ok(Some(launch)) => drop(self.launches.insert(reference, (launch, Instant::now()))),
                    Ok(None) => drop(self.launches.remove(&reference)),
                    Err(error) if self.launches.contains_key(&reference) => {
                        tracing::warn!("keeping the last reading of {reference}: {error}")
                    }
                    Err(error) => return Err(error),
                }
            }
            Ok(())
        };
        let (templates, found) = tokio::join!(read_templates, aws.configurations(&configurations));
        let found = found?;
        self.launches.retain(|reference, _| !configurations.contains(reference));
        self.launches
            .extend(found.into_iter().map(|(reference, launch)| (reference, (launch, Instant::now()))));
        templates
    }

    /// The known references that need no call of their own this time.
    async fn confirmed(&mut self, aws: &Aws) -> BTreeSet<LaunchRef> {
        let is_fresh = |(reference, (_, read_at)): &(&LaunchRef, &(Launch, Instant))| {
            !reference.can_move() && read_at.elapsed() < FIXED_LIFETIME
        };
        let mut confirmed: BTreeSet<_> =
            self.launches.iter().filter(is_fresh).map(|(reference, _)| reference.clone()).collect();
        let known: Vec<_> = self
            .launches
            .keys()
            .filter_map(|reference| match reference {
                LaunchRef::Template(template, version) => Some((template.clone(), version.clone())),
                LaunchRef::Configuration(_) => None,
            })
            .collect();
        let is_known = |wanted: &Template| known.iter().any(|(template, _)| template == wanted);
        for alias in ["$Latest", "$Default"] {
            // The latest versions also show whether the templates of numbered ones are still there.
            let numbered = known
                .iter()
                .filter_map(|(template, version)| Some((template, version, version.parse::<i64>().ok()?)));
            let numbered: Vec<_> = numbered.filter(|_| alias == "$Latest").collect();
            if numbered.is_empty()
                && known.iter().filter(|(_, version)| version == alias).count() <= FEW_TEMPLATES
            {
                continue;
            }
            let listing = aws.templates_at(alias, is_known).await;
            for (template, version, number) in numbered.into_iter().filter(|_| listing.is_whole) {
                if !listing.versions.iter().any(|(listed, latest, _)| listed == template && *latest >= number)
                {
                    confirmed.remove(&LaunchRef::Template(template.clone(), version.clone()));
                }
            }
            for (template, _, launch) in listing.versions {
                let reference = LaunchRef::Template(template, alias.to_owned());
                if let Some(kept) = self.launches.get_mut(&reference) {
                    *kept = (launch, Instant::now());
                    confirmed.insert(reference);
                }
            }
        }
        confirmed
    }

    /// Reads the images of the templates, and `others`. One that stays unknown is guessed at by its name.
    pub(super) async fn read_images(&mut self, aws: &Aws, others: BTreeSet<&str>) {
        let in_templates = || {
            self.launches
                .iter()
                .filter_map(|(reference, (launch, _))| Some((launch.image.as_ref()?, reference)))
        };
        let aliased: BTreeMap<_, _> =
            in_templates().filter(|(image, _)| image.starts_with("resolve:ssm:")).collect();
        self.aliases.retain(|alias, _| aliased.contains_key(alias));
        for (alias, reference) in aliased {
            if !self.aliases.contains_key(alias) {
                match aws.template(reference, Image::Resolved).await {
                    Ok(launch) => {
                        self.aliases.extend(launch.and_then(|launch| Some((alias.clone(), launch.image?))))
                    }
                    Err(error) => tracing::debug!("cannot resolve the image {alias}: {error}"),
                }
            }
        }
        let resolved = in_templates().map(|(image, _)| self.aliases.get(image).unwrap_or(image).as_str());
        self.images.refresh(aws, resolved.chain(others).collect()).await;
    }
}
