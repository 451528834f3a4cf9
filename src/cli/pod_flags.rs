//! The flags of the controller that runs in this same pod, for a command that is run with `kubectl exec`.

use std::{fs, path::Path};

const POD_NAME: &str = "POD_NAME";

fn words(path: &Path) -> Vec<String> {
    let text = String::from_utf8_lossy(&fs::read(path).unwrap_or_default()).into_owned();
    text.split_terminator('\0').map(str::to_owned).collect()
}

/// Each as its long name and its value. The pod's account may not read its own Deployment, so they come from the process.
pub fn of_the_controller(controller: &clap::Command) -> Vec<(String, String)> {
    let Ok(pod) = std::env::var(POD_NAME) else { return Vec::new() };
    let processes = fs::read_dir("/proc").into_iter().flatten().flatten().map(|entry| entry.path());
    let mut in_this_pod =
        processes.filter(|path| words(&path.join("environ")).contains(&format!("{POD_NAME}={pod}")));
    let is_the_controller = |matches: &clap::ArgMatches| {
        matches.subcommand().is_none() && matches.contains_id("auto_discover_asg_by_tags")
    };
    let parse =
        |path: std::path::PathBuf| controller.clone().try_get_matches_from(words(&path.join("cmdline"))).ok();
    let Some(matches) = in_this_pod.find_map(|path| parse(path).filter(is_the_controller)) else {
        return Vec::new();
    };

    let mut flags = Vec::new();
    for flag in controller.get_arguments().filter(|flag| super::is_typed(flag, &matches)) {
        let values = matches.get_raw(flag.get_id().as_str()).into_iter().flatten();
        flags.extend(
            values.filter_map(|value| Some((flag.get_long()?.to_owned(), value.to_str()?.to_owned()))),
        );
    }
    flags
}
