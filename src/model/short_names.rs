//! The names that people know their groups by. An Auto Scaling group's own runs to 80 characters.

use super::{Group, GroupName};
use foldhash::HashMap;
use serde::{Deserialize, Serialize};
use smol_str::SmolStr;

/// Terraform appends a time of 18 digits and a counter of 8 hexadecimal ones.
const SUFFIX_DIGITS: (usize, usize) = (18, 8);

/// Only those that differ from the full name.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct ShortNames(HashMap<SmolStr, SmolStr>);

fn without_terraform_suffix(name: &str) -> &str {
    let stem = || {
        let (stem, suffix) =
            name.split_at_checked(name.len().checked_sub(SUFFIX_DIGITS.0 + SUFFIX_DIGITS.1)?)?;
        let (time, counter) = suffix.split_at_checked(SUFFIX_DIGITS.0)?;
        let is_suffix =
            time.bytes().all(|b| b.is_ascii_digit()) && counter.bytes().all(|b| b.is_ascii_hexdigit());
        Some(stem.trim_end_matches(['-', '_'])).filter(|stem| is_suffix && !stem.is_empty())
    };
    stem().unwrap_or(name)
}

/// Every name that a group goes by, shortest first.
pub fn aliases(group: &Group) -> [&str; 3] {
    let known_as = group.nodegroup().filter(|name| !name.is_empty()).unwrap_or(&group.name);
    [without_terraform_suffix(known_as), known_as, &group.name]
}

impl ShortNames {
    /// Each group gets its shortest name that no other group goes by.
    pub fn new(groups: &[Group]) -> Self {
        let mut owners: HashMap<&str, Option<&GroupName>> = HashMap::default();
        for group in groups {
            for alias in aliases(group) {
                owners.entry(alias).or_insert(Some(&group.name)).take_if(|owner| **owner != group.name);
            }
        }
        let shortest = |group: &Group| {
            let alias =
                aliases(group).into_iter().find(|alias| owners.get(alias).is_some_and(Option::is_some))?;
            (alias != &*group.name).then(|| (SmolStr::from(&*group.name), alias.into()))
        };
        Self(groups.iter().filter_map(shortest).collect())
    }

    /// These names, and those of `earlier` for groups that have gone and are still `mentioned`.
    pub fn with_earlier<'a>(&self, earlier: &Self, mentioned: impl Iterator<Item = &'a GroupName>) -> Self {
        let kept = mentioned.filter_map(|name| earlier.0.get_key_value(&**name));
        Self(kept.chain(&self.0).map(|(full, short)| (full.clone(), short.clone())).collect())
    }

    pub fn of<'a>(&'a self, name: &'a str) -> &'a str {
        self.0.get(name).map_or(name, SmolStr::as_str)
    }

    /// Shortens each name that stands as a word in `text`.
    pub fn within(&self, text: impl ToString) -> String {
        let is_break = |c: char| c.is_whitespace() || ",:;()".contains(c);
        let text = text.to_string();
        let shorten = |piece| {
            let word = str::trim_end_matches(piece, |c| is_break(c) || c == '.');
            [self.of(word), piece.strip_prefix(word).unwrap_or_default()]
        };
        text.split_inclusive(is_break).flat_map(shorten).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_name_is_shortened_as_far_as_it_stays_unique() {
        let cases = [
            ("eks-1", Some("spot-gp-2025061105184715600000000a"), "spot-gp"),
            ("eks-2", Some("web-20250611051847156000000001"), "web-20250611051847156000000001"),
            ("eks-3", Some("web-20260101051847156000000001"), "web-20260101051847156000000001"),
            ("eks-4", Some("twin"), "eks-4"),
            ("eks-5", Some("twin"), "eks-5"),
            ("eks-6", Some("plain"), "eks-6"),
            ("plain", None, "plain"),
            ("own20250611051847156000000001", None, "own"),
            ("20250611051847156000000001", None, "20250611051847156000000001"),
            ("é1234567890123456789012345", None, "é1234567890123456789012345"),
        ];
        let group = |(name, nodegroup, _): (&str, Option<&str>, _)| Group {
            name: name.into(),
            tags: nodegroup
                .map(|name| ("eks:nodegroup-name".to_owned(), name.to_owned()))
                .into_iter()
                .collect(),
            ..Group::default()
        };
        let names = ShortNames::new(&cases.map(group));
        assert_eq!(cases.map(|case| names.of(case.0)), cases.map(|case| case.2));
        assert_eq!(
            names.within("group eks-1: (eks-1, eks-10) '^eks-1$' eks-1."),
            "group spot-gp: (spot-gp, eks-10) '^eks-1$' spot-gp."
        );
    }
}
