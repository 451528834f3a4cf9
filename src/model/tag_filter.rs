//! The tags by which groups are discovered.

use serde::{Deserialize, Serialize};
use std::{
    collections::{BTreeMap, BTreeSet},
    fmt,
    str::FromStr,
};

/// Tags that must all match. A key without a value matches any value.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(try_from = "String", into = "String")]
pub struct TagFilter(BTreeSet<(String, Option<String>)>);

impl TagFilter {
    /// One filter that needs all of `filters`; `None` if there are none.
    pub fn all_of(filters: &[Self]) -> Option<Self> {
        (!filters.is_empty()).then(|| Self(filters.iter().flat_map(|f| f.0.clone()).collect()))
    }

    pub fn tags(&self) -> impl Iterator<Item = (&str, Option<&str>)> {
        self.0.iter().map(|(key, value)| (key.as_str(), value.as_deref()))
    }

    pub fn matches(&self, tags: &BTreeMap<String, String>) -> bool {
        self.tags().all(|(key, wanted)| {
            tags.get(key).is_some_and(|value| wanted.is_none_or(|wanted| wanted == value))
        })
    }
}

impl FromStr for TagFilter {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        const FORM: &str = "write asg:key=value,key2 or asg:tag=key=value,key2";
        let list = text.trim().strip_prefix("asg:").ok_or(format!("it must start with \"asg:\"; {FORM}"))?;
        let mut tags = BTreeSet::new();
        for item in list.strip_prefix("tag=").unwrap_or(list).split(',') {
            let (key, value) = item.split_once('=').unwrap_or((item, ""));
            let (key, value) = (key.trim(), value.trim());
            if key.is_empty() {
                return Err(format!("a tag key is empty; {FORM}"));
            }
            tags.insert((key.to_owned(), (!value.is_empty()).then(|| value.to_owned())));
        }
        Ok(Self(tags))
    }
}

impl fmt::Display for TagFilter {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let item = |(key, value): (&str, Option<&str>)| match value {
            Some(value) => format!("{key}={value}"),
            None => key.to_owned(),
        };
        write!(f, "asg:tag={}", self.tags().map(item).collect::<Vec<_>>().join(","))
    }
}

impl TryFrom<String> for TagFilter {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        text.parse()
    }
}

impl From<TagFilter> for String {
    fn from(filter: TagFilter) -> Self {
        filter.to_string()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_tag_must_match_in_either_form() {
        let tags = BTreeMap::from(
            [("eks:cluster-name", "prod"), ("on", "false"), ("eq", "a=b")]
                .map(|(k, v)| (k.to_owned(), v.to_owned())),
        );
        for (text, matches) in [
            ("asg:eks:cluster-name=prod,on", true),
            ("asg:tag=eks:cluster-name=prod, on", true),
            ("asg:on=", true),
            ("asg:eq=a=b", true),
            ("asg:on=true", false),
            ("asg:on,other", false),
        ] {
            let filter: TagFilter = text.parse().unwrap();
            assert_eq!(filter.matches(&tags), matches, "{text}");
            assert_eq!(filter.to_string().parse(), Ok(filter));
        }
    }

    #[test]
    fn a_filter_that_would_match_everything_is_refused() {
        for text in ["", "asg:", "asg:tag=", "asg:=v", "asg:a,,b", "key=value"] {
            assert!(text.parse::<TagFilter>().is_err(), "{text:?}");
        }
    }
}
