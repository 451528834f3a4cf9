//! The operating system of each group's image.

use super::{Action, Aws};
use crate::model::Os;
use aws_sdk_ec2::types::{Filter, PlatformValues};
use std::collections::{BTreeMap, BTreeSet};

const IMAGES_PER_CALL: usize = 100;

/// An image never changes, so each is asked about once. `None` is one that EC2 does not know.
#[derive(Default)]
pub struct Images(BTreeMap<String, Option<Os>>);

impl Images {
    /// A failure only leaves the system unknown until the next listing: nodes and tags can also tell it.
    pub async fn refresh(&mut self, aws: &Aws, in_use: BTreeSet<&str>) {
        self.0.retain(|id, _| in_use.contains(&**id));
        let new = in_use.into_iter().filter(|id| id.starts_with("ami-") && !self.0.contains_key(*id));
        let new: Vec<String> = new.map(str::to_owned).collect();
        for batch in new.chunks(IMAGES_PER_CALL) {
            // By filter, because one image that is gone would fail a call by id.
            let filter = Filter::builder().name("image-id").set_values(Some(batch.to_vec())).build();
            let request = aws.ec2.describe_images().filters(filter).include_deprecated(true);
            let reply = match aws.call(Action::DescribeImages, request.send()).await {
                Ok(reply) => reply,
                Err(error) => {
                    return tracing::debug!("cannot tell the operating system of some images: {error}");
                }
            };
            self.0.extend(batch.iter().map(|id| (id.clone(), None)));
            for image in reply.images() {
                // The model spells it `Windows`, and EC2 sends `windows`.
                let is_windows = image
                    .platform()
                    .is_some_and(|os| os.as_str().eq_ignore_ascii_case(PlatformValues::Windows.as_str()));
                self.0.extend(
                    image
                        .image_id()
                        .map(|id| (id.to_owned(), Some(if is_windows { Os::Windows } else { Os::Linux }))),
                );
            }
        }
    }

    /// An SSM parameter cannot be described, but the names of AWS's own ones say.
    pub fn os(&self, image: &str) -> Option<Os> {
        let by_name = || image.to_ascii_lowercase().contains("windows").then_some(Os::Windows);
        self.0.get(image).copied().unwrap_or_else(by_name)
    }
}
