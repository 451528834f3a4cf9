//! The pages, in headless Chromium. `SCREENSHOTS=folder` keeps pictures of them.

use crate::support::{
    ago,
    aws::World,
    browser::Browser,
    fleet::{self, DRY, Market},
    helper::{isolated, run},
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
    let helper = crate::support::helper::Helper::start(
        rig.command(&["--failure-poll-interval=1s"]).env("POD_NAME", "helper-0"),
    )
    .await;
    helper.reaches("writes_total", 1.0).await;
    let mut browser = Browser::start().await;
    browser.open(&helper.url).await;
    assert_eq!(browser.eval(ROWS).await, 14);
    browser.eval("document.querySelector('[data-group=spot-m5-b] summary').click()").await;

    rig.hints(json!({"rules": "- {match: {nodegroup: batch}, bonus: 100}"})).await;
    helper.reaches("writes_total", 2.0).await;
    rig.aws.world().fail_launch("spot-c5-a", ago(0), DRY);
    browser.until("/no-capacity · \\d+m left/.test(document.body.innerText) && /activities · /.test(document.body.innerText)").await;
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
    drop(helper);
    browser.until("!document.getElementById('offline').hidden").await;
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
    assert_eq!(browser.eval("[...document.querySelectorAll('polyline')].filter(line => line.getTotalLength() > 100).length").await, 5 * 5);
    assert_eq!(browser.requests.iter().filter(|url| !url.starts_with("data:")).count(), 1);
}
