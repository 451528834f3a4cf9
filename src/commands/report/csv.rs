//! The costs as one table for a spreadsheet. The rows of each `kind` add up to the total.

use super::{HOURS_PER_MONTH, Report, allocation::Share, nodes::Sum};
use serde::Serialize;
use std::io;

#[derive(Default, Serialize)]
struct Row {
    kind: &'static str,
    name: Text,
    hourly_cost: Option<f64>,
    monthly_cost: Option<f64>,
    hourly_on_demand_cost: Option<f64>,
    hourly_slack_cost: Option<f64>,
    nodes: Option<usize>,
    pods: Option<usize>,
    unpriced: Option<usize>,
    utilization: Option<f64>,
    group: Text,
    instance_type: Text,
    zone: Text,
    market: Text,
    note: Text,
    hourly_discounted_cost: Option<f64>,
}

/// Outside text, which a spreadsheet must not take for a formula.
#[derive(Default, Serialize)]
struct Text(String);

fn text(value: Option<impl ToString>) -> Text {
    let text =
        value.map(|value| crate::model::text::one_line(&value.to_string()).into_owned()).unwrap_or_default();
    // Where a spreadsheet splits at semicolons, what follows one starts a cell too.
    let guard = |part: &str| {
        format!(
            "{}{part}",
            if part.trim_start_matches([' ', '"']).starts_with(['=', '+', '-', '@']) { "'" } else { "" }
        )
    };
    Text(text.split_inclusive(';').map(guard).collect())
}

fn costed(kind: &'static str, name: &str, hourly_cost: Option<f64>) -> Row {
    Row {
        kind,
        name: text(Some(name)),
        hourly_cost,
        monthly_cost: hourly_cost.map(|cost| cost * HOURS_PER_MONTH),
        ..Row::default()
    }
}

fn of_sum(kind: &'static str, name: &str, sum: &Sum) -> Row {
    let is_priced = sum.nodes == 0 || sum.unpriced_nodes < sum.nodes;
    Row {
        hourly_on_demand_cost: is_priced.then_some(sum.hourly_on_demand_cost),
        hourly_discounted_cost: is_priced.then_some(sum.hourly_discounted_cost),
        nodes: Some(sum.nodes),
        unpriced: Some(sum.unpriced_nodes),
        utilization: sum.average_utilization,
        ..costed(kind, name, is_priced.then_some(sum.hourly_cost))
    }
}

fn of_share(kind: &'static str, share: &Share) -> Row {
    Row {
        hourly_slack_cost: share.hourly_slack_cost,
        hourly_discounted_cost: (share.unpriced_pods < share.pods).then_some(share.hourly_discounted_cost),
        pods: Some(share.pods),
        unpriced: Some(share.unpriced_pods),
        ..costed(kind, &share.name, (share.unpriced_pods < share.pods).then_some(share.hourly_cost))
    }
}

impl Report {
    pub fn write_csv(&self, out: &mut dyn io::Write) -> io::Result<()> {
        let mut rows: Vec<Row> =
            self.totals.iter().map(|totals| of_sum("total", "total", &totals.all)).collect();
        rows.extend(self.groups.iter().map(|group| Row {
            note: text(Some(group.flags.join(" "))),
            ..of_sum("group", &group.named.name, &group.named.sum)
        }));
        for (kind, sums) in [("zone", &self.zones), ("market", &self.markets)] {
            rows.extend(sums.iter().map(|named| of_sum(kind, &named.name, &named.sum)));
        }
        let allocation = &self.allocation;
        for (kind, shares) in [
            ("namespace", &allocation.namespaces),
            ("workload", &allocation.workloads),
            ("label", &allocation.labels),
        ] {
            rows.extend(shares.iter().map(|share| of_share(kind, share)));
            let idle = self
                .totals
                .as_ref()
                .and_then(|totals| totals.hourly_idle_cost)
                .filter(|_| kind != "label" || allocation.label.is_some());
            let hourly_discounted_cost =
                self.totals.as_ref().and_then(|totals| totals.hourly_discounted_idle_cost);
            rows.extend(
                idle.map(|idle| Row { hourly_discounted_cost, ..costed(kind, "(idle)", Some(idle)) }),
            );
        }
        rows.extend(self.nodes.iter().map(|node| Row {
            hourly_on_demand_cost: node.hourly_on_demand_cost,
            unpriced: Some(node.hourly_cost.is_none().into()),
            hourly_discounted_cost: node.hourly_discounted_cost,
            utilization: node.utilization,
            group: text(node.group.as_ref()),
            instance_type: text(node.instance_type.as_ref()),
            zone: text(node.zone.as_ref()),
            market: text(node.market),
            note: text(node.note),
            ..costed("node", &node.name, node.hourly_cost)
        }));
        rows.extend(
            self.missing
                .iter()
                .map(|(part, why)| Row { note: text(Some(why)), ..costed("missing", part, None) }),
        );

        let mut writer = csv::Writer::from_writer(Vec::new());
        rows.iter().try_for_each(|row| writer.serialize(row))?;
        out.write_all(&writer.into_inner().map_err(|error| error.into_error())?)
    }
}
