//! The `commitments` key: this cluster's share of Savings Plans and Reserved Instances. No API tells that share.

use super::{
    rules::{Conditions, known_entries, read_conditions, read_discount, read_time, word},
    yaml::{Fault, Node},
};
use crate::model::text::clipped;
use jiff::Timestamp;
use std::sync::Arc;

/// Pricing keeps the commitments that cover a node as the bits of one number.
pub const MAX_COMMITMENTS: usize = u64::BITS as usize;
const MAX_CHARACTERS: usize = 4096;
const MAX_HOURLY: f64 = 1e6;
const KEYS: [&str; 4] = ["hourly", "discount", "match", "until"];
/// AWS applies a commitment to instances, whatever their group.
const MATCH_KEYS: [&str; 3] = ["instanceType", "zone", "os"];

#[derive(Clone, Debug)]
pub struct Commitment {
    /// Its place in the list, from 1.
    pub number: usize,
    /// Dollars at the plan's rates, which are paid whether used or not.
    pub hourly: f64,
    /// The fraction by which the plan's rates are below the on-demand price.
    pub discount: f64,
    pub conditions: Conditions,
    pub scope: Scope,
    pub until: Option<Timestamp>,
    /// How explanations name it.
    pub summary: Arc<str>,
    pub line: usize,
}

/// In the order in which AWS applies them.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Scope {
    /// Zonal Reserved Instances.
    Zone,
    /// Regional Reserved Instances, or an EC2 Instance Savings Plan.
    Types,
    /// A Compute Savings Plan.
    Any,
}

impl Commitment {
    pub fn is_in_force(&self, now: Timestamp) -> bool {
        self.until.is_none_or(|until| until > now)
    }
}

/// One bad entry spoils the whole key, so that its last good value stays in force.
/// Were it skipped like a rule, a typo would set moves free to empty the nodes that it pays for.
pub fn read(documents: &[Node]) -> Result<Vec<Commitment>, Fault> {
    let nodes = || documents.iter().flat_map(Node::items);
    if let Some(over) = nodes().nth(MAX_COMMITMENTS) {
        return Err(over.fault(format!(
            "over the limit of {MAX_COMMITMENTS} commitments; add up those with the same terms"
        )));
    }
    let numbered = |(node, number)| {
        read_one(node, number)
            .map_err(|fault| Fault { message: format!("commitment {number}: {}", fault.message), ..fault })
    };
    nodes().zip(1..).map(numbered).collect()
}

fn read_one(node: &Node, number: usize) -> Result<Commitment, Fault> {
    if node.to_flow().len() > MAX_CHARACTERS {
        return Err(node.fault(format!("over the limit of {MAX_CHARACTERS} characters; use wider patterns")));
    }
    let (mut hourly, mut discount, mut until, mut conditions) = (None, None, None, Conditions::default());
    for (key, value) in known_entries(node, &KEYS, "an entry such as {hourly: 3.32, discount: 28%}")? {
        match key {
            "hourly" => hourly = Some(word(value, "dollars an hour above 0, such as 3.32", dollars)?),
            "discount" => discount = Some(read_discount(value)?),
            "until" if value.is_empty() => {}
            "until" => until = Some(read_time(value)?),
            _ => conditions = read_conditions(value, &MATCH_KEYS, &Ok(Vec::new()))?,
        }
    }
    let hourly = hourly.ok_or_else(|| {
        node.fault("hourly is missing; give the dollars an hour that are this cluster's share")
    })?;
    let discount = discount.filter(|off| *off < 1.0).ok_or_else(|| {
        node.fault("it needs a discount under 100%: how far its rates are below on-demand, such as 28%")
    })?;
    let matched = node.get("match");
    matched
        .and_then(|one| one.get("instanceType"))
        .into_iter()
        .flat_map(Node::items)
        .try_for_each(check_type)?;
    let has = |key| matched.is_some_and(|conditions| conditions.get(key).is_some());
    let scope = match (has("zone"), has("instanceType")) {
        (true, _) => Scope::Zone,
        (false, true) => Scope::Types,
        (false, false) => Scope::Any,
    };
    let described = matched.map(|one| format!(" {}", clipped(&one.to_flow().replace('"', ""), 120)));
    let summary = format!("commitment {number}{}", described.unwrap_or_default()).into();
    Ok(Commitment { number, hourly, discount, conditions, scope, until, summary, line: node.line })
}

/// A family alone matches no type, which would leave the commitment's nodes looking free to go.
fn check_type(node: &Node) -> Result<(), Fault> {
    match node.text().map(str::trim) {
        Some(family) if !family.contains(['.', '*', '?']) => Err(node.fault(format!(
            "{family:?} matches no instance type; for the whole family, write '{}.*'",
            clipped(&family.to_ascii_lowercase(), 40)
        ))),
        _ => Ok(()),
    }
}

fn dollars(text: &str) -> Option<f64> {
    text.trim_start_matches('$').parse().ok().filter(|dollars| *dollars > 0.0 && *dollars <= MAX_HOURLY)
}

#[cfg(test)]
mod tests {
    use crate::inputs::hints::{Hints, Key};

    fn read(text: &str) -> Hints {
        Hints::from_data(
            &[("commitments".into(), text.into())].into(),
            &[(Key::Commitments, "- {hourly: 9, discount: 5%}".into())].into(),
        )
    }

    #[test]
    fn entries_read_as_people_write_them() {
        let hints = read(
            "- {hourly: '$3.32', discount: 28%}\n- hourly: 1.10\n  discount: 40\n  match: {instanceType: 'r6i.*'}\n  until: 2028-03-01\n",
        );
        let terms =
            Vec::from_iter(hints.commitments.iter().map(|one| (one.hourly, one.discount, &*one.summary)));
        assert_eq!(terms, [(3.32, 0.28, "commitment 1"), (1.1, 0.4, "commitment 2 {instanceType: r6i.*}")]);
        assert_eq!(hints.commitments[1].until, "2028-03-01T00:00:00Z".parse().ok());
    }

    #[test]
    fn a_bad_entry_is_named_and_the_last_good_list_stays() {
        for (entry, says) in [
            ("{hourly: '3,32', discount: 28%}", "has a comma"),
            ("{hourly: 3,32, discount: 28%}", "a comma ends a value"),
            ("{hourly: 3, discount: 28,5%}", "a comma ends a value"),
            ("{hourly: 3, discount: 28%, match: {instanceType: m6i}}", "write 'm6i.*'"),
            ("{hourly: -1, discount: 28%}", "expected dollars an hour"),
            ("{hourly: NaN, discount: 28%}", "expected dollars an hour"),
            ("{discount: 28%}", "hourly is missing"),
            ("{hourly: 1}", "it needs a discount"),
            ("{hourly: 1, discount: 100%}", "it needs a discount"),
            ("{hourly: 1, discount: 0.28}", "is unclear"),
            ("{hourley: 1, discount: 28%}", "did you mean \"hourly\""),
            ("{hourly: 1, discount: 28%, match: {nodegroup: a}}", "the keys are instanceType, zone, os"),
        ] {
            let hints = read(&format!("- {{hourly: 2, discount: 9%}}\n- {entry}"));
            let problem = hints.problems[0].to_string();
            assert!(
                problem.starts_with("commitments, line 2: commitment 2: ") && problem.contains(says),
                "{problem}"
            );
            assert_eq!(Vec::from_iter(hints.commitments.iter().map(|one| one.hourly)), [9.0]);
        }
        assert!(
            read(&"- {hourly: 1, discount: 9%}\n".repeat(65)).problems[0].message.contains("limit of 64")
        );
    }
}
