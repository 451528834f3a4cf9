//! What the eksctl and Terraform files have in common.

use crate::{
    model::{text::one_line, *},
    recommendation::{MADE_WITH_TAG, NewGroup, Recommendation},
};
use std::collections::BTreeMap;

const WIDTH: usize = 110;

/// Both formats take `#`, and no name from the cluster can end the comment.
pub fn comment(text: &str, indent: &str) -> String {
    let start = format!("{indent}# ");
    let options = textwrap::Options::new(WIDTH)
        .initial_indent(&start)
        .subsequent_indent(&start)
        .break_words(false)
        .word_splitter(textwrap::WordSplitter::NoHyphenation);
    textwrap::fill(&one_line(text), options) + "\n"
}

pub fn with_mark(tags: &BTreeMap<String, String>, tool: &str) -> BTreeMap<String, String> {
    tags.clone().into_iter().chain([(MADE_WITH_TAG.to_owned(), tool.to_owned())]).collect()
}

pub fn heading(change: usize, new: &NewGroup) -> String {
    format!("Change {change}: {}.", new.instruction())
}

pub fn left_out(change: usize, new: &NewGroup, why: impl std::fmt::Display) -> String {
    format!("{} This file cannot hold that copy, since {why}.", heading(change, new))
}

pub fn sizes_to_come(
    new: &NewGroup,
    definition: &NodeGroupDefinition,
    region: &Region,
    indent: &str,
) -> String {
    let NewGroup { name, min_size, max_size, .. } = new;
    let command = format!(
        "aws eks update-nodegroup-config --region {region} --cluster-name {} --nodegroup-name {name} --scaling-config maxSize={max_size}",
        definition.cluster
    );
    format!(
        "{indent}# Once its node is Ready, set its minimum size to {min_size}, and let it grow:\n{indent}#   {}\n",
        one_line(&command)
    )
}

impl Recommendation {
    /// With a comment where the original's could not be read.
    pub(super) fn role_like(&self, arn: &RoleArn, indent: &str) -> (Role, String) {
        match self.surroundings.roles.get(arn) {
            Some(role) => (role.clone(), String::new()),
            None => {
                let text = format!(
                    "CAUTION: {arn} could not be read, so this role has only the policies that EKS asks for. Add any others that the original has."
                );
                (Role::standard(arn), comment(&text, indent))
            }
        }
    }

    pub(super) fn unread(&self) -> String {
        self.surroundings.failures.iter().map(|why| comment(&format!("Not read: {why}"), "")).collect()
    }
}
