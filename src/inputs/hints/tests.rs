use super::*;

fn read(key: &str, text: &str) -> Hints {
    Hints::from_data(&BTreeMap::from([(key.to_owned(), text.to_owned())]), &HintTexts::new())
}

fn bonuses(hints: &Hints) -> Vec<(i64, &str)> {
    hints.bonus.hints().iter().map(|hint| (hint.value, &*hint.pattern)).collect()
}

fn only_problem(hints: &Hints) -> String {
    assert_eq!(hints.problems.len(), 1, "{:?}", hints.problems);
    hints.problems[0].to_string()
}

#[test]
fn hints_are_read_as_people_type_them() {
    for text in [
        "200: ['^a', b]",
        "\u{feff}\"200\":\r\n- ^a\r\n- b\r\n",
        "200: ^a\n'200': b\n300:\n",
        "---\n+200: [^a]\n---\n200.0:\n  - b # why\n  -\n",
        "{\"200\": [\"^a\", \"b\"]}",
        "200:\n\u{a0}\u{a0}- ^a\n\u{a0}\u{a0}- b",
        "200\u{fffd}:\u{fffd}\n\u{fffd}\u{fffd}- ^a\n\u{fffd}\u{fffd}-\u{fffd}b # caf\u{fffd}",
    ] {
        let hints = read("bonus", text);
        assert_eq!(
            (bonuses(&hints), &hints.problems[..]),
            (vec![(200, "^a"), (200, "b")], &[][..]),
            "{text:?}"
        );
    }
    for empty in ["", "\n", "# none yet\n", "{}", "null"] {
        let hints = read("bonus", empty);
        assert_eq!((bonuses(&hints), &hints.problems[..]), (vec![], &[][..]), "{empty:?}");
    }
}

#[test]
fn a_bad_entry_is_skipped_alone_with_its_line() {
    let long = format!("2: '{}'", "a".repeat(1025));
    for (bad, says) in [
        ("2: 'a**'", "pattern 'a**' is skipped"),
        ("two: b", "\"two\" is not a whole number"),
        ("1.000: b", "not a whole number"),
        ("2: ‘b’", "curly quotes"),
        ("2: ''", "it is empty"),
        ("2: [[a-z]]", "single quotes"),
        (&long, "limit of 1 KiB"),
    ] {
        let hints = read("bonus", &format!("1: a\n{bad}\n3: c"));
        assert_eq!(bonuses(&hints), [(1, "a"), (3, "c")]);
        let problem = only_problem(&hints);
        assert!(problem.starts_with("bonus, line 2: ") && problem.contains(says), "{problem}");
    }
}

#[test]
fn a_key_that_does_not_parse_keeps_its_last_good_value() {
    let good = read("bonus", "1: a").texts;
    let too_many = format!("1: [{}]", vec!["a"; 2001].join(","));
    let aliases: String = (1..30).map(|n| format!("{n}: &a{n} [*a{0}, *a{0}]\n", n - 1)).collect();
    for (broken, says) in [
        ("1: [a", "not valid YAML"),
        ("- a", "expected numbers with patterns"),
        (&too_many, "limit of 2000 patterns"),
        (&format!("0: &a0 x\n{aliases}"), "over 8 MiB"),
        (&"[".repeat(100), "levels deep"),
    ] {
        let data = [("bonus", broken), ("malus", "5: m")].map(|(k, v)| (k.to_owned(), v.to_owned()));
        let hints = Hints::from_data(&data.into(), &good);
        assert_eq!((bonuses(&hints), hints.malus.hints().len()), (vec![(1, "a")], 1));
        let problem = only_problem(&hints);
        assert!(problem.contains(says) && problem.contains("last good value"), "{problem}");
    }
}

#[test]
fn a_bad_rule_is_skipped_alone() {
    for (bad, says) in [
        ("{match: {nodegrop: a}, bonus: 1}", "did you mean \"nodegroup\""),
        ("{match: {zone: }, bonus: 1}", "zone is empty"),
        ("{match: , bonus: 1}", "match is empty"),
        ("{bonus: 1}", "no match"),
        ("{match: {}, bonus: 1, malus: 1}", "exactly one"),
        ("{match: {market: cheap}, bonus: 1}", "spot or on-demand"),
        ("{match: {}, discount: 0.28}", "such as 28%"),
        ("{match: {}, priority: -1}", "0 or more"),
        ("{match: {}, bonus: 1, until: 01/02/2027}", "is not a time"),
    ] {
        let hints = read("rules", &format!("- {{match: {{}}, discount: 28 %}}\n- {bad}"));
        assert_eq!(hints.rules.iter().map(|rule| rule.effect).collect::<Vec<_>>(), [Effect::Discount(0.28)]);
        let problem = only_problem(&hints);
        assert!(
            problem.starts_with("rules, line 2: rule 2 is skipped") && problem.contains(says),
            "{problem}"
        );
    }
}

#[test]
fn until_takes_the_usual_spellings_of_a_time() {
    for until in ["2027-03-01T00:00:00Z", "2027-03-01", "2027-03-01 00:00", "'2027-03-01T01:00:00+01:00'"] {
        let hints = read("rules", &format!("- match: {{}}\n  bonus: 1\n  until: {until}"));
        assert_eq!(hints.rules[0].until, "2027-03-01T00:00:00Z".parse().ok(), "{until}");
    }
}

#[test]
fn a_file_reports_its_own_line_numbers() {
    for (text, line) in [
        ("# top\nbonus:\n  1: a\n  2: '('\n", 4),
        ("bonus: |\n  1: a\n\n  2: '('\n", 4),
        ("bonus: |\n\n  # why\n  1: a\n  2: '('\n", 5),
        ("kind: Namespace\n---\nkind: ConfigMap\ndata:\n  bonus: |\n    1: a\n    2: '('\n", 7),
    ] {
        let hints = Hints::from_file(text);
        assert_eq!(bonuses(&hints), [(1, "a")]);
        assert!(
            only_problem(&hints).starts_with(&format!("bonus, line {line}: ")),
            "{text}: {:?}",
            hints.problems
        );
        assert_eq!(bonuses(&Hints::from_texts(&hints.texts)), [(1, "a")]);
    }
}

#[test]
fn a_file_that_would_not_apply_is_a_problem() {
    for (text, says) in [
        ("priority:\n  1: a", "did you mean \"priorities\""),
        ("kind: ConfigMap\ndata:\n  bonus:\n    1: a", "write \"bonus: |\""),
        ("kind: ConfigMap\ndate:\n  bonus: '1: a'", "did you mean \"data\""),
        ("kind: Deployment", "no ConfigMap"),
        ("just words", "expected the keys"),
    ] {
        assert!(only_problem(&Hints::from_file(text)).contains(says), "{text}");
    }
}

#[test]
fn the_charts_values_are_read_with_their_own_line_numbers() {
    let hints = Hints::from_file(
        "clusterName: prod\nhints:\n  tiers: |\n    50: [a]\n    10: ['(']\n  bonus: {5: b}\nrules: []\nhint: {}\n",
    );
    assert_eq!(
        (hints.pattern_count(), Vec::from_iter(hints.problems.iter().filter_map(|problem| problem.line))),
        (2, vec![5, 7, 8])
    );
    let defaults = Hints::from_file(include_str!("../../../charts/ca-priority-helper/values.yaml"));
    assert!(defaults.is_empty() && defaults.problems.is_empty(), "{:?}", defaults.problems);
}
