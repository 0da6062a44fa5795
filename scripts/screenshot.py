"""Renews docs/guides/dashboard.png from the demo. After `./run test --all`, run:

PYTHONPATH=tests .cache/venv/bin/python scripts/screenshot.py
"""

from harness.browser import chromium, fresh_page
from harness.ports import HOST, free_port
from harness.processes import ROOT, binary, process

WIDTH = 1360


def main() -> None:
    admin = f"{HOST}:{free_port()}"
    command = [binary(), "demo", "--listen", f"{HOST}:{free_port()}", "--admin", admin]
    with chromium() as browser, fresh_page(browser) as page, process(command) as demo:
        demo.wait_for(lambda: "The dashboard at" in demo.output(), "the demo had ended", 120)
        page.set_viewport_size({"width": WIDTH, "height": 1400})
        page.goto(f"http://{admin}/", wait_until="load")
        page.wait_for_function("() => Chart.getChart('hit-chart')?.data.datasets[0].data.some((rate) => rate > 0)")
        bottom = page.locator(".card", has=page.locator("#replicas")).evaluate("e => e.getBoundingClientRect().bottom")
        page.screenshot(
            path=ROOT / "docs/guides/dashboard.png", clip={"x": 0, "y": 0, "width": WIDTH, "height": bottom + 10}
        )


if __name__ == "__main__":
    main()
