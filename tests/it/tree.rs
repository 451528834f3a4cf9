//! The source keeps to the tree that `src/lib.rs` draws.

use crate::support::repo;
use regex::Regex;
use std::{collections::BTreeSet, fs, path::Path};

/// From the top down.
const LEVELS: [&[&str]; 12] = [
    &["cli"],
    &["controller", "commands"],
    &["sources", "views"],
    &["aws", "cluster"],
    &["recommendation"],
    &["simulation"],
    &["journal"],
    &["moves"],
    &["ranking"],
    &["scheduling", "pricing"],
    &["inputs"],
    &["model"],
];

/// Each file's code, without its comments and its tests.
fn code_in(folder: &Path) -> Vec<(String, String)> {
    let read = |entry: std::io::Result<fs::DirEntry>| {
        let path = entry.unwrap().path();
        if path.file_stem().unwrap() == "tests" || path.extension().is_some_and(|extension| extension == "gz")
        {
            return Vec::new();
        } else if path.is_dir() {
            return code_in(&path);
        }
        let text = fs::read_to_string(&path).unwrap();
        let lines = text.split("#[cfg(test)]\nmod tests {").next().unwrap().lines();
        vec![(
            path.display().to_string(),
            lines.filter(|line| !line.trim_start().starts_with("//")).collect(),
        )]
    };
    fs::read_dir(folder).unwrap().flat_map(read).collect()
}

#[test]
fn imports_point_down_and_nothing_lies_beside_the_rooms() {
    let entries =
        fs::read_dir(repo("src")).unwrap().map(|entry| entry.unwrap().file_name().into_string().unwrap());
    let expected = LEVELS.concat().into_iter().chain(["lib.rs", "main.rs"]).map(str::to_owned);
    assert_eq!(entries.collect::<BTreeSet<_>>(), expected.collect());

    for (level, rooms) in LEVELS.iter().enumerate() {
        for room in *rooms {
            let barred: Vec<_> =
                LEVELS[..=level].concat().into_iter().filter(|other| other != room).chain(["main"]).collect();
            let import = Regex::new(&format!(r"crate::(\{{([^;]*[ ,])?)?({})\b", barred.join("|"))).unwrap();
            for (file, code) in code_in(&repo("src").join(room)) {
                assert_eq!(import.find(&code).map(|found| found.as_str()), None, "{file}");
            }
        }
    }
}

#[test]
fn libraries_and_io_stay_in_their_rooms() {
    let with_io = ["cli", "controller", "commands", "sources", "aws", "cluster"];
    for (pattern, allowed) in [
        (r"\b(kube|k8s_openapi)::", &["cluster"][..]),
        (r"\baws_(sdk|config|smithy)\w*::", &["aws"]),
        (r"\bclap::", &["cli"]),
        (r"\b(tokio|tracing|fs|io|env|net)::|::now\(\)", &with_io),
    ] {
        let pattern = Regex::new(pattern).unwrap();
        for room in LEVELS.concat().into_iter().filter(|room| !allowed.contains(room)) {
            for (file, code) in code_in(&repo("src").join(room)) {
                assert_eq!(pattern.find(&code).map(|found| found.as_str()), None, "{file}");
            }
        }
    }
}
