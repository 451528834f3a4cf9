//! The source keeps to the tree that `src/lib.rs` draws.

use crate::support::repo;
use regex::Regex;
use std::{
    collections::{BTreeMap, BTreeSet},
    fs,
    path::Path,
};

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

/// The files and folders that each one in `folder` imports from beside itself, also through its `mod.rs`.
fn imports_among(folder: &Path) -> BTreeMap<String, BTreeSet<String>> {
    let (files, words) = (code_in(folder), Regex::new(r"\w+").unwrap());
    let part_of = |file: &str| {
        let inner = Path::new(file).strip_prefix(folder).unwrap().iter().next().unwrap();
        Path::new(inner).file_stem().unwrap().to_str().unwrap().to_owned()
    };
    let mut homes = BTreeMap::from_iter(files.iter().map(|(file, _)| (part_of(file), part_of(file))));
    let own = &files.iter().find(|(file, _)| part_of(file) == "mod").unwrap().1;
    for (_, [part, names]) in
        Regex::new(r"use (\w+)::([^;]*);").unwrap().captures_iter(own).map(|one| one.extract())
    {
        if homes.contains_key(part) {
            homes.extend(words.find_iter(names).map(|name| (name.as_str().to_owned(), part.to_owned())));
        }
    }
    let name = folder.file_name().unwrap().to_str().unwrap();
    let (list, inner) = (r"(\{(?:[^{}]|\{[^{}]*\})*\}|\w+)", Regex::new(r"::(\{[^{}]*\}|\w+)").unwrap());
    let mut imports = BTreeMap::<_, BTreeSet<_>>::new();
    for (file, code) in files.iter().filter(|(file, _)| part_of(file) != "mod") {
        let path = Path::new(file.trim_end_matches("/mod.rs"));
        let start = if path.parent() == Some(folder) { format!("(?:super|{name})") } else { name.to_owned() };
        for found in Regex::new(&format!(r"\b{start}::{list}")).unwrap().captures_iter(code) {
            let outer = inner.replace_all(&found[1], "");
            let parts = words.find_iter(&outer).filter_map(|word| homes.get(word.as_str()));
            imports
                .entry(part_of(file))
                .or_default()
                .extend(parts.filter(|part| **part != part_of(file)).cloned());
        }
    }
    imports
}

#[test]
fn no_files_of_a_room_import_each_other_in_a_circle() {
    // The plain data of `model` refers to itself freely.
    let rooms = LEVELS.concat().into_iter().filter(|room| *room != "model");
    for room in rooms.chain(["moves/planner", "ranking/score"]) {
        let mut imports = imports_among(&repo("src").join(room));
        while let Some(leaf) = imports
            .iter()
            .find(|(_, used)| used.iter().all(|part| !imports.contains_key(part)))
            .map(|(part, _)| part.clone())
        {
            imports.remove(&leaf);
        }
        assert!(imports.is_empty(), "{room}: {imports:?}");
    }
}
