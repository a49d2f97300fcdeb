"""Writes docs/plan.png: the page of a transformer block, with the pointer on one buffer.

Run it as `python -m tools.draw_plan`.
"""

import io
import tempfile
from pathlib import Path

import numpy as np
from PIL import Image
from selenium.webdriver import ActionChains

import nbgraph as ng
from tools.browser import chromium, resize


def normal(x):
    centred = x - x.mean(-1, keepdims=True)
    return centred / np.sqrt(np.square(centred).mean(-1, keepdims=True) + 1e-5)


def block(x, wq, wk, wv, wo, up, down):
    h = normal(x)
    q, k, v = ((h @ w).reshape(128, 4, 64).swapaxes(0, 1) for w in (wq, wk, wv))
    weights = ng.ops.softmax(q @ k.mT / 8)
    x = x + (weights @ v).swapaxes(0, 1).reshape(128, 256) @ wo
    return x + ng.ops.gelu(normal(x) @ up) @ down


def main():
    random, profiler = np.random.default_rng(0), ng.plugins.Profiler()
    shapes = [(128, 256), *[(256, 256)] * 4, (256, 768), (768, 256)]
    arguments = [random.standard_normal(shape, np.float32) / 16 for shape in shapes]
    function = ng.jit(block, plugins=[profiler]).compile(*arguments)
    function(*arguments)
    profiler.clear()
    for _ in range(100):
        function(*arguments)

    with tempfile.TemporaryDirectory() as folder, chromium() as browser:
        function.to_html(path := Path(folder, "plan.html"))
        resize(browser, 1160, 720)
        browser.get(path.as_uri())
        ActionChains(browser).move_to_element(browser.find_elements("css selector", ".tile")[-3]).perform()
        picture = Image.open(io.BytesIO(browser.get_screenshot_as_png()))
    picture.convert("RGB").quantize(method=Image.Quantize.MAXCOVERAGE).save(
        Path(__file__).parent.parent / "docs/plan.png", optimize=True
    )


if __name__ == "__main__":
    main()
