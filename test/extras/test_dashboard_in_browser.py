"""The page in headless Chromium, against a player, an injector, a detector and a monitor over DDS."""

import itertools
import re

import dashboard_browser
from dashboard_browser import CLIPPED, address_of, until
from live import conftest as live
from motion_samples import ODOM, odometry

from corruption_injector.messages import cdr, types
from corruption_injector.messages.markers import MARKER_ARRAY
from robustness_monitor.health.health_report import HealthReport, SensorHealth
from robustness_monitor.topics import HEALTH_TOPIC

ros, peer, peer_on, client, start = live.ros, live.peer, live.peer_on, live.client, live.start
browser, expect, visit = dashboard_browser.browser, dashboard_browser.expect, dashboard_browser.visit

HOSTILE = "<img src=x onerror=window.pwned=1>"
TOKEN = "only-for-this-test-0123"
LIDAR, CAMERA = "/lidar/points", "/camera/left/image_raw"
SCORE = "parseFloat(document.querySelector('.tile b')?.textContent)"
LIT_PIXELS = """canvas => canvas.getContext('2d').getImageData(0, 0, canvas.width, canvas.height).data
    .filter((value, index) => index % 4 == 2 && value > 60).length"""
RECORD_BAR = """() => {
    window.seen = [];
    const texts = () => ['#armed', '#warnings ul'].map((each) => document.querySelector(each).textContent);
    new MutationObserver(() => seen.push(texts())).observe(document.body, { subtree: true, childList: true });
}"""


def test_a_fault_set_from_the_page_shows_as_a_band_and_a_fall_and_clearing_it_as_a_recovery(
    visit, expect, start, peer, client, drive_bag, tmp_path
):
    from rcl_interfaces.srv import ListParameters

    common = "--use-sim-time", "--wait"
    injector = start("inject", "--topic", LIDAR, "--topic", CAMERA, *common)
    start("detect", "--wait")
    options = "--port=0", f"--token={TOKEN}", f"--out={tmp_path / 'run'}", "--window=1s", "--deadline=600ms"
    monitor = start("monitor", *options, *common)
    awaited = (f"--wait-for={topic}" for topic in (LIDAR, f"/faulted{LIDAR}", "/detector/detections"))
    player = start("play", drive_bag, "--loop", *awaited)
    url, markers = address_of(monitor, peer), peer.listen("/monitor/markers", MARKER_ARRAY)

    def reads_scans():
        return "monitor" in [each.node_name for each in peer.node.get_subscriptions_info_by_topic(LIDAR)]

    peer.until(
        lambda: markers and "labels" in {m.ns for m in cdr.deserialize(markers[-1], MARKER_ARRAY).markers}
    )
    assert not reads_scans()
    names = peer.call("/monitor/list_parameters", ListParameters).result.names
    assert {"port", "token"} & set(names) == {"port"}
    stranger = visit(url.partition("#")[0])
    expect(stranger.locator("#banner")).to_contain_text("needs its token")
    stranger.close()

    page = visit(url)
    expect(page.locator("#armed")).to_have_text("Idle")
    until(page, f"{SCORE} > 0.8")
    assert (page.locator(".episode").count(), TOKEN in page.url) == (0, False)
    expect(page.locator("#faulted .scan figcaption")).to_contain_text("points")
    assert page.locator("#faulted .scan canvas").evaluate(LIT_PIXELS) > 5000
    expect(page.locator("#faulted .camera figcaption")).to_have_text(f"/faulted{CAMERA}")
    peer.until(reads_scans)

    page.select_option("#fault-type", "fog")
    page.select_option("#fault-topic", LIDAR)
    page.click("summary")
    page.fill("[name=visibility_m]", "thick")
    page.click("#inject")
    expect(page.locator("#refusal")).to_contain_text("visibility_m")
    page.fill("[name=visibility_m]", "15")
    page.click("#inject")
    expect(page.locator("#armed")).to_have_text("Injecting")
    expect(page.locator(".episode.open")).to_contain_text("fog")
    until(page, f"{SCORE} < 0.4")
    expect(page.locator("#faulted .tally")).to_contain_text(re.compile(r"[1-9]\d* missed"))

    page.get_by_label("Change fog").click()
    page.fill("#severity", "5")
    page.click("#inject")
    expect(page.locator("#fault-list li")).to_contain_text(["LiDAR visibility 15 m, image haze 3"])
    assert "visibility_m: 15" in peer.get_parameter("/injector", "scenario")

    page.click("#clear-all")
    expect(page.locator("#armed")).to_have_text("Idle")
    expect(page.locator(".episode.open")).to_have_count(0)
    until(page, f"{SCORE} > 0.8")

    # A late browser, on a phone, gets the history. A name stays text.
    page.close()
    peer.until(lambda: not reads_scans())
    client().set("drop:1", id=HOSTILE)  # on the LiDAR too, as a band shows only what reaches the detector
    page = visit(url)
    page.set_viewport_size({"width": 360, "height": 740})
    expect(page.locator(".episode").first).to_contain_text("fog")
    expect(page.locator(".episode.open")).to_contain_text(HOSTILE)
    expect(page.locator("#warnings")).to_contain_text(f"Nothing subscribes to /faulted{CAMERA}")
    assert page.evaluate("[document.documentElement.scrollWidth, document.images.length]") == [360, 1]
    page.get_by_label(f"Clear {HOSTILE}").click()
    expect(page.locator("#armed")).to_have_text("Idle")

    # Silence looks like silence. A pause, or the end of the bag, is no fault of the sensors.
    start("health", "--topic", f"/faulted{LIDAR}", *common)
    expect(page.locator("#health:not(.stale) .state").first).to_be_visible()
    assert peer.set_parameter("/player", "paused", True).successful
    expect(page.locator("#health.stale .state").first).to_have_text(re.compile("^was "))
    expect(page.locator("#health ul")).to_have_css("filter", "grayscale(1)")
    expect(page.locator("#playing")).to_contain_text("The clock stands still")
    player.process.terminate()
    expect(page.locator("#playing")).to_contain_text("Playback has finished")
    expect(page.locator("#warnings")).not_to_contain_text(re.compile("is gone|Nothing heard"))
    injector.process.terminate()
    expect(page.locator("#scene .stale-note")).to_contain_text("No frame for")
    expect(page.locator(".tile b")).to_have_text("\N{EN DASH}")
    expect(page.locator("#armed")).to_have_text("Unknown")
    assert monitor.interrupt() == 0
    assert not [path for path in (tmp_path / "run").iterdir() if TOKEN.encode() in path.read_bytes()]


def test_the_page_is_whole_with_a_monitor_alone_and_outlives_it(visit, expect, start, peer):
    monitor = start("monitor", "--port=0", f"--class={HOSTILE.replace(' ', '/')}", "--wait")
    page = visit(address_of(monitor, peer))
    for where, words in {
        "#armed": "No controls",
        "#no-control": "Nothing publishes /injector/ledger",
        "#health": "Nothing on /health/report",
        "#fusion": "Nothing on /fusion/weights",
        "#scene-note": "No frames are coming on /labels",
        "#score-about": "<img/src=x",
    }.items():
        expect(page.locator(where)).to_contain_text(words)
    expect(page.locator("#inject")).to_be_disabled()

    sick = SensorHealth(topic=HOSTILE, state="alarm", reliability=0, reasons=[HOSTILE])
    health = peer.advertise(HEALTH_TOPIC, types.STRING)
    message = HealthReport(time=0, sensors=[sick]).encode()
    peer.until(lambda: health.publish(message) or page.locator("#health .why").all_inner_texts() == [HOSTILE])
    assert page.evaluate("[window.pwned, document.images.length]") == [None, 1]
    expect(page.locator("#health.stale .stale-note")).to_contain_text("No report for")

    page.context.set_offline(True)
    expect(page.locator(".offline #banner")).to_contain_text("cannot be reached")
    page.context.set_offline(False)
    expect(page.locator("#banner")).to_be_hidden()
    assert monitor.interrupt() == 0
    expect(page.locator(".offline #banner")).to_be_visible()


def test_the_offline_demo_shows_the_page_and_says_that_it_cannot_act(visit, expect, start, peer, drive_bag):
    page = visit(address_of(start("demo", "--offline", "--bag", drive_bag, "--seconds", 600), peer))
    expect(page.locator("#no-control")).to_contain_text("the controls cannot act")
    expect(page.locator("#faulted .scan figcaption")).to_contain_text("points")
    expect(page.locator("#faulted .tally")).to_contain_text("found")
    expect(page.locator("#fusion")).to_contain_text("stereo")
    expect(page.locator("#health")).to_contain_text(LIDAR)
    expect(page.locator("#playing")).to_contain_text(
        re.compile(r"This demo plays the bag 'drive' .0:\d\d of 10:00")
    )
    expect(page.locator("#fault-list li").last).to_contain_text(re.compile(f"latency 500 ms{LIDAR}Starts in"))
    assert page.locator("#fault-list button").count() == 0


def test_the_live_demo_opens_without_warnings_and_ends_as_finished(visit, expect, start, peer, drive_bag):
    demo = start("demo", "--bag", drive_bag, "--seconds", 4)
    page = visit(address_of(demo, peer), 390)
    page.evaluate(RECORD_BAR)
    expect(page.locator("#playing")).to_contain_text("the bag 'drive'")
    expect(page.locator("#armed")).to_have_text("Finished")
    peer.until(lambda: "AP per fault" in demo.out)  # so its nodes are gone
    with page.expect_event("requestfailed"):
        pass
    expect(page.locator("#health")).to_have_text(re.compile("The demo has finished"))
    expect(page.locator("#armed")).to_have_text("Finished")
    expect(page.locator("#banner")).to_be_hidden()
    assert page.evaluate(CLIPPED) == []
    seen = page.evaluate("window.seen")
    assert not [text for _, text in seen if "/clock is silent" in text]
    outside = [text for state, text in seen if state in ("Starting", "Finished")]
    assert outside
    assert not [text for text in outside if re.search("Nothing|is gone", text)]


def test_the_live_demo_gives_the_chosen_detectors_times(visit, expect, start, peer, drive_bag):
    page = visit(address_of(start("demo", "--bag", drive_bag, "--seconds", 1500), peer), 390)
    page.locator(".tile", has_text="stereo").press("Enter")
    expect(page.locator(".tile", has_text="stereo")).to_contain_text("when clean")
    page.select_option("#fault-type", "black_frame")
    page.locator("#inject").press("Enter")
    episode = page.locator("#episodes li", has_text="black_frame")
    expect(episode).to_contain_text(re.compile(r"stereo degraded after \d+\.\d s"))
    page.locator("#fault-list li", has_text="black_frame").get_by_role("button", name="Clear").press("Enter")
    expect(episode).to_contain_text(re.compile(r"stereo recovered after \d+\.\d s"))
    assert page.evaluate(CLIPPED) == []
    page.locator(".tile", has_text="lidar").press("Enter")
    expect(episode).to_contain_text("did not reach lidar")


def test_a_trajectory_alone_has_its_table_and_no_score(visit, expect, start, peer):
    page = visit(address_of(start("monitor", "--trajectory=/estimate", "--truth=/odom", "--port=0"), peer))
    publishers = [peer.advertise(topic, ODOM.msgtype) for topic in ("/estimate", "/odom")]
    steps = itertools.count()

    def send():
        pose = odometry(next(steps) / 20).data
        for each in publishers:
            each.publish(pose)

    peer.node.create_timer(0.05, send)
    peer.until(lambda: "0.0000 m" in "".join(page.locator("#trajectory tr.clean").all_inner_texts()))
    expect(page.locator("#score")).to_be_hidden()
