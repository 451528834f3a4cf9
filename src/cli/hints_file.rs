//! `--hints FILE`: a trial of hints, and of the flags that stand beside them in the chart's values.

use crate::{
    inputs::{
        hints::{Hints, chart_flags},
        snapshot::Snapshot,
    },
    sources::file,
};
use anyhow::bail;
use clap::{ArgMatches, Args, Command, parser::ValueSource};
use std::{
    path::{Path, PathBuf},
    sync::Arc,
};

/// What a ConfigMap can hold, with room for the manifest around it.
const MAX_MIB: u64 = 2;
/// These say how the controller runs in its pod, and nothing about what it decides.
const OF_THE_POD: [&str; 4] = ["kubeconfig", "context", "log-format", "v"];

#[derive(Args, Debug, Default)]
pub struct HintsFile {
    /// Use the hints in this file in place of the cluster's; the chart's values also give their flags
    #[arg(long, value_name = "FILE")]
    hints: Option<PathBuf>,
    #[arg(skip)]
    read: Option<Arc<Hints>>,
}

impl HintsFile {
    /// Reads the file, which may be a pipe and so is read only once. Gives those of its flags that `command` takes and that the user did not type.
    pub fn read(
        &mut self,
        controller: &Command,
        command: &Command,
        typed: &ArgMatches,
    ) -> anyhow::Result<Vec<String>> {
        let Some(path) = &self.hints else { return Ok(Vec::new()) };
        let text = file::read(path, MAX_MIB)?;
        let hints = self.read.insert(Hints::from_file(&text).into());
        // A trial of hints that quietly left some out would mislead.
        if let Some(first) = hints.problems.first() {
            bail!("{}: {first} (`ca-priority-helper lint` lists every problem)", file::name(path));
        }
        let mut arguments = Vec::new();
        for (name, value) in chart_flags(&text) {
            let is_it = |flag: &&clap::Arg| flag.get_long() == Some(&name);
            if !controller.get_arguments().any(|flag| is_it(&flag)) {
                bail!(
                    "{}: flags has {name:?}, which is no flag of the controller; `ca-priority-helper --help` lists them",
                    file::name(path)
                );
            }
            let taken = command.get_arguments().find(is_it).filter(|_| !OF_THE_POD.contains(&&*name));
            if taken.is_some_and(|flag| {
                typed.value_source(flag.get_id().as_str()) != Some(ValueSource::CommandLine)
            }) {
                arguments.push(format!("--{name}={value}"));
            }
        }
        Ok(arguments)
    }

    pub fn apply_to(&self, snapshot: &mut Snapshot) {
        if let Some(hints) = &self.read {
            snapshot.hints = hints.clone();
        }
    }
}

pub fn hints_file(path: &Path) -> anyhow::Result<Hints> {
    Ok(Hints::from_file(&file::read(path, MAX_MIB)?))
}
