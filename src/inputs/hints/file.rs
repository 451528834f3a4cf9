//! Hints in a file: the keys at the top, a ConfigMap manifest, or the chart's values.

use super::{
    Hints, Key, Problem,
    yaml::{self, Node, Value},
};
use crate::model::text::closest;
use std::collections::BTreeMap;

/// The `flags` of the chart's values, each with its name. Any other file has none.
pub fn chart_flags(text: &str) -> Vec<(String, String)> {
    let roots = yaml::parse(text, 1).unwrap_or_default();
    let entries = roots.iter().filter_map(|root| root.get("flags")?.entries("").ok()).flatten();
    entries.filter_map(|(name, value)| Some((name.text()?.to_owned(), value.text()?.to_owned()))).collect()
}

impl Hints {
    /// Problems carry the file's own line numbers.
    pub fn from_file(text: &str) -> Self {
        let mut hints = Self::default();
        let mut documents: BTreeMap<Key, Vec<Node>> = BTreeMap::new();
        let roots = yaml::parse(text, 1).unwrap_or_else(|fault| {
            hints.problems.push(Problem::at(None, fault));
            Vec::new()
        });
        for data in data_nodes(&roots, &mut hints.problems) {
            let entries =
                data.entries("the keys tiers, rules, bonus, malus and priorities, a ConfigMap manifest, or the chart's values");
            for (name, value) in
                entries.map_err(|f| hints.problems.push(Problem::at(None, f))).unwrap_or_default()
            {
                match Key::parse(name.text().unwrap_or_default()) {
                    Err(message) => hints.problems.push(Problem::at(None, name.fault(message))),
                    Ok(key) => match value.text().map(|inner| yaml::parse(inner, value.line)) {
                        None => documents.entry(key).or_default().push(value.clone()),
                        Some(Ok(inner)) => documents.entry(key).or_default().extend(inner),
                        Some(Err(fault)) => hints.problems.push(Problem::at(Some(key), fault)),
                    },
                }
            }
        }
        for (key, nodes) in documents {
            let text = nodes.iter().map(Node::to_flow).collect::<Vec<_>>().join("\n---\n");
            if let Err(fault) = hints.take(key, &text, &nodes) {
                hints.problems.push(Problem::at(Some(key), fault));
            }
        }
        hints.problems.sort_by_key(|problem| problem.line);
        hints
    }
}

/// The `hints` of the chart's values, or else the whole document.
fn unwrapped<'a>(root: &'a Node, problems: &mut Vec<Problem>) -> Option<&'a Node> {
    if !["hints", "clusterName", "flags", "image"].iter().any(|value| root.get(value).is_some()) {
        return Some(root);
    }
    for (name, _) in root.entries("").unwrap_or_default() {
        let text = name.text().unwrap_or_default();
        if Key::parse(text).is_ok() {
            problems.push(Problem::at(
                None,
                name.fault(format!("in the chart's values, {text} belongs under hints; indent it")),
            ));
        } else if text != "hints" && closest(text, ["hints"]).is_some() {
            problems.push(Problem::at(None, name.fault(super::unknown_key(text, &["hints"]))));
        }
    }
    root.get("hints")
}

/// The maps that hold hint keys. Manifests of other kinds may stand beside the ConfigMap.
fn data_nodes<'a>(roots: &'a [Node], problems: &mut Vec<Problem>) -> Vec<&'a Node> {
    let (manifests, others): (Vec<&Node>, Vec<&Node>) =
        roots.iter().partition(|root| root.get("kind").or(root.get("data")).is_some());
    let mut plain: Vec<_> = others.into_iter().filter_map(|root| unwrapped(root, problems)).collect();
    let is_config_map = |root: &&Node| root.get("kind").is_none_or(|kind| kind.text() == Some("ConfigMap"));
    let config_maps: Vec<_> = manifests.iter().copied().filter(is_config_map).collect();
    match (&config_maps[..], manifests.first()) {
        ([], Some(other)) => {
            problems.push(Problem::at(None, other.fault("no ConfigMap here; give the hints ConfigMap")))
        }
        ([_, second, ..], _) => {
            problems
                .push(Problem::at(None, second.fault("a second ConfigMap; give the hints ConfigMap alone")));
        }
        _ => {}
    }
    for config_map in config_maps.iter().take(1) {
        for (name, _) in config_map.entries("").unwrap_or_default() {
            let known = ["apiVersion", "kind", "metadata", "data", "binaryData", "immutable"];
            if let Some(other) = name.text().filter(|name| !known.contains(name)) {
                problems.push(Problem::at(None, name.fault(super::unknown_key(other, &known))));
            }
        }
        let Some(data) = config_map.get("data") else { continue };
        for (name, value) in data.entries("").unwrap_or_default() {
            if matches!(value.value, Value::List(_) | Value::Map(_)) {
                let name_text = name.text().unwrap_or_default();
                let message = format!("a ConfigMap's values are text; write \"{name_text}: |\"");
                problems.push(Problem::at(None, name.fault(message)));
            }
        }
        plain.push(data);
    }
    plain
}
