//! Input that is meant to be too much is refused under a cap on memory, and odd input stays valid.

use crate::support::{
    aws::World,
    helper::{self, Ran},
    rig::Rig,
};
use serde_json::json;
use std::process::Stdio;
use tokio::{
    io::{AsyncReadExt, AsyncWriteExt},
    net::TcpStream,
    process::Command,
};

/// `command`, with 128 MiB for its data.
async fn capped(command: &Command) -> Ran {
    let inner = command.as_std();
    let mut shell = Command::new("/bin/sh");
    shell.env_clear().envs(inner.get_envs().filter_map(|(name, value)| Some((name, value?))));
    helper::run(
        shell
            .args(["-c", "ulimit -d 131072 && exec \"$0\" \"$@\""])
            .arg(inner.get_program())
            .args(inner.get_args()),
    )
    .await
}

#[tokio::test]
async fn what_would_take_too_much_memory_is_refused_by_name() {
    let rig = Rig::new(World::small()).await;
    let rules: String =
        (0..400).map(|n| format!("- {{match: {{name: '^eks-team{n}-.{{1,255}}$'}}, bonus: 1}}\n")).collect();
    let aliases: String =
        (1..4).map(|n| format!("  {n}: &a{n} [{}]\n", format!("*a{},", n - 1).repeat(10))).collect();
    let anchors: String = (0..28).map(|n| format!("&n{n} [")).collect();
    let nested = format!(
        "bonus:\n  0: &a0 [x,x,x,x,x,x,x,x,x,x]\n{aliases}  9: {anchors}{}{}",
        "*a3,".repeat(8),
        "]".repeat(28)
    );
    for (args, content, says) in [
        (&["lint"][..], format!("rules:\n{rules}"), "compile to over 8 MiB"),
        (&["lint"], nested, "expands to over 8 MiB"),
        (&["plan", "--demo", "--on-demand-prices"], ",".repeat(8_000_000), "line 1 is over the limit"),
        (&["simulate", "--demo", "--price-history"], "a,b,c,d\n".repeat(2_000_000), "line 101"),
    ] {
        capped(helper::isolated().args(args).arg(rig.file("input", content))).await.fails(1, says);
    }
    let junk: String = (0..2_400_000).map(|n| format!("\"{n:07}\":0,")).collect();
    let feed = rig.file("feed.json", format!("{{\"spot_advisor\": {{{junk}\"\":0}}}}"));
    let plan = capped(&rig.command(&["plan", "-o", "json", "--spot-advisor-url", &feed])).await.json();
    assert!(plan["gaps"]["advisor"].as_str().unwrap().contains("over 20000 entries"), "{}", plan["gaps"]);
}

#[tokio::test]
async fn prices_can_come_through_a_pipe() {
    let rig = Rig::new(World::small()).await;
    for path in ["-", "/dev/stdin"] {
        let mut command =
            rig.command(&["plan", "-o", "json", "--group", "od-m5-a", "--on-demand-prices", path]);
        let mut child = command.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
        child.stdin.take().unwrap().write_all(b"m5.xlarge,0.5\n").await.unwrap();
        let plan: serde_json::Value =
            serde_json::from_slice(&child.wait_with_output().await.unwrap().stdout).unwrap();
        assert_eq!(plan["groups"][0]["hourly_price"], 0.5);
    }
}

#[tokio::test]
async fn json_logs_stay_json_and_a_client_that_stalls_is_dropped() {
    let rig = Rig::new(World::small()).await;
    rig.aws.world().group("spot-m5-a")["AutoScalingGroupName"] = json!("odd\u{9b}name");
    let (helper, _) = rig.publishing(&["--log-format=json"]).await;
    let line: serde_json::Value = serde_json::from_str(&helper.logs("published the ranking").await).unwrap();
    assert!(
        line["message"].as_str().unwrap().contains("odd\u{9b}name") && !helper.log().contains('\u{9b}'),
        "{line}"
    );

    let mut stalled = TcpStream::connect(helper.url.trim_start_matches("http://")).await.unwrap();
    stalled.write_all(b"GET / HTTP/1.1\r\n").await.unwrap();
    assert_eq!(helper.get("/healthz").await.0, 200);
    tokio::time::timeout(crate::support::DEADLINE, stalled.read_to_end(&mut Vec::new()))
        .await
        .unwrap()
        .unwrap();
}
