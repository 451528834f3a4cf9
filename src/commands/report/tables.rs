//! The report as tables of text, which the terminal and the page both show.

use super::{
    HOURS_PER_MONTH, Report,
    allocation::Share,
    nodes::{Named, Sum},
};
use crate::{
    model::{Resources, text::rough},
    views::recommendation,
    views::{
        moves,
        terminal::{dollars, or_dash, percent},
    },
};

pub struct Table {
    pub title: String,
    pub headings: Vec<&'static str>,
    pub rows: Vec<Vec<String>>,
    /// On the page it comes before the lesser figures and the charts.
    pub leads: bool,
    pub rows_in_a_terminal: usize,
    /// What its less plain headings mean.
    pub key: Option<&'static str>,
}

impl Table {
    fn drop_columns_of_dashes(&mut self) {
        let is_empty =
            |index: usize| self.rows.iter().all(|row| row.get(index).is_none_or(|cell| cell == "-"));
        let empty = Vec::from_iter(
            (0..).zip(&self.headings).filter(|(index, _)| is_empty(*index)).map(|(_, heading)| *heading),
        );
        empty.into_iter().for_each(|heading| self.drop_column(heading));
    }

    fn drop_column(&mut self, heading: &str) {
        if let Some(index) = self.headings.iter().position(|own| *own == heading) {
            self.headings.remove(index);
            self.rows.iter_mut().for_each(|row| drop(row.remove(index)));
        }
    }
}

pub fn monthly(hourly: f64) -> String {
    dollars(hourly * HOURS_PER_MONTH)
}

const CHANGES_SHOWN: usize = 3;

/// Left out where no discount applies.
const DISCOUNTED: &str = ">DISCOUNTED/MONTH";

/// An hour's cost, a month's, and a month's after discounts. What is wholly unpriced is never shown as free.
fn cost_cells(hourly: f64, discounted: f64, unpriced: usize, all: usize) -> [String; 3] {
    let more = if unpriced > 0 { "+" } else { "" };
    if unpriced == all {
        ["unpriced", "-", "-"].map(str::to_owned)
    } else {
        [format!("${hourly:.4}{more}"), monthly(hourly) + more, monthly(discounted) + more]
    }
}

fn size(resources: Resources) -> String {
    format!("{:.2} CPU {:.2} GiB", resources.cpu(), resources.gib())
}

fn table<T>(
    title: &str,
    headings: &[&'static str],
    items: impl IntoIterator<Item = T>,
    row: impl Fn(T) -> Vec<String>,
) -> Table {
    Table {
        title: title.to_owned(),
        headings: headings.to_vec(),
        rows: items.into_iter().map(row).collect(),
        leads: false,
        rows_in_a_terminal: 5,
        key: None,
    }
}

fn sum_row(Named { name, sum }: &Named, extra: impl IntoIterator<Item = String>) -> Vec<String> {
    let Sum { nodes, unpriced_nodes, hourly_cost, .. } = sum;
    [name.clone(), nodes.to_string()]
        .into_iter()
        .chain(cost_cells(*hourly_cost, sum.hourly_discounted_cost, *unpriced_nodes, *nodes))
        .chain(extra)
        .collect()
}

fn shares(title: &str, heading: &'static str, shares: &[Share]) -> Table {
    table(
        title,
        &[heading, ">PODS", ">AN HOUR", ">A MONTH", DISCOUNTED, ">CPU", ">GIB", ">SLACK/MONTH"],
        shares,
        |share| {
            let [hour, month, discounted] =
                cost_cells(share.hourly_cost, share.hourly_discounted_cost, share.unpriced_pods, share.pods);
            let [cpu, gib] =
                [share.requested.cpu(), share.requested.gib()].map(|amount| format!("{amount:.1}"));
            vec![
                share.name.clone(),
                share.pods.to_string(),
                hour,
                month,
                discounted,
                cpu,
                gib,
                or_dash(share.hourly_slack_cost, monthly),
            ]
        },
    )
}

impl Report {
    fn has_discounts(&self) -> bool {
        !self.commitments.is_empty()
            || self.nodes.iter().any(|node| node.hourly_discounted_cost != node.hourly_cost)
    }

    /// Figures as `(label, value)`. Those of the whole cost start with "cost".
    pub(super) fn figures(&self) -> Vec<(&'static str, String)> {
        let Some(totals) = &self.totals else { return Vec::new() };
        let all = &totals.all;
        let [hour, month, discounted] =
            cost_cells(all.hourly_cost, all.hourly_discounted_cost, all.unpriced_nodes, all.nodes.max(1));
        let saved = crate::model::numbers::ratio(totals.hourly_saving, all.hourly_on_demand_cost);
        let utilization = all.average_utilization.zip(all.minimum_utilization);
        let figures = [
            ("cost a month", Some(month)),
            (
                if self.commitments.is_empty() {
                    "cost a month after your discounts"
                } else {
                    "cost a month with your commitments"
                },
                self.has_discounts().then_some(discounted),
            ),
            ("cost an hour", Some(hour)),
            (
                "cost a month that is idle: room on nodes that no pod requests",
                totals.hourly_idle_cost.map(monthly),
            ),
            (
                "cost a month that is idle, after your discounts and commitments",
                totals.hourly_discounted_idle_cost.filter(|_| self.has_discounts()).map(monthly),
            ),
            ("nodes", Some(all.nodes.to_string())),
            (
                "unpriced nodes, left out of all costs",
                (all.unpriced_nodes > 0).then(|| all.unpriced_nodes.to_string()),
            ),
            ("spot share of nodes", totals.spot_share.map(percent)),
            (
                "spot's saving against on-demand, a month",
                saved.map(|share| format!("{} ({})", monthly(totals.hourly_saving), percent(share))),
            ),
            ("allocated to pods, a month", totals.hourly_allocated_cost.map(monthly)),
            ("slack (requested, unused), a month", totals.hourly_slack_cost.map(monthly)),
            (
                "average (lowest) node utilization",
                utilization.map(|(average, lowest)| format!("{} ({})", percent(average), percent(lowest))),
            ),
        ];
        figures.into_iter().filter_map(|(label, value)| Some((label, value?))).collect()
    }

    /// Those that have rows: the main costs, what to change, and then the rest.
    pub(super) fn tables(&self) -> Vec<Table> {
        let mut tables =
            [self.leading_tables(), self.cost_tables(), self.waste_tables(), self.health_tables()]
                .into_iter()
                .flatten()
                .collect::<Vec<_>>();
        tables.retain(|table| !table.rows.is_empty());
        tables.iter_mut().for_each(Table::drop_columns_of_dashes);
        if !self.has_discounts() {
            tables.iter_mut().for_each(|table| table.drop_column(DISCOUNTED));
        }
        for table in tables.iter_mut().filter(|table| table.headings.contains(&"GROUP")) {
            table.rows.iter_mut().flatten().for_each(|cell| *cell = self.names.within(&*cell));
        }
        tables
    }

    fn leading_tables(&self) -> Vec<Table> {
        let label = format!("By label {}", self.allocation.label.as_deref().unwrap_or_default());
        let commitments = table(
            "Commitments",
            &["COMMITMENT", ">AN HOUR", ">A MONTH", ">USED", ">UNUSED/MONTH"],
            &self.commitments,
            |one| {
                let (hour, used) = (format!("${:.4}", one.hourly), percent(one.hourly_used / one.hourly));
                vec![one.name(), hour, monthly(one.hourly), used, monthly(one.hourly_unused())]
            },
        );
        let changes = table(
            "What to change (the command recommend has the steps)",
            &recommendation::HEADINGS,
            self.changes.iter().flatten().take(CHANGES_SHOWN),
            recommendation::row,
        );
        let all = [commitments, shares(&label, "VALUE", &self.allocation.labels), self.by_group(), changes];
        all.map(|table| Table { leads: true, rows_in_a_terminal: 10, ..table }).into()
    }

    fn by_group(&self) -> Table {
        let headings = [
            "GROUP",
            ">NODES",
            ">AN HOUR",
            ">A MONTH",
            DISCOUNTED,
            ">PRIORITY",
            ">UTIL",
            ">LOWEST",
            ">CPU USED",
            ">MEM USED",
        ];
        let rows = table("By group", &headings, &self.groups, |group| {
            let sum = &group.named.sum;
            let shares = [sum.average_utilization, sum.minimum_utilization, sum.cpu_used, sum.memory_used];
            let priority = or_dash(group.priority, |priority| priority.to_string());
            sum_row(&group.named, [priority].into_iter().chain(shares.map(|share| or_dash(share, percent))))
        });
        let key = "PRIORITY is the helper's: the highest grows first. UTIL is the share that pods request, on the mean node and on the LOWEST.";
        Table { key: Some(key), ..rows }
    }

    fn waste_tables(&self) -> Vec<Table> {
        let sizing = ["WORKLOAD", "CONTAINER", ">PODS", ">REQUESTED", ">RECOMMENDED", ">EXCESS/MONTH"];
        let sizing =
            table("Requests beside their VerticalPodAutoscalers", &sizing, &self.right_sizing, |one| {
                let (requested, recommended) = (size(one.requested), size(one.recommended));
                let excess = or_dash(one.monthly_saving, dollars);
                vec![
                    one.workload.clone(),
                    one.container.clone(),
                    one.pods.to_string(),
                    requested,
                    recommended,
                    excess,
                ]
            });
        let flagged = self.groups.iter().filter(|group| !group.flags.is_empty());
        let flagged =
            table("Flagged groups", &["GROUP", ">NODES", ">UTILIZATION", "FLAGS"], flagged, |group| {
                let Named { name, sum } = &group.named;
                vec![
                    name.clone(),
                    sum.nodes.to_string(),
                    or_dash(sum.average_utilization, percent),
                    group.flags.join(", "),
                ]
            });
        let staying = moves::staying(self.return_to_spot.fates(false).into_values(), &self.names);
        vec![
            Table {
                key: Some(
                    "EXCESS is the cost of what is requested beyond that. Only a node that goes saves any of it.",
                ),
                ..sizing
            },
            flagged,
            table(moves::STAYING_TITLE, &moves::STAYING_HEADINGS, staying, |row| row),
        ]
    }

    fn cost_tables(&self) -> Vec<Table> {
        let text = |value: Option<&dyn ToString>| or_dash(value, ToString::to_string);
        vec![
            table("By zone", &["ZONE", ">NODES", ">AN HOUR", ">A MONTH", DISCOUNTED], &self.zones, |zone| {
                sum_row(zone, [])
            }),
            table(
                "By market",
                &["MARKET", ">NODES", ">AN HOUR", ">A MONTH", DISCOUNTED],
                &self.markets,
                |market| sum_row(market, []),
            ),
            shares("By namespace", "NAMESPACE", &self.allocation.namespaces),
            shares("By workload", "WORKLOAD", &self.allocation.workloads),
            table(
                "By node",
                &["NODE", "TYPE", "ZONE", "MARKET", ">AN HOUR", ">A MONTH", DISCOUNTED, ">UTIL"],
                &self.nodes,
                |node| {
                    let pool = [
                        node.instance_type.as_ref().map(|t| t as _),
                        node.zone.as_ref().map(|z| z as _),
                        node.market.as_ref().map(|m| m as _),
                    ]
                    .map(text);
                    let costs = cost_cells(
                        node.hourly_cost.unwrap_or(0.0),
                        node.hourly_discounted_cost.unwrap_or(0.0),
                        usize::from(node.hourly_cost.is_none()),
                        1,
                    );
                    [node.name.clone()]
                        .into_iter()
                        .chain(pool)
                        .chain(costs)
                        .chain([or_dash(node.utilization, percent)])
                        .collect()
                },
            ),
            table(
                "Notes on prices",
                &["NODE", "NOTE"],
                self.nodes.iter().filter_map(|node| Some((&node.name, node.note?))),
                |(name, note)| vec![name.clone(), note.to_owned()],
            ),
        ]
    }

    fn health_tables(&self) -> Vec<Table> {
        let health = &self.health;
        let counts = [
            ("launched", health.launched),
            ("failed launches", health.failed_launches),
            ("terminated", health.terminated),
            ("of those, interrupted", health.interrupted),
        ];
        let known = counts.into_iter().filter_map(|(what, count)| Some((what, count?)));
        vec![
            table(
                &format!("Scaling since {:.0}", health.since),
                &["NODES", ">COUNT"],
                known,
                |(what, count)| vec![what.to_owned(), count.to_string()],
            ),
            table("Pending pods", &["POD", ">WAITED", "STATE"], &health.pending_pods, |pod| {
                let waited = rough(jiff::SignedDuration::from_secs(pod.waited_seconds));
                vec![
                    pod.name.clone(),
                    waited,
                    (if pod.has_node { "starting on its node" } else { "with no node" }).to_owned(),
                ]
            }),
            table(
                "Container restarts",
                &["WORKLOAD", ">RESTARTS", ">PODS RESTARTED IN WINDOW"],
                &health.restarts,
                |one| {
                    vec![one.workload.clone(), one.restarts.to_string(), one.pods_restarted_since.to_string()]
                },
            ),
        ]
    }
}
