//! The examples at the end of each `--help`.

/// By command. The controller's has no name.
pub const EXAMPLES: &[(&str, &[(&str, &str)])] = &[
    (
        "",
        &[
            ("recommend --demo", "See what it would change in an example cluster"),
            ("plan --demo", "See a ranking; needs no cluster"),
            (
                "--dry-run --auto-discover-asg-by-tags=asg:tag=k8s.io/cluster-autoscaler/prod",
                "Run the controller, writing nothing",
            ),
        ],
    ),
    (
        "plan",
        &[
            ("plan", "What grows next, and why"),
            ("plan --group spot-general", "Every number behind one group"),
            ("plan --hints values.yaml --diff", "What other hints would change"),
        ],
    ),
    (
        "recommend",
        &[
            ("recommend", "What to change, in dollars"),
            ("recommend -o terraform > groups.tf", "The new groups, ready to paste"),
        ],
    ),
    ("history", &[("history --since 12h", "What happened last night, and what it cost")]),
    ("why", &[("why ip-10-0-1-23.ec2.internal", "Why this node is on-demand, and what keeps it")]),
    ("snapshot", &[("snapshot > fleet.json", "Save the inputs, to replay with plan --from fleet.json")]),
    (
        "lint",
        &[("lint values.yaml --from fleet.json", "Check the chart's hints, and that each matches a group")],
    ),
    (
        "doctor",
        &[(
            "doctor --service-account ca-priority-helper",
            "Check the set-up, with the pods' Kubernetes permissions",
        )],
    ),
    (
        "simulate",
        &[
            ("simulate --hints values.yaml", "The bill with these hints, beside that of your own table"),
            ("simulate --swing 40-100", "The same for a cluster that falls to 40% at night"),
        ],
    ),
    ("report", &[("report --by-label team -o html > report.html", "Costs for each team, as one page")]),
];

pub fn of(command: &str) -> Option<String> {
    let (_, examples) = EXAMPLES.iter().find(|(name, _)| *name == command)?;
    let example = |(args, what): &(&str, &str)| format!("\n  # {what}\n  {} {args}", env!("CARGO_PKG_NAME"));
    Some(format!("Examples:{}", examples.iter().map(example).collect::<String>()))
}

#[cfg(test)]
mod tests {
    #[test]
    fn each_example_is_valid_and_is_in_its_commands_help() {
        for (name, examples) in super::EXAMPLES {
            let help = crate::cli::command()
                .try_get_matches_from(format!("x {name} --help").split_whitespace())
                .unwrap_err()
                .to_string();
            for (args, what) in *examples {
                let words = args.split(' ').take_while(|word| *word != ">");
                crate::cli::command().try_get_matches_from(["x"].into_iter().chain(words)).unwrap();
                assert!(help.contains(what), "{help}");
            }
        }
    }
}
