//! Input that is meant to be too much is refused under a cap on memory, and odd input stays valid.

use crate::support::{ago, ensure, eventually, kube::JOURNAL};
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

/// `command`, with 128 MiB for its data and 8 seconds of CPU.
async fn capped(command: &Command) -> Ran {
    let inner = command.as_std();
    let mut shell = Command::new("/bin/sh");
    shell.env_clear().envs(inner.get_envs().filter_map(|(name, value)| Some((name, value?))));
    helper::run(
        shell
            .args(["-c", "ulimit -d 131072 && ulimit -t 8 && exec \"$0\" \"$@\""])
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

async fn store_journal(rig: &Rig, entries: &str, rest: &str) {
    let time = ago(60);
    let journal = format!(
        r#"{{"began":"{time}","settled_at":"{time}","days":{{}},"accounts":{{}},"entries":[{entries}],"seen":{{{rest}}}}}"#
    );
    let mut zipper = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::fast());
    std::io::Write::write_all(&mut zipper, journal.as_bytes()).unwrap();
    rig.kube.set_data(JOURNAL, json!({"version": "1"})).await;
    let data = json!({"binaryData": {"journal.json.gz": aws_smithy_types::base64::encode(zipper.finish().unwrap())}});
    rig.kube.patch(&rig.kube.config_map_path(JOURNAL), &data).await;
}

#[tokio::test]
async fn a_journal_that_is_too_much_is_refused_and_replaced_and_its_text_stays_text() {
    let rig = Rig::new(World::small()).await;
    let entry = |fields: &str| format!(r#"{{"time":"{}","kind":"failure",{fields}}}"#, ago(30));
    let of_one_time = |count: usize| {
        let one = entry(r#""message":"a\u202eb\u009bc","group":"NAME""#);
        Vec::from_iter((0..count).map(|number| one.replace("NAME", &number.to_string()))).join(",")
    };
    let zeros = |count: usize| entry(&format!(r#""message":"","later":[{}0]"#, "0,".repeat(count)));

    store_journal(&rig, &of_one_time(10_000), "").await;
    for form in ["table", "json"] {
        let told = capped(&rig.command(&["history", "-o", form])).await.ok();
        assert!(told.contains("9999") && told.contains("202e") && !told.contains(['\u{202e}', '\u{9b}']));
    }
    let names = format!(r#""choices":{{"a":{{"groups":[{}""]}}}}"#, r#""","#.repeat(2_000_000));
    for (entries, rest, says) in [
        (of_one_time(10_001), "", "over 10000 entries"),
        (of_one_time(100_000), "", "over 500000 values"),
        (String::new(), &names, "over 500000 values"),
        (zeros(400_000), "", "an entry is over 64 KiB"),
        (zeros(9_000_000), "", "over 16 MiB"),
        (zeros(8_000_000), "", "over 500000 values"),
    ] {
        store_journal(&rig, &entries, rest).await;
        capped(&rig.command(&["history"])).await.fails(1, says);
    }

    let (helper, _) = rig.publishing(&[]).await;
    eventually("a new journal", async || {
        ensure(rig.run(&["history"]).await.out.contains("was replaced"), ())
    })
    .await;
    let status = std::fs::read_to_string(format!("/proc/{}/status", helper.pid())).unwrap();
    let peak_kib: u64 =
        status.split("VmHWM:").nth(1).unwrap().split_whitespace().next().unwrap().parse().unwrap();
    assert!(peak_kib < 128 << 10, "{peak_kib}");
}
