//! Keeps what was read of templates and launch configurations, and decides what to read again.

use super::{
    Aws, AwsError, CONCURRENT_CALLS,
    images::Images,
    launch::{DEFAULT, Image, LATEST, Launch, LaunchRef, Listing, Template},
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
        for reference in self.refresh_in_bulk(aws).await {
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

    /// Reads many templates in one listing where that saves calls. Gives the references that need no call of their own.
    async fn refresh_in_bulk(&mut self, aws: &Aws) -> BTreeSet<LaunchRef> {
        let mut current = self.fixed_and_fresh();
        for alias in [LATEST, DEFAULT] {
            if !self.is_worth_listing(alias) {
                continue;
            }
            let is_known = |wanted: &Template| self.templates().any(|(template, _)| template == wanted);
            let listing = aws.templates_at(alias, is_known).await;
            if alias == LATEST {
                current.retain(|reference| !is_gone(reference, &listing));
            }
            for (template, _, launch) in listing.versions {
                let reference = LaunchRef::Template(template, alias.to_owned());
                if let Some(kept) = self.launches.get_mut(&reference) {
                    *kept = (launch, Instant::now());
                    current.insert(reference);
                }
            }
        }
        current
    }

    fn fixed_and_fresh(&self) -> BTreeSet<LaunchRef> {
        self.launches
            .iter()
            .filter(|(reference, (_, read_at))| !reference.can_move() && read_at.elapsed() < FIXED_LIFETIME)
            .map(|(reference, _)| reference.clone())
            .collect()
    }

    fn is_worth_listing(&self, alias: &str) -> bool {
        // The latest versions also show whether the templates of numbered ones are still there.
        let checks_numbered =
            alias == LATEST && self.templates().any(|(_, version)| version.parse::<i64>().is_ok());
        checks_numbered || self.templates().filter(|(_, version)| *version == alias).count() > FEW_TEMPLATES
    }

    fn templates(&self) -> impl Iterator<Item = (&Template, &str)> {
        self.launches.keys().filter_map(|reference| match reference {
            LaunchRef::Template(template, version) => Some((template, version.as_str())),
            LaunchRef::Configuration(_) => None,
        })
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

/// Whether a whole listing of the latest versions leaves no place for this numbered one.
fn is_gone(reference: &LaunchRef, latest: &Listing) -> bool {
    let LaunchRef::Template(template, version) = reference else { return false };
    let Ok(number) = version.parse::<i64>() else { return false };
    latest.is_whole && !latest.versions.iter().any(|(listed, last, _)| listed == template && *last >= number)
}
