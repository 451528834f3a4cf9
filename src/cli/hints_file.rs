//! `--hints FILE`: a trial of hints, and of the flags that stand beside them in the chart's values.

use crate::{
    inputs::{
        hints::{Hints, chart_flags},
        snapshot::Snapshot,
    },
    sources::file,
};
use anyhow::bail;
use clap::{Args, Command};
use std::{
    path::{Path, PathBuf},
    sync::Arc,
};

/// What a ConfigMap can hold, with room for the manifest around it.
const MAX_MIB: u64 = 2;

#[derive(Args, Debug, Default)]
pub struct HintsFile {
    /// Use the hints in this file in place of the cluster's; the chart's values also give their flags
    #[arg(long, value_name = "FILE")]
    hints: Option<PathBuf>,
    #[arg(skip)]
    read: Option<Arc<Hints>>,
}

impl HintsFile {
    /// Reads the file, which may be a pipe and so is read only once. Gives its flags, each as a long name and a value.
    pub fn read(&mut self, controller: &Command) -> anyhow::Result<Vec<(String, String)>> {
        let Some(path) = &self.hints else { return Ok(Vec::new()) };
        let text = file::read(path, MAX_MIB)?;
        let hints = self.read.insert(Hints::from_file(&text).into());
        // A trial of hints that quietly left some out would mislead.
        if let Some(first) = hints.problems.first() {
            bail!("{}: {first} (`ca-priority-helper lint` lists every problem)", file::name(path));
        }
        let flags = Vec::from_iter(chart_flags(&text));
        let is_known = |name: &str| controller.get_arguments().any(|flag| flag.get_long() == Some(name));
        if let Some((name, _)) = flags.iter().find(|(name, _)| !is_known(name)) {
            bail!(
                "{}: flags has {name:?}, which is no flag of the controller; `ca-priority-helper --help` lists them",
                file::name(path)
            );
        }
        Ok(flags)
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
