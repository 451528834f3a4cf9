//! The pages, in headless Chromium. `SCREENSHOTS=folder` keeps pictures of them.

use crate::support::{
    ago,
    aws::{Fault, SPOT, World},
    browser::Browser,
    fleet::{self, DRY, Market},
    helper::{Helper, isolated, run},
    rig::Rig,
};
use serde_json::json;

pub const HOSTILE: &str = "<img src=x onerror=\"document.title='owned'\">";
const ROWS: &str = "document.querySelectorAll('details').length";

#[tokio::test]
async fn the_status_page_explains_filters_and_refreshes_itself() {
    let (world, nodes) = fleet::demo();
    let rig = Rig::new(world).await;
    rig.kube.add_nodes(nodes).await;
    let helper =
        Helper::start(rig.command(&["--failure-poll-interval=1s"]).env("POD_NAME", "helper-0")).await;
    helper.reaches("writes_total", 1.0).await;
    let mut browser = Browser::start().await;
    browser.open(&helper.url).await;
    assert_eq!(browser.eval(ROWS).await, 14);
    browser.eval("document.querySelector('[data-group=spot-m5-b] summary').click()").await;

    rig.hints(json!({"rules": "- {match: {nodegroup: batch}, bonus: 100}"})).await;
    helper.reaches("writes_total", 2.0).await;
    rig.aws.world().fail_launch("spot-c5-a", ago(0), DRY);
    browser.until("/no capacity · \\d+ minutes left/.test(document.body.innerText) && /activities · /.test(document.body.innerText)").await;
    let text = browser.eval("document.body.innerText").await;
    for shown in ["of the fleet's capacity", "helper-0_", "us-east-1c", "spot-prices", "in sync"] {
        assert!(text.as_str().unwrap().contains(shown), "{shown} in {text}");
    }
    assert_eq!(
        browser.eval("document.querySelector('[data-group=od-m5-a] i.market').offsetWidth > 20").await,
        true
    );
    for (scheme, background) in [("dark", "rgb(17, 20, 26)"), ("light", "rgb(244, 245, 247)")] {
        browser.set_scheme(scheme).await;
        assert_eq!(browser.eval("getComputedStyle(document.body).backgroundColor").await, background);
        browser.screenshot(&format!("status-{scheme}.png")).await;
    }

    browser.eval("filter.focus()").await;
    browser.call("Input.insertText", json!({"text": "C5.2xlarge held"})).await;
    browser.until(&format!("{ROWS} == 1")).await;
    assert!(
        browser.requests.iter().all(|url| url.starts_with(&helper.url) || url.starts_with("data:")),
        "{:?}",
        browser.requests
    );
    assert_eq!(browser.exceptions, [json!(null); 0]);

    let api = helper.api().await;
    assert_eq!(
        (&api["controller"]["role"], &api["controller"]["changes"][0]["causes"]),
        (&json!("leader"), &json!(["activities"]))
    );
    assert_eq!(api["groups"], rig.run(&["plan", "-o", "json"]).await.json()["groups"]);
}

const ALARM: &str = "document.getElementById('alarm').innerText";

async fn in_a_shortage() -> (Rig, Helper, Browser) {
    let (mut world, nodes) = fleet::demo();
    world.add("graviton", Market::Spot, &["m6g.xlarge"], "ab");
    for n in 0..12 {
        world.add(&format!("broken-{n}"), Market::OnDemand, &["m5.xlarge"], "a");
        world.fail_launch(&format!("broken-{n}"), ago(9), "The key pair does not exist");
    }
    world.scale_up("graviton", ago(8), "a");
    for (name, zone) in [("spot-m5-a", "a"), ("spot-c5-b", "b"), ("spot-r5-c", "c")] {
        world.scale_up(name, ago(5), zone);
    }
    let rig = Rig::new(world).await;
    rig.kube.add_nodes(nodes).await;
    let (helper, _) = rig.publishing(&["--failure-poll-interval=1s", "--pricer-refresh-interval=1s"]).await;
    let mut browser = Browser::start().await;
    browser.open(&helper.url).await;
    (rig, helper, browser)
}

#[tokio::test]
async fn a_refresh_keeps_focus_scrolling_and_open_rows_even_when_a_row_moves() {
    let (rig, _helper, mut browser) = in_a_shortage().await;
    browser.until("/amd64 pods go to on-demand .*the breaker holds spot, which ran dry in 3 groups; \\d minutes left/.test(document.querySelectorAll('main section')[1].innerText)").await;
    let (list, row) = (
        "document.querySelector('[data-key=Holds] ul')",
        "document.querySelector('[data-group=od-m5-c] summary')",
    );
    browser.eval(&format!("{list}.scrollTop = 100; {row}.click(); {row}.focus()")).await;
    rig.hints(json!({"bonus": "9000: od-m5-c"})).await;
    browser.until("document.querySelector('details').dataset.group == 'od-m5-c'").await;
    let state = format!("[{list}.scrollTop, document.activeElement == {row}, {row}.parentNode.open, {ROWS}]");
    assert_eq!(browser.eval(&state).await, json!([100, true, true, 27]));
    assert_eq!(browser.exceptions, [json!(null); 0]);
}

#[tokio::test]
async fn rows_have_a_heading_a_marker_one_scale_and_a_filter_that_finds_them() {
    let (_rig, helper, mut browser) = in_a_shortage().await;
    assert_eq!(browser.eval("document.querySelector('.row span').textContent").await, "Priority");
    assert_eq!(
        browser.eval("getComputedStyle(document.querySelector('.priority'), '::before').content").await,
        "\"▸ \""
    );
    let width = |group| {
        format!("document.querySelector('[data-group={group}] i.market').getBoundingClientRect().width")
    };
    let loss_over_gain =
        browser.eval(&format!("{} / {}", width("od-m5-a"), width("graviton"))).await.as_f64().unwrap();
    assert!((loss_over_gain - 5.0).abs() < 0.1, "{loss_over_gain}");
    for (query, rows) in
        [("arm64", 1), ("breaker", 10), ("partly+held", 1), ("held+arm64", 1), ("configuration", 12)]
    {
        browser.open(&format!("{}/?q={query}", helper.url)).await;
        browser.until(&format!("location.search.length > 3 && {ROWS} == {rows}")).await;
    }
}

#[tokio::test]
async fn a_hung_or_dead_controller_is_announced_even_while_text_is_selected() {
    let (_rig, helper, mut browser) = in_a_shortage().await;
    assert_eq!(browser.eval(ALARM).await, "");
    helper.signal("STOP");
    browser.until(&format!("{ALARM}.includes('does not answer')")).await;
    helper.signal("CONT");
    browser.until(&format!("{ALARM} == ''")).await;

    browser.eval("getSelection().selectAllChildren(document.querySelector('main section'))").await;
    browser.until(&format!("{ALARM}.includes('paused')")).await;
    drop(helper);
    browser.until(&format!("{ALARM}.includes('does not answer') && !getSelection().isCollapsed")).await;
}

#[tokio::test]
async fn an_outage_is_one_warning_that_stays_in_view_and_nothing_claims_to_be_current() {
    let (mut rig, _helper, mut browser) = in_a_shortage().await;
    let shown = |source| {
        format!(
            "[...document.querySelectorAll('[data-key=Sources] tr')].find(row => row.innerText.startsWith('{source}')).lastChild.innerText"
        )
    };
    rig.aws.fail(SPOT, Fault::Fail);
    browser
        .until(&format!(
            "{ALARM}.includes('Cannot read spot-prices') && parseInt({}) >= 3",
            shown("on-demand-prices")
        ))
        .await;
    assert_eq!(browser.eval(&shown("reservations")).await, "not in use");
    assert_eq!(
        browser
            .eval("scrollTo(0, 600); [scrollY, document.getElementById('alarm').getBoundingClientRect().top]")
            .await,
        json!([600, 0])
    );
    browser.screenshot("status-outage.png").await;

    rig.plane().stop_api_server();
    browser.until(&format!("{ALARM}.includes('output (') && !document.querySelector('.good') && !document.body.innerText.includes('in sync')")).await;
    rig.plane().start_api_server().await;
}

#[tokio::test]
async fn five_hundred_groups_read_well_without_javascript_and_names_stay_text() {
    let mut world = World::priced();
    for n in 0..499 {
        let types = [["m5.xlarge", "c5.2xlarge", "r5.xlarge", "m6i.xlarge"][n % 4]];
        world.add(
            &format!("eks-team-{n}-6ec4f0a2-93d1-7b5e-20c8-d41a7e9b53f6"),
            Market::Spot,
            &types,
            ["a", "b", "c"][n % 3],
        );
    }
    world.add(HOSTILE, Market::Spot, &["m6g.xlarge"], "a");
    world.tag(HOSTILE, "ca-priority-helper/bonus", "1");
    world.tag(HOSTILE, HOSTILE, "</table><script>document.title='owned'</script>");
    let rig = Rig::new(world).await;
    rig.hints(json!({"bonus": json!({"1": format!("({HOSTILE}")}).to_string()})).await;
    let (helper, _) = rig.publishing(&[]).await;
    let mut browser = Browser::start().await;
    browser.call("Emulation.setScriptExecutionDisabled", json!({"value": true})).await;
    browser.open(&helper.url).await;
    browser.screenshot("status-500.png").await;
    assert_eq!(
        browser.eval(&format!("[{ROWS}, document.images.length, document.scripts.length]")).await,
        json!([500, 0, 1])
    );
    assert_eq!(browser.eval("document.querySelector('details').dataset.group").await, HOSTILE);
    assert_eq!(browser.eval("document.documentElement.scrollWidth <= innerWidth && document.body.innerText.includes('Hint problems')").await, true);
    browser.open(&format!("{}/?q=team-49%22%3E%3Cimg%3E", helper.url)).await;
    browser.until(&format!("{ROWS} == 0 && document.images.length == 0")).await;
    browser.open(&format!("{}/?q=team-49-", helper.url)).await;
    browser.until(&format!("{ROWS} == 1")).await;
}

#[tokio::test]
async fn the_simulation_page_has_a_line_for_each_strategy_in_each_plot() {
    let page = tempfile::Builder::new().suffix(".html").tempfile().unwrap();
    std::fs::write(
        &page,
        run(isolated().args(["simulate", "--demo", "-o", "html", "--nodes=60", "--duration=3h"])).await.ok(),
    )
    .unwrap();
    let mut browser = Browser::start().await;
    browser.open(&format!("file://{}", page.path().display())).await;
    browser.screenshot("simulate.png").await;
    assert_eq!(browser.eval("[...document.querySelectorAll('polyline')].filter(line => line.getTotalLength() > 100).length").await, 6 * 5);
    assert_eq!(browser.requests.iter().filter(|url| !url.starts_with("data:")).count(), 1);
}

const IS_IN_VIEW: &str = "(node => { const box = node.getBoundingClientRect(); return box.top >= alarm.offsetHeight && box.bottom <= innerHeight })";

#[tokio::test]
async fn in_a_shortage_the_cost_and_the_filters_matches_are_on_the_first_screen() {
    let (rig, _helper, mut browser) = in_a_shortage().await;
    let nodes = rig.aws.world().launch("od-m5-a", 1);
    rig.kube.add_nodes(nodes).await;
    browser.until(&format!("[...document.querySelectorAll('.figure')].some(one => /^\\$\\d+\\s+extra cost a month, for \\d fallback node/.test(one.innerText) && {IS_IN_VIEW}(one))")).await;
    browser.screenshot("status-shortage.png").await;
    browser.eval("filter.focus()").await;
    browser.call("Input.insertText", json!({"text": "graviton"})).await;
    browser.until(&format!("{ROWS} == 1 && {IS_IN_VIEW}(document.querySelector('details'))")).await;
    let legend = "[...document.querySelectorAll('.legend span')].flatMap(one => one.innerText.split(', '))";
    let terms = "[...document.querySelectorAll('details td:first-child')].map(cell => cell.textContent)";
    assert_eq!(
        browser.eval(&format!("{legend}.length > 0 && {legend}.every(name => {terms}.includes(name))")).await,
        true
    );
}

#[tokio::test]
async fn a_dead_controllers_page_claims_nothing_covers_nothing_and_survives_enter() {
    let (_rig, helper, mut browser) = in_a_shortage().await;
    let claims = "/in sync|\\blive\\b/.test(document.body.innerText)";
    browser.until(claims).await;
    browser.eval("document.querySelector('summary').focus(); document.activeElement.scrollIntoView()").await;
    drop(helper);
    browser
        .until(&format!(
            "{ALARM}.includes('does not answer') && !{claims} && {IS_IN_VIEW}(document.activeElement)"
        ))
        .await;

    browser.eval("filter.focus(); filter.form.addEventListener('submit', () => setTimeout(() => window.hasStayed = true, 500))").await;
    browser
        .call(
            "Input.dispatchKeyEvent",
            json!({"type": "keyDown", "key": "Enter", "text": "\r", "windowsVirtualKeyCode": 13}),
        )
        .await;
    browser.until(&format!("window.hasStayed === true && {ROWS} == 27")).await;
}

#[tokio::test]
async fn on_a_phone_no_word_is_broken() {
    let (_rig, _helper, mut browser) = in_a_shortage().await;
    browser
        .call(
            "Emulation.setDeviceMetricsOverride",
            json!({"width": 375, "height": 1600, "deviceScaleFactor": 1, "mobile": true}),
        )
        .await;
    let broken = "document.querySelectorAll('details').forEach(row => row.open = true);
        var broken = [], texts = document.createTreeWalker(document.querySelector('main'), NodeFilter.SHOW_TEXT);
        while (texts.nextNode()) for (const word of texts.currentNode.data.matchAll(/(?<![^ -])\\w{2,20}(?![^ -])/g)) {
            const range = new Range();
            range.setStart(texts.currentNode, word.index);
            range.setEnd(texts.currentNode, word.index + word[0].length);
            if (new Set([...range.getClientRects()].map(box => box.top)).size > 1) broken.push(word[0]);
        }
        [broken, document.documentElement.scrollWidth]";
    assert_eq!(browser.eval(broken).await, json!([[], 375]));
    browser.eval("document.querySelector('details').scrollIntoView()").await;
    browser.screenshot("status-phone.png").await;
}

#[tokio::test]
async fn a_lone_replica_says_so_also_after_a_restart() {
    let rig = Rig::new(World::small()).await;
    rig.publishing(&["--leader-elect=false"]).await.0.stop().await;
    let ((helper, _), mut browser) =
        (rig.publishing(&["--leader-elect=false"]).await, Browser::start().await);
    browser.open(&helper.url).await;
    browser.until("/only replica[^]*already held this ranking/.test(document.body.innerText) && !/unelected|Only the leader/.test(document.body.innerText)").await;
}

#[tokio::test]
async fn the_advice_page_names_its_cluster_copies_each_file_and_reads_at_700_px() {
    let (dir, mut browser) = (tempfile::tempdir().unwrap(), Browser::start().await);
    let page = dir.path().join("advice.html");
    std::fs::write(&page, run(isolated().args(["recommend", "--demo", "-o", "html"])).await.ok()).unwrap();
    let size = json!({"width": 700, "height": 1400, "deviceScaleFactor": 1, "mobile": false});
    browser.call("Emulation.setDeviceMetricsOverride", size).await;
    browser.open(&format!("file://{}", page.display())).await;
    browser
        .until("/prod in us-east-1, \\d{4}-\\d\\d-\\d\\d[^]*Change 1: /.test(document.body.innerText)")
        .await;
    browser.screenshot("advice.png").await;

    let groups = "document.querySelector('[data-key=\"Every group afterwards\"] .scroll')";
    let overflows =
        format!("[{groups}.scrollWidth - {groups}.clientWidth, document.documentElement.scrollWidth <= 700]");
    assert_eq!(browser.eval(&overflows).await, json!([0, true]));
    browser.eval(&format!("{groups}.scrollIntoView()")).await;
    browser.screenshot("advice-groups.png").await;

    browser.eval("navigator.clipboard.writeText = async text => window.copied = text; document.querySelector('.copy').click()").await;
    browser.until("copied.length > 20 && copied == document.querySelector('.copy + pre').textContent && document.querySelector('.copy').textContent == 'Copied'").await;
    assert_eq!(browser.exceptions, [json!(null); 0]);
}
