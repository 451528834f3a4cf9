//! The choice behind one launch.

use crate::views::{
    history::{against, an_hour, cause_in_words, clock},
    terminal::{Screen, Style, dollars, or_dash},
};
use crate::{
    journal::{Account, Choice, Entry, Journal, Launch, hours},
    model::HOURS_PER_MONTH,
};

fn reasons(group: &str, choice: &Choice) -> Vec<String> {
    if choice.ranking.is_empty() {
        return vec![format!("{group} was not ranked yet at that moment.")];
    }
    let mut reasons = Vec::new();
    if let Some(held) = &choice.held {
        reasons.push(format!(
            "{} would have come first, but was held ({}): {}",
            held.group,
            cause_in_words(&held.cause),
            held.evidence
        ));
        reasons.extend(held.aws_said.as_ref().map(|message| format!("AWS said: \"{message}\"")));
    }
    let full = choice.ranking.iter().filter(|rival| rival.at_maximum && rival.priority > choice.priority);
    reasons.extend(full.map(|rival| format!("{} ranked higher, but was at its maximum.", rival.group)));
    reasons.push(match (&choice.passed_over, &choice.runner_up, &choice.lead) {
        (Some(better), ..) if choice.has_zone_spread => format!(
            "{better} ranked higher, but the pods have a hard spread over zones (topologySpreadConstraints with DoNotSchedule). \
             The autoscaler judges a group by one sample node, and passes over the group if that node's zone would break the spread. \
             A spot group for each zone avoids that; `recommend` proposes such groups."
        ),
        (Some(better), ..) => format!(
            "The ranking did not decide this: {better} ranked higher. Either the pods could not use that for a reason that the helper \
             does not see, such as a volume's zone, or something other than the autoscaler resized {group}."
        ),
        (None, Some(other), Some(lead)) => format!("{group} was first of the groups that could take the pods. It led the runner-up, {other}, on {lead}."),
        (None, Some(other), None) => format!("{group} tied for first with {other}, and the autoscaler took the best fit."),
        (None, None, _) => format!("{group} was the only group that could take the pods."),
    });
    reasons
}

fn costs(screen: &mut Screen, journal: &Journal, account: Option<&Account>, hourly_extra: Option<f64>) {
    if let Some(extra) = hourly_extra {
        let so_far = account.map(|account| {
            format!("; {} so far", dollars(extra * hours(account.launched, journal.settled_at)))
        });
        let text = format!(
            "{} more than the spot that it stands in for ({} a month){}",
            an_hour(extra),
            dollars(extra * HOURS_PER_MONTH),
            so_far.unwrap_or_default()
        );
        screen.paragraph("fallback  ", text, Some(Style::Caution));
    }
}

pub fn launch(screen: &mut Screen, journal: &Journal, entry: &Entry, launch: &Launch) {
    let (names, choice) = (&journal.names, &launch.choice);
    let group = entry.group.as_deref().unwrap_or_default();
    let account = journal.accounts.get(&launch.node).filter(|account| account.launched == entry.time);
    screen.heading(format!(
        "{} is {} from {}, launched {} UTC{}",
        launch.node,
        launch.market,
        names.of(group),
        clock(entry.time),
        if account.is_none() { ", and gone since" } else { "" }
    ));
    reasons(group, choice).into_iter().for_each(|reason| screen.paragraph("- ", names.within(reason), None));
    screen.blank();
    let pool = [launch.instance_type.as_deref(), launch.zone.as_deref()]
        .map(|name| name.unwrap_or("-"))
        .join(" in ");
    screen.paragraph("bought    ", format!("{pool}, at {}", or_dash(launch.hourly_price, an_hour)), None);
    screen.paragraph("for       ", if choice.demand.is_empty() { "-" } else { &choice.demand }, None);
    costs(screen, journal, account, launch.hourly_extra);
    if let Some((instead, saving)) = launch.instead.as_ref().zip(launch.hourly_saving) {
        let difference = if saving == 0.0 {
            "the same cost".to_owned()
        } else {
            format!("{} {}", an_hour(saving.abs()), if saving > 0.0 { "more" } else { "less" })
        };
        screen.paragraph(
            "estimate  ",
            format!("{} would have taken {}, at {difference}", against(journal.baseline), names.of(instead)),
            None,
        );
    }
    screen.heading(if choice.is_from_later {
        "The first ranking afterwards (the helper was not running at the launch)"
    } else {
        "The ranking at that moment"
    });
    screen.table(
        &[">PRIORITY", "GROUP"],
        choice
            .ranking
            .iter()
            .map(|rival| vec![rival.priority.to_string(), names.of(&rival.group).to_owned()]),
    );
}

/// For a running node whose entry has been folded away.
pub fn account(screen: &mut Screen, journal: &Journal, node: &str, account: &Account) {
    screen.heading(format!(
        "{node} is from {}, launched {} UTC",
        journal.names.of(&account.group),
        clock(account.launched)
    ));
    screen.paragraph("", "The ranking at that moment is no longer in the journal.", None);
    costs(screen, journal, Some(account), account.hourly_extra);
}
