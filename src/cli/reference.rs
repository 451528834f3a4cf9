//! Keeps docs/flags.md the same as the flags themselves.

use clap::{Arg, Command};

const INTRODUCTION: &str = "<!-- Made from the code by `make generated`. -->
# Flags

With no command, `ca-priority-helper` runs the controller. Every command takes the connection,
discovery, scoring, failures, moves and logging flags after its name. Durations are Go's (`90s`, `1h30m`, `0s`).
A boolean is given bare, or as `=true` or `=false`. Results go to stdout, and logs and progress to
stderr. The exit code is 0 on success, 1 on a failure or a finding, and 2 on wrong usage.

The region, credentials and endpoint come from the AWS SDK's default chain (`AWS_REGION`,
`AWS_PROFILE`, `AWS_ENDPOINT_URL`). `HTTPS_PROXY`, `NO_PROXY`, `SSL_CERT_FILE`, `KUBECONFIG` and
`NO_COLOR` are honoured, and `POD_NAME` starts the identity in the Lease.
";

fn row(arg: &Arg) -> String {
    let help = arg.get_help().unwrap_or_else(|| panic!("{} has no help", arg.get_id())).to_string();
    let (help, stated) = help
        .split_once(" [default: ")
        .map_or((&*help, None), |(help, default)| (help, default.strip_suffix(']')));
    let default =
        stated.or(arg.get_default_values().first().and_then(|value| value.to_str())).unwrap_or_default();
    let choices: Vec<_> = arg.get_possible_values().iter().map(|value| value.get_name().to_owned()).collect();
    let value = match arg.get_value_names() {
        _ if !arg.get_action().takes_values() => String::new(),
        _ if (2..=4).contains(&choices.len()) => choices.join("|"),
        names => names.and_then(|names| names.first()).map(ToString::to_string).unwrap_or_default(),
    };
    let names = arg
        .get_short()
        .map(|short| format!("-{short},"))
        .into_iter()
        .chain(arg.get_long().map(|long| format!("--{long}")));
    let flag = names.chain([value]).collect::<Vec<_>>().join(" ").replace(" BOOL", "[=BOOL]");
    let variable = arg.get_env().map(|name| format!(" (or `{}`)", name.display())).unwrap_or_default();
    let cells = [format!("`{}`{variable}", flag.trim()), default.to_owned(), help.to_owned()];
    format!("| {} |\n", cells.map(|cell| cell.replace('|', "\\|")).join(" | "))
}

fn section(title: &str, command: &Command, heading: Option<&str>) -> String {
    let rows: String = command
        .get_arguments()
        .filter(|arg| !arg.is_hide_set() && arg.get_help_heading() == heading)
        .map(row)
        .collect();
    let table =
        if rows.is_empty() { rows } else { format!("\n| Flag | Default | Meaning |\n|---|---|---|\n{rows}") };
    format!("\n## {title}\n{table}")
}

#[test]
fn docs_flags_is_up_to_date() {
    let command = super::command();
    let mut page = INTRODUCTION.to_owned();
    for heading in [
        "Connection",
        "Discovery",
        "Scoring",
        "Failures",
        "Moves",
        "Logging",
        "Controller",
        "Leader election",
    ] {
        page += &section(heading, &command, Some(heading));
    }
    for subcommand in command.get_subcommands().filter(|one| !one.is_hide_set()) {
        page += &section(
            &format!("`{}`\n\n{}.", subcommand.get_name(), subcommand.get_about().unwrap()),
            subcommand,
            None,
        );
    }
    let (heading, simulate) = (super::simulate::FOR_BENCHMARKS, command.find_subcommand("simulate").unwrap());
    page += &section(&format!("{heading}\n\nOnly `simulate` takes these."), simulate, Some(heading));
    let flags = command.get_arguments().filter(|arg| !arg.is_hide_set() && arg.get_help_heading().is_some());
    flags.for_each(|arg| {
        assert!(page.contains(&row(arg)), "{} is under no heading of this page", arg.get_id())
    });
    let path = concat!(env!("CARGO_MANIFEST_DIR"), "/docs/flags.md");
    if std::env::var_os("UPDATE_GENERATED").is_some() {
        std::fs::write(path, &page).unwrap();
    }
    assert!(std::fs::read_to_string(path).unwrap() == page, "run `make generated`");
    command.debug_assert();
}
