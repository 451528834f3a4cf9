//! The `rules` key: conditions on what a group is, since managed groups' names are generated.

use super::{
    Pattern,
    pattern::Budget,
    table::{MAX_PATTERNS, read_pattern, whole_number},
    unknown_key,
    yaml::{Fault, Node},
};
use crate::model::aliases;
use crate::model::{Accelerator, Arch, Class, Group, InstanceType, Market, Os, Zone, text::is_blank};
use jiff::Timestamp;
use strum::VariantArray;

use std::{collections::BTreeSet, sync::Arc};
use wildmatch::WildMatch;

/// A glob keeps each character in four bytes.
const BYTES_PER_CHARACTER: usize = 4;
const RULE_KEYS: [&str; 13] = [
    "match",
    "bonus",
    "malus",
    "priority",
    "discount",
    "enabled",
    "os",
    "useReservations",
    "returnToSpot",
    "consolidate",
    "drain",
    "until",
    "proportional",
];
const EFFECTS: &str =
    "bonus, malus, priority, discount, enabled, os, useReservations, returnToSpot, consolidate or drain";
const MATCH_KEYS: [&str; 9] =
    ["name", "nodegroup", "tags", "instanceType", "zone", "market", "arch", "os", "accelerator"];

#[derive(Clone, Debug)]
pub struct Rule {
    pub conditions: Conditions,
    pub effect: Effect,
    /// Its points count by the share of a group's pools that it matches.
    pub is_proportional: bool,
    pub until: Option<Timestamp>,
    /// How explanations name it.
    pub summary: Arc<str>,
    pub line: usize,
}

impl Rule {
    pub fn is_in_force(&self, now: Timestamp) -> bool {
        self.until.is_none_or(|until| until > now)
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Effect {
    Points(i64),
    Pin(i64),
    /// The fraction taken off the price.
    Discount(f64),
    Enabled(bool),
    Os(Os),
    UseReservations(bool),
    ReturnToSpot(bool),
    Consolidate(bool),
    Drain(bool),
}

/// All must hold. Each lists alternatives; an empty list is no condition.
#[derive(Clone, Debug, Default)]
pub struct Conditions {
    names: Vec<Pattern>,
    nodegroups: Vec<WildMatch>,
    tags: Vec<(String, Option<String>)>,
    instance_types: Vec<WildMatch>,
    zones: Vec<WildMatch>,
    markets: Vec<Market>,
    archs: Vec<Arch>,
    systems: Vec<Os>,
    /// `None` stands for a group without accelerators.
    accelerators: Vec<Option<Accelerator>>,
}

impl Conditions {
    /// Whether the group is one that is meant, whatever its market.
    pub fn select(&self, group: &Group, class: Option<Class>, os: Os) -> bool {
        self.allow_traits(class, os) && self.describe(group)
    }

    pub fn allow_traits(&self, class: Option<Class>, os: Os) -> bool {
        any(&self.archs, |wanted| class.is_some_and(|class| class.arch == *wanted))
            && any(&self.systems, |wanted| *wanted == os)
            && any(&self.accelerators, |wanted| class.is_some_and(|class| class.accelerator == *wanted))
    }

    /// The conditions on its name, tags, types and zones, which are the costly ones.
    pub fn describe(&self, group: &Group) -> bool {
        any(&self.names, |name| name.is_match(&group.name))
            && any(&self.nodegroups, |glob| {
                let [short, nodegroup, _] = aliases(group);
                glob.matches(short) || glob.matches(nodegroup)
            })
            && any(&self.instance_types, |glob| group.types.iter().any(|t| glob.matches(t)))
            && any(&self.zones, |glob| group.zones.iter().any(|zone| glob.matches(zone)))
            && self.tags.iter().all(|(key, wanted)| {
                group.tags.get(key).is_some_and(|value| wanted.as_ref().is_none_or(|wanted| wanted == value))
            })
    }

    pub fn allow_market(&self, market: Market) -> bool {
        any(&self.markets, |wanted| *wanted == market)
    }

    /// How many of the group's pools its types and zones match, and how many there are.
    pub fn count_pools(&self, group: &Group) -> (usize, usize) {
        let types = group.types.iter().filter(|t| any(&self.instance_types, |glob| glob.matches(t)));
        let zones = group.zones.iter().filter(|zone| any(&self.zones, |glob| glob.matches(zone)));
        (types.count() * zones.count(), group.types.len() * group.zones.len())
    }

    pub fn allow_pool(&self, market: Market, instance_type: &InstanceType, zone: &Zone) -> bool {
        self.allow_market(market)
            && any(&self.instance_types, |glob| glob.matches(instance_type))
            && any(&self.zones, |glob| glob.matches(zone))
    }
}

fn any<T>(alternatives: &[T], holds: impl Fn(&T) -> bool) -> bool {
    alternatives.is_empty() || alternatives.iter().any(holds)
}

/// A bad rule goes to `skipped`. A fault that spoils the whole key is the error.
pub fn read(documents: &[Node], budget: &mut Budget, skipped: &mut Vec<Fault>) -> Result<Vec<Rule>, Fault> {
    if let Some(text) = documents.iter().find(|document| document.text().is_some()) {
        return Err(text.fault("expected a list of rules, each starting with \"- match:\""));
    }
    let nodes = || documents.iter().flat_map(Node::items);

    if let Some(over) =
        nodes().flat_map(|rule| std::iter::repeat_n(rule, name_nodes(rule).count().max(1))).nth(MAX_PATTERNS)
    {
        return Err(
            over.fault(format!("over the limit of {MAX_PATTERNS} rules and name patterns; use wider ones"))
        );
    }
    let mut rules = Vec::new();
    for (index, node) in nodes().enumerate() {
        // Weighed before the rule is read, since one rule can have thousands of patterns.

        budget.spend(node.to_flow().len() * BYTES_PER_CHARACTER, node)?;
        let mut names = Vec::new();
        for name in name_nodes(node) {
            let pattern = read_pattern(name).map(|(_, pattern)| pattern);
            budget.spend(pattern.as_ref().map_or(0, Pattern::bytes), name)?;
            names.push(pattern);
        }
        match read_rule(node, index + 1, names.into_iter().collect()) {
            Ok(rule) => rules.push(rule),
            Err(fault) => skipped.push(Fault {
                message: format!("rule {} is skipped: {}", index + 1, fault.message),
                ..fault
            }),
        }
    }
    Ok(rules)
}

fn name_nodes(rule: &Node) -> impl Iterator<Item = &Node> {
    rule.get("match").and_then(|conditions| conditions.get("name")).into_iter().flat_map(Node::items)
}

/// A rule's name patterns, which are compiled first so that they can be weighed.
type Names = Result<Vec<Pattern>, Fault>;

fn read_rule(node: &Node, number: usize, names: Names) -> Result<Rule, Fault> {
    let (mut conditions, mut effects, mut until, mut is_proportional) = (None, Vec::new(), None, false);
    for (key, value) in known_entries(node, &RULE_KEYS, &format!("match: and one of {EFFECTS}"))? {
        match key {
            "match" => {
                conditions =
                    Some((read_conditions(value, &MATCH_KEYS, &names)?, value.to_flow().replace('"', "")))
            }
            "until" if value.is_empty() => {}
            "until" => until = Some(read_time(value)?),
            "proportional" => is_proportional = word(value, "true or false", boolean)?,
            "bonus" => effects.push(Effect::Points(whole_number(value)?)),
            "malus" => effects.push(Effect::Points(whole_number(value)?.saturating_neg())),
            "priority" => match whole_number(value)? {
                pin @ 0.. => effects.push(Effect::Pin(pin)),
                _ => return Err(value.fault("a priority must be 0 or more")),
            },
            "enabled" => effects.push(Effect::Enabled(word(value, "true or false", boolean)?)),
            "useReservations" => {
                effects.push(Effect::UseReservations(word(value, "true or false", boolean)?))
            }
            "consolidate" => effects.push(Effect::Consolidate(word(value, "true or false", boolean)?)),
            "drain" => effects.push(Effect::Drain(word(value, "true or false", boolean)?)),
            "returnToSpot" => effects.push(Effect::ReturnToSpot(word(value, "true or false", boolean)?)),
            "os" => effects.push(Effect::Os(word(value, "linux or windows", |os| os.parse().ok())?)),
            _ => effects.push(Effect::Discount(read_discount(value)?)),
        }
    }
    let (conditions, described) =
        conditions.ok_or_else(|| node.fault("it has no match; write match: {} for every group"))?;
    let [effect] = effects[..] else {
        return Err(node.fault(format!("give exactly one of {EFFECTS}")));
    };
    if is_proportional && !matches!(effect, Effect::Points(_)) {
        return Err(node.fault("proportional goes only with bonus or malus"));
    }
    let ends = until.map(|until| format!(" until {until:.0}")).unwrap_or_default();
    let summary = format!("rule {number} {}{ends}", crate::model::text::clipped(&described, 120)).into();
    Ok(Rule { conditions, effect, is_proportional, until, summary, line: node.line })
}

pub(super) fn read_conditions(node: &Node, keys: &[&str], names: &Names) -> Result<Conditions, Fault> {
    if node.is_empty() {
        return Err(node.fault("match is empty; indent the conditions under it, or write {} for every group"));
    }
    let mut conditions = Conditions::default();
    for (key, value) in known_entries(node, keys, "conditions, such as {instanceType: m5.*}")? {
        if value.items().next().is_none() {
            return Err(value.fault(format!("{key} is empty; give it a value or remove it")));
        }
        let globs = || words(value, "text", |glob| Some(WildMatch::new(glob)));
        match key {
            "name" => conditions.names = names.clone()?,
            "nodegroup" => conditions.nodegroups = globs()?,
            "instanceType" => conditions.instance_types = globs()?,
            "zone" => conditions.zones = globs()?,
            "market" => conditions.markets = words(value, "spot or on-demand", Market::parse)?,
            "arch" => conditions.archs = words(value, "amd64 or arm64", Arch::parse)?,
            "os" => conditions.systems = words(value, "linux or windows", |os| os.parse().ok())?,
            "accelerator" => {
                conditions.accelerators =
                    words(value, "true, false, gpu, neuron, fpga or media", accelerators)?.concat()
            }
            _ => conditions.tags = read_tags(value)?,
        }
    }
    Ok(conditions)
}

fn read_tags(node: &Node) -> Result<Vec<(String, Option<String>)>, Fault> {
    const EXPECTED: &str = "tags with one value each, such as {team: data}";
    let tag = |(key, value): &(Node, Node)| match (key.text(), value.text()) {
        (Some(key), text) if text.is_some() || value.is_empty() => {
            Ok((key.to_owned(), text.map(str::to_owned)))
        }
        _ => Err(value.fault(format!("expected {EXPECTED}"))),
    };
    node.entries(EXPECTED)?.iter().map(tag).collect()
}

pub(super) fn word<T>(node: &Node, expected: &str, parse: impl Fn(&str) -> Option<T>) -> Result<T, Fault> {
    let parsed = node.text().and_then(|text| parse(text.trim_matches(is_blank)));
    let is_a_number_with_a_comma =
        node.text().is_some_and(|text| text.contains(',') && text.contains(|c: char| c.is_ascii_digit()));
    let why = if is_a_number_with_a_comma { ", which has a comma" } else { "" };
    parsed.ok_or_else(|| node.fault(format!("expected {expected}, not {}{why}", node.to_flow())))
}

fn words<T>(node: &Node, expected: &str, parse: impl Fn(&str) -> Option<T>) -> Result<Vec<T>, Fault> {
    node.items().map(|item| word(item, expected, &parse)).collect()
}

/// Also the spellings of YAML 1.1, which Helm and kubectl use.
fn boolean(text: &str) -> Option<bool> {
    match &*text.to_ascii_lowercase() {
        "true" | "yes" | "on" => Some(true),
        "false" | "no" | "off" => Some(false),
        _ => None,
    }
}

fn accelerators(text: &str) -> Option<Vec<Option<Accelerator>>> {
    Some(match (&*text.to_ascii_lowercase(), boolean(text)) {
        ("any", _) | (_, Some(true)) => Accelerator::VARIANTS.iter().copied().map(Some).collect(),
        ("none", _) | (_, Some(false)) => vec![None],
        (kind, None) => vec![Some(serde_json::from_value(kind.into()).ok()?)],
    })
}

/// Refuses an unknown or repeated key: ignoring a misspelt condition would widen the rule.
pub(super) fn known_entries<'a>(
    node: &'a Node,
    known: &[&str],
    expected: &str,
) -> Result<Vec<(&'a str, &'a Node)>, Fault> {
    let mut seen = BTreeSet::new();
    let check = |(key, value): &'a (Node, Node)| {
        match key.text().unwrap_or_default() {
        name if name.starts_with(|c: char| c.is_ascii_digit()) && value.is_empty() => Err(key.fault(format!(
            "a comma ends a value, so {name:?} stands alone; write a number with a point and no commas, such as 1234.56"
        ))),
        name if !known.contains(&name) => Err(key.fault(unknown_key(name, known))),
        name if !seen.insert(name) => {
            Err(key.fault(format!("{name} is given twice; start a new entry with \"- \"")))
        }
        name => Ok((name, value)),
    }
    };
    node.entries(expected)?.iter().map(check).collect()
}

pub(super) fn read_discount(node: &Node) -> Result<f64, Fault> {
    let text = node.text().unwrap_or_default().trim_matches(is_blank);
    let percent = match text.strip_suffix('%') {
        Some(number) => number.trim_matches(is_blank).parse::<f64>().ok(),
        // Without the sign, 0.28 could mean either of two things.
        None => text.parse::<f64>().ok().filter(|number| *number > 1.0),
    };
    let percent = percent.filter(|percent| (0.0..=100.0).contains(percent));
    percent
        .map(|p| p / 100.0)
        .ok_or_else(|| node.fault(format!("discount {text:?} is unclear; write 0% to 100%, such as 28%")))
}

pub(super) fn read_time(node: &Node) -> Result<Timestamp, Fault> {
    let text = node.text().unwrap_or_default().trim_matches(is_blank);
    crate::model::text::time(text)
        .ok_or_else(|| node.fault(format!("until {text:?} is not a time; write it as 2027-03-01T00:00:00Z")))
}
