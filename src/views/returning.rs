//! The return to spot in words: one step of a move, and what would move.

use super::terminal::{Screen, Style, dollars};
use crate::{
    journal::Return,
    model::{
        HOURS_PER_MONTH, ShortNames,
        numbers::sum,
        text::{counted, some_of},
    },
    moves::{NodeOutlook, Outlook, Step, planner::Blocker},
};
use std::{cmp::Reverse, collections::BTreeMap};

pub const HEADINGS: [&str; 4] = [">NODES", "SUCH AS", "OUTLOOK", ">SAVING/MONTH"];
const ROWS_IN_A_TERMINAL: usize = 12;

pub fn step(told: &Return) -> String {
    let (node, evicted) = (&told.node, counted(told.evictions as usize, "eviction"));
    let saving = dollars(told.hourly_saving.unwrap_or(0.0) * HOURS_PER_MONTH);
    match told.step.parse() {
        Ok(Step::MakingRoom) => format!(
            "Making room on {} for the pods of {node}, to save {saving} a month",
            told.to.as_deref().unwrap_or("spot")
        ),
        Ok(Step::Cordoned) => format!("The room is there, so {node} is cordoned"),
        Ok(Step::Evicting) => format!("Evicting the pods of {node}, one at a time"),
        Ok(Step::Emptied) => {
            format!("{node} is empty after {evicted}; waiting for the autoscaler to remove it")
        }
        Ok(Step::Finished) => format!("{node} is gone, which saves about {saving} a month"),
        Ok(Step::Undone) => format!(
            "The move of {node} was undone after {evicted}: {}",
            told.why.as_deref().unwrap_or_default()
        ),
        Err(_) => format!("The move of {node} is at step {}", told.step),
    }
}

pub fn title(outlook: &Outlook) -> &'static str {
    if outlook.enabled { "Return to spot" } else { "Return to spot (off, so nothing moves)" }
}

/// One row for the nodes that share a fate, with the largest saving first.
pub fn rows(outlook: &Outlook, names: &ShortNames) -> Vec<Vec<String>> {
    let mut fates: BTreeMap<String, Vec<(&NodeOutlook, f64)>> = BTreeMap::new();
    for one in &outlook.nodes {
        let (fate, saving) = match &one.verdict {
            Ok(relocation) => (format!("would move to {}", relocation.to), relocation.hourly_saving()),
            Err(blockers) => match blockers[..] {
                [Blocker::NotOptedIn(Some(saving))] => {
                    (format!("could move, but no returnToSpot rule selects {}", one.group), saving)
                }
                _ => (format!("stays: {}", Vec::from_iter(one.blockers()).join("; ")), 0.0),
            },
        };
        fates.entry(names.within(fate)).or_default().push((one, saving * HOURS_PER_MONTH));
    }
    let mut fates: Vec<_> =
        fates.into_iter().map(|(fate, nodes)| (sum(nodes.iter().map(|node| node.1)), nodes, fate)).collect();
    fates.sort_by_key(|(saving, nodes, _)| Reverse((*saving as u64, nodes.len())));
    let row = |(saving, nodes, fate): (f64, Vec<(&NodeOutlook, f64)>, String)| {
        let example = some_of(nodes.iter().take(1).map(|(one, _)| &one.node), 1);
        vec![
            nodes.len().to_string(),
            example,
            fate,
            if saving > 0.0 { dollars(saving) } else { "-".to_owned() },
        ]
    };
    fates.into_iter().map(row).collect()
}

pub fn show(screen: &mut Screen, outlook: &Outlook, names: &ShortNames) {
    let rows = rows(outlook, names);
    if let Some(more) = (!rows.is_empty()).then(|| rows.len().saturating_sub(ROWS_IN_A_TERMINAL)) {
        screen.heading(title(outlook));
        screen.table(&HEADINGS, rows.into_iter().take(ROWS_IN_A_TERMINAL));
        outlook
            .assumption
            .iter()
            .for_each(|assumption| screen.paragraph("Note: ", assumption, Some(Style::Caution)));
        if more > 0 {
            screen.paragraph("", format!("and {more} more; -o json has every node"), Some(Style::Faint));
        }
    }
}
