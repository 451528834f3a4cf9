//! Flags, and the commands that need no cluster.

use crate::support::{
    aws::World,
    helper::{Ran, isolated, run},
    repo,
    rig::Rig,
};
use serde_json::{Value, json};
use std::process::Stdio;

async fn ran(args: &[&str]) -> Ran {
    run(isolated().current_dir(repo("")).args(args)).await
}

fn file(content: impl AsRef<[u8]>) -> tempfile::NamedTempFile {
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, content).unwrap();
    file
}

fn path(file: &tempfile::NamedTempFile) -> &str {
    file.path().to_str().unwrap()
}

#[tokio::test]
async fn wrong_usage_exits_at_once_and_names_the_cause() {
    const TAGS: &str = "--auto-discover-asg-by-tags=asg:a";
    for (args, code, says) in [
        (&[][..], 2, "give --auto-discover-asg-by-tags"),
        (&["--auto-discover-asg-by-tags=a=b"], 2, "must start with \"asg:\""),
        (&[TAGS, "--base-priorty=1"], 2, "--base-priority"),
        (&[TAGS, "--pricer-refresh-interval=10"], 2, "such as 90s"),
        (&[TAGS, "--pricer-refresh-interval=0s"], 2, "above zero"),
        (&[TAGS, "--leader-elect=maybe"], 2, "true or false"),
        (&[TAGS, "--leader-elect-renew-deadline=15s"], 2, "must be below --leader-elect-lease-duration"),
        (&[TAGS, "--leader-elect-retry-period=10s"], 2, "must be below --leader-elect-renew-deadline"),
        (&[TAGS, "--output-configmap=a,b"], 2, "Kubernetes name"),
        (&[TAGS, "--hints-configmap=x", "--output-configmap=x"], 2, "must differ"),
        (&[TAGS], 1, "set AWS_REGION"),
        (&["plan", "--demo", "-o", "yaml", "--group", "x"], 2, "whole document"),
        (&["plan", "--demo", "--group", "spot-m5-z"], 1, "did you mean \"spot-m5-"),
        (&["plan", "--from", "nowhere.json"], 1, "cannot read nowhere.json"),
        (&["plan", "--from", "Cargo.toml"], 1, "cannot use Cargo.toml: it is not valid JSON"),
        (&["simulate", "--demo", "--nodes=5001"], 2, "5000"),
        (&["report", "--low-utilization=90%"], 2, "must not be above"),
    ] {
        ran(args).await.fails(code, says);
    }
    run(isolated().env("AWS_REGION", "us-east-1").args([TAGS, "--kubeconfig=nowhere"]))
        .await
        .fails(1, "check --kubeconfig");
}

#[tokio::test]
async fn every_flag_of_the_go_helper_is_taken() {
    let rig = Rig::new(World::small()).await;
    let flags = "--context=local --output-configmap=cluster-autoscaler-priority-expander --hints-configmap other --base-priority 2000 \
        --bonus-for-spot=-5 --malus-for-ondemand -1 --malus-for-probability=1 --malus-for-nodes-distribution=1 \
        --malus-for-nodes-distribution-az-only=1 --malus-for-price=0 --ignore-availability-zones=false --ignore-availability-zones \
        --spot-advisor-refresh-interval=1h30m --asg-discoverer-refresh-interval=90s --pricer-refresh-interval=10m0s \
        --scorer-refresh-interval=1.5h --leader-elect=true --leader-elect-lease-duration=30s --leader-elect-renew-deadline=20s \
        --leader-elect-retry-period=4s --leader-elect-resource-lock=endpoints -v=2 --v=3 -v 1 --logtostderr --alsologtostderr=false \
        --stderrthreshold=INFO --vmodule=a=1 --log_dir /tmp --log-file= --skip_headers --preset=classic";
    let kubeconfig = format!("--kubeconfig={}", rig.kubeconfig(&rig.token).display());
    let (helper, ranking) =
        rig.publishing(&flags.split_whitespace().chain([&*kubeconfig]).collect::<Vec<_>>()).await;
    assert_eq!([ranking.of("spot-m5-a"), ranking.of("od-m5-a")], [1995, 2001]);
    helper.logs("endpoints is no longer a kind of lock").await;
    assert!(ran(&["--version"]).await.ok().contains(env!("CARGO_PKG_VERSION")));
}

#[tokio::test]
async fn plan_demo_needs_nothing_and_fits_100_columns() {
    let table = ran(&["plan", "--demo"]).await.ok();
    insta::assert_snapshot!(table);
    let account = ran(&["plan", "--demo", "--group", "batch"]).await.ok();
    insta::assert_snapshot!(account);

    let hostile = format!("{}\x1b[2J", "long-name-".repeat(25));
    let snapshot = file(
        std::fs::read_to_string(repo("tests/data/snapshot-v1.json"))
            .unwrap()
            .replace("\"spot-m5-a\"", &json!(hostile).to_string()),
    );
    for args in [&["plan"][..], &["plan", "--group", &hostile], &["simulate", "--nodes=5", "--duration=0s"]] {
        let text = ran(&[args, &["--from", path(&snapshot)]].concat()).await.ok();
        assert!(text.lines().all(|line| line.chars().count() <= 100) && !text.contains('\x1b'), "{text}");
    }
}

#[tokio::test]
async fn each_groups_terms_add_up_to_its_score() {
    for preset in ["balanced", "classic"] {
        let plan = ran(&["plan", "--demo", "-o", "json", "--preset", preset]).await.json();
        assert_eq!(plan["groups"].as_array().unwrap().len(), 14);
        for group in plan["groups"].as_array().unwrap() {
            assert_eq!(
                group["terms"]
                    .as_array()
                    .unwrap()
                    .iter()
                    .map(|term| term["points"].as_i64().unwrap())
                    .sum::<i64>(),
                group["score"]
            );
        }
    }
}

/// This file stands for what users have stored. Never change it; add one for each new version.
#[tokio::test]
async fn a_version_1_snapshot_opens_and_its_json_fields_stay() {
    let plan = ran(&["plan", "--from", "tests/data/snapshot-v1.json", "-o", "json", "--group", "spot-c5-a"])
        .await
        .ok();
    insta::assert_snapshot!(plan);
    insta::assert_snapshot!(ran(&["plan", "--from", "tests/data/snapshot-v1.json", "-o", "yaml"]).await.ok());
}

#[tokio::test]
async fn a_closed_pipe_is_no_error() {
    for args in [&["plan", "--demo"][..], &["plan", "--demo", "-o", "json"], &["completions", "zsh"]] {
        let (reader, writer) = std::io::pipe().unwrap();
        drop(reader);
        let output = isolated()
            .args(args)
            .stdout(writer)
            .stderr(Stdio::piped())
            .spawn()
            .unwrap()
            .wait_with_output()
            .await
            .unwrap();
        assert_eq!((output.status.code(), &*output.stderr), (Some(0), &b""[..]));
    }
}

#[tokio::test]
async fn other_hints_can_be_tried_and_bad_ones_are_refused() {
    let hints = file("rules:\n- match: {market: on-demand, zone: us-east-1b}\n  priority: 7777\n");
    assert!(
        ran(&["plan", "--demo", "-o", "yaml", "--hints", path(&hints)])
            .await
            .ok()
            .starts_with("7777:\n  - '^od-m5-b$'\n")
    );
    ran(&["plan", "--demo", "--hints", path(&file("bonus: {1: '('}"))]).await.fails(1, "line 1: pattern '('");
}

#[tokio::test]
async fn lint_gives_each_problem_its_line_and_fix() {
    let bad = file("bonus:\n  1: ['a**']\nmalsu:\n  1: a\nrules:\n- match: {}\n  bonsu: 1\n");
    let linted = run(isolated().args(["lint", "-"]).stdin(std::fs::File::open(&bad).unwrap())).await;
    assert_eq!(linted.code, 1);
    insta::assert_snapshot!(linted.out);

    assert!(ran(&["lint", "config/hints.yaml"]).await.ok().contains("3 patterns, 3 rules, 0 errors"));
    let warned = ran(&["lint", "config/hints.yaml", "--from", "tests/data/snapshot-v1.json"]).await.ok();
    assert!(
        warned.contains("line 13: pattern '^eks-reserved-' matches no group")
            && warned.contains("{arch: arm64} matches no group"),
        "{warned}"
    );
    assert!(!warned.contains("eks-batch"));
    assert!(ran(&["lint", path(&file("priorities: {-5: gpu}"))]).await.ok().contains("demotes nothing"));
    ran(&["lint", path(&file(vec![b'#'; 3 << 20]))]).await.fails(1, "over the limit of 2 MiB");
}

#[tokio::test]
async fn a_file_saved_as_windows_1252_opens_with_a_warning() {
    let linted = ran(&["lint", path(&file(b"# caf\xe9\nbonus:\n\xa0\xa0200:\xa0[batch]\n"))]).await;
    assert!(linted.err.contains("has bytes that are not UTF-8"), "{linted:?}");
    assert!(linted.ok().contains("1 pattern, 0 rules, 0 errors"));
}

#[tokio::test]
async fn colour_is_only_sent_where_it_is_wanted() {
    let coloured = run(isolated().env("CLICOLOR_FORCE", "1").args(["plan", "--demo"])).await.ok();
    let stripped = regex::Regex::new("\x1b\\[[0-9]+m").unwrap().replace_all(&coloured, "");
    assert!(stripped != coloured && stripped == ran(&["plan", "--demo"]).await.ok());
}

#[tokio::test]
async fn simulate_is_seeded_and_compares_the_users_own_flags() {
    let simulate = async |extra: &[&str]| {
        ran(&[&["simulate", "--demo", "-o", "json", "--nodes=30", "--duration=30m"], extra].concat())
            .await
            .json()
    };
    let first = simulate(&[]).await;
    assert_eq!(first, simulate(&[]).await);
    assert_ne!(first["strategies"], simulate(&["--seed=2"]).await["strategies"]);
    let own = simulate(&["--malus-for-ondemand=-9000"]).await;
    let spot_shares: Vec<(&Value, &Value)> = own["strategies"].as_array().unwrap()[3..]
        .iter()
        .map(|one| (&one["name"], &one["spot_share"]))
        .collect();
    assert_eq!(json!(spot_shares), json!([["balanced", 1.0], ["yours", 0.0]]));
    ran(&["simulate", "--demo", "--price-history", path(&file("2021-03-02,z1.large,us-east-1a,1"))])
        .await
        .fails(1, "no price for any pool");
}

#[tokio::test]
async fn completions_know_the_commands_and_flags() {
    for shell in ["bash", "zsh", "fish"] {
        let script = ran(&["completions", shell]).await.ok();
        assert!(script.contains("simulate") && script.contains("failure-hold"), "{shell}");
    }
}

#[tokio::test]
async fn a_stored_snapshot_of_the_running_shop_opens_whole() {
    let args = [
        "simulate",
        "--from",
        "tests/data/shop/snapshot-v1.json.gz",
        "-o",
        "json",
        "--duration=2h",
        "--consolidate",
        "--return-after=0s",
    ];
    let simulated = ran(&args).await.json();
    assert_eq!(
        (simulated["starting_monthly_cost"].as_f64().unwrap().round(), &simulated["scenario"]["nodes"]),
        (11_682.0, &serde_json::json!(60))
    );
    assert!(
        simulated["pod_source"].as_str().unwrap().contains("11 workloads")
            && simulated["assumption"].is_null()
    );
    assert_eq!(simulated["cheapest"], "consolidation");
}
